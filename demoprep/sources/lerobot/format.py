"""Finds LeRobot datasets: folders with `meta/info.json`, and Parquet files and videos beside it."""

from pathlib import Path

from demoprep.errors import TrajectoryError
from demoprep.media.text import read_json_object
from demoprep.sources.file_names import is_log, is_video, printable
from demoprep.sources.folders import Folder
from demoprep.sources.lerobot.files import INFO, Files, is_table
from demoprep.sources.source_format import Search, SourceFormat
from demoprep.store.catalogue import Skipped

_Root = tuple[Path, Path | None, tuple[str, ...]]
"""A dataset's source, its archive if it lies in one, and the parts of its path."""


def _find(search: Search) -> None:
    for (source, _, path), files in _take_datasets(search.folders).items():
        # This is imported late, because pyarrow is an extra.
        from demoprep.sources.lerobot.dataset import recordings_in

        shown_path = tuple(map(printable, path))
        try:
            search.add(source, recordings_in(files, shown_path, search.skipped))
        except TrajectoryError as error:
            search.skipped.append(Skipped(shown_path[-1], str(error)))


def _take_datasets(folders: list[Folder]) -> dict[_Root, Files]:
    """Take each dataset's files. Of two datasets around a file, it belongs to the inner one."""
    datasets: dict[_Root, Files] = {
        (folder.source, folder.archive, folder.path[:-1]): Files()
        for folder in folders
        if _is_meta_folder(folder)
    }
    if not datasets:
        return {}
    for folder in folders:
        for depth in range(len(folder.path), 0, -1):
            files = datasets.get((folder.source, folder.archive, folder.path[:depth]))
            if files is not None:
                files.add(folder.path[depth:], folder.take(_may_belong))
                break
    return datasets


def _is_meta_folder(folder: Folder) -> bool:
    """Other programs have a `meta/info.json` too. One that is broken is told by its neighbours."""
    if folder.path[-1] != INFO.parent.name or INFO.name not in folder.files:
        return False
    try:
        info = read_json_object(folder.files[INFO.name])
    except TrajectoryError:
        return any(name.startswith(("tasks.", "episodes.")) for name in folder.files)
    return "codebase_version" in info or {"features", "fps"} <= info.keys()


def _may_belong(name: str) -> bool:
    return name == INFO.name or is_table(name) or is_video(name) or is_log(name)


LEROBOT = SourceFormat(_find)
