"""Decides which frame of a MineRL video belongs to which tick.

The video starts before the episode does, so it is aligned at its end. With 9 frames and an episode
of 4 ticks, which has 5 observations:

    frame          0  1  2  3  4  5  6  7  8
    observation                0  1  2  3
                                        4

The very last frame can show the player already teleported away. So, as in MineRL's own loader, the
last observation repeats the frame before it.

Every row therefore depends on the number of frames, and a number that is off by one shifts them
all. That number is the *aligning count*. It comes from the metadata and from decoding, and most of
this module decides what to do when the two disagree. Where the time stamps do not settle it, the
count is a guess, and comes with a notice that says so.
"""

from contextlib import closing
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from demoprep.base.arrays import Array
from demoprep.base.frames import FrameShape
from demoprep.data.frames import Frames, FrameStream
from demoprep.data.minecraft import MINERL_FRAME, TICK_RATE
from demoprep.data.notices import Effect, Notice, Warn
from demoprep.errors import TrajectoryError
from demoprep.media import video
from demoprep.media.blobs import DOWNLOAD_AGAIN, Blob
from demoprep.media.timeline import Timeline

_UNKNOWN_ALIGNMENT = f"its alignment is unknown, {DOWNLOAD_AGAIN}"


def check_enough_frames(*, count: int, length: int, subject: str, cause: str | None = None) -> None:
    """Raise unless `count` frames are enough for `length` ticks.

    The message starts with `subject`, and ends with `cause` if a cause is known.
    """
    if count < length + 1:
        raise TrajectoryError(
            f"{subject} has {count} frames, but {length} ticks need {length + 1}; "
            f"{cause or _UNKNOWN_ALIGNMENT}"
        )


@dataclass(frozen=True, eq=False)
class EndAlignedVideo(Frames):
    """The video of one episode, with what is known of it before it is decoded."""

    file: Blob
    claimed_count: int | None
    """The number of frames that the metadata gives, or None if it gives none. It is enough."""
    length: int
    """The episode's number of ticks."""

    @cached_property
    def frame(self) -> FrameShape:
        return video.frame_shape(self.file, usual=MINERL_FRAME)

    def read(self, ticks: Array, warn: Warn) -> FrameStream:
        """Yield the frame at each of the (N,) rising `ticks`.

        The claimed count is trusted for as long as the time stamps are even, so the usual video
        is decoded once. One with no count, or with uneven stamps, is first decoded to be counted.
        """
        yielded = 0
        if self.claimed_count is not None:
            decoder = video.Decoder(self.file, TICK_RATE)
            numbers = self._frame_numbers(ticks, self.claimed_count)
            with closing(decoder.frames(numbers, self.claimed_count)) as decoded:
                for frame in decoded:
                    if not decoder.is_steady:
                        break
                    yield frame
                    yielded += 1
                else:  # The stamps were even up to the last wanted frame.
                    self._check_claim(self._aligning_count(decoder.timeline(), warn))
                    return

        count = self._aligning_count(video.scan_frames(self.file, TICK_RATE), warn)
        if yielded:
            self._check_claim(count)
        numbers = self._frame_numbers(ticks[yielded:], count)
        yield from video.Decoder(self.file, TICK_RATE).frames(numbers, count)

    def check(self, warn: Warn) -> None:
        """Raise and warn as `frames` would, without decoding where that can be avoided."""
        if self.claimed_count is not None:
            # Packets that disagree prove nothing, because some real videos have more packets than
            # frames. But evenly spaced ones that agree with the metadata are enough.
            packets = video.scan_packets(self.file, TICK_RATE)
            if packets.count == self.claimed_count and not packets.breaks:
                return
        self._aligning_count(video.scan_frames(self.file, TICK_RATE), warn)

    def _first_frame(self, count: int) -> int:
        """Return the number of the episode's first frame in a video of `count` frames."""
        return count - (self.length + 1)

    def _frame_numbers(self, ticks: Array, count: int) -> Array:
        """Return the (N,) numbers of the frames at `ticks`, as in the diagram above."""
        numbers: Array = self._first_frame(count) + np.minimum(ticks, self.length - 1)
        return numbers

    def _check_claim(self, count: int) -> None:
        """Raise if the claimed count was wrong. Frames chosen by it cannot be taken back."""
        if count != self.claimed_count:
            raise TrajectoryError(
                f"{self._describe_mismatch(count)}; "
                f"frames are lost before the end, which shifts the rest; {DOWNLOAD_AGAIN}"
            )

    def _aligning_count(self, timeline: Timeline, warn: Warn) -> int:
        """Return the number of frames to align a decoded video by. Raise if no number is right."""
        self._check_episode_intact(timeline)

        # Another frame rate is harmless if the metadata's count shows that no frame was dropped.
        resampling = None
        if timeline.has_other_rate(TICK_RATE) and timeline.count != self.claimed_count:
            rate = timeline.describe_rate(TICK_RATE)
            resampling = f"{rate}, so it may be resampled; use the original video"

        if self.claimed_count is None or self.claimed_count == timeline.count:
            count, notice = self._undisputed_count(timeline)
        else:
            count, notice = self._disputed_count(timeline, self.claimed_count, cause=resampling)
        # This comes before any notice, because accepting a guess would not mend it.
        check_enough_frames(
            count=min(count, timeline.count + timeline.lost_at_end),
            length=self.length,
            subject=self.file.name,
            cause=resampling,
        )
        if notice:
            warn(notice)

        # Resampling keeps the duration, so a video shorter than its episode is only mislabelled.
        lasts_the_episode = timeline.duration_ticks(TICK_RATE) >= self.length - 1
        if resampling and self.claimed_count is None and lasts_the_episode:
            text = (
                f"no metadata.json counts the frames of {self.file.name}; "
                f"{rate}; if it was resampled, its frames belong to other "
                "ticks, so use the original video"
            )
            warn(Notice(text, Effect.MAY_SHIFT))
        return count

    def _check_episode_intact(self, timeline: Timeline) -> None:
        """Raise if a frame within the episode is lost, extra or damaged."""
        first_frame = self._first_frame(timeline.count)
        timeline.check_unbroken_after(first_frame, self.file.name)
        used = range(first_frame, timeline.count - 1)  # The very last frame is never used.
        for damaged in timeline.damaged:
            if damaged.start < used.stop and used.start < damaged.stop:
                raise TrajectoryError(
                    f"{self.file.name} has lost a frame from which the episode's pictures are "
                    f"predicted, so they are damaged; {DOWNLOAD_AGAIN}"
                )

    def _undisputed_count(self, timeline: Timeline) -> tuple[int, Notice | None]:
        """Count a video that the metadata does not contradict. It may still have lost its end."""
        if not timeline.lost_at_end:
            return timeline.count, None
        if timeline.lost_at_end > 1:
            raise TrajectoryError(
                f"the last {timeline.lost_at_end} frames of {self.file.name} do not decode, "
                f"which shifts the rest; {DOWNLOAD_AGAIN}"
            )
        fault = f"the last frame of {self.file.name} does not decode"
        if self.claimed_count is not None:
            doubt = "metadata.json does not count it, so every frame may be off by one tick"
            text = f"{fault}, and {doubt}; {DOWNLOAD_AGAIN}"
            return self.claimed_count, Notice(text, Effect.MAY_SHIFT)
        # The very last frame is never used, so it only has to be counted.
        return timeline.count + 1, Notice(f"{fault}; no row needs it", Effect.NONE)

    def _disputed_count(
        self, timeline: Timeline, claimed_count: int, *, cause: str | None
    ) -> tuple[int, Notice]:
        """Count a video that decodes to another number of frames than the metadata claims.

        `cause` is the likely reason and its fix, if the frame rate suggests one.
        """
        mismatch = self._describe_mismatch(timeline.count)
        if _stamps_explain(claimed_count, timeline):
            reason = "its time stamps put the difference before the episode, so no row shifts"
            return timeline.count, Notice(f"{mismatch}; {reason}", Effect.NONE)

        if abs(timeline.count - claimed_count) > 1:
            if cause:
                raise TrajectoryError(f"{mismatch}; {cause}")
            if timeline.count < claimed_count:
                raise TrajectoryError(f"{mismatch}; the file is cut short, {DOWNLOAD_AGAIN}")
            raise TrajectoryError(f"{mismatch}; {_UNKNOWN_ALIGNMENT}")

        if timeline.breaks or timeline.lost_at_start:
            raise TrajectoryError(
                f"{mismatch}; one is lost before the end, which shifts the rest; {DOWNLOAD_AGAIN}"
            )
        if timeline.lost_at_end == 1 and claimed_count == timeline.count + 1:
            reason = "the last frame does not decode, and no row needs it"
            return claimed_count, Notice(f"{mismatch}; {reason}", Effect.NONE)

        # The guess is that of MineRL's own loader. It is right if the difference is at the end.
        doubt = "nothing shows at which end they differ, so every frame may be off by one tick"
        return claimed_count, Notice(f"{mismatch}; {doubt}; {DOWNLOAD_AGAIN}", Effect.MAY_SHIFT)

    def _describe_mismatch(self, count: int) -> str:
        return f"{self.file.name} has {count} frames but metadata.json says {self.claimed_count}"


def _stamps_explain(claimed_count: int, timeline: Timeline) -> bool:
    """Return whether the losses that the time stamps show make up the claimed count exactly."""
    if timeline.lost_at_end:
        return False
    # A late first stamp may mean lost frames, unless B-frames can account for the delay.
    lost_at_start = timeline.lost_at_start if timeline.may_start_late else timeline.late_start
    return claimed_count - timeline.count_with_gaps in (0, lost_at_start)
