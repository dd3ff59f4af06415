"""Presents one episode of a LeRobot dataset as a recording."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from demoprep.base.arrays import Array, Columns
from demoprep.base.hashing import arrays_hash, digest
from demoprep.data.frames import Frames
from demoprep.data.notices import Effect, Notice, Warn, ignore
from demoprep.data.trajectory import Trajectory, loaded_trajectory
from demoprep.errors import TrajectoryError, listing
from demoprep.media.blobs import UNREADABLE
from demoprep.media.stretch import Stretch
from demoprep.sources.lerobot import keys
from demoprep.sources.lerobot.cameras import BrokenFrames, Camera, ImageFrames, VideoFrames
from demoprep.sources.lerobot.length import length_notice
from demoprep.sources.lerobot.pairing import check_pace, paired_frames
from demoprep.sources.lerobot.tables import Rows, to_array
from demoprep.sources.recording import Recording


@dataclass(frozen=True)
class AbsentRecording(Recording):
    """An episode that the dataset should have, and that cannot be read for this reason."""

    reason: str

    def load(self, warn: Warn) -> Trajectory:
        raise TrajectoryError(self.reason)

    def signature(self) -> str:
        return UNREADABLE

    def image_digest(self) -> str:
        return UNREADABLE


@dataclass(frozen=True, kw_only=True)
class LeRobotRecording(Recording):
    """An episode's rows and cameras.

    Its digests are of its own values and packets. They stay the same when the files that it shares
    grow, so it names no `files` that could stand for them.

    Attributes:
        columns: The keys of the columns to read, but for images.
        fields: For those that become fields, the group and the name.
        categories: For those that hold codes, the text of each code.
        cameras: By their names in demoprep.
        tasks: The text of each task number in its rows, if the dataset has one.
        needs_text: Whether its dataset has instructions, so that an episode cannot do without.
        listed_task, listed_length: What the list of episodes says.
        byte_count: Its share of its files.
    """

    rows: Rows
    columns: tuple[str, ...]
    fields: dict[str, tuple[str, str]]
    categories: dict[str, list[str]]
    cameras: dict[str, Camera]
    fps: float | None
    tasks: dict[int, str]
    needs_text: bool
    listed_task: str
    listed_length: int | None
    byte_count: int

    def load(self, warn: Warn) -> Trajectory:
        columns = self._read()
        frame_numbers = _scalars(columns, keys.FRAME)
        _check_order(frame_numbers)
        times = _scalars(columns, keys.TIME)
        if times is not None:
            times = times.astype(np.float64)
            if self.fps:
                check_pace(times, self.fps, warn)
        self._check_length(frame_numbers, times, warn)

        groups: dict[str, Columns] = defaultdict(dict)
        for key, (group, name) in self.fields.items():
            groups[group][name] = columns[key]
        successes = _scalars(columns, keys.SUCCESS)
        return loaded_trajectory(
            self.origin.name,
            groups[keys.CONTROLS],
            _scalars(columns, keys.REWARD),
            cameras={name: self._frames(name, times, warn) for name in self.cameras},
            observations=groups[keys.OBS],
            extras=groups[keys.EXTRAS],
            truncated=not _is_terminated(columns, warn),
            success=None if successes is None else bool(np.any(successes > 0)),
            fps=self.fps,
            text=self._text(columns, warn),
            has_closing=False,
        )

    def signature(self) -> str:
        try:
            columns = self._read()
            text = self._text(columns, ignore)
        except TrajectoryError:
            return UNREADABLE
        if keys.TASK_NUMBER not in self.fields:
            # A merge of datasets gives the same task another number.
            columns.pop(keys.TASK_NUMBER, None)
        layouts = {key: [values.dtype.str, values.shape] for key, values in columns.items()}
        values_hash = arrays_hash(columns[key] for key in sorted(columns))
        return digest([layouts, values_hash, text, self.fps, sorted(self.cameras)])

    def image_digest(self) -> str:
        digests = {name: _digest_of(camera) for name, camera in self.cameras.items()}
        return digest(digests) if digests else ""

    def size(self) -> int:
        return self.byte_count

    def _read(self) -> Columns:
        table = self.rows.table(self.columns)
        columns = {key: to_array(key, table[key]) for key in self.columns}
        for key in self.categories.keys() & columns.keys():
            texts = np.array(self.categories[key])
            if columns[key].dtype.kind == "i" and np.isin(columns[key], range(len(texts))).all():
                columns[key] = texts[columns[key]]
        return columns

    def _check_length(self, frame_numbers: Array | None, times: Array | None, warn: Warn) -> None:
        rows = len(self.rows)
        if self.listed_length is None or self.listed_length == rows:
            return
        steps = frame_numbers
        if steps is None and times is not None and self.fps:
            steps = times * self.fps
        is_filmed = rows in map(_video_frame_count, self.cameras.values())
        warn(length_notice(rows, self.listed_length, is_filmed=is_filmed, steps=steps))

    def _frames(self, name: str, times: Array | None, warn: Warn) -> Frames:
        camera = self.cameras[name]
        if isinstance(camera, Frames):
            return camera
        try:
            scan = camera.scan()
            numbers = paired_frames(len(self.rows), times, scan.seconds, camera.video.name, warn)
            if camera.doubt:
                warn(Notice(camera.doubt, Effect.MAY_SHIFT))
        except TrajectoryError as error:
            return BrokenFrames(str(error))
        return VideoFrames(camera, scan.stamps, numbers)

    def _text(self, columns: Columns, warn: Warn) -> str | list[str]:
        """Return the text of each row, or the one text of them all."""
        numbers = columns.get(keys.TASK_NUMBER)
        row_tasks = [] if numbers is None else numbers.reshape(len(numbers), -1)[:, 0].tolist()
        unknown = sorted(set(row_tasks) - self.tasks.keys())
        if row_tasks and not unknown:
            texts = [self.tasks[number] for number in row_tasks]
        elif keys.TASK_TEXT in columns:
            texts = columns[keys.TASK_TEXT].tolist()
        elif not row_tasks or (self.listed_task and len(set(row_tasks)) == 1):
            texts = [self.listed_task]
        else:
            lack = f"meta/tasks has no text for its task {listing(unknown)}"
            if self.needs_text:
                raise TrajectoryError(f"{lack}; add it there, or leave the episode out")
            warn(lack)
            texts = [""]
        return texts if len(set(texts)) > 1 else texts[0]


def _video_frame_count(camera: Camera) -> int | None:
    with suppress(TrajectoryError):
        if isinstance(camera, Stretch):
            return len(camera.scan().seconds)
    return None


def _digest_of(camera: Camera) -> str:
    with suppress(TrajectoryError):
        if isinstance(camera, Stretch):
            return camera.scan().digest
        if isinstance(camera, ImageFrames):
            return camera.digest()
    return UNREADABLE


def _scalars(columns: Columns, key: str) -> Array | None:
    """Return a column as (T,), even if each of its values is a list of one. It may be missing."""
    if key not in columns:
        return None
    values = columns[key]
    if values.size != len(values):
        raise TrajectoryError(
            f"its column {key!r} has shape {values.shape}, and must have one number for each row; "
            "rename it"
        )
    return values.ravel()


def _check_order(frame_numbers: Array | None) -> None:
    if frame_numbers is None:
        return
    if len(falls := np.flatnonzero(frame_numbers[1:] < frame_numbers[:-1])):
        before, after = frame_numbers[falls[0] : falls[0] + 2]
        raise TrajectoryError(
            f"its {keys.FRAME} falls from {before} to {after} at row {falls[0] + 1:,}; sort its "
            "rows, or give each episode a number of its own"
        )


def _is_terminated(columns: Columns, warn: Warn) -> bool:
    """Whether its last row is marked as done, and not as cut off by a time limit."""
    done = _scalars(columns, keys.DONE)
    if done is None:
        return False
    is_done = done > 0
    if len(early := np.flatnonzero(is_done[:-1] & ~is_done[1:])):
        warn(f"row {early[0]:,} of its {len(done):,} is marked as done, but the episode goes on")
    truncated = _scalars(columns, keys.TRUNCATED)
    return bool(is_done[-1] and (truncated is None or not truncated[-1]))
