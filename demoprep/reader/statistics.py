"""The mean, spread and range of each numeric field, for normalising a model's inputs."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from demoprep.base.arrays import Array
from demoprep.reader.named_arrays import NamedArrays
from demoprep.reader.reader import Reader
from demoprep.reader.store import Group
from demoprep.reader.windows import Starts

_SAMPLE_FRAMES = 4096
_SAMPLE_BYTES = 256_000_000  # 370 frames of 360p
_FRAME_PART_BYTES = 8_000_000
_FIELD_PART_BYTES = 8_000_000

_PREFIXES: dict[Group, str] = {
    "obs": "obs/",
    "controls": "controls/",
    "extras": "extras/",
    "steps": "",
}


@dataclass(frozen=True, eq=False)
class FieldStatistics(NamedArrays):
    """Four float64 arrays, in the shape of one value of a field, or (C,) for frames.

    `std` is that of the population, as NumPy computes it by default. A NaN in an extra is left
    out, so the figures are NaN only for a component that has no other value.
    """

    mean: Array
    std: Array
    min: Array
    max: Array


class _RunningStatistics:
    """Takes values a part at a time, and keeps their precision when the mean dwarfs the spread.

    It joins the parts by the pairwise formula of Chan, Golub and LeVeque. A NaN is not counted, so
    each component of a field has a count of its own.
    """

    def __init__(self) -> None:
        self._count = np.zeros(())
        self._mean = np.zeros(())
        self._squared_deviations = np.zeros(())
        self._min = np.array(np.nan)
        self._max = np.array(np.nan)

    def add(self, values: Array) -> None:
        """Count (N, ...) values, where N is 1 or more."""
        values = values.astype(np.float64)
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

    def result(self) -> FieldStatistics:
        has_values = self._count > 0
        variance = self._squared_deviations / np.maximum(self._count, 1)
        return FieldStatistics(
            mean=np.where(has_values, self._mean, np.nan),
            std=np.where(has_values, np.sqrt(variance), np.nan),
            min=np.asarray(self._min),
            max=np.asarray(self._max),
        )


def statistics(reader: Reader) -> dict[str, FieldStatistics]:
    """Return the statistics of the reader's episodes, by each field's path. Enums have none."""
    if not len(reader.chosen):
        return {}
    results = {f"obs/{camera}": _frame_statistics(reader, camera) for camera in reader.spec.cameras}
    running: dict[str, _RunningStatistics] = defaultdict(_RunningStatistics)
    for path, values in _parts_of_columns(reader):
        running[path].add(values)
    return results | {path: running[path].result() for path in sorted(running)}


def _parts_of_columns(reader: Reader) -> Iterator[tuple[str, Array]]:
    """Yield every numeric column but the frames, a bounded number of steps at a time."""
    stored = reader.stored
    spec = reader.spec
    left_out = {f"obs/{name}" for name, field in spec.schema.observations.items() if field.names}
    left_out |= {f"controls/{name}" for name, field in spec.controls.items() if field.names}
    left_out.add("action")
    part_size = max(_FIELD_PART_BYTES // stored.step_bytes, 1)
    for group, prefix in _PREFIXES.items():
        steps = Starts(reader.episode_steps + (group == "obs"))
        for start in range(0, steps.count, part_size):
            part = np.arange(start, min(start + part_size, steps.count))
            for name, values in stored.read(group, *steps.find(part)).items():
                if prefix + name not in left_out:
                    yield prefix + name, values


def _frame_statistics(reader: Reader, camera: str) -> FieldStatistics:
    """Judge each channel from a seeded sample of the frames, or from all if there are few."""
    frame = reader.spec.cameras[camera]
    frame_bytes = math.prod(frame)
    observations = Starts(reader.episode_steps + 1)
    size = min(observations.count, _SAMPLE_FRAMES, max(_SAMPLE_BYTES // frame_bytes, 1))
    sample = np.sort(np.random.default_rng(0).choice(observations.count, size, replace=False))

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
    return FieldStatistics(
        mean=mean,
        std=np.sqrt(variance),
        min=np.where(occurs, levels, np.inf).min(axis=1),
        max=np.where(occurs, levels, -np.inf).max(axis=1),
    )
