"""A view times an order: the batches of one rank.

`Items.batches` and `TorchDataset` both follow a `Schedule`, so they agree on every order.
"""

import functools
import itertools
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np

from demoprep.base import checks
from demoprep.errors import UsageError
from demoprep.reader.batch import join_batches, slice_batch
from demoprep.reader.blocks import BlockOrder
from demoprep.reader.iterator import Batches
from demoprep.reader.mix_orders import MixedOrder, MixedPooledOrder, Turns
from demoprep.reader.orders import ItemOrder, Order, PooledOrder, Share, Shuffle, Stretch
from demoprep.reader.pool import Pool
from demoprep.reader.views import Draft, Origin, View
from demoprep.store.codecs import DEFAULT_CODEC

T = TypeVar("T")

_ORDERS_BY_NAME: dict[str, Shuffle] = {
    "transitions": True,
    "episodes": "episodes",
    "blocks": "blocks",
}

# Groups of 1,024 items in 1 MiB are a fifth slower for windows.
_GROUP_ITEMS = 8192
_GROUP_BYTES = 24 << 20


class Schedule(Generic[T]):
    """Says what every batch holds. It never changes. `Items.batches` explains the arguments.

    Attributes:
        settings: All that decides which batch a position has, as plain values.
    """

    def __init__(
        self,
        view: View[T],
        batch_size: int,
        shuffle: Any,
        seed: int,
        rank: int,
        world_size: int,
        drop_last: bool = False,
    ) -> None:
        shuffle = bool(view.weights) if shuffle is None else _checked_shuffle(shuffle)
        seed = checks.integer("seed", seed, 0)
        self.share = Share(int(view.counts.sum()), batch_size, rank, world_size, drop_last)
        self._view = view
        self._order = _order_of(view, shuffle, seed)
        for part in view.parts:
            reader = part.reader
            is_compressed = reader.stored.cameras and reader.manifest.compression != DEFAULT_CODEC
            if shuffle is True and is_compressed and part.noun == "rows":
                _recommend_blocks(reader.folder)
        self.settings: dict[str, Any] = {
            **view.settings,
            "batch_size": self.share.batch_size,
            "shuffle": shuffle,
            "seed": seed,
            "rank": self.share.rank,
            "world_size": self.share.world_size,
            "drop_last": self.share.drop_last,
            **self._order.settings,
        }

    def batches(self, epochs: int | None, prefetch: int) -> Batches[T]:
        """Return an iterator over this many epochs, or an endless one for None."""
        batch_count = self.share.batch_count
        total = None
        if epochs is not None:
            total = checks.integer("epochs", epochs, 0) * batch_count
        elif batch_count == 0:
            fix = "use smaller batches" if self._view.counts.any() else "choose episodes with some"
            raise UsageError(f"there is no batch of {self._view.noun} to repeat for ever; {fix}")
        start = functools.partial(self._stream, range(batch_count), 0)
        return Batches(start, total, self.settings, prefetch)

    def one_pass(self, epoch: int, worker: int, worker_count: int) -> Batches[T]:
        """Return a loader's worker's part of an epoch."""
        dealt = self._order.deal(self.share, worker, worker_count)
        start = functools.partial(self._stream, dealt, epoch)
        return Batches(start, len(dealt), self.settings, prefetch=0)

    def _stream(self, dealt: range, first_epoch: int, position: int) -> Iterator[T]:
        """Yield the `dealt` batches of every epoch from the first on, but for `position` many."""
        whole_epochs, skipped = divmod(position, len(dealt))
        builder = _GroupBuilder(self._view, self.share.batch_size)
        for epoch in itertools.count(first_epoch + whole_epochs):
            stretches = self._order.stretches(self.share, epoch, dealt, skipped)
            for _, sizes in self.share.cut(dealt[skipped:]):
                for size in sizes.tolist():
                    yield builder.next_batch(stretches, size)
            skipped = 0


def _checked_shuffle(shuffle: Any) -> Shuffle:
    """Return one name for each order."""
    if isinstance(shuffle, bool | np.bool_):
        return bool(shuffle)
    if not isinstance(shuffle, str) or shuffle not in _ORDERS_BY_NAME:
        raise UsageError(f'shuffle must be True, False, "blocks" or "episodes", not {shuffle!r}')
    return _ORDERS_BY_NAME[shuffle]


def _order_of(view: View[Any], shuffle: Shuffle, seed: int) -> Order | PooledOrder:
    parts = view.parts
    if not view.weights and shuffle != "blocks":
        return ItemOrder(view.counts, shuffle, seed)
    if not view.weights and len(parts) == 1:
        return BlockOrder(parts[0], seed)

    sizes = [int(part.counts.sum()) for part in parts]
    weights = view.weights or sizes
    turns = Turns(sizes, weights, seed)
    seeds = [(seed, number) for number in range(1, len(parts) + 1)]
    if shuffle == "blocks":
        memory_shares = [weight / (sum(weights) or 1) for weight in weights]
        return MixedPooledOrder(turns, list(map(BlockOrder, parts, seeds, memory_shares)))
    orders = [ItemOrder(part.counts, shuffle, own) for part, own in zip(parts, seeds, strict=True)]
    return MixedOrder(turns, orders)


class _GroupBuilder(Generic[T]):
    """Builds consecutive batches, and drafts a group of them at a time.

    Copying a batch's frames empties the processor's cache, and after that the dozens of NumPy calls
    for the next batch's small columns are slow. So those calls are made once for a group, and only
    the frames are read when each batch is due. That gains 5 to 15% with batches of 32 rows.

        stretches   |--------------------------|-------------------|
        groups      |---|-------|--------------|-|---------------|-|
        batches     |---|---|---|---|---|---|----|---|---|---|---|-|
    """

    def __init__(self, view: View[T], batch_size: int) -> None:
        self._view = view
        self._batch_size = batch_size
        most_items = min(_GROUP_ITEMS, _GROUP_BYTES // view.item_bytes)
        self._most_batches = max(most_items // batch_size, 1)
        self._group_batches = 1  # It doubles, so that the first batch waits for no other's items.
        self._pools = [Pool(part) for part in view.parts]
        self._rest = Stretch(np.zeros(0, np.int64))  # What is not drafted yet of the stretch.
        self._group: Draft[T]
        self._origin: Origin | None = None
        self._group_size = 0
        self._used = 0

    def next_batch(self, stretches: Iterator[Stretch], size: int) -> T:
        """Build the next `size` items. They come in pieces if a pool ends among them."""
        pieces = []
        while size:
            if self._used == self._group_size:
                self._draft_group(stretches, size)
            count = min(size, self._group_size - self._used)
            pieces.append(self._finish(slice(self._used, self._used + count)))
            self._used += count
            size -= count
        return pieces[0] if len(pieces) == 1 else join_batches(pieces)

    def _draft_group(self, stretches: Iterator[Stretch], lacking: int) -> None:
        """Draft the items that a batch lacks and some further batches, within one stretch."""
        self._origin = None  # It may hold the memory that the next pool needs.
        if not len(self._rest.items):
            self._rest = next(stretches)
            for pool, held in zip(self._pools, self._rest.blocks, strict=False):
                pool.hold(held)
        items, blocks = self._rest
        index = items[: lacking + (self._group_batches - 1) * self._batch_size].copy()
        self._rest = Stretch(items[len(index) :], blocks)
        self._group_batches = min(2 * self._group_batches, self._most_batches)

        self._group = self._view.draft(index)
        if blocks:
            for pool, (places, own) in zip(self._pools, self._view.split(index), strict=True):
                if pool.blocks:
                    self._group.location[0, places] = pool.locate(own)
        self._origin = self._view.origin(self._group, [pool.source() for pool in self._pools])
        self._group_size = len(index)
        self._used = 0

    def _finish(self, own: slice) -> T:
        for part in self._view.parts:
            _ = part.reader.stored  # This raises if the dataset has been closed since.
        assert self._origin
        source, location = self._origin
        batch, _, stacks = self._group
        origins = [(source, location[:, own])]
        return self._view.add_frames(slice_batch(batch, own), stacks[:, own], origins)


@functools.cache
def _recommend_blocks(folder: Path) -> None:
    """Say it once for each dataset in a process, which is what the cache is for."""
    logging.getLogger("demoprep").warning(
        "note: %s is compressed, so a shuffle of all rows decodes each frame many times; "
        'shuffle="blocks" is faster',
        folder,
    )
