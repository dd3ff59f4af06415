"""Encodes the frames of a player, each as a JPEG picture of a limited size.

Every frame is a picture of its own, so the browser cannot show a neighbour in its place, as a
video's clock and key frames would allow.
"""

import base64
import math
from dataclasses import dataclass
from fractions import Fraction

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from demoprep.base.arrays import Array
from demoprep.base.frames import FrameShape
from demoprep.report.pictures import size_within

# Colour at half the resolution saves bytes, but blurs the edges of a small frame.
_FULL_COLOUR = "yuvj444p"
_HALF_COLOUR = "yuvj420p"
_LONGEST_SIDE = 640
_SMALLEST_SIDE = 8
# Game video looks fair with this many pixels to a byte of text, which is about one bit for each.
_PIXELS_PER_BYTE = 6
# FFmpeg's quantisers, from the finest to the coarsest.
_FULL_COLOUR_QUANTISERS = (2, 3)
_QUANTISERS = (3, 4, 5, 7, 10, 15, 22, 31)
# After a frame that took less than this share of its bytes, a finer level is tried.
_ROOMY_SHARE = 0.8


@dataclass(frozen=True)
class _Level:
    """One way to encode a frame."""

    height: int
    width: int
    quantiser: int
    pixel_format: str = _HALF_COLOUR


class FrameEncoder:
    """Encodes an episode's frames in turn, each about as finely as its bytes allow.

    Attributes:
        height, width: The size of the pictures. One that fits no other way is smaller still.
    """

    def __init__(self, frame: FrameShape, most_bytes: int) -> None:
        """`most_bytes` limits the text of one picture. It must allow for the headers, of 500."""
        height, width, _ = frame
        scale = math.sqrt(most_bytes * _PIXELS_PER_BYTE / (height * width))
        side = min(round(scale * max(height, width)), _LONGEST_SIDE)
        self.height, self.width = size_within(frame, side)

        self._levels = [
            _Level(self.height, self.width, quantiser, _FULL_COLOUR)
            for quantiser in _FULL_COLOUR_QUANTISERS
        ]
        self._levels += [_Level(self.height, self.width, quantiser) for quantiser in _QUANTISERS]
        while side > _SMALLEST_SIDE:
            side = min(side, max(height, width)) // 2
            smaller_height, smaller_width = size_within(frame, side)
            self._levels.append(_Level(smaller_height, smaller_width, _QUANTISERS[-1]))
        self._position = 0
        self._most_bytes = most_bytes
        self._reformatter = VideoReformatter()
        self._codecs: dict[_Level, av.VideoCodecContext] = {}

    def encode(self, frame: Array) -> str:
        """The base64 text of a (height, width, 1 or 3) uint8 frame."""
        rgb = frame if frame.shape[2] == 3 else frame.repeat(3, axis=2)
        source = av.VideoFrame.from_ndarray(np.ascontiguousarray(rgb), format="rgb24")
        # Neighbouring frames are alike, so the search begins at the level of the one before.
        text = self._encode_at(source, self._levels[self._position])
        while len(text) > self._most_bytes:
            self._position += 1
            text = self._encode_at(source, self._levels[self._position])
        if len(text) < _ROOMY_SHARE * self._most_bytes:
            self._position = max(self._position - 1, 0)
        return text

    def _encode_at(self, source: av.VideoFrame, level: _Level) -> str:
        if level not in self._codecs:
            self._codecs[level] = _open_codec(level)
        picture = self._reformatter.reformat(
            source,
            width=level.width,
            height=level.height,
            format=level.pixel_format,
            interpolation="AREA",
            threads=1,
        )
        (packet,) = self._codecs[level].encode(picture)
        return base64.b64encode(bytes(packet)).decode()


def _open_codec(level: _Level) -> av.VideoCodecContext:
    codec = av.CodecContext.create("mjpeg", "w")
    assert isinstance(codec, av.VideoCodecContext)
    codec.height = level.height
    codec.width = level.width
    codec.pix_fmt = level.pixel_format
    codec.time_base = Fraction(1)
    codec.thread_count = 1  # With more, a frame's packet would come out of a later call.
    codec.options = {"qmin": str(level.quantiser), "qmax": str(level.quantiser)}
    return codec
