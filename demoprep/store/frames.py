"""Moving frames about in memory: in blocks, into batches, and on several threads."""

import math
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import pairwise
from typing import NamedTuple, TypeVar

from demoprep.base.arrays import Array
from demoprep.base.frames import FrameShape
from demoprep.store.shard_bytes import Items

T = TypeVar("T")

# A block stays in the processor's cache between being filled and being written.
_BLOCK_BYTES = 1 << 19
_MOST_BLOCK_FRAMES = 1024

_ONE_CALL_BYTES = 4 << 20  # Dividing up a batch that is smaller than this costs more than it gains.
# This much of a batch is still in the processor's cache after its copy. 512 KiB is 1 to 3% slower.
_CACHE_BYTES = 2 << 20


class FoundFrames(NamedTuple):
    """Contiguous (N, H, W, C) frames in memory, and the (M, B, K) indices of those wanted."""

    frames: Array
    indices: Array


def block_frames(frame: FrameShape) -> int:
    """How many frames to hold in memory at a time when streaming through an episode."""
    fitting = _BLOCK_BYTES // math.prod(frame)
    return min(max(fitting, 1), _MOST_BLOCK_FRAMES)


class Threads:
    """Shares a range of work among `count` threads, of which the caller's is one.

    The others start on first use, and again after a fork. Any number of callers may run at once.
    If two of them start a pool, the one that is replaced finishes its work and ends.
    """

    def __init__(self, count: int) -> None:
        self.count = count
        self._pool: ThreadPoolExecutor | None = None
        self._pool_process = 0

    def run(self, work: Callable[[int, int], None], size: int) -> None:
        """Call `work(start, stop)` for equal parts of `range(size)`, and wait for them all."""
        if self.count == 1:
            work(0, size)
            return
        pool = self._running_pool()
        edges = [size * part // self.count for part in range(self.count + 1)]
        futures = [pool.submit(work, start, stop) for start, stop in pairwise(edges[1:])]
        try:
            work(0, edges[1])
        finally:
            wait(futures)  # Even after an error, no thread may go on writing into a batch.
        for future in futures:
            future.result()

    def share(self, work: Callable[[T], None], items: list[T]) -> None:
        """Call `work` for each item. Their times may differ, so a free thread takes the next."""
        waiting = iter(items)  # A list's iterator gives each item once, whatever thread asks.

        def work_through(_start: int, _stop: int) -> None:
            for item in waiting:
                work(item)

        self.run(work_through, len(items))

    def _running_pool(self) -> ThreadPoolExecutor:
        # A forked process inherits the pool, but none of its threads.
        if self._pool is None or self._pool_process != os.getpid():
            self._pool = ThreadPoolExecutor(self.count - 1, thread_name_prefix="demoprep")
            self._pool_process = os.getpid()
        return self._pool


def copy_frames(source: Items, indices: Array, out: Array, threads: Threads) -> None:
    """Set `out[m, b, k] = source[indices[m, b, k]]`.

    A batch has B rows, each with M stacks of K frames. `source` is (N, H, W, C), `indices` is
    (M, B, K), and `out` is (M, B, K, H, W, C).
    """
    gains_by_parts = out.nbytes > _ONE_CALL_BYTES and (len(out) > 1 or threads.count > 1)
    if out.flags.c_contiguous and not gains_by_parts:
        source.take(indices, axis=0, out=out, mode="clip")
        return

    # A row's M stacks share most of their frames. If all stacks of a few rows are copied before
    # the next rows, the shared frames come from the cache.
    stack_bytes = math.prod(out.shape[2:])
    rows_at_a_time = max(1, _CACHE_BYTES // stack_bytes)

    def copy_rows(first_row: int, end_row: int) -> None:
        for start in range(first_row, end_row, rows_at_a_time):
            rows = slice(start, min(start + rows_at_a_time, end_row))
            for stack in range(len(out)):
                source.take(indices[stack, rows], axis=0, out=out[stack, rows], mode="clip")

    threads.run(copy_rows, size=out.shape[1])
