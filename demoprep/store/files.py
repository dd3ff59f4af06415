"""The names in a dataset's folder, and writes that survive a crash."""

import os
import re
from pathlib import Path

from demoprep.hashing import content_hash

MANIFEST = "manifest.json"
UNFINISHED = "unfinished.json"
LOCK = ".demoprep.lock"
SHARD_FILE = re.compile(r"shard-\d{5,}\.(h5|json)")
TEMPORARY = re.compile(r"(shard-\d{5,}\.[\w.]+|manifest\.json|unfinished\.json)\.tmp")


def shard_name(number: int) -> str:
    return f"shard-{number:05d}.h5"


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return content_hash(file)


def publish(temporary: Path, final: Path) -> None:
    """Flush, rename, flush the folder: under its final name a file is whole or absent."""
    with temporary.open("rb+") as file:
        os.fsync(file.fileno())
    os.replace(temporary, final)
    flush_folder(final.parent)


def write_text(path: Path, text: str) -> None:
    temporary = path.with_name(f"{path.name}.tmp")
    temporary.write_text(text, encoding="utf-8")
    publish(temporary, path)


def flush_folder(folder: Path) -> None:
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
