"""What every stage of a running conversion is given."""

from dataclasses import dataclass
from functools import cached_property

from demoprep.pipeline.digests import Digests
from demoprep.pipeline.output.folder import Folder
from demoprep.pipeline.output.lock import Claim
from demoprep.pipeline.settings import Options
from demoprep.pipeline.workers.workers import Workers
from demoprep.sources.find import FoundSources
from demoprep.store.manifest import Manifest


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

    @property
    def appended_to(self) -> Manifest | None:
        """The dataset that an append adds to, if there is one yet."""
        return self.folder.manifest if self.options.append else None

    @cached_property
    def digests(self) -> Digests:
        digests = Digests(self.workers)
        if self.options.append:
            digests.recall(self.folder.path, self.found.recordings.values())
        return digests
