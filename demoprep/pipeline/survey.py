"""The survey: reading each recording's small arrays. No video is decoded."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from demoprep.base.arrays import Array, ceil_div
from demoprep.data.extras import Extras, extras_of
from demoprep.data.frames import Frames
from demoprep.data.held import check_methods
from demoprep.data.notices import ignore, on_evidence
from demoprep.data.schema import Schema
from demoprep.data.trajectory import Trajectory, cameras_of, recorded_events, recorded_shapes
from demoprep.errors import TrajectoryError, UsageError
from demoprep.pipeline.part import Part
from demoprep.pipeline.workers.workers import Workers
from demoprep.recipe import Recipe
from demoprep.shaping.ends import find_end, raw_return
from demoprep.shaping.skip import observed_ticks
from demoprep.sources.dataset import check_stored
from demoprep.sources.recording import Recording
from demoprep.store.manifest import Skipped

Reasons = dict[str, str]
"""Why trajectories are left out, by their names."""

IDLE_THROUGHOUT = "it is idle throughout, so episodes.trim_idle leaves nothing of it"

_CACHE_BYTES = 4 << 20  # This spares a small corpus a second reading, and costs a large one little.
_ARRAY_OVERHEAD = 256  # About what an array and its name take in memory, apart from the values.

# Recordings go to a worker several at a time, and more at a time in a large corpus.
_MIN_CHUNK = 8
_MAX_CHUNK = 64
_RECORDINGS_PER_EXTRA_IN_CHUNK = 128


@dataclass(frozen=True, kw_only=True)
class Surveyed:
    """What the survey learnt of one recording that can be read.

    Attributes:
        name: Its name in the dataset.
        recording: Where its data is read from.
        part: What the recipe takes of that. The attributes below describe only this part.
        trimmed: If it is trimmed, now or earlier, the idle ticks that its start and end have lost.
        schema: Its fields, and its frames' shape as recorded.
        extras: The types of its extras.
        ticks: Its length as recorded.
        kept_ticks: Its length after the recipe's cuts.
        raw_return: The sum of all its recorded rewards.
        success: Whether its metadata calls it a success, or None if that is not recorded.
        group: What it belongs to in a split, if it says.
        warnings: What was noticed in reading it.
        cached: Its arrays, if they are small enough to keep for the later passes.
    """

    name: str
    recording: Recording
    part: Part
    trimmed: list[int] | None
    schema: Schema
    extras: Extras
    ticks: int
    kept_ticks: int
    raw_return: float
    success: bool | None
    group: str | None
    warnings: list[str]
    cached: Trajectory | None

    def load(self) -> Trajectory:
        """Return the arrays, and read them again if they were not kept."""
        if self.cached is None:
            return self.part.of(self.recording.load(ignore))
        return self.cached

    def stored_cameras(self) -> Mapping[str, Frames]:
        """Return its cameras if they are read from a dataset."""
        stored = self.recording.stored_cameras()
        return cameras_of(self.load()) if stored and not self.part.is_whole else stored

    def observed_ticks(self, frame_skip: int) -> Array:
        """Return the (S+1,) ticks whose observations its episode has."""
        return observed_ticks(self.kept_ticks, frame_skip)

    def check_shaping(self, recipe: Recipe) -> None:
        """Refuse a recipe that needs more than is left of what has been shaped before."""
        origin = self.recording.origin
        ticks = self.observed_ticks(recipe.frame_skip)
        if origin.steps_of and np.diff(ticks).max() > 1:
            raise UsageError(
                f"{origin.name} comes from {origin.steps_of}, so its frame skip is applied "
                "already; give a recipe with only what changes, such as the macros"
            )
        for frames in self.stored_cameras().values():
            check_stored(frames, ticks, recipe.images)
        step_ticks = max(origin.held_ticks, origin.ticks_per_frame)
        if step_ticks > 1 and np.any(ticks[ticks < self.ticks] % step_ticks):
            raise UsageError(
                f"{origin.name} is made of a dataset's steps of {step_ticks} ticks, which the "
                f"recipe would divide; give a frame skip and cuts that are multiples of "
                f"{step_ticks}, or convert the recordings instead"
            )
        check_methods(origin.held_actions, recipe.actions.aggregate, owner=origin.name)


def count_observations(episodes: list[Surveyed], frame_skip: int) -> int:
    """An episode has one observation more than it has steps."""
    return sum(ceil_div(episode.kept_ticks, frame_skip) + 1 for episode in episodes)


@dataclass
class Survey:
    """The trajectories to convert, and those that are left out.

    Attributes:
        chosen: The trajectories to convert, in the order of the recordings.
        skipped: Those that cannot be read, or do not fit with the rest.
        excluded: Those that the filters leave out, and those that are idle throughout.
    """

    chosen: list[Surveyed] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    excluded: list[Skipped] = field(default_factory=list)

    def skip(self, reasons: Reasons) -> None:
        """Move these trajectories from `chosen` to `skipped`."""
        self.skipped += self._remove(reasons)

    def exclude(self, reasons: Reasons) -> None:
        """Move these trajectories from `chosen` to `excluded`."""
        self.excluded += self._remove(reasons)

    def _remove(self, reasons: Reasons) -> list[Skipped]:
        names = [surveyed.name for surveyed in self.chosen if surveyed.name in reasons]
        self.chosen = [surveyed for surveyed in self.chosen if surveyed.name not in reasons]
        return [Skipped(name, reasons[name]) for name in names]


def survey(
    recordings: dict[str, Recording],
    recipe: Recipe,
    *,
    workers: Workers,
    trimmed: Mapping[str, list[int]] | None = None,
    memory: int = _CACHE_BYTES,
) -> Survey:
    """Read the recordings, and choose all that can be read. Up to `memory` bytes are cached.

    `trimmed` has, by name, what those that have been trimmed before have lost. They lose no more.
    """
    count = len(recordings)
    cache_bytes = memory // max(count, 1)
    read = partial(_read, recipe=recipe, cache_bytes=cache_bytes)
    chunk = min(_MIN_CHUNK + count // _RECORDINGS_PER_EXTRA_IN_CHUNK, _MAX_CHUNK)
    with_losses = [(one, (trimmed or {}).get(name)) for name, one in recordings.items()]
    readings = workers.map(read, with_losses, label="surveying", chunk=chunk)

    result = Survey()
    types: dict[str, Any] = {}  # Equal ones share an object, or memory would grow with the corpus.
    for (name, recording), reading in zip(recordings.items(), readings, strict=True):
        if isinstance(reading, str):
            left_out = result.excluded if reading == IDLE_THROUGHOUT else result.skipped
            left_out.append(Skipped(name, reason=reading))
            continue
        for key in ("schema", "extras"):
            reading[key] = types.setdefault(repr(reading[key]), reading[key])
        result.chosen.append(Surveyed(name=name, recording=recording, **reading))
    return result


def _read(
    with_loss: tuple[Recording, list[int] | None], *, recipe: Recipe, cache_bytes: int
) -> dict[str, Any] | str:
    """Return the attributes of `Surveyed` that the command lacks, or why it is left out."""
    recording, trimmed = with_loss
    warnings: list[str] = []
    warn = on_evidence(warnings.append, accept_unchecked=recording.origin.is_accepted)
    try:
        whole = recording.load(warn)
        part = Part.chosen(whole, recipe, recording.origin.declared, may_trim=not trimmed)
        if not part.ticks:
            return IDLE_THROUGHOUT
        trajectory = part.of(whole)
        schema = Schema.of(trajectory, recorded_shapes(trajectory))
    except TrajectoryError as error:
        return str(error)
    is_small = not recording.holds_frames and _array_bytes(whole) <= cache_bytes
    return {
        "part": part,
        "trimmed": trimmed or (part.trimmed if recipe.episodes.trim_idle else None),
        "schema": schema,
        "extras": extras_of(trajectory.extras),
        "ticks": len(trajectory),
        "kept_ticks": find_end(trajectory.rewards, trajectory.truncated, recipe.episodes).ticks,
        "raw_return": raw_return(trajectory.rewards),
        "success": trajectory.success,
        "group": trajectory.group,
        "warnings": warnings,
        "cached": trajectory if is_small else None,
    }


def _array_bytes(trajectory: Trajectory) -> int:
    arrays = [
        *trajectory.actions.values(),
        *trajectory.observations.values(),
        *trajectory.extras.values(),
        *vars(recorded_events(trajectory).events).values(),
        trajectory.rewards,
    ]
    return sum(array.nbytes + _ARRAY_OVERHEAD for array in arrays)
