"""The videos behind `LazyFrames`: that of a recording, and a file that the user names.

A video here is whole, and is read by the ticks of the whole trajectory. All pieces of that
trajectory share it.
"""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from demoprep.base.arrays import Array
from demoprep.base.frames import FrameShape
from demoprep.base.hashing import digest
from demoprep.data import on_disk
from demoprep.data.frames import LazyFrames
from demoprep.data.ties import Kinship
from demoprep.errors import TrajectoryError, UsageError
from demoprep.media import video
from demoprep.media.blobs import Blob
from demoprep.sources.notices import Effect, Notice, guesses_among, on_evidence
from demoprep.sources.recording import Frames, Recording, ShortVideoError, Warn


@dataclass(frozen=True, kw_only=True, eq=False)
class Video(ABC):
    """The frames of a whole trajectory with this name and `length` ticks.

    `is_accepted` says that they are taken even if pairing them with the ticks is a guess.
    """

    name: str
    length: int
    is_accepted: bool = False

    @cached_property
    def digest(self) -> str:
        """The `image_digest` when it was first asked for."""
        return self.image_digest()

    def images(self, ticks: Array, warn: Warn) -> Frames:
        """Yield `frames` to the user's own code, which gets no guess that it has not accepted."""
        return self.frames(ticks, on_evidence(warn, accept_unchecked=self.is_accepted))

    @property
    def is_lossy(self) -> bool:
        """Whether the frames have been through a dataset's lossy codec."""
        return False

    def accepted_guesses(self) -> list[str]:
        """Return the guesses about the pairing that `images` lets pass. This decodes the video."""
        warnings: list[str] = []
        if self.is_accepted:
            with suppress(TrajectoryError):  # Then `images` gives the user no frames either.
                list(self.images(np.array([0]), warnings.append))
        return guesses_among(warnings)

    @property
    @abstractmethod
    def key(self) -> Hashable:
        """What is equal for two objects that read the same frames from the same place."""

    @property
    @abstractmethod
    def frame(self) -> FrameShape:
        """The shape of the frames that `frames` yields."""

    @abstractmethod
    def frames(self, ticks: Array, warn: Warn) -> Frames:
        """Yield the frames at (N,) rising ticks. `ShortVideoError` says that the last has none."""

    @abstractmethod
    def signature(self) -> str:
        """Return a digest of what decides the frames, apart from the video. It reads nothing."""

    @abstractmethod
    def image_digest(self) -> str:
        """Read the whole video, and return its digest."""

    @abstractmethod
    def check_unchanged(self) -> None:
        """Raise `UsageError` if the files no longer hold what the trajectory was made of."""

    @abstractmethod
    def size(self) -> int:
        """Return the number of bytes on disk."""


def video_of(frames: LazyFrames) -> Video:
    """Return the video that lazy frames are read from."""
    assert isinstance(frames.video, Video)
    return frames.video


@dataclass(frozen=True, kw_only=True, eq=False)
class RecordingVideo(Video):
    """The frames of a recording in any format.

    Attributes:
        recording: It pairs ticks with frames, by its format's rules.
        loaded_signature: The recording's signature when its trajectory was loaded.
        recorded_frame: The frames' shape as recorded, or None for a recording that has none.
        stored_frame: Their shape as read. It differs only for the episode of a dataset.
        loaded_guesses: The guesses about the pairing that were accepted in loading it.
    """

    recording: Recording
    loaded_signature: str
    recorded_frame: FrameShape | None
    stored_frame: FrameShape | None
    loaded_guesses: tuple[str, ...] = ()

    @property
    def is_lossy(self) -> bool:
        return self.recording.is_lossy

    @property
    def key(self) -> Hashable:
        return (self.recording.origin, self.loaded_signature, self.is_accepted)

    @property
    def frame(self) -> FrameShape:
        assert self.stored_frame
        return self.stored_frame

    def frames(self, ticks: Array, warn: Warn) -> Frames:
        yielded = 0
        try:
            with closing(self.recording.frames(self.length, ticks, warn)) as frames:
                for frame in frames:
                    yield frame
                    yielded += 1
        except ShortVideoError as short_video:
            if ticks[-1] > short_video.ticks:
                raise
            # The video is too short for the whole recording, but not for these ticks.
            if yielded < len(ticks):
                yield from self.recording.frames(short_video.ticks, ticks[yielded:], warn)

    def signature(self) -> str:
        # The episodes of a shard share their signature, so the name is needed too.
        return digest([self.recording.origin.name, self.loaded_signature])

    def image_digest(self) -> str:
        return self.recording.image_digest()

    def kinship(self) -> Kinship:
        """Return the recording's ties and seat, which all that is made from it inherits."""
        identity = self.recording.identity(self.loaded_signature, self.digest)
        return self.recording.kinship(identity, group=None)

    def check_unchanged(self) -> None:
        if self.recording.signature() != self.loaded_signature:
            raise UsageError(
                f"{self.name}: its files changed or went away after `trajectories` had read them; "
                "frames are decoded last, so leave the recordings in place until then"
            )

    def size(self) -> int:
        return self.recording.size()


@dataclass(frozen=True, kw_only=True, eq=False)
class VideoFile(Video):
    """A user's own video. Tick t has frame `first_frame` + t, and it ends with the last tick's.

    Attributes:
        state: The file's state when the trajectory was made, or None if it could not be read.
        copy: A copy of the file that is read in its place, if there is one.
    """

    path: Path
    first_frame: int
    state: on_disk.FileState | None
    copy: Path | None = None

    @property
    def key(self) -> Hashable:
        return (self.path, self.state, self.first_frame, self.length, self.is_accepted)

    @cached_property
    def frame(self) -> FrameShape:
        return video.frame_shape(self._blob)

    def frames(self, ticks: Array, warn: Warn) -> Frames:
        name = self.path.name
        expected_count = self.first_frame + self.length + 1
        decoder = video.Decoder(self._blob)
        yield from decoder.frames(ticks + self.first_frame, expected_count)
        if decoder.count != expected_count:
            raise TrajectoryError(
                f"{name} has {decoder.count} frames, but first_frame = {self.first_frame} and "
                f"{self.length} ticks need exactly {expected_count}; if the surplus is at the "
                "start, set first_frame"
            )
        if stamp_break := decoder.timeline().break_after(self.first_frame):
            text = (
                f"{name} has as many frames as its ticks need, but {stamp_break}; unless the "
                "recording only paused there, the later frames belong to other ticks"
            )
            warn(Notice(text, Effect.MAY_SHIFT))

    def signature(self) -> str:
        return digest([self.first_frame, self.length])

    def image_digest(self) -> str:
        return self._blob.digest()

    def check_unchanged(self) -> None:
        if self.state and on_disk.has_changed(self.copy or self.path, self.state):
            raise on_disk.changed_error(self.name, f"its video {self.path}")

    def size(self) -> int:
        return self._blob.size()

    @property
    def _blob(self) -> Blob:
        return Blob(self.path.name, self.copy or self.path)
