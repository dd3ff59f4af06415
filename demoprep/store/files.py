"""The names in a dataset's folder, and writes that survive a crash.

They survive a power cut only as far as `fsync` reaches. On macOS it hands the bytes to the drive,
which may still lose or reorder them in its own cache.
"""

import errno
import os
import re
import shutil
import uuid
from pathlib import Path

MANIFEST = "manifest.json"
LOCK = ".demoprep.lock"
STAMPS = ".demoprep.stamps"
WORK = ".demoprep.work"
"""The folder in which new shards wait until the manifest names them."""
SHARD_FILE = re.compile(r"shard-(\d{5,})\.h5")

REPAIR = (
    "run the same `demoprep convert` command again to repair it, with --append if the dataset "
    "has grown"
)
"""The advice that ends a message about a damaged file."""
REPLACED = "has been converted anew since it was opened; open it again"
"""What a message says of a folder whose dataset is no longer the one that is being read."""

# How file systems say that they do not flush folders. Any other error may mean lost data.
_FLUSH_REFUSALS = (
    errno.EACCES,
    errno.EBADF,
    errno.EINVAL,
    errno.EISDIR,
    errno.ENOSYS,
    errno.ENOTSUP,
    errno.EOPNOTSUPP,
    errno.EPERM,
)


def shard_name(number: int) -> str:
    return f"shard-{number:05d}.h5"


def shard_number(name: str) -> int:
    match = SHARD_FILE.fullmatch(name)
    assert match
    return int(match[1])


def staged_path(folder: Path, xxh128: str) -> Path:
    """Return where the shard with this hash waits for its name. A reader looks there first."""
    return folder / WORK / f"{xxh128}.h5"


def publish(temporary: Path, final: Path) -> None:
    """Flush a file and then rename it, so that it is complete or absent under the new name."""
    flush_file(temporary)
    os.replace(temporary, final)
    flush_folder(final.parent)


def replace_file(path: Path, data: bytes) -> None:
    """Write a file that the user named. A failure leaves the old file, and no temporary one."""
    if path.exists() and not path.is_file():
        path.write_bytes(data)  # A rename would replace a pipe or a device with a plain file.
        return
    path = Path(os.path.realpath(path))  # It would replace a link too, so follow that first.
    temporary = path.with_name(f".demoprep.{uuid.uuid4().hex[:8]}.tmp")
    try:
        temporary.write_bytes(data)
        if path.exists():
            shutil.copymode(path, temporary)
        publish(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)


def flush_file(path: Path) -> None:
    """Hand a file's content to the drive."""
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def flush_folder(folder: Path) -> None:
    """Hand the folder's list of names to the drive, where the file system offers that."""
    if os.name != "posix":
        return
    try:
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        if error.errno not in _FLUSH_REFUSALS:
            raise
