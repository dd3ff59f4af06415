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
    rows that divide 64 bytes   one `take` for each field
    other rows                  one copy of bytes for each row
    a window's run of steps     one copy of bytes for each window
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from demoprep.base.arrays import Array, Columns
from demoprep.data.schema import Field, Fields
from demoprep.reader.recycler import Recycler
from demoprep.reader.starts import Runs
from demoprep.store import layout
from demoprep.store.shard_bytes import ShardBytes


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
    """Reads some fields under one path, such as `controls/`. It adds its slots to `table`.

    Args:
        row_counts: (all,) the rows that each episode has in these columns.
        packed: All the group's fields, wanted or not, if the shards have packs of its scalars.
    """

    def __init__(
        self, table: LocationTable, group: str, fields: Fields, row_counts: Array, packed: Fields
    ) -> None:
        scalars = {name: field for name, field in packed.items() if not field.shape}
        self._names = list(fields)
        self._packs = list(_packs(table, group, scalars, fields, row_counts))
        self._columns = {
            name: _Column(table, f"{group}/{name}", field, row_counts)
            for name, field in fields.items()
            if name not in scalars
        }

    def take(self, location: Array, steps: Array) -> Columns:
        if not self._names:
            return {}
        # The placeholders give the result the order of the fields. All of them are replaced.
        columns: Columns = dict.fromkeys(self._names, steps)
        for pack in self._packs:
            columns.update(zip(pack.names, pack.take(location, steps), strict=False))
        for name, column in self._columns.items():
            columns[name] = column.take(location, steps)
        return columns

    def take_runs(self, location: Array, runs: Runs) -> Columns:
        """Return each field's (B, T, ...) values."""
        columns: Columns = dict.fromkeys(self._names, runs.first)
        for pack in self._packs:
            columns.update(zip(pack.names, pack.take_runs(location, runs), strict=False))
        for name, column in self._columns.items():
            columns[name] = column.take_runs(location, runs)
        return columns

    def components(
        self, name: str, locations: Array, episode: Array, steps: Array, components: range
    ) -> Array:
        """Return (N, components) of a field, as stored. `locations` is the (E, slots) table."""
        for pack in self._packs:
            if name in pack.names:
                position = pack.positions[pack.names.index(name)]
                return pack.values(locations, episode, steps, range(position, position + 1))
        return self._columns[name].values(locations, episode, steps, components)


class _Rows:
    """Consecutive rows of `width` values. An episode's start counts in `unit` bytes."""

    def __init__(
        self, table: LocationTable, path: str, field: Field, width: int, unit: int, counts: Array
    ) -> None:
        self._data = table.data
        self._stored = field.stored
        self._dtype = field.dtype
        self._width = width
        self._row_bytes = width * self._stored.itemsize
        self._unit = unit
        self._slot = table.add(table.starts(path, unit, counts * (self._row_bytes // unit)))

    def values(self, locations: Array, episode: Array, steps: Array, wanted: range) -> Array:
        """Return (N, wanted) values of the rows at (N,) steps of (N,) episodes."""
        addresses = self._addresses(locations[episode, self._slot], steps)
        size = self._stored.itemsize
        spans = self._data.spans(addresses + wanted.start * size, len(wanted) * size)
        return spans.view(self._stored)

    def _addresses(self, starts: Array, steps: Array) -> Array:
        addresses: Array = starts * self._unit + steps * self._row_bytes
        return addresses

    def _rows_of(self, location: Array, runs: Runs) -> Array:
        """Return the (B, T, width) values as stored."""
        addresses = self._addresses(location[self._slot], runs.first)
        spans = self._data.spans(addresses, runs.length * self._row_bytes)
        rows = spans.view(self._stored).reshape(-1, runs.length, self._width)
        rows[runs.moved] = rows.reshape(-1, self._width).take(runs.picks, axis=0)
        return rows


class _Pack(_Rows):
    """Some members of a pack that have one type. With a width of 3:

    step       0          1          2
    item       a  b  c    a  b  c    a  b  c
    index      0  1  2    3  4  5    6  7  8      start + step * 3 + the member's position
    """

    def __init__(
        self, table: LocationTable, path: str, members: list[str], wanted: Fields, counts: Array
    ) -> None:
        field = next(iter(wanted.values()))
        super().__init__(table, path, field, len(members), field.stored.itemsize, counts)
        self.names = list(wanted)
        self.positions = np.array([members.index(name) for name in wanted])
        self._items = table.data.items(field.stored)
        self._memory = Recycler()

    def take(self, location: Array, steps: Array) -> Array:
        """Gather (members, *steps.shape) values."""
        indices = np.add.outer(self.positions, location[self._slot] + steps * self._width)
        values: Array = self._items.take(indices, mode="clip").astype(self._dtype, copy=False)
        return values

    def take_runs(self, location: Array, runs: Runs) -> Array:
        """Gather (members, B, T) values."""
        rows = self._rows_of(location, runs)
        values = self._memory.empty((len(self.names), *rows.shape[:2]), self._dtype)
        for member, position in enumerate(self.positions.tolist()):
            values[member] = rows[..., position]
        return values


def _packs(
    table: LocationTable, group: str, scalars: Fields, wanted: Fields, row_counts: Array
) -> Iterator[_Pack]:
    stored_types = {name: scalars[name].stored for name in sorted(scalars)}
    for path, members in layout.packs(group, stored_types).items():
        # A pack's members have one size, but some may be signed and others not.
        by_type: dict[np.dtype[Any], Fields] = {}
        for name in members:
            if name in wanted:
                by_type.setdefault(stored_types[name], {})[name] = scalars[name]
        for fields in by_type.values():
            yield _Pack(table, path, members, fields, row_counts)


class _Column(_Rows):
    """A field's own column.

    Items are counted from address 0, and a column starts on a multiple of 64 bytes. So a whole row
    can be one item only if its size divides 64, as the camera's 8 bytes do.
    """

    def __init__(self, table: LocationTable, path: str, field: Field, counts: Array) -> None:
        width = math.prod(field.shape)
        row_bytes = width * field.stored.itemsize
        is_item = layout.ALIGNMENT % row_bytes == 0
        super().__init__(table, path, field, width, row_bytes if is_item else 1, counts)
        self._shape = field.shape
        self._items = table.data.items(field.stored, field.shape) if is_item else None

    def take(self, location: Array, steps: Array) -> Array:
        """Gather (*steps.shape, *field.shape) values."""
        if self._items:
            values: Array = self._items.take(location[self._slot] + steps, axis=0, mode="clip")
            return values.astype(self._dtype, copy=False)
        addresses = self._addresses(location[self._slot], steps)
        rows = self._data.spans(addresses.ravel(), self._row_bytes).view(self._stored)
        return rows.reshape(addresses.shape + self._shape).astype(self._dtype, copy=False)

    def take_runs(self, location: Array, runs: Runs) -> Array:
        rows = self._rows_of(location, runs)
        return rows.reshape(rows.shape[:2] + self._shape).astype(self._dtype, copy=False)
