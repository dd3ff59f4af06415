"""Lanes: batches that go on where the last one stopped, for stateful recurrent training.

A lane is one row of every batch. It plays whole episodes, one window in each batch. Here are two
lanes and four episodes, A to D, of 3, 1, 1 and 2 windows. A dot is an idle lane:

    batch    0   1   2   3
    lane 0   A0  A1  A2  .
    lane 1   B0  C0  D0  D1
"""

import heapq
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from demoprep.base import checks
from demoprep.base.arrays import Array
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

    Every step comes once per epoch. An episode starts at the start of a batch, with `first` set.
    Lanes that run out before the epoch does are not `valid`.
    """
    reader = reader_of(dataset)
    schedule = _Lanes(
        reader,
        lane_count=checks.integer("count", count),
        cut=SequenceCut(length),
        shuffle=checks.flag("shuffle", shuffle),
        seed=checks.integer("seed", seed, 0),
    )
    total = None
    if epochs is not None:
        plans = map(schedule.plan, range(checks.integer("epochs", epochs, 0)))
        total = sum(plan.batch_count for plan in plans)
    settings = {
        "dataset": reader.identity,
        "count": count,
        "length": length,
        "shuffle": shuffle,
        "seed": seed,
    }
    return Batches(schedule.stream, total, settings, prefetch)


class _EpochPlan(NamedTuple):
    """When and where each of the E episodes plays in one epoch.

    Attributes:
        first_batch: (E,) int64, the batch of the epoch that has the episode's first window.
        lane: (E,) int64, the lane that plays it.
    """

    first_batch: Array
    lane: Array
    batch_count: int


class _Lanes:
    """Epochs differ in length, because the order of the episodes decides how long lanes idle."""

    def __init__(
        self, reader: Reader, lane_count: int, cut: SequenceCut, shuffle: bool, seed: int
    ) -> None:
        checks.integer("the number of episodes", len(reader.chosen))
        self._reader = reader
        self._lane_count = lane_count
        self._cut = cut
        self._shuffle = shuffle
        self._seed = seed
        self._window_counts = cut.count(reader.episode_steps)
        self._first_window = np.cumsum(self._window_counts) - self._window_counts

    def stream(self, position: int) -> Iterator[SequenceBatch]:
        """Yield the batches from this one on, which is counted through all epochs."""
        builder = BatchBuilder(self._reader.options)
        for plan in map(self.plan, itertools.count()):
            for batch in range(position, plan.batch_count):
                yield sequence_batch(builder.build, self._cut, [self._windows_of(plan, batch)])
            position = max(position - plan.batch_count, 0)

    def plan(self, epoch: int) -> _EpochPlan:
        """Give each episode in turn to the lane that is free first."""
        episodes = np.arange(len(self._window_counts))
        if self._shuffle:
            epoch_rng(self._seed, epoch).shuffle(episodes)
        first_batch = np.zeros_like(episodes)
        lane = np.zeros_like(episodes)
        free_lanes = [(0, number) for number in range(self._lane_count)]  # a heap of (batch, lane)
        for episode in episodes.tolist():
            free_from, number = free_lanes[0]
            first_batch[episode] = free_from
            lane[episode] = number
            heapq.heapreplace(free_lanes, (free_from + int(self._window_counts[episode]), number))
        batch_count, _ = max(free_lanes)
        return _EpochPlan(first_batch=first_batch, lane=lane, batch_count=batch_count)

    def _windows_of(self, plan: _EpochPlan, batch: int) -> Chosen:
        """Return the window that each lane plays in one batch of an epoch."""
        window_of_episode = batch - plan.first_batch
        is_playing = (window_of_episode >= 0) & (window_of_episode < self._window_counts)
        playing = np.flatnonzero(is_playing)
        busy_lanes = plan.lane[playing]

        # An idle lane gets the window past the end of episode 0, which is all padding.
        episode = np.zeros(self._lane_count, np.int64)
        window = np.full(self._lane_count, self._window_counts[0])
        index = np.full(self._lane_count, _NO_WINDOW)
        episode[busy_lanes] = playing
        window[busy_lanes] = window_of_episode[playing]
        index[busy_lanes] = self._first_window[playing] + window_of_episode[playing]
        return Chosen(
            store=self._reader.stored,
            index=index,
            episode=episode,
            start=window * self._cut.length,
        )
