"""Recognises the `data` folders of Minari datasets, and makes a recording of each episode."""

import logging
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from demoprep.errors import TrajectoryError, listing
from demoprep.sources.file_names import printable
from demoprep.sources.folders import Folder
from demoprep.sources.minari.metadata import MAIN_FILE, METADATA_FILE, names_minari_version
from demoprep.sources.minari.recording import MinariRecording
from demoprep.sources.recording import Origin, Recording
from demoprep.sources.source_format import Findings, SourceFormat
from demoprep.sources.vpt.recording import VptRecording
from demoprep.store.manifest import Skipped

log = logging.getLogger("demoprep")

_DATA_FOLDER = "data"
_FIRST_ARROW_FILES = ("0/part-0.arrow", "0/part-0.parquet")


@dataclass(frozen=True)
class _Found:
    """The folder that holds a dataset's files, and the source in which it lies."""

    source: Path
    folder: Folder

    @property
    def path(self) -> tuple[str, ...]:
        """The parts of the path of the dataset's own folder, which is the one above `data`."""
        is_data_folder = self.folder.path[-1] == _DATA_FOLDER
        return self.folder.path[:-1] if is_data_folder else self.folder.path

    @property
    def name(self) -> str:
        return printable(self.path[-1])


class MinariFormat(SourceFormat):
    """A dataset is a folder with `data/metadata.json`, and HDF5 or Arrow files beside that.

    Datasets count only in a source that has no recordings of another format. Beside those, a
    dataset is usually their export, and its actions would not combine with theirs.
    """

    def __init__(self, findings: Findings) -> None:
        super().__init__(findings)
        self._found: list[_Found] = []

    def source_for_file(self, path: Path) -> Path | None:
        """The HDF5 file stands for its folder."""
        return path.parent if path.name == MAIN_FILE else None

    def take_files(self, source: Path, folder: Folder) -> Collection[str]:
        if not _holds_dataset(source, folder):
            return ()
        self._found.append(_Found(source, folder))
        return (METADATA_FILE, MAIN_FILE)

    def finish(self) -> None:
        sources = {found.source for found in self._found}
        mixed_sources = {source for source in sources if self._has_other_recordings(source)}
        passed_over = [found.name for found in self._found if found.source in mixed_sources]
        if passed_over:
            log.warning(
                "note: Minari data beside other recordings is passed over (%s); to convert it, "
                "give its own folder",
                listing(passed_over),
            )

        for found in self._found:
            if found.source in mixed_sources:
                continue
            try:
                self.findings.add(found.source, _recordings_of(found))
            except TrajectoryError as error:
                self.findings.skipped.append(Skipped(found.name, str(error)))

    def _has_other_recordings(self, source: Path) -> bool:
        return not all(map(_is_lone_file, self.findings.recordings_in(source)))


def _is_lone_file(recording: Recording) -> bool:
    """Return whether this is only a video or only a log, such as a film of an agent's play."""
    if not isinstance(recording, VptRecording):
        return False
    return recording.video.path is None or recording.log.path is None


def _holds_dataset(source: Path, folder: Folder) -> bool:
    """Return whether the folder has a dataset's files, or what a broken download left of them.

    A `DataCollector` keeps unfinished data in a folder of another name, with no Minari version in
    its metadata. That is no dataset yet, unless it is the very `source` that the user gave.
    """
    metadata = folder.files.get(METADATA_FILE)
    has_main_file = MAIN_FILE in folder.files
    if folder.path[-1] == _DATA_FOLDER or folder.path == source.parts:
        if has_main_file or _has_arrow_files(folder):
            return True
    elif folder.is_leaf and not has_main_file:
        return False  # This spares reading the metadata of every Arrow episode.
    return metadata is not None and names_minari_version(metadata)


def _has_arrow_files(folder: Folder) -> bool:
    return any(Path(*folder.path, name).is_file() for name in _FIRST_ARROW_FILES)


def _recordings_of(found: _Found) -> list[Recording]:
    """Open a dataset, and return its episodes in the order of their numbers."""
    if found.folder.archive:
        raise TrajectoryError(
            f"Minari cannot read a dataset inside an archive; unpack {found.folder.archive.name} "
            "first"
        )
    # This is imported late, because Minari is an extra.
    from demoprep.sources.minari.storage import Storage

    storage = Storage(Path(*found.folder.path))
    # The id stays the same wherever the dataset is moved, and whatever is converted beside it.
    task = printable(storage.metadata.dataset_id) or found.name
    for note in storage.notes():
        log.warning("note: %s: %s", task, note)

    recordings: list[Recording] = []
    for number in range(storage.metadata.episode_count):
        for span in storage.spans(number):
            episode = f"episode_{number}" + (f"@{span[0]}-{span[1]}" if span else "")
            path = (*map(printable, found.path), episode)
            origin = Origin(name=f"{task}/{episode}", task=task, path=path)
            recordings.append(MinariRecording(origin, storage, number=number, span=span))
    return recordings
