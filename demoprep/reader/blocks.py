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
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from demoprep.base.arrays import Array, ceil_div
from demoprep.reader.orders import Blocks, Order, Share, Stretch
from demoprep.reader.permutation import epoch_rng
from demoprep.reader.recycler import Recycler
from demoprep.reader.views import View
from demoprep.reader.windows import Starts, ranges
from demoprep.store.frames import copy_frames

# Saved positions depend on the sizes that these constants give, and record them.
_POOL_BYTES = 256_000_000
"""The frames of a pool's own steps."""
_MOST_HELD_BYTES = 384_000_000
"""Those, and the frames on both sides of each block that its items reach."""
_MOST_POOL_BLOCKS = 1024
"""With tiny frames or none, a pool of more blocks would mix no better."""

# A block of either length is a whole number of a video shard's runs. Long blocks spend less on the
# frames that they share with their neighbours. Short ones mix better when few fit in a pool.
_LONG_BLOCK_STEPS = 64
_SHORT_BLOCK_STEPS = 32
_ENOUGH_LONG_BLOCKS = 256

_READ_BYTES = 16_000_000
"""Frames are read in parts of about this size, because a codec may need as much again."""


class BlockOrder(Order):
    """Shuffled blocks. The bytes of a step's frames fix its sizes, and no codec."""

    def __init__(self, view: View[Any], share: Share, seed: int) -> None:
        super().__init__(view.counts, "blocks", share, seed)
        frame_bytes = sum(map(math.prod, view.reader.spec.cameras.values()))
        pool_steps = _POOL_BYTES // max(frame_bytes, 1)
        is_roomy = pool_steps >= _ENOUGH_LONG_BLOCKS * _LONG_BLOCK_STEPS
        block_steps = _LONG_BLOCK_STEPS if is_roomy else _SHORT_BLOCK_STEPS
        affordable = _MOST_HELD_BYTES // max((block_steps + view.reach) * frame_bytes, 1)
        self._pool_blocks = max(min(pool_steps // block_steps, affordable, _MOST_POOL_BLOCKS), 1)
        # If a single block's frames would pass the bound, each batch reads its own.
        self._holds_frames = frame_bytes > 0 and affordable > 0
        self._blocks = _cut_blocks(view, block_steps)
        self.settings = {"block_steps": block_steps, "pool_blocks": self._pool_blocks}

    def deal(self, worker: int, worker_count: int) -> range:
        """Each worker takes an unbroken range of batches, so no two decode the same blocks.

        The last batch may be short, and must come last. A loader asks its workers in turn, so the
        first ones have a batch more, and their ranges lie at the end. With 8 batches and 3 workers:

            batch    0 1 | 2 3 4 | 5 6 7
            worker    2  |   0   |   1
        """
        short_length, long_count = divmod(self._share.batch_count, worker_count)
        if worker >= long_count:
            start = (worker - long_count) * short_length
            return range(start, start + short_length)
        long_length = short_length + 1
        start = self._share.batch_count - (long_count - worker) * long_length
        return range(start, start + long_length)

    def stretches(self, epoch: int, dealt: range, skipped: int) -> Iterator[Stretch]:
        """Yield the items of one pool after the other."""
        position = int(self._share.start_of(dealt.start))
        resume_at = int(self._share.start_of(dealt.start + skipped))
        blocks = self._between(epoch, position, self._share.start_of(dealt.stop))

        # Pools are equally large, so that the last mixes as well as the others.
        pool_count = ceil_div(len(blocks.size), self._pool_blocks)
        edges = np.arange(pool_count + 1) * len(blocks.size) // pool_count
        for first, stop in pairwise(edges.tolist()):
            pool = Blocks(first=blocks.first[first:stop], size=blocks.size[first:stop])
            size = int(pool.size.sum())
            if position + size > resume_at:
                seeds = np.random.SeedSequence(self._seed, spawn_key=(epoch, position))
                picks = np.random.default_rng(seeds).permutation(size)
                items = ranges(*pool)[picks[max(resume_at - position, 0) :]]
                yield Stretch(items, blocks=pool if self._holds_frames else None)
            position += size

    def _between(self, epoch: int, start: int, stop: int) -> Blocks:
        """Return an epoch's blocks between two positions. The first and the last may be cut."""
        shuffled = epoch_rng(self._seed, epoch).permutation(len(self._blocks.size))
        stops = np.cumsum(self._blocks.size[shuffled])
        starts = stops - self._blocks.size[shuffled]
        kept_starts = np.maximum(starts, start)
        size = np.minimum(stops, stop) - kept_starts
        first = self._blocks.first[shuffled] + (kept_starts - starts)
        return Blocks(first=first[size > 0], size=size[size > 0])


def _cut_blocks(view: View[Any], block_steps: int) -> Blocks:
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


def _first_items_from(view: View[Any], episode: Array, step: Array) -> Array:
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


class Pool:
    """A `FrameSource` that holds the frames of N blocks in memory.

    For each camera, a block has a line of L places, which starts with its oldest frame:

                   place   0    1    2   ...  35
        block 0           f32  f33  f34  ...  f67     Its rows are the steps 35 to 66.
        block 1           f0   f1   f2   ...  f3      A short block repeats its last frame.

    So frame f of a block's episode is at `f + offset`, and an item's location is that offset.
    """

    def __init__(self, view: View[Any]) -> None:
        self.cameras = view.reader.spec.cameras
        self._view = view
        self._threads = view.reader.stored.threads
        self._memory: dict[str, Recycler] = defaultdict(Recycler)
        self._frames: dict[str, Array] = {}

    def load(self, blocks: Blocks) -> None:
        """Read the frames of these blocks in place of those that it holds."""
        self._frames.clear()
        spans = self._view.spans(ranges(*blocks))
        firsts = np.cumsum(blocks.size) - blocks.size
        oldest = np.minimum.reduceat(spans.oldest, firsts)
        newest = np.maximum.reduceat(spans.newest, firsts)
        line_length = int((newest - oldest).max()) + 1
        steps = np.minimum(oldest[:, None] + np.arange(line_length), newest[:, None])  # (N, L)
        for camera in self.cameras:
            self._frames[camera] = self._read(camera, spans.episode[firsts], steps)

        stored_order = np.argsort(blocks.first)
        self._block_ends = (blocks.first + blocks.size)[stored_order]
        self._offsets = stored_order * line_length - oldest[stored_order]

    def locate(self, index: Array) -> Array:
        """Return the (1, B) location of items that are in the pool."""
        location: Array = self._offsets[None, self._block_ends.searchsorted(index, "right")]
        return location

    def frames(self, camera: str, location: Array, steps: Array, out: Array) -> None:
        copy_frames(self._frames[camera], steps + location[0, :, None], out, self._threads)

    def _read(self, camera: str, episode: Array, steps: Array) -> Array:
        """Return the (N * L, H, W, C) frames of the (N, L) observations of (N,) episodes."""
        reader = self._view.reader
        frame = self.cameras[camera]
        lines = self._memory[camera].empty(steps.shape + frame)
        at_a_time = max(_READ_BYTES // lines[0].nbytes, reader.options.threads)
        for start in range(0, len(lines), at_a_time):
            part = slice(start, start + at_a_time)
            location = reader.stored.locate(episode[part])
            reader.stored.frames(camera, location, steps[None, part], lines[None, part])
        return lines.reshape(-1, *frame)
