"""The order of a view's items: a pure function of seed, epoch and position.

An epoch puts all items in an order. Each rank takes an unbroken *share* of its positions. Here are
11 items, 2 ranks and batches of 5:

    position   0 1 2 3 4   5   |   6 7 8 9   10
    batch      ----0----   1   |   ---0---   1
                   rank 0      |     rank 1

Rank 1 makes its first batch short, because all ranks must yield equally many batches.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from demoprep.base import checks
from demoprep.base.arrays import Array, ceil_div
from demoprep.errors import UsageError
from demoprep.reader.permutation import Permutation, epoch_rng, permutation
from demoprep.reader.windows import ranges

_STRETCH_ITEMS = 1 << 14
"""A computed shuffle takes dozens of NumPy calls, so many batches' items are computed at once."""


class Share:
    """One rank's positions in every epoch of `count` items. It checks the user's arguments.

    Attributes:
        batch_count: How many batches each rank yields in an epoch.
    """

    def __init__(self, count: int, batch_size: int, rank: int, world_size: int) -> None:
        self.batch_size = checks.integer("batch_size", batch_size)
        self.world_size = checks.integer("world_size", world_size)
        self.rank = checks.integer("rank", rank, 0, self.world_size - 1)

        # The items that are left over go to the first ranks, one to each.
        smallest_share, left_over = divmod(count, self.world_size)
        self._start = self.rank * smallest_share + min(self.rank, left_over)
        self._size = smallest_share + 1 if self.rank < left_over else smallest_share
        largest_share = ceil_div(count, self.world_size)
        self.batch_count = ceil_div(largest_share, self.batch_size)
        if self.batch_count > smallest_share:
            raise UsageError(
                f"{count:,} rows in batches of {self.batch_size} cannot give "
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
    """The next (N,) int64 items of an order, and the blocks whose frames to hold for them."""

    items: Array
    blocks: Blocks | None = None


class Order:
    """Says which items one rank's batches have, by one permutation of each epoch.

    Args:
        counts: (E,) int64, the items of each episode.
        shuffle: The user's, checked.

    Attributes:
        settings: What a saved state must agree with, beside the user's arguments.
    """

    def __init__(self, counts: Array, shuffle: str | bool | None, share: Share, seed: int) -> None:
        self._counts = counts
        self._shuffle = shuffle
        self._share = share
        self._seed = seed
        self.settings: dict[str, int] = {}

    def deal(self, worker: int, worker_count: int) -> range:
        """Return the batches of every epoch that one of a loader's workers builds.

        Workers take turns, so a loader that asks them in turn yields the epoch in its order.
        """
        return range(worker, self._share.batch_count, worker_count)

    def stretches(self, epoch: int, dealt: range, skipped: int) -> Iterator[Stretch]:
        """Yield the items of the `dealt` batches of an epoch, without the first `skipped`."""
        items_at = self._permutation(epoch_rng(self._seed, epoch))
        for starts, sizes in self._share.cut(dealt[skipped:]):
            yield Stretch(items_at(ranges(starts, sizes)))

    def _permutation(self, rng: np.random.Generator) -> Permutation:
        if self._shuffle == "episodes":
            return _shuffled_episodes(self._counts, rng)
        if self._shuffle:
            return permutation(int(self._counts.sum()), rng)
        return lambda positions: positions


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
