"""Reads a camera's frames from datasets of pixels or of JPEGs, a few at a time.

Any other observation, such as a depth map, is a plain array, which is read whole and not resized.
"""

from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property

import av
import h5py
import numpy as np
from av.video.reformatter import Interpolation, VideoReformatter

from demoprep.base.arrays import Array
from demoprep.base.frames import FrameShape, check_frame_size
from demoprep.data.bare import as_frame_shape
from demoprep.data.frames import Frames, FrameStream
from demoprep.data.notices import Warn, ignore
from demoprep.errors import TrajectoryError
from demoprep.media.blobs import DOWNLOAD_AGAIN, Blob
from demoprep.media.still import decode_still
from demoprep.sources.robot_hdf5.files import Stored, opened

_BLOCK_BYTES = 2 * 2**20
# A compressed chunk is unpacked whole for any row of it, so a block grows to hold its rows.
_MOST_BLOCK_BYTES = 64 * 2**20
# These spread the colours between pixels as libjpeg does, with which ALOHA's loader decodes.
_AS_LIBJPEG = Interpolation.BILINEAR | Interpolation.FULL_CHR_H_INT | Interpolation.ACCURATE_RND
_JPEG_START = b"\xff\xd8"
_JPEG_END = b"\xff\xd9"


@dataclass(frozen=True, eq=False, kw_only=True)
class Camera(Frames):
    """The frames of one camera in an episode of T steps.

    Attributes:
        file: The file that holds them.
        path: The full path of the dataset with the first T frames.
        closing: The full path of the dataset with the closing frame and its row, if there is one.
        pixels_shape: The shape of a frame, or None if the rows are JPEGs.
    """

    file: Blob
    path: str
    closing: tuple[str, int] | None
    pixels_shape: FrameShape | None

    @cached_property
    def frame(self) -> FrameShape:
        height, width, channels = self.pixels_shape or self._first_jpeg().shape
        check_frame_size(height, width)
        return height, width, channels

    def read(self, ticks: Array, warn: Warn) -> FrameStream:
        jpegs = None if self.pixels_shape else _Jpegs(self.path)
        with opened(self.file) as file:
            for tick, row in zip(ticks, self.rows(file, ticks), strict=True):
                yield jpegs.decode(row, tick) if jpegs else row.reshape(self.frame)

    def rows(self, file: h5py.File, ticks: Iterable[int]) -> Iterator[Array]:
        """Yield what is stored for each of some rising ticks: pixels, or a JPEG's bytes."""
        dataset = file[self.path]
        steps, block_rows = len(dataset), _block_rows(dataset)
        start = stop = 0
        for tick in ticks:
            if tick == steps and self.closing:
                path, row = self.closing
                yield file[path][row]
                continue
            if tick >= stop:
                start, stop = tick, (tick // block_rows + 1) * block_rows
                block = dataset[start:stop]
            row = block[tick - start]
            yield np.frombuffer(row, np.uint8) if isinstance(row, bytes) else row

    def _first_jpeg(self) -> Array:
        with closing(self.read(np.arange(1), ignore)) as frames:
            return next(frames)


def pixels_shape_of(dataset: Stored) -> FrameShape | None:
    """Return the (H, W, C) of a dataset's rows if they are images, and otherwise None."""
    return as_frame_shape(dataset.shape[1:], dataset.dtype)


def may_hold_jpegs(dataset: Stored) -> bool:
    """Return whether each row is a run of bytes, padded or not."""
    if len(dataset.shape) == 1:
        return dataset.dtype.kind in "OS"
    return bool(len(dataset.shape) == 2 and dataset.dtype == np.uint8)


def _block_rows(dataset: h5py.Dataset) -> int:
    """Return how many rows to read at once."""
    if dataset.dtype.hasobject:  # The rows' sizes are not known.
        return 1
    row_bytes = max(dataset.nbytes // len(dataset), 1)
    if dataset.compression and dataset.chunks[0] > 1:
        rows = min(dataset.chunks[0], _MOST_BLOCK_BYTES // row_bytes)
    else:
        rows = _BLOCK_BYTES // row_bytes
    return max(int(rows), 1)


class _Jpegs:
    """Decodes the JPEGs of the dataset at `path`, which must all have one size."""

    def __init__(self, path: str) -> None:
        self._path = path.lstrip("/")
        self._reformatter = VideoReformatter()
        self._size: str | None = None

    def decode(self, row: Array, tick: int) -> Array:
        """Return a row's (H, W, 3) uint8 RGB picture."""
        padded = row.tobytes()
        if row.any() and not padded.startswith(_JPEG_START):
            raise TrajectoryError(
                f"row {tick:,} of {self._path} is neither pixels nor a JPEG; "
                "decode it yourself, and give Trajectory objects"
            )
        frame = self._whole_frame(padded)
        if frame is None:
            raise TrajectoryError(
                f"row {tick:,} of {self._path} is no whole JPEG; {DOWNLOAD_AGAIN}"
            )
        size = f"{frame.height}x{frame.width}"
        self._size = self._size or size
        if size != self._size:
            raise TrajectoryError(
                f"row {tick:,} of {self._path} is {size}, and those before it are {self._size}; "
                "give a camera's frames one size"
            )
        # ALOHA gives RGB to OpenCV's encoder, which takes it for BGR.
        picture = self._reformatter.reformat(
            frame, format="bgr24", interpolation=_AS_LIBJPEG, threads=1
        )
        return picture.to_ndarray()

    def _whole_frame(self, padded: bytes) -> av.VideoFrame | None:
        # The decoder would take the padding after a cut for more of the picture.
        jpeg, end, _ = padded.rpartition(_JPEG_END)
        if not end:
            return None
        try:
            return decode_still(jpeg + end, self._path)
        except TrajectoryError:
            return None
