"""The bytes of some shards in one range of addresses, which is all that their readers see.

An address is a shard's start plus an offset in its file. So one integer names a value in any
shard, and one `take` gathers values from many:

    address   starts[0]                 starts[1]
              | shard-00000.h5 |  gap   | shard-00001.h5 |
                                        |--offset-->| a column

`mapping.py` serves the addresses from memory maps, and `shard_file.py` by plain reads. Either way
they leave only through `ShardBytes.read`, `spans` and `items`, which first check each block that
they have not checked before. So no reader has to know of checksums.
"""

import math
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from mmap import ACCESS_COPY, mmap
from pathlib import Path
from struct import iter_unpack
from typing import Any, NoReturn, Protocol

import numpy as np
from numpy.typing import DTypeLike

from demoprep.base.arrays import Array, ceil_div
from demoprep.errors import DatasetError
from demoprep.store.catalogue import ShardRecord
from demoprep.store.checksums import (
    BLOCK_BYTES,
    CHECKSUMS,
    ENTRY_BYTES,
    block_count,
    checksum,
    shard_key,
)
from demoprep.store.files import REPAIR

_GROUP_BYTES = 4096  # Mapped shards start on a page, so such a group of values is in one block.

Blocks = tuple[int, int, int]
"""A shard's position, the number of a block in it, and the number after the last block meant."""


class Items(Protocol):
    """The one method of a NumPy array that readers use. It always indexes the first axis.

    Callers pass `mode="clip"` although their indices are valid. In the default mode NumPy gathers
    into a buffer first, and then copies that to `out`.
    """

    def take(self, indices: Any, axis: Any = ..., out: Any = ..., mode: Any = ...) -> Any: ...


class ShardBytes(ABC):
    """Read-only access to shards by address. Damaged bytes raise `DatasetError`.

    Threads need no lock: a block is marked only after it has passed, so at worst two check it.

    Attributes:
        folder: The dataset's folder.
        shards: The shards' records. Rely only on their `file`, `size`, `id` and `offsets`, because
            a reshape leaves the episodes out.
        starts: (shards,) int64, the rising address of each shard's first byte.
    """

    can_prefetch = False
    """Whether `prefetch` does anything."""

    def __init__(self, folder: Path, shards: Sequence[ShardRecord], starts: Sequence[int]) -> None:
        self.folder = folder
        self.shards = shards
        self.starts: Array = np.array(starts, np.int64)
        end = starts[-1] + shards[-1].size + _GROUP_BYTES if shards else 0  # past the last group
        self._edges = [*starts, end]
        self._keys = [shard_key(shard.id) for shard in shards]
        self._is_checked = [_nothing_checked(shard) for shard in shards]
        self._group_marks: dict[tuple[int, int], mmap] = {}

    def column_addresses(self, path: str) -> Array:
        """Return the (shards,) int64 address at which each shard has this column."""
        offsets = [shard.offsets[path] for shard in self.shards]
        return self.starts + np.array(offsets, np.int64)

    def refuse(self, shard: int, cause: str) -> NoReturn:
        """Raise the `DatasetError` for damage in the shard at this position in `shards`."""
        path = self.folder / self.shards[shard].file
        raise DatasetError(f"{path} is damaged: {cause}; {REPAIR}") from None

    def items(self, dtype: DTypeLike, shape: tuple[int, ...] = (), base: int = 0) -> "CheckedItems":
        """View the bytes as an array whose item `i` lies at `base + i * (bytes of an item)`."""
        item_type = np.dtype(dtype)
        unchecked = self._unchecked_items(item_type, shape, base)
        return CheckedItems(self, unchecked, item_type.itemsize * math.prod(shape), base)

    def read(self, address: int, size: int) -> Array:
        """Return (size,) uint8 bytes, which must lie within one shard. It may be a view."""
        self.check(address, size)
        return self._unchecked_read(address, size)

    def spans(self, addresses: Array, size: int) -> Array:
        """Return a copy of the (N, size) uint8 bytes at (N,) addresses, each within one shard."""
        probes = np.array([*range(0, size, _GROUP_BYTES), size - 1])  # at least one in each group
        self.items(np.uint8).check(probes[:, None] + addresses)
        return self._unchecked_spans(addresses, size)

    def release(self) -> None:
        """Let the bytes that were read stop counting as this process's memory."""
        return

    def prefetch(self, addresses: Array, size: int) -> None:
        """Ask the disk for `size` bytes at each of the (N,) addresses, without waiting."""
        return

    def check(self, address: int, size: int) -> Blocks:
        """Check the blocks of some bytes of one shard, if they are not yet, and return them."""
        blocks = shard, first, stop = self._blocks_of(address, size)
        is_checked = self._is_checked[shard]
        unchecked = is_checked.find(0, first, stop)
        if unchecked >= 0:
            self._check_blocks(shard, unchecked, is_checked.rfind(0, first, stop) + 1)
        return blocks

    def checked_around(self, blocks: Blocks) -> tuple[int, int]:
        """Return the start and end address of checked blocks, with each neighbour that is too."""
        shard, first, stop = blocks
        is_checked = self._is_checked[shard]
        if 0 < first <= len(is_checked) and is_checked[first - 1]:
            first -= 1
        if stop < len(is_checked) and is_checked[stop]:
            stop += 1
        start = self._edges[shard]
        return start + first * BLOCK_BYTES, min(start + stop * BLOCK_BYTES, self._edges[shard + 1])

    def group_marks(self, base: int, group_bytes: int) -> mmap:
        """Return a 0 or a 1 for every `group_bytes` from `base` on, which `CheckedItems` share."""
        key = (base, group_bytes)
        if key not in self._group_marks:
            # Most addresses may be gaps. Unlike `np.zeros`, a map takes no memory for those.
            count = self._edges[-1] // group_bytes + 1
            self._group_marks[key] = mmap(-1, count, access=ACCESS_COPY)
        return self._group_marks[key]

    def _blocks_of(self, address: int, size: int) -> Blocks:
        shard = bisect_right(self._edges, address, 1, len(self.shards)) - 1
        offset = max(address - self._edges[shard], 0)  # A damaged older shard may give any address.
        return shard, offset // BLOCK_BYTES, (offset + size - 1) // BLOCK_BYTES + 1

    def _needed_bytes(self, address: int, size: int) -> tuple[int, int]:
        """Return the start and end address of all that reading these bytes would touch."""
        shard, first, stop = self._blocks_of(address, size)
        if self._is_checked[shard].find(0, first, stop) < 0:
            return address, address + size
        start = self._edges[shard]
        return start + first * BLOCK_BYTES, start + stop * BLOCK_BYTES

    def _check_blocks(self, shard: int, first: int, stop: int) -> None:
        """Compare a shard's blocks from `first` up to `stop` with their entries in its table."""
        table_offset = self.shards[shard].offsets[CHECKSUMS]
        start = self._edges[shard]
        offset = first * BLOCK_BYTES
        size = min(stop * BLOCK_BYTES, table_offset) - offset
        unread = self._unchecked_read(start + offset, size).data
        first_entry = start + table_offset + first * ENTRY_BYTES
        entries = self._unchecked_read(first_entry, (stop - first) * ENTRY_BYTES).tobytes()
        for number, (entry,) in enumerate(iter_unpack("<Q", entries), first):
            if checksum(unread[:BLOCK_BYTES], number, self._keys[shard]) != entry:
                self.refuse(shard, f"the block at byte {number * BLOCK_BYTES:,} fails its checksum")
            self._is_checked[shard][number] = 1
            unread = unread[BLOCK_BYTES:]

    def _unchecked_spans(self, addresses: Array, size: int) -> Array:
        spans = np.empty((len(addresses), size), np.uint8)
        for number, address in enumerate(addresses.tolist()):
            spans[number] = self._unchecked_read(address, size)
        return spans

    @abstractmethod
    def _unchecked_items(self, dtype: np.dtype[Any], shape: tuple[int, ...], base: int) -> Items:
        """Do what `items` does, without the check."""

    @abstractmethod
    def _unchecked_read(self, address: int, size: int) -> Array:
        """Do what `read` does, without the check."""


class CheckedItems:
    """`Items` that are checked before they are taken.

    Finding each item's shard and blocks would slow every batch. So the items are divided into
    *groups*, and a group is marked once all its blocks have passed. A large item, such as a frame,
    is a group by itself. After the first epoch, a call only looks up the marks.

        blocks    |  checked  |  checked  |           |
        groups    |   |   |   |   |   |   |   |   |   |
        marks       1   1   1   1   1   1   0   0   0

    Attributes:
        unchecked: The same items. Nothing taken from them may be used until `check` has passed it.
    """

    def __init__(self, data: ShardBytes, unchecked: Items, item_bytes: int, base: int) -> None:
        self.unchecked = unchecked
        self._data = data
        self._item_bytes = item_bytes
        self._base = base
        # A group has a power of two of items, because shifting is faster than dividing.
        self._shift = max(_GROUP_BYTES // item_bytes, 1).bit_length() - 1
        self._group_bytes = item_bytes << self._shift
        self._mark_bytes = data.group_marks(base, self._group_bytes)
        self._marks = np.frombuffer(self._mark_bytes, np.uint8)

    def take(self, indices: Array, axis: Any = None, out: Any = None, mode: Any = "clip") -> Any:
        self.check(indices)
        return self.unchecked.take(indices, axis, out, mode)

    def check(self, indices: Array) -> None:
        """Raise `DatasetError` if any of these items is damaged."""
        groups = indices >> self._shift if self._shift else indices
        marks = self._marks.take(groups, None, None, "clip")
        if 0 in marks.tobytes():  # For a batch, this is several times as fast as `all`.
            for first, last in _runs(self._outermost(indices[marks == 0])):
                self._check_run(first, last)

    def _outermost(self, indices: Array) -> Array:
        """Sort (N,) items, and keep each group's first and last. Their blocks hold the others."""
        indices.sort()
        if not self._shift:
            return indices
        groups = indices >> self._shift
        is_kept = np.ones(len(indices), bool)
        is_kept[1:-1] = groups[:-2] != groups[2:]
        kept: Array = indices[is_kept]
        return kept

    def _check_run(self, first: int, last: int) -> None:
        """Check consecutive items, unless the check of an earlier run has marked them meanwhile.

        They lie in one shard, because HDF5's own data comes between the columns of two.
        """
        if self._mark_bytes.find(b"\0", first >> self._shift, (last >> self._shift) + 1) >= 0:
            address = self._base + first * self._item_bytes
            blocks = self._data.check(address, (last - first + 1) * self._item_bytes)
            self._mark(*self._data.checked_around(blocks))

    def _mark(self, start: int, end: int) -> None:
        """Mark the groups that lie wholly between two addresses."""
        first = max(ceil_div(start - self._base, self._group_bytes), 0)
        stop = max((end - self._base) // self._group_bytes, 0)
        self._marks[first:stop] = 1


def _nothing_checked(shard: ShardRecord) -> bytearray:
    """Return a 0 for each block that is yet to pass, and a 1 for each that has no entry."""
    covered_blocks = block_count(shard.offsets.get(CHECKSUMS, 0))
    return bytearray(covered_blocks).ljust(block_count(shard.size), b"\1")


def _runs(numbers: Array) -> Iterator[tuple[int, int]]:
    """For [3, 4, 4, 5, 9], yield (3, 5) and (9, 9). There must be a number."""
    earlier = numbers[:-1]
    later = numbers[1:]
    is_gap = later - earlier > 1
    firsts = [numbers.item(0), *later[is_gap].tolist()]
    lasts = [*earlier[is_gap].tolist(), numbers.item(-1)]
    return zip(firsts, lasts, strict=True)


def as_items(data: Array, dtype: np.dtype[Any], shape: tuple[int, ...]) -> Array:
    """View (bytes,) uint8 as (N, *shape) items. Bytes after the last whole item are left out."""
    item_bytes = dtype.itemsize * math.prod(shape)
    usable_bytes = len(data) - len(data) % item_bytes
    return data[:usable_bytes].view(dtype).reshape(-1, *shape)
