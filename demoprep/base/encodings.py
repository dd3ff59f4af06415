"""Bytes become text here, for recipes, metadata and logs alike."""

import codecs
import io
import json
from typing import IO, Any

from demoprep.errors import UsageError

NOT_TEXT = (
    "it is not text in UTF-8, UTF-16, UTF-32 or Windows-1252; "
    "check that it is the right file and is whole, and save it as UTF-8"
)
SUBSTITUTE = "\x1a"
"""What stands for a broken character of UTF-16 or UTF-32. It is no part of valid JSON or TOML."""

_STRAY_BYTES = "demoprep.stray_bytes"


def open_text(file: IO[bytes]) -> IO[str]:
    """Read a seekable file of JSON or TOML with no byte-order mark, and with `\\n` as line end."""
    # Both begin with ASCII, so four bytes tell UTF-8, UTF-16 and UTF-32 apart.
    encoding = json.detect_encoding(file.read(4))
    file.seek(0)
    return io.TextIOWrapper(file, encoding, errors=_STRAY_BYTES)


def decode_text(data: bytes) -> str:
    """Return the text of a whole file, or raise `UsageError` if it is no text."""
    text = open_text(io.BytesIO(data)).read()
    if "\0" in text:
        raise UsageError(NOT_TEXT)
    return text


def _read_stray_byte(error: Any) -> tuple[str, int]:
    """A byte that is no UTF-8 is Windows-1252, whose five gaps Windows itself reads as Latin-1."""
    if error.encoding != "utf-8":
        return SUBSTITUTE, error.end
    byte = error.object[error.start : error.start + 1]
    return byte.decode("cp1252", "ignore") or byte.decode("latin-1"), error.start + 1


codecs.register_error(_STRAY_BYTES, _read_stray_byte)
