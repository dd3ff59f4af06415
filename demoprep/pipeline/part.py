"""The part of a recording that a recipe takes: some of its cameras, and its busy ticks.

The survey chooses it, and every later stage sees only that part. So a dataset stores nothing else,
and its filters, its cuts and its fit count from the first tick that is taken.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from demoprep.base.arrays import Array, Columns
from demoprep.data.declared import Declaration
from demoprep.data.frames import Frames, Selection, located
from demoprep.data.trajectory import (
    Trajectory,
    cameras_of,
    has_closing,
    lazy_cameras,
    loaded_trajectory,
    recorded_events,
)
from demoprep.recipe import Recipe
from demoprep.shaping.idle import busy_ticks

TRIMMED = "trimmed_ticks"
"""The key in a trimmed episode's `profile` for the ticks that its start and its end have lost."""


@dataclass(frozen=True, kw_only=True)
class Part:
    """What is taken of one recording.

    Attributes:
        cameras: The cameras that are kept, among `all_cameras`.
        ticks: The ticks that are kept, among `all_ticks`. There are none if all are idle.
    """

    cameras: tuple[str, ...]
    all_cameras: tuple[str, ...]
    ticks: range
    all_ticks: int

    @classmethod
    def chosen(
        cls, whole: Trajectory, recipe: Recipe, declared: Declaration, *, may_trim: bool
    ) -> Self:
        """Choose by the cameras' names and by the arrays. No video is opened."""
        ticks = range(len(whole))
        if recipe.episodes.trim_idle and may_trim:
            ticks = busy_ticks(whole, recipe, declared)
        all_cameras = tuple(cameras_of(whole))
        return cls(
            cameras=tuple(filter(recipe.images.keeps, all_cameras)),
            all_cameras=all_cameras,
            ticks=ticks,
            all_ticks=len(whole),
        )

    @property
    def trimmed(self) -> list[int]:
        """How many ticks are cut from the start, and how many from the end."""
        return [self.ticks.start, self.all_ticks - self.ticks.stop]

    @property
    def is_whole(self) -> bool:
        return self.cameras == self.all_cameras and not any(self.trimmed)

    def of(self, whole: Trajectory) -> Trajectory:
        """Return the part of a loaded trajectory. It has views of the arrays, and the same end."""
        if self.is_whole:
            return whole
        start = self.ticks.start
        stop = self.ticks.stop
        is_closed = has_closing(whole) or stop < len(whole)
        observed = np.arange(start, stop + is_closed)
        return loaded_trajectory(
            whole.name,
            _rows(whole.actions, start, stop),
            whole.rewards[start:stop],
            cameras={name: _frames(whole, name, observed) for name in self.cameras},
            recorded=recorded_events(whole).at(np.arange(start, stop)),
            has_closing=is_closed,
            observations=_rows(whole.observations, start, stop + is_closed),
            truncated=whole.truncated,
            success=whole.success,
            extras=_rows(whole.extras, start, stop),
            group=whole.group,
            fps=whole.fps,
            text=whole.text,
        )


def _frames(whole: Trajectory, camera: str, observed: Array) -> Frames:
    """Lazy frames stay so, because pieces of one video are then decoded together."""
    frames, ticks = located(cameras_of(whole)[camera], observed)
    lazy = lazy_cameras(whole).get(camera)
    return Selection(frames, ticks) if lazy is None else replace(lazy, ticks=ticks)


def _rows(columns: Columns, start: int, stop: int) -> Columns:
    return {name: values[start:stop] for name, values in columns.items()}
