"""What every stage of a running conversion is given."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from demoprep.pipeline.folder import Folder
from demoprep.pipeline.lock import Claim
from demoprep.pipeline.request import Request
from demoprep.pipeline.settings import Options
from demoprep.pipeline.workers import Workers
from demoprep.sources.find import FoundSources
from demoprep.store.manifest import Manifest

T = TypeVar("T")
R = TypeVar("R")


@dataclass(frozen=True)
class Context:
    """The request, and the means to carry it out. A stage's results are returned, not kept here.

    Attributes:
        request: What the user asked for.
        claim: The hold on the output folder, which a shard job takes to its worker.
        folder: What was in the output folder when the run began.
        workers: Where the work runs.
    """

    request: Request
    claim: Claim
    folder: Folder
    workers: Workers

    @property
    def options(self) -> Options:
        return self.request.options

    @property
    def found(self) -> FoundSources:
        return self.request.found

    @property
    def datasets(self) -> dict[Path, Manifest]:
        return self.request.datasets

    def run_all(
        self, function: Callable[[T], R], items: list[T], *, label: str, chunk: int = 1
    ) -> list[R]:
        """Apply the function to every item on the workers, under a progress bar with this label."""
        results = self.workers.map_with_bar(
            function, items, label=label, shown=self.options.progress, chunk=chunk
        )
        return list(results)
