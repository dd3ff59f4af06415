"""Finds the HDF5 files that hold a robot's demonstrations, by what is in them.

A file that cannot be opened could be anything. It is named as skipped, unless its source has only
recordings of other formats, beside which it is more likely a network's weights.
"""

import re
from fnmatch import fnmatch
from pathlib import Path

from demoprep.data.declared import Declaration, Robot
from demoprep.data.names import VECTOR
from demoprep.data.origin import Origin
from demoprep.errors import TrajectoryError, UsageError
from demoprep.media.blobs import Blob
from demoprep.sources.file_names import is_log, is_video, printable, stem_of
from demoprep.sources.folders import Folder
from demoprep.sources.minari.format import MINARI
from demoprep.sources.minerl.format import MINERL
from demoprep.sources.recording import origin_at
from demoprep.sources.robot_hdf5.extras import with_extras
from demoprep.sources.robot_hdf5.files import opened
from demoprep.sources.robot_hdf5.layouts import ALOHA, DATA, ROBOMIMIC, is_empty, layout_of
from demoprep.sources.robot_hdf5.recording import WHOLE_FILE, Hdf5Recording
from demoprep.sources.source_format import Search, SourceFormat
from demoprep.store.catalogue import Skipped

_SUFFIXES = (".hdf5", ".h5")
_SHARDS = "shard-*.h5"
_ALOHA_DECLARED = Declaration(robot=Robot(), is_raw_by_default=True)
_DEMO_DECLARED = Declaration(robot=Robot(speeds=(VECTOR,)), is_raw_by_default=True)


def _find(search: Search) -> None:
    tasks: dict[tuple[Folder, tuple[str, ...]], list[Hdf5Recording]] = {}
    unopened: list[tuple[Folder, Skipped]] = []
    for folder in search.folders:
        for name in sorted(filter(_is_hdf5, folder.files), key=_by_number):
            try:
                recordings = _take_file(folder, name)
            except TrajectoryError as error:
                unopened.append((folder, Skipped(_name_in_source(folder, name), str(error))))
                continue
            for recording in recordings:
                tasks.setdefault((folder, recording.origin.path[:-1]), []).append(recording)

    of_others = _sources_of_other_formats(search) - {folder.source for folder, _ in tasks}
    search.skipped += [skipped for folder, skipped in unopened if folder.source not in of_others]
    for (folder, _), recordings in zip(tasks, with_extras(list(tasks.values())), strict=True):
        search.add(folder.source, list(recordings))
        if not any(map(is_log, folder.files)):
            folder.take(is_video)  # The projects' own tools save their replays here.


def _take_file(folder: Folder, name: str) -> list[Hdf5Recording]:
    """Return a file's episodes. One that the user gave must have some."""
    file = folder.files.pop(name)
    is_given = file.path == folder.source and not folder.archive
    if is_given:
        folder.files.clear()  # The walk brings along what would be a video's partner.
    elif fnmatch(name, _SHARDS):
        return []
    recordings = _recordings_in(file, path=(*folder.path, stem_of(name)))
    if is_given and not recordings:
        raise UsageError(
            f"the source {folder.source} has neither robomimic's groups data/demo_N nor ALOHA's "
            "action and observations; if it is a shard, give its dataset's folder, and else read "
            "it with h5py and give Trajectory objects"
        )
    return recordings


def _recordings_in(file: Blob, path: tuple[str, ...]) -> list[Hdf5Recording]:
    with opened(file) as contents:
        layout = layout_of(contents)
        if layout is None and is_empty(contents):
            raise TrajectoryError("it is empty; the recording may be unfinished, remove it")
        demos = sorted(contents[DATA], key=_by_number) if layout is ROBOMIMIC else []
    if layout is ALOHA:
        origin = origin_at(path, declared=_ALOHA_DECLARED)
        return [Hdf5Recording(origin, file=file, group=WHOLE_FILE, layout=ALOHA)]
    return [
        Hdf5Recording(
            _demo_origin((*path, demo)),
            file=file,
            group=f"{DATA}/{demo}",
            layout=ROBOMIMIC,
            episodes_in_file=len(demos),
        )
        for demo in demos
    ]


def _demo_origin(path: tuple[str, ...]) -> Origin:
    """Every file has a `demo_0`, so the file's name is always in front."""
    parts = tuple(map(printable, path))
    return Origin("/".join(parts[-2:]), task=parts[-2], path=parts, declared=_DEMO_DECLARED)


def _sources_of_other_formats(search: Search) -> set[Path]:
    """Return the sources with recordings already, or with files that a later format will take."""
    marks = {*MINERL.file_names, *MINARI.file_names}
    sources = set(filter(search.recordings_in, {folder.source for folder in search.folders}))
    for folder in search.folders:
        if any(is_log(name) or name.lower() in marks for name in folder.files):
            sources.add(folder.source)
    return sources


def _name_in_source(folder: Folder, name: str) -> str:
    return "/".join([*folder.path[len(folder.source.parts) :], name])


def _is_hdf5(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES) and name.lower() not in MINARI.file_names


def _by_number(name: str) -> list[str | int]:
    """Sort `demo_2` before `demo_10`."""
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]


ROBOT_HDF5 = SourceFormat(_find, suffixes=_SUFFIXES)
