"""Presents one episode of a Minari dataset as a recording."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from demoprep.base.arrays import Array
from demoprep.base.frames import FrameShape, check_frame_size
from demoprep.base.hashing import arrays_hash, digest
from demoprep.data.frames import Frames, FrameStream
from demoprep.data.names import DEFAULT_CAMERA
from demoprep.data.notices import Warn
from demoprep.data.trajectory import Trajectory, loaded_trajectory
from demoprep.errors import TrajectoryError
from demoprep.media.blobs import DOWNLOAD_AGAIN
from demoprep.sources.recording import Recording

if TYPE_CHECKING:
    from demoprep.sources.minari.storage import Span, Storage, StoredEpisode

_UNREADABLE = "unreadable"


@dataclass(frozen=True)
class MinariRecording(Recording):
    """The episode with this number, or the piece of it from `span[0]` to before `span[1]`.

    Its digests are of its own values and not of the file, so they stay the same when Minari adds
    episodes to the dataset.
    """

    storage: "Storage"
    number: int
    span: "Span | None" = None

    def load(self, warn: Warn) -> Trajectory:
        whole = self.storage.episode(self.number)
        trajectory = self._checked_trajectory(whole)
        if self.span is None:
            return trajectory
        start, stop = self.span
        if start == 0:
            warn(
                f"step {stop - 1:,} of its {len(trajectory):,} is marked as an end, but the "
                "episode goes on; it is cut into one episode for each end"
            )
        return self._checked_trajectory(whole.piece(start, stop))

    def size(self) -> int:
        return self.storage.episode_bytes(self.number)

    def signature(self) -> str:
        try:
            episode = self.episode()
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
            stored_frames = self.episode().stored_frames
        except TrajectoryError:
            return _UNREADABLE
        return arrays_hash(map(_as_array, stored_frames))

    def episode(self) -> "StoredEpisode":
        whole = self.storage.episode(self.number)
        return whole.piece(*self.span) if self.span else whole

    def _checked_trajectory(self, episode: "StoredEpisode") -> Trajectory:
        trajectory = loaded_trajectory(
            name=self.origin.name,
            actions=episode.actions,
            rewards=episode.rewards,
            cameras={DEFAULT_CAMERA: MinariFrames(self)} if self.storage.layout.image else {},
            observations=episode.observations,
            truncated=not episode.terminations[-1:].any(),
            extras=episode.extras,
            # The pieces of one episode stay together in a split.
            group=f"{self.origin.task}/episode_{self.number}" if self.span else None,
        )
        self._check_frame_count(episode, len(trajectory))
        _check_end_flags(episode, len(trajectory))
        return trajectory

    def _check_frame_count(self, episode: "StoredEpisode", ticks: int) -> None:
        frame_count = len(episode.stored_frames)
        if self.storage.layout.image and frame_count != ticks + 1:
            raise TrajectoryError(
                f"it has {frame_count:,} images, and its {ticks:,} steps need {ticks + 1:,}; "
                f"{DOWNLOAD_AGAIN}"
            )


@dataclass(frozen=True, eq=False)
class MinariFrames(Frames):
    """The images of an episode whose dataset has them."""

    recording: MinariRecording

    @property
    def frame(self) -> FrameShape:
        shape = self.recording.storage.layout.frame_shape
        assert shape
        check_frame_size(height=shape[0], width=shape[1])
        return shape

    def read(self, ticks: Array, warn: Warn) -> FrameStream:
        stored_frames = self.recording.episode().stored_frames
        for tick in ticks:
            yield self.recording.storage.frame(stored_frames[tick])


def _check_end_flags(episode: "StoredEpisode", ticks: int) -> None:
    if episode.terminations.shape != (ticks,) or episode.truncations.shape != (ticks,):
        raise TrajectoryError(
            f"its terminations and truncations are not one for each of its {ticks:,} steps; "
            f"{DOWNLOAD_AGAIN}"
        )


def _described(values: Array) -> list[object]:
    """Return the type, the shape and the hash of an array. `load` refuses one of objects."""
    values_hash = "" if values.dtype.hasobject else arrays_hash([values])
    return [values.dtype.str, values.shape, values_hash]


def _as_array(stored_frame: Array | bytes) -> Array:
    if isinstance(stored_frame, bytes):
        return np.frombuffer(stored_frame, np.uint8)
    return stored_frame
