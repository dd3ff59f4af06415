"""Reads datasets with lerobot itself. It runs in lerobot's environment, which has no demoprep.

Usage: python read_with_lerobot.py JOBS.json

A job has a `root`, the `rows` whose samples are wanted, maybe `delta_timestamps`, and the path
`out` of an .npz file. That gets `sample/KEY` for those rows, `column/KEY` for all rows as they are
in lerobot's table, `stats/KEY/NAME`, and `policy/KEY`, the shape of each feature that a policy
sees. A job that fails gets only `error`.
"""

import json
import sys
import traceback
from pathlib import Path

import numpy as np
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from torch.utils.data import default_collate

try:
    from lerobot.utils.feature_utils import dataset_to_policy_features
except ImportError:  # 0.3.3
    from lerobot.datasets.utils import dataset_to_policy_features


def read(job):
    deltas = job.get("delta_timestamps")
    dataset = LeRobotDataset("local/test", root=job["root"], delta_timestamps=deltas)
    arrays = {"length": len(dataset), "episodes": dataset.num_episodes, "fps": dataset.fps}

    for key, values in default_collate([dataset[row] for row in job["rows"]]).items():
        is_camera = key in dataset.meta.camera_keys
        arrays[f"sample/{key}"] = (
            (values * 255).round().byte().movedim(-3, -1) if is_camera else values
        )
    for key, values in dataset.hf_dataset.data.to_pydict().items():
        dtype = dataset.features[key]["dtype"]
        arrays[f"column/{key}"] = np.array(values, str if dtype == "string" else dtype)
    for key, figures in dataset.meta.stats.items():
        arrays |= {f"stats/{key}/{name}": values for name, values in figures.items()}
    for key, feature in dataset_to_policy_features(dataset.features).items():
        arrays[f"policy/{key}"] = feature.shape
    return {key: np.asarray(values) for key, values in arrays.items()}


if __name__ == "__main__":
    for job in json.loads(Path(sys.argv[1]).read_text()):
        try:
            arrays = read(job)
        except Exception:
            arrays = {"error": traceback.format_exc()}
        np.savez(job["out"], **arrays)
