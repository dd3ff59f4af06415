"""Measures batches from a warm cache, against cpprb and against plain copies of memory."""

from functools import partial

import cpprb
import numpy as np

import demoprep
from benchmarks.bench import Bench
from benchmarks.readers import cpprb_buffers, cpprb_rate, frames_alone, shuffled_reader
from benchmarks.timing import Work, rates

_VARIANTS = {
    "threads=2": {"threads": 2},
    "share_frames=True": {"share_frames": True},
    "next_obs=False": {"next_obs": False},
    "n_step=10": {"n_step": 10},
}


def run(bench: Bench) -> None:
    buffers = cpprb_buffers(bench.dataset)
    _shuffled(bench, buffers, batch_size=32, target=1)
    _shuffled(bench, buffers, batch_size=256, target=1)
    _sequential(bench)
    _frames_alone(bench, buffers)


def _samplers(buffers: dict[str, cpprb.ReplayBuffer], batch_size: int) -> dict[str, Work]:
    return {name: partial(buffer.sample, batch_size) for name, buffer in buffers.items()}


def _shuffled(
    bench: Bench, buffers: dict[str, cpprb.ReplayBuffer], *, batch_size: int, target: float
) -> None:
    """Compare shuffled batches with cpprb's. Only the default options have a target."""
    default = f"shuffled {batch_size}"
    readers = {default: shuffled_reader(bench.dataset, batch_size)}
    for variant, options in _VARIANTS.items():
        readers[f"{default}, {variant}"] = shuffled_reader(bench.dataset, batch_size, **options)

    rate = rates(_samplers(buffers, batch_size) | readers)
    baseline = cpprb_rate(rate)
    for name in readers:
        bench.show(
            f"{name} / cpprb",
            rate[name] / baseline,
            detail=f"{rate[name] * batch_size:,.0f} against {baseline * batch_size:,.0f} rows/s",
            at_least=target if name == default else None,
        )


def _sequential(bench: Bench) -> None:
    """Compare batches in stored order with one copy of as many bytes as their frames have."""
    batch = demoprep.open(bench.dataset)[:256]
    source = np.stack([batch.obs["pov"], batch.next_obs["pov"]])
    destination = np.empty_like(source)
    batches = demoprep.open(bench.dataset).batches(256, epochs=None)

    rate = rates({"copy": lambda: np.copyto(destination, source), "reader": batches.__next__})
    gigabytes = source.nbytes / 1e9
    bench.show(
        "sequential 256 / one NumPy copy of as many bytes",
        rate["reader"] / rate["copy"],
        detail=f"{rate['reader'] * gigabytes:.1f} against {rate['copy'] * gigabytes:.1f} GB/s",
        at_least=0.6,
    )


def _frames_alone(bench: Bench, buffers: dict[str, cpprb.ReplayBuffer]) -> None:
    """Measure the bound for any reader that gives its caller whole stacks of their own."""
    batch_size = 32
    take = frames_alone(bench.dataset, batch_size)
    rate = rates(_samplers(buffers, batch_size) | {"take": take})
    bench.show(
        "the frames of 32 rows alone, one take from RAM / cpprb", rate["take"] / cpprb_rate(rate)
    )
