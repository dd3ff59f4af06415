"""Measures prioritized replay: a draw and its update against cpprb's, and the sampler alone."""

from functools import partial
from unittest.mock import patch

import cpprb
import numpy as np

import demoprep
from benchmarks.bench import Bench
from benchmarks.readers import cpprb_buffers, cpprb_rate, frames_alone
from benchmarks.timing import Work, rates
from demoprep.replay import Prioritized, Replay, demo_drafts
from demoprep.replay.units import Units

_OPEN_OPTIONS = {
    "default": {},
    "threads=2": {"threads": 2},
    "share_frames=True": {"share_frames": True},
}


def run(bench: Bench) -> None:
    buffers = cpprb_buffers(bench.dataset, cpprb.PrioritizedReplayBuffer)
    _against_cpprb(bench, buffers, batch_size=32, target=0.9)
    _against_cpprb(bench, buffers, batch_size=256, target=0.95)
    _sampler_growth(bench, batch_size=32)
    _sampler_growth(bench, batch_size=256)


def _against_cpprb(
    bench: Bench,
    buffers: dict[str, cpprb.PrioritizedReplayBuffer],
    *,
    batch_size: int,
    target: float,
) -> None:
    rng = np.random.default_rng(0)

    def cpprb_draw_and_update(buffer: cpprb.PrioritizedReplayBuffer) -> object:
        batch = buffer.sample(batch_size)
        buffer.update_priorities(batch["indexes"], rng.random(batch_size))
        return batch

    def draw_and_update(replay: Replay) -> object:
        batch = replay.sample(batch_size)
        replay.update_priorities(batch.index, rng.random(batch_size))
        return batch

    works = {name: partial(cpprb_draw_and_update, buffer) for name, buffer in buffers.items()}
    for name, options in _OPEN_OPTIONS.items():
        replay = Replay(demoprep.open(bench.dataset, **options), sampler=Prioritized())
        works[name] = partial(draw_and_update, replay)

    works["rows that are too many to pack"] = partial(draw_and_update, _unpacked(bench))
    sampler = _sampler_alone(rows=len(replay), batch_size=batch_size)
    take = frames_alone(bench.dataset, batch_size)
    works["only the sampler and one take of frames"] = lambda: (sampler(), take())

    rate = rates(works)
    baseline = cpprb_rate(rate)
    bench.show(
        f"prioritized draw and update, {batch_size} / cpprb",
        rate["default"] / baseline,
        detail=f"{rate['default'] * batch_size:,.0f} against {baseline * batch_size:,.0f} rows/s",
        at_least=target,
    )
    for name in works:
        if name != "default" and name not in buffers:
            bench.show(f"the same with {name}", rate[name] / baseline)


def _unpacked(bench: Bench) -> Replay:
    """Return a buffer that reads its rows from the shards, as that of a large dataset does."""
    replay = Replay(demoprep.open(bench.dataset), sampler=Prioritized())
    with patch.object(demo_drafts, "_MOST_PACKED_BYTES", 0):
        replay.sample(1)
    return replay


def _sampler_growth(bench: Bench, *, batch_size: int) -> None:
    samplers = {
        "small": _sampler_alone(rows=100_000, batch_size=batch_size),
        "large": _sampler_alone(rows=10_000_000, batch_size=batch_size),
    }
    rate = rates(samplers)
    bench.show(
        f"sampler alone, {batch_size}: cost at 10M rows / at 100k",
        rate["small"] / rate["large"],
        detail=f"{1e6 / rate['large']:.0f} against {1e6 / rate['small']:.0f} µs",
        at_most=3,
    )


def _sampler_alone(*, rows: int, batch_size: int) -> Work:
    """Return a function that draws row numbers and updates their priorities, and reads no row."""
    rng = np.random.default_rng(0)
    units = Units(Prioritized(), 0, demos=rows)

    def draw_and_update() -> None:
        (ids, _), _ = units.draw(batch_size, rng, beta=None)
        units.update(ids, rng.random(batch_size))

    return draw_and_update
