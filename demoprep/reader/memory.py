"""Memory for frames, used again once the caller has let go of it."""

import math
import weakref

import numpy as np

from demoprep.arrays import Array

_SMALL = 1 << 17
_SPARE_BLOCKS = 2


class Recycler:
    """Fresh pages cost more than the copy into them, so large blocks are kept.

    A block comes back only when no array or tensor views it any more, so a batch that anyone still
    holds never changes.
    """

    def __init__(self) -> None:
        self._spare: list[Array] = []

    def empty(self, shape: tuple[int, ...]) -> Array:
        size = math.prod(shape)
        if size < _SMALL:
            return np.empty(shape, np.uint8)
        try:
            block = self._spare.pop()
        except IndexError:
            block = None
        if block is None or not size <= len(block) - 64 <= 2 * size:
            block = np.empty(size + 64, np.uint8)
        # Through a memoryview, every later view names `lease` as its base, and not `block`.
        lease = np.frombuffer(
            block.data, np.uint8, size, -block.__array_interface__["data"][0] % 64
        )
        weakref.finalize(lease, self._give_back, block).atexit = False
        return lease.reshape(shape)

    def _give_back(self, block: Array) -> None:
        if len(self._spare) < _SPARE_BLOCKS:
            self._spare.append(block)
