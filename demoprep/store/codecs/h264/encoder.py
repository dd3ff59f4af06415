"""Turns an episode's frames into H.264 packets, one for each frame and in the same order."""

from fractions import Fraction

import av
import numpy as np
from av.codec.codec import UnknownCodecError
from av.video.reformatter import ColorRange, Colorspace, Interpolation, VideoReformatter

from demoprep.base.arrays import Array
from demoprep.base.frames import FrameShape
from demoprep.errors import UsageError

RUN_LENGTH = 8
"""The most frames in a run. It divides 32, so that the blocks of a block shuffle are whole runs.

Runs of 16 are 8% smaller at 360p, but a random frame costs twice as much, and a clip of 32 costs 8%
more. Runs of 4 are 15% larger, and their clips are no faster.
"""

# Frames above 360p are mostly a robot's, which are read one or two at a time.
_SHORT_RUN_LENGTH = 4
_MOST_PIXELS_IN_LONG_RUNS = 360 * 640

_FRAME_RATE = 20  # x264 spends more bits on a frame that is shown for longer, so this is fixed.
_X264_PARAMETERS = (
    # Every run starts with a key frame and the stream's headers, and no other frame is a key frame.
    "keyint={run_length}",
    "scenecut=0",
    "repeat-headers=1",
    # A frame depends only on earlier ones, so a run can be decoded, or copied, as far as needed.
    "bframes=0",
    # The preset alone finds motion only in whole pixels. This makes runs a quarter smaller.
    "subme=2",
    # Decoding takes longer the more bytes there are. These spend fewer on key frames, and more on
    # colour, which lowers the error in RGB.
    "ipratio=1.1",
    "chroma-qp-offset=-2",
    # x264 would otherwise choose some of its methods by the processor.
    "cpu-independent=1",
)
# This favours the blocks that later frames are built from. At 360p that saves a tenth at the same
# PSNR. At 64x64 it lowers the PSNR of a given quality by over 1 dB, so small frames do without.
_LARGE_FRAME_PARAMETERS = ("mbtree=1", "rc-lookahead={run_length}")
_LARGE_FRAME_PIXELS = 256 * 256
_BLACK = 16  # Video keeps brightness between 16 and 235.
BT601 = 6  # This is FFmpeg's AVCOL_SPC_SMPTE170M, for which PyAV has no name.


def run_length(frame: FrameShape) -> int:
    """Return how many frames of this shape a run has."""
    height, width, _ = frame
    return RUN_LENGTH if height * width <= _MOST_PIXELS_IN_LONG_RUNS else _SHORT_RUN_LENGTH


def check_x264() -> None:
    """Raise `UsageError` if PyAV's FFmpeg was built without the encoder, as LGPL builds are."""
    try:
        av.Codec("libx264", "w")
    except UnknownCodecError:
        raise UsageError(
            "h264 compression needs the encoder libx264, which this PyAV's FFmpeg lacks; install "
            "PyAV's own wheel with `pip install --force-reinstall --only-binary av av`, or use "
            "--compression gzip"
        ) from None


def open_x264(frame: FrameShape, quality: int) -> av.VideoCodecContext:
    """Return an encoder for frames of this shape, which takes what `Encoder` converts them to."""
    height, width, channels = frame
    check_x264()
    context = av.CodecContext.create("libx264", "w")
    # Colour is stored once for each 2x2 pixels, so both sides must be even.
    context.height = height + height % 2
    context.width = width + width % 2
    if channels == 1:
        context.pix_fmt = "gray"
        context.color_range = ColorRange.JPEG
    else:
        context.pix_fmt = "yuv420p"
        context.color_range = ColorRange.MPEG
        context.colorspace = BT601
    context.framerate = Fraction(_FRAME_RATE)
    context.time_base = Fraction(1, _FRAME_RATE)
    context.thread_count = 1  # With more, the bytes would depend on their number.
    parameters = list(_X264_PARAMETERS)
    if _is_large(frame):
        parameters.extend(_LARGE_FRAME_PARAMETERS)
    context.options = {
        "crf": str(quality),
        "preset": "ultrafast",
        "tune": "fastdecode",
        "x264-params": ":".join(parameters).format(run_length=run_length(frame)),
    }
    return context


def first_plane(picture: av.VideoFrame, channels: int) -> Array:
    """View the first plane as (H, W, channels) uint8, without the padding of FFmpeg's rows.

    For RGB and gray that is the whole picture. For YUV it is the brightness.
    """
    plane = picture.planes[0]
    return np.ndarray(
        shape=(plane.height, plane.width, channels),
        dtype=np.uint8,
        buffer=memoryview(plane),
        strides=(plane.line_size, channels, 1),
    )


def brighten(yuv: av.VideoFrame) -> None:
    """Store all but black one level up, in place.

    FFmpeg's usual way back from yuv420p to RGB rounds down, which darkens real frames by about one
    level. Its exact way would halve the speed of reading.
    """
    brightness = first_plane(yuv, channels=1)
    is_lit = brightness > _BLACK
    np.add(brightness, is_lit.view(np.uint8), out=brightness)


def _is_large(frame: FrameShape) -> bool:
    height, width, _ = frame
    return height * width >= _LARGE_FRAME_PIXELS


class Encoder:
    """Encodes one episode. Every `run_length` packets, counted from its first, are a run."""

    def __init__(self, frame: FrameShape, quality: int) -> None:
        self._context = open_x264(frame, quality)
        self._reformatter = VideoReformatter()
        # The colour of 2x2 pixels is the mean of both rows, or that of one. In a large frame the
        # two hardly differ, and reading only one takes a third less time.
        self._interpolation = Interpolation.POINT if _is_large(frame) else Interpolation.AREA
        self._count = 0

    def encode(self, image: Array) -> list[bytes]:
        """Take an (H, W, C) uint8 frame, and return the packets that are ready, if any."""
        picture = self._picture(image)
        picture.pts = self._count
        self._count += 1
        return [bytes(packet) for packet in self._context.encode(picture)]

    def flush(self) -> list[bytes]:
        """Return the remaining packets. The encoder takes no frame after this."""
        return [bytes(packet) for packet in self._context.encode(None)]

    def _picture(self, image: Array) -> av.VideoFrame:
        """Return the frame in the encoder's size and pixel format."""
        height, width, channels = image.shape
        # FFmpeg may read a little past a picture's end, so the picture cannot share the image.
        picture = av.VideoFrame(
            width=self._context.width,
            height=self._context.height,
            format="gray" if channels == 1 else "rgb24",
        )
        pixels = first_plane(picture, channels)
        pixels[:height, :width] = image
        # An odd side is made even by repeating its last row or column.
        pixels[height:, :width] = image[-1:]
        pixels[:, width:] = pixels[:, width - 1 : width]
        return picture if channels == 1 else self._to_yuv(picture)

    def _to_yuv(self, rgb: av.VideoFrame) -> av.VideoFrame:
        yuv = self._reformatter.reformat(
            rgb,
            format="yuv420p",
            dst_colorspace=Colorspace.ITU601,
            dst_color_range=ColorRange.MPEG,
            interpolation=self._interpolation,
            threads=1,
        )
        brighten(yuv)
        return yuv
