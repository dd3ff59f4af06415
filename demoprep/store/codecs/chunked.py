"""The base of the codecs that compress each frame by itself, as one HDF5 chunk.

h5py reads such a column like any other. demoprep's reader does without HDF5, so two small columns
say where in the file each frame's chunk lies:

    chunks/offset   4096     4796  5296
    chunks/size      700      500   900
    the file        | frame 0 | f. 1 |  frame 2  |
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from demoprep.base.arrays import Array
from demoprep.base.frames import FrameShape
from demoprep.store import layout
from demoprep.store.codecs.frame_column import FrameColumnWriter
from demoprep.store.codecs.protocol import FrameReader, FrameWriter, WrittenFrames
from demoprep.store.frames import Threads, copy_frames
from demoprep.store.shard_bytes import ShardBytes

if TYPE_CHECKING:
    from demoprep.store.hdf import ColumnFile

_OFFSETS = "chunks/offset"
_SIZES = "chunks/size"
_INDEX_TYPE = np.dtype("<i8")


class ChunkedCodec(ABC):
    """A `Codec`, once a subclass says how the bytes of one frame are compressed."""

    label: str
    size_ratio: float
    """About how large a compressed frame is, as a share of the plain one."""
    hdf_filter: Mapping[str, Any]
    """The arguments of h5py's `create_dataset` that tell other programs how to decompress."""
    damage_error: type[Exception]
    """What `decompress` raises for a damaged chunk."""

    @abstractmethod
    def compress(self, frame: memoryview) -> bytes: ...

    @abstractmethod
    def decompress(self, chunk: memoryview, frame_bytes: int) -> bytes:
        """Return the frame's bytes. Several threads may call this at once."""

    def check_writable(self) -> None:
        return

    def estimate(self, frame: FrameShape) -> int:
        return math.ceil(math.prod(frame) * self.size_ratio)

    def alignment(self, frame: FrameShape) -> int:
        return 1

    def column_lengths(self, frame_counts: Sequence[int]) -> dict[str, int]:
        return dict.fromkeys((_OFFSETS, _SIZES), sum(frame_counts))

    def writer(self, file: "ColumnFile", frame: FrameShape, planned: int) -> FrameWriter:
        return FrameColumnWriter(file, partial(_ChunkedColumn, self, file, frame), planned)

    def reader(self, data: ShardBytes, frame: FrameShape, threads: Threads) -> FrameReader:
        return _ChunkedReader(self, data, frame, threads)


class _ChunkedColumn:
    """A `FrameColumn` with a chunk for each frame. It hands HDF5 the chunks ready compressed."""

    def __init__(
        self, codec: ChunkedCodec, file: "ColumnFile", frame: FrameShape, length: int
    ) -> None:
        self._codec = codec
        self._length = length
        self._column = file.create_chunked(layout.FRAMES, (length, *frame), codec.hdf_filter)

    def write(self, start: int, block: Array) -> None:
        for number, frame in enumerate(block, start):
            chunk = self._codec.compress(frame.data)
            self._column.write_direct_chunk(_chunk_position(number), chunk)

    def fill_from(self, longer: Any) -> None:
        for number in range(self._length):
            _skipped_filters, chunk = longer.id.read_direct_chunk(_chunk_position(number))
            self._column.write_direct_chunk(_chunk_position(number), chunk)

    def describe(self) -> WrittenFrames:
        offsets = np.zeros(self._length, _INDEX_TYPE)
        sizes = np.zeros(self._length, _INDEX_TYPE)

        def note(chunk: Any) -> None:
            number = chunk.chunk_offset[0]
            offsets[number] = chunk.byte_offset
            sizes[number] = chunk.size

        self._column.chunk_iter(note)
        return WrittenFrames(index_columns={_OFFSETS: offsets, _SIZES: sizes})


def _chunk_position(number: int) -> tuple[int, int, int, int]:
    """HDF5 knows a chunk by the (frame, y, x, channel) of its first value."""
    return (number, 0, 0, 0)


class _ChunkedReader:
    """A `FrameReader` that decompresses each distinct frame of a batch once."""

    def __init__(
        self, codec: ChunkedCodec, data: ShardBytes, frame: FrameShape, threads: Threads
    ) -> None:
        self._codec = codec
        self._data = data
        self._frame = frame
        self._threads = threads
        self._integers = data.items(_INDEX_TYPE)
        # For each shard, where in `_integers` its two columns start.
        self._first_offset = data.column_addresses(_OFFSETS) // _INDEX_TYPE.itemsize
        self._first_size = data.column_addresses(_SIZES) // _INDEX_TYPE.itemsize

    def read(self, shards: Array, numbers: Array, out: Array) -> None:
        row_shards = shards[:, None]  # (B, 1), which broadcasts against (M, B, K)
        offsets = self._integers.take(self._first_offset[row_shards] + numbers, mode="clip")
        sizes = self._integers.take(self._first_size[row_shards] + numbers, mode="clip")
        addresses = self._data.starts[row_shards] + offsets

        distinct, first_use, inverse = np.unique(addresses, return_index=True, return_inverse=True)
        frames = self._decompress(
            addresses=distinct.tolist(),
            sizes=sizes.ravel()[first_use].tolist(),
            shards=np.broadcast_to(row_shards, numbers.shape).ravel()[first_use].tolist(),
        )
        copy_frames(frames, inverse.reshape(numbers.shape), out, Threads(1))

    def _decompress(self, addresses: list[int], sizes: list[int], shards: list[int]) -> Array:
        """Return the (N, H, W, C) frames of N chunks. An error names the chunk's shard."""
        frame_bytes = math.prod(self._frame)
        frames = np.empty((len(addresses), frame_bytes), np.uint8)

        def decompress_range(start: int, stop: int) -> None:
            for number in range(start, stop):
                chunk = self._data.read(addresses[number], sizes[number])
                try:
                    pixels = self._codec.decompress(chunk.data, frame_bytes)
                except self._codec.damage_error as error:
                    self._data.refuse(shards[number], f"a frame does not decompress ({error})")
                frames[number] = np.frombuffer(pixels, np.uint8)

        self._threads.run(decompress_range, len(addresses))
        return frames.reshape(len(addresses), *self._frame)
