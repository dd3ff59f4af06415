"""Gives a video's frames, their shape and their timeline, with only a few frames in memory."""

import errno
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import PurePosixPath
from typing import IO, Any, TypeVar

import av

from demoprep.base.arrays import Array
from demoprep.base.frames import FrameShape, check_frame_size
from demoprep.errors import TrajectoryError
from demoprep.media import containers, h264
from demoprep.media.blobs import DOWNLOAD_AGAIN, VIDEO_SUFFIXES, Blob, check_resources
from demoprep.media.picture import RGB_CHANNELS, Pictures
from demoprep.media.stamps import Stamps, played_streams
from demoprep.media.timeline import Timeline

T = TypeVar("T")

# Frames are decoded in runs of at most this size, and then converted. That keeps each of the two
# loops in the CPU's cache. At 360p it saves about a tenth of a conversion's time.
_RUN_PIXELS = 1 << 22
_RUN_FRAMES = 32
# When nothing is decoded, packets are noted this many at a time.
_RUN_PACKETS = 32

# PyAV 18 fails on a title that is not UTF-8 unless it is told otherwise. PyAV 19 never does, and
# has dropped the keyword.
_PYAV_MAJOR = int(av.__version__.partition(".")[0])
_ACCEPT_ANY_TITLE: dict[str, Any] = {"metadata_errors": "ignore"} if _PYAV_MAJOR < 19 else {}

# A file with a video's suffix must be in one of these formats. FFmpeg would also open, say, a
# picture of an error page.
_VIDEO_FORMATS = "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg,nut,ivf,h264,hevc,yuv4mpegpipe"


class Decoder:
    """Counts every frame of a video, and converts to RGB only those that are asked for.

    A decoder serves for one call of `frames`. `tick_rate` is the frames per second that the video
    should have, if that is known. Jitter around it is then never taken for a lost frame.
    """

    _stamps: Stamps

    def __init__(self, video: Blob, tick_rate: float | None) -> None:
        self._video = video
        self._tick_rate = tick_rate
        self._pictures: Pictures | None = None
        self.count = 0
        """How many frames have been decoded or passed over, and so the number of the next one."""

    def frames(self, numbers: Iterable[int], total: int = 0) -> Generator[Array, None, None]:
        """Yields the frames with these numbers, as far as they exist, and decodes on to the end.

        Args:
            numbers: Rising frame numbers. A number that is repeated gives its frame again.
            total: How many frames the video is said to have, or 0 if that is unknown. It can spare
                decoding the start.

        Yields:
            (height, width, 3) uint8 RGB images, turned as the video's rotation tag says.
        """
        wanted_numbers = map(int, numbers)
        next_wanted = next(wanted_numbers, None)
        self._video.verify_checksum()
        with open_stream(self._video, for_decoding=True) as stream:
            packets = packets_of(self._video, stream)
            if next_wanted and total:
                self.count, packets = h264.pass_over(stream, packets, next_wanted, total)
            self._stamps = Stamps(stream, self._tick_rate, passed_over=self.count)

            for run in in_runs(packets, stream):
                self._stamps.note_packets(run)
                decoded, wanted = [], []
                for packet in run:
                    for frame in h264.decode(stream, packet):
                        # Checked at once, or a run could fill up with frames of a far larger size.
                        pictures = self._checked_pictures(frame)
                        decoded.append(frame)
                        while next_wanted == self.count:
                            wanted.append(frame)
                            next_wanted = next(wanted_numbers, None)
                        self.count += 1
                self._stamps.note_frames(decoded)
                if wanted:
                    yield from map(pictures.of, wanted)

    @property
    def is_steady(self) -> bool:
        """Whether the frames decoded so far begin at the start, and are exactly evenly spaced."""
        return self._stamps.is_steady

    def timeline(self) -> Timeline:
        """What the time stamps say. Call it once `frames` has run out."""
        if self._pictures is None:
            raise _no_frame_error(self._video)
        return self._stamps.timeline_of_frames(self.count)

    def _checked_pictures(self, frame: av.VideoFrame) -> Pictures:
        """Refuses a frame that is corrupt or unlike the first, and returns what converts it."""
        if frame.is_corrupt:
            raise self._fault("is damaged")
        if self._pictures is None:
            self._pictures = Pictures(self._video.name, frame)
        elif (frame.height, frame.width) != self._pictures.stored_size:
            raise self._fault("changes its frame size")
        return self._pictures

    def _fault(self, what: str) -> TrajectoryError:
        return TrajectoryError(f"{self._video.name} {what} at frame {self.count}; {DOWNLOAD_AGAIN}")


def scan_frames(video: Blob, tick_rate: float | None) -> Timeline:
    """Finds the timeline by decoding the whole video.

    Only this is sure: in some of MineRL's videos, the header and the packets both count too many.
    """
    decoder = Decoder(video, tick_rate)
    for _ in decoder.frames(numbers=()):
        pass
    return decoder.timeline()


def scan_packets(video: Blob, tick_rate: float | None) -> Timeline:
    """Finds the timeline without decoding. It is quick, and usually agrees with `scan_frames`."""
    video.verify_checksum()
    with open_stream(video, for_decoding=False) as stream:
        stamps = Stamps(stream, tick_rate)
        packets = packets_of(video, stream)
        while run := list(islice(packets, _RUN_PACKETS)):
            stamps.note_packets(run)
        return stamps.timeline_of_packets()


def frame_shape(video: Blob, usual: FrameShape | None = None) -> FrameShape:
    """The (height, width, 3) of the frames as they are shown.

    A header can be wrong, so the first frame is decoded. Only a header that gives the `usual` shape
    is taken on trust, which takes 0.5 ms a video in place of 11 ms. That shape must be square, so
    that no rotation changes it.
    """
    if usual:
        with open_stream(video, for_decoding=False) as stream:
            codec = stream.codec_context
            if (codec.height, codec.width, RGB_CHANNELS) == usual:
                return usual
    return Pictures(video.name, first_frame(video)).shape()


def first_frame(video: Blob, *, may_be_cut: bool = False) -> av.VideoFrame:
    """The first frame that decodes, as the decoder gives it."""
    with open_stream(video, for_decoding=True, may_be_cut=may_be_cut) as stream:
        for packet in packets_of(video, stream):
            if frames := h264.decode(stream, packet):
                return frames[0]
    raise _no_frame_error(video)


def check_whole(video: Blob) -> None:
    """Refuses a file that is shorter than its header says."""
    with video.open() as file:
        containers.check_length(video, file)


def _no_frame_error(video: Blob) -> TrajectoryError:
    return TrajectoryError(f"{video.name} has no frame that decodes; {DOWNLOAD_AGAIN}")


def in_runs(items: Iterator[T], stream: av.VideoStream) -> Iterator[list[T]]:
    """Yields a stream's packets or frames in runs. Each list is emptied when the next is due.

    A fault is raised in place of its whole run, so it can come up to 31 frames early.
    """
    codec = stream.codec_context
    fitting = _RUN_PIXELS // (codec.height * codec.width)
    run_length = min(max(fitting, 1), _RUN_FRAMES)
    while run := list(islice(items, run_length)):
        yield run
        run.clear()  # The decoder can use the buffers of its frames again.


def packets_of(video: Blob, stream: av.VideoStream) -> Iterator[Any]:
    """Yields the packets in the order of decoding, and last an empty one that flushes."""
    is_h264 = stream.codec_context.name == "h264"
    container: Any = stream.container
    for packet in container.demux(stream):
        if is_h264 and h264.has_hole(packet):
            raise TrajectoryError(
                f"{video.name} is damaged near byte {packet.pos}; {DOWNLOAD_AGAIN}"
            )
        yield packet


@contextmanager
def open_stream(
    video: Blob, *, for_decoding: bool, may_be_cut: bool = False
) -> Iterator[av.VideoStream]:
    """Opens a file's first video stream. That is quicker if only its header or packets are wanted.

    With `may_be_cut`, what lies before a cut can be read, and the caller must `check_whole` if it
    reads to the end.

    Raises:
        TrajectoryError: The file is cut short, damaged or no video. An error of FFmpeg inside the
            `with` block becomes one too.
    """
    with video.open() as file:
        kind = containers.format_of(file)
        if not may_be_cut:
            containers.check_length(video, file)
        file.seek(0)
        options = _ffmpeg_options(video, kind, for_decoding=for_decoding)
        source: IO[bytes] | str = file
        if kind is not None and not (video.span or video.member):
            # FFmpeg reads a plain file faster by itself than through Python.
            source = f"file:{video.path}"
            file.close()
        try:
            with av.open(source, "r", kind, options, **_ACCEPT_ANY_TITLE) as container:
                streams = played_streams(container.streams.video)
                if not streams or not streams[0].codec_context:
                    raise TrajectoryError(
                        f"{video.name} holds no video that decodes; {DOWNLOAD_AGAIN}"
                    )
                if for_decoding:
                    codec = streams[0].codec_context
                    check_frame_size(codec.height, codec.width)
                    codec.thread_count = 1  # Threads that are alive at a fork hang the child.
                yield streams[0]
        except av.FFmpegError as error:
            # A damaged header can ask for too much memory, so that error says nothing of limits.
            if error.errno != errno.ENOMEM:
                check_resources(error)
            check_whole(video)
            raise TrajectoryError(
                f"{video.name} is damaged or cut short ({error.strerror}); {DOWNLOAD_AGAIN}"
            ) from None


def _ffmpeg_options(video: Blob, kind: str | None, *, for_decoding: bool) -> dict[str, str]:
    if kind is None:
        # FFmpeg guesses the format. With no protocol, a playlist cannot open other files.
        options = {"protocol_whitelist": "none"}
        if PurePosixPath(video.name).suffix.lower() in VIDEO_SUFFIXES:
            options["format_whitelist"] = _VIDEO_FORMATS
        return options
    if kind == containers.MP4 and not for_decoding:
        # FFmpeg would decode some frames to learn about the stream, which an MP4's index tells.
        return {"skip_frame": "all", "probesize": "32"}
    return {}
