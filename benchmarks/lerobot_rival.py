"""lerobot at its best, as a script for its own environment: FOLDER SIDE SECONDS.

It reads whole batches of random samples, each one frame of every camera and 16 actions, through
torchcodec and as uint8. A side other than 0 resizes the frames. For each line that it is sent, it
reads for that many seconds of CPU time, and prints its samples for each such second.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import torch
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from torch.utils.data import default_collate
from torchvision.transforms.v2 import Resize

BATCH_SIZE = 32
ACTIONS = 16


def main(folder: Path, side: int, seconds: float) -> None:
    torch.set_num_threads(1)
    fps = json.loads((folder / "meta/info.json").read_text())["fps"]
    dataset = LeRobotDataset(
        "local/benchmark",
        root=folder,
        delta_timestamps={"action": [step / fps for step in range(ACTIONS)]},
        image_transforms=Resize((side, side), antialias=False) if side else None,
        video_backend="torchcodec",
        return_uint8=True,
    )
    rng = np.random.default_rng(0)
    for _ in sys.stdin:
        samples = 0
        started = time.process_time()
        while (spent := time.process_time() - started) < seconds:
            indices = rng.integers(len(dataset), size=BATCH_SIZE).tolist()
            default_collate(dataset.__getitems__(indices))
            samples += BATCH_SIZE
        print(samples / spent, flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3]))
