"""What every stage of a running conversion is given."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from demoprep.pipeline.digests import Digests
from demoprep.pipeline.folder import Folder
from demoprep.pipeline.lock import Claim
from demoprep.pipeline.settings import Options
from demoprep.pipeline.workers import Workers
from demoprep.sources.find import FoundSources
from demoprep.store.manifest import Manifest, is_ours

T = TypeVar("T")
R = TypeVar("R")


@dataclass(frozen=True, kw_only=True)
class Context:
    """What the user asks for, and the means to do it.

    Attributes:
        found: The recordings in the sources.
        options: All else that the user gave.
        folder: What was in the output folder when the run began.
        claim: The hold on that folder, which a shard job takes to its worker.
        workers: Where the work runs.
    """

    found: FoundSources
    options: Options
    folder: Folder
    claim: Claim
    workers: Workers

    @cached_property
    def datasets(self) -> dict[Path, Manifest]:
        """The datasets that are sources, or that trajectories among the sources come from."""
        folders = [*self.found.paths, *self.found.datasets_read]
        return {folder: Manifest.read(folder) for folder in folders if is_ours(folder)}

    @cached_property
    def digests(self) -> Digests:
        digests = Digests(self.workers)
        if self.options.append:
            digests.recall(self.folder.path, self.found.recordings.values())
        return digests

    def run_all(self, function: Callable[[T], R], items: list[T], *, label: str) -> list[R]:
        """Apply the function to every item on the workers, under a progress bar with this label."""
        return list(self.workers.map(function, items, label=label))
