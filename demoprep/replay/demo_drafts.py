"""The demonstrations' rows without their frames, packed in memory if they are few enough.

A buffer cannot draft batches ahead as an iterator does, because each draw depends on the last
errors. But a demonstration's row never changes. So each is drafted once, into a record that one
`take` gathers. That makes a prioritized batch of 32 about 15% faster. With an array for each
column in place of the records, cache misses take a third of that gain.
"""

import itertools
from functools import cached_property
from typing import Any

import numpy as np

from demoprep.base.arrays import Array, Columns
from demoprep.reader.batch import Batch, map_arrays, rebuild_batch
from demoprep.reader.options import Options
from demoprep.reader.reader import Reader
from demoprep.reader.transitions import BatchBuilder, Part
from demoprep.reader.views import Draft
from demoprep.reader.whole_columns import parts_of

_MOST_PACKED_BYTES = 128 << 20  # That is 670,000 rows of Treechop, which has 450,000.
_BYTES_PER_N_STEP = 48  # about what each step of a target takes while its row is drafted
_STACKS = "stacks"


class DemoDrafts:
    """Drafts a dataset's rows by their numbers. The first call packs them all, if they fit."""

    def __init__(self, reader: Reader, options: Options) -> None:
        self._reader = reader
        self._options = options
        self._builder = BatchBuilder(options)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy packs the rows again."""
        return DemoDrafts, (self._reader, self._options)

    def part(self, index: Array) -> Part:
        """Return the rows with these (B,) int64 numbers, which must exist, as new arrays."""
        store = self._reader.stored
        if self._records is None:
            return store, self._read(index)
        records = self._records.take(index)
        batch = rebuild_batch(self._keys, lambda key: records[key].copy())
        stacks = records[_STACKS].swapaxes(0, 1).copy()
        return store, Draft(batch, store.locate(batch.episode), stacks)

    @cached_property
    def _keys(self) -> Batch:
        """A batch that has, in place of each array, that array's key in a record."""
        keys = map(str, itertools.count())
        return map_arrays(lambda _: next(keys), self._read(np.arange(0)).batch)

    @cached_property
    def _records(self) -> Array | None:
        """The (N,) records of all rows, or None if they would take too much memory."""
        count = self._reader.stored.count
        empty = self._columns(np.arange(0))
        record = np.dtype([(key, values.dtype, values.shape[1:]) for key, values in empty.items()])
        if count * record.itemsize > _MOST_PACKED_BYTES:
            return None

        records = np.empty(count, record)
        row_bytes = record.itemsize + _BYTES_PER_N_STEP * (self._options.n_step or 0)
        for rows in parts_of(count, row_bytes):
            for key, values in self._columns(np.arange(rows.start, rows.stop)).items():
                records[key][rows] = values
        return records

    def _columns(self, index: Array) -> Columns:
        """Read the (B, ...) values for each key of a record."""
        draft = self._read(index)
        columns = {_STACKS: draft.stacks.swapaxes(0, 1)}
        map_arrays(columns.__setitem__, self._keys, draft.batch)
        return columns

    def _read(self, index: Array) -> Draft[Batch]:
        return self._builder.draft_rows(self._reader.stored.rows(index))
