"""Walks folders, archives and single files alike, so that a format need not tell them apart."""

import os
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from demoprep.errors import UsageError
from demoprep.media.blobs import Blob
from demoprep.sources.archives import is_archive, list_archive
from demoprep.sources.file_names import LOG_SUFFIX, is_litter, is_log, is_video, spellings, stem_of
from demoprep.store.catalogue import Skipped
from demoprep.store.files import LOCK


@dataclass(frozen=True, eq=False)
class Folder:
    """The files of one folder, which is on disk or inside an archive. It equals only itself."""

    source: Path
    """The source in which it was found."""
    path: tuple[str, ...]
    """The parts of the absolute path. An archive counts as a folder, without its suffix."""
    files: dict[str, Blob]
    """The files that no format has taken yet, by name."""
    is_leaf: bool = False
    """Whether the folder has no folders in it."""
    archive: Path | None = None
    """The archive that holds the folder, if one does."""

    def take(self, is_wanted: Callable[[str], bool]) -> dict[str, Blob]:
        """Return the files with wanted names. The formats that come later do not see them."""
        return {name: self.files.pop(name) for name in sorted(self.files) if is_wanted(name)}


def walk(source: Path, skipped: list[Skipped]) -> Iterator[Folder]:
    """Yield every folder of a source. What cannot be listed is added to `skipped`."""
    if source.is_dir():
        yield from _walk_folder(source, source, skipped, ancestors=frozenset())
    elif is_archive(source.name):
        yield from _walk_archive(source, source, skipped)
    else:
        files = {name: Blob(name, source.with_name(name)) for name in with_partners(source)}
        yield Folder(source, source.parent.parts, files)


def with_partners(file: Path) -> list[str]:
    """Return a file's name, and those of the files beside it that could be its partner.

    The partner of a log is a video with the same stem. That of any other file is a log.
    """
    try:
        names = os.listdir(file.parent)
    except OSError as error:
        raise UsageError(
            f"{file.parent} cannot be listed ({error.strerror}); mend its permissions"
        ) from None
    # Where the file system ignores letter case, a path need not be spelled as its file is.
    given = file.name if file.name in names else min(spellings([file.name], names), default="")
    namesakes = [name for name in names if stem_of(name).casefold() == file.stem.casefold()]
    is_alike, is_partner = (is_log, is_video) if is_log(given) else (is_video, is_log)
    partners = [name for name in namesakes if is_partner(name)]

    exact = [name for name in partners if stem_of(name) == stem_of(given)]
    # A stem in another letter case will do, unless that file has an exact partner of its own.
    taken_stems = {stem_of(name) for name in namesakes if is_alike(name)}
    free = [name for name in partners if stem_of(name) not in taken_stems]
    return [given or file.name, *(exact or free)]


def _walk_folder(
    source: Path, path: Path, skipped: list[Skipped], ancestors: frozenset[Path]
) -> Iterator[Folder]:
    """Links are followed. `ancestors` are the real paths above, and keep one from circling.

    A folder of plain files is only listed. Resolving it, and asking the disk about each file, would
    make a walk take about twice as long.
    """
    if ancestors and _is_download_cache(path):
        return
    try:
        with os.scandir(path) as entries:
            is_folder = {one.name: _is_folder(one) for one in entries if not is_litter(one.name)}
    except OSError as error:
        reason = f"it cannot be listed ({error.strerror}); mend its permissions"
        skipped.append(Skipped(path.name, reason))
        return
    if not is_folder and (path / LOCK).exists():  # A conversion has just made it for its output.
        return

    subfolders = []
    files = {}
    for name in sorted(is_folder):
        if is_folder[name]:
            subfolders.append(name)
        else:
            files[name] = Blob(name, path / name)
    if subfolders:  # No other folder can be its own ancestor.
        real_path = path.resolve()
        if real_path in ancestors:
            return
        ancestors |= {real_path}
    yield Folder(source, path.parts, files, is_leaf=not subfolders)

    for name in subfolders:
        yield from _walk_folder(source, path / name, skipped, ancestors)
    for name in _archives_among(files):
        yield from _walk_archive(source, path / name, skipped)


def _is_folder(entry: os.DirEntry[str]) -> bool:
    """The listing itself tells what is a plain file, which spares asking the disk about each."""
    return not entry.is_file(follow_symlinks=False) and os.path.isdir(entry)


def _archives_among(names: Collection[str]) -> list[str]:
    """Return the archives to look into.

    VPT's recorder saves the Minecraft world as NAME.zip beside NAME.mp4 and NAME.jsonl. Such a
    zip holds no recordings, so it is left out.
    """
    archives = list(filter(is_archive, names))
    if not archives:
        return []
    video_stems = {stem_of(name).casefold() for name in names if is_video(name)}
    log_stems = {stem_of(name).casefold() for name in names if is_log(name)}
    paired_stems = video_stems & log_stems
    # Half a recording is weak evidence, so its stem must match as the recorder writes it.
    exact_stems = {stem_of(name) for name in names if name.lower().endswith((".mp4", LOG_SUFFIX))}

    def is_saved_world(name: str) -> bool:
        stem = stem_of(name)
        is_beside_recording = stem in exact_stems or stem.casefold() in paired_stems
        return name.lower().endswith(".zip") and is_beside_recording

    return [name for name in archives if not is_saved_world(name)]


def _is_download_cache(path: Path) -> bool:
    """MineRL's downloader leaves its archives in `download/v4`, beside what it unpacked."""
    is_version = re.fullmatch(r"v\d+", path.name, re.IGNORECASE) is not None
    return is_version and path.parent.name.lower() == "download"


def _walk_archive(source: Path, archive: Path, skipped: list[Skipped]) -> Iterator[Folder]:
    """Yield the folders of an archive that hold files, in the archive's own order."""
    files_by_folder: dict[tuple[str, ...], dict[str, Blob]] = {}
    for member_path, file in list_archive(archive, skipped).items():
        parts = [part for part in member_path.split("/") if part not in ("", ".", "..")]
        if not parts or any(map(is_litter, parts)):
            continue
        *folder_parts, name = parts
        files_by_folder.setdefault(tuple(folder_parts), {})[name] = file

    parents = {inner_path[:-1] for inner_path in files_by_folder if inner_path}
    for inner_path, files in files_by_folder.items():
        path = (*archive.with_suffix("").parts, *inner_path)
        yield Folder(source, path, files, is_leaf=inner_path not in parents, archive=archive)
