"""Pairs an episode's rows with the frames of a video: by position, or else by time.

    rows, at 10 a second      0         1         2
    frames, at 20 a second    0    1    2    3    4    5        by time: 0, 2, 4

Equal counts go by position whatever the stamps say. A recorder that falls behind stamps its rows
by the wall clock, but still writes one frame for each.
"""

import numpy as np

from demoprep.base.arrays import Array
from demoprep.base.wording import counted
from demoprep.data.notices import Warn
from demoprep.errors import TrajectoryError

# Stamps are float32, so times that differ by this many seconds or less count as equal.
_ROUNDING = 1e-4
# Stamps that stray from the rate by this many steps show more than jitter.
_DRIFT_STEPS = 0.9


def paired_frames(
    rows: int, row_times: Array | None, frame_times: Array, video_name: str, warn: Warn
) -> Array:
    """Return the (rows,) number of each row's frame. Times are seconds from the episode's start."""
    if len(frame_times) == rows:
        return np.arange(rows)

    frames = counted(len(frame_times), "frame")
    counts = f"{video_name} has {frames} for the episode's {counted(rows, 'row')}"
    fix = "download it again, or leave the episode out"
    if len(frame_times) < 2:
        raise TrajectoryError(f"{counts}; {fix}")
    if row_times is None or not np.all(np.diff(row_times) > 0):
        raise TrajectoryError(f"{counts}, which have no rising time stamps to pair them by; {fix}")

    # Of two frames that are equally near, a row gets the earlier.
    midpoints = (frame_times[:-1] + frame_times[1:]) / 2
    nearest = np.searchsorted(midpoints, row_times - _ROUNDING)
    half_frame = float(np.median(np.diff(frame_times))) / 2
    is_near = np.abs(frame_times[nearest] - row_times) <= half_frame + 2 * _ROUNDING
    if not is_near.all():
        row = int(np.argmin(is_near))
        raise TrajectoryError(
            f"{counts}, and no frame is within {half_frame:.3f} s of row {row:,} at "
            f"{row_times[row]:.3f} s; {fix}"
        )
    warn(f"{counts}, so they are paired by time")
    return nearest


def check_pace(row_times: Array, fps: float, warn: Warn) -> None:
    """Warn if the (T,) stamps show that the steps were not taken at the dataset's rate."""
    lags = row_times - row_times[0] - np.arange(len(row_times)) / fps
    row = int(np.argmax(np.abs(lags)))
    if abs(lags[row]) * fps >= _DRIFT_STEPS:
        what = "fell behind" if lags[row] > 0 else "ran ahead of"
        warn(
            f"its time stamps show that the recorder {what} {fps:g} steps a second, by "
            f"{abs(lags[row]):.2f} s at row {row:,} of {len(row_times):,}"
        )
