"""The lock that allows one conversion at a time in a folder.

The operating system drops the lock when its process dies, so a killed run blocks nobody. Beside the
lock lies a random token, by which a worker on any machine can tell that the run is still on.
"""

import socket
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from demoprep.errors import DatasetError, DemoprepError
from demoprep.store.files import LOCK, WORK

_TOKEN = ".demoprep.token.lock"
_WAIT_SECONDS = 0.2  # A command that was killed just now may hold its lock for a moment.


@dataclass(frozen=True)
class Claim:
    """A running conversion's hold on its folder, in a form that can be sent to a worker.

    Attributes:
        folder: The output folder.
        token: The text that the conversion wrote beside the lock. A dry run has none.
        sources: The paths that the conversion reads.
    """

    folder: Path
    token: str = ""
    sources: tuple[Path, ...] = ()

    @property
    def work(self) -> Path:
        """The folder for all that the conversion writes before its commit."""
        return self.folder / WORK

    @property
    def is_held(self) -> bool:
        """Whether no other conversion has taken the folder, as one can where there are no locks."""
        try:
            return (self.folder / _TOKEN).read_text() == self.token
        except OSError:
            return False

    def check(self) -> None:
        """Raise unless this process sees the sources, and the conversion still holds its folder."""
        for source in self.sources:
            if not source.exists():
                raise cannot_see(source)
        if self.token and not self.is_held:
            raise cannot_see(self.folder)


def cannot_see(what: object) -> DemoprepError:
    """Return the error for a worker whose view of a file is not that of the command."""
    return DemoprepError(
        f"the worker on {socket.gethostname()} cannot see {what} as this command does; every "
        "worker needs the sources and OUT at the same paths on a shared file system, unchanged "
        "while it runs"
    )


@contextmanager
def claimed(folder: Path) -> Iterator[Claim]:
    """Make the folder and lock it. Folders that were made here and stay empty are removed again."""
    import filelock  # It is slow to import, and workers do not need it.

    new_folders = [path for path in (folder, *folder.parents) if not path.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / LOCK, fallback_to_soft=False)
    try:
        lock.acquire(timeout=_WAIT_SECONDS)
    except filelock.Timeout:
        raise DatasetError(
            f"another conversion is running in {folder}; wait for it, or choose another folder"
        ) from None
    except OSError:
        pass  # Some file systems have no locks. The new token stops an older run at its next check.

    claim = Claim(folder, token=uuid.uuid4().hex)
    try:
        (folder / _TOKEN).write_text(claim.token)
        yield claim
    finally:
        with suppress(OSError):
            if lock.is_locked or claim.is_held:
                (folder / _TOKEN).unlink(missing_ok=True)
                (folder / LOCK).unlink()  # Windows refuses this, and the release removes it there.
        lock.release()
        with suppress(OSError):
            for path in new_folders:
                path.rmdir()
