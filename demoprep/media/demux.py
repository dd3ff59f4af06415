"""Opens a video with FFmpeg and reads its packets. Any damage becomes an error with its name."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import IO, Any

import av
from av.container import InputContainer
from av.stream import Disposition, Stream

from demoprep.base.frames import check_frame_size
from demoprep.errors import TrajectoryError
from demoprep.media import containers, h264
from demoprep.media.blobs import DOWNLOAD_AGAIN, Blob, check_resources

# PyAV 18 fails on a title that is not UTF-8 unless it is told otherwise. PyAV 19 never does, and
# has dropped the keyword.
_PYAV_MAJOR = int(av.__version__.partition(".")[0])
_ACCEPT_ANY_TITLE: dict[str, Any] = {"metadata_errors": "ignore"} if _PYAV_MAJOR < 19 else {}

# A file with one of these suffixes must be in one of these formats. FFmpeg would also open, say, a
# picture of an error page.
_VIDEO_SUFFIXES = (".mp4", ".mov", ".mkv", ".webm", ".avi")
_VIDEO_FORMATS = "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg,nut,ivf,h264,hevc,yuv4mpegpipe"


@dataclass(frozen=True)
class Demuxer:
    """An open video file, and the first video stream in it that is no cover picture."""

    name: str
    container: InputContainer
    stream: av.VideoStream

    def packets(self) -> Iterator[Any]:
        """Yields the packets in the order of decoding, and last an empty one that flushes."""
        is_h264 = self.stream.codec_context.name == "h264"
        for packet in self.container.demux(self.stream):
            if is_h264 and h264.has_hole(packet):
                raise TrajectoryError(
                    f"{self.name} is damaged near byte {packet.pos}; {DOWNLOAD_AGAIN}"
                )
            yield packet


@contextmanager
def open_video(video: Blob, *, for_decoding: bool) -> Iterator[Demuxer]:
    """Opens a video. That is quicker if only its header or its packets are wanted.

    Raises:
        TrajectoryError: The file is cut short, damaged or no video. An error of FFmpeg inside the
            `with` block becomes one too.
    """
    with video.open() as file:
        container_format = containers.checked_format(video, file)
        file.seek(0)
        options = _ffmpeg_options(video, container_format, for_decoding=for_decoding)
        source: IO[bytes] | str = file
        if container_format is not None and not video.is_in_archive:
            # FFmpeg reads a plain file faster by itself than through Python.
            source = f"file:{video.path}"
            file.close()
        try:
            with av.open(
                source,
                "r",
                format=container_format,
                options=options,
                **_ACCEPT_ANY_TITLE,
            ) as container:
                stream = _first_video_stream(video, container)
                if for_decoding:
                    _prepare_decoder(stream)
                yield Demuxer(name=video.name, container=container, stream=stream)
        except av.FFmpegError as error:
            # A damaged header can ask for too much memory, so that error says nothing of limits.
            if error.errno != errno.ENOMEM:
                check_resources(error)
            raise TrajectoryError(
                f"{video.name} is damaged or cut short ({error.strerror}); {DOWNLOAD_AGAIN}"
            ) from None


def is_cover(stream: Stream) -> bool:
    """Whether this is a picture that is attached to the file, which FFmpeg lists as a video."""
    return Disposition.attached_pic in stream.disposition


def _ffmpeg_options(
    video: Blob, container_format: str | None, *, for_decoding: bool
) -> dict[str, str]:
    if container_format is None:
        # FFmpeg guesses the format. With no protocol, a playlist cannot open other files.
        options = {"protocol_whitelist": "none"}
        if PurePosixPath(video.name).suffix.lower() in _VIDEO_SUFFIXES:
            options["format_whitelist"] = _VIDEO_FORMATS
        return options
    if container_format == containers.MP4 and not for_decoding:
        # FFmpeg would decode some frames to learn about the stream, which an MP4's index tells.
        return {"skip_frame": "all", "probesize": "32"}
    return {}


def _first_video_stream(video: Blob, container: InputContainer) -> av.VideoStream:
    streams = [stream for stream in container.streams.video if not is_cover(stream)]
    if not streams or not streams[0].codec_context:
        raise TrajectoryError(f"{video.name} holds no video that decodes; {DOWNLOAD_AGAIN}")
    return streams[0]


def _prepare_decoder(stream: av.VideoStream) -> None:
    codec = stream.codec_context
    check_frame_size(codec.height, codec.width)
    # A decoder with threads that is alive at a fork hangs the child.
    codec.thread_count = 1
