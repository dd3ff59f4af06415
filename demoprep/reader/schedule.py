"""A view times an order: the batches of one rank.

`Items.batches` and `TorchDataset` both follow a `Schedule`, so they agree on every order.
"""

import functools
import itertools
import logging
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Generic, Literal, TypeVar

import numpy as np

from demoprep.base import checks
from demoprep.errors import UsageError
from demoprep.reader.batch import join_batches, slice_batch
from demoprep.reader.blocks import BlockOrder, Pool
from demoprep.reader.iterator import Batches
from demoprep.reader.orders import Order, Share, Stretch
from demoprep.reader.views import Draft, Origins, View
from demoprep.store.codecs import DEFAULT_CODEC

T = TypeVar("T")

Shuffle = Literal["episodes", "transitions", "blocks"] | bool | None

# A group of batches is small enough to stay in the processor's cache.
_GROUP_ITEMS = 1024
_GROUP_BYTES = 1 << 20


class Schedule(Generic[T]):
    """Says what every batch holds. It never changes. `Items.batches` explains the arguments."""

    def __init__(
        self, view: View[T], batch_size: int, shuffle: Any, seed: int, rank: int, world_size: int
    ) -> None:
        shuffle = view.checked_shuffle(shuffle)
        seed = checks.integer("seed", seed, 0)
        self.share = Share(int(view.counts.sum()), batch_size, rank, world_size)
        self._view = view
        self._order = Order(view.counts, shuffle, self.share, seed)
        if shuffle == "blocks":
            self._order = BlockOrder(view, self.share, seed)
        reader = view.reader
        is_compressed = reader.stored.cameras and reader.manifest.compression != DEFAULT_CODEC
        if shuffle == "transitions" and is_compressed:
            _recommend_blocks(reader.folder)
        self._settings: dict[str, Any] = {
            "dataset": reader.identity,
            "batch_size": self.share.batch_size,
            "shuffle": shuffle,
            "seed": seed,
            "rank": self.share.rank,
            "world_size": self.share.world_size,
            **view.settings,
            **self._order.settings,
        }

    def batches(self, epochs: int | None, prefetch: int) -> Batches[T]:
        """Return an iterator over this many epochs, or an endless one for None."""
        batch_count = self.share.batch_count
        total = None
        if epochs is not None:
            total = checks.integer("epochs", epochs, 0) * batch_count
        elif batch_count == 0:
            raise UsageError(
                "there are no rows to repeat for ever; choose episodes with labelled steps"
            )
        start = functools.partial(self._stream, range(batch_count), 0)
        return Batches(start, total, self._settings, prefetch)

    def one_pass(self, epoch: Callable[[], int], worker: int, worker_count: int) -> Batches[T]:
        """Return a loader's worker's part of an epoch, which is asked for with the first batch."""
        dealt = self._order.deal(worker, worker_count)
        epoch = functools.cache(epoch)

        def start(position: int) -> Iterator[T]:
            return self._stream(dealt, epoch(), position)

        return Batches(start, len(dealt), self._settings, prefetch=0)

    def _stream(self, dealt: range, first_epoch: int, position: int) -> Iterator[T]:
        """Yield the `dealt` batches of every epoch from the first on, but for `position` many."""
        whole_epochs, skipped = divmod(position, len(dealt))
        builder = _GroupBuilder(self._view, self.share.batch_size)
        for epoch in itertools.count(first_epoch + whole_epochs):
            stretches = self._order.stretches(epoch, dealt, skipped)
            for _, sizes in self.share.cut(dealt[skipped:]):
                for size in sizes.tolist():
                    yield builder.next_batch(stretches, size)
            skipped = 0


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
        item_bytes = view.width * view.reader.stored.step_bytes + view.reach * np.int64().nbytes
        self._most_batches = max(min(_GROUP_ITEMS, _GROUP_BYTES // item_bytes) // batch_size, 1)
        self._group_batches = 1  # It doubles, so that the first batch waits for no other's items.
        self._pool = Pool(view)
        self._rest = Stretch(np.zeros(0, np.int64))  # What is not drafted yet of the stretch.
        self._group: Draft[T]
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
        if not len(self._rest.items):
            self._rest = next(stretches)
            if self._rest.blocks:
                self._pool.load(self._rest.blocks)
        items, blocks = self._rest
        index = items[: lacking + (self._group_batches - 1) * self._batch_size].copy()
        self._rest = Stretch(items[len(index) :], blocks)
        self._group_batches = min(2 * self._group_batches, self._most_batches)

        self._group = self._view.draft(index)
        if blocks:
            self._group = self._group._replace(location=self._pool.locate(index))
        self._group_size = len(index)
        self._used = 0

    def _finish(self, own: slice) -> T:
        stored = self._view.reader.stored  # This raises if the dataset has been closed since.
        source = self._pool if self._rest.blocks else stored
        batch, location, stacks = self._group
        origins: Origins = [(source, location[:, own])]
        return self._view.add_frames(slice_batch(batch, own), stacks[:, own], origins)


@functools.cache
def _recommend_blocks(folder: Path) -> None:
    """Say it once for each dataset in a process, which is what the cache is for."""
    logging.getLogger("demoprep").warning(
        'note: %s is compressed, so shuffle="transitions" decodes each frame many times; '
        'shuffle="blocks" is faster',
        folder,
    )
