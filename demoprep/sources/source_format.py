"""What a source format is given in a search of the sources, and what it gives back."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from demoprep.sources.folders import Folder
from demoprep.sources.recording import Recording
from demoprep.store.catalogue import Skipped


class Search:
    """The folders of all sources, and what has been found in them so far.

    Attributes:
        folders: Those on disk and in archives, parents first.
        skipped: What cannot even become a recording, such as files that are ambiguous.
    """

    def __init__(self) -> None:
        self.folders: list[Folder] = []
        self.skipped: list[Skipped] = []
        self._groups: dict[Path, list[list[Recording]]] = defaultdict(list)

    def add(self, source: Path, recordings: list[Recording]) -> None:
        """Add recordings that lie in `source`. They stay together, in the order given."""
        if recordings:
            self._groups[source].append(recordings)

    def recordings_in(self, source: Path) -> list[Recording]:
        """Return a source's recordings by path. Those added together go where their first does."""
        groups = sorted(self._groups[source], key=lambda group: group[0].origin.path)
        return [recording for group in groups for recording in group]


@dataclass(frozen=True)
class SourceFormat:
    """One format of recordings.

    Attributes:
        find: Takes the format's files from the search's folders, and adds their recordings.
        file_names: A file of such a name stands for its folder when a user gives it as a source.
        suffixes: Any other file can be a source if it ends in one of these.
    """

    find: Callable[[Search], None]
    file_names: tuple[str, ...] = ()
    suffixes: tuple[str, ...] = ()
