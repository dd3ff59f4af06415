"""The codec "gzip": each frame is deflated by itself, as one HDF5 chunk.

h5py reads such a column like any other. demoprep's reader does without HDF5, so two small columns
say where in the file each frame's chunk lies:

    chunks/offset   4096     4796  5296
    chunks/size      700      500   900
    the file        | frame 0 | f. 1 |  frame 2  |
"""

import math
import zlib
from typing import Any

import numpy as np

from demoprep.base.arrays import Array, Columns
from demoprep.base.frames import FrameShape
from demoprep.store import layout
from demoprep.store.codecs.protocol import Codec, FrameReader, FrameWriter
from demoprep.store.frames import Threads, copy_frames
from demoprep.store.shard_bytes import ShardBytes

_LEVEL = 4  # h5py's default. Another level would give a repaired shard other bytes.
_SIZE_RATIO = 0.65  # Real frames measure a little less.
_OFFSETS = "chunks/offset"
_SIZES = "chunks/size"
_INDEX_TYPE = np.dtype("<i8")


class _GzipWriter(FrameWriter):
    """Hands HDF5 the chunks ready compressed."""

    def start_over(self, length: int) -> None:
        self._column = self._file.create_gzip(self._path, (length, *self._frame), _LEVEL)

    def write(self, start: int, block: Array) -> None:
        for number, frame in enumerate(block, start):
            chunk = zlib.compress(frame.data, _LEVEL)
            self._column.write_direct_chunk(_chunk_position(number), chunk)

    def copy(self, old_file: Any, frames: range) -> None:
        old_column = old_file[self._path].id
        for number in frames:
            _skipped_filters, chunk = old_column.read_direct_chunk(_chunk_position(number))
            self._column.write_direct_chunk(_chunk_position(number), chunk)

    def finish(self) -> Columns:
        offsets = np.zeros(self._column.shape[0], _INDEX_TYPE)
        sizes = np.zeros_like(offsets)

        def note(chunk: Any) -> None:
            number = chunk.chunk_offset[0]
            offsets[number] = chunk.byte_offset
            sizes[number] = chunk.size

        self._column.chunk_iter(note)
        return {
            layout.codec_path(self._camera, _OFFSETS): offsets,
            layout.codec_path(self._camera, _SIZES): sizes,
        }


def _chunk_position(number: int) -> tuple[int, int, int, int]:
    """HDF5 knows a chunk by the (frame, y, x, channel) of its first value."""
    return (number, 0, 0, 0)


class _GzipReader(FrameReader):
    """Decompresses each distinct frame of a batch once."""

    def __init__(self, data: ShardBytes, camera: str, frame: FrameShape, threads: Threads) -> None:
        self._data = data
        self._frame = frame
        self._threads = threads
        self._integers = data.items(_INDEX_TYPE)
        # For each shard, where in `_integers` its two columns start.
        self._first_offset, self._first_size = (
            data.column_addresses(layout.codec_path(camera, name)) // _INDEX_TYPE.itemsize
            for name in (_OFFSETS, _SIZES)
        )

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
                    pixels = zlib.decompress(chunk.data, bufsize=frame_bytes)
                except zlib.error as error:
                    self._data.refuse(shards[number], f"a frame does not decompress ({error})")
                frames[number] = np.frombuffer(pixels, np.uint8)

        self._threads.run(decompress_range, len(addresses))
        return frames.reshape(len(addresses), *self._frame)


class GzipCodec(Codec):
    """Stores frames exactly, in less space than the plain codec, and reads them more slowly."""

    label = "gzip"
    writer = _GzipWriter
    reader = _GzipReader

    def estimate(self, frame: FrameShape) -> int:
        return math.ceil(math.prod(frame) * _SIZE_RATIO)
