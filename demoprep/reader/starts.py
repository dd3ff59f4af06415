"""Finds the steps of windows and sequences, which are a start and some offsets around it."""

from typing import NamedTuple

import numpy as np

from demoprep.base.arrays import Array, ceil_div

_SHORTEST_RUN = 8  # For fewer steps, an index for each is faster than a copy for each window.


def around(step: Array, offsets: Array, lengths: Array) -> tuple[Array, Array]:
    """Return the (B, T) steps at (T,) offsets from (B,) steps, and a mask of those that exist.

    One that does not is replaced by the nearest step of its episode, whose (B,) length is given.
    """
    wanted = step[:, None] + offsets
    steps = np.minimum(np.maximum(wanted, 0), lengths[:, None] - 1)
    return steps, steps == wanted


class Runs(NamedTuple):
    """B windows of T consecutive steps, each read as one run of T steps inside its episode.

    The run of a window that overhangs the episode is moved inward, and then picked from:

        window    7  8  9 (9)(9)
        run       5  6  7  8  9
        picks     2  3  4  4  4

    Attributes:
        first: (B,) int64, each run's first step.
        moved: (N,) int64, the windows that overhang.
        picks: (N, T) int64, where their steps are among those of all runs.
    """

    first: Array
    length: int
    moved: Array
    picks: Array


class Around:
    """The steps at (T,) offsets from (B,) steps, in episodes of (B,) lengths.

    Most windows lie well inside their episodes, so only the others have their steps worked out.

    Attributes:
        valid: (B, T) bool, the offsets that lie inside the episode.
        runs: How to read them as runs, or None if they are none, or too few to gain by it.
    """

    def __init__(self, step: Array, offsets: Array, lengths: Array) -> None:
        self._step = step
        self._offsets = offsets
        self._lengths = lengths
        earliest = step + offsets.min()
        self._at_edge = np.flatnonzero((earliest < 0) | (step + offsets.max() >= lengths - 1))
        self._edge_steps, is_inside = around(step[self._at_edge], offsets, lengths[self._at_edge])
        self.valid = np.ones((len(step), len(offsets)), bool)
        self.valid[self._at_edge] = is_inside

        self.runs = None
        length = len(offsets)
        if _SHORTEST_RUN <= length <= lengths.min(initial=length) and _is_run(offsets):
            first = np.minimum(np.maximum(earliest, 0), lengths - length)
            shifts = self._at_edge * length - first[self._at_edge]
            self.runs = Runs(first, length, self._at_edge, self._edge_steps + shifts[:, None])

    def steps(self) -> Array:
        """Return the (B, T) steps. One that does not exist is replaced by the nearest."""
        steps: Array = self._step[:, None] + self._offsets
        steps[self._at_edge] = self._edge_steps
        return steps

    def is_last_step(self, among: Array) -> Array:
        """Return the (B, T) mask of the episodes' last steps, in the windows of a (B,) mask."""
        is_last = np.zeros_like(self.valid)
        last_steps = np.where(among, self._lengths - 1, -1)
        is_last[self._at_edge] = self._edge_steps == last_steps[self._at_edge, None]
        return is_last


def _is_run(offsets: Array) -> bool:
    return bool((offsets[1:] - offsets[:-1] == 1).all())


class _Series(NamedTuple):
    """N series of windows: each one's (N,) episode, its first window there, and its size."""

    episode: Array
    first: Array
    size: Array


class Starts:
    """Numbers the steps at which windows start, by episode and then by step.

    It takes no memory for each window, because they come in *series*, `stride` steps apart. At
    first each episode is one series, from step `first * stride`. With the `counts` 3, 0 and 2, and
    a stride of 4:

        index     0  1  2  3  4
        episode   0  0  0  2  2
        step      0  4  8  0  4

    Attributes:
        counts: (E,) int64, the windows of each episode.
        count: Their sum.
    """

    def __init__(
        self, counts: Array, stride: int = 1, series: _Series | None = None, first: int = 0
    ) -> None:
        series = series or _Series(np.arange(len(counts)), np.full_like(counts, first), size=counts)
        self.counts = counts
        self.count = int(counts.sum())
        self._stride = stride
        self._series_episodes = series.episode
        self._series_ends = np.cumsum(series.size)
        # The index that a window at step 0 would have, if each series reached back that far.
        self._series_zeros = self._series_ends - series.size - series.first

    def find(self, index: Array) -> tuple[Array, Array]:
        """Return the episode and the step of (B,) windows, which must exist."""
        series = self._series_ends.searchsorted(index, "right")
        return self._series_episodes[series], (index - self._series_zeros[series]) * self._stride

    def containing(self, episode: Array, step: Array, length: int) -> "Starts":
        """Keep the windows of `length` steps that hold one of the (N,) steps, in stored order.

        Each step gives a series, which begins where the one before has ended, so no window
        counts twice. With windows of 3 steps, and the steps 3, 4 and 9:

            start     0  1  2  3  4  5  6  7  8  9
            step 3       -------
            step 4                -
            step 9                         -------
            index        0  1  2  3        4  5  6
        """
        zeros = self._series_zeros[episode]
        firsts = zeros + ceil_div(np.maximum(step - length + 1, 0), self._stride)
        stops = zeros + np.minimum(step // self._stride + 1, self.counts[episode])
        firsts[1:] = np.maximum(firsts[1:], stops[:-1])
        is_kept = firsts < stops
        series = _Series(
            episode[is_kept], first=(firsts - zeros)[is_kept], size=(stops - firsts)[is_kept]
        )
        counts = np.zeros_like(self.counts)
        np.add.at(counts, series.episode, series.size)
        return Starts(counts, self._stride, series)


def ranges(starts: Array, lengths: Array) -> Array:
    """Return the ranges end to end: the starts 7, 2 and the lengths 2, 3 give 7, 8, 2, 3, 4."""
    first_positions = np.cumsum(lengths) - lengths
    numbers: Array = np.arange(lengths.sum()) + np.repeat(starts - first_positions, lengths)
    return numbers
