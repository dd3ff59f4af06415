"""A video that the user names as the frames of a trajectory."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from demoprep.base.arrays import Array
from demoprep.base.frames import FrameShape
from demoprep.base.hashing import digest
from demoprep.data.frames import Frames, FrameStream
from demoprep.data.lazy_frames import LazyFrames
from demoprep.data.notices import Effect, Notice, Warn
from demoprep.data.on_disk import FileState, changed_error, state_of_file
from demoprep.media.blobs import Blob

# A trajectory states neither its rate nor its frames' size, so these are taken to be likely.
_USUAL_RATE = 20  # Time stamps that jitter around this many frames a second are no break.
_USUAL_FRAME = (64, 64, 3)  # A header that gives this is trusted, which spares decoding a frame.


@dataclass(frozen=True, kw_only=True, eq=False)
class VideoFile(Frames):
    """Tick t has frame `first_frame` + t, and the video ends with that of tick `length`.

    It is its own `FrameSource`. PyAV is imported only to decode, because a reader must not load it.

    Attributes:
        state: The file's state when the trajectory was made, or None if it could not be read.
        copy: A copy of the file that is read in its place, if there is one.
    """

    name: str
    length: int
    path: Path
    first_frame: int
    state: FileState | None
    copy: Path | None = None

    def lazy(self) -> LazyFrames:
        """Return all the frames of the trajectory."""
        return LazyFrames(self, np.arange(self.length + 1), source=self)

    @cached_property
    def frame(self) -> FrameShape:
        from demoprep.media import video

        return video.frame_shape(self._blob, usual=_USUAL_FRAME)

    def read(self, ticks: Array, warn: Warn) -> FrameStream:
        from demoprep.media import video

        return video.frames_of_ticks(
            self._blob,
            ticks,
            first_frame=self.first_frame,
            length=self.length,
            tick_rate=_USUAL_RATE,
            doubt=lambda text: warn(Notice(text, Effect.MAY_SHIFT)),
        )

    @property
    def key(self) -> Hashable:
        return (self.path, self.state, self.first_frame, self.length)

    @property
    def signature(self) -> str:
        return digest([self.first_frame, self.length])

    @property
    def digest(self) -> str:
        return self.state.digest if self.state else self._blob.digest()

    def size(self) -> int:
        return self._blob.size()

    def check_unchanged(self, *, thoroughly: bool = False) -> None:
        if not self.state:
            return
        now = state_of_file(self.copy or self.path)
        # The survey names a video that is missing. A thorough check comes after that has read it.
        if now != self.state and (now or thoroughly):
            raise changed_error(self.name, f"its video {self.path}")

    @property
    def _blob(self) -> Blob:
        return Blob(self.path.name, self.copy or self.path)
