"""A file's bytes, in a folder or inside an archive. Nothing is ever unpacked to disk."""

import errno
import io
import lzma
import os
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from demoprep.base.hashing import content_hash
from demoprep.errors import DemoprepError, TrajectoryError

# The remedy that ends every message about a damaged recording.
DOWNLOAD_AGAIN = "download it again"
# Of several videos with one stem, the one whose suffix comes first here is used.
VIDEO_SUFFIXES = (".mp4", ".mkv", ".avi", ".mov", ".webm")
# The digest of every file that cannot be read.
UNREADABLE = "unreadable"
# What reading a damaged file or archive can raise.
READ_ERRORS = (OSError, EOFError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, struct.error)

# Too many open files in the process, too many in the system, and too little memory.
_RESOURCE_ERRNOS = (errno.EMFILE, errno.ENFILE, errno.ENOMEM)
# A clone made without Git LFS has a short text that begins like this in place of each large file.
_LFS_POINTER_START = b"version https://git-lfs"
# A zip member is read in pieces of this size, so that it is never in memory all at once.
_READ_BYTES = 1 << 20

# In a zip archive, each member's data follows its local header:
#
#     | signature | not needed | name length | extra length | name | extra | data
#       4 bytes     22 bytes     2 bytes       2 bytes
_ZIP_HEADER = struct.Struct("<4s22xHH")
_ZIP_SIGNATURE = b"PK\x03\x04"
_ZIP_ENCRYPTED_FLAG = 1
_ZIP_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)


class MissingFileError(TrajectoryError):
    """One of a recording's files is not there."""


def check_resources(error: Exception) -> None:
    """Raises DemoprepError if `error` says that the machine is out of open files or memory.

    That is no fault of the file, so it must stop the run and not get the recording skipped.
    """
    code = getattr(error, "errno", None)
    if code in _RESOURCE_ERRNOS:
        raise DemoprepError(
            f"a recording cannot be opened: {os.strerror(code)}; raise the limit (see ulimit), or "
            "use fewer jobs or batch rows"
        ) from None


@dataclass(frozen=True)
class Blob:
    """Says where one file's bytes lie. It holds nothing open, so it can be sent to a worker."""

    name: str
    """What messages call the file."""
    path: Path | None = None
    """The file itself, or the archive that holds it. It is None if the file is missing."""
    span: tuple[int, int] | None = None
    """For a member of a tar archive, its offset and its size in bytes."""
    member: zipfile.ZipInfo | None = None
    """For a member of a zip archive, its entry in the archive's directory."""

    def size(self) -> int:
        """The file's size in bytes, uncompressed. It is 0 if the file cannot be found."""
        if self.member:
            return self.member.file_size
        if self.span:
            _, size = self.span
            return size
        try:
            return self.path.stat().st_size if self.path else 0
        except OSError:
            return 0

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """Opens the bytes as a seekable file.

        Raises:
            TrajectoryError: The file is missing, empty or a Git LFS pointer. A read error inside
                the `with` block becomes one too, with the file's name.
        """
        if self.path is None or not self.path.is_file():
            raise MissingFileError(f"{self.name} is missing; {DOWNLOAD_AGAIN}")
        try:
            with self.path.open("rb") as on_disk:
                file = self._open_within(on_disk)
                self._check_has_content(file)
                yield file
        except PermissionError:
            raise TrajectoryError(f"{self.name} may not be read; mend its permissions") from None
        except READ_ERRORS as error:
            check_resources(error)
            cause = str(error) or "it ends too early"
            raise TrajectoryError(
                f"{self.name} is damaged or cut short ({cause}); {DOWNLOAD_AGAIN}"
            ) from None

    def digest(self) -> str:
        """A hash of the file's bytes, or `UNREADABLE`."""
        try:
            with self.open() as file:
                return content_hash(file)
        except TrajectoryError:
            return UNREADABLE

    def verify_checksum(self) -> None:
        """Raises TrajectoryError if this is a zip member that fails its checksum."""
        if self.member is None:
            return
        # `zipfile` tests the checksum when a member has been read to its end.
        with self.open() as file:
            while file.read(_READ_BYTES):
                pass

    def _check_has_content(self, file: IO[bytes]) -> None:
        """Refuses an empty file and a Git LFS pointer, and rewinds any other."""
        first_bytes = file.read(len(_LFS_POINTER_START))
        if not first_bytes:
            raise TrajectoryError(f"{self.name} is empty; {DOWNLOAD_AGAIN}")
        if first_bytes == _LFS_POINTER_START:
            raise TrajectoryError(
                f"{self.name} is a Git LFS pointer and not the file; run `git lfs pull`"
            )
        file.seek(0)

    def _open_within(self, on_disk: IO[bytes]) -> IO[bytes]:
        """This blob's own bytes, given the open file at `path`."""
        if self.span:
            offset, size = self.span
            if offset + size > on_disk.seek(0, io.SEEK_END):
                raise EOFError("the archive ends inside it")
            return io.BufferedReader(_ByteRange(on_disk, offset=offset, size=size))
        if self.member:
            return _open_zip_member(on_disk, self.member, name=self.name)
        return on_disk


def _open_zip_member(archive: IO[bytes], member: zipfile.ZipInfo, name: str) -> IO[bytes]:
    """Goes to the member directly. `ZipFile` would read the archive's whole directory each time."""
    is_encrypted = member.flag_bits & _ZIP_ENCRYPTED_FLAG
    if is_encrypted or member.compress_type not in _ZIP_METHODS:
        raise TrajectoryError(
            f"{name} is encrypted or packed in a way that cannot be read in place; "
            "unpack the archive first"
        )
    archive.seek(member.header_offset)
    signature, name_length, extra_length = _ZIP_HEADER.unpack(archive.read(_ZIP_HEADER.size))
    if signature != _ZIP_SIGNATURE:
        raise zipfile.BadZipFile("its header in the archive is damaged")
    data_offset = archive.seek(name_length + extra_length, io.SEEK_CUR)

    data = archive
    if member.compress_type == zipfile.ZIP_STORED:
        data = io.BufferedReader(_ByteRange(archive, offset=data_offset, size=member.compress_size))
    reader: Any = zipfile.ZipExtFile(data, "r", member)
    # It seeks forward by reading, 16 MB at a time unless it is told otherwise.
    reader.MAX_SEEK_READ = _READ_BYTES
    file: IO[bytes] = reader
    return file


class _ByteRange(io.RawIOBase):
    """Presents `size` bytes of an open file, from `offset` on, as a read-only file of their own."""

    def __init__(self, file: IO[bytes], offset: int, size: int) -> None:
        self._file = file
        self._offset = offset
        self._size = size
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if whence == io.SEEK_CUR:
            offset += self._position
        elif whence == io.SEEK_END:
            offset += self._size
        self._position = max(offset, 0)
        return self._position

    def readinto(self, buffer: Any) -> int:
        remaining = max(self._size - self._position, 0)
        self._file.seek(self._offset + self._position)
        data = self._file.read(min(len(buffer), remaining))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)
