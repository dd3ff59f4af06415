"""The pictures of one camera in one episode: a JPEG for each played step, and PNGs for stacks.

Every frame is a picture of its own, so the browser cannot show a neighbour in its place, as a
video's clock and key frames would allow.
"""

import base64
import math
from fractions import Fraction

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from demoprep.base.arrays import Array
from demoprep.base.frames import FrameShape
from demoprep.recipe.sections import Images
from demoprep.report.excerpts import Excerpt
from demoprep.shaping.images import shape_image
from demoprep.shaping.spec import DatasetSpec
from demoprep.shaping.stacks import ZEROS, stack_steps

_PIXEL_FORMATS = {1: "gray", 3: "rgb24"}  # By the number of channels.

_LONGEST_SIDE = 640
_SMALLEST_SIDE = 8
# Video looks fair with this many pixels to a byte of text.
_PIXELS_PER_BYTE = 10
# FFmpeg's quantisers, from the finest to the coarsest. Colour at half the resolution saves bytes,
# but blurs the edges of a small frame.
_FULL_COLOUR_QUANTISERS = (2, 3)
_HALF_COLOUR_QUANTISERS = (3, 4, 5, 7, 10, 15, 22, 31)
# After a frame that took less than this share of its bytes, a finer level is tried.
_ROOMY_SHARE = 0.8

# These bound a stack's size, whatever the data. The cameras share the bytes.
_STACK_SIDE = 128
_STACK_BYTES = 200_000
_MOST_STACKED_FRAMES = 16
# PNG's headers, a byte for each line of pixels, and the markup around a picture fit in this.
_PNG_OVERHEAD_BYTES = 600
_BASE64_GROWTH = 4 / 3


class Film:
    """Makes a camera's pictures in one pass, so that a recording's video is decoded only once.

    Args:
        played: The rising steps that get a JPEG, each of `most_bytes` or less. That must allow for
            the headers, of 500.
        stacked: The steps of which `stack` will be asked.

    Attributes:
        jpegs: The base64 text of each played step's picture.
        height, width: The size of those. One that fits no other way is smaller still.
        is_small: Whether the frames themselves have so few pixels that each should be seen.
        is_scaled_down: Whether the frames of a stack are.
    """

    def __init__(
        self, excerpt: Excerpt, camera: str, *, played: Array, stacked: Array, most_bytes: int
    ) -> None:
        frame_shape = excerpt.spec.cameras[camera]
        self._depth, height, width, channels = _stack_shape(excerpt.spec, camera)
        self._padding = excerpt.spec.recipe.padding
        self._png = _Encoder("png", _PIXEL_FORMATS[channels], (height, width))
        self._stills = {ZEROS: np.zeros((height, width, channels), np.uint8)}
        self.is_small = max(frame_shape[:2]) <= _STACK_SIDE
        self.is_scaled_down = (height, width) != frame_shape[:2]

        jpeg = _FittingJpeg(frame_shape, most_bytes)
        self.height, self.width = jpeg.size
        self.jpegs = []
        in_player = set(played.tolist())
        in_stacks = set(stack_steps(stacked, self._depth, self._padding).flat) - {ZEROS}
        numbers = sorted(in_player | in_stacks)
        for number, frame in zip(numbers, excerpt.frames(camera, np.array(numbers)), strict=True):
            if number in in_player:
                self.jpegs.append(jpeg.encode(frame))
            if number in in_stacks:
                self._stills[number] = shape_image(frame, Images(size=(height, width))).copy()

    def stack(self, step: int) -> list[str]:
        """The newest frames before this step, as many as fit, as base64 PNGs from the oldest on."""
        numbers = stack_steps(np.array(step), self._depth, self._padding)
        return [self._png.encode(self._stills[number]) for number in numbers]


def most_stack_bytes(spec: DatasetSpec) -> int:
    """What the stacks of one observation take on the page if their frames do not compress."""
    shapes = [_stack_shape(spec, camera) for camera in spec.cameras]
    png_bytes = sum(math.prod(shape) + shape[0] * _PNG_OVERHEAD_BYTES for shape in shapes)
    return round(png_bytes * _BASE64_GROWTH)


def _stack_shape(spec: DatasetSpec, camera: str) -> tuple[int, int, int, int]:
    """The (K, H, W, C) of a camera's stack as it is shown."""
    frame = spec.cameras[camera]
    most_bytes = _STACK_BYTES // len(spec.cameras)
    side = min(_STACK_SIDE, math.isqrt(most_bytes // frame[2]))
    shown = (*_size_within(frame, side), frame[2])
    fitting = max(most_bytes // math.prod(shown), 1)
    return min(spec.recipe.frame_stack, fitting, _MOST_STACKED_FRAMES), *shown


def _size_within(frame: FrameShape, longest_side: int) -> tuple[int, int]:
    """The height and width of a frame that is shrunk, if need be, and keeps its proportions."""
    height, width, _ = frame
    scale = min(longest_side / max(height, width), 1)
    return max(round(height * scale), 1), max(round(width * scale), 1)


class _Encoder:
    """Turns frames into pictures of one size, with one of FFmpeg's codecs."""

    def __init__(self, name: str, pixel_format: str, size: tuple[int, int], **options: str) -> None:
        codec = av.CodecContext.create(name, "w")
        assert isinstance(codec, av.VideoCodecContext)
        codec.height, codec.width = size
        codec.pix_fmt = pixel_format
        codec.time_base = Fraction(1)
        codec.thread_count = 1  # With more, a frame's packet would come out of a later call.
        codec.options = options
        self._codec = codec
        self._reformatter = VideoReformatter()

    def encode(self, frame: Array) -> str:
        """The base64 text of a (height, width, 1 or 3) uint8 frame."""
        channels = frame.shape[2]
        pixels = np.ascontiguousarray(frame if channels == 3 else frame[..., 0])
        picture = self._reformatter.reformat(
            av.VideoFrame.from_ndarray(pixels, format=_PIXEL_FORMATS[channels]),
            width=self._codec.width,
            height=self._codec.height,
            format=self._codec.pix_fmt,
            interpolation="AREA",
            threads=1,
        )
        (packet,) = self._codec.encode(picture)
        return base64.b64encode(bytes(packet)).decode()


class _FittingJpeg:
    """Encodes an episode's frames in turn, each about as finely as its bytes allow."""

    def __init__(self, frame: FrameShape, most_bytes: int) -> None:
        height, width, _ = frame
        scale = min(math.sqrt(most_bytes * _PIXELS_PER_BYTE / (height * width)), 1)
        side = min(round(scale * max(height, width)), _LONGEST_SIDE)
        self.size = _size_within(frame, side)

        levels = [("yuvj444p", self.size, quantiser) for quantiser in _FULL_COLOUR_QUANTISERS]
        levels += [("yuvj420p", self.size, quantiser) for quantiser in _HALF_COLOUR_QUANTISERS]
        while side > _SMALLEST_SIDE:
            side //= 2
            levels.append(("yuvj420p", _size_within(frame, side), _HALF_COLOUR_QUANTISERS[-1]))
        self._encoders = [
            _Encoder("mjpeg", pixel_format, size, qmin=str(quantiser), qmax=str(quantiser))
            for pixel_format, size, quantiser in levels
        ]
        self._level = 0
        self._most_bytes = most_bytes

    def encode(self, frame: Array) -> str:
        # Neighbouring frames are alike, so the search begins at the level of the one before.
        while len(text := self._encoders[self._level].encode(frame)) > self._most_bytes:
            self._level += 1
        if len(text) < _ROOMY_SHARE * self._most_bytes:
            self._level = max(self._level - 1, 0)
        return text
