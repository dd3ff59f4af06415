"""Maps all shards of a dataset into memory, as `ShardBytes`.

A shuffled batch draws on as many shards as it has rows. Looping over the shards would make a row's
cost grow with the dataset. So `JoinedMapping` maps the files side by side into one reserved range,
where one `take` gathers from them all. Where the system does not allow that, `SeparateMappings`
gives the same results with the loop.

An *address* counts bytes from the start of that range. A *pointer* is a position in the process's
memory. `items` views the range as one array of equal *items*, such as whole frames, so an item's
index is its distance from a base address, divided by its size. That finds the frames of every shard
only if they all lie a multiple of a frame's size apart. The shards are placed so for one camera.
"""

import ctypes
import math
import mmap
import os
import sys
from collections.abc import Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from demoprep.base.arrays import Array, ceil_div
from demoprep.base.frames import Cameras
from demoprep.errors import DatasetError
from demoprep.store import layout
from demoprep.store.catalogue import ShardRecord
from demoprep.store.files import REPLACED
from demoprep.store.manifest import Manifest
from demoprep.store.shard_bytes import Items, ShardBytes, as_items
from demoprep.store.shard_file import open_shard
from demoprep.store.sink import HUGE_PAGE

if sys.platform != "win32":
    import resource

_MAP_FIXED = 0x10  # Python's mmap lacks this flag. Linux and macOS give it the same value.
_WIDEST_GAP = 1 << 30  # A gap between two shards takes no memory, but addresses can run out.
_MOST_MAPS = 16_384  # This is a quarter of what Linux allows a process.


def map_shards(folder: Path, shards: Sequence[ShardRecord], cameras: Cameras) -> ShardBytes:
    """Map the shards so that the first camera's frames lie a whole number of frames apart."""
    try:
        return JoinedMapping(folder, shards, cameras)
    except (OSError, OverflowError, ValueError):
        # The system cannot map at a chosen pointer, the range is too large for it, or no page
        # aligns some shard's frames. A damaged shard raises `DatasetError`, which is not caught.
        return SeparateMappings(folder, shards, cameras)


def _frames_in_step(shards: Sequence[ShardRecord], cameras: Cameras) -> tuple[list[int], int]:
    """Return each shard's offset of the first contiguous column of frames, and a frame's bytes."""
    for camera, frame in cameras.items():
        path = layout.frames_path(camera)
        if all(path in shard.offsets for shard in shards):
            return [shard.offsets[path] for shard in shards], math.prod(frame)
    return [0] * len(shards), 1


def _shard_addresses(
    shards: Sequence[ShardRecord], offsets: list[int], alignment: int, page: int
) -> list[int]:
    """Choose the address at which each shard starts.

    A file can be mapped only at the start of a page. Its frames, which are at `offsets`, must also
    start a multiple of `alignment` bytes after the first shard's. Each shard takes the first free
    page that does both. With pages of 4 bytes, frames (F) of 3, and a header (h) of 2:

        address   0   4   8   12  16  20
        pages     |   |   |   |   |   |
        shards    hhFFFFFF....hhFFFFFF
        frames      ^  ^  ^  ^  ^  ^        every 3 bytes from the first frame

    The page at 8 is free, but would put the second shard's frames at 10. The page at 12 fits.

    In general, a shard whose header is `shift` bytes shorter than the first's needs a page p with

        p * page = shift   (mod alignment)

    Dividing through by the common factor of `page` and `alignment` makes that solvable with a
    modular inverse. The solutions repeat every `period` pages.
    """
    common_factor = math.gcd(page, alignment)
    period = alignment // common_factor
    inverse = pow(page // common_factor, -1, period)

    starts = []
    free_page = 0
    for shard, offset in zip(shards, offsets, strict=True):
        shift = offsets[0] - offset
        if shift % common_factor:
            raise ValueError("no page puts this shard's frames in step")
        fitting_page = (shift // common_factor) * inverse
        gap_pages = (fitting_page - free_page) % period
        first_page = free_page + gap_pages
        starts.append(first_page * page)
        free_page = first_page + ceil_div(shard.size, page)
    return starts


class JoinedMapping(ShardBytes):
    """All shards in one range of memory. It keeps no file open, and it survives a fork."""

    can_prefetch = True

    def __init__(self, folder: Path, shards: Sequence[ShardRecord], cameras: Cameras) -> None:
        system_mmap = _system_mmap()
        offsets, alignment = _frames_in_step(shards, cameras)
        # A file that is cached as huge pages is mapped as such only from a huge page's boundary.
        # With frames of an odd size, the boundaries that fit are too far apart.
        can_use_huge_pages = math.lcm(alignment, HUGE_PAGE) <= _WIDEST_GAP
        page = HUGE_PAGE if can_use_huge_pages else mmap.PAGESIZE
        starts = _shard_addresses(shards, offsets, alignment, page)
        super().__init__(folder, shards, starts)
        end = starts[-1] + ceil_div(shards[-1].size, page) * page if shards else 0

        # The range is read-only, so it costs no memory. Freeing it frees the files mapped over it.
        # It has a huge page to spare, so that address 0 can lie on a boundary.
        self._range = mmap.mmap(-1, end + HUGE_PAGE, mmap.MAP_PRIVATE, mmap.PROT_READ)
        range_pointer = np.frombuffer(self._range, np.uint8).ctypes.data
        self._padding = -range_pointer % HUGE_PAGE  # the bytes up to the next boundary
        self._bytes = np.frombuffer(self._range, np.uint8, count=end, offset=self._padding)

        # Each file is mapped over its part of the range.
        flags = mmap.MAP_SHARED | _MAP_FIXED
        for shard, start in zip(shards, starts, strict=True):
            pointer = self._bytes.ctypes.data + start
            with open_shard(folder, shard) as file:
                mapped = system_mmap(pointer, shard.size, mmap.PROT_READ, flags, file.fileno(), 0)
            if mapped != pointer:
                raise OSError("the system refuses another mapping")

    def _unchecked_items(self, dtype: np.dtype[Any], shape: tuple[int, ...], base: int) -> Items:
        return as_items(self._bytes[base:], dtype, shape)

    def _unchecked_read(self, address: int, size: int) -> Array:
        return self._bytes[address : address + size]

    def _unchecked_spans(self, addresses: Array, size: int) -> Array:
        # In this view, a span starts at every byte.
        count = len(self._bytes) - size + 1
        every_span: Array = np.ndarray(count, f"V{size}", self._bytes, strides=(1,))
        return every_span[addresses].view(np.uint8).reshape(-1, size)

    def release(self) -> None:
        self._range.madvise(mmap.MADV_DONTNEED)  # The system still has them in its cache.

    def prefetch(self, addresses: Array, size: int) -> None:
        """Ask the system to start reading `size` bytes at each address from disk."""
        for address in addresses.tolist():
            start, end = self._needed_bytes(address, size)
            if 0 <= start < len(self._bytes):
                page_start = start - start % mmap.PAGESIZE  # madvise must start on a page.
                self._range.madvise(
                    mmap.MADV_WILLNEED, self._padding + page_start, end - page_start
                )


def _system_mmap() -> Any:
    """Return the C library's `mmap`, which unlike Python's can be told where to map a file."""
    if os.name != "posix":
        raise OSError("this system cannot map a file at a chosen address")
    function = ctypes.CDLL(None).mmap
    function.restype = ctypes.c_void_p
    function.argtypes = [
        ctypes.c_void_p,  # address
        ctypes.c_size_t,  # length
        ctypes.c_int,  # protection
        ctypes.c_int,  # flags
        ctypes.c_int,  # file descriptor
        ctypes.c_int64,  # offset in the file
    ]
    return function


class SeparateMappings(ShardBytes):
    """A mapping for each shard, made on first use: for Windows, or under a limit on addresses.

    Here an address is only a number, which is turned into a shard and an offset on every read.
    """

    def __init__(self, folder: Path, shards: Sequence[ShardRecord], cameras: Cameras) -> None:
        offsets, alignment = _frames_in_step(shards, cameras)
        starts = _shard_addresses(shards, offsets, alignment, page=layout.ALIGNMENT)
        super().__init__(folder, shards, starts)
        # A cache of a bound method would be a reference cycle, and keep the files mapped for long.
        self._map = partial(_map_shard, folder, shards)
        self._cached_map = lru_cache(_maps_allowed(shards))(self._map)
        for shard in shards:
            open_shard(folder, shard).close()  # A bad shard is refused now, and not in an epoch.

    def shard_bytes(self, number: int) -> Array:
        """Return one shard's whole file as uint8."""
        try:
            return self._cached_map(number)
        except (OSError, DatasetError):
            # The program may be out of files or addresses. So let go of every map, try again, and
            # keep half as many from now on. A damaged shard just fails again.
            held = self._cached_map.cache_info().currsize
            self._cached_map.cache_clear()
        data = self._map(number)
        self._cached_map = lru_cache(max(held // 2, 1))(self._map)
        return data

    def _unchecked_items(self, dtype: np.dtype[Any], shape: tuple[int, ...], base: int) -> Items:
        return _SeparateItems(self, dtype, shape, base)

    def _unchecked_read(self, address: int, size: int) -> Array:
        number = int(np.searchsorted(self.starts, address, "right")) - 1
        offset = address - self.starts[number]
        return self.shard_bytes(number)[offset : offset + size]


class _SeparateItems(NamedTuple):
    """`Items` that are gathered from one shard after the other."""

    mappings: SeparateMappings
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    base: int

    def take(self, indices: Any, axis: Any = None, out: Any = None, mode: Any = "clip") -> Any:
        """Gather (*indices.shape, *shape) values. `axis` and `mode` are there to match NumPy's."""
        if out is None:
            out = np.empty((*indices.shape, *self.shape), self.dtype)
        item_bytes = self.dtype.itemsize * math.prod(self.shape)
        starts = self.mappings.starts
        addresses = self.base + indices * item_bytes
        shard_numbers = (np.searchsorted(starts, addresses, "right") - 1).clip(0)
        for number in np.unique(shard_numbers).tolist():
            # Items are counted from `base`, so the shard may begin in the middle of one.
            first_item_offset = (self.base - starts[number]) % item_bytes
            data = self.mappings.shard_bytes(number)[first_item_offset:]
            items = as_items(data, self.dtype, self.shape)
            is_in_shard = shard_numbers == number
            offsets = addresses[is_in_shard] - starts[number]
            out[is_in_shard] = items.take(offsets // item_bytes, axis=0, mode="clip")
        return out


def _map_shard(folder: Path, shards: Sequence[ShardRecord], number: int) -> Array:
    shard = shards[number]
    try:
        with open_shard(folder, shard) as file:
            mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    except DatasetError:
        if _is_replaced(folder, shard):
            raise DatasetError(f"{folder} {REPLACED}") from None
        raise
    return np.frombuffer(mapped, np.uint8)


def _is_replaced(folder: Path, shard: ShardRecord) -> bool:
    """Whether the folder now holds a dataset without this shard, which is then not damaged."""
    try:
        current = Manifest.read(folder).shards
    except (OSError, DatasetError):
        return False
    return all(other.xxh128 != shard.xxh128 for other in current)


def _maps_allowed(shards: Sequence[ShardRecord]) -> int:
    """How many shards may stay mapped. Each takes an open file and its size in addresses.

    Three quarters of either limit are left to the rest of the program. Windows has neither.
    """
    allowed = _MOST_MAPS
    if sys.platform != "win32":
        largest_shard = max((shard.size for shard in shards), default=1)
        costs = {resource.RLIMIT_NOFILE: 1, resource.RLIMIT_AS: largest_shard}
        for kind, cost in costs.items():
            soft_limit, _ = resource.getrlimit(kind)
            if soft_limit != resource.RLIM_INFINITY:
                allowed = min(allowed, soft_limit // 4 // cost)
    return max(allowed, 1)
