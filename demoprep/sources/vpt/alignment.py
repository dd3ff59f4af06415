"""Judges whether the frames of a VPT video line up with the lines of its log.

The two start together, so line t goes with frame t. A video usually has one frame more than its
log has lines, which is the last observation. If that frame is missing, the one before stands in:

    line           0  1  2  3
    frame          0  1  2  3 (4)
    observation    0  1  2  3  4

A fault that shifts every row, such as a lost start, makes the recording unusable. A fault further
on only shortens it. Where it is not sure that there is a fault, a notice says that the frames may
be shifted.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

from demoprep.base.wording import counted
from demoprep.data.minecraft import TICK_RATE
from demoprep.data.notices import Effect, Notice, ShortVideoError, Warn
from demoprep.errors import TrajectoryError
from demoprep.media.blobs import DOWNLOAD_AGAIN
from demoprep.media.timeline import Timeline

_USUAL_SURPLUS = 20  # A video may run on for this many frames after its log without a warning.
_EXACT_SURPLUSES = (0, 1)  # These leave a frame for each line, and at most the closing one more.
_RESAMPLING_ERROR = 2  # Resampling can change a duration by this many ticks.


@dataclass(frozen=True, kw_only=True)
class LineNumbers:
    """What the `tick` on each line says of lost or extra lines. The defaults say nothing.

    The recorder numbers its lines from 0 in each file:

        position   0  1  2  3  4        lost_at_start  2
        tick       2  3  4  7  8        intact_until   3
                                        lost_within    2
    """

    lost_at_start: int = 0
    intact_until: int | None = None
    """The number of lines before the first that is out of sequence, if there is one."""
    lost_within: int = 0
    """The number of lines lost between the first and the last, less the extra ones."""

    @classmethod
    def of(cls, logged: Sequence[int | None]) -> Self:
        """Judge the `tick` of every line. It tells nothing unless it mostly counts up by one."""
        ticks = [tick for tick in logged if tick is not None]
        if len(ticks) < len(logged):
            return cls()
        jumps = [
            position
            for position, (before, tick) in enumerate(pairwise(ticks), start=1)
            if tick != before + 1
        ]
        if 2 * len(jumps) >= len(ticks) - 1:
            return cls()
        return cls(
            lost_at_start=max(ticks[0], 0),
            intact_until=min(jumps, default=None),
            lost_within=ticks[-1] - ticks[0] + 1 - len(ticks),
        )


@dataclass(frozen=True, kw_only=True)
class StartAlignment:
    """A video that has been decoded to its end, beside its log. The names are for messages."""

    timeline: Timeline
    line_count: int
    line_numbers: LineNumbers
    video_name: str
    log_name: str

    def check(self, *, length: int, last_needed_frame: int, warn: Warn) -> None:
        """Raise unless the video has the right frames for the first `length` ticks.

        The error is a `ShortVideoError` if fewer ticks can be kept. Breaks in the time stamps that
        come after the frame numbered `last_needed_frame` do no harm.
        """
        doubts = [self._check_rate(), self._check_start(), self._check_first_line()]
        self._check_length(length, last_needed_frame)
        # The warnings wait until here, or the second reading of a short video would repeat them.
        for doubt in filter(None, doubts):
            warn(Notice(doubt, Effect.MAY_SHIFT))
        if self.timeline.count > self.line_count + _USUAL_SURPLUS:
            text = f"{self._describe_counts(self.line_count)}; the later frames are ignored"
            warn(Notice(text, Effect.NONE))

    @property
    def _surplus(self) -> int:
        """How many more frames the video had than the log has lines."""
        return self.timeline.count_with_gaps - self.line_count

    def _check_rate(self) -> str | None:
        """Raise if the video is resampled. Return a warning if the counts cannot tell.

        A video with another rate than the game's was either resampled, which keeps its duration,
        or only labelled so, which keeps its number of frames and is harmless.
        """
        lines = self.line_count
        count = self.timeline.count_with_gaps
        if not self.timeline.has_other_rate(TICK_RATE) or self._surplus in _EXACT_SURPLUSES:
            return None

        has_a_frame_per_line = lines <= count <= lines + _USUAL_SURPLUS
        extra_ticks = self.timeline.duration_ticks(TICK_RATE) - lines
        lasts_as_long = -_RESAMPLING_ERROR <= extra_ticks <= _USUAL_SURPLUS + _RESAMPLING_ERROR
        if has_a_frame_per_line and not lasts_as_long:
            return None

        facts = f"{self._describe_counts(lines)}, and {self.timeline.describe_rate(TICK_RATE)}"
        # Where both the count and the duration fit, only a duration this close decides.
        ends_with_the_log = extra_ticks <= 1 + _RESAMPLING_ERROR
        if lasts_as_long and (ends_with_the_log or not has_a_frame_per_line):
            raise TrajectoryError(f"{facts}; it was resampled, so use the original video")
        return (
            f"{facts}; if it was resampled, its frames belong to other ticks, so use the original "
            "video"
        )

    def _check_start(self) -> str | None:
        """Raise if the first frames are lost. Return a warning if the counts cannot tell.

        A first time stamp after 0 has three possible causes: lost frames, a clock that does not
        start at 0, or the delay of B-frames. The number of frames helps to tell them apart.
        """
        timeline = self.timeline
        if timeline.lost_at_start:
            raise self._lost_start()
        delay = timeline.late_start
        if not delay:
            return None

        lines = self.line_count
        count = self.timeline.count_with_gaps
        may_be_clock = count + delay > lines + _USUAL_SURPLUS
        if may_be_clock and count >= lines:
            return None  # No line lacks a frame, and so many cannot be lost besides.
        if timeline.may_start_late and count == lines + 1:
            return None  # No frame is missing, so it is the B-frames.

        has_every_frame = count > lines
        delay_explains_shortfall = count < lines <= count + delay
        may_be_b_frames = timeline.may_start_late and not delay_explains_shortfall
        if has_every_frame or may_be_b_frames or may_be_clock:
            return (
                f"the time stamps of {self.video_name} start {counted(delay, 'frame')} late; "
                f"if its start is lost, its frames belong to other ticks, so {DOWNLOAD_AGAIN}"
            )
        raise self._lost_start()

    def _lost_start(self) -> TrajectoryError:
        lost = max(self.timeline.late_start, self.timeline.lost_at_start)
        return TrajectoryError(
            f"the time stamps of {self.video_name} show {counted(lost, 'frame')} lost at its "
            f"start, which shifts the rest; {DOWNLOAD_AGAIN}"
        )

    def _check_first_line(self) -> str | None:
        """Return a warning if the log starts late, and the video has frames for the lost lines."""
        lost = self.line_numbers.lost_at_start
        if not lost or self._surplus in _EXACT_SURPLUSES or self._surplus < lost:
            return None
        return (
            f"{self._describe_counts(self.line_count)}, which start at tick {lost}; if the first "
            f"ones are lost, the frames belong to other ticks, so {DOWNLOAD_AGAIN}"
        )

    def _check_length(self, length: int, last_needed_frame: int) -> None:
        """Raise unless `length` ticks have their frames. Of several faults, the first is named."""
        faults = [
            self._video_fault(length, last_needed_frame),
            self._log_fault(last_needed_frame),
        ]
        if not any(faults):
            return
        kept, fault = min(filter(None, faults))
        if kept < 1:
            raise TrajectoryError(f"{fault}; {DOWNLOAD_AGAIN}")
        raise ShortVideoError(f"{fault}, so only the first {kept} ticks are kept", ticks=kept)

    def _video_fault(self, length: int, last_needed_frame: int) -> tuple[int, str] | None:
        """Return the ticks to keep and the cause, if the video breaks or ends too early."""
        timeline = self.timeline
        has_too_few_frames = timeline.count < length
        if timeline.breaks and (has_too_few_frames or timeline.intact_until <= last_needed_frame):
            fault = f"{self.video_name} is out of step with {self.log_name}: {timeline.breaks[0]}"
            return timeline.intact_until - 1, fault  # The last tick needs the frame after it too.
        if has_too_few_frames:
            return timeline.count, self._describe_counts(length)
        return None

    def _log_fault(self, last_needed_line: int) -> tuple[int, str] | None:
        """Return the ticks to keep and the cause, if the log has lost or gained a line."""
        intact_until = self.line_numbers.intact_until
        if intact_until is None or intact_until > last_needed_line:
            return None
        fits_the_lines = self._surplus in _EXACT_SURPLUSES
        fits_the_numbers = self._surplus - self.line_numbers.lost_within in _EXACT_SURPLUSES
        if fits_the_lines and not fits_the_numbers:
            return None  # The video skips with the log, as after a pause.
        cause = f"its tick numbers jump after {counted(intact_until, 'line')}"
        return intact_until - 1, f"{self.log_name} is out of step with {self.video_name}: {cause}"

    def _describe_counts(self, lines: int) -> str:
        frames = self.timeline.count
        return f"{self.video_name} has {frames} frames but {self.log_name} has {lines} lines"
