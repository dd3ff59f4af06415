"""Presents one episode of a Minari dataset as a recording."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from demoprep.base.arrays import Array
from demoprep.base.hashing import arrays_hash, digest
from demoprep.data.declared import Declarations
from demoprep.data.inputs import check_frame_size
from demoprep.data.schema import FrameShape
from demoprep.data.trajectory import LoadedTrajectory, Trajectory
from demoprep.errors import TrajectoryError
from demoprep.media.blobs import DOWNLOAD_AGAIN
from demoprep.sources.recording import Frames, Origin, Recording, Warn

if TYPE_CHECKING:
    from demoprep.sources.minari.storage import Storage, StoredEpisode

_UNREADABLE = "unreadable"


@dataclass(frozen=True)
class MinariRecording(Recording):
    """The episode with this number.

    Its digests are of its own values and not of the file, so they stay the same when Minari adds
    episodes to the dataset.
    """

    origin: Origin
    storage: "Storage"
    number: int

    @property
    def declared(self) -> Declarations:
        return frozenset([self.storage.declaration])

    def load(self, warn: Warn) -> Trajectory:
        episode = self.storage.episode(self.number)
        trajectory = LoadedTrajectory(
            name=self.origin.name,
            actions=episode.actions,
            rewards=episode.rewards,
            observations=episode.observations,
            truncated=not episode.terminations[-1:].any(),
            extras=episode.extras,
        )
        ticks = len(trajectory)
        self._check_frame_count(episode, ticks)
        _check_end_marks(episode, ticks, warn)
        return trajectory

    def frame_shape(self) -> FrameShape | None:
        shape = self.storage.layout.frame_shape
        if shape:
            check_frame_size(height=shape[0], width=shape[1])
        return shape

    def frames(self, length: int, ticks: Array, warn: Warn) -> Frames:
        if not self.storage.layout.image:
            return
        episode = self.storage.episode(self.number)
        self._check_frame_count(episode, length)
        for tick in ticks:
            yield self.storage.frame(episode.stored_frames[tick])

    def size(self) -> int:
        return self.storage.episode_bytes(self.number)

    def signature(self) -> str:
        try:
            episode = self.storage.episode(self.number)
        except TrajectoryError:
            return _UNREADABLE
        marks = {"terminations": episode.terminations, "truncations": episode.truncations}
        parts = [episode.actions, episode.observations, episode.extras, marks]
        columns = [{name: _described(values) for name, values in part.items()} for part in parts]
        return digest([columns, _described(episode.rewards), self.storage.layout.frame_shape])

    def image_digest(self) -> str:
        if not self.storage.layout.image:
            return ""
        try:
            stored_frames = self.storage.episode(self.number).stored_frames
        except TrajectoryError:
            return _UNREADABLE
        return arrays_hash(map(_as_array, stored_frames))

    def _check_frame_count(self, episode: "StoredEpisode", ticks: int) -> None:
        frame_count = len(episode.stored_frames)
        if self.storage.layout.image and frame_count != ticks + 1:
            raise TrajectoryError(
                f"it has {frame_count:,} images, and its {ticks:,} steps need {ticks + 1:,}; "
                f"{DOWNLOAD_AGAIN}"
            )


def _check_end_marks(episode: "StoredEpisode", ticks: int, warn: Warn) -> None:
    if episode.terminations.shape != (ticks,) or episode.truncations.shape != (ticks,):
        raise TrajectoryError(
            f"its terminations and truncations are not one for each of its {ticks:,} steps; "
            f"{DOWNLOAD_AGAIN}"
        )
    is_end = np.logical_or(episode.terminations, episode.truncations)
    early_ends = np.flatnonzero(is_end[:-1])
    if early_ends.size:
        warn(
            f"step {early_ends[0]:,} of its {ticks:,} is marked as an end, but the episode goes "
            "on; it is kept whole, and only its last step ends it"
        )


def _described(values: Array) -> list[object]:
    """Return the type, the shape and the hash of an array. `load` refuses one of objects."""
    values_hash = "" if values.dtype.hasobject else arrays_hash([values])
    return [values.dtype.str, values.shape, values_hash]


def _as_array(stored_frame: Array | bytes) -> Array:
    if isinstance(stored_frame, bytes):
        return np.frombuffer(stored_frame, np.uint8)
    return stored_frame
