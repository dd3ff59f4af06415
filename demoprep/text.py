"""Text as people save it and as they read it."""

import codecs
import hashlib
import json
import re

from demoprep.errors import UsageError

_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}
_UNITS |= {"ki": 2**10, "mi": 2**20, "gi": 2**30, "ti": 2**40}


def wide_encoding(start: bytes) -> str | None:
    """The encoding of a file that Windows saved as "Unicode", from its first bytes."""
    return "utf-16" if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else None


def decode_text(data: bytes) -> str:
    """UTF-8 with or without a byte-order mark, UTF-16 with one, or else Windows-1252."""
    try:
        text = data.decode(wide_encoding(data) or "utf-8-sig")
    except UnicodeDecodeError:
        text = data.removeprefix(codecs.BOM_UTF8).decode("cp1252", errors="replace")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def parse_size(size: int | str) -> int:
    """Bytes from a number, or from text such as `256MB` or `1.5 GiB`."""
    match = re.fullmatch(r"(\d{1,18}(?:\.\d+)?)\s*((?:[kmgt]i?)?)b?", str(size).strip().lower())
    count = int(float(match[1]) * _UNITS[match[2]]) if match else 0
    if count < 1:
        raise UsageError(f"{size!r} is not a size; write it like 256MB or 1GB")
    return count


def format_size(count: float) -> str:
    for unit in "TGMk":
        if count >= _UNITS[unit.lower()]:
            return f"{count / _UNITS[unit.lower()]:.1f} {unit}B"
    return f"{count:.0f} bytes"


def counted(count: int, noun: str) -> str:
    """`1 shard`, `1,200 shards`."""
    plural = noun[:-1] + "ies" if noun.endswith("y") else noun + "s"
    return f"{count:,} {noun if count == 1 else plural}"


def digest(value: object) -> str:
    """SHA-256 of a JSON value, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def printable(text: str) -> str:
    """Names come from files, so they must not steer the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)
