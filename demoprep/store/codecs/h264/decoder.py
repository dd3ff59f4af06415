"""Decodes runs, and keeps the last few so that the next batch can go on where this one stopped."""

from collections.abc import Iterator
from contextlib import contextmanager

import av
from av.video.reformatter import VideoReformatter

from demoprep.base.arrays import Array
from demoprep.base.frames import FrameShape
from demoprep.store.codecs.h264.encoder import RUN_LENGTH, first_plane
from demoprep.store.codecs.h264.runs import Run

_CACHE_BYTES = 32 << 20
_MOST_CACHED_RUNS = 32  # However small its frames are, each has a decoder with tables of its own.
_PICTURE_BYTES_PER_PIXEL = 1.5  # A decoded picture has one colour for each 2x2 pixels.


class RunDecoder:
    """Decodes one run at a time, only as far as it is asked to. It serves one thread."""

    def __init__(self, frame: FrameShape) -> None:
        self._frame = frame
        self._context = av.CodecContext.create("h264", "r")
        self._context.thread_count = 1  # FFmpeg's own threads would not survive a fork.
        self._reformatter = VideoReformatter()
        self._pictures: list[av.VideoFrame] = []

    def reset(self) -> None:
        """Forget the run. Using a decoder again is faster than making one, and keeps its memory."""
        self._pictures.clear()
        self._context.flush_buffers()

    def image(self, run: Run, position: int) -> Array:
        """Return the (H, W, C) frame at this position in the run, as a view that is not to be kept.

        Between two calls of `reset`, the run must be the same.
        """
        for data in run.packets[len(self._pictures) : position + 1]:
            # FFmpeg reads a little past a packet's end. One that it allocates has room for that.
            packet = av.Packet(len(data))
            packet.update(bytes(data))
            # Frames are never reordered, so each packet gives its picture at once.
            (picture,) = self._context.decode(packet)
            self._pictures.append(picture)
        return self._pixels(self._pictures[position])

    def _pixels(self, picture: av.VideoFrame) -> Array:
        height, width, channels = self._frame
        # A gray frame is the picture's first plane as it is. For colour, the stream's own tags give
        # the range and the matrix.
        if channels != 1:
            picture = self._reformatter.reformat(picture, format="rgb24", threads=1)
        # An odd side was made even for the encoder.
        return first_plane(picture, channels)[:height, :width]


class DecoderCache:
    """The decoders of the runs that were read last: 32 MiB of pictures, or one run if that is more.

    A thread takes a decoder out while it uses it, so no two share one. Each step is a single
    operation on a dict. So there is no lock, which a fork could inherit while it is held. An
    `OrderedDict` will not do: other threads run while a decoder that it replaces is freed, and
    crash on its half-changed order.
    """

    def __init__(self, frame: FrameShape) -> None:
        height, width, _ = frame
        run_bytes = RUN_LENGTH * height * width * _PICTURE_BYTES_PER_PIXEL
        fitting = int(_CACHE_BYTES / run_bytes)
        self._capacity = min(max(fitting, 1), _MOST_CACHED_RUNS)
        self._frame = frame
        self._idle: dict[int, RunDecoder] = {}  # the oldest first

    @contextmanager
    def decoder_of(self, run: Run) -> Iterator[RunDecoder]:
        """Lend the decoder that has begun this run, or else a clean one. An error drops it."""
        decoder = self._idle.pop(run.address, None) or self._clean_decoder()
        yield decoder
        self._idle[run.address] = decoder
        if len(self._idle) > self._capacity:
            self._take_oldest()

    def _clean_decoder(self) -> RunDecoder:
        decoder = self._take_oldest() if len(self._idle) >= self._capacity else None
        if decoder is None:
            return RunDecoder(self._frame)
        decoder.reset()
        return decoder

    def _take_oldest(self) -> RunDecoder | None:
        for address in list(self._idle):  # Other threads may take any of them meanwhile.
            if decoder := self._idle.pop(address, None):
                return decoder
        return None
