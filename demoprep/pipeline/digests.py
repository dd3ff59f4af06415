"""The digests by which recordings are recognised. Each is taken once, and only if it is needed.

Only a hash of the whole video shows that a known recording has other content. So that a daily
append need not read every old video, it remembers the digests under *stamps*. A stamp stands for
the paths, sizes, inodes, and times of modification and of change of a recording's files. The hidden
file that holds them is no part of the dataset. Without it, every recording is hashed again.

Windows keeps no time of change. There, an edit that restores a file's size and time goes unnoticed.
"""

import time
from collections.abc import Iterable
from contextlib import suppress
from operator import methodcaller
from pathlib import Path

from demoprep.base.hashing import digest
from demoprep.errors import DatasetError
from demoprep.pipeline.output.lock import cannot_see
from demoprep.pipeline.workers.workers import Workers
from demoprep.sources.recording import Recording
from demoprep.store.files import STAMPS
from demoprep.store.json_file import NEWEST_FORMAT, read_table, table_text

_SIGNATURES_PER_CALL = 8  # A signature is quick, so several go to a worker at a time.
# A file system keeps coarse times, to two seconds at worst. So a file that changed this recently
# could change again and keep its stamp.
_SETTLING_NANOSECONDS = 2_000_000_000
_STAMP_DIGITS = 32


class Digests:
    """The digests of a run's recordings. `take_*` gets many at once, on the workers."""

    def __init__(self, workers: Workers) -> None:
        self._workers = workers
        # These three go by the `id` of a recording.
        self._signatures: dict[int, str] = {}
        self._videos: dict[int, str] = {}
        self._stamps: dict[int, str] = {}
        # By stamp: a signature, and the digest of the video or "" if that was not needed.
        self._remembered: dict[str, list[str]] = {}

    def signature(self, recording: Recording) -> str:
        if id(recording) not in self._signatures:
            self._signatures[id(recording)] = recording.signature()
        return self._signatures[id(recording)]

    def video(self, recording: Recording) -> str:
        if id(recording) not in self._videos:
            self._videos[id(recording)] = recording.image_digest()
        return self._videos[id(recording)]

    def identity(self, recording: Recording) -> str:
        return recording.identity(self.signature(recording), self.video(recording))

    def has_identity(self, recording: Recording, identity: str) -> bool:
        """Whether this is the recording's identity, today or in an earlier release."""
        if self.identity(recording) == identity:
            return True
        video = self.video(recording)
        earlier = [recording.identity(one, video) for one in recording.earlier_signatures()]
        return identity in earlier

    def take_signatures(self, recordings: Iterable[Recording]) -> None:
        unread = [recording for recording in recordings if id(recording) not in self._signatures]
        with_sizes = [(recording, recording.size()) for recording in unread]
        signatures = self._workers.map(
            _signature, with_sizes, label="listing", chunk=_SIGNATURES_PER_CALL
        )
        self._signatures.update(zip(map(id, unread), signatures, strict=True))

    def take_videos(self, recordings: Iterable[Recording]) -> None:
        unread = [recording for recording in recordings if id(recording) not in self._videos]
        videos = self._workers.map(methodcaller("image_digest"), unread, label="checking videos")
        self._videos.update(zip(map(id, unread), videos, strict=True))

    def recall(self, folder: Path, recordings: Iterable[Recording]) -> None:
        """Take what the last append remembered. Call it first, so that no change is missed."""
        with suppress(DatasetError):
            version, table = read_table(folder / STAMPS)
            self._remembered = table["stamps"] if version == NEWEST_FORMAT else {}
        for recording in recordings:
            stamp = self._stamps[id(recording)] = _stamp_of(recording)
            if stamp in self._remembered:
                signature, video = self._remembered[stamp]
                self._signatures[id(recording)] = signature
                if video:
                    self._videos[id(recording)] = video

    def remember(self, folder: Path, *, most_others: int) -> None:
        """Save the digests of the recalled recordings, with some of the earlier ones."""
        current = {
            stamp: [self._signatures[key], self._videos.get(key, "")]
            for key, stamp in self._stamps.items()
            if stamp and key in self._signatures
        }
        if current:
            others = [item for item in self._remembered.items() if item[0] not in current]
            text = table_text({"stamps": current | dict(others[:most_others])})
            with suppress(OSError):  # A file that is lost or cut short costs only time.
                (folder / STAMPS).write_bytes(text.encode())


def _signature(with_size: tuple[Recording, int]) -> str:
    """Take a signature on a worker, which must see the file at the size that the command saw."""
    recording, expected_size = with_size
    if recording.size() != expected_size:
        raise cannot_see(recording.origin.name)
    return recording.signature()


def _stamp_of(recording: Recording) -> str:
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
        times = [status.st_mtime_ns, status.st_ctime_ns]
        if max(times) > settled_before:
            return ""
        place_in_zip = file.member.header_offset if file.member else None
        place = [str(file.path), file.span, place_in_zip]
        states.append([*place, status.st_size, status.st_ino, *times])
    return digest(states)[:_STAMP_DIGITS] if states else ""
