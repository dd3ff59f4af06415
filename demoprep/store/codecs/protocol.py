"""What a codec must provide: an estimate of its size, a writer and a reader.

A codec owns the columns that hold a shard's frames, and no other code looks into them. To everyone
else a frame is a shard's number and a frame's number within that shard. Frames are numbered from 0
through the shard's episodes in order, and an episode of S steps has S + 1 of them:

    episode    0 (2 steps)   1 (3 steps)
    frame      0   1   2     3   4   5   6

Each camera has a writer and a reader of its own.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

from demoprep.base.arrays import Array, Columns
from demoprep.base.frames import FrameShape
from demoprep.store import layout
from demoprep.store.frames import FoundFrames, Threads
from demoprep.store.shard_bytes import ShardBytes

if TYPE_CHECKING:  # It imports h5py, which a program that only reads should not wait for.
    from demoprep.store.hdf import ColumnFile

Packets = Sequence[bytes | memoryview]
"""A run of encoded frames that decodes by itself, with one item for each frame."""


class FrameWriter(ABC):
    """Stores one camera's frames in a shard, one episode after the other."""

    def __init__(self, file: "ColumnFile", camera: str, frame: FrameShape, planned: int) -> None:
        self._file = file
        self._camera = camera
        self._frame = frame
        self._path = layout.frames_path(camera)
        self.start_over(planned)

    @abstractmethod
    def write(self, start: int, block: Array) -> None:
        """Store (N, H, W, C) uint8 frames under the next numbers, from `start` on.

        The caller reuses `block`.
        """

    def end_episode(self) -> None:
        """Keep the frames that were written since the last episode ended."""
        return

    def discard_episode(self) -> None:
        """Drop those frames, if there are any. The next ones get their numbers."""
        return

    def start_over(self, length: int) -> None:
        """The file is new and empty. Add any column whose length is fixed, for `length` frames."""
        return

    def copy(self, old_file: Any, frames: range) -> None:
        """Bring a kept episode's frames from the `h5py.File` that was left, if they are in it."""
        return

    def append_run(self, packets: Packets) -> None:
        """Add a run from `RunCodec.episode_runs` to the current episode, in place of frames."""
        raise NotImplementedError

    def finish(self) -> Columns:
        """Complete the frames. Return any small columns that find them, for the shard to store."""
        return {}


class FrameReader(Protocol):
    """Reads one camera's frames in some shards. Several threads may call it at once."""

    def read(self, shards: Array, numbers: Array, out: Array) -> None:
        """Set `out[m, b, k]` to the frame `numbers[m, b, k]` of the shard `shards[b]`.

        The axes are those of a batch: B rows, each with M stacks of K frames. A frame may be
        asked for many times. Damage that the codec can notice raises `DatasetError`.

        Args:
            shards: (B,) int64 positions in `ShardBytes.shards`.
            numbers: (M, B, K) int64 frame numbers, which all exist.
            out: (M, B, K, H, W, C) uint8. It may be a slice of a larger array along B.
        """

    def find(self, shards: Array, numbers: Array) -> FoundFrames | None:
        """Say where in memory those frames are, once checked, or None if they must be read."""
        return None


class Codec(Protocol):
    """One way to store frames."""

    label: str
    """What summaries add to a dataset's size, such as "gzip". It may be empty."""

    def check_writable(self) -> None:
        """Raise `UsageError` if this installation cannot encode frames. It may still read them."""
        return

    def estimate(self, frame: FrameShape) -> int:
        """About how many bytes of disk one frame takes. It sizes shards and checks free space."""

    def writer(
        self, file: "ColumnFile", camera: str, frame: FrameShape, planned: int
    ) -> FrameWriter:
        """Start on a new file. At most `planned` frames will be kept."""

    def reader(
        self, data: ShardBytes, camera: str, frame: FrameShape, threads: Threads
    ) -> FrameReader:
        """Return a reader that shares its slow work among `threads`."""


@runtime_checkable
class RunCodec(Codec, Protocol):
    """A codec whose frames a reshape copies without decoding, since encoding again loses more."""

    def episode_runs(self, data: ShardBytes, camera: str, frames: range) -> Iterator[Packets]:
        """Yield the runs of these frames of one shard. They start at an episode's first frame."""
