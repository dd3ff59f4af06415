"""Gathers small columns from the mapped shards, in a fixed number of NumPy calls.

All shards together are viewed as one flat array of *items*: of int32 for one column, say, and of
bytes for another. An episode's *start* in a column is the index of its first item in that view.
Reading a step is then one addition and one `take`, whatever shard it is in.

Here is a column of 4-byte items, at address 400 in shard 0 and at address 8000 in shard 1:

                     shard 0                          shard 1
    episode          | 0 (3 items) | 1 (2 items) |    | 2 (4 items) |
    column's start   100                              2000              address / 4
    items before it  0             3                  0
    start            100           103                2000              the sum of the two

The `LocationTable` has a row for each episode, and a *slot* for each such number. A batch takes the
rows of its episodes and transposes them. That is its location, and `location[slot]` is (B,).

For a small batch the number of calls matters more than the bytes. So each field is read in the way
that takes the fewest:

    packed scalars              all that have one type with one `take`
    small fields (the camera)   one `take` for each field
    large fields (a depth map)  one copy for each row
"""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from demoprep.base.arrays import Array, Columns
from demoprep.data.schema import Field, Fields
from demoprep.store import layout
from demoprep.store.shard_bytes import ShardBytes

_LARGE_FIELD_VALUES = 512  # From here on, a copy for each row beats an index for each value.

_Gather = Callable[[Array, Array], Array]
"""Takes the `location` and `steps` of `Store.take`."""


class LocationTable:
    """Collects the slots that the parts of a store need, so that a batch fetches them at once.

    Arguments with the shape (all,) cover every episode of the dataset, because an episode's start
    depends on those before it in its shard, chosen or not. Results are (E,), for the chosen ones.

    Attributes:
        shard_numbers: (E,) int64, the shard that each chosen episode is in.
    """

    def __init__(self, data: ShardBytes, chosen: Array) -> None:
        """`chosen` is (E,), the positions of the chosen episodes in the manifest."""
        self.data = data
        self._chosen = chosen
        episode_counts = np.array([len(shard.episodes) for shard in data.shards])
        self.shard_numbers = np.repeat(np.arange(len(episode_counts)), episode_counts)[chosen]
        first_episodes = np.cumsum(episode_counts) - episode_counts
        self._first_episode_of_shard = first_episodes[self.shard_numbers]
        self._slots: list[Array] = []

    def starts_in_shard(self, lengths: Array) -> Array:
        """Count the items before each episode in its shard. `lengths` is (all,), in items."""
        in_dataset = np.cumsum(lengths) - lengths
        in_shard: Array = in_dataset[self._chosen] - in_dataset[self._first_episode_of_shard]
        return in_shard

    def starts(self, path: str, item_bytes: int, lengths: Array) -> Array:
        """Return each episode's start in a column. `lengths` is (all,), in items."""
        column_starts = self.data.column_addresses(path) // item_bytes
        starts: Array = column_starts[self.shard_numbers] + self.starts_in_shard(lengths)
        return starts

    def add(self, values: Array) -> int:
        """Put (E,) integers into the next slot, and return the slot's number."""
        self._slots.append(values)
        return len(self._slots) - 1

    def to_array(self) -> Array:
        """Return the (E, slots) int64 table."""
        return np.column_stack(self._slots).astype(np.int64, copy=False)


class ColumnGroup:
    """Reads the fields under one path, such as `controls/`. It adds its slots to `table`.

    Args:
        row_counts: (all,) the rows that each episode has in these columns.
        is_packed: Whether the shards have packed columns of the group's scalars.
    """

    def __init__(
        self, table: LocationTable, group: str, fields: Fields, row_counts: Array, is_packed: bool
    ) -> None:
        packed = {name: field for name, field in fields.items() if is_packed and not field.shape}
        self._names = list(fields)
        self._packs = list(_packs(table, group, packed, row_counts))
        self._others = {
            name: _column(table, f"{group}/{name}", field, row_counts)
            for name, field in fields.items()
            if name not in packed
        }

    def take(self, location: Array, steps: Array) -> Columns:
        if not self._names:
            return {}
        # The placeholders give the result the order of the fields. All of them are replaced.
        columns: Columns = dict.fromkeys(self._names, steps)
        for names, gather in self._packs:
            columns.update(zip(names, gather(location, steps), strict=False))
        for name, gather in self._others.items():
            columns[name] = gather(location, steps)
        return columns


def _packs(
    table: LocationTable, group: str, scalars: Fields, row_counts: Array
) -> Iterator[tuple[list[str], _Gather]]:
    """Yield the names of each pack's members of one type, and what gathers them all."""
    stored_types = {name: scalars[name].stored for name in sorted(scalars)}
    for path, pack in layout.packs(group, stored_types).items():
        item_bytes = stored_types[pack[0]].itemsize
        slot = table.add(table.starts(path, item_bytes, lengths=row_counts * len(pack)))
        # A pack's members have one size, but some may be signed and others not.
        for stored_type in dict.fromkeys(stored_types[name] for name in pack):
            names = [name for name in pack if stored_types[name] == stored_type]
            positions = np.array([pack.index(name) for name in names])
            items = table.data.items(stored_type)
            yield names, _members(items, slot, len(pack), positions, scalars[names[0]].dtype)


def _members(items: Any, slot: int, width: int, positions: Array, dtype: np.dtype[Any]) -> _Gather:
    """Gather (members, *steps.shape) values from a pack. With a width of 3:

    step       0          1          2
    item       a  b  c    a  b  c    a  b  c
    index      0  1  2    3  4  5    6  7  8      start + step * 3 + the member's position
    """

    def gather(location: Array, steps: Array) -> Array:
        indices = np.add.outer(positions, location[slot] + steps * width)
        values: Array = items.take(indices, mode="clip").astype(dtype, copy=False)
        return values

    return gather


def _column(table: LocationTable, path: str, field: Field, row_counts: Array) -> _Gather:
    """Gather (*steps.shape, *field.shape) values from a field's own column.

    Items are counted from address 0, and a column starts on a multiple of 64 bytes. So a whole row
    can be one item only if its size divides 64, as the camera's 8 bytes do.
    """
    data = table.data
    stored_type = field.stored
    dtype = field.dtype
    width = math.prod(field.shape)
    row_bytes = width * stored_type.itemsize

    def by_row(location: Array, steps: Array) -> Array:
        values: Array = items.take(location[slot] + steps, axis=0, mode="clip")
        return values.astype(dtype, copy=False)

    def by_value(location: Array, steps: Array) -> Array:
        indices = np.add.outer(location[slot] + steps * width, positions)
        values: Array = items.take(indices, mode="clip")
        return values.astype(dtype, copy=False)

    def by_copy(location: Array, steps: Array) -> Array:
        addresses = location[slot] + steps * row_bytes
        rows = np.empty((addresses.size, width), dtype)
        for number, address in enumerate(addresses.ravel().tolist()):
            rows[number] = data.read(address, row_bytes).view(stored_type)
        return rows.reshape(*addresses.shape, *field.shape)

    if width >= _LARGE_FIELD_VALUES:
        slot = table.add(table.starts(path, item_bytes=1, lengths=row_counts * row_bytes))
        return by_copy
    if layout.ALIGNMENT % row_bytes == 0:
        slot = table.add(table.starts(path, row_bytes, lengths=row_counts))
        items = data.items(stored_type, field.shape)
        return by_row
    slot = table.add(table.starts(path, stored_type.itemsize, lengths=row_counts * width))
    items = data.items(stored_type)
    positions = np.arange(width).reshape(field.shape)
    return by_value
