"""Opening one shard's file, and reading it without a memory map."""

import io
import math
import os
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from demoprep.base.arrays import Array
from demoprep.base.frames import FrameShape
from demoprep.data.events import TickEvents, no_events
from demoprep.errors import DatasetError
from demoprep.store import layout
from demoprep.store.catalogue import ShardRecord
from demoprep.store.codecs.protocol import Codec
from demoprep.store.files import REPAIR, staged_path
from demoprep.store.frames import Threads, block_frames
from demoprep.store.shard_bytes import Items, ShardBytes

HDF_ERRORS = (OSError, KeyError, RuntimeError, ValueError, TypeError, IndexError)
"""What h5py raises for a file that is damaged, or is no shard."""

_REMEMBERED_GROUPS = 128  # This is twice as many as a dataset has shards by default.


def open_shard(folder: Path, shard: ShardRecord) -> io.FileIO:
    """Open the file, and check by its size and id that it is the one that the manifest means."""
    path = folder / shard.file
    with ExitStack() as on_error:
        file = on_error.enter_context(_open(folder, shard.file, shard.xxh128))
        size = os.fstat(file.fileno()).st_size
        if size != shard.size:
            cause = "is cut short" if size < shard.size else "has grown"
            raise DatasetError(f"{path} {cause}: {size:,} bytes, not {shard.size:,}; {REPAIR}")
        file.seek(shard.offsets[layout.IDENTITY])
        if file.read(layout.IDENTITY_BYTES).hex() != shard.id:
            raise DatasetError(f"{path} is damaged, or belongs to another dataset; {REPAIR}")
        on_error.pop_all()
    return file


def _open(folder: Path, name: str, xxh128: str) -> io.FileIO:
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


class ShardFile(ShardBytes):
    """One open shard, whose addresses are its file offsets. Only one thread may use it.

    This is for reading a shard once, in order. Unlike a memory map it adds nothing to the
    process's memory, and nothing that it returns refers to the file.
    """

    def __init__(self, folder: Path, shard: ShardRecord) -> None:
        super().__init__(folder, [shard], starts=[0])
        self._file = open_shard(folder, shard)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self._file.close()

    def rows(self, path: str, rows: slice = slice(None)) -> Array:
        """Return consecutive rows of a contiguous column, in their stored type."""
        (shard,) = self.shards
        group, _, _ = path.partition("/")
        try:
            column = _locate(self.folder, shard.file, shard.xxh128, group)[path]
        except HDF_ERRORS:
            self.refuse(0, f"its column {path} cannot be found")
        length, *row_shape = column.shape
        start, stop, _ = rows.indices(length)
        row_bytes = column.dtype.itemsize * math.prod(row_shape)
        data = self.read(column.offset + start * row_bytes, (stop - start) * row_bytes)
        return data.view(column.dtype).reshape(stop - start, *row_shape)

    def recorded_events(self, rows: slice) -> TickEvents:
        """Return an episode's events that the other tick columns do not show."""
        if rows.start == rows.stop:
            return no_events()  # The shard may not have the columns.
        return TickEvents(
            tick=self.rows(f"{layout.RECORDED_EVENTS}/tick", rows).astype(np.int64),
            name=np.char.decode(self.rows(f"{layout.RECORDED_EVENTS}/name", rows), "utf-8"),
            amount=self.rows(f"{layout.RECORDED_EVENTS}/amount", rows),
        )

    def frames(
        self, codec: Codec, camera: str, frame: FrameShape, numbers: Array
    ) -> Iterator[Array]:
        """Yield a camera's (H, W, C) frames with these (N,) rising numbers, block by block."""
        reader = codec.reader(self, camera, frame, Threads(1))
        only_shard = np.zeros(1, np.int64)
        block_of_frame = numbers // block_frames(frame)
        block_starts = np.flatnonzero(np.diff(block_of_frame)) + 1
        for block in np.split(numbers, block_starts):
            frames = np.empty((len(block), *frame), np.uint8)
            # To the codec, the block is a batch of one row with one long stack.
            reader.read(only_shard, block[None, None], out=frames[None, None])
            yield from frames

    def read_into(self, out: Array, address: int) -> None:
        """Fill a contiguous array with the bytes from `address` on, without checking them."""
        unfilled = out.reshape(-1).view(np.uint8).data
        self._file.seek(address)
        while unfilled:
            count = self._file.readinto(unfilled)
            if not count:
                raise DatasetError(f"{self.folder / self.shards[0].file} is cut short; {REPAIR}")
            unfilled = unfilled[count:]

    def _unchecked_items(self, dtype: np.dtype[Any], shape: tuple[int, ...], base: int) -> Items:
        return _FileItems(self, dtype, shape, base)

    def _unchecked_read(self, address: int, size: int) -> Array:
        data = np.empty(size, np.uint8)
        self.read_into(data, address)
        return data


class _FileItems(NamedTuple):
    """`Items` in a file. `take` reads from the lowest index to the highest, so keep them close."""

    file: ShardFile
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    base: int

    def take(self, indices: Any, axis: Any = None, out: Any = None, mode: Any = "clip") -> Any:
        wanted = indices.ravel().tolist()
        span = range(min(wanted), max(wanted) + 1)
        address = self.base + span.start * self.dtype.itemsize * math.prod(self.shape)
        if out is not None and out.flags.c_contiguous and wanted == list(span):
            # A reshape that keeps the frame skip comes here, and is spared a copy of every frame.
            self.file.read_into(out, address)
            return out
        items = np.empty((len(span), *self.shape), self.dtype)
        self.file.read_into(items, address)
        return items.take(indices - span.start, axis=0, out=out, mode=mode)


class _Column(NamedTuple):
    offset: int
    dtype: np.dtype[Any]
    shape: tuple[int, ...]


@lru_cache(_REMEMBERED_GROUPS)
def _locate(folder: Path, name: str, xxh128: str, group: str) -> dict[str, _Column]:
    """Ask h5py where a group's columns lie and what they hold.

    That takes milliseconds, which is more than a short episode takes to convert, so the answer is
    cached. The hash is part of the cache's key, because another shard may take the same path.
    """
    import h5py  # It is slow to import, and batches are read without it.

    def walk(node: Any, path: str) -> Iterator[tuple[str, _Column]]:
        """h5py's own walk gives linked columns only one name."""
        if isinstance(node, h5py.Group):
            for child_name, child in node.items():
                yield from walk(child, f"{path}/{child_name}")
        else:
            offset = node.id.get_offset() or 0  # An empty column has none.
            yield path, _Column(offset, node.dtype, node.shape)

    with _open(folder, name, xxh128) as file, h5py.File(file, "r") as hdf:
        return dict(walk(hdf[group], group))
