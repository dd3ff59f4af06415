"""A video that the user names as the frames of a trajectory."""

from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from demoprep.base.arrays import Array
from demoprep.base.frames import FrameShape
from demoprep.base.hashing import content_hash, digest
from demoprep.data.conventions import USUAL_FRAME, USUAL_RATE
from demoprep.data.frames import Frames, FrameStream
from demoprep.data.lazy_frames import LazyFrames
from demoprep.data.notices import Effect, Notice, Warn
from demoprep.data.on_disk import changed_error
from demoprep.errors import TrajectoryError
from demoprep.media.blobs import UNREADABLE, Blob

if TYPE_CHECKING:
    from demoprep.media.timeline import Timeline


def file_digest(path: Path) -> str:
    """Hash a file, even an empty one. If that fails, the conversion says why when it skips it."""
    if path.is_file():
        with suppress(OSError), path.open("rb") as file:
            return content_hash(file)
    return UNREADABLE


def count_frames(path: Path) -> int | None:
    """Count a video's frames without decoding. If that fails, the conversion says why."""
    from demoprep.media import video

    with suppress(TrajectoryError):
        return video.scan_packets(Blob(path.name, path), USUAL_RATE).count
    return None


def _lost_frames(timeline: "Timeline") -> int:
    late_start = 0 if timeline.may_start_late else timeline.late_start
    within = timeline.count_with_gaps - timeline.count
    return max(timeline.lost_at_start, late_start) + within + timeline.lost_at_end


@dataclass(frozen=True, kw_only=True, eq=False)
class VideoFile(Frames):
    """Tick t has frame `first_frame` + t, and the video ends with the last observation.

    It is its own `FrameSource`. PyAV is imported only to decode, because a reader must not load it.

    Attributes:
        length, has_closing, fps: Those of the trajectory.
        first_digest: That of the file when the trajectory was made, which may be `UNREADABLE`.
        copy: A copy of the file that is read in its place, if there is one.
    """

    name: str
    length: int
    path: Path
    first_frame: int
    first_digest: str
    has_closing: bool = True
    fps: float | None = None
    copy: Path | None = None

    def lazy(self, *, is_accepted: bool = False) -> LazyFrames:
        """Return all the frames of the trajectory."""
        ticks = np.arange(self.length + self.has_closing)
        return LazyFrames(self, ticks, source=self, is_accepted=is_accepted)

    @cached_property
    def frame(self) -> FrameShape:
        from demoprep.media import video

        return video.frame_shape(self._blob, usual=USUAL_FRAME)

    def read(self, ticks: Array, warn: Warn) -> FrameStream:
        from demoprep.media import video

        numbers = ticks + self.first_frame
        needed = self.first_frame + self.length + self.has_closing
        decoder = video.Decoder(self._blob, self.fps or USUAL_RATE)
        yield from decoder.frames(numbers, needed)

        name = self.path.name
        timeline = decoder.timeline()
        # The count clears a video that is used from its start, and one whose stamps are too uneven
        # to trust. With a lead-in it proves nothing, as it may have been taken after the loss.
        may_only_pause = timeline.count == needed and (numbers[0] == 0 or not timeline.is_regular)
        if not may_only_pause:
            timeline.check_unbroken_after(numbers[0], name)
        if timeline.count != needed:
            raise self._wrong_count(timeline, needed)
        if stamp_break := timeline.break_after(self.first_frame):
            doubt = (
                f"{name} has as many frames as its ticks need, but {stamp_break}; unless the "
                "recording only paused there, the later frames belong to other ticks"
            )
            warn(Notice(doubt, Effect.MAY_SHIFT))
        elif not self.has_closing and (lost := _lost_frames(timeline)) > 0:
            doubt = (
                f"{name} has no frame after its last tick, and its time stamps show {lost} lost; "
                "if it was recorded with more, its frames may belong to other ticks"
            )
            warn(Notice(doubt, Effect.MAY_SHIFT))

    def _wrong_count(self, timeline: "Timeline", needed: int) -> TrajectoryError:
        count = timeline.count
        fix = "if the surplus is at the start, set first_frame"
        if count + _lost_frames(timeline) == needed:
            fix = "its time stamps show that the rest are lost, so use a whole copy"
        elif count == needed + 1 and not self.has_closing:
            fix = "give the observation after the last action in all cameras and fields, or in none"
        elif count == needed - 1 and self.has_closing:
            fix = (
                "if none was recorded after the last action, give the other cameras and the "
                f"observations {self.length} rows too, or give a lone video in a dict of cameras"
            )
        return TrajectoryError(
            f"{self.path.name} has {count} frames, but first_frame = {self.first_frame} and "
            f"{self.length} ticks need exactly {needed}; {fix}"
        )

    @property
    def key(self) -> Hashable:
        return (self.path, self.first_digest, self.first_frame, self.length, self.has_closing)

    @property
    def signature(self) -> str:
        return digest([self.first_frame, self.length])

    @property
    def digest(self) -> str:
        return self._blob.digest() if self.first_digest == UNREADABLE else self.first_digest

    def size(self) -> int:
        return self._blob.size()

    def check_unchanged(self, *, thoroughly: bool = False) -> None:
        if self.first_digest == UNREADABLE:
            return
        now = file_digest(self.copy or self.path)
        # The survey names a video that is missing. A thorough check comes after that has read it.
        if now != self.first_digest and (now != UNREADABLE or thoroughly):
            raise changed_error(self.name, f"its video {self.path}")

    @property
    def _blob(self) -> Blob:
        return Blob(self.path.name, self.copy or self.path)
