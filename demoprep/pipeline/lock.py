"""The lock that allows one conversion at a time in a folder.

The operating system drops the lock when its process dies, so a killed run blocks nobody. The lock
file also holds a random token, by which a worker on any machine can tell that the run is still on.
"""

import errno
import os
import socket
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from demoprep.errors import DatasetError, DemoprepError
from demoprep.pipeline.main_guard import refuse_script_rerun
from demoprep.store.files import LOCK, WORK

if sys.platform == "win32":
    import msvcrt
else:
    import fcntl

# The workers of a killed command hold its lock for a moment, so a new command waits this long.
_WAIT_SECONDS = 1.0
_RETRY_SECONDS = 0.05
# Nobody else can read a byte that Windows has locked, so that byte lies well past the token.
_WINDOWS_LOCKED_BYTE = 1024
# How a system says that another process has the lock. Any other error means that the file system
# has no locks, as some on clusters do not.
_WOULD_BLOCK = (errno.EACCES, errno.EDEADLK) if sys.platform == "win32" else (errno.EWOULDBLOCK,)


@dataclass(frozen=True)
class Claim:
    """A running conversion's hold on its folder, in a form that can be sent to a worker.

    Attributes:
        folder: The output folder.
        token: The text that the conversion wrote into the lock file.
        sources: The paths that the conversion reads.
    """

    folder: Path
    token: str
    sources: tuple[Path, ...]

    @property
    def work(self) -> Path:
        """The folder for all that the conversion writes before its commit."""
        return self.folder / WORK

    @property
    def is_held(self) -> bool:
        """Whether no other conversion has taken the folder, as one can where there are no locks."""
        try:
            return (self.folder / LOCK).read_text() == self.token
        except OSError:
            return False

    def check(self) -> None:
        """Raise unless this process sees the sources, and the conversion still holds its folder."""
        for source in self.sources:
            if not source.exists():
                raise cannot_see(source)
        if not self.is_held:
            raise cannot_see(self.folder)


def cannot_see(what: object) -> DemoprepError:
    """Return the error for a worker whose view of a file is not that of the command."""
    return DemoprepError(
        f"the worker on {socket.gethostname()} cannot see {what} as this command does; every "
        "worker needs the sources and OUT at the same paths on a shared file system, unchanged "
        "while it runs"
    )


@contextmanager
def claimed(folder: Path, sources: tuple[Path, ...]) -> Iterator[Claim]:
    """Make the folder and lock it. Folders that were made here and stay empty are removed again."""
    new_folders = [path for path in (folder, *folder.parents) if not path.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    lock_file = folder / LOCK
    descriptor = _acquire(lock_file)
    claim = Claim(folder=folder, token=uuid.uuid4().hex, sources=sources)
    try:
        os.write(descriptor, claim.token.encode())
        os.fsync(descriptor)
        yield claim
    finally:
        with suppress(OSError):
            lock_file.unlink()
        os.close(descriptor)
        with suppress(OSError):
            if sys.platform == "win32":  # The file could not be removed while it was open.
                lock_file.unlink()
            for path in new_folders:
                path.rmdir()


def _acquire(path: Path) -> int:
    """Open and lock the lock file, and return its descriptor."""
    deadline = time.monotonic() + _WAIT_SECONDS
    while time.monotonic() < deadline:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
        # A holder removes the file before it lets go, and a lock on a removed file stops nobody.
        if _try_lock(descriptor) and _is_file_at(descriptor, path):
            return descriptor
        os.close(descriptor)
        time.sleep(_RETRY_SECONDS)
    refuse_script_rerun(path.parent)
    raise DatasetError(
        f"another conversion is running in {path.parent}; wait for it, or choose another folder"
    )


def _is_file_at(descriptor: int, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(descriptor), path.stat())
    except FileNotFoundError:
        return False


def _try_lock(descriptor: int) -> bool:
    """Lock the file without waiting, and return whether the conversion may go on."""
    try:
        if sys.platform == "win32":
            os.lseek(descriptor, _WINDOWS_LOCKED_BYTE, os.SEEK_SET)
            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
            os.lseek(descriptor, 0, os.SEEK_SET)
        else:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        # Without locks, the new token still stops an older run at its next `Claim.check`.
        return error.errno not in _WOULD_BLOCK
    return True
