"""Memory for the large arrays of batches, used again once the caller has let go of it.

The first write to a fresh page makes the system find and clear it. Using blocks again gains about
2.5% with batches of 32 stacks of 64x64 frames, and 12% with batches of 256.
"""

import math
import weakref
from typing import Any

import numpy as np

from demoprep.base.arrays import Array

_SMALLEST_BLOCK_BYTES = 1 << 17  # Below this, the C allocator uses its memory again by itself.
_SPARE_BLOCKS = 2  # A training loop holds one batch while the next is built.
_PAGE_BYTES = 4096
_UINT8 = np.dtype(np.uint8)


class Recycler:
    """Hands out arrays like `np.empty`, and takes their memory back when they are dropped.

    A block comes back only when no array or tensor views it any more, so a batch that anyone still
    holds never changes. Threads need no lock here: a block changes hands in one atomic `pop`.
    """

    def __init__(self) -> None:
        self._spare: list[memoryview] = []
        # Each block that is in use, with the weak reference whose callback takes it back.
        self._loans: dict[int, tuple[memoryview, weakref.ref[Array]]] = {}

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """A copy starts without memory."""
        return Recycler, ()

    def empty(self, shape: tuple[int, ...], dtype: np.dtype[Any] = _UINT8) -> Array:
        """Return an array of this shape, with whatever its memory held before."""
        count = math.prod(shape)
        size = count * dtype.itemsize
        if size < _SMALLEST_BLOCK_BYTES:
            return np.empty(shape, dtype)
        block = self._block_for(size)
        # NumPy makes the first array over foreign memory the base of every later view of it. So
        # this one lives exactly as long as any view does.
        base = np.frombuffer(block, dtype, count)
        watcher = weakref.ref(base, self._take_back)
        self._loans[id(watcher)] = block, watcher
        return base.reshape(shape)

    def _block_for(self, size: int) -> memoryview:
        """Return a spare block, unless that is too small or would waste half of itself."""
        try:
            block = self._spare.pop()
        except IndexError:
            return _new_block(size)
        if size <= len(block) <= 2 * size:
            return block
        del block  # It is freed first, so that the two never take memory at once.
        return _new_block(size)

    def _take_back(self, watcher: object) -> None:
        block, _ = self._loans.pop(id(watcher))
        if len(self._spare) < _SPARE_BLOCKS:
            self._spare.append(block)


def _new_block(size: int) -> memoryview:
    """Allocate `size` bytes that start at the start of a page."""
    memory = np.empty(size + _PAGE_BYTES, np.uint8)
    start = -memory.ctypes.data % _PAGE_BYTES
    return memory[start : start + size].data
