"""Columns of a fixed size in which new rows overwrite the oldest. Every buffer keeps rows so."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from demoprep.base import checks
from demoprep.base.arrays import Array, Columns, survives_cast
from demoprep.errors import UsageError, listing
from demoprep.reader.iterator import check_state
from demoprep.replay.arguments import as_columns, row_count

Row = Mapping[str, Any] | Sequence[Any]
"""One value for each key: by name, or in the order of the keys."""


class Ring:
    """Holds the newest `capacity` rows. It has no lock, for the buffer that owns it has one.

    Rows are numbered from 0 as they are added, and row n lies in slot n % capacity. With a
    capacity of 4, after 6 rows:

        slot  0  1  2  3
        row   4  5  2  3

    Adding takes two calls, `check` and then `write`, so that a buffer with several rings can check
    them all before it changes any.

    Attributes:
        columns: A (capacity, ...) array for each key. It is empty until the first rows come, for
            they fix the shapes and types.
    """

    def __init__(self, keys: Iterable[str], capacity: int) -> None:
        if isinstance(keys, Mapping):
            keys = list(keys)
        self.keys = checks.words("keys", keys)
        if not self.keys or len(set(self.keys)) < len(self.keys):
            raise UsageError(f"keys must be one or more different names, not {self.keys}")
        self.capacity = checks.integer("capacity", capacity)
        self.columns: Columns = {}
        self._added = 0

    def __len__(self) -> int:
        return min(self._added, self.capacity)

    def check(self, rows: Mapping[str, ArrayLike] | Iterable[Row]) -> Columns:
        """Return a dict of columns or a list of rows as columns that `write` can take, or raise."""
        if not isinstance(rows, Mapping):
            rows = self._rows_to_columns(rows)
        columns = as_columns(self._by_key(rows))
        for key, stored in self.columns.items():
            new = columns[key]
            if len(new) and not _can_join(stored, new):
                raise UsageError(
                    f"{key!r} has rows of {new.dtype} and shape {new.shape[1:]}, but the buffer "
                    f"holds {stored.dtype} of shape {stored.shape[1:]}; give it the same"
                )
        return columns

    def write(self, columns: Columns) -> Array:
        """Add checked columns, and return the slots of the rows that were kept.

        If more than `capacity` rows come at once, only the last `capacity` are kept.
        """
        count = row_count(columns)
        skipped = max(count - self.capacity, 0)
        slots = np.arange(self._added + skipped, self._added + count) % self.capacity
        if count:
            # All memory is claimed first, so that running out of it changes nothing.
            self.columns = {key: self._column_for(key, new) for key, new in columns.items()}
            for key, new in columns.items():
                self.columns[key][slots] = new[skipped:]
        self._added += count
        return slots

    def read(self, slots: ArrayLike) -> Columns:
        """Return copies of the rows in these slots."""
        chosen = checks.positions("slots", slots, len(self))
        return {key: column.take(chosen, axis=0) for key, column in self.columns.items()}

    def settings(self) -> dict[str, Any]:
        """Return what a saved state must agree with."""
        return {"keys": list(self.keys), "capacity": self.capacity}

    def state_dict(self) -> dict[str, Any]:
        """Return a copy of the slots that are in use."""
        return {
            "settings": self.settings(),
            "added": self._added,
            "columns": {key: column[: len(self)].copy() for key, column in self.columns.items()},
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        check_state(state, self.settings(), ("added", "columns"))
        columns = {}
        for key, saved in state["columns"].items():
            columns[key] = self._allocate(like=saved)
            columns[key][: len(saved)] = saved
        self.columns = columns
        self._added = state["added"]

    def _rows_to_columns(self, rows: Iterable[Row]) -> dict[str, Any]:
        keyed_rows = [self._by_key(row) for row in checks.items("rows", rows)]
        columns = {}
        for key in self.keys:
            columns[key] = [checks.array(repr(key), row[key]) for row in keyed_rows]
        return columns

    def _by_key(self, row: Row) -> dict[str, Any]:
        """Return the values as a dict that has exactly the ring's keys, in their order."""
        if not isinstance(row, Mapping):
            values = checks.items("a row", row)
            if len(values) != len(self.keys):
                raise UsageError(f"a row needs a value for each of {self.keys}, not {len(values)}")
            return dict(zip(self.keys, values, strict=True))
        if row.keys() != set(self.keys):
            unmatched = row.keys() ^ set(self.keys)
            names = listing(sorted(map(repr, unmatched)))
            raise UsageError(f"the keys differ in {names}; give exactly {listing(self.keys, 20)}")
        return {key: row[key] for key in self.keys}

    def _column_for(self, key: str, new: Array) -> Array:
        """Return the key's column, made or widened if need be, so that it can hold `new`."""
        column = self.columns.get(key)
        if column is None:
            return self._allocate(like=new)
        if _keeps_values(column, new):
            return column
        return column.astype(np.promote_types(column.dtype, new.dtype))

    def _allocate(self, like: Array) -> Array:
        return np.zeros((self.capacity, *like.shape[1:]), like.dtype)


def _can_join(stored: Array, new: Array) -> bool:
    """Say whether new rows may go into a stored column, which may be widened for them."""
    if new.shape[1:] != stored.shape[1:] or _is_text(new) != _is_text(stored):
        return False
    if _keeps_values(stored, new):
        return True
    # Bytes are an image's, and widening them would multiply the buffer's memory.
    if stored.dtype == np.uint8:
        return False
    wider = np.promote_types(stored.dtype, new.dtype)
    return bool(survives_cast(stored, wider).all() and survives_cast(new, wider).all())


def _is_text(array: Array) -> bool:
    return array.dtype.kind in "US"


def _keeps_values(column: Array, new: Array) -> bool:
    """Say whether the column's type holds these values exactly."""
    return column.dtype == new.dtype or bool(survives_cast(new, column.dtype).all())
