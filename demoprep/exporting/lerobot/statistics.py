"""The statistics of LeRobot's features, for each episode and for the whole export."""

import math
import warnings
from collections import defaultdict
from typing import Any

import numpy as np

from demoprep.base.arrays import Array, Columns, is_text
from demoprep.reader.statistics import RunningStatistics, finite_or_nan

Figures = dict[str, list[Any]]
"""The statistics of one feature by their names, such as "mean", as nested lists."""

_QUANTILES = {"q01": 0.01, "q10": 0.1, "q50": 0.5, "q90": 0.9, "q99": 0.99}
_HELD_VALUES = 1_000_000  # for the quantiles of one feature
_FEWEST_HELD_ROWS = 100
_MOST_PIXELS_OF_A_FRAME = 256
_MOST_PIXELS_OF_AN_EPISODE = 250_000
_WHITE = 255


class Statistics:
    """Takes the episodes of an export, which have (E,) `lengths`, one after the other."""

    def __init__(self, lengths: Array) -> None:
        self._total_rows = int(lengths.sum())
        # Every frame gives the same number of pixels, so that all frames weigh the same.
        fitting_pixels = math.ceil(_MOST_PIXELS_OF_AN_EPISODE / lengths.max())
        self._pixels_of_a_frame = min(fitting_pixels, _MOST_PIXELS_OF_A_FRAME)
        self._row_count = 0
        self._rng = np.random.default_rng(0)
        self._running: dict[str, RunningStatistics] = defaultdict(RunningStatistics)
        self._held: dict[str, list[Array]] = defaultdict(list)

    def sample_pixels(self, frames: Array) -> Array:
        """Return (N, P, C) random pixels of (N, H, W, C) frames, which stand for them all."""
        count, height, width, channels = frames.shape
        places = self._rng.integers(height * width, size=(count, self._pixels_of_a_frame, 1))
        return np.take_along_axis(frames.reshape(count, -1, channels), places, axis=1)

    def add(self, columns: Columns, pixels: Columns) -> dict[str, Figures]:
        """Count an episode's (N, ...) columns and (N, P, 3) pixels, and return its own figures."""
        rows = len(next(iter(columns.values())))
        self._row_count += rows
        figures = {}
        for key, column in columns.items():
            if not is_text(column):
                values = column.reshape(rows, *column.shape[1:] or (1,))
                figures[key] = self._add(key, values, rows)
        for key, sample in pixels.items():
            figures[key] = self._add(key, sample.reshape(-1, 3, 1, 1) / _WHITE, rows)
        return figures

    def of_all(self) -> dict[str, Figures]:
        """Return the figures of all episodes. Only the quantiles may come from a sample."""
        return {
            key: _figures(running, np.concatenate(self._held[key]), self._row_count)
            for key, running in self._running.items()
        }

    def _add(self, key: str, values: Array, rows: int) -> Figures:
        own = RunningStatistics()
        own.add(values)
        self._running[key].add(values)

        room = max(_HELD_VALUES // math.prod(values.shape[1:]), _FEWEST_HELD_ROWS)
        expected = len(values) / rows * self._total_rows
        self._held[key].append(values[self._rng.random(len(values)) < room / expected])
        return _figures(own, values, rows)


def _figures(running: RunningStatistics, sample: Array, rows: int) -> Figures:
    """NaN and infinity, which an extra may hold, are left out."""
    sample = finite_or_nan(sample)
    quantile = np.nanquantile if np.isnan(sample).any() else np.quantile
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # if all are NaN
        quantiles = quantile(sample, list(_QUANTILES.values()), axis=0)
    moments = running.result(quantiles)
    return {
        "min": moments.min.tolist(),
        "max": moments.max.tolist(),
        "mean": moments.mean.tolist(),
        "std": moments.std.tolist(),
        "count": [rows],
        **dict(zip(_QUANTILES, quantiles.tolist(), strict=True)),
    }
