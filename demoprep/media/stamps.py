"""Gathers the time stamps of a video's packets and frames, and makes a timeline of them.

A packet has two stamps: when it is to be decoded (dts), and when its frame is to be shown (pts).
"Stamp" alone means the second. Comparing the stamps of the packets that went into the decoder with
those of the frames that came out shows what was lost at either end:

    packets    0  1  2  3  4  5  6  7  .  .  | the end that the header announces
    frames           2  3  4  5  6
               ----                 -------
               lost at the start    lost at the end

`breaks` finds what was lost in between, and `damage` finds which pictures that spoils.
"""

from array import array
from collections.abc import Iterable, Sequence
from typing import Any

import av
import numpy as np

from demoprep.base.arrays import Array
from demoprep.media import containers, h264
from demoprep.media.breaks import Spacing, measure_spacing
from demoprep.media.damage import StreamTimes, damaged_frames
from demoprep.media.demux import is_cover
from demoprep.media.timeline import Timeline

# An AVI's stamps follow the order of decoding, so a break may be this many frames from where they
# show it. Encoders put up to three B-frames in a row by default.
_AVI_REORDERING = 4
# An AVI that was streamed announces this many frames, or more, in place of its length.
_AVI_UNKNOWN_LENGTH = 1 << 30

# These are shares of a frame.
_ROUNDING = 0.05  # A time this near to a whole number of frames is exactly that number.
_JITTER = 0.2  # A time that is this much short of a whole frame still counts as one.


class Stamps:
    """Notes the stamps of one stream while it is read, in the units of its time base."""

    def __init__(
        self, stream: av.VideoStream, tick_rate: float | None, passed_over: int = 0
    ) -> None:
        """`passed_over` is the number of frames before the first one that will be noted."""
        formats = stream.container.format.name.split(",")
        self._is_avi = containers.AVI in formats
        # In other containers, such as an MPEG stream, the clock may start anywhere.
        self._clock_starts_at_0 = any(name in formats for name in containers.KNOWN)
        self._has_b_frames = bool(stream.codec_context.has_b_frames)
        self._has_other_streams = _has_other_streams(stream)
        self._seconds_per_unit = float(stream.time_base or 0)
        self._announced_seconds = _announced_seconds(stream, formats)
        self._tick_rate = tick_rate
        self._passed_over = passed_over

        # Arrays of int64 take a fraction of the memory of lists.
        self._packet_stamps = array("q")
        self._frame_stamps = array("q")
        self._key_frame_stamps = array("q")
        self._decoding_stamps = array("q")
        self._first_decoding_stamp: int | None = None
        self._packet_count = 0
        self.is_steady = True
        """Whether the frames so far begin at the start, and are exactly evenly spaced."""

    def note_packets(self, packets: Sequence[Any]) -> None:
        """Notes the next packets, in the order of decoding."""
        shown = list(filter(h264.is_shown, packets))
        if shown and self._packet_count == 0:
            self._first_decoding_stamp = shown[0].dts
        self._packet_count += len(shown)
        key_frames = [packet for packet in shown if packet.is_keyframe]
        self._packet_stamps.fromlist(self._stamps_of(shown))
        self._key_frame_stamps.fromlist(self._stamps_of(key_frames))
        self._decoding_stamps.fromlist(_decoding_stamps_of(shown))

    def note_frames(self, frames: Sequence[av.VideoFrame]) -> None:
        """Notes the next frames. Their packets must have been noted before."""
        new_stamps = self._stamps_of(frames)
        if not new_stamps:
            return
        earlier_count = len(self._frame_stamps)
        self._frame_stamps.fromlist(new_stamps)
        if earlier_count == 0:
            self.is_steady = new_stamps[0] == self._expected_first_stamp()
        if self.is_steady and len(self._frame_stamps) > 1:
            self.is_steady = new_stamps == self._even_stamps_from(earlier_count)

    def timeline_of_packets(self) -> Timeline:
        """The timeline that the video has if every packet gives a frame."""
        return self._timeline(self._packet_stamps, self._packet_count)

    def timeline_of_frames(self, count: int) -> Timeline:
        """The timeline of a video that has been decoded to its end, and has `count` frames."""
        return self._timeline(self._frame_stamps, count)

    def _stamps_of(self, packets_or_frames: Iterable[Any]) -> list[int]:
        """The stamps of those packets or frames that have one."""
        # AVI stores only the times of decoding, and FFmpeg's guesses at the others are unsound.
        if self._is_avi:
            return _decoding_stamps_of(packets_or_frames)
        return [stamp for item in packets_or_frames if (stamp := item.pts) is not None]

    def _expected_first_stamp(self) -> int:
        """The stamp that the first noted frame has if none is lost before it."""
        if self._passed_over:
            return min(self._packet_stamps, default=0)
        return 0

    def _even_stamps_from(self, index: int) -> list[int]:
        """The stamps of the noted frames from `index` on, were all spaced like the first two."""
        first = self._frame_stamps[0]
        interval = max(self._frame_stamps[1] - first, 1)
        start = first + index * interval
        stop = first + len(self._frame_stamps) * interval
        return list(range(start, stop, interval))

    def _timeline(self, noted_stamps: Sequence[int], count: int) -> Timeline:
        """The timeline of a video of `count` frames, given the stamps that were noted for them."""
        unstamped = count - self._passed_over - len(noted_stamps)
        # The last frames of an AVI have no stamp. Elsewhere, a lack of some would look like gaps.
        lacks_stamps = unstamped != 0 and not self._is_avi
        if lacks_stamps or len(noted_stamps) < 2 or not self._packet_stamps:
            return Timeline(count)

        # Some muxers stamp B-frames in the order of decoding, which harms no frame.
        stamps = np.sort(noted_stamps)  # (frames,) int64
        spacing = measure_spacing(
            stamps * self._seconds_per_unit, self._passed_over, self._tick_rate
        )
        if spacing.period == 0:
            return Timeline(count)

        lost_at_start = self._lost_at_start(first_stamp=stamps[0], unstamped=unstamped)
        frames_before_first = float(stamps[0]) * self._seconds_per_unit / spacing.period
        break_uncertainty = 0
        if self._is_avi:
            # An AVI's first stamp includes the decoder's delay, so only its packets can tell.
            frames_before_first = lost_at_start
            if self._has_b_frames:
                break_uncertainty = _AVI_REORDERING
        return Timeline(
            count=count,
            rate=1 / spacing.period,
            breaks=spacing.breaks,
            damaged=self._damaged(stamps, spacing),
            is_regular=spacing.is_regular,
            break_uncertainty=break_uncertainty,
            late_start=self._late_start(frames_before_first),
            may_start_late=self._first_decoding_stamp == 0,
            lost_at_start=lost_at_start,
            lost_at_end=self._lost_at_end(last_stamp=stamps[-1], period=spacing.period),
        )

    def _lost_at_start(self, first_stamp: int, unstamped: int) -> int:
        """How many packets before the first frame gave no frame.

        In an AVI, a frame gets the stamp of the packet on which the decoder releases it. With a
        delay of two, two packets come before the first stamp although nothing is lost, and as many
        frames at the end have no stamp:

            packet's stamp    0  1  2  3  4
            frame released          0  1  2  3  4
                                             ---- unstamped
        """
        earlier_packets = np.count_nonzero(np.asarray(self._packet_stamps) < first_stamp)
        return max(int(earlier_packets) - unstamped, 0)

    def _lost_at_end(self, last_stamp: int, period: float) -> int:
        """How many frames after the last one are in the file, or announced by its header."""
        packet_stamps = np.asarray(self._packet_stamps)
        undecoded = int(np.count_nonzero(packet_stamps > last_stamp))
        if self._announced_seconds is None:
            return undecoded
        last_packet_seconds = packet_stamps.max() * self._seconds_per_unit
        # The last packet itself lasts for one period.
        unread = (self._announced_seconds - last_packet_seconds) / period - 1
        return undecoded + _whole_frames(unread)

    def _late_start(self, frames_before_first: float) -> int:
        """How many whole frames are missing between time 0 and the first frame, if that tells."""
        if self._passed_over or not self._clock_starts_at_0:
            return 0
        # Sound may begin before the video, but hardly by an exact number of frames.
        fraction = abs(frames_before_first - round(frames_before_first))
        if self._has_other_streams and fraction > _ROUNDING:
            return 0
        return _whole_frames(frames_before_first)

    def _damaged(self, frame_stamps: Array, spacing: Spacing) -> tuple[range, ...]:
        # An AVI does not store the order of showing, without which a reference cannot be told.
        if self._is_avi or not spacing.breaks:
            return ()
        times = StreamTimes(
            frame_stamps=frame_stamps,
            first_frame=self._passed_over,
            packet_stamps=np.asarray(self._packet_stamps),
            key_frame_stamps=np.asarray(self._key_frame_stamps),
            decoding_stamps=np.asarray(self._decoding_stamps),
            seconds_per_unit=self._seconds_per_unit,
        )
        return damaged_frames(times, period=spacing.period, breaks=spacing.breaks)


def _decoding_stamps_of(packets_or_frames: Iterable[Any]) -> list[int]:
    return [stamp for item in packets_or_frames if (stamp := item.dts) is not None]


def _whole_frames(frames: float) -> int:
    """Rounds a stretch of time down to whole frames, with an allowance for jitter."""
    return max(int(frames + _JITTER), 0)


def _has_other_streams(stream: av.VideoStream) -> bool:
    """Whether anything else in the file, such as sound, has a say in its start and duration."""
    return sum(not is_cover(other) for other in stream.container.streams) > 1


def _announced_seconds(stream: av.VideoStream, formats: list[str]) -> float | None:
    """How long the header says that the video lasts, or None if that is unknown or not needed.

    It is needed for AVI and Matroska, where FFmpeg stops at damage without an error.
    """
    container: Any = stream.container
    if containers.AVI in formats and 0 < stream.frames < _AVI_UNKNOWN_LENGTH:
        return float(stream.frames * (stream.time_base or 0))
    # Matroska's duration is that of its longest stream, which may be the sound.
    if containers.MATROSKA in formats and not _has_other_streams(stream) and container.duration:
        return float(container.duration / av.time_base)
    return None
