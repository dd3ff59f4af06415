"""Writes one Parquet file of rows, and the videos that go with it."""

from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from demoprep.base.arrays import Array, Columns
from demoprep.exporting.lerobot.features import Feature
from demoprep.exporting.lerobot.versions import (
    DATA_MEGABYTES,
    VIDEO_MEGABYTES,
    Version,
    WrittenEpisode,
    path_of,
)
from demoprep.exporting.lerobot.video import Video

EXACT_SECONDS = 1024
"""From here on, float32 is coarser than the 0.0001 s that LeRobot allows."""

# lerobot 0.4 holds a time in the whole video as float32. This leaves half for the last episode.
_VIDEO_SECONDS = EXACT_SECONDS / 2
_MEGABYTE = 1 << 20


class Part:
    """The open files of one part. Close it, whether it was finished or not.

    Attributes:
        videos: Each camera's video, by its key.
        episodes: Those that the part holds so far.
    """

    def __init__(
        self, folder: Path, number: int, version: Version, cameras: list[Feature], fps: float
    ) -> None:
        self._folder = folder
        self._number = number
        self._version = version
        self._fps = fps
        self._files = ExitStack()
        self._parquet: pq.ParquetWriter | None = None
        self._row_bytes = 0
        self.episodes: list[WrittenEpisode] = []
        self.videos = {}
        for camera in cameras:
            path = path_of(folder, version.video_path, number, camera.key)
            video = Video(path, camera.field.shape, fps)
            self.videos[camera.key] = self._files.enter_context(closing(video))

    @property
    def row_count(self) -> int:
        return sum(len(episode.rows) for episode in self.episodes)

    @property
    def is_full(self) -> bool:
        return (
            len(self.episodes) >= self._version.most_episodes_in_part
            or self._row_bytes >= DATA_MEGABYTES * _MEGABYTE
            or any(map(self._is_video_full, self.videos.values()))
        )

    def add_rows(self, columns: Columns) -> None:
        """Append one episode's (N, ...) columns, as a row group of their own."""
        table = pa.table({key: _as_arrow(column) for key, column in columns.items()})
        if self._parquet is None:
            path = path_of(self._folder, self._version.data_path, self._number)
            self._parquet = self._files.enter_context(pq.ParquetWriter(path, table.schema))
        self._parquet.write_table(table)
        self._row_bytes += table.nbytes

    def finish(self) -> None:
        for video in self.videos.values():
            video.finish()
        self._version.list_episodes(self._folder, self._number, self.episodes, list(self.videos))

    def close(self) -> None:
        self._files.close()

    def _is_video_full(self, video: Video) -> bool:
        seconds = video.frame_count / self._fps
        return seconds >= _VIDEO_SECONDS or video.size >= VIDEO_MEGABYTES * _MEGABYTE


def _as_arrow(column: Array) -> pa.Array:
    """Return (N, ...) values as nested lists. LeRobot wants a scalar for the shape (1,)."""
    values = pa.array(np.ravel(column))
    if column.shape[1:] == (1,):
        return values
    for size in reversed(column.shape[1:]):
        values = pa.FixedSizeListArray.from_arrays(values, size)
    return values
