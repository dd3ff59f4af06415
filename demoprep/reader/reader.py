"""The reader behind a `Dataset`. The rest of the package uses this class, and not the wrapper."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from demoprep.base.arrays import Array
from demoprep.base.hashing import digest
from demoprep.errors import DatasetError, UsageError
from demoprep.reader.batch import Batch, slice_batch
from demoprep.reader.build import BatchBuilder, PreparedBatch
from demoprep.reader.shards import Shards
from demoprep.reader.stored import StoredEpisodes
from demoprep.reader.view import View
from demoprep.store.manifest import EpisodeRecord


@dataclass(frozen=True)
class _OpenParts:
    """What a reader lets go of when it is closed."""

    shards: Shards
    stored: StoredEpisodes
    builder: BatchBuilder


class Reader:
    """Some episodes of a dataset on disk, read under one `View`.

    Episodes and rows are numbered from 0 within the choice. After `close`, what came from the
    manifest is still there, and whatever needs the files raises `UsageError`.

    Attributes:
        chosen: (E,) int64, the rising positions of the chosen episodes in the manifest.
        row_counts: (E,) int64, how many rows each of them has.
        episode_steps: (E,) int64, how many steps.
    """

    def __init__(self, shards: Shards, view: View, chosen: Array) -> None:
        self.folder = shards.folder
        self.manifest = shards.manifest
        self.spec = shards.spec
        self.view = view
        self.chosen = chosen
        stored = StoredEpisodes(shards, chosen, view)
        self.row_counts = stored.row_counts
        self.episode_steps = stored.steps
        self.row_count = stored.count
        self._open_parts: _OpenParts | None = _OpenParts(
            shards=shards,
            stored=stored,
            builder=BatchBuilder(view, shards.spec.frame),
        )

    @property
    def shards(self) -> Shards:
        return self._parts().shards

    @property
    def stored(self) -> StoredEpisodes:
        return self._parts().stored

    @property
    def builder(self) -> BatchBuilder:
        return self._parts().builder

    @cached_property
    def records(self) -> list[EpisodeRecord]:
        """What the manifest says of each chosen episode."""
        return [self.manifest.episodes[position] for position in self.chosen.tolist()]

    @cached_property
    def identity(self) -> str:
        """A digest that two readers share exactly when the same numbers mean the same rows."""
        shard_ids = [shard.id for shard in self.manifest.shards]
        return digest([shard_ids, self.chosen.tolist(), self.row_counts.tolist()])[:16]

    def batch(self, index: Array) -> Batch:
        """The rows with these (B,) int64 numbers, which must exist. `index` joins the batch."""
        parts = self._parts()
        rows = parts.stored.rows(index)
        return parts.builder.build([(parts.stored, rows)])

    @property
    def item_bytes(self) -> int:
        return self.stored.row_bytes

    def prepare(self, index: Array, batches: Sequence[slice]) -> list[Callable[[], Batch]]:
        """Prepare several batches at once, as `grouped.BatchSource` describes."""
        stored = self.stored
        rows = stored.rows(index)
        joined = self.builder.prepare([(stored, rows)])
        finishers: list[Callable[[], Batch]] = []
        for own in batches:
            prepared = PreparedBatch(
                batch=slice_batch(joined.batch, own),
                origins=[(stored, rows.location[:, own])],
                stacks=joined.stacks[:, own],
            )
            finishers.append(partial(self._finish, prepared))
        return finishers

    def _finish(self, prepared: PreparedBatch) -> Batch:
        """The reader may have been closed since the batch was prepared, and then this raises."""
        return self._parts().builder.finish(prepared)

    def subset(self, episodes: Array) -> "Reader":
        """A reader of the episodes with these numbers, in stored order. It shares the files."""
        return Reader(self.shards, self.view, chosen=self.chosen[np.unique(episodes)])

    def close(self) -> None:
        """Let go of the files. They stay mapped for as long as another reader shares them."""
        self._open_parts = None

    def __reduce__(self) -> tuple[Any, ...]:
        """A mapping cannot be pickled, so the copy opens the files again."""
        appends = len(self.manifest.appends)
        return reopen, (self.folder, self.view, self.chosen, self.identity, appends)

    def _parts(self) -> _OpenParts:
        if self._open_parts is None:
            raise UsageError(f"the dataset {self.folder} is closed; open it again")
        return self._open_parts


def reopen(folder: Path, view: View, chosen: Array, identity: str, appends: int = 0) -> Reader:
    """Open the same rows again, whatever has been appended since, or refuse if they are gone."""
    shards = Shards(folder, appends)
    has_every_episode = chosen.max(initial=-1) < len(shards.manifest.episodes)
    if has_every_episode:
        reader = Reader(shards, view, chosen)
        if reader.identity == identity:
            return reader
    raise DatasetError(f"{folder} has been converted anew since it was opened; open it again")
