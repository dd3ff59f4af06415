"""What a video's time stamps say: its frame rate, and where frames are lost or extra.

Frames are paired with ticks by their numbers, and a frame's number is its position among those that
decode. So one lost frame shifts all that follow it, and only the time stamps show that. Here # is a
frame that decodes, K is a key frame that does, and x is a frame that is lost:

    time, in frames   0  1  2  3  4  5  6  7  8  9  10 11
    the video         x  x  K  #  #  x  #  #  K  #  #  x
    frame number            0  1  2     3  4  5  6  7

    count           8
    late_start      2
    lost_at_start   2 if the file still holds their packets, and otherwise 0
    breaks          (Break(frame=3, lost=1),)
    damaged         (range(3, 5),) if frames 3 and 4 are predicted from the lost one
    intact_until    3
    lost_at_end     1

Each source decides which of these faults it can accept.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from demoprep.base.arrays import Array
from demoprep.errors import TrajectoryError

# A frame rate within this share of the tick rate counts as the tick rate.
_RATE_TOLERANCE = 0.03

# These are in periods.
_NEGLIGIBLE = 0.1  # Times that differ by no more than this count as equal.
_SUSPECT_JUMP = 0.4  # A jump in the lag of at least this may be a break.
_LASTING_SHIFT = 0.6  # It is one only if the median lag moves by at least this.
_JITTER_RANGE = 0.9  # Lags that all lie within this range leave no room for a lost frame.

# These are in frames.
_CATCH_UP_FRAMES = 3  # After a frame that is only late, the lag is back within this many.
_MEDIAN_FRAMES = 5  # The median lag is taken over this many on each side of a jump.
_MOST_SMOOTHED_FRAMES = 4  # Jitter cancels out over this many.

# A video is regular if more than this share of its intervals are equal.
_REGULAR_SHARE = 0.6


@dataclass(frozen=True)
class Break:
    """A point after which the frames' numbers are out of step with their times."""

    frame: int
    """The number of the first frame after the break."""
    lost: int
    """How many frames are missing there. An extra frame counts as -1.

    It is 0 at the second of the two breaks that one extra frame can make.
    """

    def __str__(self) -> str:
        if self.lost > 0:
            return f"a gap in its time stamps shows {self.lost} lost before frame {self.frame}"
        return f"its time stamps show an extra frame near frame {self.frame}"


@dataclass(frozen=True)
class Timeline:
    """The timing of a whole video, in frames. With only a `count`, the stamps told nothing."""

    count: int
    """How many frames the video has."""
    rate: float | None = None
    """Frames per second, or None if the stamps do not tell."""
    breaks: tuple[Break, ...] = ()
    """Where frames are lost or extra, between the first frame and the last, in order."""
    damaged: tuple[range, ...] = ()
    """The numbers of the frames whose pictures are predicted from a lost frame, in order."""
    is_regular: bool = True
    """Whether most frames are evenly spaced. They are not when a wall clock stamps them."""
    break_uncertainty: int = 0
    """How many frames a break may be from where the stamps show it, as in an AVI with B-frames."""
    late_start: int = 0
    """How many frame periods after time 0 the first frame comes."""
    may_start_late: bool = False
    """Whether a `late_start` can be harmless, because decoding begins at time 0.

    A video with B-frames is decoded ahead of what it shows, which delays its first frame.
    """
    lost_at_start: int = 0
    """How many frames the file holds before the first one that decodes."""
    lost_at_end: int = 0
    """How many frames the file holds or announces after the last one that decodes."""

    @property
    def count_with_gaps(self) -> int:
        """How many frames the video had before any were lost or added at its breaks."""
        return self.count + sum(break_.lost for break_ in self.breaks)

    @property
    def intact_until(self) -> int:
        """The number of frames before the first that may be shifted or damaged."""
        if not self.breaks:
            return self.count
        first_shifted = max(self.breaks[0].frame - self.break_uncertainty, 0)
        if self.damaged:
            return min(first_shifted, self.damaged[0].start)
        return first_shifted

    def break_after(self, frame: int) -> Break | None:
        """The last break, if it may lie between this frame and the video's end."""
        if self.breaks and self.breaks[-1].frame + self.break_uncertainty > frame:
            return self.breaks[-1]
        return None

    def check_unbroken_after(self, frame: int, video_name: str) -> None:
        """Refuses a video in which counting back from the end to this frame may go wrong."""
        if late_break := self.break_after(frame):
            raise TrajectoryError(
                f"{video_name} has {self.count} frames, and {late_break}; a frame that is extra "
                "or lost before the end shifts the rest; use a copy with one frame for each tick, "
                "evenly spaced, such as a new download"
            )

    def has_other_rate(self, tick_rate: float) -> bool:
        """Whether the video is either resampled, or labelled with a rate that is not the ticks'."""
        if self.rate is None:
            return False
        return abs(self.rate / tick_rate - 1) > _RATE_TOLERANCE

    def duration_ticks(self, tick_rate: float) -> float:
        """How many ticks the video lasts. A resampled video had about that many frames before."""
        return self.count_with_gaps * tick_rate / (self.rate or tick_rate)

    def describe_rate(self, tick_rate: float) -> str:
        """A clause for a message about a video that has another rate."""
        return f"its frame rate is {self.rate:.3g} fps, and the game's {tick_rate:g}"


def from_times(seconds: Array, count: int, first_frame: int, tick_rate: float | None) -> Timeline:
    """Measures the rate of a video of `count` frames, and finds its breaks.

    The period is the usual time from one frame to the next. A frame's lag is its time in periods,
    less its number. A frame that is only stamped late raises the lag for a moment. A lost frame
    raises it for good, and an extra one lowers it for good:

        frame number        0    1    2    3    4    5    6    7
        time, in periods    0    1    2.5  3    4    6    7    8
        lag                 0    0    0.5  0    0    1    1    1
                                      ^ jitter       ^ a break: one frame is lost before frame 5

    Args:
        seconds: The (frames,) rising times of at least two frames, from `first_frame` on.
        tick_rate: The frames per second that the video should have, if that is known.
    """
    numbers = np.arange(len(seconds))
    # Very few frames would keep within the range of jitter at other rates too.
    can_tell = len(seconds) > _MEDIAN_FRAMES
    if tick_rate and can_tell and np.ptp(seconds * tick_rate - numbers) < _JITTER_RANGE:
        return Timeline(count, rate=tick_rate)

    period, is_regular = _estimate_period(seconds)
    if period == 0:
        return Timeline(count)
    breaks = _find_breaks(seconds / period - numbers, first_frame)
    if not breaks:
        # With no frame lost, the mean over the whole video is more exact than the estimate.
        period = float(seconds[-1] - seconds[0]) / (len(seconds) - 1)
    return Timeline(count, rate=1 / period, breaks=breaks, is_regular=is_regular)


def _estimate_period(seconds: Array) -> tuple[float, bool]:
    """The period by medians, which a few breaks do not disturb, and whether most frames keep it."""
    intervals = np.diff(seconds)
    median = _lower_median(intervals)
    usual_intervals = intervals[np.abs(intervals - median) <= _NEGLIGIBLE * median]
    if len(usual_intervals) > _REGULAR_SHARE * len(intervals):
        return float(usual_intervals.mean()), True

    # Single intervals are too uneven, so measure across several, but no more than a quarter of the
    # video, lest most measurements span a break.
    stride = min(max(len(intervals) // 4, 1), _MOST_SMOOTHED_FRAMES)
    long_intervals = seconds[stride:] - seconds[:-stride]
    return _lower_median(long_intervals) / stride, False


def _find_breaks(lags: Array, first_frame: int) -> tuple[Break, ...]:
    """Makes a break of each lasting jump in the (frames,) lags."""
    is_suspect = np.abs(np.diff(lags)) >= _SUSPECT_JUMP
    # Difference i lies between lags i and i + 1, and a break is named for the frame after it.
    suspects = np.flatnonzero(is_suspect) + 1
    breaks: list[Break] = []
    for index in suspects.tolist():
        jump = lags[index] - lags[index - 1]
        lags_before = lags[max(index - _MEDIAN_FRAMES, 0) : index]
        lags_after = lags[index : index + _MEDIAN_FRAMES]
        # The sign turns a fall into a rise, so that one test serves lost and extra frames.
        sign = np.sign(jump)
        if _stays_higher(before=sign * lags_before, after=sign * lags_after):
            frame = first_frame + index
            lost = _frames_lost(jump, frame=frame, earlier_breaks=breaks)
            breaks.append(Break(frame=frame, lost=lost))
    return tuple(breaks)


def _stays_higher(before: Array, after: Array) -> bool:
    """Whether a rise in the lag lasts. The next frames make up for jitter, but not for a loss."""
    highest_before = before[-_CATCH_UP_FRAMES:].max()
    lowest_after = after[:_CATCH_UP_FRAMES].min()
    never_returns = lowest_after - highest_before > _NEGLIGIBLE
    return bool(never_returns and np.median(after) - np.median(before) >= _LASTING_SHIFT)


def _frames_lost(jump: float, frame: int, earlier_breaks: Sequence[Break]) -> int:
    """How many frames a lasting jump in the lag stands for. An extra frame counts as -1."""
    if jump > 0:
        return max(round(jump), 1)
    # An extra frame between two others makes two short intervals, and must count only once.
    if earlier_breaks and earlier_breaks[-1] == Break(frame=frame - 1, lost=-1):
        return 0
    return -1


def _lower_median(values: Array) -> float:
    """The median, but always one of the values: of two in the middle, it is the lower."""
    middle = (len(values) - 1) // 2
    return float(np.sort(values)[middle])
