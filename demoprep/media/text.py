"""Reads and hashes a file of JSON, whatever its encoding, byte-order mark and line ends."""

import json
from typing import Any

from xxhash import xxh3_128

from demoprep.base.encodings import decode_text, open_text
from demoprep.errors import TrajectoryError
from demoprep.media.blobs import DOWNLOAD_AGAIN, Blob

_BLOCK_CHARACTERS = 1 << 16


def read_json_object(file: Blob) -> dict[str, Any]:
    """Return the object that a file holds, or raise `TrajectoryError`."""
    with file.open() as stream:
        data = stream.read(file.size())
    try:
        table = json.loads(decode_text(data), strict=False)
        if not isinstance(table, dict):
            raise ValueError("it holds no object")
    except (ValueError, RecursionError) as error:
        raise TrajectoryError(
            f"{file.name} is not valid JSON ({error}); {DOWNLOAD_AGAIN}"
        ) from None
    return table


def text_digest(file: Blob) -> str:
    """Return the `Blob.digest` that the file would have if saved as UTF-8 with line feeds."""
    own, _ = _digests(file)
    return own


def earlier_digests(file: Blob) -> list[str]:
    """Return the other digests under which a dataset may know this text.

    Older datasets hold that of its bytes. And an editor may since have ended its last line.
    """
    own, other_ending = _digests(file)
    return [other for other in (file.digest(), other_ending) if other != own]


def _digests(file: Blob) -> tuple[str, str]:
    """Hash the text as it is, and with its last line feed added or taken away."""
    hasher = xxh3_128()
    last_block = ""
    try:
        with file.open() as stream, open_text(stream) as text:
            while block := text.read(_BLOCK_CHARACTERS):
                hasher.update(last_block.encode())
                last_block = block
    except TrajectoryError:
        return file.digest(), file.digest()
    hasher.update(last_block.removesuffix("\n").encode())
    unended = hasher.hexdigest()
    hasher.update(b"\n")
    ended = hasher.hexdigest()
    return (ended, unended) if last_block.endswith("\n") else (unended, ended)
