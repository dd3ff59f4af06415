"""The mean, spread, range and quantiles of each numeric field, for normalising a model's inputs."""

import math
from dataclasses import dataclass

import numpy as np

from demoprep.base.arrays import Array
from demoprep.reader.named_arrays import NamedArrays
from demoprep.reader.reader import Reader
from demoprep.reader.starts import Starts
from demoprep.reader.whole_columns import parts_of

_SAMPLE_FRAMES = 4096
_SAMPLE_BYTES = 256_000_000  # 370 frames of 360p
_FRAME_PART_BYTES = 8_000_000

_QUANTILES = (0.01, 0.5, 0.99)
_EXACT_STEPS = 1_000_000
_HELD_VALUES = 4_000_000  # Quantiles need all of a component's values at once, but not all fields'.


@dataclass(frozen=True, eq=False)
class FieldStatistics(NamedArrays):
    """Float64 arrays, in the shape of one value of a field, or (C,) for frames.

    `std` and the quantiles are those that NumPy computes by default. NaN and infinity in an extra
    are left out, so the figures are NaN only for a component that has no finite value.
    """

    mean: Array
    std: Array
    min: Array
    max: Array
    q01: Array
    median: Array
    q99: Array


class RunningStatistics:
    """Takes values a part at a time, and keeps their precision when the mean dwarfs the spread.

    It joins the parts by the pairwise formula of Chan, Golub and LeVeque. Only finite values count,
    so each component of a field has a count of its own.
    """

    def __init__(self) -> None:
        self._count = np.zeros(())
        self._mean = np.zeros(())
        self._squared_deviations = np.zeros(())
        self._min = np.array(np.nan)
        self._max = np.array(np.nan)

    def add(self, values: Array) -> None:
        """Count (N, ...) values, where N is 1 or more."""
        values = finite_or_nan(values)
        is_known = ~np.isnan(values)
        count = np.count_nonzero(is_known, axis=0)
        mean = values.sum(axis=0, where=is_known) / np.maximum(count, 1)
        total = self._count + count
        share = count / np.maximum(total, 1)
        shift = mean - self._mean
        within = np.square(values - mean).sum(axis=0, where=is_known)
        between = np.square(shift) * self._count * share
        self._squared_deviations = self._squared_deviations + within + between
        self._mean = self._mean + shift * share
        # Unlike `minimum` and `maximum`, these two pass over a NaN.
        self._min = np.fmin(self._min, np.fmin.reduce(values, axis=0))
        self._max = np.fmax(self._max, np.fmax.reduce(values, axis=0))
        self._count = total

    def result(self, quantiles: Array) -> FieldStatistics:
        has_values = self._count > 0
        variance = self._squared_deviations / np.maximum(self._count, 1)
        return FieldStatistics(
            mean=np.where(has_values, self._mean, np.nan),
            std=np.where(has_values, np.sqrt(variance), np.nan),
            min=np.asarray(self._min),
            max=np.asarray(self._max),
            q01=quantiles[0, ...],
            median=quantiles[1, ...],
            q99=quantiles[2, ...],
        )


def finite_or_nan(values: Array) -> Array:
    """Return a float64 copy with NaN for infinity, by which nothing could be normalised."""
    numbers = values.astype(np.float64, order="C")
    numbers[np.isinf(numbers)] = np.nan
    return numbers


def statistics(reader: Reader) -> dict[str, FieldStatistics]:
    """Return the statistics of the reader's episodes, by each field's path. Enums have none."""
    if not len(reader.chosen):
        return {}
    fields = reader.fields
    results = {f"obs/{camera}": _frame_statistics(reader, camera) for camera in fields.cameras}
    numeric = sorted(key for key in fields.without_cameras if not fields.field(key).names)
    numeric.remove("action")
    steps = _Steps(reader, reader.episode_steps)
    observations = _Steps(reader, reader.stored.observations)
    for key in numeric:
        results[key] = (observations if key.startswith("obs/") else steps).statistics(key)
    return results


class _Steps:
    """All steps, or all observations, of the episodes that have (E,) `counts` of them."""

    def __init__(self, reader: Reader, counts: Array) -> None:
        self._reader = reader
        self._starts = Starts(counts)
        count = self._starts.count
        is_exact = reader.episode_steps.sum() <= _EXACT_STEPS
        sample = np.arange(count) if is_exact else _sample(count, _EXACT_STEPS)
        self._sample = self._starts.find(sample)

    def statistics(self, key: str) -> FieldStatistics:
        shape = self._reader.fields.field(key).shape
        components = range(math.prod(shape))
        running = RunningStatistics()
        for part in parts_of(self._starts.count, step_bytes=8 * len(components)):
            episode, step = self._starts.find(np.arange(part.start, part.stop))
            running.add(self._read(key, episode, step, components).reshape(-1, *shape))

        episode, step = self._sample
        at_a_time = max(_HELD_VALUES // len(step), 1)
        quantiles = [
            _quantiles(self._read(key, episode, step, components[first : first + at_a_time]))
            for first in components[::at_a_time]
        ]
        return running.result(np.concatenate(quantiles, axis=1).reshape(-1, *shape))

    def _read(self, key: str, episode: Array, step: Array, components: range) -> Array:
        group, name = self._reader.fields.by_key[key]
        return self._reader.stored.read_components(group, name, episode, step, components)


def _sample(count: int, size: int) -> Array:
    """Return `size` rising numbers below `count`, which are the same every time."""
    return np.sort(np.random.default_rng(0).choice(count, size, replace=False))


def _quantiles(values: Array) -> Array:
    """Return the (3, C) quantiles of (N, C) values."""
    by_component = finite_or_nan(values.T)
    quantiles: Array = np.quantile(by_component, _QUANTILES, axis=1)
    is_unknown = np.isnan(by_component)
    for component in np.flatnonzero(is_unknown.any(axis=1) & ~is_unknown.all(axis=1)):
        quantiles[:, component] = np.nanquantile(by_component[component], _QUANTILES)
    return quantiles


def _frame_statistics(reader: Reader, camera: str) -> FieldStatistics:
    """Judge each channel from a seeded sample of the frames, or from all if there are few."""
    frame = reader.spec.cameras[camera]
    frame_bytes = math.prod(frame)
    observations = Starts(reader.stored.observations)
    size = min(observations.count, _SAMPLE_FRAMES, max(_SAMPLE_BYTES // frame_bytes, 1))
    sample = _sample(observations.count, size)

    channels = frame[-1]
    histograms = np.zeros((channels, 256), np.int64)
    part_size = max(_FRAME_PART_BYTES // frame_bytes, 1)
    for start in range(0, size, part_size):
        episode, step = observations.find(sample[start : start + part_size])
        frames = reader.stored.read_frames(camera, episode, step)
        for channel in range(channels):
            histograms[channel] += np.bincount(frames[..., channel].ravel(), minlength=256)
    return _from_histograms(histograms)


def _from_histograms(histograms: Array) -> FieldStatistics:
    """Return the statistics of channels whose (C, 256) counts of each level are given."""
    levels = np.arange(256.0)
    shares = histograms / histograms.sum(axis=1, keepdims=True)
    mean = (shares * levels).sum(axis=1)
    variance = (shares * np.square(levels - mean[:, None])).sum(axis=1)
    occurs = histograms > 0
    q01, median, q99 = np.array([_quantiles_of_counts(counts) for counts in histograms]).T
    return FieldStatistics(
        mean=mean,
        std=np.sqrt(variance),
        min=np.where(occurs, levels, np.inf).min(axis=1),
        max=np.where(occurs, levels, -np.inf).max(axis=1),
        q01=q01,
        median=median,
        q99=q99,
    )


def _quantiles_of_counts(counts: Array) -> Array:
    """Return the (3,) quantiles of the levels that have these (256,) counts."""
    ends = np.cumsum(counts)
    ranks = np.multiply(_QUANTILES, ends[-1] - 1)
    below = ends.searchsorted(np.floor(ranks), "right")
    above = ends.searchsorted(np.ceil(ranks), "right")
    quantiles: Array = below + (above - below) * (ranks % 1)
    return quantiles
