"""Reads back what a shard keeps of its recordings, for a reshape: the ticks and the frames."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from demoprep.base.arrays import Array
from demoprep.base.frames import FrameShape
from demoprep.store import layout
from demoprep.store.codecs.protocol import Codec, Packets, RunCodec
from demoprep.store.frames import Threads, block_frames
from demoprep.store.records import ShardRecord
from demoprep.store.shard_file import FileBytes, open_file, open_shard

_REMEMBERED_SHARDS = 128  # This is twice as many as a dataset has by default.


@dataclass(frozen=True)
class _Column:
    """Where a contiguous column lies, and what its rows are."""

    offset: int
    dtype: np.dtype[Any]
    row_shape: tuple[int, ...]


class TickColumns:
    """The columns under `ticks/` of an open shard. Nothing that it returns refers to the file."""

    def __init__(self, data: FileBytes, columns: dict[str, _Column]) -> None:
        self._data = data
        self._columns = columns

    def rows(self, path: str, rows: slice) -> Array:
        """Return a column's rows from `rows.start` up to `rows.stop`, in their stored type."""
        column = self._columns[path]
        row_bytes = column.dtype.itemsize * math.prod(column.row_shape)
        count = rows.stop - rows.start
        data = self._data.read(column.offset + rows.start * row_bytes, count * row_bytes)
        return data.view(column.dtype).reshape(count, *column.row_shape)


@contextmanager
def open_ticks(folder: Path, shard: ShardRecord) -> Iterator[TickColumns]:
    """Open a shard whose hash has been checked."""
    with open_shard(folder, shard) as file:
        columns = _locate_ticks(folder, shard.file, shard.xxh128)
        yield TickColumns(FileBytes(folder, shard, file), columns)


def stream_frames(
    folder: Path, shard: ShardRecord, *, codec: Codec, frame: FrameShape, numbers: Array
) -> Iterator[Array]:
    """Yield a shard's (H, W, C) frames with these (N,) rising numbers, reading block by block."""
    block_of_frame = numbers // block_frames(frame)
    block_starts = np.flatnonzero(np.diff(block_of_frame)) + 1
    with open_shard(folder, shard) as file:
        reader = codec.reader(FileBytes(folder, shard, file), frame, Threads(1))
        only_shard = np.zeros(1, np.int64)
        for block in np.split(numbers, block_starts):
            frames = np.empty((len(block), *frame), np.uint8)
            # To the codec, the block is a batch of one row with one long stack.
            reader.read(only_shard, block[None, None], out=frames[None, None])
            yield from frames


def stream_runs(
    folder: Path, shard: ShardRecord, *, codec: RunCodec, frames: range
) -> Iterator[Packets]:
    """Yield the encoded runs of a shard's frames, which start at an episode's first."""
    with open_shard(folder, shard) as file:
        yield from codec.episode_runs(FileBytes(folder, shard, file), frames)


@lru_cache(_REMEMBERED_SHARDS)
def _locate_ticks(folder: Path, name: str, xxh128: str) -> dict[str, _Column]:
    """Ask h5py where the columns lie, which the manifest does not say of these.

    That takes milliseconds, which is more than a short episode takes to convert, so the answer is
    cached. The hash is part of the cache's key, because another shard may take the same path.
    """
    with open_file(folder, name, xxh128) as file, h5py.File(file, "r") as hdf:
        return dict(_walk(hdf[layout.TICKS], layout.TICKS))


def _walk(node: Any, path: str) -> Iterator[tuple[str, _Column]]:
    """Yield every column at or under a path. h5py's own walk gives linked columns only one name."""
    if isinstance(node, h5py.Group):
        for name, child in node.items():
            yield from _walk(child, f"{path}/{name}")
    else:
        offset = node.id.get_offset() or 0  # An empty column has none.
        yield path, _Column(offset=offset, dtype=node.dtype, row_shape=node.shape[1:])
