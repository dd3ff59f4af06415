"""Finds the lag of every episode of a dataset, and which of them are suspect."""

import math
from collections import Counter
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from demoprep.alignment.lag import NO_MATCH, Match, find_lag
from demoprep.alignment.shifts import SMALLEST_WIDTH, leftward_shifts, thumbnails
from demoprep.base.arrays import Array
from demoprep.data.names import CAMERA, CAMERA_PARTS
from demoprep.pipeline.workers.workers import start_workers, usable_cores
from demoprep.reader.dataset import open as open_dataset
from demoprep.reader.dataset import reader_of
from demoprep.reader.reader import Reader
from demoprep.report.contents import Contents
from demoprep.report.minecraft import turns_of_the_view
from demoprep.shaping.spec import DatasetSpec

_PART_BYTES = 12_000_000  # Frames are read this much at a time: 16 at 360p.
_MOST_PART_FRAMES = 256  # With more, the thumbnails would not stay in the processor's cache.
_RUN_FRAMES = 16  # A multiple of a video shard's runs, so that none is decoded twice.
_MOST_THREADS = 8


@dataclass(frozen=True)
class Alignment:
    """What the check found in a dataset.

    Attributes:
        matches: Each episode's lag, by its name.
        obstacle: Why no episode could be checked, such as "it has no frames", or None.
    """

    dataset: Contents
    matches: dict[str, Match]
    obstacle: str | None = None

    @property
    def usual_lag(self) -> int | None:
        """The most frequent lag. Of equally frequent ones it is the nearest to 0."""
        counts = Counter(match.lag for match in self.matches.values() if match.lag is not None)
        return min(counts, key=lambda lag: (-counts[lag], abs(lag), lag), default=None)

    @property
    def suspects(self) -> dict[str, int]:
        """The lag of each episode in which it is known, and is not 0."""
        return {name: match.lag for name, match in self.matches.items() if match.lag}


def check_alignment(path: Path) -> Alignment:
    """Check the episodes on several threads. A slow check shows a bar."""
    with open_dataset(path) as dataset:
        reader = reader_of(dataset)
        contents = Contents(path, reader.manifest)
        names = [episode.name for episode in dataset.episodes]
        if obstacle := _obstacle(reader.spec):
            return Alignment(contents, dict.fromkeys(names, NO_MATCH), obstacle)
        threads = min(usable_cores(), _MOST_THREADS)
        with start_workers(threads, threads=True, progress=True) as workers:
            numbers = list(range(len(names)))
            matches = workers.map(partial(_match, reader), numbers, label="aligning")
            return Alignment(contents, dict(zip(names, matches, strict=True)))


def _obstacle(spec: DatasetSpec) -> str | None:
    if not spec.cameras:
        return "it has no frames"
    if CAMERA not in spec.controls or spec.controls[CAMERA].shape != (len(CAMERA_PARTS),):
        return "its actions have no camera (pitch, yaw)"
    if not _wide_cameras(spec):
        return f"its frames are narrower than {SMALLEST_WIDTH} pixels"
    return None


def _wide_cameras(spec: DatasetSpec) -> list[str]:
    return [camera for camera, (_, width, _) in spec.cameras.items() if width >= SMALLEST_WIDTH]


def _match(reader: Reader, episode: int) -> Match:
    """Return the match of the camera whose picture follows the turns best."""
    yaw = reader.stored.read("controls", episode)[CAMERA][:, CAMERA_PARTS["yaw"]]
    turns = turns_of_the_view(yaw, reader.stored.read("extras", episode))
    matches = [
        find_lag(turns, _shifts(reader, camera, episode, steps=len(turns)))
        for camera in _wide_cameras(reader.spec)
    ]
    return max(matches, key=lambda match: (match.lag is not None, match.correlation))


def _shifts(reader: Reader, camera: str, episode: int, steps: int) -> Array:
    """Return the (S,) distances by which the picture moves left in each step."""
    fitting = min(_PART_BYTES // math.prod(reader.spec.cameras[camera]), _MOST_PART_FRAMES)
    part_frames = max(fitting // _RUN_FRAMES, 1) * _RUN_FRAMES
    shifts = []
    previous: list[Array] = []  # The last thumbnail of the part before, if there is one.
    for start in range(0, steps + 1, part_frames):
        numbers = np.arange(start, min(start + part_frames, steps + 1))
        pictures = thumbnails(reader.stored.read_frames(camera, episode, numbers))
        shifts.append(leftward_shifts(np.concatenate([*previous, pictures])))
        previous = [pictures[-1:]]
    return np.concatenate(shifts)
