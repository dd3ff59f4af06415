"""Finds each episode's rows, by what the Parquet files hold."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from demoprep.data.notices import Warn
from demoprep.errors import TrajectoryError, listing
from demoprep.media.blobs import DOWNLOAD_AGAIN, Blob
from demoprep.sources.lerobot import keys, tables
from demoprep.sources.lerobot.files import FIRST_PLACE, Files, is_table, place_of
from demoprep.sources.lerobot.meta import Meta
from demoprep.sources.lerobot.tables import Rows


@dataclass(frozen=True)
class Episode:
    """An episode whose rows are there.

    Attributes:
        types: The Arrow type of each column of its file.
        task_numbers: Those that its rows name.
        share: Its share of the file's rows.
    """

    rows: Rows
    types: dict[str, Any]
    task_numbers: tuple[int, ...]
    share: float


@dataclass(frozen=True)
class Episodes:
    """A dataset's episodes by their rising numbers.

    Attributes:
        faults: Why each of the others, which a list or a file's name tells of, cannot be read.
        broken_files: The same, by path, for the files of which no episode is known.
    """

    found: dict[int, Episode]
    faults: dict[int, str]
    broken_files: dict[str, str]


def find_episodes(files: Files, meta: Meta, note: Warn) -> Episodes:
    """Read the episode numbers in every Parquet file, and compare them with the listed ones."""
    in_folders = files.under("data", meta.top_folder("data_path"))
    candidates: dict[int, list[Episode]] = defaultdict(list)
    broken: dict[str, str] = {}
    strays = []
    types: dict[str, Any] = {}
    for file in (file for file in in_folders if is_table(file.name)):
        try:
            schema = tables.schema_of(file)
            own_types = dict(zip(schema.names, schema.types, strict=True))
            types = types if own_types == types else own_types  # Equal ones share their memory.
            held = _episodes_in(file, types) if any(map(keys.is_action, types)) else []
        except TrajectoryError as error:
            broken[file.name] = str(error)
            continue
        for number, episode in held:
            candidates[number].append(episode)
        if not held:
            strays.append(file.name)

    if strays and not candidates and not broken:
        raise TrajectoryError(
            f"no Parquet file has rows with {keys.EPISODE!r} and 'action', 'actions' or "
            f"'action.NAME'; {strays[-1]} has {listing(types, 12)}; rename the action's column"
        )
    if strays:
        note(f"files without an episode's actions are left out: {listing(strays)}")
    return _sorted_out(candidates, broken, files, meta)


def _episodes_in(file: Blob, types: dict[str, Any]) -> list[tuple[int, Episode]]:
    """Return each run of rows with one episode number."""
    place = place_of(file.name)
    indices = [key for key in (keys.EPISODE, keys.TASK_NUMBER) if key in types]
    indices = [key for key in indices if tables.holds_numbers(types[key])]
    columns: dict[str, list[Any]] = {key: [] for key in indices}
    count = 0
    for batch in tables.whole_columns(file, indices):
        count += len(batch)
        for key in indices:
            columns[key].append(tables.to_array(key, batch[key]).reshape(len(batch), -1)[:, 0])
    if not count or not (keys.EPISODE in columns or isinstance(place, int)):
        return []

    numbers = np.concatenate(columns.get(keys.EPISODE) or [np.zeros(count)])
    tasks = np.concatenate(columns.get(keys.TASK_NUMBER) or [np.zeros(0)])
    if not (np.isfinite(numbers).all() and np.isfinite(tasks).all()):
        raise TrajectoryError(f"{file.name} has rows without an episode or a task; mend it")
    bounds = [0, *(np.flatnonzero(np.diff(numbers)) + 1).tolist(), count]
    if isinstance(place, int) and len(bounds) == 2:
        numbers = np.array([place])  # Its videos go by the name, which renumbering changes alone.

    episodes = []
    for start, stop in pairwise(bounds):
        task_numbers = tuple(map(int, np.unique(tasks[start:stop])))
        episode = Episode(Rows(file, start, stop), types, task_numbers, (stop - start) / count)
        episodes.append((int(numbers[start]), episode))
    return episodes


def _sorted_out(
    candidates: dict[int, list[Episode]], broken: dict[str, str], files: Files, meta: Meta
) -> Episodes:
    broken_by_place = {place_of(path): path for path in broken}
    named = {place for place in broken_by_place if isinstance(place, int)}
    episodes = Episodes({}, {}, dict(broken))
    for number in sorted({*candidates, *meta.episodes, *named}):
        if number in candidates:
            try:
                episodes.found[number] = _chosen(number, candidates[number], meta)
            except TrajectoryError as error:
                episodes.faults[number] = str(error)
            continue
        places = [number, meta.shared_place(number) or FIRST_PLACE]
        paths = [broken_by_place[place] for place in places if place in broken_by_place]
        path = next(iter(paths), meta.path(number))
        episodes.broken_files.pop(path, None)
        episodes.faults[number] = broken.get(path) or _why_absent(files.get(path))
    return episodes


def _chosen(number: int, rivals: list[Episode], meta: Meta) -> Episode:
    """Of several runs of rows with one number, return the one that the metadata describes."""
    if len(rivals) == 1:
        return rivals[0]
    whole = [one for one in rivals if meta.length(number) in (None, len(one.rows))]
    at_path = [one for one in whole if one.rows.file.name == meta.path(number)]
    for fitting in (whole, at_path):
        if len(fitting) == 1:
            return fitting[0]
    places = listing(f"{len(one.rows):,} in {one.rows.file.name}" for one in rivals)
    raise TrajectoryError(f"its rows are in several places ({places}); remove the stray ones")


def _why_absent(file: Blob) -> str:
    if file.path:
        return f"it is listed, but {file.name} has none of its rows; {DOWNLOAD_AGAIN}"
    return f"{file.name or 'its Parquet file'} is missing; {DOWNLOAD_AGAIN}"
