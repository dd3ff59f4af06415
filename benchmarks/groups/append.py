"""Times an append of 8 recordings to 800, with all 808 as the source, against those 8 alone.

The 8 are the first of the real recordings. The 800 are hard links to the files of the shortest one,
each with a `metadata.json` of its own so that it is no copy of another. Their videos are whole, so
an append that read them all would show it.
"""

import json
import os
import shutil
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from unittest import mock

import demoprep
from benchmarks.bench import Bench
from benchmarks.processes import command_seconds
from benchmarks.timing import in_turns
from demoprep.media.video import Decoder
from demoprep.store.files import MANIFEST, STAMPS

_OLD_RECORDINGS = 800
_NEW_RECORDINGS = 8
_JOBS = 2
_ROUNDS = 3
_SETTLING_SECONDS = 2.1  # An append does not trust the times of a file that is younger than this.

Convert = Callable[[Path, Path], float]
"""A function that appends a source to a folder, and returns the seconds that it took."""


def run(bench: Bench) -> None:
    folder = bench.scratch / "append"
    source = folder / "source"
    out = folder / "dataset"
    new_videos = bench.videos[:_NEW_RECORDINGS]
    shortest = min(bench.videos, key=lambda video: video.stat().st_size)
    _link_recordings(shortest.parent, source / "old", scratch=folder)
    time.sleep(_SETTLING_SECONDS)
    # The 800 are all alike, so they take the ids of the whole corpus, which the new ones need.
    demoprep.convert(source, out, bench.dataset, append=True, jobs=_JOBS).close()
    for number, video in enumerate(new_videos):
        shutil.copytree(video.parent, source / "new" / f"new-{number}")

    old_names = set(os.listdir(out))
    saved = {name: (out / name).read_bytes() for name in (MANIFEST, STAMPS)}

    def append(convert: Convert, *, has_stamps: bool = True) -> float:
        for name in set(os.listdir(out)) - old_names:
            (out / name).unlink()
        for name, content in saved.items():
            (out / name).write_bytes(content)
        if not has_stamps:
            (out / STAMPS).unlink()
        return convert(source, out)

    def alone(convert: Convert) -> float:
        shutil.rmtree(folder / "alone", ignore_errors=True)
        return convert(source / "new", folder / "alone")

    seconds = in_turns(
        {
            "command": partial(append, _command_seconds),
            "command alone": partial(alone, _command_seconds),
            "first command": partial(append, _command_seconds, has_stamps=False),
            "call": partial(append, _call_seconds),
            "call alone": partial(alone, _call_seconds),
        },
        rounds=_ROUNDS,
    )
    rows = [
        ("the command", "command", "command alone", 2),
        ("in Python", "call", "call alone", 2),
        ("hashing all 808", "first command", "command alone", None),
    ]
    for label, name, rival, most in rows:
        bench.show(
            f"append 8 to 800, {label}: times the 8 alone",
            seconds[name] / seconds[rival],
            detail=f"{seconds[name]:.2f} s against {seconds[rival]:.2f} s",
            at_most=most,
        )
    _show_nothing_new(bench, source, out)
    shutil.rmtree(folder)


def _show_nothing_new(bench: Bench, source: Path, out: Path) -> None:
    started = time.perf_counter()
    with mock.patch.object(Decoder, "frames", autospec=True, side_effect=Decoder.frames) as decode:
        demoprep.convert(source, out, append=True).close()  # One job keeps it in this process.
    bench.show(
        "append with nothing new: videos decoded",
        decode.call_count,
        detail=f"{time.perf_counter() - started:.2f} s, in which every shard is hashed",
        at_most=0,
    )


def _link_recordings(recording: Path, folder: Path, *, scratch: Path) -> None:
    original = shutil.copytree(recording, scratch / "original")  # A link cannot cross disks.
    metadata = json.loads((original / "metadata.json").read_text())
    for number in range(_OLD_RECORDINGS):
        linked = folder / f"old-{number:03d}"
        linked.mkdir(parents=True)
        for name in ("recording.mp4", "rendered.npz"):
            os.link(original / name, linked / name)
        (linked / "metadata.json").write_text(json.dumps(metadata | {"number": number}))


def _command_seconds(source: Path, out: Path) -> float:
    return command_seconds("convert", source, out, "--append", "--jobs", _JOBS)


def _call_seconds(source: Path, out: Path) -> float:
    started = time.perf_counter()
    demoprep.convert(source, out, append=True, jobs=_JOBS).close()
    return time.perf_counter() - started
