"""The order of a view's items: a pure function of seed, epoch and position.

An epoch puts all items in an order. Each rank takes an unbroken *share* of its positions. Here are
11 items, 2 ranks and batches of 5:

    position   0 1 2 3 4   5   |   6 7 8 9   10
    batch      ----0----   1   |   ---0---   1
                   rank 0      |     rank 1

Rank 1 makes its first batch short, because all ranks must yield equally many batches. With
`drop_last`, both have only one batch.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from types import MappingProxyType
from typing import Any, Literal, NamedTuple

import numpy as np

from demoprep.base import checks
from demoprep.base.arrays import Array, ceil_div
from demoprep.errors import UsageError
from demoprep.reader.permutation import Permutation, Seed, epoch_rng, permutation
from demoprep.reader.starts import ranges

Shuffle = Literal["episodes", "transitions", "blocks"] | bool | None

_STRETCH_ITEMS = 1 << 14
"""A computed shuffle takes dozens of NumPy calls, so many batches' items are computed at once."""


class Share:
    """One rank's positions in every epoch of `count` items. It checks the user's arguments.

    Attributes:
        batch_count: How many batches each rank yields in an epoch.
    """

    def __init__(
        self, count: int, batch_size: int, rank: int, world_size: int, drop_last: bool = False
    ) -> None:
        self.drop_last = checks.flag("drop_last", drop_last)
        self.batch_size = checks.integer("batch_size", batch_size)
        self.world_size = checks.integer("world_size", world_size)
        self.rank = checks.integer("rank", rank, 0, self.world_size - 1)

        # The items that are left over go to the first ranks, one to each.
        smallest_share, left_over = divmod(count, self.world_size)
        self._start = self.rank * smallest_share + min(self.rank, left_over)
        self._size = smallest_share + 1 if self.rank < left_over else smallest_share
        largest_share = ceil_div(count, self.world_size)
        self.batch_count = ceil_div(largest_share, self.batch_size)
        if self.drop_last:
            self.batch_count = smallest_share // self.batch_size
            self._size = self.batch_count * self.batch_size
        if self.batch_count > smallest_share:
            raise UsageError(
                f"{count:,} items in batches of {self.batch_size} cannot give "
                f"{self.world_size} ranks equally many batches; use fewer ranks or larger batches"
            )

    def start_of(self, batch: int | Array) -> Any:
        """Return the position at which each batch starts. `batch_count` gives the share's end."""
        full_batches = batch * min(self.batch_size, self._size)
        later_batches = self.batch_count - batch  # Each of them needs an item.
        return self._start + np.minimum(full_batches, self._size - later_batches)

    def cut(self, batches: range) -> Iterator[tuple[Array, Array]]:
        """Yield the (N,) first positions and the (N,) sizes of these batches, some at a time."""
        at_a_time = ceil_div(_STRETCH_ITEMS, self.batch_size)
        for first in range(0, len(batches), at_a_time):
            part = batches[first : first + at_a_time]
            numbers = np.arange(part.start, part.stop, part.step, dtype=np.int64)
            starts = self.start_of(numbers)
            yield starts, self.start_of(numbers + 1) - starts


class Blocks(NamedTuple):
    """N runs of consecutive items: the (N,) number of each one's first, and its (N,) size."""

    first: Array
    size: Array


class Stretch(NamedTuple):
    """The next (N,) int64 items of an order, and for each part the blocks whose frames to hold."""

    items: Array
    blocks: tuple[Blocks | None, ...] = ()


class Order(ABC):
    """Says which items a rank's batches have, by one permutation of each epoch.

    Attributes:
        settings: What a saved state must agree with, beside the user's arguments.
    """

    settings: Mapping[str, Any] = MappingProxyType({})

    def deal(self, share: Share, worker: int, worker_count: int) -> range:
        """Return the batches of every epoch that one of a loader's workers builds.

        Workers take turns, so a loader that asks them in turn yields the epoch in its order.
        """
        return range(worker, share.batch_count, worker_count)

    def stretches(self, share: Share, epoch: int, dealt: range, skipped: int) -> Iterator[Stretch]:
        """Yield the items of the `dealt` batches of an epoch, without the first `skipped`."""
        items_at = self.permutation(epoch)
        for starts, sizes in share.cut(dealt[skipped:]):
            yield Stretch(items_at(ranges(starts, sizes)))

    @abstractmethod
    def permutation(self, epoch: int) -> Permutation:
        """Return what gives the items at an epoch's positions."""


class PooledOrder(ABC):
    """Like an `Order`, but each range of positions is mixed by itself, a pool at a time."""

    settings: Mapping[str, Any]

    def deal(self, share: Share, worker: int, worker_count: int) -> range:
        """Each worker takes an unbroken range of batches, so no two decode the same blocks.

        The last batch may be short, and must come last. A loader asks its workers in turn, so the
        first ones have a batch more, and their ranges lie at the end. With 8 batches and 3 workers:

            batch    0 1 | 2 3 4 | 5 6 7
            worker    2  |   0   |   1
        """
        short_length, long_count = divmod(share.batch_count, worker_count)
        if worker >= long_count:
            start = (worker - long_count) * short_length
            return range(start, start + short_length)
        long_length = short_length + 1
        start = share.batch_count - (long_count - worker) * long_length
        return range(start, start + long_length)

    def stretches(self, share: Share, epoch: int, dealt: range, skipped: int) -> Iterator[Stretch]:
        batches = (dealt.start, dealt.stop, dealt.start + skipped)
        start, stop, resume_at = (int(share.start_of(batch)) for batch in batches)
        return self.between(epoch, start, stop, resume_at)

    @abstractmethod
    def between(self, epoch: int, start: int, stop: int, resume_at: int) -> Iterator[Stretch]:
        """Yield the items of a range of positions, from the position `resume_at` on."""


class ItemOrder(Order):
    """The stored order, or a shuffle of the items or the episodes, whose (E,) counts are given."""

    def __init__(self, counts: Array, shuffle: Shuffle, seed: Seed) -> None:
        self._counts = counts
        self._shuffle = shuffle
        self._seed = seed

    def permutation(self, epoch: int) -> Permutation:
        if not self._shuffle:
            return lambda positions: positions
        rng = epoch_rng(self._seed, epoch)
        if self._shuffle == "episodes":
            return _shuffled_episodes(self._counts, rng)
        return permutation(int(self._counts.sum()), rng)


def _shuffled_episodes(counts: Array, rng: np.random.Generator) -> Permutation:
    """Shuffle the episodes, and keep the items of each in order.

    All items of an episode move by the same distance. With 2, 3 and 1 items, in the order 1, 2, 0:

        position   0  1  2 |  3 |  4  5
        item       2  3  4 |  5 |  0  1
        distance     +2    | +2 |   -4
    """
    episodes = rng.permutation(len(counts))
    shuffled_ends = np.cumsum(counts[episodes])
    distances = np.cumsum(counts)[episodes] - shuffled_ends
    return lambda positions: positions + distances[shuffled_ends.searchsorted(positions, "right")]
