"""The hidden folder inside OUT where a generator's trajectories wait for the second pass.

It is made only when the first of them comes, under the lock of OUT. A trajectory's file goes as
soon as its shard is written, and the folder when the run ends. What a killed run has left is
removed by the next run.
"""

import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from demoprep.errors import writing
from demoprep.media.blobs import Blob
from demoprep.sources.own import OwnRecording
from demoprep.sources.recording import Recording

_WAITING = ".demoprep.waiting"


@contextmanager
def waiting_folder(out: Path) -> Iterator[Callable[[], Path]]:
    """Give a function that makes and returns the folder, in an OUT that is locked."""
    folder = out / _WAITING

    def made() -> Path:
        with writing(out):
            folder.mkdir(exist_ok=True)
        return folder

    shutil.rmtree(folder, ignore_errors=True)
    try:
        yield made
    finally:
        shutil.rmtree(folder, ignore_errors=True)  # What another program holds goes next time.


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
