"""Measures a LeRobot dataset of 480x640 video: converting it, and reading it beside lerobot.

Rates are for each second of CPU time, which counts any threads that a decoder starts.
"""

import math
import os
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np

import demoprep
from benchmarks.bench import Bench, folder_bytes
from benchmarks.decoding import bare_decoding_seconds
from benchmarks.timing import in_turns

_BATCH_SIZE = 32
_SIDE = 224
_TO_SMALL = ("--size", f"{_SIDE}x{_SIDE}")
_COPIES = 12  # With fewer, a batch's frames would often meet in a run, or in the decoders' cache.
_TURN_SECONDS = 2.0
_ROUNDS = 5


def run(bench: Bench) -> None:
    if bench.lerobot is None:
        print("  give --lerobot to measure this")
        return
    source = _repeated(bench.lerobot, bench.scratch / "robot-source")
    bench.convert(source, "--compression", "h264")
    video = demoprep.open(bench.output.rename(bench.scratch / "robot-video"))
    _quality(bench, video, source)

    _converting(bench, source)
    small = demoprep.open(bench.output.rename(bench.scratch / "robot-small"))
    bench.show("size at 224x224, plain / the source's", _size_ratio(small, source))
    _memory(bench)

    bench.show("episodes in a batch of 32, in blocks", _episodes_in_a_batch(video))
    if bench.lerobot_python is None:
        print("  give --lerobot-python to measure the rest")
        return
    _against_lerobot(bench, video, side=0, targets={True: 2, "blocks": 4})
    _against_lerobot(bench, small, side=_SIDE, targets={True: 50})


def _repeated(original: Path, folder: Path) -> Path:
    """Write many distinct copies of the dataset's episodes, each copy as a dataset of its own."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    for number in range(_COPIES):
        copy = shutil.copytree(original, folder / f"copy-{number}")
        for path in copy.glob("data/*/*.parquet"):
            table = pq.read_table(path)
            marked = table.append_column("copy", pa.array(np.full(len(table), number)))
            pq.write_table(marked, path)
    return folder


def _size_ratio(dataset: demoprep.Dataset, source: Path) -> float:
    return folder_bytes(dataset.path) / folder_bytes(source)


def _quality(bench: Bench, video: demoprep.Dataset, source: Path) -> None:
    exact = demoprep.convert(source / "copy-0", bench.scratch / "robot-plain").windows()
    lossy = video.windows()
    errors = []
    for index in range(0, len(exact), 5):
        for camera in video.cameras:
            frames = [view[index].obs[camera] for view in (exact, lossy)]
            errors.append(np.square(np.subtract(*frames, dtype=np.float32)).mean())
    bench.show("h264: PSNR in dB", 10 * math.log10(255**2 / np.mean(errors)), at_least=36)
    bench.show(
        "h264: size / the source's",
        _size_ratio(video, source),
        detail=f"{folder_bytes(video.path) / len(video.windows()):,.0f} bytes a step",
    )
    shutil.rmtree(bench.scratch / "robot-plain")


def _converting(bench: Bench, source: Path) -> None:
    seconds = in_turns(
        {
            "decode": partial(bare_decoding_seconds, list(source.rglob("*.mp4"))),
            "convert": lambda: bench.convert(source, *_TO_SMALL, "--jobs", "2").seconds,
        },
        rounds=3,
    )
    bench.show(
        "convert to plain 224x224 / bare decoding",
        seconds["decode"] / seconds["convert"],
        detail=f"{seconds['convert']:.1f} against {seconds['decode']:.1f} s",
        at_least=0.7,
    )


def _memory(bench: Bench) -> None:
    """The source has the dataset's first camera three times."""
    assert bench.lerobot
    tripled = (
        run.replace(frames=dict.fromkeys("abc", next(iter(run.frames.values()))))
        for run in demoprep.trajectories(bench.lerobot)
    )
    dataset = demoprep.convert(tripled, bench.scratch / "robot-three", compression="h264")
    source = bench.scratch / "robot-three-source"
    demoprep.export(dataset, source, format="lerobot")
    for label, flags in {"224x224": _TO_SMALL, "h264": ("--compression", "h264")}.items():
        peak_mb = bench.convert(source, *flags, "--jobs", "1").peak_mb
        bench.show(f"peak MB of a job with three cameras, to {label}", peak_mb, at_most=400)


def _episodes_in_a_batch(dataset: demoprep.Dataset) -> float:
    labels = demoprep.open(dataset.path, fields=[]).windows()  # Fields change no order.
    batches = labels.batches(_BATCH_SIZE, shuffle="blocks", drop_last=True)
    return float(np.mean([len(set(batch.episode.tolist())) for batch in batches]))


def _against_lerobot(
    bench: Bench, dataset: demoprep.Dataset, *, side: int, targets: dict[object, float]
) -> None:
    windows = dataset.windows(actions=range(16))
    if side:
        for _ in windows.batches(_BATCH_SIZE):
            pass  # A first epoch maps and checks every page.
    ours = {
        str(shuffle): partial(_rate, windows.batches(_BATCH_SIZE, shuffle=shuffle, epochs=None))
        for shuffle in targets
    }
    with _lerobot(bench, side) as theirs:
        rate = in_turns({"lerobot": theirs, **ours}, rounds=_ROUNDS)
    shards = f"plain {side}x{side}" if side else "h264"
    for shuffle, target in targets.items():
        bench.show(
            f"{shards}, shuffle={shuffle} / lerobot",
            rate[str(shuffle)] / rate["lerobot"],
            detail=f"{rate[str(shuffle)]:,.0f} against {rate['lerobot']:,.0f} samples/CPU-second",
            at_least=target,
        )


def _rate(batches: Iterator[demoprep.WindowBatch]) -> float:
    samples = 0
    started = time.process_time()
    while (spent := time.process_time() - started) < _TURN_SECONDS:
        batch = next(batches)
        samples += len(batch)
    return samples / spent


@contextmanager
def _lerobot(bench: Bench, side: int) -> Iterator[Callable[[], float]]:
    """Start the rival, and give a function that lets it take a turn."""
    script = Path(__file__).parent.parent / "lerobot_rival.py"
    command = [bench.lerobot_python, script, bench.lerobot, side, _TURN_SECONDS]
    caches = {"HF_HUB_OFFLINE": "1", "HF_DATASETS_CACHE": str(bench.scratch / "datasets")}
    with subprocess.Popen(
        list(map(str, command)),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | caches,
    ) as rival:

        def turn() -> float:
            print(file=rival.stdin, flush=True)
            return float(rival.stdout.readline())

        turn()  # It opens its decoders.
        yield turn
