"""Makes of a decoded frame the picture that a player shows: in RGB, and turned by its tag."""

import errno
import math
import struct
from typing import NamedTuple, Self

import av
import numpy as np
from av.sidedata.sidedata import SideDataContainer
from av.video.reformatter import VideoReformatter

from demoprep.base.arrays import Array
from demoprep.base.frames import FrameShape, check_frame_size
from demoprep.errors import TrajectoryError

RGB_CHANNELS = 3

# Colour matrices have the numbers of ITU-T H.273.
_UNSPECIFIED = 2
_RESERVED = 3
_RARE_MATRICES = {
    8: "YCgCo",
    10: "BT.2020 with constant luminance",
    11: "SMPTE 2085",
    12: "chroma-derived",
    13: "chroma-derived with constant luminance",
    14: "ICtCp",
}

# A turn counts as a right angle if it is within about half a degree, whose tangent this is.
_ANGLE_TOLERANCE = 0.01

_KEPT_FRAMES = 8
_MOST_KEPT_BYTES = 30 << 20  # glibc takes no notice of a block above 32 MiB.


class Pictures:
    """Converts the frames of one video, which all have the size and the tag of its first.

    Attributes:
        stored_size: The frames' height and width before they are turned.
    """

    def __init__(self, video_name: str, first_frame: av.VideoFrame) -> None:
        self._video_name = video_name
        self._reformatter = VideoReformatter()
        self._turn = _Turn.of(first_frame)
        self.stored_size = (first_frame.height, first_frame.width)
        # glibc keeps up to twice the largest block that it has seen freed, and this frees one.
        # Otherwise converting and resizing a frame costs hundreds of page faults.
        frame_bytes = math.prod(self.stored_size) * RGB_CHANNELS
        np.empty(min(_KEPT_FRAMES * frame_bytes, _MOST_KEPT_BYTES), np.uint8)

    def shape(self) -> FrameShape:
        """The (height, width, 3) of the pictures."""
        height, width = self.stored_size
        check_frame_size(height, width)
        if self._turn.swaps_sides:
            return width, height, RGB_CHANNELS
        return height, width, RGB_CHANNELS

    def of(self, frame: av.VideoFrame) -> Array:
        """A frame's (height, width, 3) uint8 picture."""
        plane = self._in_rgb(frame).planes[0]
        # This is a view of FFmpeg's buffer, whose rows are padded to `line_size` bytes.
        image: Array = np.ndarray(
            shape=(plane.height, plane.width, RGB_CHANNELS),
            dtype=np.uint8,
            buffer=memoryview(plane),
            strides=(plane.line_size, RGB_CHANNELS, 1),
        )
        return self._turn.apply(image) if any(self._turn) else image

    def _in_rgb(self, frame: av.VideoFrame) -> av.VideoFrame:
        if frame.colorspace == _RESERVED:
            frame.colorspace = _UNSPECIFIED  # The tag means nothing, but FFmpeg would refuse it.
        try:
            return self._reformatter.reformat(frame, format="rgb24", threads=1)
        except av.FFmpegError as error:
            if error.errno != errno.ENOTSUP:
                raise
            matrix = _RARE_MATRICES.get(frame.colorspace, frame.format.name)
            raise TrajectoryError(
                f"{self._video_name} has the colour matrix {frame.colorspace} ({matrix}), which "
                "FFmpeg cannot convert to RGB; encode it again with a usual one, such as BT.709"
            ) from None


class _Turn(NamedTuple):
    """The steps from a stored frame to the one that is shown, in the order of the fields."""

    swaps_sides: bool = False
    reverses_rows: bool = False
    reverses_columns: bool = False

    @classmethod
    def of(cls, frame: av.VideoFrame) -> Self:
        """Read a frame's tag. As in OpenCV, only right angles are applied."""
        x_from_x, y_from_x, x_from_y, y_from_y = _display_matrix(frame)
        along = abs(x_from_x) + abs(y_from_y)
        across = abs(y_from_x) + abs(x_from_y)
        if along < _ANGLE_TOLERANCE * across:
            return cls(swaps_sides=True, reverses_rows=y_from_x < 0, reverses_columns=x_from_y < 0)
        if across < _ANGLE_TOLERANCE * along:
            return cls(reverses_rows=y_from_y < 0, reverses_columns=x_from_x < 0)
        return cls()

    def apply(self, image: Array) -> Array:
        if self.swaps_sides:
            image = image.swapaxes(0, 1)
        if self.reverses_rows:
            image = image[::-1]
        if self.reverses_columns:
            image = image[:, ::-1]
        return np.ascontiguousarray(image)


def _display_matrix(frame: av.VideoFrame) -> tuple[float, float, float, float]:
    """The x_from_x, y_from_x, x_from_y and y_from_y that map a stored point to where it is shown.

    Only their signs and ratios matter here. With x as the column and y as the row:

        shown x = x_from_x * x + x_from_y * y
        shown y = y_from_x * x + y_from_y * y
    """
    try:
        # `frame.side_data` makes a reference cycle, which would keep the frame in memory.
        tag = SideDataContainer(frame).get("DISPLAYMATRIX")  # type: ignore[call-arg]
    except ValueError:
        # PyAV 18.0 fails on side data of a kind that it does not know.
        angle = math.radians(frame.rotation)
        return math.cos(angle), -math.sin(angle), math.sin(angle), math.cos(angle)
    if tag is None:
        return 1, 0, 0, 1
    # The tag is a 3x3 matrix of 32-bit integers, row by row. Its top left 2x2 turns the picture.
    return struct.unpack_from("=2i4x2i", bytes(tag))
