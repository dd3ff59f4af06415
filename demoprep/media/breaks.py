"""Finds lost and extra frames from the times of the frames that a video has.

The period is the usual time from one frame to the next. A frame's lag is its time in periods, less
its number. In an evenly spaced video every frame has the same lag. A frame that is only stamped
late raises the lag for a moment, and a lost frame raises it for good:

    frame number        0    1    2    3    4    5    6    7
    time, in periods    0    1    2.5  3    4    6    7    8
    lag                 0    0    0.5  0    0    1    1    1
                                  ^ jitter       ^ a break: one frame is lost before frame 5

An extra frame lowers the lag for good.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from demoprep.base.arrays import Array
from demoprep.media.timeline import Break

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
class Spacing:
    """How a video's frames are spaced in time."""

    period: float
    """The usual seconds from one frame to the next. It is 0 if the times say nothing."""
    is_regular: bool
    """Whether most intervals are that long."""
    breaks: tuple[Break, ...] = ()


def measure_spacing(seconds: Array, first_frame: int, tick_rate: float | None) -> Spacing:
    """Measures the period, and finds the breaks.

    Args:
        seconds: The (frames,) rising times of at least two frames.
        first_frame: The number in the video of the frame at `seconds[0]`.
        tick_rate: The frames per second that the video should have, if that is known.
    """
    if tick_rate and _keeps_to_ticks(seconds, tick_rate):
        return Spacing(period=1 / tick_rate, is_regular=True)
    estimate = _estimate_period(seconds)
    if estimate.period == 0:
        return estimate

    lags = seconds / estimate.period - np.arange(len(seconds))
    breaks = _find_breaks(lags, first_frame)
    if breaks:
        return Spacing(period=estimate.period, is_regular=estimate.is_regular, breaks=breaks)
    # With no frame lost, the mean over the whole video is more exact than the estimate.
    mean_period = (seconds[-1] - seconds[0]) / (len(seconds) - 1)
    return Spacing(period=float(mean_period), is_regular=estimate.is_regular)


def _keeps_to_ticks(seconds: Array, tick_rate: float) -> bool:
    """Whether there is one frame for each tick, give or take some jitter."""
    if len(seconds) <= _MEDIAN_FRAMES:
        # So few frames would stay within the range at other rates too.
        return False
    lags = seconds * tick_rate - np.arange(len(seconds))
    return bool(np.ptp(lags) < _JITTER_RANGE)


def _estimate_period(seconds: Array) -> Spacing:
    """Estimates the period from medians, which a few breaks do not disturb."""
    intervals = np.diff(seconds)
    median = _lower_median(intervals)
    usual_intervals = intervals[np.abs(intervals - median) <= _NEGLIGIBLE * median]
    if len(usual_intervals) > _REGULAR_SHARE * len(intervals):
        return Spacing(period=float(usual_intervals.mean()), is_regular=True)

    # Single intervals are too uneven, so measure across several, but no more than a quarter of the
    # video, lest most measurements span a break.
    stride = min(max(len(intervals) // 4, 1), _MOST_SMOOTHED_FRAMES)
    long_intervals = seconds[stride:] - seconds[:-stride]
    return Spacing(period=_lower_median(long_intervals) / stride, is_regular=False)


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
