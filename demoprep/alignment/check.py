"""Finds the lag of every episode of a dataset, and which of them are suspect."""

import math
import os
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np

from demoprep.alignment.lag import find_lag
from demoprep.alignment.shifts import SMALLEST_WIDTH, leftward_shifts, thumbnails
from demoprep.base.arrays import Array
from demoprep.data.extras import GUI_OPEN
from demoprep.data.minecraft import CAMERA
from demoprep.reader.reader import Reader

_YAW = 1  # The camera is (pitch, yaw).
_PART_BYTES = 12_000_000  # Frames are read this much at a time: 16 at 360p.
_MOST_PART_FRAMES = 256  # With more, the thumbnails would not stay in the processor's cache.
_RUN_FRAMES = 16  # A multiple of a video shard's runs, so that none is decoded twice.
_MOST_THREADS = 8


@dataclass(frozen=True)
class EpisodeLag:
    """One episode's lag in steps, or None if it cannot be told, and the correlation at the best."""

    name: str
    lag: int | None
    correlation: float


@dataclass(frozen=True)
class Alignment:
    """What the check found in a dataset.

    Attributes:
        obstacle: Why no episode could be checked, such as "it has no frames". It may be empty.
    """

    episodes: list[EpisodeLag]
    obstacle: str = ""

    @property
    def usual_lag(self) -> int | None:
        """The most frequent lag. Of equally frequent ones it is the nearest to 0."""
        counts = Counter(episode.lag for episode in self.episodes if episode.lag is not None)
        return min(counts, key=lambda lag: (-counts[lag], abs(lag), lag), default=None)

    @property
    def suspects(self) -> list[EpisodeLag]:
        """The episodes whose lag is known, and is not 0."""
        return [episode for episode in self.episodes if episode.lag not in (None, 0)]


def obstacle_in(reader: Reader) -> str:
    """Return why the dataset cannot be checked, or an empty text if it can."""
    frame = reader.spec.frame
    camera = reader.spec.controls.get(CAMERA)
    if not frame:
        return "it has no frames"
    if camera is None or camera.shape != (2,):
        return "its actions have no camera (pitch, yaw)"
    _, width, _ = frame
    if width < SMALLEST_WIDTH:
        return f"its frames are narrower than {SMALLEST_WIDTH} pixels"
    return ""


def episode_lags(reader: Reader) -> Iterator[EpisodeLag]:
    """Check the episodes on several threads, and yield them in stored order."""
    threads = ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS))
    try:
        yield from threads.map(partial(_episode_lag, reader), range(len(reader.records)))
    finally:
        threads.shutdown(cancel_futures=True)


def _episode_lag(reader: Reader, episode: int) -> EpisodeLag:
    name = reader.records[episode].name
    if obstacle_in(reader):
        return EpisodeLag(name=name, lag=None, correlation=0.0)
    match = find_lag(_turns(reader, episode), _shifts(reader, episode))
    return EpisodeLag(name=name, lag=match.lag, correlation=match.correlation)


def _turns(reader: Reader, episode: int) -> Array:
    """Return the (S,) degrees by which each step turns the view to the right."""
    rows = reader.stored.every_step(episode)
    yaw: Array = reader.stored.controls(rows.location, rows.step)[CAMERA][:, _YAW]
    gui_open = reader.stored.extras(rows.location, rows.step).get(GUI_OPEN)
    if gui_open is not None and gui_open.shape == yaw.shape:
        # In an open inventory the mouse moves the cursor, and the view stands still.
        return np.where(gui_open, 0, yaw)
    return yaw


def _shifts(reader: Reader, episode: int) -> Array:
    """Return the (S,) distances by which the picture moves left in each step."""
    assert reader.spec.frame
    fitting = min(_PART_BYTES // math.prod(reader.spec.frame), _MOST_PART_FRAMES)
    part_frames = max(fitting // _RUN_FRAMES, 1) * _RUN_FRAMES
    frame_count = int(reader.episode_steps[episode]) + 1
    shifts = []
    previous: list[Array] = []  # The last thumbnail of the part before, if there is one.
    for start in range(0, frame_count, part_frames):
        numbers = np.arange(start, min(start + part_frames, frame_count))
        pictures = thumbnails(reader.stored.single_frames(episode, numbers))
        shifts.append(leftward_shifts(np.concatenate([*previous, pictures])))
        previous = [pictures[-1:]]
    return np.concatenate(shifts)
