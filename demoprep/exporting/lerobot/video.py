"""Writes a camera's frames as an H.264 video of constant rate that starts at time 0."""

from contextlib import suppress
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.video.reformatter import ColorRange, Colorspace, Interpolation, VideoReformatter

from demoprep.base.arrays import Array
from demoprep.store.codecs.h264.encoder import BT601, brighten, check_x264, first_plane

_RGB = 3
_LARGE_FRAME_PIXELS = 256 * 256
_LARGEST_DENOMINATOR = 10_000
_THREADS = 4  # The memory and the bytes depend on their number, so it is not that of the cores.
_KEY_FRAME_DISTANCE = 4  # Training reads frames at random, each from the key frame before it.
# Unlike x264's usual `crf`, a fixed quantiser gives the same quality at every rate.
_QUANTISER = 18
_SMALL_FRAME_QUANTISER = 14


def describe_video(frame: tuple[int, ...], fps: float) -> dict[str, Any]:
    """Return the entry that `info.json` has for a camera with (H, W, C) frames."""
    height, width, _ = frame
    return {
        "dtype": "video",
        "shape": (height, width, _RGB),
        "names": ("height", "width", "channels"),
        "info": {
            "video.height": height,
            "video.width": width,
            "video.codec": "h264",
            "video.pix_fmt": _pixel_format(height, width),
            "video.is_depth_map": False,
            "video.fps": fps,
            "video.channels": _RGB,
            "has_audio": False,
        },
    }


def as_rgb(values: Array) -> Array:
    """View (..., C) colours as (..., 3). LeRobot decodes every video to RGB, a gray one too."""
    return np.broadcast_to(values, (*values.shape[:-1], _RGB))


def _pixel_format(height: int, width: int) -> str:
    """The usual format has one colour for 2x2 pixels, which blurs small frames and fits no odd."""
    is_even = height % 2 == 0 and width % 2 == 0
    return "yuv420p" if is_even and _is_large(height, width) else "yuv444p"


def _is_large(height: int, width: int) -> bool:
    return height * width >= _LARGE_FRAME_PIXELS


class Video:
    """One MP4 file that is being written.

    Attributes:
        frame_count: How many frames it has been given.
        size: How many bytes they have become so far.
    """

    def __init__(self, path: Path, frame: tuple[int, ...], fps: float) -> None:
        height, width, _ = frame
        check_x264()
        self.frame_count = 0
        self.size = 0
        self._reformatter = VideoReformatter()
        self._container = av.open(str(path.absolute()), "w", format="mp4")
        rate = Fraction(fps).limit_denominator(_LARGEST_DENOMINATOR)
        quantiser = _QUANTISER if _is_large(height, width) else _SMALL_FRAME_QUANTISER
        options = {"qp": str(quantiser), "preset": "veryfast"}
        self._stream = self._container.add_stream("libx264", rate, options=options)
        context = self._stream.codec_context
        context.height = height
        context.width = width
        context.pix_fmt = _pixel_format(height, width)
        context.color_range = ColorRange.MPEG
        context.colorspace = BT601
        context.gop_size = _KEY_FRAME_DISTANCE
        context.max_b_frames = 0
        context.thread_type = "FRAME"
        context.thread_count = _THREADS

    def add(self, frames: Array) -> None:
        """Append (N, H, W, C) uint8 frames."""
        for image in frames:
            picture = self._picture(image)
            picture.pts = self.frame_count
            self.frame_count += 1
            self._encode(picture)

    def finish(self) -> None:
        """Write the frames that the encoder still holds, and the file's index."""
        self._encode(None)
        self._container.close()

    def close(self) -> None:
        """Let go of the file, finished or not."""
        with suppress(av.FFmpegError):
            self._container.close()

    def _encode(self, picture: av.VideoFrame | None) -> None:
        for packet in self._stream.encode(picture):
            self.size += packet.size
            self._container.mux(packet)

    def _picture(self, image: Array) -> av.VideoFrame:
        height, width, channels = image.shape
        # FFmpeg may read a little past a picture's end, so the picture cannot share the image.
        rgb = av.VideoFrame(width, height, "rgb24")
        first_plane(rgb, _RGB)[:] = image
        yuv = self._reformatter.reformat(
            rgb,
            format=self._stream.codec_context.pix_fmt,
            dst_colorspace=Colorspace.ITU601,
            dst_color_range=ColorRange.MPEG,
            interpolation=Interpolation.AREA,
            threads=1,
        )
        if self._stream.codec_context.pix_fmt == "yuv420p" and channels == _RGB:
            brighten(yuv)
        return yuv
