"""Gathers the controls, the extras, or the observations other than frames, from the mapped shards.

For a small batch the number of NumPy calls matters more than the bytes. So each field is read in
the way that takes the fewest:

    scalars                     all that have one type with one `take`, from their packed column
    small arrays (the camera)   one `take` for each field
    large arrays (a depth map)  one copy for each row

All shards are viewed as one flat array of equal *items*. Each reader here notes, in a *slot* of the
`LocationTable`, the index of the item at which every episode starts in its column.

Every `read` takes that table's (slots, B) `location` for the B rows of a batch, so `location[slot]`
holds the start of each row's episode. It also takes steps within those episodes: (B,), or (M, B)
for M observations of each row. A field's values come back as (*steps.shape, *field.shape).
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from demoprep.base.arrays import Array, Columns
from demoprep.data.schema import Field, Fields
from demoprep.reader.locations import LocationTable
from demoprep.store import layout
from demoprep.store.shard_bytes import ShardBytes

_LARGE_FIELD_VALUES = 512  # From here on, a copy for each row beats an index for each value.


@dataclass(frozen=True)
class ColumnGroup:
    """The columns under `controls/`, `extras/` or `obs/`, which have one number of rows."""

    name: str
    fields: Fields
    row_counts: Array
    """How many rows each episode of the dataset has, chosen or not."""


class FieldReader:
    """Reads every field of one group. Making it adds the slots that it needs to `table`."""

    def __init__(self, data: ShardBytes, table: LocationTable, group: ColumnGroup) -> None:
        self._names = list(group.fields)
        self._scalars = list(_scalar_readers(data, table, group))
        self._arrays: dict[str, _SmallArrays | _LargeArrays] = {}
        for name, field in group.fields.items():
            if field.shape:
                self._arrays[name] = _array_reader(data, table, group, name)

    def read(self, location: Array, steps: Array) -> Columns:
        # The placeholders give the result the order of the fields. All of them are replaced.
        columns: Columns = dict.fromkeys(self._names, steps)
        for scalars in self._scalars:
            columns.update(zip(scalars.names, scalars.read(location, steps), strict=False))
        for name, arrays in self._arrays.items():
            columns[name] = arrays.read(location, steps)
        return columns


class ExtrasReader:
    """Reads every extra. They are few and have no packed columns, so a scalar is a small array."""

    def __init__(self, data: ShardBytes, table: LocationTable, group: ColumnGroup) -> None:
        self._arrays = {name: _array_reader(data, table, group, name) for name in group.fields}

    def read(self, location: Array, steps: Array) -> Columns:
        return {name: arrays.read(location, steps) for name, arrays in self._arrays.items()}


def _array_reader(
    data: ShardBytes, table: LocationTable, group: ColumnGroup, name: str
) -> "_SmallArrays | _LargeArrays":
    if math.prod(group.fields[name].shape) >= _LARGE_FIELD_VALUES:
        return _LargeArrays(data, table, group, name)
    return _SmallArrays(data, table, group, name)


class _Scalars:
    """Reads those members of a packed column that have one type.

    A pack has a row for each step, with its members side by side. With three members:

        step       0          1          2
        item       a  b  c    a  b  c    a  b  c
        index      0  1  2    3  4  5    6  7  8      start + step * 3 + the member's position
    """

    def __init__(
        self,
        data: ShardBytes,
        *,
        slot: int,
        pack: list[str],
        names: list[str],
        field: Field,
    ) -> None:
        """`pack` names all members and `names` those to read. `field` is any one of the latter."""
        self.names = names
        self._slot = slot
        self._pack_width = len(pack)
        self._positions = np.array([pack.index(name) for name in names])
        self._items = data.items(field.stored)
        self._dtype = field.dtype

    def read(self, location: Array, steps: Array) -> Array:
        """Return (len(names), *steps.shape) values."""
        row_starts = location[self._slot] + steps * self._pack_width
        indices = np.add.outer(self._positions, row_starts)
        values: Array = self._items.take(indices, mode="clip")
        return values.astype(self._dtype, copy=False)


def _scalar_readers(
    data: ShardBytes, table: LocationTable, group: ColumnGroup
) -> Iterator[_Scalars]:
    """Yield a reader for each type in each packed column. A column's readers share a slot."""
    fields = group.fields
    scalar_types = {name: fields[name].stored for name in sorted(fields) if not fields[name].shape}
    for path, pack in layout.packs(group.name, scalar_types).items():
        item_bytes = scalar_types[pack[0]].itemsize
        slot = table.add(table.starts(path, item_bytes, lengths=group.row_counts * len(pack)))
        # A pack's members have one size, but some may be signed and others not.
        for stored_type in dict.fromkeys(scalar_types[name] for name in pack):
            names = [name for name in pack if scalar_types[name] == stored_type]
            yield _Scalars(data, slot=slot, pack=pack, names=names, field=fields[names[0]])


class _SmallArrays:
    """Reads a field that has a shape with one `take`.

    Items are counted from address 0, and a column starts on a multiple of 64 bytes. So a whole
    row can be one item only if its size divides 64, as the camera's 8 bytes do. Otherwise each
    value is an item, and gets an index of its own. For the shape (3,):

        step       0          1
        index      0  1  2    3  4  5      start + step * 3 + the value's position
    """

    def __init__(
        self, data: ShardBytes, table: LocationTable, group: ColumnGroup, name: str
    ) -> None:
        field = group.fields[name]
        path = f"{group.name}/{name}"
        row_values = math.prod(field.shape)
        row_bytes = row_values * field.stored.itemsize
        self._dtype = field.dtype
        self._positions: Array | None = None  # It stays None if a whole row is one item.
        if layout.ALIGNMENT % row_bytes == 0:
            self._items = data.items(field.stored, field.shape)
            starts = table.starts(path, row_bytes, lengths=group.row_counts)
        else:
            self._items = data.items(field.stored)
            self._positions = np.arange(row_values).reshape(field.shape)
            episode_values = group.row_counts * row_values
            starts = table.starts(path, field.stored.itemsize, lengths=episode_values)
        self._slot = table.add(starts)

    def read(self, location: Array, steps: Array) -> Array:
        if self._positions is None:
            indices = location[self._slot] + steps
        else:
            row_starts = location[self._slot] + steps * self._positions.size
            indices = np.add.outer(row_starts, self._positions)
        values: Array = self._items.take(indices, axis=0, mode="clip")
        return values.astype(self._dtype, copy=False)


class _LargeArrays:
    """Reads a field with many values row by row. Its items are bytes, so an index is an address."""

    def __init__(
        self, data: ShardBytes, table: LocationTable, group: ColumnGroup, name: str
    ) -> None:
        self._data = data
        self._field = group.fields[name]
        self._row_values = math.prod(self._field.shape)
        self._row_bytes = self._row_values * self._field.stored.itemsize
        episode_bytes = group.row_counts * self._row_bytes
        starts = table.starts(f"{group.name}/{name}", item_bytes=1, lengths=episode_bytes)
        self._slot = table.add(starts)

    def read(self, location: Array, steps: Array) -> Array:
        stored_type = self._field.stored
        addresses = location[self._slot] + steps.astype(np.int64) * self._row_bytes
        rows = np.empty((addresses.size, self._row_values), self._field.dtype)
        for number, address in enumerate(addresses.ravel().tolist()):
            rows[number] = self._data.read(address, self._row_bytes).view(stored_type)
        return rows.reshape(*addresses.shape, *self._field.shape)
