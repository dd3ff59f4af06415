"""How large a shard's parts would be, found by running the real writers with no file behind them.

A formula would miss HDF5's own data and the columns that are stored as links. In a dataset with
small frames or none, those decide the size.
"""

import io
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import IO, cast

import numpy as np

from demoprep.base.arrays import Array
from demoprep.recipe import Recipe
from demoprep.shaping.shaper import ShapedEpisode
from demoprep.store import checksums, layout
from demoprep.store.codecs.plain import PlainCodec
from demoprep.store.codecs.protocol import Codec
from demoprep.store.hdf import ColumnFile
from demoprep.store.sink import Sink
from demoprep.store.writer import ShardWriter


def bytes_without_frames(recipe: Recipe, episodes: dict[str, ShapedEpisode]) -> int:
    """Return the size of a shard with these episodes, by name, apart from its frames."""
    file = _MemoryFile()
    if recipe.fitted and recipe.fitted.schema.frame:
        _add_smallest_frame_column(file)
    writer = ShardWriter(file=file, recipe=recipe, frame=None, planned=0, codec=PlainCodec())
    for name, episode in episodes.items():
        writer.end_episode(name, episode, source="")
    return writer.finish().size


def bytes_of_frames(codec: Codec, clips: list[Array]) -> int:
    """Return what the codec adds to a shard for episodes with these (N, H, W, C) uint8 frames."""
    _, height, width, channels = clips[0].shape
    file = _MemoryFile()
    writer = codec.writer(file, (height, width, channels), sum(len(clip) for clip in clips))
    for clip in clips:
        writer.append_frames(clip)
        writer.end_episode()
    index_columns = writer.finish().index_columns
    file.close()

    empty_file = _MemoryFile()
    _add_smallest_frame_column(empty_file)
    empty_file.close()
    index_bytes = sum(column.nbytes for column in index_columns.values())
    size = file.size() - empty_file.size() + index_bytes
    return size + size * checksums.ENTRY_BYTES // checksums.BLOCK_BYTES


def _add_smallest_frame_column(file: ColumnFile) -> None:
    """Make HDF5 set aside what any column of frames needs. Both measures above count from here."""
    column = file.create(layout.FRAMES, (1,), np.dtype(np.uint8))
    file.write(column, 0, np.zeros(1, np.uint8))


class _MemorySink(io.BytesIO):
    """Takes the place of a `Sink`, and remembers its size when it is closed."""

    size = 0

    def checked(self) -> AbstractContextManager[None]:
        return nullcontext()

    def close(self) -> None:
        if not self.closed:
            self.size = self.seek(0, io.SEEK_END)
        super().close()


class _MemoryFile(ColumnFile):
    """A `ColumnFile` in memory. Its `path` is never used."""

    def __init__(self) -> None:
        self._memory = _MemorySink()
        super().__init__(Path())

    def _new_sink(self, path: Path) -> Sink:
        return cast(Sink, self._memory)

    def scratch_file(self) -> IO[bytes]:
        return io.BytesIO()

    def fill_checksums(self, offset: int, shard_id: str) -> str:
        return ""  # The zeros take as much room.

    def size(self) -> int:
        return self._memory.size
