"""What the folder `meta` says of a dataset. It is a guide: any of it may be missing or wrong.

Its shapes, codecs, totals and `splits` are not used, and a `dtype` only says what is a camera.
"""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

from demoprep.base.encodings import open_text
from demoprep.data.notices import Warn
from demoprep.errors import TrajectoryError
from demoprep.media.blobs import DOWNLOAD_AGAIN, Blob
from demoprep.media.text import read_json_object
from demoprep.sources.lerobot import tables
from demoprep.sources.lerobot.files import INFO, Files, filled, is_table

Entry = dict[str, Any]
"""One line or row of the list of episodes or of tasks."""

_USUAL_CHUNK_SIZE = 1000
_TASK_COLUMNS = ("task", "__index_level_0__")
_EPISODE_KEYS = ("episode_index", "length", "tasks", "data/", "videos/")


@dataclass(frozen=True)
class Meta:
    """The contents of `info.json`, and the listed episodes and the tasks' texts by number."""

    info: dict[str, Any]
    episodes: dict[int, Entry]
    tasks: dict[int, str]

    @classmethod
    def read(cls, files: Files, note: Warn) -> Self:
        """Read the lists of both versions. Where they differ, the declared version's counts."""
        info = read_json_object(files.get(INFO))
        lists = [files.get("meta/episodes.jsonl"), files.get("meta/tasks.jsonl")]
        lists += [file for file in files.under("meta/episodes") if is_table(file.name)]
        lists += [files.get("meta/episodes.parquet"), files.get("meta/tasks.parquet")]
        if not _shares_files(info):
            lists.reverse()

        episodes: dict[int, Entry] = {}
        tasks: dict[int, str] = {}
        for file in filter(lambda file: file.path, lists):
            try:
                if file.name.startswith("meta/tasks"):
                    tasks |= _tasks_in(file)
                else:
                    for number, entry in _episodes_in(file):
                        episodes.setdefault(number, {}).update(entry)
            except TrajectoryError as error:
                note(f"going on without a list: {error}")
        meta = cls(info, episodes, tasks)
        if meta.fps is None:
            note(f"{INFO} gives no number for fps, so the rate is unknown")
        return meta

    @property
    def shares_files(self) -> bool:
        """Whether it declares version 3, in which a file holds many episodes."""
        return _shares_files(self.info)

    @property
    def fps(self) -> float | None:
        fps = number_in(self.info, "fps")
        return fps if fps and fps > 0 else None

    @property
    def counts_steps(self) -> bool:
        """Whether it is an export of a dataset without a rate, whose `fps` is therefore none."""
        return self.features.get("timestamp", {}).get("unit") == "step"

    @property
    def features(self) -> dict[str, dict[str, Any]]:
        features = self.info.get("features")
        items = features.items() if isinstance(features, dict) else ()
        return {key: feature for key, feature in items if isinstance(feature, dict)}

    @property
    def _video_count(self) -> int:
        return sum(feature.get("dtype") == "video" for feature in self.features.values())

    def top_folder(self, template: str) -> str:
        """Return the folder with which `data_path` or `video_path` begins."""
        return str(self.info.get(template)).removeprefix("./").partition("/")[0]

    def length(self, episode: int) -> int | None:
        return integer_in(self.episodes.get(episode, {}), "length")

    def shared_place(self, episode: int, camera: str = "") -> tuple[int, int] | None:
        """Return the listed chunk and file of an episode's rows, or of one of its videos."""
        entry = self.episodes.get(episode, {})
        prefix = f"videos/{camera}" if camera else "data"
        file = integer_in(entry, f"{prefix}/file_index")
        return None if file is None else (integer_in(entry, f"{prefix}/chunk_index") or 0, file)

    def path(self, episode: int, camera: str = "") -> str:
        """Return the path that the template gives for an episode's rows or video, or ""."""
        template = str(self.info.get("video_path" if camera else "data_path") or "")
        if camera and "{video_key" not in template and self._video_count > 1:
            return ""  # It would give every camera the same frames.
        chunk = episode // max(integer_in(self.info, "chunks_size") or _USUAL_CHUNK_SIZE, 1)
        chunk_index, file_index = self.shared_place(episode, camera) or (chunk, None)
        return filled(
            template,
            video_key=camera,
            episode_index=episode,
            episode_chunk=chunk,
            chunk_index=chunk_index,
            file_index=file_index,
        )

    def listed_task(self, episode: int) -> str:
        """Return the episode's task by the list of episodes, or "" unless that has just one."""
        listed = self.episodes.get(episode, {}).get("tasks")
        task = listed[0] if isinstance(listed, list) and len(listed) == 1 else listed
        if isinstance(task, int):
            return self.tasks.get(task, "")
        return task if isinstance(task, str) else ""


def number_in(entry: Entry, key: str) -> float | None:
    """Return a finite number, even if it is written as text or in a list of one, or else None."""
    value: Any = entry.get(key)
    try:
        number = float(value[0] if isinstance(value, list) and len(value) == 1 else value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if math.isfinite(number) else None


def integer_in(entry: Entry, key: str) -> int | None:
    number = number_in(entry, key)
    return None if number is None else int(number)


def _shares_files(info: dict[str, Any]) -> bool:
    return str(info.get("codebase_version")).lstrip("vV").startswith("3")


def _episodes_in(file: Blob) -> Iterator[tuple[int, Entry]]:
    for entry in _entries(file, _EPISODE_KEYS):
        if (number := integer_in(entry, "episode_index")) is not None:
            yield number, entry


def _tasks_in(file: Blob) -> dict[int, str]:
    tasks = {}
    for position, entry in enumerate(_entries(file, _TASK_COLUMNS)):
        number = integer_in(entry, "task_index")
        texts = [entry[key] for key in _TASK_COLUMNS if isinstance(entry.get(key), str)]
        if texts:
            tasks[position if number is None else number] = texts[0]
    return tasks


def _entries(file: Blob, starts: tuple[str, ...]) -> Iterator[Entry]:
    """Yield the rows of a Parquet or JSON Lines file, with only the keys that start like these."""
    if is_table(file.name):
        columns = [name for name in tables.schema_of(file).names if name.startswith(starts)]
        for batch in tables.whole_columns(file, columns):
            yield from batch.to_pylist()
        return
    with file.open() as stream, open_text(stream) as text:
        for number, line in enumerate(text, start=1):
            if not line.strip():
                continue
            try:
                items = json.loads(line, strict=False).items()
            except (ValueError, AttributeError, RecursionError):
                raise TrajectoryError(
                    f"line {number:,} of {file.name} is no JSON object; {DOWNLOAD_AGAIN}"
                ) from None
            yield {key: value for key, value in items if key.startswith(starts)}
