"""A synthetic robot with a field of every kind, and a plain reader of its LeRobot exports."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from helpers import painted

import demoprep

FORMATS = ["lerobot", "lerobot-v2.1"]
LENGTHS = [9, 1, 14]
SIZES = {"images.top": (32, 48), "wrist": (37, 21)}


def frames_of(camera, episode, ticks):
    """Painted frames, of which odd sides repeat their last pixels."""
    height, width = SIZES[camera]
    padding = [(0, 0), (0, height % 4), (0, width % 4), (0, 0)]
    return np.pad([painted(episode, tick, (height, width)) for tick in ticks], padding, "edge")


def texts_of(episode):
    """The first episode changes its instruction, and comes back to the first."""
    if episode == 0:
        return ["pick"] * 3 + ["plié"] * 4 + ["pick"] * 2
    return [["", "", "plié"][episode]] * LENGTHS[episode]


def arm(episode, fps=30):
    """An episode with no closing observation. Only the last one is terminated."""
    rng = np.random.default_rng(episode)
    ticks = LENGTHS[episode]
    return demoprep.Trajectory(
        f"take-{episode}",
        actions={
            "vector": rng.normal(size=(ticks, 3)),
            "tool": np.array(["none", "hook", "cup"])[np.arange(ticks) % 3],
        },
        rewards=100 * episode + np.arange(ticks),
        frames={camera: frames_of(camera, episode, range(ticks)) for camera in SIZES},
        observations={
            "state": rng.normal(size=(ticks, 4)).astype(np.float32),
            "touch": rng.integers(256, size=(ticks, 2, 3), dtype=np.uint8),
            "image_age": rng.random(ticks),
        },
        extras={
            "latent": rng.normal(size=(ticks, 2)).astype(np.float16),
            "is_helped": rng.random(ticks) < 0.5,
            "clock": 2**60 + np.arange(ticks),
        },
        truncated=episode != 2,
        success=episode == 2,
        fps=fps,
        text=texts_of(episode),
    )


def convert_arms(out, fps=30, **options):
    return demoprep.convert([arm(n, fps) for n in range(len(LENGTHS))], out, "raw", **options)


def meta(folder, name):
    return json.loads((folder / "meta" / f"{name}.json").read_text())


def table_of(folder):
    """Every column of an export as a list."""
    files = sorted(folder.glob("data/*/*.parquet"))
    return pa.concat_tables(pq.ParquetFile(file).read() for file in files).to_pydict()


def listed(folder, name):
    """The episodes or the tasks of an export of either version, as dicts."""
    if (lines := folder / "meta" / f"{name}.jsonl").exists():
        return [json.loads(line) for line in lines.read_text().splitlines()]
    files = sorted(folder.glob(f"meta/{name}/*/*.parquet")) or [folder / f"meta/{name}.parquet"]
    return [row for file in files for row in pq.ParquetFile(file).read().to_pylist()]


def psnr(frames, expected):
    """The quality of the worst of (N, H, W, C) frames, in dB."""
    errors = np.square(frames.astype(float) - expected).mean(axis=(1, 2, 3))
    return 10 * np.log10(255**2 / max(errors.max(), 1e-9))
