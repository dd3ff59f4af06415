"""Hashes what a file of JSON says, whatever its encoding, byte-order mark and line ends."""

import codecs
import io
import json
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, NamedTuple

from xxhash import xxh3_128

from demoprep.errors import TrajectoryError
from demoprep.media.blobs import Blob

_BLOCK_BYTES = 1 << 16
_ENCODING_SAMPLE_BYTES = 4  # JSON begins with ASCII, so these tell UTF-8, UTF-16 and UTF-32 apart.


class _Digests(NamedTuple):
    own: str
    other_ending: str
    """That of the text with a line feed added after its last line, or taken away there."""


def text_digest(file: Blob) -> str:
    """Returns the `Blob.digest` that the file would have if saved as UTF-8 with line feeds.

    Bytes that are not Unicode are read as Windows-1252. A broken file raises nothing.
    """
    return _digests_of(file).own


def earlier_digests(file: Blob) -> list[str]:
    """Returns the other digests under which a dataset may know this text.

    Older datasets hold that of its bytes. And an editor may since have ended its last line.
    """
    digests = _digests_of(file)
    return [other for other in (file.digest(), digests.other_ending) if other != digests.own]


def _digests_of(file: Blob) -> _Digests:
    try:
        with file.open() as stream:
            for blocks in (_plain_blocks, _unicode_blocks):
                with suppress(UnicodeError):
                    return _hashed(blocks(stream))
            # Five bytes are unassigned, and stay distinct this way.
            return _hashed(_decoded_blocks(stream, "cp1252", errors="backslashreplace"))
    except TrajectoryError:
        unreadable = file.digest()
        return _Digests(own=unreadable, other_ending=unreadable)


def _hashed(blocks: Iterator[bytes]) -> _Digests:
    hasher = xxh3_128()
    last = b""
    for block in filter(None, blocks):
        hasher.update(last)
        last = block
    hasher.update(last.removesuffix(b"\n"))
    unended = hasher.hexdigest()
    hasher.update(b"\n")
    ended = hasher.hexdigest()
    if last.endswith(b"\n"):
        return _Digests(own=ended, other_ending=unended)
    return _Digests(own=unended, other_ending=ended)


def _plain_blocks(stream: IO[bytes]) -> Iterator[bytes]:
    """Yields ASCII with line feeds as it is, which spares decoding the published files."""
    while block := stream.read(_BLOCK_BYTES):
        if not block.isascii() or b"\r" in block or b"\0" in block:
            raise UnicodeError
        yield block


def _unicode_blocks(stream: IO[bytes]) -> Iterator[bytes]:
    stream.seek(0)
    encoding = json.detect_encoding(stream.read(_ENCODING_SAMPLE_BYTES))
    return _decoded_blocks(stream, encoding, errors="strict")


def _decoded_blocks(stream: IO[bytes], encoding: str, errors: str) -> Iterator[bytes]:
    """Yields the whole text as UTF-8 with line feeds."""
    # UTF-8's mark stays in a file when an editor adds Windows-1252 to it.
    stream.seek(0)
    if stream.read(len(codecs.BOM_UTF8)) != codecs.BOM_UTF8:
        stream.seek(0)
    characters = codecs.getincrementaldecoder(encoding)(errors)
    decoder = io.IncrementalNewlineDecoder(characters, translate=True)
    while block := stream.read(_BLOCK_BYTES):
        yield decoder.decode(block).encode()
    yield decoder.decode(b"", final=True).encode()
