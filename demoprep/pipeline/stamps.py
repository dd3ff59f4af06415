"""The digests of recordings, remembered so that a daily append need not read every old video.

Only a hash of the whole video shows that a known recording has other content. A *stamp* stands for
the state of a recording's files: their paths, sizes, inodes, and times of modification and of
change. While its stamp is the same, a recording has the digests that it had. The hidden file that
holds them is no part of the dataset. Without it, every recording is hashed again.

Windows keeps no time of change. There, an edit that restores a file's size and time goes unnoticed.
"""

import os
import time
from contextlib import suppress
from pathlib import Path

from demoprep.base.hashing import digest
from demoprep.errors import DatasetError
from demoprep.media.blobs import Blob
from demoprep.sources.recording import Recording
from demoprep.store.catalogue import Table
from demoprep.store.files import STAMPS, WORK
from demoprep.store.json_file import NEWEST_FORMAT, read_as, write_table

# A file system keeps coarse times, to two seconds at worst. So a file that changed this recently
# could change again and keep its stamp.
_SETTLING_NANOSECONDS = 2_000_000_000
_STAMP_DIGITS = 32

Remembered = dict[str, list[str]]
"""By stamp, a recording's signature, and the digest of its video or "" if that was not needed."""


def read_stamps(folder: Path) -> Remembered:
    def parse(version: int, table: Table) -> Remembered:
        return dict(table["stamps"]) if version == NEWEST_FORMAT else {}

    try:
        return read_as(folder / STAMPS, parse)
    except DatasetError:
        return {}


def write_stamps(folder: Path, remembered: Remembered) -> None:
    """A failure costs only time, and the dataset is finished by now, so it is not reported."""
    with suppress(OSError):
        write_table(folder / STAMPS, {"stamps": remembered}, scratch=folder / WORK)


def stamp_of(recording: Recording) -> str:
    """Return the recording's stamp. It is empty if the recording has no files, or a recent one."""
    settled_before = time.time_ns() - _SETTLING_NANOSECONDS
    states: list[object] = []
    for file in recording.files():
        if file.path is None:
            states.append(None)
            continue
        try:
            status = file.path.stat()
        except OSError:
            return ""
        if max(status.st_mtime_ns, status.st_ctime_ns) > settled_before:
            return ""
        states.append(_state(file, status))
    return digest(states)[:_STAMP_DIGITS] if states else ""


def _state(file: Blob, status: os.stat_result) -> list[object]:
    place_in_zip = file.member.header_offset if file.member else None
    return [
        str(file.path),
        file.span,
        place_in_zip,
        status.st_size,
        status.st_ino,
        status.st_mtime_ns,
        status.st_ctime_ns,
    ]
