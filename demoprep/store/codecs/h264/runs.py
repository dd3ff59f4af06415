"""The columns of a video shard, and how a run is found in them and checked.

Each frame is one packet. With runs of 4, and episodes of 6 and 3 frames:

    frame               0   1   2   3   4   5   6   7   8
    video/run           0   0   0   0   1   1   2   2   2
    video/packet_size   90  20  30  10  80  20  70  10  20
    video/data          |     run 0     | run 1 |   run 2   |
                        0              150     250         350

    video/runs          first frame   frames   offset   size   checksum
                        4             2        150      100    ...          is the row of run 1

A decoder hides damage, so no run is used before its checksum is checked. That covers the number of
the run's first frame as well. A damaged index that leads to another whole run is therefore noticed:
that run does not hold the frame that was asked for.
"""

from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import NamedTuple, NoReturn, Self

import numpy as np
import xxhash

from demoprep.base.arrays import Array
from demoprep.store import layout
from demoprep.store.codecs.protocol import Packets
from demoprep.store.shard_bytes import ShardBytes

ROW_TYPE = np.dtype("<u8")
"""The type of `video/runs`. Like the next it is unsigned, so no damage makes a value negative."""
FRAME_TYPE = np.dtype("<u4")
"""The type of the two columns that have a value for each frame."""
INDEX_BYTES_PER_FRAME = 13
"""Those two values, and the frame's share of its run's row."""


class Paths(NamedTuple):
    """Where one camera has each of the columns under `video/`."""

    data: str
    runs: str
    run: str
    packet_size: str

    @classmethod
    def of(cls, camera: str) -> Self:
        return cls._make(layout.codec_path(camera, f"video/{name}") for name in cls._fields)


class RunRow(NamedTuple):
    """A row of `video/runs`. The offset and the size are in bytes of `video/data`."""

    first_frame: int
    frames: int
    offset: int
    size: int
    checksum: int


_ROW_BYTES = len(RunRow._fields) * ROW_TYPE.itemsize


@dataclass(frozen=True)
class Run:
    """A run that has been checked. No other run of its camera has its `address`."""

    address: int
    first_frame: int
    packets: Packets


def checksum(first_frame: int, packet_sizes: Array, data: bytes | memoryview) -> int:
    """Hash a run's part of `video/packet_size` and of `video/data`, and its place in the shard."""
    hasher = xxhash.xxh3_64(packet_sizes.tobytes(), seed=first_frame)
    hasher.update(data)
    return hasher.intdigest()


class RunIndex:
    """Finds one camera's runs in some shards. It trusts no value that it reads from them."""

    def __init__(self, data: ShardBytes, camera: str) -> None:
        self._paths = Paths.of(camera)
        self._data = data
        self._run_numbers = data.items(FRAME_TYPE)
        self._first_run_number = data.column_addresses(self._paths.run) // FRAME_TYPE.itemsize

    def run_numbers(self, shards: Array, frames: Array) -> Array:
        """Return the number of each frame's run within its shard. Both arguments are (N,)."""
        indices = self._first_run_number[shards] + frames
        numbers: Array = self._run_numbers.take(indices, mode="clip")
        return numbers

    def run(self, shard: int, number: int, wanted: range) -> Run:
        """Read and check a run, which must hold the `wanted` frames, or raise `DatasetError`."""
        row_bytes = self._read(shard, self._paths.runs, start=number * _ROW_BYTES, size=_ROW_BYTES)
        row = RunRow._make(row_bytes.view(ROW_TYPE).tolist())
        packet_sizes = self._read(
            shard,
            self._paths.packet_size,
            start=row.first_frame * FRAME_TYPE.itemsize,
            size=row.frames * FRAME_TYPE.itemsize,
        )
        data = self._read(shard, self._paths.data, start=row.offset, size=row.size).data
        if checksum(row.first_frame, packet_sizes, data) != row.checksum:
            self._data.refuse(shard, f"the video of frame {wanted.start:,} fails its checksum")
        if wanted.start < row.first_frame or wanted.stop > row.first_frame + row.frames:
            self._refuse_index(shard)

        edges = accumulate(packet_sizes.view(FRAME_TYPE).tolist(), initial=0)
        return Run(
            address=int(self._data.starts[shard]) + row.offset,
            first_frame=row.first_frame,
            packets=[data[start:stop] for start, stop in pairwise(edges)],
        )

    def run_starting_at(self, shard: int, frame: int) -> Run:
        (number,) = self.run_numbers(np.array([shard]), np.array([frame])).tolist()
        run = self.run(shard, number, wanted=range(frame, frame + 1))
        assert run.first_frame == frame
        return run

    def _read(self, shard: int, column: str, *, start: int, size: int) -> Array:
        """Return `size` bytes of a column, from its byte `start` on, if they lie in the shard."""
        record = self._data.shards[shard]
        offset = record.offsets[column] + start
        if size == 0 or offset + size > record.size:
            self._refuse_index(shard)
        return self._data.read(int(self._data.starts[shard]) + offset, size)

    def _refuse_index(self, shard: int) -> NoReturn:
        self._data.refuse(shard, "the index of its video is wrong")
