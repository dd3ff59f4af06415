"""Converts a decoded frame to RGB, by the colour matrix that its video is tagged with."""

import errno

import av
from av.video.reformatter import VideoReformatter

from demoprep.errors import TrajectoryError

# Matrices have the numbers of ITU-T H.273.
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


def rgb_frame(frame: av.VideoFrame, reformatter: VideoReformatter, name: str) -> av.VideoFrame:
    """Returns the frame as `rgb24`. `name` is what a message calls its video."""
    if frame.colorspace == _RESERVED:
        frame.colorspace = _UNSPECIFIED  # The tag means nothing, but FFmpeg would refuse it.
    try:
        return reformatter.reformat(frame, format="rgb24", threads=1)
    except av.FFmpegError as error:
        if error.errno != errno.ENOTSUP:
            raise
        matrix = _RARE_MATRICES.get(frame.colorspace, frame.format.name)
        raise TrajectoryError(
            f"{name} has the colour matrix {frame.colorspace} ({matrix}), which FFmpeg cannot "
            "convert to RGB; encode it again with a usual one, such as BT.709"
        ) from None
