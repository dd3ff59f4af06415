"""The hidden folder inside OUT where a generator's trajectories wait for the second pass.

It is made only when the first of them comes, under the lock of OUT. A trajectory's file goes as
soon as its shard is written, and the folder when the run ends. What a killed run has left is
removed by the next run.
"""

import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Self

from demoprep.errors import writing
from demoprep.media.blobs import Blob
from demoprep.pipeline.lock import Claim, claimed
from demoprep.sources.own import OwnRecording
from demoprep.sources.recording import Recording

_WAITING = ".demoprep.waiting"


class WaitingRoom:
    """A context manager for the folder of one conversion.

    Attributes:
        claim: The hold on OUT, once the folder is made. The run then goes on under this claim.
    """

    def __init__(self) -> None:
        self.claim: Claim | None = None
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._cleanup.close()

    def folder_in(self, out: Path) -> Path:
        """Return the folder. The first call locks OUT, and makes the folder empty."""
        folder = out / _WAITING
        if self.claim is None:
            with writing(out):
                self.claim = self._cleanup.enter_context(claimed(out, sources=()))
                self._cleanup.callback(remove_waiting_folder, out)
                remove_waiting_folder(out)
                folder.mkdir(exist_ok=True)
        return folder


@contextmanager
def waiting_folder(out: Path) -> Iterator[Callable[[], Path]]:
    """Give a function that makes and returns the folder, in an OUT that is locked."""
    folder = out / _WAITING

    def made() -> Path:
        with writing(out):
            folder.mkdir(exist_ok=True)
        return folder

    remove_waiting_folder(out)
    try:
        yield made
    finally:
        remove_waiting_folder(out)


def remove_waiting_folder(out: Path) -> None:
    """Remove the folder from an OUT that is locked. What another program holds goes next time."""
    shutil.rmtree(out / _WAITING, ignore_errors=True)


def waiting_bytes(recordings: Iterable[Recording]) -> int:
    """Return the disk space that `release` would free."""
    return sum(Blob(path.name, path).size() for path in _files_of(recordings))


def release(recordings: Iterable[Recording]) -> None:
    """Remove the files of these recordings, whose shard is written."""
    for path in _files_of(recordings):
        with suppress(OSError):
            path.unlink()


def _files_of(recordings: Iterable[Recording]) -> list[Path]:
    return [
        recording.content
        for recording in recordings
        if isinstance(recording, OwnRecording) and isinstance(recording.content, Path)
    ]
