"""Columns of a fixed size in which new rows overwrite the oldest. Every buffer keeps rows so."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from demoprep.base.arrays import Array, Columns, survives_cast
from demoprep.errors import UsageError
from demoprep.replay.arguments import row_count


class Ring:
    """Holds the newest `capacity` rows. It has no lock, for the buffer that owns it has one.

    Rows are numbered from 0 as they are added, and row n lies in slot n % capacity. With a
    capacity of 4, after 6 rows:

        slot  0  1  2  3
        row   4  5  2  3

    Adding takes two calls, `check` and then `write`, so that a buffer with several rings can check
    them all before it changes any. The buffer sees to it that all rows have the same keys.

    Attributes:
        added: How many rows have been added in all, which is the next row's number.
        columns: A (capacity, ...) array for each key. It is empty until the first rows come, for
            they fix the shapes and types.
    """

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.added = 0
        self.columns: Columns = {}

    def __len__(self) -> int:
        return min(self.added, self.capacity)

    def check(self, columns: Columns) -> None:
        """Raise unless these (N, ...) columns can join the stored ones."""
        for key, stored in self.columns.items():
            new = columns[key]
            if len(new) and not _can_join(stored, new):
                raise UsageError(
                    f"{key!r} has rows of {new.dtype} and shape {new.shape[1:]}, but the buffer "
                    f"holds {stored.dtype} of shape {stored.shape[1:]}; give it the same"
                )

    def write(self, columns: Columns) -> Array:
        """Add checked columns, and return the slots of the rows that were kept.

        If more than `capacity` rows come at once, only the last `capacity` are kept.
        """
        count = row_count(columns)
        skipped = max(count - self.capacity, 0)
        slots = np.arange(self.added + skipped, self.added + count) % self.capacity
        if count:
            # All memory is claimed first, so that running out of it changes nothing.
            self.columns = {key: self._column_for(key, new) for key, new in columns.items()}
            for key, new in columns.items():
                self.columns[key][slots] = new[skipped:]
        self.added += count
        return slots

    def take(self, numbers: Array, keys: Iterable[str] = ()) -> Columns:
        """Return copies of the rows with these numbers, of all columns unless `keys` names some."""
        slots = numbers % self.capacity
        return {key: self.columns[key].take(slots, axis=0) for key in keys or self.columns}

    def state_dict(self) -> dict[str, Any]:
        """Return a copy of the slots that are in use."""
        columns = {key: column[: len(self)].copy() for key, column in self.columns.items()}
        return {"added": self.added, "columns": columns}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        columns = {}
        for key, saved in state["columns"].items():
            columns[key] = self._allocate(like=saved)
            columns[key][: len(saved)] = saved
        self.columns = columns
        self.added = state["added"]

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
