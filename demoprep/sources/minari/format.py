"""Finds Minari datasets: folders with `data/metadata.json`, and HDF5 or Arrow files beside that.

Datasets count only in a source that has no recordings of another format. Beside those, a dataset
is usually their export, and its actions would not combine with theirs.
"""

import logging
from pathlib import Path

from demoprep.errors import TrajectoryError, listing
from demoprep.media.text import read_json_object
from demoprep.sources.file_names import printable
from demoprep.sources.folders import Folder
from demoprep.sources.minari.files import MAIN_FILE, METADATA_FILE
from demoprep.sources.recording import Recording
from demoprep.sources.source_format import Search, SourceFormat
from demoprep.store.catalogue import Skipped

log = logging.getLogger("demoprep")

_DATA_FOLDER = "data"
_FIRST_ARROW_FILES = ("0/part-0.arrow", "0/part-0.parquet")


def _find(search: Search) -> None:
    folders = list(filter(_holds_dataset, search.folders))
    sources = {folder.source for folder in folders}
    mixed_sources = {one for one in sources if any(map(_is_rival, search.recordings_in(one)))}
    passed_over = []
    for folder in folders:
        is_data_folder = folder.path[-1] == _DATA_FOLDER
        path = tuple(map(printable, folder.path[:-1] if is_data_folder else folder.path))
        if folder.source in mixed_sources:
            passed_over.append(path[-1])
            continue
        try:
            search.add(folder.source, _recordings_in(folder, path))
        except TrajectoryError as error:
            search.skipped.append(Skipped(path[-1], str(error)))
    if passed_over:
        log.warning(
            "note: Minari data beside other recordings is passed over (%s); to convert it, "
            "give its own folder",
            listing(passed_over),
        )


def _is_rival(recording: Recording) -> bool:
    """A lone video or log, such as a film of an agent's play, does not hide a dataset."""
    return recording.origin.format != "vpt" or all(file.path for file in recording.files())


def _holds_dataset(folder: Folder) -> bool:
    """Return whether the folder has a dataset's files, or what a broken download left of them.

    A `DataCollector` keeps unfinished data in a folder of another name, with no Minari version in
    its metadata. That is no dataset yet, unless it is the very source that the user gave.
    """
    has_main_file = MAIN_FILE in folder.files
    if folder.path[-1] == _DATA_FOLDER or folder.path == folder.source.parts:
        if has_main_file or any(Path(*folder.path, name).is_file() for name in _FIRST_ARROW_FILES):
            return True
    elif folder.is_leaf and not has_main_file:
        return False  # This spares reading the metadata of every Arrow episode.
    try:
        return "minari_version" in read_json_object(folder.files[METADATA_FILE])
    except (KeyError, TrajectoryError):
        return False


def _recordings_in(folder: Folder, path: tuple[str, ...]) -> list[Recording]:
    """Return the episodes of the dataset at `path`, in the order of their numbers."""
    if folder.archive:
        raise TrajectoryError(
            f"Minari cannot read a dataset inside an archive; unpack {folder.archive.name} first"
        )
    # This is imported late, because Minari is an extra.
    from demoprep.sources.minari.recording import recordings_in

    return list(recordings_in(Path(*folder.path), path))


MINARI = SourceFormat(_find, file_names=(MAIN_FILE, METADATA_FILE))
