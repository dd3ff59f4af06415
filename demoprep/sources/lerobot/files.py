"""A dataset's files, by their paths inside it, and what those paths say."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath

from demoprep.media.blobs import Blob
from demoprep.sources.file_names import printable

INFO = PurePosixPath("meta/info.json")

Place = int | tuple[int, int]
"""What a file is numbered by: its episode in version 2, or its chunk and its file in version 3."""

FIRST_PLACE = (0, 0)

_EPISODE_FILE = re.compile(r"episode[_-](\d+)\.\w+$")
_SHARED_FILE = re.compile(r"chunk[_-](\d+)/(?:.*/)?file[_-](\d+)\.\w+$")


@dataclass
class Files:
    """The files that are there. Each is called by its path, such as `meta/info.json`."""

    by_path: dict[str, Blob] = field(default_factory=dict)

    def add(self, folder: tuple[str, ...], files: Mapping[str, Blob]) -> None:
        for name, file in files.items():
            path = printable("/".join((*folder, name)))
            self.by_path[path] = replace(file, name=path)

    def get(self, path: object) -> Blob:
        """Return a file, or a `Blob` that says it is missing when it is read."""
        return self.by_path.get(str(path)) or Blob(str(path))

    def under(self, *folders: str) -> list[Blob]:
        """Return the files at any depth in these folders, sorted."""
        starts = tuple(f"{folder}/" for folder in folders)
        return [self.by_path[path] for path in sorted(self.by_path) if path.startswith(starts)]


def is_table(name: str) -> bool:
    return name.lower().endswith(".parquet")


def place_of(path: str) -> Place | None:
    """Return the numbers in a path of either version, or None if it is like neither."""
    if match := _EPISODE_FILE.search(path):
        return int(match[1])
    if match := _SHARED_FILE.search(path):
        return int(match[1]), int(match[2])
    return None


def filled(template: str, **values: object) -> str:
    """Return the path that a template of `info.json` gives, or "" if it needs other values."""
    known = {name: value for name, value in values.items() if value is not None}
    try:
        return template.format(**known).removeprefix("./")
    except (LookupError, ValueError, AttributeError, TypeError):
        return ""
