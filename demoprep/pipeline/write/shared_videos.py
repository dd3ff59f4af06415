"""Decoding a video once for all the pieces that are cut from it.

A video can be trusted only once it is decoded to its end, so a piece by itself costs as much as
the whole. The plan therefore keeps neighbouring pieces of one video in one shard. The job decodes
the frames that any of them needs into a temporary file, and each piece then reads its own:

    video      0  1  2  3  4  5  6  7  8  9
    pieces        -------     ----
                     -------
    file          1  2  3  4  5  6
"""

import copy
import tempfile
from collections import defaultdict
from collections.abc import Callable, Generator, Mapping
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np

from demoprep.base.arrays import Array, as_bytes
from demoprep.base.frames import FrameShape
from demoprep.data.frames import Frames, FrameStream, Selection, located, read_part
from demoprep.data.notices import ShortVideoError, Warn
from demoprep.data.trajectory import Trajectory, cameras_of, lazy_cameras, with_cameras
from demoprep.errors import TrajectoryError
from demoprep.pipeline.plan.sharding import grouped_by_video
from demoprep.pipeline.survey import Surveyed
from demoprep.recipe import Recipe
from demoprep.recipe.sections import Images
from demoprep.shaping.images import image_shape, shaped_frame
from demoprep.sources.own import read_raw

Load = Callable[[], Trajectory]
"""A function that loads an episode's trajectory, with the cameras to read its frames from."""

_Video = tuple[str, str]
"""A camera's name in a piece, and in the source. Pieces may take different cameras of that."""


def loaders(episodes: list[Surveyed], recipe: Recipe, folder: Path) -> Generator[Load, None, None]:
    """Yield a loader for each episode. It serves until the next is asked for."""
    for pieces in grouped_by_video(episodes):
        recording = pieces[0].recording
        for video in set(recording.shared_videos().values()):
            video.check_unchanged(thoroughly=True)
        # A dataset's frames can be read one by one.
        is_worth_it = len(pieces) > 1 and not recording.origin.dataset
        needed = _needed_frames(pieces, recipe.frame_skip) if is_worth_it else {}
        with ExitStack() as files:
            decoded = {}
            for video_key, (whole, ticks) in needed.items():
                # The system removes this file even if the process is killed.
                file = files.enter_context(tempfile.TemporaryFile(dir=folder, prefix=".demoprep."))
                decoded[video_key] = _DecodedFrames(whole, ticks, file, recipe.images)
            for piece in pieces:
                yield partial(_load, piece, decoded)


def _load(piece: Surveyed, decoded: Mapping[_Video, Frames]) -> Trajectory:
    trajectory = piece.load()
    if not decoded:
        return trajectory
    cameras = {
        name: Selection(decoded[name, frames.camera], frames.ticks)
        for name, frames in lazy_cameras(trajectory).items()
    }
    return with_cameras(trajectory, cameras)


def _needed_frames(pieces: list[Surveyed], frame_skip: int) -> dict[_Video, tuple[Frames, Array]]:
    """For each camera that is a video, return that, and the (N,) ticks there that are observed."""
    wholes = {}
    needed = defaultdict(list)
    for piece in pieces:
        trajectory = piece.load()
        cameras = cameras_of(trajectory)
        for name, frames in lazy_cameras(trajectory).items():
            video = (name, frames.camera)
            wholes[video], ticks = located(cameras[name], piece.observed_ticks(frame_skip))
            needed[video].append(ticks)
    return {video: (wholes[video], np.unique(np.concatenate(needed[video]))) for video in wholes}


class _DecodedFrames(Frames):
    """Some frames of a video in a file, with what decoding them has shown.

    They are shaped first, because the frames of a large video would take gigabytes.
    """

    def __init__(self, whole: Frames, ticks: Array, file: IO[bytes], images: Images) -> None:
        self._whole = whole
        self._file = file
        self._images = images
        self._frame = image_shape(whole.frame, images)
        self._warnings: list[str] = []
        self._fault: TrajectoryError | None = None
        self._fill(ticks)

    @property
    def frame(self) -> FrameShape:
        return self._frame

    def read(self, ticks: Array, warn: Warn) -> FrameStream:
        is_before_fault = (
            isinstance(self._fault, ShortVideoError) and ticks[-1] <= self._fault.ticks
        )
        if self._fault and not is_before_fault:
            raise copy.copy(self._fault)  # Raising it again would lengthen its traceback.
        if not np.isin(ticks, self._ticks).all():
            # A piece that a short video has cut may end on a tick that no step began with.
            yield from read_part(self._whole, ticks, warn)
            return
        for warning in self._warnings:
            warn(warning)
        yield from read_raw(self._file, self._frame, self._ticks.searchsorted(ticks))

    def _fill(self, ticks: Array) -> None:
        """Decode the frames at these rising ticks, as far as the video has them."""
        self._ticks = ticks
        self._file.seek(0)
        try:
            with closing(read_part(self._whole, ticks, self._warnings.append)) as frames:
                for frame in frames:
                    self._file.write(as_bytes(shaped_frame(frame, self._images, self._frame)))
        except TrajectoryError as fault:
            self._fault = fault
            if isinstance(fault, ShortVideoError) and ticks[0] <= fault.ticks:
                self._fill(ticks[ticks <= fault.ticks])
