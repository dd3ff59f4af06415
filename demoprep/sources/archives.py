"""Lists the files in a tar or zip archive, so that they can be read in place."""

import os
import posixpath
import tarfile
import zipfile
from pathlib import Path
from typing import IO

from demoprep.media.blobs import DOWNLOAD_AGAIN, READ_ERRORS, Blob
from demoprep.store.catalogue import Skipped

_COMPRESSED_TAR_SUFFIXES = (".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".tar.zst")
_ARCHIVE_SUFFIXES = (".tar", ".zip", *_COMPRESSED_TAR_SUFFIXES)
_GZIP_MAGIC = b"\x1f\x8b"
_LISTING_ERRORS = (*READ_ERRORS, tarfile.TarError, ValueError, NotImplementedError)


def is_archive(name: str) -> bool:
    """Return whether this is an archive's name. Compressed tars count, so that they get named."""
    return name.lower().endswith(_ARCHIVE_SUFFIXES)


def why_unseekable(path: Path) -> str | None:
    """Say why a compressed tar cannot be read in place. For any other file, return None."""
    is_compressed = path.name.lower().endswith(_COMPRESSED_TAR_SUFFIXES)
    if path.suffix.lower() == ".tar" and os.access(path, os.R_OK):
        with path.open("rb") as file:
            is_compressed = file.read(len(_GZIP_MAGIC)) == _GZIP_MAGIC
    if not is_compressed:
        return None
    return f"a compressed tar cannot be read in place; unpack it first with: tar -xf '{path.name}'"


def list_archive(path: Path, skipped: list[Skipped]) -> dict[str, Blob]:
    """Return an archive's files by their paths. Of two with one path the last counts.

    A damaged archive is added to `skipped`, and still gives the files before its fault.
    """
    if path.is_file() and (reason := why_unseekable(path)):
        skipped.append(Skipped(path.name, reason))
        return {}

    # The listers fill this in place, so that it outlives an error.
    members: dict[str, Blob] = {}
    try:
        if not path.is_file():
            raise FileNotFoundError("it is a link to nothing")
        if path.suffix.lower() == ".zip":
            _list_zip(path, members)
        else:
            _list_tar(path, members)
    except _LISTING_ERRORS as error:
        cause = str(error).partition("\n")[0]
        loss = "what follows the fault is missing" if members else "nothing in it can be read"
        fault = f"the archive is cut short or damaged ({cause}), so {loss}; {DOWNLOAD_AGAIN}"
        skipped.append(Skipped(path.name, fault))
    return members


def _list_zip(path: Path, members: dict[str, Blob]) -> None:
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            name = member.filename.replace("\\", "/")  # Some Windows programs write backslashes.
            is_folder = name.endswith("/")
            if not is_folder:
                members[name] = Blob(posixpath.basename(name), path, member=member)


def _list_tar(path: Path, members: dict[str, Blob]) -> None:
    link_targets: dict[str, str] = {}
    with path.open("rb") as file, tarfile.open(fileobj=file, mode="r:") as archive:
        try:
            for member in archive:
                name = posixpath.normpath(member.name)
                if member.issparse():
                    raise tarfile.TarError("it has sparse members, which must be unpacked")
                if member.isfile():
                    span = (member.offset_data, member.size)
                    members[name] = Blob(posixpath.basename(name), path, span=span)
                elif member.islnk() or member.issym():
                    # A symbolic link starts from its own folder, and a hard link from the root.
                    start = posixpath.dirname(name) if member.issym() else ""
                    link_targets[name] = posixpath.normpath(posixpath.join(start, member.linkname))
        finally:
            # A link can come before its target, so links wait until the listing ends or fails.
            for name, target_name in link_targets.items():
                target = members.get(target_name, Blob("missing"))
                members[name] = Blob(posixpath.basename(name), target.path, span=target.span)
        _check_end_mark(file, archive.offset)


def _check_end_mark(file: IO[bytes], offset: int) -> None:
    """Raise unless the tar really ends at `offset`, where tarfile stopped.

    At a damaged header, a hole of zeros or a cut between two members, tarfile stops without an
    error. A true end is two blocks of zeros, padded with more zeros to a whole record.
    """
    shortest_end = 2 * tarfile.BLOCKSIZE
    too_long = 2 * tarfile.RECORDSIZE
    file.seek(offset)
    end = file.read(too_long)
    if any(end) or not shortest_end <= len(end) < too_long:
        raise tarfile.TarError("it does not end with its end mark")
