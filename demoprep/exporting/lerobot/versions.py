"""How LeRobot v3.0 and v2.1 differ: in their paths, and in the files that list episodes and tasks.

A *part* is one Parquet file of rows, with one video for each camera. It holds whole episodes. The
parts are numbered from 0, and 1,000 of them share a folder, which LeRobot calls a chunk.
"""

import json
import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import pyarrow as pa
import pyarrow.parquet as pq

from demoprep.exporting.lerobot.statistics import Figures

CHUNK_PARTS = 1000
DATA_MEGABYTES = 100
VIDEO_MEGABYTES = 200

# LeRobot takes a task's text from the pandas index. Without this, that is the row's number.
_TASK_IS_THE_INDEX = {
    "index_columns": ["task"],
    "column_indexes": [],
    "columns": [
        {"name": "task_index", "pandas_type": "int64", "numpy_type": "int64", "metadata": None},
        {"name": "task", "pandas_type": "unicode", "numpy_type": "object", "metadata": None},
    ],
}


@dataclass(frozen=True)
class WrittenEpisode:
    """What LeRobot lists about an episode.

    Attributes:
        rows: The `index` of its rows, which counts through the whole export.
        seconds: Where it starts and stops in the videos of its part.
    """

    number: int
    name: str
    tasks: list[str]
    rows: range
    seconds: tuple[float, float]
    statistics: dict[str, Figures]

    def to_table(self) -> dict[str, Any]:
        """Return the keys that both versions have."""
        return {
            "episode_index": self.number,
            "tasks": self.tasks,
            "length": len(self.rows),
            "name": self.name,
        }


class Version(Protocol):
    """One version of the format. The paths are its templates, for `path_of`."""

    name: str
    data_path: str
    video_path: str
    most_episodes_in_part: int

    def own_info(self, episodes: int, cameras: int) -> dict[str, Any]:
        """Return the keys of `info.json` that only this version has."""

    def list_episodes(
        self, folder: Path, part: int, episodes: list[WrittenEpisode], cameras: list[str]
    ) -> None:
        """Write down the episodes of one more part, whose cameras have these keys."""

    def list_tasks(self, folder: Path, tasks: list[str]) -> None:
        """Write down the text of each task index."""


class V30:
    name = "v3.0"
    data_path = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
    video_path = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"
    most_episodes_in_part = 1000  # Their statistics wait in memory until the part is full.
    _episodes_path = "meta/episodes/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"

    def own_info(self, episodes: int, cameras: int) -> dict[str, Any]:
        return {"data_files_size_in_mb": DATA_MEGABYTES, "video_files_size_in_mb": VIDEO_MEGABYTES}

    def list_episodes(
        self, folder: Path, part: int, episodes: list[WrittenEpisode], cameras: list[str]
    ) -> None:
        rows = [self._row(episode, part, cameras) for episode in episodes]
        pq.write_table(pa.Table.from_pylist(rows), path_of(folder, self._episodes_path, part))

    def list_tasks(self, folder: Path, tasks: list[str]) -> None:
        metadata = {"pandas": json.dumps(_TASK_IS_THE_INDEX)}
        table = pa.table({"task_index": range(len(tasks)), "task": tasks}, metadata=metadata)
        pq.write_table(table, folder / "meta/tasks.parquet")

    def _row(self, episode: WrittenEpisode, part: int, cameras: list[str]) -> dict[str, Any]:
        row = episode.to_table()
        row["dataset_from_index"] = episode.rows.start
        row["dataset_to_index"] = episode.rows.stop
        videos = [f"videos/{key}" for key in cameras]
        for files in ("data", "meta/episodes", *videos):
            row[f"{files}/chunk_index"], row[f"{files}/file_index"] = divmod(part, CHUNK_PARTS)
        for video in videos:
            row[f"{video}/from_timestamp"], row[f"{video}/to_timestamp"] = episode.seconds
        for key, figures in episode.statistics.items():
            row |= {f"stats/{key}/{name}": values for name, values in figures.items()}
        return row


class V21:
    name = "v2.1"
    data_path = "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet"
    video_path = "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4"
    most_episodes_in_part = 1

    def own_info(self, episodes: int, cameras: int) -> dict[str, Any]:
        chunks = math.ceil(episodes / CHUNK_PARTS)
        return {"total_videos": episodes * cameras, "total_chunks": chunks}

    def list_episodes(
        self, folder: Path, part: int, episodes: list[WrittenEpisode], cameras: list[str]
    ) -> None:
        statistics = ({"episode_index": one.number, "stats": one.statistics} for one in episodes)
        _append_lines(folder / "meta/episodes.jsonl", (one.to_table() for one in episodes))
        _append_lines(folder / "meta/episodes_stats.jsonl", statistics)

    def list_tasks(self, folder: Path, tasks: list[str]) -> None:
        lines = ({"task_index": index, "task": task} for index, task in enumerate(tasks))
        _append_lines(folder / "meta/tasks.jsonl", lines)


VERSIONS: dict[str, Version] = {"lerobot": V30(), "lerobot-v2.1": V21()}


def path_of(folder: Path, template: str, part: int, camera: str = "") -> Path:
    """Return the path of one of a part's files, and make its folder."""
    chunk, file = divmod(part, CHUNK_PARTS)
    path = folder / template.format(
        chunk_index=chunk,
        file_index=file,
        episode_chunk=chunk,
        episode_index=part,
        video_key=camera,
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _append_lines(path: Path, tables: Iterable[dict[str, Any]]) -> None:
    with path.open("a", encoding="utf-8") as file:
        file.writelines(json.dumps(table) + "\n" for table in tables)
