"""Turns the argument `frames` of a trajectory into cameras, each an array or lazy frames.

Their lengths also tell whether the trajectory has a closing observation.
"""

import os
from collections.abc import Container, Mapping, Sized
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from demoprep.base.arrays import Array
from demoprep.base.frames import check_frame_size
from demoprep.data.input_columns import check_field_name, given_array
from demoprep.data.lazy_frames import LazyFrames
from demoprep.data.names import DEFAULT_CAMERA
from demoprep.data.video_file import VideoFile, count_frames, file_digest
from demoprep.errors import TrajectoryError


def by_camera(frames: Any) -> dict[str, Any]:
    """Return the argument `frames` as a dict. A bare value is the default camera."""
    if isinstance(frames, Mapping):
        return dict(frames)
    return {} if frames is None else {DEFAULT_CAMERA: frames}


def video_paths(frames: Any) -> dict[str, Path]:
    """Return the absolute paths among the argument `frames`, by camera."""
    cameras = by_camera(frames).items()
    return {
        name: Path(one).absolute() for name, one in cameras if isinstance(one, str | os.PathLike)
    }


def check_camera_names(cameras: Mapping[str, Any], observations: Container[str]) -> None:
    """Refuse a camera whose name cannot be stored, or would stand twice in a batch's `obs`."""
    for name in cameras:
        check_field_name(f"camera {name!r}", name)
        if name in observations:
            raise TrajectoryError(
                f"{name!r} is both a camera and an observation, and a batch has both in `obs`; "
                "rename one"
            )


def checked_cameras(
    fields: Mapping[str, Any], cameras: Mapping[str, Any], had_closing: bool
) -> tuple[dict[str, Any], bool]:
    """Return each camera as an array or as lazy frames, and whether the trajectory has a closing.

    The arrays tell that, or else the videos may.
    """
    ticks = len(fields["rewards"])
    paths = video_paths(fields["frames"])
    checked = {
        camera: _checked_frames(camera, frames, ticks)
        for camera, frames in cameras.items()
        if camera not in paths
    }
    is_closed = _shows_closing(checked | fields["observations"], ticks)
    if is_closed is None:
        is_closed = _videos_show_closing(fields, had_closing)
    for camera, path in paths.items():
        checked[camera] = _video(fields, path, earlier=cameras[camera], is_closed=is_closed)
    return checked, is_closed


def _checked_frames(camera: str, given: ArrayLike, ticks: int) -> Array | LazyFrames:
    """Return a camera's frames as (T+1, H, W, C) or (T, H, W, C) uint8, lazy or not."""
    label = "frames" if camera == DEFAULT_CAMERA else f"frames[{camera!r}]"
    counts = (ticks, ticks + 1)
    if isinstance(given, LazyFrames):
        if len(given) not in counts:
            raise TrajectoryError(
                f"{label} has {len(given):,} images, but {ticks:,} rewards need {ticks + 1:,} or "
                f"{ticks:,}; choose the ticks with [ticks], which takes their frames along"
            )
        return given

    frames = given_array(label, given)
    is_rgb_or_gray = frames.ndim == 4 and frames.shape[3] in (1, 3)
    if frames.dtype != np.uint8 or not is_rgb_or_gray or len(frames) not in counts:
        raise TrajectoryError(
            f"{label} must be uint8 of shape ({ticks + 1}, H, W, 3 or 1), one more than the "
            f"{ticks:,} ticks or as many, not {frames.dtype} of shape {frames.shape}"
        )
    check_frame_size(height=frames.shape[1], width=frames.shape[2])
    return frames


def _shows_closing(observed: Mapping[str, Sized], ticks: int) -> bool | None:
    """Say whether these cameras and observations have T + 1 rows or T, or None if there is none."""
    name_by_rows = {len(values): name for name, values in observed.items()}
    if len(name_by_rows) > 1:
        raise TrajectoryError(
            f"{name_by_rows[ticks]!r} has {ticks:,} rows, one for each tick, but "
            f"{name_by_rows[ticks + 1]!r} has {ticks + 1:,}; give the observation after the last "
            "action in all frames and observations, or in none"
        )
    return ticks not in name_by_rows if name_by_rows else None


def _videos_show_closing(fields: Mapping[str, Any], had_closing: bool) -> bool:
    """Let the count of frames decide only for a dict of videos that are used from their start.

    A video that has lost its first frame may look the same, and so does a `first_frame` that is
    one too high. So a bare video, and a lead-in, need an array that bears the count out.
    """
    videos = fields["frames"]
    if not videos or not isinstance(videos, dict) or fields["first_frame"]:
        return had_closing
    return count_frames(next(iter(videos.values()))) != len(fields["rewards"])


def _video(fields: Mapping[str, Any], path: Path, earlier: object, is_closed: bool) -> LazyFrames:
    """A video that a copy keeps is not hashed again, so that a change to it is still noticed."""
    kept = earlier if isinstance(earlier, LazyFrames) else None
    video = VideoFile(
        name=fields["name"],
        length=len(fields["rewards"]),
        has_closing=is_closed,
        fps=fields["fps"],
        path=path,
        first_frame=fields["first_frame"],
        first_digest=kept.source.digest if kept else file_digest(path),
    )
    return video.lazy(is_accepted=bool(kept and kept.is_accepted))


def stands_for(shown: object, held: object) -> bool:
    """Return whether a value of the field `frames` is the camera that the trajectory holds."""
    if isinstance(shown, Path) and isinstance(held, LazyFrames):
        return isinstance(held.whole, VideoFile) and held.whole.path == shown
    return shown is held
