"""Finds the steps of windows and sequences, which are a start and some offsets around it."""

from typing import NamedTuple

import numpy as np

from demoprep.base.arrays import Array, ceil_div


def around(step: Array, offsets: Array, lengths: Array) -> tuple[Array, Array]:
    """Return the (B, T) steps at (T,) offsets from (B,) steps, and a mask of those that exist.

    One that does not is replaced by the nearest step of its episode, whose (B,) length is given.
    """
    wanted = step[:, None] + offsets
    steps = np.minimum(np.maximum(wanted, 0), lengths[:, None] - 1)
    return steps, steps == wanted


class _Runs(NamedTuple):
    """N runs of windows: each one's episode, its first window there, and its size. All are (N,)."""

    episode: Array
    first: Array
    size: Array


class Starts:
    """Numbers the steps at which windows start, by episode and then by step.

    It takes no memory for each window, because they come in *runs*, `stride` steps apart. At first
    each episode is one run, from step `first * stride`. With the `counts` 3, 0 and 2, and a stride
    of 4:

        index     0  1  2  3  4
        episode   0  0  0  2  2
        step      0  4  8  0  4

    Attributes:
        counts: (E,) int64, the windows of each episode.
        count: Their sum.
    """

    def __init__(
        self, counts: Array, stride: int = 1, runs: _Runs | None = None, first: int = 0
    ) -> None:
        runs = runs or _Runs(np.arange(len(counts)), np.full_like(counts, first), size=counts)
        self.counts = counts
        self.count = int(counts.sum())
        self._stride = stride
        self._run_episodes = runs.episode
        self._run_ends = np.cumsum(runs.size)
        # The index that a window at step 0 would have, if each run reached back that far.
        self._run_zeros = self._run_ends - runs.size - runs.first

    def find(self, index: Array) -> tuple[Array, Array]:
        """Return the episode and the step of (B,) windows, which must exist."""
        run = self._run_ends.searchsorted(index, "right")
        return self._run_episodes[run], (index - self._run_zeros[run]) * self._stride

    def containing(self, episode: Array, step: Array, length: int) -> "Starts":
        """Keep the windows of `length` steps that hold one of the (N,) steps, in stored order.

        Each step gives a run, which begins where the one before has ended, so no window counts
        twice. With windows of 3 steps, and the steps 3, 4 and 9:

            start     0  1  2  3  4  5  6  7  8  9
            step 3       -------
            step 4                -
            step 9                         -------
            index        0  1  2  3        4  5  6
        """
        zeros = self._run_zeros[episode]
        firsts = zeros + ceil_div(np.maximum(step - length + 1, 0), self._stride)
        stops = zeros + np.minimum(step // self._stride + 1, self.counts[episode])
        firsts[1:] = np.maximum(firsts[1:], stops[:-1])
        is_run = firsts < stops
        runs = _Runs(episode[is_run], first=(firsts - zeros)[is_run], size=(stops - firsts)[is_run])
        counts = np.zeros_like(self.counts)
        np.add.at(counts, runs.episode, runs.size)
        return Starts(counts, self._stride, runs)


def ranges(starts: Array, lengths: Array) -> Array:
    """Return the ranges end to end: the starts 7, 2 and the lengths 2, 3 give 7, 8, 2, 3, 4."""
    first_positions = np.cumsum(lengths) - lengths
    numbers: Array = np.arange(lengths.sum()) + np.repeat(starts - first_positions, lengths)
    return numbers
