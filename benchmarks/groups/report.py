"""Measures the HTML report of a dataset with many episodes, and of a source as large."""

import json
import time
import zipfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import av

from benchmarks.bench import Bench
from benchmarks.processes import command_seconds
from benchmarks.synthetic import synthetic_dataset
from benchmarks.timing import in_turns

_EPISODES = 5000
_RECORDINGS_PER_CALL = 50
_HEADER_ONLY = {"skip_frame": "all", "probesize": "32"}


def run(bench: Bench) -> None:
    page = bench.scratch / "report.html"

    dataset = synthetic_dataset(bench.scratch / "many", episodes=_EPISODES, ticks=20, frame_side=64)
    seconds = command_seconds("inspect", dataset, "--html", page)
    bench.show("s for the report of 5,000 episodes", seconds, at_most=10)
    bench.show("its MB", page.stat().st_size / 1e6, at_most=10)

    source = _link_many_recordings(bench)
    turns = {
        "report": lambda: command_seconds("inspect", source, "--html", page),
        "bare": lambda: _bare_reading_seconds(source),
    }
    medians = in_turns(turns, rounds=3)
    bench.show("s for the report of a source of 5,000", medians["report"], at_most=10)
    bench.show("s for only opening and reading its files", medians["bare"])


def _bare_reading_seconds(source: Path) -> float:
    """Time two processes that read what the report reads, and check and count nothing."""
    started = time.perf_counter()
    with ProcessPoolExecutor(max_workers=2) as pool:
        list(pool.map(_read_bare, source.iterdir(), chunksize=_RECORDINGS_PER_CALL))
    return time.perf_counter() - started


def _read_bare(recording: Path) -> None:
    """Parse the metadata, unpack the arrays' bytes, and open the video as far as its header."""
    json.loads((recording / "metadata.json").read_bytes())
    with zipfile.ZipFile(recording / "rendered.npz") as archive:
        for member in archive.infolist():
            archive.read(member)
    av.open(str(recording / "recording.mp4"), "r", "mp4", _HEADER_ONLY).close()


def _link_many_recordings(bench: Bench) -> Path:
    """Make a source folder whose links go round and round the real recordings."""
    source = bench.scratch / "many-recordings"
    source.mkdir()
    for number in range(_EPISODES):
        video = bench.videos[number % len(bench.videos)]
        (source / f"run-{number}").symlink_to(video.parent.absolute())
    return source
