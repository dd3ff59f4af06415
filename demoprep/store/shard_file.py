"""Opening one shard's file, and reading it without a memory map."""

import io
import math
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from demoprep.base.arrays import Array
from demoprep.errors import DatasetError
from demoprep.store import layout
from demoprep.store.files import REPAIR, staged_path
from demoprep.store.records import ShardRecord
from demoprep.store.shard_bytes import Items, ShardBytes


@contextmanager
def open_shard(folder: Path, shard: ShardRecord) -> Iterator[io.FileIO]:
    """Open the file, and check by its size and id that it is the one that the manifest means."""
    path = folder / shard.file
    with open_file(folder, shard.file, shard.xxh128) as file:
        size = os.fstat(file.fileno()).st_size
        if size != shard.size:
            cause = "is cut short" if size < shard.size else "has grown"
            raise DatasetError(f"{path} {cause}: {size:,} bytes, not {shard.size:,}; {REPAIR}")
        file.seek(shard.offsets[layout.IDENTITY])
        if file.read(layout.IDENTITY_BYTES).hex() != shard.id:
            raise DatasetError(f"{path} is damaged, or belongs to another dataset; {REPAIR}")
        yield file


def open_file(folder: Path, name: str, xxh128: str) -> io.FileIO:
    """Open a shard where it waits for its name, or else under that name.

    It only ever moves from the first place to the second, so in this order it cannot be missed.
    """
    with suppress(OSError):
        return staged_path(folder, xxh128).open("rb", buffering=0)
    path = folder / name
    try:
        return path.open("rb", buffering=0)
    except FileNotFoundError:
        raise DatasetError(f"{path} is missing; {REPAIR}") from None
    except OSError as error:
        raise DatasetError(f"{path} cannot be read: {error.strerror}") from None


class FileBytes(ShardBytes):
    """One open shard, whose addresses are its file offsets. Only one thread may use it.

    This is for reading a shard once, in order. Unlike a memory map it adds nothing to the
    process's memory, and nothing that it returns refers to the file.
    """

    def __init__(self, folder: Path, shard: ShardRecord, file: io.FileIO) -> None:
        super().__init__(folder, [shard], starts=[0])
        self._file = file

    def _unchecked_items(self, dtype: np.dtype[Any], shape: tuple[int, ...], base: int) -> Items:
        return _FileItems(self._read_into, dtype, shape, base)

    def _unchecked_read(self, address: int, size: int) -> Array:
        data = np.empty(size, np.uint8)
        self._read_into(data, address)
        return data

    def _read_into(self, out: Array, address: int) -> None:
        """Fill a contiguous array with the bytes from `address` on."""
        unfilled = out.reshape(-1).view(np.uint8).data
        self._file.seek(address)
        while unfilled:
            count = self._file.readinto(unfilled)
            if not count:
                path = self._folder / self.shards[0].file
                raise DatasetError(f"{path} is cut short; {REPAIR}")
            unfilled = unfilled[count:]


class _FileItems:
    """`Items` in a file. `take` reads from the lowest index to the highest, so keep them close."""

    def __init__(
        self,
        read_into: Callable[[Array, int], None],
        dtype: np.dtype[Any],
        shape: tuple[int, ...],
        base: int,
    ) -> None:
        self._read_into = read_into
        self._dtype = dtype
        self._shape = shape
        self._base = base
        self._item_bytes = dtype.itemsize * math.prod(shape)

    def take(self, indices: Any, axis: Any = None, out: Any = None, mode: Any = "clip") -> Any:
        wanted = indices.ravel().tolist()
        span = range(min(wanted), max(wanted) + 1)
        address = self._base + span.start * self._item_bytes
        if out is not None and out.flags.c_contiguous and wanted == list(span):
            # A reshape that keeps the frame skip comes here, and is spared a copy of every frame.
            self._read_into(out, address)
            return out
        items = np.empty((len(span), *self._shape), self._dtype)
        self._read_into(items, address)
        return items.take(indices - span.start, axis=0, out=out, mode=mode)
