"""Reads a stretch of time from a video that may hold many, and leaves the rest of it unread."""

import math
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any, Self

import av
import numpy as np
from xxhash import xxh3_128

from demoprep.base.arrays import Array
from demoprep.errors import TrajectoryError
from demoprep.media import h264
from demoprep.media.blobs import DOWNLOAD_AGAIN, Blob
from demoprep.media.picture import Pictures
from demoprep.media.video import check_whole, in_runs, open_stream, packets_of


@dataclass(frozen=True)
class Scan:
    """What the packets of a stretch tell of its N frames, in the order of showing.

    Attributes:
        stamps: (N,) int64, in the units of the stream's time base.
        seconds: (N,) float64, from the start of the stretch.
        digest: A hash of the packets. It does not depend on what else the file holds.
    """

    stamps: Array
    seconds: Array
    digest: str


@dataclass(frozen=True)
class Extent:
    """What a video's header says, which a cut leaves as it was. Times are in seconds."""

    frames: int
    start: float
    end: float

    @classmethod
    def of(cls, video: Blob) -> Self:
        """Read the header. What it leaves unsaid is 0."""
        with open_stream(video, for_decoding=False, may_be_cut=True) as stream:
            unit = float(stream.time_base or 0)
            start = (stream.start_time or 0) * unit
            return cls(stream.frames, start, start + (stream.duration or 0) * unit)


@dataclass(frozen=True)
class Stretch:
    """The frames of a video from `start` to before `stop`, in seconds. Both round to a frame.

    Attributes:
        doubt: Why these times may be those of other frames, or "".
    """

    video: Blob
    start: float = 0.0
    stop: float = math.inf
    doubt: str = ""

    def scan(self) -> Scan:
        """Read its packets, and decode none."""
        stamps = []
        hasher = xxh3_128()
        with open_stream(self.video, for_decoding=False, may_be_cut=True) as stream:
            unit = float(stream.time_base or 0)
            for packet in self._packets(stream):
                stamps.append(packet.pts)
                hasher.update(packet)
        rising = np.sort(np.array(stamps, np.int64))
        return Scan(rising, rising * unit - self.start, hasher.hexdigest())

    def frames(self, stamps: Array, numbers: Array) -> Generator[Array, None, None]:
        """Yield (height, width, 3) uint8 RGB frames by their rising numbers in the stretch.

        `stamps` are those of its scan. Each frame must come out with its own stamp, so a frame
        that fails to decode never shifts the others.
        """
        if not len(numbers):
            return
        pictures = None
        with open_stream(self.video, for_decoding=True, may_be_cut=True) as stream:
            for run in in_runs(self._decoded(stream, stamps, numbers), stream):
                for frame, uses in run:
                    pictures = pictures or Pictures(self.video.name, frame)
                    yield from [pictures.of(frame)] * uses

    def _decoded(
        self, stream: av.VideoStream, stamps: Array, numbers: Array
    ) -> Iterator[tuple[av.VideoFrame, int]]:
        """Yield each frame that is among the `numbers`, with how often it is."""
        uses = np.bincount(numbers)
        first_stamp = int(stamps[numbers[0]])
        number = int(np.searchsorted(stamps, first_stamp))
        size = None
        for frame in _frames_from(self.video, stream, first_stamp):
            size = size or (frame.height, frame.width)
            if frame.is_corrupt or frame.pts != stamps[number]:
                break
            if (frame.height, frame.width) != size:
                break
            if uses[number]:
                yield frame, uses[number]
            number += 1
            if number == len(uses):
                return
        raise TrajectoryError(
            f"{self.video.name} is damaged at frame {number:,} of the episode's {len(stamps):,}; "
            f"{DOWNLOAD_AGAIN}"
        )

    def _packets(self, stream: av.VideoStream) -> Iterator[Any]:
        """Yield the packets of its frames, in the order of decoding."""
        if not stream.time_base:
            raise _no_stamps_error(self.video)
        half_frame = 0.5 / float(stream.average_rate or stream.guessed_rate or math.inf)
        first = (self.start - half_frame) / float(stream.time_base)
        end = (self.stop - half_frame) / float(stream.time_base)
        # Half a frame on, a seek finds a key frame at the very start, and not the one before it.
        target = int((self.start + half_frame) / float(stream.time_base))
        for packet in _packets_from(self.video, stream, target if self.start else 0):
            if packet.is_corrupt:
                break
            if packet.dts is not None and packet.dts >= end:
                return
            if h264.is_shown(packet):
                if packet.pts is None:
                    raise _no_stamps_error(self.video)
                if first <= packet.pts < end:
                    yield packet
        # A cut matters only to a stretch that reaches it.
        check_whole(self.video)


def _frames_from(video: Blob, stream: av.VideoStream, stamp: int) -> Iterator[av.VideoFrame]:
    """Yield the frames from the one with this stamp on."""
    for packet in _packets_from(video, stream, stamp):
        for frame in h264.decode(stream, packet):
            if frame.pts is None or frame.pts >= stamp:
                yield frame


def _packets_from(video: Blob, stream: av.VideoStream, stamp: int) -> Iterator[Any]:
    """Return the packets from a key frame that is shown by `stamp`, or else from the first."""
    container: Any = stream.container
    if stamp <= (stream.start_time or 0):
        return packets_of(video, stream)
    # A seek may go by the times of decoding, and find a key frame that is shown too late.
    target = stamp
    while True:
        container.seek(target, stream=stream)
        packets = packets_of(video, stream)
        first = next(packets)
        if first.pts is None or first.pts <= stamp or target <= 0:
            return chain([first], packets)
        target = max(target - (first.pts - target), 0)


def _no_stamps_error(video: Blob) -> TrajectoryError:
    return TrajectoryError(f"{video.name} has frames without time stamps; encode it again as MP4")
