"""The JSON files of a dataset's folder: the manifest, and the records in the work folder.

Every one of them starts with the format's mark and version, and ends with a checksum:

    {"format": "demoprep",
    "format_version": 3,
    ...
    "checksum": "..."}
"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import msgspec

from demoprep.base.encodings import decode_text
from demoprep.base.hashing import digest
from demoprep.errors import DatasetError
from demoprep.store.catalogue import Table
from demoprep.store.files import REPAIR

T = TypeVar("T")

NEWEST_FORMAT = 3
"""The version of every new dataset and every new shard."""

_MARK = b'"format": "demoprep"'
_MARK_WITHIN_BYTES = 200  # The mark is the first key, but an editor may have indented it.


class NewerFormatError(DatasetError):
    """A later release wrote the file. It is not damaged, so it must not be repaired."""


def table_text(table: Table) -> str:
    """Return a table as the text of a file, with the mark and a checksum."""
    marked = {"format": "demoprep", "format_version": NEWEST_FORMAT, **table}
    signed = {**marked, "checksum": digest(marked)}
    entries = [_entry(key, value) for key, value in signed.items()]
    return "{" + ",\n".join(entries) + "}\n"


def _entry(key: str, value: object) -> str:
    """One key and its value as JSON. A list gets a line for each item, so that grep can be used."""
    if value and isinstance(value, list):
        items = ",\n  ".join(map(json.dumps, value))
        return f'"{key}": [\n  {items}\n]'
    return f'"{key}": {json.dumps(value)}'


def read_table(path: Path) -> tuple[int, Table]:
    """Check a file of `table_text`, and return its version and its table."""
    try:
        table = json.loads(decode_text(path.read_bytes()))
    except OSError as error:
        raise DatasetError(f"{path} cannot be read: {error.strerror}") from None
    except (ValueError, RecursionError):
        raise _damaged(path) from None
    if not isinstance(table, dict):
        raise _damaged(path)

    # The version comes first, because a later one may compute its checksum in another way.
    version = table.get("format_version")
    if isinstance(version, int) and version > NEWEST_FORMAT:
        raise NewerFormatError(
            f"{path} has format version {version}, and this demoprep reads up to "
            f"{NEWEST_FORMAT}; upgrade to a newer demoprep"
        )
    checksum = table.pop("checksum", None)
    if version is None or checksum != digest(table):
        raise _damaged(path)
    table.pop("format", None)
    del table["format_version"]
    return version, table


def read_as(path: Path, parse: Callable[[int, Table], T]) -> T:
    """Return `parse(version, table)`. A key that is missing or unknown raises `DatasetError`."""
    version, table = read_table(path)
    try:
        return parse(version, table)
    except (AttributeError, KeyError, TypeError, msgspec.ValidationError) as error:
        raise DatasetError(
            f"{path} is not laid out as this demoprep writes it ({error}); convert its "
            "recordings again with --overwrite"
        ) from None


def has_mark(path: Path) -> bool:
    """Whether this is one of demoprep's JSON files, even if the rest of it is damaged."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return _MARK in file.read(_MARK_WITHIN_BYTES)


def _damaged(path: Path) -> DatasetError:
    return DatasetError(f"{path} is damaged, edited or not demoprep's; restore it, or {REPAIR}")
