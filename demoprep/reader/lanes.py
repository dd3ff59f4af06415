"""Lanes: batches that go on where the last one stopped, for stateful recurrent training.

A lane is one row of every batch. It plays whole episodes, one window in each batch. Here are two
lanes and four episodes, A to D, of 3, 1, 1 and 2 windows. A dot is an idle lane:

    batch    0   1   2   3
    lane 0   A0  A1  A2  .
    lane 1   B0  C0  D0  D1
"""

import functools
import heapq
import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from demoprep.base import checks
from demoprep.base.arrays import Array
from demoprep.errors import UsageError
from demoprep.reader.dataset import Dataset, reader_of
from demoprep.reader.iterator import Batches
from demoprep.reader.permutation import epoch_rng
from demoprep.reader.reader import Reader
from demoprep.reader.sequences import Chosen, SequenceBatch, SequenceCut, sequence_batch
from demoprep.reader.transitions import BatchBuilder

_NO_WINDOW = -1
"""The `index` of an idle lane."""


def lanes(
    dataset: Dataset,
    count: int,
    length: int,
    *,
    shuffle: bool = True,
    seed: int = 0,
    epochs: int | None = 1,
    prefetch: int = 0,
) -> Batches[SequenceBatch]:
    """Batches in which each of `count` lanes goes on where it stopped, through whole episodes.

    Every step that can be a transition comes once per epoch. An episode starts at the start of a
    batch, with `first` set. Lanes that run out before the epoch does are not `valid`.
    """
    reader = reader_of(dataset)
    checks.integer("the number of episodes", len(reader.chosen))
    if not reader.steps_in_rows.any():
        raise UsageError("no step of these episodes has a next observation; use windows()")
    cut = SequenceCut(length)
    plan_epoch = functools.partial(
        _plan,
        cut.count(reader.steps_in_rows),
        checks.integer("count", count),
        checks.flag("shuffle", shuffle),
        checks.integer("seed", seed, 0),
    )
    total = None
    if epochs is not None:
        plans = map(plan_epoch, range(checks.integer("epochs", epochs, 0)))
        total = sum(plan.batch_count for plan in plans)
    settings = {
        "dataset": reader.identity,
        "count": count,
        "length": length,
        "shuffle": shuffle,
        "seed": seed,
    }
    return Batches(functools.partial(_stream, reader, cut, plan_epoch), total, settings, prefetch)


class _Plan(NamedTuple):
    """When and where each of the E episodes plays in one epoch.

    Attributes:
        first_batch: (E,) int64, the batch of the epoch that has the episode's first window.
        lane: (E,) int64, the lane that plays it.
        batch_count: It differs between epochs, because the order decides how long lanes idle.
    """

    first_batch: Array
    lane: Array
    lane_count: int
    batch_count: int


def _plan(window_counts: Array, lane_count: int, shuffle: bool, seed: int, epoch: int) -> _Plan:
    """Give each episode in turn to the lane that is free first."""
    episodes = np.arange(len(window_counts))
    if shuffle:
        epoch_rng(seed, epoch).shuffle(episodes)
    first_batch = np.zeros_like(episodes)
    lane = np.zeros_like(episodes)
    free_lanes = [(0, number) for number in range(lane_count)]  # a heap of (batch, lane)
    for episode in episodes.tolist():
        free_from, number = free_lanes[0]
        first_batch[episode] = free_from
        lane[episode] = number
        heapq.heapreplace(free_lanes, (free_from + int(window_counts[episode]), number))
    batch_count, _ = max(free_lanes)
    return _Plan(first_batch, lane, lane_count, batch_count)


def _stream(
    reader: Reader, cut: SequenceCut, plan_epoch: Callable[[int], _Plan], position: int
) -> Iterator[SequenceBatch]:
    """Yield the batches from this one on, which is counted through all epochs."""
    builder = BatchBuilder(reader.options)
    window_counts = cut.count(reader.steps_in_rows)
    first_windows = np.cumsum(window_counts) - window_counts
    for plan in map(plan_epoch, itertools.count()):
        for batch in range(position, plan.batch_count):
            episode, window = _windows(plan, window_counts, batch)
            is_idle = window == window_counts[episode]
            index = np.where(is_idle, _NO_WINDOW, first_windows[episode] + window)
            chosen = Chosen(reader.stored, index, episode, start=window * cut.length)
            yield sequence_batch(builder.build, cut, [chosen])
        position = max(position - plan.batch_count, 0)


def _windows(plan: _Plan, window_counts: Array, batch: int) -> tuple[Array, Array]:
    """Return the episode, and the window of it, that each lane plays in one batch of an epoch."""
    window_of_episode = batch - plan.first_batch
    playing = np.flatnonzero((window_of_episode >= 0) & (window_of_episode < window_counts))
    # An idle lane gets the window past the end of the first episode that has any: all padding.
    episode = np.full(plan.lane_count, np.argmax(window_counts > 0))
    window = window_counts[episode]
    episode[plan.lane[playing]] = playing
    window[plan.lane[playing]] = window_of_episode[playing]
    return episode, window
