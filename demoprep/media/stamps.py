"""Gathers the time stamps of a video's packets and frames, and makes a timeline of them.

A packet has two stamps: when it is to be decoded (dts), and when its frame is to be shown (pts).
"Stamp" alone means the second. Comparing the stamps of the packets that went into the decoder with
those of the frames that came out shows what was lost at either end:

    packets    0  1  2  3  4  5  6  7  .  .  | the end that the header announces
    frames           2  3  4  5  6
               ----                 -------
               lost at the start    lost at the end

`timeline.from_times` finds what was lost in between, and `_damaged` which pictures that spoils.
"""

from array import array
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import av
import numpy as np
from av.stream import Disposition

from demoprep.base.arrays import Array
from demoprep.media import containers, h264
from demoprep.media.timeline import Timeline, from_times

# An AVI's stamps follow the order of decoding, so a break may be this many frames from where they
# show it. Encoders put up to three B-frames in a row by default.
_AVI_REORDERING = 4
# An AVI that was streamed announces this many frames, or more, in place of its length.
_AVI_UNKNOWN_LENGTH = 1 << 30
# Encoders put at most this many B-frames in a row, so a loss is at most this far from its gap.
_MOST_B_FRAMES = 16

# These are in frames.
_ROUNDING = 0.05  # A time this near to a whole number of frames is exactly that number.
_JITTER = 0.2  # A time that is this much short of a whole frame still counts as one.
_PAUSE = 1.5  # Packets are decoded one frame apart, or two if one between them is missing.


def played_streams(streams: Iterable[Any]) -> list[Any]:
    """Leaves out the pictures that are attached to a file, which FFmpeg lists as videos."""
    return [stream for stream in streams if Disposition.attached_pic not in stream.disposition]


class Stamps:
    """Notes the stamps of one stream while it is read, in the units of its time base."""

    def __init__(
        self, stream: av.VideoStream, tick_rate: float | None, passed_over: int = 0
    ) -> None:
        """`passed_over` is the number of frames before the first one that will be noted."""
        container: Any = stream.container
        formats = container.format.name.split(",")
        self._tick_rate = tick_rate
        self._passed_over = passed_over
        self._is_avi = containers.AVI in formats
        # In other containers, such as an MPEG stream, the clock may start anywhere.
        self._clock_starts_at_0 = any(name in formats for name in containers.KNOWN)
        self._has_b_frames = bool(stream.codec_context.has_b_frames)
        self._has_other_streams = len(played_streams(container.streams)) > 1
        self._seconds_per_unit = float(stream.time_base or 0)

        # In AVI and Matroska FFmpeg stops at damage without an error, so their length is needed.
        # Matroska's is that of its longest stream, which may be the sound.
        self._announced_seconds = 0.0
        if self._is_avi and stream.frames < _AVI_UNKNOWN_LENGTH:
            self._announced_seconds = stream.frames * self._seconds_per_unit
        elif containers.MATROSKA in formats and not self._has_other_streams:
            self._announced_seconds = (container.duration or 0) / av.time_base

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
        earlier_count = len(self._frame_stamps)
        self._frame_stamps.fromlist(new_stamps)
        if new_stamps and earlier_count == 0:
            expected_first = min(self._packet_stamps, default=0) if self._passed_over else 0
            self.is_steady = new_stamps[0] == expected_first
        if self.is_steady and len(self._frame_stamps) > 1:
            first, second = self._frame_stamps[:2]
            interval = max(second - first, 1)
            even_stamps = range(first, first + len(self._frame_stamps) * interval, interval)
            self.is_steady = new_stamps == list(even_stamps[earlier_count:])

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

    def _timeline(self, noted_stamps: Sequence[int], count: int) -> Timeline:
        """The timeline of a video of `count` frames, given the stamps that were noted for them."""
        unstamped = count - self._passed_over - len(noted_stamps)
        # The last frames of an AVI have no stamp. Elsewhere, a lack of some would look like gaps.
        lacks_stamps = unstamped != 0 and not self._is_avi
        if lacks_stamps or len(noted_stamps) < 2 or not self._packet_stamps:
            return Timeline(count)

        # Some muxers stamp B-frames in the order of decoding, which harms no frame.
        stamps = np.sort(noted_stamps)  # (frames,) int64
        seconds = stamps * self._seconds_per_unit
        timeline = from_times(seconds, count, self._passed_over, self._tick_rate)
        if timeline.rate is None:
            return timeline

        lost_at_start = self._lost_at_start(first_stamp=stamps[0], unstamped=unstamped)
        # An AVI's first stamp includes the decoder's delay, so only its packets can tell.
        frames_before_first = lost_at_start if self._is_avi else float(seconds[0]) * timeline.rate
        return replace(
            timeline,
            damaged=self._damaged(stamps, timeline, rate=timeline.rate),
            break_uncertainty=_AVI_REORDERING if self._is_avi and self._has_b_frames else 0,
            late_start=self._late_start(frames_before_first),
            may_start_late=self._first_decoding_stamp == 0,
            lost_at_start=lost_at_start,
            lost_at_end=self._lost_at_end(last_stamp=stamps[-1], rate=timeline.rate),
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

    def _lost_at_end(self, last_stamp: int, rate: float) -> int:
        """How many frames after the last one are in the file, or announced by its header."""
        packet_stamps = np.asarray(self._packet_stamps)
        undecoded = int(np.count_nonzero(packet_stamps > last_stamp))
        if not self._announced_seconds:
            return undecoded
        last_packet_seconds = packet_stamps.max() * self._seconds_per_unit
        # The last packet itself lasts for one frame.
        unread = (self._announced_seconds - last_packet_seconds) * rate - 1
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

    def _damaged(self, frame_stamps: Array, timeline: Timeline, rate: float) -> tuple[range, ...]:
        """Finds the frames that are predicted from a lost one, and silently decode wrong.

        A B-frame is predicted from a frame that is shown after it, so packets are stored in another
        order than they are shown. Here a frame is named by its type and its stamp, and P6 is lost:

            order of showing     I0  B1  B2  P3  B4  B5  P6  I7
            frame number         0   1   2   3   4   5       6

            order of decoding    I0  P3  B1  B2  P6  B4  B5  I7
            latest stamp so far  0   3   3   3   6   6   6   7
            next frame           1   4   4   4   6   6   6   7
                                             ^ the last packet before the loss

        A packet's next frame is the first that is shown after all that has been decoded so far. The
        damage begins at that of the last packet before the loss, and ends at a key frame. Above it
        is range(4, 6). A frame that was dropped before encoding leaves a gap, but damages nothing.
        """
        # An AVI does not store the order of showing, without which a reference cannot be told.
        if self._is_avi or not timeline.breaks:
            return ()
        packet_stamps = np.asarray(self._packet_stamps)
        latest_stamps = np.maximum.accumulate(packet_stamps)
        next_frames = self._passed_over + np.searchsorted(frame_stamps, latest_stamps, side="right")

        # A packet that is shown before an earlier one is a B-frame. Any other is a reference.
        is_reference = packet_stamps == latest_stamps
        gave_no_frame = ~np.isin(packet_stamps, frame_stamps) & (packet_stamps > frame_stamps[0])
        is_lost = is_reference & gave_no_frame
        starts = next_frames[:-1][is_lost[1:]].tolist()

        # A packet that is not in the file at all leaves a pause in the times of decoding. That of
        # a reference comes earlier than its gap, as it is decoded ahead of its B-frames.
        if len(self._decoding_stamps) == len(packet_stamps):
            is_pause = np.diff(self._decoding_stamps) * self._seconds_per_unit * rate > _PAUSE
            gaps = np.array([break_.frame for break_ in timeline.breaks])
            for next_frame in next_frames[:-1][is_pause].tolist():
                nearby_gaps = gaps[np.abs(gaps - next_frame) <= _MOST_B_FRAMES]
                if len(nearby_gaps) and nearby_gaps[0] > next_frame:
                    starts.append(next_frame)

        is_key_frame = np.isin(frame_stamps, self._key_frame_stamps)
        key_frames = self._passed_over + np.flatnonzero(is_key_frame)
        damaged = (
            range(start, key_frames[key_frames >= start].min(initial=timeline.count))
            for start in sorted(starts)
        )
        return tuple(filter(None, damaged))


def _decoding_stamps_of(packets_or_frames: Iterable[Any]) -> list[int]:
    return [stamp for item in packets_or_frames if (stamp := item.dts) is not None]


def _whole_frames(frames: float) -> int:
    """Rounds a stretch of time down to whole frames, with an allowance for jitter."""
    return max(int(frames + _JITTER), 0)
