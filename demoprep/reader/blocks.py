"""`shuffle="blocks"`: an order in which each frame is read or decoded about once an epoch.

Episodes are cut into *blocks* of consecutive steps, and each epoch shuffles the blocks. A rank, or
a loader's worker, takes an unbroken range of that order, a *pool* of blocks at a time. A pool's
frames are read into memory once, and its items come in a random order:

    stored     A0 A1 A2 | B0 B1 | C0 C1 C2                  three episodes, in eight blocks
    shuffled   |--B1--|--A2--|--C0--|--A0--|--C2--|--A1--|--B0--|--C1--|
    ranks      |---------- rank 0 ------------|-------- rank 1 --------|
    pools      |---- pool 0 --------|-pool 1--|- pool 0 -|-- pool 1 ---|

So only a block at the edge of a range, here C2, is read by two of them.
"""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from demoprep.base.arrays import Array, ceil_div
from demoprep.reader.orders import Blocks, PooledOrder, Stretch
from demoprep.reader.permutation import Seed, epoch_rng
from demoprep.reader.starts import Starts, ranges
from demoprep.reader.views import DatasetView

# Saved positions depend on the sizes that these constants give, and record them.
_POOL_BYTES = 256_000_000
"""The frames of a pool's own steps."""
_MOST_HELD_BYTES = 384_000_000
"""Those, and the frames on both sides of each block that its items reach."""
_MOST_POOL_BLOCKS = 1024
"""With tiny frames or none, a pool of more blocks would mix no better."""

# A block of any length is a whole number of a video shard's runs. Long blocks spend less on the
# frames that they share with their neighbours. Short ones mix better when few fit in a pool.
_LONG_BLOCK_STEPS = 64
_SHORT_BLOCK_STEPS = 32
_ENOUGH_LONG_BLOCKS = 256
_ENOUGH_SHORT_BLOCKS = 32
_SHORTEST_BLOCK_STEPS = 4
_STEPS_PER_SHARED_FRAME = 8


class BlockOrder(PooledOrder):
    """Shuffled blocks. The bytes of all cameras' frames fix its sizes, whatever is read and how.

    Args:
        memory_share: Its share of the memory for pools, which the parts of a mix divide.

    Attributes:
        is_small: Whether one pool has room for all of its blocks.
        single_pool: Those blocks then, if their frames are held.
    """

    def __init__(self, view: DatasetView[Any], seed: Seed, memory_share: float = 1) -> None:
        self.seed = seed
        frame_bytes = sum(map(math.prod, view.reader.spec.cameras.values()))
        pool_steps = int(_POOL_BYTES * memory_share) // max(frame_bytes, 1)
        block_steps = _block_steps(view, pool_steps, is_part=memory_share < 1)
        block_bytes = (block_steps + view.reach) * frame_bytes
        affordable = int(_MOST_HELD_BYTES * memory_share) // max(block_bytes, 1)
        self._pool_blocks = max(min(pool_steps // block_steps, affordable, _MOST_POOL_BLOCKS), 1)
        # If a single block's frames would pass the bound, each batch reads its own.
        self._holds_frames = bool(view.reader.fields.cameras and affordable and view.counts.any())
        self._blocks = _cut_blocks(view, block_steps)
        self.is_small = len(self._blocks.size) <= self._pool_blocks
        self.single_pool = self._blocks if self.is_small and self._holds_frames else None
        self.settings = {"block_steps": block_steps, "pool_blocks": self._pool_blocks}

    def between(self, epoch: int, start: int, stop: int, resume_at: int) -> Iterator[Stretch]:
        """Yield the items of one pool after the other."""
        position = start
        blocks = self._blocks_between(epoch, start, stop)

        # Pools are equally large, so that the last mixes as well as the others.
        pool_count = ceil_div(len(blocks.size), self._pool_blocks)
        edges = np.arange(pool_count + 1) * len(blocks.size) // pool_count
        for first, last in pairwise(edges.tolist()):
            pool = Blocks(first=blocks.first[first:last], size=blocks.size[first:last])
            size = int(pool.size.sum())
            if position + size > resume_at:
                seeds = np.random.SeedSequence(self.seed, spawn_key=(epoch, position))
                picks = np.random.default_rng(seeds).permutation(size)
                items = ranges(*pool)[picks[max(resume_at - position, 0) :]]
                yield Stretch(items, blocks=(pool if self._holds_frames else None,))
            position += size

    def _blocks_between(self, epoch: int, start: int, stop: int) -> Blocks:
        """Return an epoch's blocks between two positions. The first and the last may be cut."""
        shuffled = epoch_rng(self.seed, epoch).permutation(len(self._blocks.size))
        stops = np.cumsum(self._blocks.size[shuffled])
        starts = stops - self._blocks.size[shuffled]
        kept_starts = np.maximum(starts, start)
        size = np.minimum(stops, stop) - kept_starts
        first = self._blocks.first[shuffled] + (kept_starts - starts)
        return Blocks(first=first[size > 0], size=size[size > 0])


def _block_steps(view: DatasetView[Any], pool_steps: int, *, is_part: bool) -> int:
    """Choose blocks short enough that a pool mixes many, while few of their frames are shared."""
    if pool_steps >= _ENOUGH_LONG_BLOCKS * _LONG_BLOCK_STEPS:
        return _LONG_BLOCK_STEPS
    if view.noun == "rows" and len(view.reader.spec.cameras) == 1 and not is_part:
        return _SHORT_BLOCK_STEPS  # Users have saved positions in this order.
    steps = _SHORT_BLOCK_STEPS
    shortest = max(_SHORTEST_BLOCK_STEPS, _STEPS_PER_SHARED_FRAME * view.lookback)
    while pool_steps < _ENOUGH_SHORT_BLOCKS * steps and steps // 2 >= shortest:
        steps //= 2
    return steps


def _cut_blocks(view: DatasetView[Any], block_steps: int) -> Blocks:
    """Return the blocks that have items. An item belongs to the block that has its last step.

    The cuts are shifted so that a block's oldest frame is the first of a video shard's run, and no
    earlier run has to be decoded. With stacks of 4, no macros and blocks of 32:

        steps    0..2 | 3..34 | 35..66 | 67..
        frames   0..3 | 0..35 | 32..67 | 64..
    """
    # Each episode's first block is that much short, and may be empty.
    lead = block_steps - view.lookback % block_steps
    cuts = Starts(ceil_div(view.reader.episode_steps + lead, block_steps), stride=block_steps)
    episode, step = cuts.find(np.arange(cuts.count))
    first = _first_items_from(view, episode, step - lead)
    size = np.diff(first, append=view.counts.sum())
    return Blocks(first=first[size > 0], size=size[size > 0])


def _first_items_from(view: DatasetView[Any], episode: Array, step: Array) -> Array:
    """Return the first item of each (N,) episode whose last step is that `step` or a later one.

    Where there is none, it is the next episode's first. These are N binary searches, side by side.
    """
    high: Array = np.cumsum(view.counts)[episode]
    low: Array = high - view.counts[episode]
    searching = np.flatnonzero(low < high)
    while len(searching):
        middle = (low[searching] + high[searching]) // 2
        is_too_early = view.spans(middle).last_step < step[searching]
        low[searching[is_too_early]] = middle[is_too_early] + 1
        high[searching[~is_too_early]] = middle[~is_too_early]
        searching = searching[low[searching] < high[searching]]
    return low
