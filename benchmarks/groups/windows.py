"""Measures windows, mixes, and reading only some fields."""

import itertools
import shutil
import time
from functools import partial
from pathlib import Path

import numpy as np

import demoprep
from benchmarks.bench import Bench
from benchmarks.processes import MB_PER_KIB, run_script
from benchmarks.synthetic import synthetic_dataset
from benchmarks.timing import Work, in_turns, rates

_BATCH_SIZE = 256
_OBS = [-1, 0]

_COLUMN_SCRIPT = r"""
import re
import sys
import time

import demoprep

def kib(name):
    with open("/proc/self/status") as status:
        return int(re.search(name + r":\s*(\d+)", status.read())[1])

dataset = demoprep.open(sys.argv[1])
before = kib("VmRSS")
started = time.perf_counter()
column = dataset.column("controls/camera")
print(kib("VmHWM") - before, column.nbytes, time.perf_counter() - started)
"""


def run(bench: Bench) -> None:
    dataset = demoprep.open(bench.dataset)
    _chunks(bench, dataset)
    _mix(bench, dataset)
    _without_frames(bench)
    _column(bench)


def _warm(view: demoprep.Dataset) -> Work:
    """Return work that reads a random batch, after an epoch has checked every block."""
    for _ in view.batches(_BATCH_SIZE):
        pass
    return view.batches(_BATCH_SIZE, shuffle=True, epochs=None, drop_last=True).__next__


def _chunks(bench: Bench, dataset: demoprep.Dataset) -> None:
    """The rival has the frames in one array, and gathers them into memory that it keeps.

    It takes two buffers in turn, because a training loop still holds a batch while the next is
    built. With one buffer, more of the work stays in the processor's cache. That is shown too.
    """
    frames = dataset.column("obs/pov")
    buffers = np.empty((2, _BATCH_SIZE, len(_OBS), *frames.shape[1:]), np.uint8)
    in_turn = itertools.cycle(buffers)
    rng = np.random.default_rng(0)

    def gather(out: np.ndarray) -> None:
        steps = rng.integers(1, len(frames), size=(_BATCH_SIZE, 1))
        frames.take(steps + _OBS, axis=0, out=out, mode="clip")

    rate = rates(
        {
            "gather": lambda: gather(next(in_turn)),
            "one buffer": lambda: gather(buffers[0]),
            "16": _warm(dataset.windows(obs=_OBS, actions=range(16))),
            "100": _warm(dataset.windows(obs=_OBS, actions=range(100))),
        }
    )
    bench.show(
        "windows of 2 frames and 16 actions / a NumPy gather",
        rate["16"] / rate["gather"],
        detail=f"{rate['16'] * _BATCH_SIZE:,.0f} windows/s",
        at_least=0.6,
    )
    bench.show(
        "the same / a gather that overwrites its last batch", rate["16"] / rate["one buffer"]
    )
    bench.show("windows of 100 actions / of 16", rate["100"] / rate["16"], at_least=0.7)


def _mix(bench: Bench, dataset: demoprep.Dataset) -> None:
    other = demoprep.open(shutil.copytree(dataset.path, bench.scratch / "second"))
    windows = [part.windows(obs=_OBS, actions=range(16)) for part in (dataset, other)]
    for noun, parts in {"rows": [dataset, other], "windows": windows}.items():
        rate = rates(
            {
                "alone": _warm(parts[0]),
                "0.8": _warm(demoprep.mix(parts, weights=[0.8, 0.2])),
                "0.5": _warm(demoprep.mix(parts)),
            }
        )
        for share in ("0.8", "0.5"):
            label = f"a mix of {noun}, {share} from the first / that alone"
            bench.show(label, rate[share] / rate["alone"], at_least=0.8)
    shutil.rmtree(other.path)


def _epoch_seconds(path: Path, fields: list[str] | None) -> float:
    """Time an epoch in stored order, in which frames are cheapest."""
    started = time.perf_counter()
    for _ in demoprep.open(path, fields=fields).windows(actions=range(16)).batches(_BATCH_SIZE):
        pass
    return time.perf_counter() - started


def _without_frames(bench: Bench) -> None:
    video = demoprep.convert(bench.dataset, bench.scratch / "video64", compression="h264", jobs=2)
    epochs = {
        "all": partial(_epoch_seconds, video.path, None),
        "labels": partial(_epoch_seconds, video.path, ["controls/*"]),
    }
    seconds = in_turns(epochs, rounds=3)
    bench.show(
        "an epoch of h264 without its frames, times sooner",
        seconds["all"] / seconds["labels"],
        detail=f"{seconds['labels']:.3f} against {seconds['all']:.1f} s",
        at_least=20,
    )


def _column(bench: Bench) -> None:
    """The memory is resident memory, which counts the mapped pages too."""
    path = synthetic_dataset(bench.scratch / "column", episodes=200, ticks=50_000, frame_side=2)
    peak_kib, result_bytes, seconds = map(float, run_script(_COLUMN_SCRIPT, path).printed.split())
    bench.show(
        "MB beside the result of a column of 10 million rows",
        peak_kib * MB_PER_KIB - result_bytes / 1e6,
        detail=f"{seconds:.1f} s",
        at_most=50,
    )
    shutil.rmtree(path)
