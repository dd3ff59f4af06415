"""The codec "none": frames as they are, one after the other in a contiguous column.

All shards are mapped so that their frames lie a whole number of frames apart. The reader then sees
them as one array, and gathers a batch from any number of shards with one `take`:

                 shard 0                        shard 1
    memory    | header | f0 | f1 | f2 | other columns | header | f0 | f1 | ...
    index              0    1    2    3    4    5    6    7    8    9
                       ^ first index of shard 0                ^ first index of shard 1

The indices between two shards' frames are never asked for. A mapping can be in step with only
one frame size, so a further camera of another size may be copied frame by frame.
"""

import math
import sys
from typing import Any

import numpy as np

from demoprep.base.arrays import Array
from demoprep.base.frames import FrameShape
from demoprep.store import layout
from demoprep.store.codecs.protocol import Codec, FrameReader, FrameWriter
from demoprep.store.frames import FoundFrames, Threads, block_frames, copy_frames
from demoprep.store.shard_bytes import ShardBytes

if sys.platform != "win32":
    import resource

# Each check is a system call, and one batch alone may happen to be cached.
_BATCHES_PER_CHECK = 8
_STACKS_PER_CHECK = 2048  # A mix asks for many batches at once.


class _PlainWriter(FrameWriter):
    def start_over(self, length: int) -> None:
        self._file.create(self._path, (length, *self._frame), np.uint8)

    def write(self, start: int, block: Array) -> None:
        self._file.write(self._path, start, block)

    def copy(self, old_file: Any, frames: range) -> None:
        old_column = old_file[self._path]
        block_length = block_frames(self._frame)
        for start in frames[::block_length]:
            self.write(start, old_column[start : min(start + block_length, frames.stop)])


class _OutOfStepReader(FrameReader):
    """Copies each frame by itself, from columns at any (shards,) addresses."""

    def __init__(self, data: ShardBytes, addresses: Array) -> None:
        self._data = data
        self._addresses = addresses

    def read(self, shards: Array, numbers: Array, out: Array) -> None:
        frame = out.shape[numbers.ndim :]
        frame_bytes = math.prod(frame)
        addresses = self._addresses[shards, None] + numbers * frame_bytes
        for place, address in np.ndenumerate(addresses):
            out[place] = self._data.read(int(address), frame_bytes).reshape(frame)


class _PlainReader(FrameReader):
    """Indexes the frames of all shards as one array, from columns at these (shards,) addresses."""

    def __init__(
        self, data: ShardBytes, addresses: Array, frame: FrameShape, threads: Threads
    ) -> None:
        self._data = data
        self._threads = threads
        self._frame_bytes = math.prod(frame)
        self._base = int(addresses[0])
        self._frames = data.items(np.uint8, frame, base=self._base)
        # (shards, 1), so that the rows for a batch broadcast over the axis K.
        self._first_index = ((addresses - self._base) // self._frame_bytes)[:, None]
        self._gauge = _DiskGauge() if data.can_prefetch else None

    def read(self, shards: Array, numbers: Array, out: Array) -> None:
        indices = self._indices(shards, numbers)
        copy_frames(self._frames.unchecked, indices, out, self._threads)
        # The copy has brought the frames into the processor's cache, where they hash much faster.
        self._frames.check(indices)

    def find(self, shards: Array, numbers: Array) -> FoundFrames | None:
        if not isinstance(self._frames.unchecked, np.ndarray):
            return None
        indices = self._indices(shards, numbers)
        self._frames.check(indices)
        return FoundFrames(self._frames.unchecked, indices)

    def _indices(self, shards: Array, numbers: Array) -> Array:
        """Return the frames' (M, B, K) indices, and have the disk start on them."""
        indices: Array = numbers + self._first_index.take(shards, 0)
        if self._gauge and self._gauge.next_batch_is_cold(stacks=indices.shape[1]):
            self._prefetch(indices)
        return indices

    def _prefetch(self, indices: Array) -> None:
        """Ask the disk for all (M, B, K) stacks at once.

        Page faults would wait for it one by one, and each would read far more than a stack.
        """
        oldest_frames = np.unique(indices[..., 0])
        addresses = self._base + oldest_frames * self._frame_bytes
        self._data.prefetch(addresses, size=indices.shape[2] * self._frame_bytes)


class _DiskGauge:
    """Tells whether recent batches came from the disk, or from the page cache.

    Prefetching costs a system call for each stack. Leaving it out once the data is cached makes
    reading 36 to 47% faster.
    """

    def __init__(self) -> None:
        self._batches = 0
        self._stacks = 0
        self._blocks_read = 0
        self._is_cold = True

    def next_batch_is_cold(self, stacks: int) -> bool:
        if self._batches >= _BATCHES_PER_CHECK or self._stacks >= _STACKS_PER_CHECK:
            blocks_read = _blocks_read_from_disk()
            self._is_cold = blocks_read > self._blocks_read
            self._blocks_read = blocks_read
            self._batches = 0
            self._stacks = 0
        self._batches += 1
        self._stacks += stacks
        return self._is_cold


def _blocks_read_from_disk() -> int:
    if sys.platform == "win32":
        return 0
    return resource.getrusage(resource.RUSAGE_SELF).ru_inblock


class PlainCodec(Codec):
    """Stores frames uncompressed, which is the fastest to write and to read."""

    label = ""
    writer = _PlainWriter

    def estimate(self, frame: FrameShape) -> int:
        return math.prod(frame)

    def reader(
        self, data: ShardBytes, camera: str, frame: FrameShape, threads: Threads
    ) -> FrameReader:
        addresses = data.column_addresses(layout.frames_path(camera))
        if np.any(np.diff(addresses) % math.prod(frame)):
            return _OutOfStepReader(data, addresses)
        return _PlainReader(data, addresses, frame, threads)
