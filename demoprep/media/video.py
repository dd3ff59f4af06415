"""Gives a video's frames, their shape and their timeline, with only a few frames in memory."""

from collections.abc import Callable, Generator, Iterable
from itertools import islice

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from demoprep.base.arrays import Array
from demoprep.base.frames import FrameShape, check_frame_size
from demoprep.errors import TrajectoryError
from demoprep.media import h264
from demoprep.media.blobs import DOWNLOAD_AGAIN, Blob
from demoprep.media.colours import rgb_frame
from demoprep.media.demux import open_video
from demoprep.media.orientation import Orientation
from demoprep.media.stamps import Stamps
from demoprep.media.timeline import Timeline

_RGB_CHANNELS = 3
# Frames are decoded in runs of about this many pixels (32 frames of 64x64), and then converted.
# That keeps each of the two loops in the CPU's cache, and makes decoding about 3% faster.
_RUN_PIXELS = 1 << 17
# When nothing is decoded, packets are noted this many at a time.
_RUN_PACKETS = 32


class Decoder:
    """Counts every frame of a video, and converts to RGB only those that are asked for.

    A decoder serves for one call of `frames`. `tick_rate` is the frames per second that the video
    should have, if that is known. Jitter around it is then never taken for a lost frame.
    """

    _stamps: Stamps

    def __init__(self, video: Blob, tick_rate: float | None = 20) -> None:  # BRIDGE: the default
        self._video = video
        self._tick_rate = tick_rate
        self._reformatter = VideoReformatter()
        self._stored_size: tuple[int, int] | None = None
        self._orientation: Orientation | None = None
        self._timeline: Timeline | None = None
        self.count = 0
        """How many frames have been decoded or passed over, and so the number of the next one."""

    def frames(self, numbers: Iterable[int], total: int = 0) -> Generator[Array, None, None]:
        """Yields the frames with these numbers, as far as they exist, and decodes on to the end.

        Args:
            numbers: Rising frame numbers. A number that is repeated gives its frame again.
            total: How many frames the video is said to have, or 0 if that is unknown. It can spare
                decoding the start. With it, the numbers are taken to be counted back from the end,
                so a frame that is lost after the first of them is an error.

        Yields:
            (height, width, 3) uint8 RGB images, turned as the video's rotation tag says.
        """
        wanted_numbers = map(int, numbers)
        first_wanted = next(wanted_numbers, None)
        next_wanted = first_wanted
        self._video.verify_checksum()
        with open_video(self._video, for_decoding=True) as demuxer:
            stream = demuxer.stream
            packets = demuxer.packets()
            if first_wanted and total:
                self.count, packets = h264.pass_over(stream, packets, first_wanted, total)
            self._stamps = Stamps(stream, self._tick_rate, passed_over=self.count)

            run_length = _run_length(stream)
            while run := list(islice(packets, run_length)):
                self._stamps.note_packets(run)
                decoded = [frame for packet in run for frame in h264.decode(stream, packet)]
                self._stamps.note_frames(decoded)

                images = []
                for frame in decoded:
                    if frame.is_corrupt or (frame.height, frame.width) != self._stored_size:
                        self._accept_only_as_first(frame)
                    while next_wanted == self.count:
                        images.append(self._to_rgb(frame))
                        next_wanted = next(wanted_numbers, None)
                    self.count += 1
                del decoded  # The decoder can use their buffers again.
                yield from images
        if total and first_wanted is not None:
            self._check_no_break_after(first_wanted, total)

    @property
    def is_steady(self) -> bool:
        """Whether the frames decoded so far begin at the start, and are exactly evenly spaced."""
        return self._stamps.is_steady

    def timeline(self) -> Timeline:
        """What the time stamps say. Call it once `frames` has run out."""
        if self._stored_size is None:
            raise _no_frame_error(self._video)
        if self._timeline is None:
            self._timeline = self._stamps.timeline_of_frames(self.count)
        return self._timeline

    def _accept_only_as_first(self, frame: av.VideoFrame) -> None:
        """Handles a frame that is corrupt or has a new size.

        A sound first frame sets the video's size and orientation. Any other is an error.
        """
        name = self._video.name
        if frame.is_corrupt:
            raise TrajectoryError(f"{name} is damaged at frame {self.count}; {DOWNLOAD_AGAIN}")
        if self._stored_size is not None:
            raise TrajectoryError(
                f"{name} changes its frame size at frame {self.count}; {DOWNLOAD_AGAIN}"
            )
        self._stored_size = (frame.height, frame.width)
        self._orientation = Orientation.of(frame)
        _keep_freed_frames(frame.height * frame.width * _RGB_CHANNELS)

    def _to_rgb(self, frame: av.VideoFrame) -> Array:
        plane = rgb_frame(frame, self._reformatter, self._video.name).planes[0]
        # This is a view of FFmpeg's buffer, whose rows are padded to `line_size` bytes.
        image: Array = np.ndarray(
            shape=(plane.height, plane.width, _RGB_CHANNELS),
            dtype=np.uint8,
            buffer=memoryview(plane),
            strides=(plane.line_size, _RGB_CHANNELS, 1),
        )
        if self._orientation is None:
            return image
        return self._orientation.apply(image)

    def _check_no_break_after(self, first_wanted: int, total: int) -> None:
        """Refuses a video in which counting back from the end may have given the wrong frames.

        A break before the wanted frames does no harm, but one among or after them does:

            | lead-in             | wanted frames             | end
                 ^ harmless                ^ shifts those before it
        """
        timeline = self.timeline()
        late_break = timeline.break_after(first_wanted)
        if late_break is None:
            return
        # The expected count clears a video that is used from its start, and one whose stamps are
        # too uneven to trust. With a lead-in it proves nothing, as it may be taken after the loss.
        count_is_proof = first_wanted == 0 or not timeline.is_regular
        if self.count == total and count_is_proof:
            return
        raise TrajectoryError(
            f"{self._video.name} has {self.count} frames, and {late_break}; a frame that is extra "
            "or lost before the end shifts the rest; use a copy with one frame for each tick, "
            "evenly spaced"
        )


def frames_of_ticks(
    video: Blob,
    ticks: Array,
    *,
    first_frame: int,
    length: int,
    tick_rate: float | None,
    doubt: Callable[[str], None],
) -> Generator[Array, None, None]:
    """Yields frame `first_frame` + t for each t of the (N,) rising `ticks`.

    The video must end with the frame of tick `length`. That shows only at its end, so run the
    generator out before trusting its frames. `doubt` is told if the frames may be shifted.
    """
    needed = first_frame + length + 1
    decoder = Decoder(video, tick_rate)
    yield from decoder.frames(ticks + first_frame, needed)
    if decoder.count != needed:
        raise TrajectoryError(
            f"{video.name} has {decoder.count} frames, but first_frame = {first_frame} and "
            f"{length} ticks need exactly {needed}; if the surplus is at the start, set first_frame"
        )
    if stamp_break := decoder.timeline().break_after(first_frame):
        doubt(
            f"{video.name} has as many frames as its ticks need, but {stamp_break}; unless the "
            "recording only paused there, the later frames belong to other ticks"
        )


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
    with open_video(video, for_decoding=False) as demuxer:
        stamps = Stamps(demuxer.stream, tick_rate)
        packets = demuxer.packets()
        while run := list(islice(packets, _RUN_PACKETS)):
            stamps.note_packets(run)
        return stamps.timeline_of_packets()


def count_packets(video: Blob) -> int:
    """Counts the packets that are meant to be shown, which is usually the number of frames."""
    return scan_packets(video, tick_rate=None).count


def frame_shape(video: Blob, usual: FrameShape | None = (64, 64, 3)) -> FrameShape:  # BRIDGE: None
    """The (height, width, 3) of the frames as they are shown.

    A header can be wrong, so the first frame is decoded. Only a header that gives the `usual` shape
    is taken on trust, which takes 0.5 ms a video in place of 11 ms. That shape must be square, so
    that no rotation changes it.
    """
    if usual:
        with open_video(video, for_decoding=False) as demuxer:
            codec = demuxer.stream.codec_context
            if (codec.height, codec.width, _RGB_CHANNELS) == usual:
                return usual
    with open_video(video, for_decoding=True) as demuxer:
        for packet in demuxer.packets():
            frames = h264.decode(demuxer.stream, packet)
            if frames:
                return _shown_shape(frames[0])
    raise _no_frame_error(video)


def _shown_shape(frame: av.VideoFrame) -> FrameShape:
    check_frame_size(frame.height, frame.width)
    orientation = Orientation.of(frame)
    if orientation and orientation.swaps_sides:
        return frame.width, frame.height, _RGB_CHANNELS
    return frame.height, frame.width, _RGB_CHANNELS


def _keep_freed_frames(frame_bytes: int) -> None:
    """Has the memory of one RGB frame serve for the next, in place of going back to the system.

    glibc keeps up to twice the largest block that it has seen freed, and this frees one. Otherwise
    each 360p frame costs a hundred page faults, which take longer than its conversion.
    """
    np.empty(2 * frame_bytes, np.uint8)


def _run_length(stream: av.VideoStream) -> int:
    """How many packets to decode before their frames are converted."""
    codec = stream.codec_context
    return max(_RUN_PIXELS // (codec.height * codec.width), 1)


def _no_frame_error(video: Blob) -> TrajectoryError:
    return TrajectoryError(f"{video.name} has no frame that decodes; {DOWNLOAD_AGAIN}")
