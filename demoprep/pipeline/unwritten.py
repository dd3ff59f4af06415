"""How large a shard's parts would be, found by running the real writers with no file behind them.

A formula would miss HDF5's own data and the columns that are stored as links. In a dataset with
small frames or none, those decide the size.
"""

import numpy as np

from demoprep.base.arrays import Array
from demoprep.recipe import Recipe
from demoprep.shaping.shaper import ShapedEpisode
from demoprep.store import checksums
from demoprep.store.codecs.plain import PlainCodec
from demoprep.store.codecs.protocol import Codec
from demoprep.store.hdf import ColumnFile
from demoprep.store.writer import ShardWriter


def bytes_without_frames(recipe: Recipe, episodes: dict[str, ShapedEpisode]) -> int:
    """Return the size of a shard with these episodes, by name, apart from its frames."""
    file = ColumnFile(None)
    if recipe.fitted and recipe.fitted.schema.cameras:
        _add_smallest_frame_column(file)
    writer = ShardWriter(file=file, recipe=recipe, cameras={}, planned=0, codec=PlainCodec())
    for name, episode in episodes.items():
        writer.end_episode(name, episode, source="")
    return writer.finish().size


def bytes_of_frames(codec: Codec, clips: list[Array]) -> int:
    """Return what the codec adds to a shard for episodes with these (N, H, W, C) uint8 frames."""
    _, height, width, channels = clips[0].shape
    file = ColumnFile(None)
    writer = codec.writer(file, "pov", (height, width, channels), sum(len(clip) for clip in clips))
    start = 0
    for clip in clips:
        writer.write(start, clip)
        writer.end_episode()
        start += len(clip)
    index_columns = writer.finish().index_columns

    empty_file = ColumnFile(None)
    _add_smallest_frame_column(empty_file)
    index_bytes = sum(column.nbytes for column in index_columns.values())
    size = file.close() - empty_file.close() + index_bytes
    return size + size * checksums.ENTRY_BYTES // checksums.BLOCK_BYTES


def _add_smallest_frame_column(file: ColumnFile) -> None:
    """Make HDF5 set aside what any column of frames needs. Both measures above count from here."""
    column = file.create("obs/pov", (1,), np.dtype(np.uint8))
    file.write(column, 0, np.zeros(1, np.uint8))
