"""Decodes single pictures, such as the PNG and JPEG files that a table holds."""

from typing import Any

import av

from demoprep.errors import TrajectoryError
from demoprep.media.blobs import DOWNLOAD_AGAIN

_CODECS_BY_START = {
    b"\x89PNG": "png",
    b"\xff\xd8": "mjpeg",
    b"BM": "bmp",
    b"RIFF": "webp",
    b"II*\0": "tiff",
    b"MM\0*": "tiff",
}


def decode_still(data: bytes, name: str) -> av.VideoFrame:
    """Return the picture in a file's bytes. Messages call it `name`."""
    kinds = [codec for start, codec in _CODECS_BY_START.items() if data.startswith(start)]
    if not kinds:
        raise TrajectoryError(f"{name} holds no PNG, JPEG, BMP, WebP or TIFF; {DOWNLOAD_AGAIN}")
    codec: Any = av.CodecContext.create(kinds[0], "r")
    codec.thread_count = 1
    codec.options = {"err_detect": "explode"}  # Otherwise half a JPEG gives a picture.
    try:
        frame: av.VideoFrame = codec.decode(av.Packet(data))[0]
    except (av.FFmpegError, IndexError):
        raise TrajectoryError(f"{name} is damaged; {DOWNLOAD_AGAIN}") from None
    return frame
