"""The codec "h264": frames as short runs of video, each of which decodes by itself. It is lossy.

encoder, decoder    turn frames into packets and back, through PyAV
runs                the columns, and the checksum that guards each run
writer, reader      the two halves of the codec
"""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

from demoprep.base.frames import FrameShape
from demoprep.store.codecs import DEFAULT_QUALITY
from demoprep.store.codecs.h264 import runs
from demoprep.store.codecs.h264.encoder import check_x264
from demoprep.store.codecs.h264.reader import VideoReader
from demoprep.store.codecs.h264.writer import VideoWriter
from demoprep.store.codecs.protocol import FrameWriter, Packets, RunCodec
from demoprep.store.shard_bytes import ShardBytes

if TYPE_CHECKING:
    from demoprep.store.hdf import ColumnFile

# These are fitted to Minecraft video. A small frame has more detail in each pixel than a large one,
# so the size grows more slowly than the number of pixels.
_BYTES_OF_ONE_PIXEL = 4.0
_PIXELS_EXPONENT = 0.65
_QUALITY_STEPS_PER_HALVING = 7
_GRAY_SHARE = 0.85


class H264Codec(RunCodec):
    """Stores frames in a small part of their size, and not exactly."""

    reader = VideoReader

    def __init__(self, quality: int = DEFAULT_QUALITY) -> None:
        """`quality` is x264's constant rate factor. A lower one is more exact, and larger."""
        self._quality = quality
        self.label = f"h264 at quality {quality}"

    def check_writable(self) -> None:
        check_x264()

    def estimate(self, frame: FrameShape) -> int:
        height, width, channels = frame
        size = _BYTES_OF_ONE_PIXEL * math.pow(height * width, _PIXELS_EXPONENT)
        size *= math.pow(2, (DEFAULT_QUALITY - self._quality) / _QUALITY_STEPS_PER_HALVING)
        if channels == 1:
            size *= _GRAY_SHARE
        return math.ceil(size) + runs.INDEX_BYTES_PER_FRAME

    def writer(
        self, file: "ColumnFile", camera: str, frame: FrameShape, planned: int
    ) -> FrameWriter:
        return VideoWriter(file, camera, frame, self._quality)

    def episode_runs(self, data: ShardBytes, camera: str, frames: range) -> Iterator[Packets]:
        index = runs.RunIndex(data, camera)
        number = frames.start
        while number < frames.stop:
            packets = index.run_starting_at(shard=0, frame=number).packets
            # No frame depends on a later one, so the start of a run is a run too.
            yield packets[: frames.stop - number]
            number += len(packets)
