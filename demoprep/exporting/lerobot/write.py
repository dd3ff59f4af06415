"""Writes the episodes of a LeRobot export, part by part, and then what describes them all."""

import json
import logging
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from demoprep.base import checks
from demoprep.base.arrays import Array
from demoprep.errors import MissingExtraError, UsageError
from demoprep.exporting.lerobot.features import ACTION, Feature, Features
from demoprep.exporting.lerobot.rows import Rows
from demoprep.exporting.lerobot.statistics import Figures, Statistics
from demoprep.exporting.lerobot.video import Video, as_rgb, describe_video
from demoprep.exporting.writer import Written, frame_blocks, storable
from demoprep.reader.dataset import Dataset, reader_of
from demoprep.sources.lerobot.keys import ANNOTATION, SUCCESS, TIME

try:
    from demoprep.exporting.lerobot.part import EXACT_SECONDS, Part
    from demoprep.exporting.lerobot.versions import CHUNK_PARTS, VERSIONS, WrittenEpisode
except ImportError:
    raise MissingExtraError("lerobot") from None

log = logging.getLogger("demoprep")

_FPS_RANGE = (0.001, 10_000)


class LeRobotWriter:
    """The `Writer` of the formats "lerobot" and "lerobot-v2.1"."""

    def __init__(self, dataset: Dataset, out: Path, format: str, fps: float | None) -> None:
        self._reader = reader = reader_of(dataset)
        self._out = out
        self._version = VERSIONS[format]
        self._rate = _rate(dataset, fps)
        self._fps = self._rate or 1  # LeRobot needs a number. With 1, its time stamps count steps.
        self._features = Features(reader)
        self._rows = Rows(reader, self._features, self._fps)
        self._row_count = int(reader.episode_steps.sum())
        self._statistics = Statistics(reader.episode_steps)

    def write(self, folder: Path, episodes: Iterable[int]) -> Written:
        (folder / "meta").mkdir()
        remaining = iter(episodes)
        for part, first in enumerate(remaining):
            self._write_part(folder, part, chain([first], remaining))
        self._version.list_tasks(folder, list(self._rows.tasks))
        _write_json(folder / "meta/stats.json", self._statistics.of_all())
        _write_json(folder / "meta/info.json", self._info())  # Only this makes it a dataset.
        return Written(
            episodes=len(self._reader.chosen),
            rows=self._row_count,
            notes=list(self._notes()),
            how_to_load=f"Load it with LeRobotDataset('local/export', root={str(self._out)!r})",
        )

    def _write_part(self, folder: Path, number: int, episodes: Iterator[int]) -> None:
        """Take episodes until the part is full."""
        cameras = self._features.cameras
        with closing(Part(folder, number, self._version, cameras, self._fps)) as part:
            for episode in episodes:
                part.episodes.append(self._write_episode(part, episode))
                if part.is_full:
                    break
            part.finish()

    def _write_episode(self, part: Part, number: int) -> WrittenEpisode:
        record = self._reader.records[number]
        columns, tasks = self._rows.of(number)
        part.add_rows(columns)
        pixels = {
            camera.key: self._write_frames(part.videos[camera.key], camera, number)
            for camera in self._features.cameras
        }
        statistics = self._statistics.add(columns, pixels)
        first_row = int(columns["index"][0])
        return WrittenEpisode(
            number=number,
            name=storable(record.name),
            tasks=tasks,
            rows=range(first_row, first_row + record.steps),
            seconds=(part.row_count / self._fps, (part.row_count + record.steps) / self._fps),
            statistics=_without_false_images(statistics, cameras=pixels),
        )

    def _write_frames(self, video: Video, camera: Feature, number: int) -> Array:
        """Append the frame of each step, and return an (S, P, 3) sample of their pixels."""
        steps = np.arange(self._reader.episode_steps[number])
        pixels = []
        for frames in frame_blocks(self._reader.stored, camera.name, number, steps):
            video.add(frames)
            pixels.append(self._statistics.sample_pixels(frames))
        return as_rgb(np.concatenate(pixels))

    def _info(self) -> dict[str, Any]:
        cameras = self._features.cameras
        episode_count = len(self._reader.chosen)
        columns, _ = self._rows.of(0)
        features = {one.key: describe_video(one.field.shape, self._fps) for one in cameras}
        features |= {key: self._features.describe(key, column) for key, column in columns.items()}
        if self._rate is None:
            features[TIME]["unit"] = "step"
        return {
            "codebase_version": self._version.name,
            "robot_type": self._features.robot_type,
            "fps": self._fps,
            "total_episodes": episode_count,
            "total_frames": self._row_count,
            "total_tasks": len(self._rows.tasks),
            "chunks_size": CHUNK_PARTS,
            **self._version.own_info(episode_count, len(cameras)),
            "splits": {"train": f"0:{episode_count}"},
            "data_path": self._version.data_path,
            "video_path": self._version.video_path if cameras else None,
            "features": features,
        }

    def _notes(self) -> Iterator[str]:
        reader = self._reader
        pace = f"{self._rate:g} a second" if self._rate else "an unknown rate"
        yield f"Each row is a step, at {pace}. Rewards are shaped."
        if self._features.joined:
            yield f"{ACTION} has all controls side by side, as float32."
        if not reader.spec.has_raw_actions:
            yield "It has the controls, and no action ids or macros."
        if not self._rows.has_success and any(one.success is not None for one in reader.records):
            yield f"It has no {SUCCESS}, because some episodes do not say whether they succeed."
        is_annotated = any(one.key.startswith(ANNOTATION) for one in self._features.columns)
        if is_annotated and not self._features.tasks:
            yield "Its tasks have new numbers, so GR00T must read task_index, and not annotation.*."
        if reader.episode_steps.max() / self._fps > EXACT_SECONDS:
            yield "LeRobot's time stamps are coarse in episodes this long; pass tolerance_s=0.01."


def _rate(dataset: Dataset, given: float | None) -> float | None:
    """Return the steps a second, as an `int` if they are whole, which LeRobot's tools expect."""
    fps = dataset.fps if given is None else checks.number("fps", given, *_FPS_RANGE)
    if dataset.fps not in (None, fps):
        raise UsageError(
            f"{dataset.path} has {dataset.fps:g} steps a second, not {fps:g}; leave out fps, or "
            "lower the rate with `demoprep convert --frame-skip`"
        )
    if fps is None:
        log.warning(
            "%s has no rate, so the export's time stamps count steps and its fps reads 1; give the "
            "true rate with --fps, or with fps= in Python",
            dataset.path,
        )
        return None
    return int(fps) if fps == int(fps) else fps


def _without_false_images(
    statistics: dict[str, Figures], cameras: Iterable[str]
) -> dict[str, Figures]:
    """LeRobot takes any key with "image" in an episode's statistics for a camera, and fails."""
    return {key: one for key, one in statistics.items() if "image" not in key or key in cameras}


def _write_json(path: Path, table: dict[str, Any]) -> None:
    path.write_text(json.dumps(table, indent=4) + "\n", encoding="utf-8")
