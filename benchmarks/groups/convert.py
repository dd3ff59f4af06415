"""Measures the speed of the whole `convert` command against bare decoding."""

import time
from pathlib import Path

import demoprep
from benchmarks.bench import Bench, folder_bytes
from benchmarks.decoding import bare_decoding_seconds
from benchmarks.timing import in_turns

_JOBS = 2
_PLAIN_FLAGS = ("--jobs", str(_JOBS))
_MACRO_FLAGS = (*_PLAIN_FLAGS, "--discover-macros", "4")
_BYTES_PER_WRITE = 2 * 1024 * 1024


def run(bench: Bench) -> None:
    steps = sum(episode.steps for episode in demoprep.open(bench.dataset).episodes)
    plain_bytes = folder_bytes(bench.dataset)

    measurements = {
        "decoding": lambda: bare_decoding_seconds(bench.videos),
        "plain": lambda: bench.convert(bench.source, *_PLAIN_FLAGS).seconds,
        "macros": lambda: bench.convert(bench.source, *_MACRO_FLAGS).seconds,
        "reshaping": lambda: bench.convert(bench.dataset, *_MACRO_FLAGS).seconds,
        "writing": lambda: _bare_writing_seconds(bench.scratch / "bytes", plain_bytes),
    }
    seconds = in_turns(measurements, rounds=5)
    gzip_seconds = bench.convert(bench.source, *_PLAIN_FLAGS, "--compression", "gzip").seconds
    gzip_bytes = folder_bytes(bench.output)

    bench.show(
        "convert --jobs 2 / bare decoding",
        seconds["decoding"] / seconds["plain"],
        detail=(
            f"{steps:,} steps in {seconds['plain']:.2f} s against {seconds['decoding']:.2f} s; "
            f"{steps / seconds['plain']:,.0f} steps/s"
        ),
        at_least=0.7,
    )
    bench.show(
        "the same with --discover-macros 4",
        seconds["decoding"] / seconds["macros"],
        detail=f"{seconds['macros']:.2f} s",
        at_least=0.82,
    )
    # The writing was timed on one core, and the jobs would share it.
    decoding_and_writing = seconds["decoding"] + seconds["writing"] / _JOBS
    bench.show(
        "the same against decoding plus writing as many bytes",
        decoding_and_writing / seconds["macros"],
        detail=f"writing takes {seconds['writing']:.2f} s of one core",
    )
    bench.show(
        "reshaping, times sooner",
        seconds["macros"] / seconds["reshaping"],
        detail=f"{seconds['reshaping']:.2f} s",
        at_least=3,
    )
    bench.show(
        "gzip: time to convert / plain",
        gzip_seconds / seconds["plain"],
        detail=f"{gzip_seconds:.2f} s",
    )
    bench.show(
        "gzip: size / plain",
        gzip_bytes / plain_bytes,
        detail=f"plain is {plain_bytes / steps:,.0f} bytes a step",
    )


def _bare_writing_seconds(path: Path, size: int) -> float:
    """Return the processor time that it takes to write `size` bytes to a new file."""
    # In a virtual machine, memory that has been idle can be slow to touch. A conversion meets such
    # memory, so the pause lets this measurement meet it too.
    time.sleep(3)
    zeros = bytes(_BYTES_PER_WRITE)
    started = time.process_time()
    with path.open("wb", buffering=0) as file:
        for _ in range(size // _BYTES_PER_WRITE):
            file.write(zeros)
    seconds = time.process_time() - started
    path.unlink()
    return seconds
