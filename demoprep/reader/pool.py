"""The frames of some blocks, held in memory while their items are served."""

from collections import defaultdict
from typing import Any

import numpy as np

from demoprep.base.arrays import Array
from demoprep.reader.orders import Blocks
from demoprep.reader.recycler import Recycler
from demoprep.reader.starts import ranges
from demoprep.reader.store import DatasetFrames
from demoprep.reader.views import DatasetView
from demoprep.store.frames import FoundFrames, copy_frames

_READ_BYTES = 16_000_000
"""Frames are read in parts of about this size, because a codec may need as much again."""


class Pool:
    """A `DatasetFrames` that holds the frames of N blocks in memory.

    For each camera, a block has a line of L places, which starts with its oldest frame:

                   place   0    1    2   ...  35
        block 0           f32  f33  f34  ...  f67     Its rows are the steps 35 to 66.
        block 1           f0   f1   f2   ...  f3      A short block repeats its last frame.

    So frame f of a block's episode is at `f + offset`, and an item's location is that offset.
    """

    def __init__(self, view: DatasetView[Any]) -> None:
        self.cameras = view.reader.fields.cameras
        self.blocks: Blocks | None = None
        self._view = view
        self._threads = view.reader.stored.threads
        self._memory: dict[str, Recycler] = defaultdict(Recycler)
        self._frames: dict[str, Array] = {}

    def hold(self, blocks: Blocks | None) -> None:
        """Read the frames of these blocks in place of those that it holds."""
        if blocks is self.blocks:
            return
        self.blocks = blocks
        self._frames.clear()
        if blocks is None:
            return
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

    def source(self) -> DatasetFrames:
        """Return the pool itself, or the dataset while it holds nothing."""
        return self if self.blocks else self._view.reader.stored

    def locate(self, index: Array) -> Array:
        """Return the first slot of the location of (B,) items that are in the pool."""
        location: Array = self._offsets[self._block_ends.searchsorted(index, "right")]
        return location

    def find_frames(self, camera: str, location: Array, steps: Array) -> FoundFrames:
        return FoundFrames(self._frames[camera], steps + location[0, :, None])

    def frames(self, camera: str, location: Array, steps: Array, out: Array) -> None:
        copy_frames(*self.find_frames(camera, location, steps), out, self._threads)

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
