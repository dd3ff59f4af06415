"""Presents the episodes of a Minari dataset as recordings."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from demoprep.base.arrays import Array
from demoprep.base.frames import FrameShape, check_frame_size
from demoprep.base.hashing import arrays_hash, digest
from demoprep.data.frames import Frames, FrameStream
from demoprep.data.notices import Warn
from demoprep.data.origin import Origin
from demoprep.data.trajectory import Trajectory, loaded_trajectory
from demoprep.errors import TrajectoryError
from demoprep.media.blobs import UNREADABLE
from demoprep.sources.file_names import printable
from demoprep.sources.minari.storage import Span, Storage, StoredEpisode
from demoprep.sources.recording import Recording

log = logging.getLogger("demoprep")


@dataclass(frozen=True)
class MinariRecording(Recording):
    """The episode with this number, or the piece of it from `span[0]` to before `span[1]`.

    Its digests are of its own values and not of the file, so they stay the same when Minari adds
    episodes to the dataset.
    """

    storage: Storage
    number: int
    span: Span | None = None

    def load(self, warn: Warn) -> Trajectory:
        whole = self.storage.episode(self.number)
        trajectory = self._trajectory(whole)  # A piece could hide a fault of the whole.
        if self.span is None:
            return trajectory
        start, stop = self.span
        if start == 0:
            warn(
                f"step {stop - 1:,} of its {len(trajectory):,} is marked as an end, but the "
                "episode goes on; it is cut into one episode for each end"
            )
        return self._trajectory(whole.piece(start, stop))

    def size(self) -> int:
        return self.storage.episode_bytes(self.number)

    def signature(self) -> str:
        try:
            episode = self.episode()
        except TrajectoryError:
            return UNREADABLE
        parts = [episode.actions, episode.observations, episode.extras, episode.end_flags]
        columns = [{name: _described(values) for name, values in part.items()} for part in parts]
        shapes = self.storage.layout.frame_shapes.values()
        return digest([columns, _described(episode.rewards), *(shapes or [None])])

    def image_digest(self) -> str:
        if not self.storage.layout.cameras:
            return ""
        try:
            cameras = self.episode().cameras
        except TrajectoryError:
            return UNREADABLE
        rows = (row for camera in cameras.values() for row in camera)
        return arrays_hash(
            np.frombuffer(row, np.uint8) if isinstance(row, bytes) else row for row in rows
        )

    def episode(self) -> StoredEpisode:
        whole = self.storage.episode(self.number)
        return whole.piece(*self.span) if self.span else whole

    def _trajectory(self, episode: StoredEpisode) -> Trajectory:
        return loaded_trajectory(
            name=self.origin.name,
            actions=episode.actions,
            rewards=episode.rewards,
            cameras={name: MinariFrames(self, name) for name in episode.cameras},
            observations=episode.observations,
            truncated=not episode.end_flags["terminations"][-1:].any(),
            extras=episode.extras,
            # The pieces of one episode stay together in a split.
            group=f"{self.origin.task}/episode_{self.number}" if self.span else None,
        )


@dataclass(frozen=True, eq=False)
class MinariFrames(Frames):
    """The images that one camera has in an episode."""

    recording: MinariRecording
    camera: str

    @property
    def frame(self) -> FrameShape:
        shape = self.recording.storage.layout.frame_shapes[self.camera]
        check_frame_size(height=shape[0], width=shape[1])
        return shape

    def read(self, ticks: Array, warn: Warn) -> FrameStream:
        rows = self.recording.episode().cameras[self.camera]
        for tick in ticks:
            yield self.recording.storage.frame(self.camera, rows[tick])


def recordings_in(folder: Path, path: tuple[str, ...]) -> Iterator[Recording]:
    """Yield the episodes in a `data` folder by their numbers. `path` is that of its dataset."""
    storage = Storage.open(folder)
    # The id stays the same wherever the dataset is moved, and whatever is converted beside it.
    task = printable(storage.dataset_id) or path[-1]
    for note in storage.notes():
        log.warning("note: %s: %s", task, note)

    for number in range(storage.episode_count):
        for span in storage.spans(number):
            episode = f"episode_{number}" + (f"@{span[0]}-{span[1]}" if span else "")
            name = f"{task}/{episode}"
            origin = Origin(name, task, (*path, episode), declared=storage.declaration)
            yield MinariRecording(origin, storage, number, span)


def _described(values: Array) -> list[object]:
    """Return the type, the shape and the hash of an array. `load` refuses one of objects."""
    values_hash = "" if values.dtype.hasobject else arrays_hash([values])
    return [values.dtype.str, values.shape, values_hash]
