"""What a source format must do so that `find` can use it."""

from collections import defaultdict
from collections.abc import Collection
from pathlib import Path
from typing import ClassVar

from demoprep.recipe import Recipe
from demoprep.sources.folders import Folder
from demoprep.sources.recording import Recording
from demoprep.store.json_file import Table
from demoprep.store.manifest import Skipped


class Findings:
    """What the formats have found so far in one search of the sources."""

    def __init__(self) -> None:
        self.skipped: list[Skipped] = []
        """What cannot even become a recording, such as files that are ambiguous."""
        self.recipes: list[Recipe] = []
        """The recipe of each source that is already shaped."""
        self.splits: list[Table] = []
        """The history of the split of each source that is a dataset."""
        self._groups: dict[Path, list[list[Recording]]] = defaultdict(list)

    def add(self, source: Path, recordings: list[Recording]) -> None:
        """Add recordings that lie in `source`. They stay together, in the order given."""
        if recordings:
            self._groups[source].append(recordings)

    def has_recordings(self, source: Path) -> bool:
        return source in self._groups

    def recordings_in(self, source: Path) -> list[Recording]:
        """Return a source's recordings by path. Those added together go where their first does."""
        groups = sorted(self._groups.get(source, []), key=lambda group: group[0].origin.path)
        return [recording for group in groups for recording in group]


class SourceFormat:
    """Recognises the files of one format, and adds their recordings to `findings`.

    Each search makes one object of every format, and calls the formats in the order of their list:

    1. `take_source`, for each path that the user gave.
    2. `take_files`, for each folder below the paths that no format took, parents first. Folders
       inside archives come too.
    3. `finish`, once.

    By default a format takes nothing. Most formats need to write only `take_files`.
    """

    file_suffixes: ClassVar[tuple[str, ...]] = ()
    """The suffixes of the single files that can be a source. An error message lists them."""

    def __init__(self, findings: Findings) -> None:
        self.findings = findings

    def source_for_file(self, path: Path) -> Path | None:
        """Return the source that a user means by naming this file, or None if it is not ours."""
        if path.name.lower().endswith(self.file_suffixes):
            return path
        return None

    def take_source(self, source: Path) -> bool:
        """Take a whole source if it is ours, and return whether it is. It is then not walked."""
        return False

    def take_files(self, source: Path, folder: Folder) -> Collection[str]:
        """Take the folder's files that are ours, and return their names.

        The formats that come later in the list do not see those files.
        """
        return ()

    def finish(self) -> None:
        """Add the recordings that can be put together only once every folder has been seen."""
