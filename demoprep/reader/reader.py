"""The reader behind a `Dataset`. The rest of the package uses this class, and not the wrapper."""

from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from demoprep.base.arrays import Array
from demoprep.base.hashing import digest
from demoprep.errors import DatasetError, UsageError
from demoprep.reader.options import Options
from demoprep.reader.stored import Shards, StoredEpisodes
from demoprep.store.catalogue import EpisodeRecord
from demoprep.store.files import REPLACED


class Reader:
    """Some episodes of a dataset on disk, which can be closed and pickled.

    After `close`, what came from the manifest is still there, and `stored` raises `UsageError`.

    Attributes:
        chosen: (E,) int64, the rising positions of the chosen episodes in the manifest.
        row_counts: (E,) int64, how many rows each of them has.
        episode_steps: (E,) int64, how many steps.
        steps_in_rows: (E,) int64, how many of its first steps can be transitions.
    """

    def __init__(self, shards: Shards, options: Options, chosen: Array) -> None:
        stored = StoredEpisodes(shards, chosen, options)
        self.folder = shards.folder
        self.manifest = shards.manifest
        self.spec = shards.spec
        self.options = options
        self.chosen = chosen
        self.fields = stored.fields
        self.step_bytes = stored.step_bytes
        self.row_counts = stored.row_counts
        self.episode_steps = stored.steps
        self.steps_in_rows = stored.steps_in_rows
        self._stored: StoredEpisodes | None = stored

    @property
    def stored(self) -> StoredEpisodes:
        if self._stored is None:
            raise UsageError(f"the dataset {self.folder} is closed; open it again")
        return self._stored

    @cached_property
    def records(self) -> list[EpisodeRecord]:
        """What the manifest says of each chosen episode."""
        return [self.manifest.episodes[position] for position in self.chosen.tolist()]

    @cached_property
    def identity(self) -> str:
        """A digest that two readers share exactly when the same numbers mean the same rows."""
        shard_ids = [shard.id for shard in self.manifest.shards]
        return digest([shard_ids, self.chosen.tolist(), self.row_counts.tolist()])[:16]

    def subset(self, episodes: Array) -> "Reader":
        """A reader of the episodes with these numbers, in stored order. It shares the files."""
        return Reader(self.stored.shards, self.options, chosen=self.chosen[np.unique(episodes)])

    def detached(self) -> "Reader":
        """A reader of the same store, which stays open when this one is closed."""
        twin = object.__new__(Reader)
        vars(twin).update(vars(self))
        return twin

    def close(self) -> None:
        """Let go of the files. They stay mapped for as long as another reader shares them."""
        self._stored = None

    def __reduce__(self) -> tuple[Any, ...]:
        """A mapping cannot be pickled, so the copy opens the files again."""
        options = asdict(self.options)
        appends = len(self.manifest.appends)
        return restore, (str(self.folder), options, self.chosen.tolist(), self.identity, appends)


def restore(
    folder: str, options: dict[str, Any], chosen: list[int], identity: str, appends: int
) -> Reader:
    """Open the same rows again, whatever has been appended since, or refuse if they are gone.

    The pickle of a `Dataset` names this function.
    """
    shards = Shards(Path(folder), appends)
    if max(chosen, default=-1) < len(shards.manifest.episodes):
        reader = Reader(shards, Options(**options), np.array(chosen, np.int64))
        if reader.identity == identity:
            return reader
    raise DatasetError(f"{folder} {REPLACED}")
