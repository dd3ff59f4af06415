"""What can be told from H.264 packets without decoding them, and which need no decoding."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import av

_HOLE = bytes(64)
_KIND = 31  # the low bits of a unit's first byte; the rest are 0 unless others refer to the unit
_SLICE, _IDR_SLICE = 1, 5
_MOST_HELD = 1000  # packets; encoders put a key frame every 250 by default


def has_hole(packet: Any) -> bool:
    """H.264 never holds a run of zeros, and a half-finished download does.

    The decoder often makes pictures of them without a complaint.
    """
    data = bytes(packet)
    return _HOLE[:4] in data[::16] and _HOLE in data.rstrip(b"\0")  # the first test is quicker


def is_shown(packet: Any) -> bool:
    """Clips that were cut by stream copy begin with packets that are never shown."""
    return bool(packet.size) and not packet.is_discard


def decode(stream: av.VideoStream, packet: Any) -> list[av.VideoFrame]:
    if packet.is_discard:  # of those, only the ones that later frames refer to are needed
        return _decode_without("NONREF", stream, packet)
    return stream.codec_context.decode(packet)


def pass_over(
    stream: av.VideoStream, packets: Iterator[Any], first: int, total: int
) -> tuple[int, Iterator[Any]]:
    """Leave out packets that no frame from `first` on needs: how many frames that is, and the rest.

    Packets stand for frames only if the video begins with an IDR frame, and its index agrees with
    `total`, a count from elsewhere. Otherwise nothing is left out. Other key frames than IDR
    frames are no place to start, because their neighbours may reach across them.
    """
    width = _length_width(stream)
    if not width or sum(not entry.is_discard for entry in stream.index_entries) != total:
        return 0, packets
    held: list[Any] = []
    seen = 0
    for packet in packets:
        if packet.is_keyframe and any(unit & _KIND == _IDR_SLICE for unit in _units(packet, width)):
            for unneeded in held:  # the decoder still reads their parameter sets
                _decode_without("ALL", stream, unneeded)
            held = []
        elif not held:
            return 0, chain([packet], packets)
        held.append(packet)
        seen += is_shown(packet)
        if seen > first or len(held) == _MOST_HELD:
            break
    needed = [packet for packet in held if not _is_disposable(packet, width, held[-1].dts)]
    return seen - sum(map(is_shown, needed)), chain(needed, packets)


def _decode_without(kind: Any, stream: av.VideoStream, packet: Any) -> list[av.VideoFrame]:
    context = stream.codec_context
    context.skip_frame = kind
    frames = context.decode(packet)
    context.skip_frame = "DEFAULT"
    return frames


def _is_disposable(packet: Any, width: int, now: int | None) -> bool:
    """Whether nothing refers to it, and it is shown before all that is decoded from `now` on."""
    if now is None or packet.pts is None or packet.pts >= now:
        return False
    units = _units(packet, width)
    return _SLICE in units and not any(unit & ~_KIND for unit in units)


def _length_width(stream: av.VideoStream) -> int:
    """In MP4, each unit of a packet follows its length, of this many bytes. 0 for other video."""
    header = stream.codec_context.extradata or b""
    is_known = stream.codec_context.name == "h264" and len(header) > 4 and header[0] == 1
    return (header[4] & 3) + 1 if is_known else 0


def _units(packet: Any, width: int) -> list[int]:
    """Each unit's first byte. Empty for a damaged packet, whose lengths do not add up."""
    data, at, units = bytes(packet), 0, []
    while at + width < len(data):
        units.append(data[at + width])
        at += width + int.from_bytes(data[at : at + width])
    return units if at == len(data) else []
