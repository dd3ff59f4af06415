"""The orders of a mix: which part has each position, and which of its items comes there.

Each part goes through its own shuffled epochs, whatever the mix's epochs are. With a part A of 3
items and a part B of 2, at equal weights:

    position     0  1  2  3  4 | 5  6  7  8  9         two epochs of the mix
    part         A  B  B  A  B | A  A  B  A  B         the *turns*
    A's draws    0        1      2 |3     4            A's second epoch begins with draw 3
    B's draws       0  1    |2         3    |4
"""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import lru_cache
from itertools import pairwise

import numpy as np

from demoprep.base.arrays import Array
from demoprep.reader.blocks import BlockOrder
from demoprep.reader.orders import Order, PooledOrder, Stretch
from demoprep.reader.permutation import Permutation, epoch_rng

_ROUND_POSITIONS = 4096  # Saved positions depend on it.


class Turns:
    """Gives each position of each epoch to a part.

    An epoch is cut into *rounds*. At the end of each, every part has had its share of all positions
    so far. Inside a round the turns are shuffled. So any position is found without those before it.
    If the weights are the parts' sizes, each part has exactly one epoch in each of the mix's.
    """

    def __init__(self, sizes: Sequence[int], weights: Sequence[float], seed: int) -> None:
        self.sizes = sizes
        self.first_items = np.cumsum(sizes) - sizes
        self._weights = [Fraction(weight) for weight in weights]
        self._count = sum(sizes)
        self._seed = seed

    def between(self, epoch: int, start: int, stop: int) -> tuple[list[int], Array]:
        """Return each part's draws before `start`, and the part of each position to `stop`."""
        round_starts = range(start - start % _ROUND_POSITIONS, stop, _ROUND_POSITIONS)
        rounds = [self._round(epoch, first) for first in round_starts]
        parts = np.concatenate([np.zeros(0, np.int64), *rounds])
        passed = start - round_starts.start
        earlier = self._shares(epoch * self._count + round_starts.start)
        in_round = np.bincount(parts[:passed], minlength=len(self.sizes)).tolist()
        draws = [before + since for before, since in zip(earlier, in_round, strict=True)]
        return draws, parts[passed : passed + stop - start]

    def draws_before(self, epoch: int, position: int) -> list[int]:
        """Return how many items each part has given before a position, in all epochs."""
        draws, _ = self.between(epoch, position, position)
        return draws

    def _round(self, epoch: int, first: int) -> Array:
        stop = min(first + _ROUND_POSITIONS, self._count)
        before = self._shares(epoch * self._count + first)
        after = self._shares(epoch * self._count + stop)
        counts = [later - earlier for earlier, later in zip(before, after, strict=True)]
        seeds = np.random.SeedSequence(self._seed, spawn_key=(epoch, first))
        return np.random.default_rng(seeds).permutation(np.repeat(range(len(counts)), counts))

    def _shares(self, positions: int) -> list[int]:
        """Divide positions by weight. Each part takes from the rest, so no share ever falls."""
        shares = []
        weight_left = sum(self._weights)
        for weight in self._weights:
            shares.append(positions * weight // weight_left if weight else 0)
            positions -= shares[-1]
            weight_left -= weight
        return shares


class MixedOrder(Order):
    """Takes turns among parts whose orders are permutations."""

    def __init__(self, turns: Turns, parts: Sequence[Order]) -> None:
        self._turns = turns
        self._parts = parts

    def permutation(self, epoch: int) -> Permutation:
        """Return the epoch's items by rising position. Unlike in other orders, they can repeat."""
        turns = self._turns
        # A part's epoch often spans many calls, and a call may span the end of one.
        permutations = [lru_cache(2)(part.permutation) for part in self._parts]

        def items_at(positions: Array) -> Array:
            start = int(positions[0])
            first_draws, parts = turns.between(epoch, start, int(positions[-1]) + 1)
            items = np.empty_like(parts)
            for part, first_draw in enumerate(first_draws):
                places = np.flatnonzero(parts == part)
                own = [
                    permutations[part](own_epoch)(np.arange(first, stop))
                    for own_epoch, first, stop in _by_epoch(
                        first_draw, first_draw + len(places), turns.sizes[part]
                    )
                ]
                if own:
                    items[places] = turns.first_items[part] + np.concatenate(own)
            return items.take(positions - start)

        return items_at


class MixedPooledOrder(PooledOrder):
    """Takes turns among parts that each hold a pool. A stretch ends where any pool does."""

    def __init__(self, turns: Turns, parts: Sequence[BlockOrder]) -> None:
        self._turns = turns
        self._parts = parts
        self.settings = {key: [part.settings[key] for part in parts] for key in parts[0].settings}

    def between(self, epoch: int, start: int, stop: int, resume_at: int) -> Iterator[Stretch]:
        turns = self._turns
        draws = [turns.draws_before(epoch, position) for position in (start, stop, resume_at)]
        streams = list(map(self._pools_of, range(len(self._parts)), *draws))
        rests = [Stretch(np.zeros(0, np.int64), (part.single_pool,)) for part in self._parts]
        edges = [*range(resume_at, stop, _ROUND_POSITIONS), stop]
        for first, last in pairwise(edges):
            _, parts = turns.between(epoch, first, last)
            while len(parts):
                if not len(rests[parts[0]].items):
                    rests[parts[0]] = next(streams[parts[0]])
                items = self._take(parts, rests)
                yield Stretch(items, tuple(rest.blocks[0] for rest in rests))
                parts = parts[len(items) :]

    def _pools_of(self, part: int, start: int, stop: int, resume_at: int) -> Iterator[Stretch]:
        """Yield a part's pools between two of its draws, from the draw `resume_at` on."""
        size = self._turns.sizes[part]
        order = self._parts[part]
        if order.is_small:
            # A small part may have many epochs in a batch, so it is read once for them all.
            for draw in range(resume_at, stop, _ROUND_POSITIONS):
                epochs = _by_epoch(draw, min(draw + _ROUND_POSITIONS, stop), size)
                items = [
                    epoch_rng(order.seed, epoch).permutation(size)[first:last]
                    for epoch, first, last in epochs
                ]
                yield Stretch(np.concatenate(items), (order.single_pool,))
            return
        for epoch, first, last in _by_epoch(start, stop, size):
            resumed = max(resume_at - epoch * size, first)
            if resumed < last:
                yield from order.between(epoch, first, last, resumed)

    def _take(self, parts: Array, rests: list[Stretch]) -> Array:
        """Take the items of the next turns out of `rests`, until a part has none for its turn."""
        places = [np.flatnonzero(parts == part) for part in range(len(rests))]
        unserved = [own[len(rest.items) :] for own, rest in zip(places, rests, strict=True)]
        count = min((int(own[0]) for own in unserved if len(own)), default=len(parts))
        items = np.empty(count, np.int64)
        for part, rest in enumerate(rests):
            own = places[part][places[part] < count]
            items[own] = self._turns.first_items[part] + rest.items[: len(own)]
            rests[part] = rest._replace(items=rest.items[len(own) :])
        return items


def _by_epoch(start: int, stop: int, size: int) -> Iterator[tuple[int, int, int]]:
    """Cut a range of draws at the ends of epochs of `size`. Yield each epoch and its positions."""
    while start < stop:
        epoch, first = divmod(start, size)
        last = min(first + stop - start, size)
        yield epoch, first, last
        start += last - first
