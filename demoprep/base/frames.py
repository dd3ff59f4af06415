"""The shape of a frame, and of the frames of several cameras."""

from collections.abc import Mapping

from demoprep.base import limits
from demoprep.errors import TrajectoryError

FrameShape = tuple[int, int, int]
"""The height, width and channels of a frame."""

Cameras = Mapping[str, FrameShape]
"""The shape of each camera's frames, by its name. Data without images has none."""


def check_frame_size(height: int, width: int) -> None:
    """Refuse frames that are empty or too large."""
    if not (0 < height <= limits.FRAME_SIDE and 0 < width <= limits.FRAME_SIDE):
        raise TrajectoryError(
            f"its frames are {height}x{width}, and the limit is 1 to {limits.FRAME_SIDE} "
            "pixels a side; scale them first"
        )
