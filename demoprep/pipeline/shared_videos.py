"""Decoding a video once for all the pieces that are cut from it.

A video can be trusted only once it is decoded to its end, so a piece by itself costs as much as
the whole. The plan therefore keeps neighbouring pieces of one video in one shard. The job decodes
the frames that any of them needs into a temporary file, and each piece then reads its own:

    video      0  1  2  3  4  5  6  7  8  9
    pieces        -------     ----
                     -------
    file          1  2  3  4  5  6
"""

import math
import tempfile
from collections.abc import Hashable, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import IO, Protocol, TypeVar

import numpy as np

from demoprep.base.arrays import Array, as_bytes
from demoprep.errors import DemoprepError, TrajectoryError
from demoprep.recipe import Recipe
from demoprep.recipe.sections import Images
from demoprep.shaping.ends import find_end
from demoprep.shaping.images import shape_image
from demoprep.shaping.skip import observed_ticks
from demoprep.sources.recording import Frames, Recording, ShortVideoError, Warn
from demoprep.sources.trajectories import OwnRecording
from demoprep.sources.videos import Video


class _HasRecording(Protocol):
    @property
    def recording(self) -> Recording: ...


_Episode = TypeVar("_Episode", bound=_HasRecording)


def grouped_by_video(episodes: Iterable[_Episode]) -> Iterator[list[_Episode]]:
    """Yield the episodes in order, in lists of the neighbours that share a video."""
    for _, neighbours in groupby(episodes, key=_video_key):
        yield list(neighbours)


def _video_key(episode: _HasRecording) -> Hashable:
    recording = episode.recording
    if isinstance(recording, OwnRecording) and recording.video:
        return recording.video.key
    return object()  # It equals no other key.


@contextmanager
def decoded_once(
    recordings: list[Recording], *, recipe: Recipe, folder: Path
) -> Iterator[list[Recording]]:
    """Give stand-ins for one list of `grouped_by_video`. Their frames wait in `folder`."""
    pieces = [recording for recording in recordings if isinstance(recording, OwnRecording)]
    video = pieces[0].video if pieces else None
    if video is None:
        yield recordings
        return
    _check_unchanged(video, pieces[0].frames_digest)
    if len(pieces) == 1:
        yield recordings
        return

    ticks = np.unique(np.concatenate([_needed_ticks(piece, recipe) for piece in pieces]))
    # The system removes this file even if the process is killed.
    with tempfile.TemporaryFile(dir=folder, prefix=".demoprep.") as file:
        decoded = _DecodedFrames(video, file, recipe.images)
        decoded.fill(ticks)
        yield [replace(piece, read_decoded=decoded.frames) for piece in pieces]


def _check_unchanged(video: Video, digest: str) -> None:
    video.check_unchanged()
    if video.image_digest() != digest:
        raise DemoprepError(
            f"the video of {video.name} changed during the conversion, or a worker sees other "
            "files than this command; run it again with --overwrite once the sources are at rest"
        )


def _needed_ticks(piece: OwnRecording, recipe: Recipe) -> Array:
    """Return the video's ticks whose frames the piece's episode has."""
    trajectory = piece.content.load().trajectory
    end = find_end(trajectory.rewards, trajectory.truncated, recipe.episodes)
    return piece.video_ticks(observed_ticks(end.ticks, recipe.frame_skip))


class _DecodedFrames:
    """Some frames of a video in a file, with what decoding them has shown.

    They are shaped first, because the frames of a large video would take gigabytes.
    """

    def __init__(self, video: Video, file: IO[bytes], images: Images) -> None:
        self._file = file
        self._images = images
        self._video = video
        self._ticks: Array = np.zeros(0, np.int64)
        self._shape: tuple[int, ...] = ()
        self._warnings: list[str] = []
        self._fault: TrajectoryError | None = None
        self._short_video: ShortVideoError | None = None

    def fill(self, ticks: Array) -> None:
        """Decode the frames at these rising ticks, as far as the video has them."""
        self._ticks = ticks
        self._file.seek(0)
        try:
            with closing(self._video.frames(ticks, self._warnings.append)) as frames:
                for frame in frames:
                    shaped = shape_image(frame, self._images)
                    self._shape = shaped.shape
                    self._file.write(as_bytes(shaped))
        except ShortVideoError as short_video:
            self._short_video = short_video
            self._ticks = ticks[ticks <= short_video.ticks]
            if len(self._ticks):
                self.fill(self._ticks)
        except TrajectoryError as fault:
            self._fault = fault

    def frames(self, ticks: Array, warn: Warn) -> Frames:
        """Do as `Video.frames` does, but with the frames shaped."""
        if self._fault:
            raise TrajectoryError(str(self._fault))
        if self._short_video and ticks[-1] > self._short_video.ticks:
            raise ShortVideoError(str(self._short_video), ticks=self._short_video.ticks)
        if not np.isin(ticks, self._ticks).all():
            # A piece that a short video has cut may end on a tick that no step began with.
            yield from self._video.frames(ticks, warn)
            return

        for warning in self._warnings:
            warn(warning)
        frame_bytes = math.prod(self._shape)
        for position in np.searchsorted(self._ticks, ticks).tolist():
            self._file.seek(position * frame_bytes)
            yield np.frombuffer(self._file.read(frame_bytes), np.uint8).reshape(self._shape)
