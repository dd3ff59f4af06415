"""Tells a video's container by its bytes, and checks that the file is as long as it says.

A video that is cut short often decodes without a complaint, so it has to be measured. Each known
container is a row of parts, and each part's header gives its length. In a file that is cut short,
one of them ends beyond the end of the file:

    | header, data | header, data | header, data . . . . . . |
                                              ^ the file ends here
"""

import struct
from collections.abc import Iterator
from itertools import islice
from typing import IO

from demoprep.errors import TrajectoryError
from demoprep.media.blobs import DOWNLOAD_AGAIN, Blob

# These are FFmpeg's names. MOV is read as MP4, and WebM as Matroska.
MP4 = "mp4"
MATROSKA = "matroska"
AVI = "avi"
KNOWN = (MP4, MATROSKA, AVI)

# This bounds the time spent on a damaged file that seems to consist of countless tiny parts.
_MOST_PARTS = 100_000
# No part of any of these containers has a longer header.
_HEADER_BYTES = 16

# An MP4 box begins with its length and its type. The 64-bit length follows only in a long box.
_MP4_BOX_HEADER = struct.Struct(">I4sQ")
_MP4_LONG_BOX = 1  # stands in place of the length
_MP4_SHORTEST_BOX = 8
_MP4_FIRST_BOXES = (b"ftyp", b"moov", b"mdat", b"free", b"wide", b"skip")
_MP4_NEEDED_BOXES = (b"mdat", b"moov", b"moof")

# An AVI chunk begins with its type and the length of its data.
_AVI_CHUNK_HEADER = struct.Struct("<4sI")
_AVI_UNKNOWN_LENGTHS = (0, 0xFFFFFFFF)

# A Matroska element begins with its id and the length of its data, both of variable width.
_MATROSKA_HEADER = b"\x1a\x45\xdf\xa3"
_MATROSKA_SEGMENT = b"\x18\x53\x80\x67"
_MATROSKA_CLUSTER = b"\x1f\x43\xb6\x75"
_MATROSKA_WIDEST_ID = 4
_MATROSKA_WIDEST_LENGTH = 8


def format_of(file: IO[bytes]) -> str | None:
    """The container of the open `file`, or None for one that is not known here."""
    header = _read_header(file, 0)
    if header[4:8] in _MP4_FIRST_BOXES:
        return MP4
    if header.startswith(_MATROSKA_HEADER):
        return MATROSKA
    if header.startswith(b"RIFF") and header[8:12] == b"AVI ":
        return AVI
    return None


def check_length(video: Blob, file: IO[bytes]) -> None:
    """Raises TrajectoryError if the open `file` is in a known container, and is cut short."""
    container = format_of(file)
    if container is None:
        return
    size = video.size()
    part_ends = {MP4: _mp4_ends, MATROSKA: _matroska_ends, AVI: _avi_ends}[container](file, size)
    for end in islice(part_ends, _MOST_PARTS):
        if end > size:
            raise TrajectoryError(
                f"{video.name} has {size:,} bytes but its header says {end:,}; "
                f"the file is cut short, {DOWNLOAD_AGAIN}"
            )


def _mp4_ends(file: IO[bytes], size: int) -> Iterator[int]:
    """Yields the offset at which each box ends, or 0 for a box that the video can do without."""
    offset = 0
    while offset < size:
        length, box_type, long_length = _MP4_BOX_HEADER.unpack(_read_header(file, offset))
        if length == _MP4_LONG_BOX:
            length = long_length
        offset += length
        yield offset if box_type in _MP4_NEEDED_BOXES else 0
        if length < _MP4_SHORTEST_BOX:
            # A length of 0 means "to the end of the file", and the others this small are invalid.
            return


def _avi_ends(file: IO[bytes], size: int) -> Iterator[int]:
    """Yields the offset at which each RIFF chunk ends. A file has one for each gigabyte or so."""
    offset = 0
    while offset < size:
        chunk_type, length = _AVI_CHUNK_HEADER.unpack_from(_read_header(file, offset))
        if chunk_type != b"RIFF" or length in _AVI_UNKNOWN_LENGTHS:
            return
        offset += _AVI_CHUNK_HEADER.size + length
        yield offset
        # A chunk of odd length is followed by a byte of padding.
        offset += length % 2


def _matroska_ends(file: IO[bytes], size: int) -> Iterator[int]:
    """Yields the offset at which each element ends, up to the segment, which holds the video.

    In a file that was streamed, the segment and its clusters have no length. The walk then goes
    into them, and yields the end of each element inside.
    """
    offset = 0
    while offset < size:
        header = _read_header(file, offset)
        id_width = _ebml_width(header[0])
        if id_width > _MATROSKA_WIDEST_ID:
            return
        length_width = _ebml_width(header[id_width])
        if length_width > _MATROSKA_WIDEST_LENGTH:
            return
        header_width = id_width + length_width
        element_id = header[:id_width]
        length = _ebml_length(header[id_width:header_width])

        offset += header_width
        if length is not None:
            offset += length
            yield offset
            if element_id == _MATROSKA_SEGMENT:
                return
        elif element_id not in (_MATROSKA_SEGMENT, _MATROSKA_CLUSTER):
            return


def _ebml_width(first_byte: int) -> int:
    """How many bytes a Matroska number takes, which is one more than its leading zero bits.

    The first set bit only marks the width, so each byte adds seven bits to the value:

        1xxxxxxx                    1 byte
        01xxxxxx xxxxxxxx           2 bytes
        001xxxxx xxxxxxxx xxxxxxxx  3 bytes
    """
    leading_zeros = 8 - first_byte.bit_length()
    return leading_zeros + 1


def _ebml_length(encoded: bytes) -> int | None:
    """The value of a Matroska length, or None if all its bits are set, which means "unknown"."""
    value_bits = 7 * len(encoded)
    all_set = (1 << value_bits) - 1
    length = int.from_bytes(encoded) & all_set
    return None if length == all_set else length


def _read_header(file: IO[bytes], offset: int) -> bytes:
    """The bytes at `offset`, padded with zeros if the file ends within a header's length."""
    file.seek(offset)
    return file.read(_HEADER_BYTES).ljust(_HEADER_BYTES, b"\0")
