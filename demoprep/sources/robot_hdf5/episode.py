"""Gives the datasets of one episode their roles, and checks their lengths."""

from collections.abc import Collection
from functools import cached_property
from typing import Any

import h5py
import numpy as np

from demoprep.base.arrays import Array
from demoprep.base.wording import counted
from demoprep.data.names import VECTOR
from demoprep.data.notices import Warn
from demoprep.data.trajectory import Trajectory, loaded_trajectory
from demoprep.errors import TrajectoryError, listing
from demoprep.media.blobs import Blob
from demoprep.sources.robot_hdf5 import layouts
from demoprep.sources.robot_hdf5.cameras import Camera, may_hold_jpegs, pixels_shape_of
from demoprep.sources.robot_hdf5.files import Datasets, Stored, datasets_below
from demoprep.sources.robot_hdf5.layouts import (
    DONES,
    NEXT_OBSERVATIONS,
    REWARDS,
    Layout,
    field_name,
)


class Episode:
    """An episode of T steps in an open file.

    An observation goes by its *key*, which is its path below `obs` and below `next_obs`.

    Attributes:
        datasets: All of them, by their paths in the episode.
        steps: T, which is the number of actions.
    """

    def __init__(self, file: Blob, group: h5py.Group, layout: Layout) -> None:
        self._file = file
        self._group = group
        self._layout = layout
        self.datasets = datasets_below(group)
        self.steps = self._count_steps()
        self._observed = self._below(layout.observations)
        self._next = self._below(NEXT_OBSERVATIONS)
        self._camera_keys = [key for key in self._observed if self._is_camera(key)]
        self._array_keys = [key for key in self._observed if key not in self._camera_keys]
        self._check_lengths([*self._paths_in(layout.observations), REWARDS, DONES])
        self._check_lengths(self._paths_in(NEXT_OBSERVATIONS), spare_rows=1)

    def trajectory(self, name: str, extras: Collection[str], warn: Warn) -> Trajectory:
        """Read all but the frames. `extras` has the paths of the datasets that become extras."""
        extras = [path for path in extras if path in self.datasets]
        self._check_lengths(extras)
        self._check_names(extras)
        for warning in self._doubts_about_next():
            warn(warning)
        dones = self._one_for_each_step(DONES)
        return loaded_trajectory(
            name,
            {VECTOR: self.datasets[self._layout.actions].values},
            self._one_for_each_step(REWARDS),
            cameras=self.cameras(),
            observations={field_name(key): self._observation(key) for key in self._array_keys},
            extras={field_name(path): self.datasets[path].values for path in extras},
            truncated=dones is None or not dones[-1].any(),
            has_closing=self.closing_row is not None,
            **self.stated(),
        )

    def stated(self) -> dict[str, Any]:
        """Return the arguments of `Trajectory` that come from attributes."""
        return {
            "success": layouts.success_of(self._group),
            "fps": layouts.rate_of(self._group),
            "text": layouts.instruction_of(self._group),
        }

    def cameras(self) -> dict[str, Camera]:
        return {field_name(key): self._camera(key) for key in self._camera_keys}

    def camera_paths(self) -> set[str]:
        """Return the paths of the datasets that hold frames."""
        groups = (self._layout.observations, NEXT_OBSERVATIONS)
        return {f"{group}/{key}" for group in groups for key in self._camera_keys}

    @cached_property
    def closing_row(self) -> int | None:
        """The row of `next_obs` that follows the last action, or None if that is not known.

        A `next_obs` of T + 1 rows has a row too many at one end, and its values show at which.
        """
        if not self._next or not self._observed or self._keys_without_next():
            return None
        rows = {self._next[key].rows for key in self._observed}
        if rows == {self.steps}:
            return self.steps - 1
        starts = [step for step in (0, 1) if self._next_repeats_obs(from_step=step)]
        if rows == {self.steps + 1} and len(starts) == 1:
            return self.steps - starts[0]
        return None

    def _count_steps(self) -> int:
        name = self._layout.actions
        if self._paths_in(name):
            raise TrajectoryError(
                f"its {name!r} is a group, where one dataset should be; "
                "read it with h5py, and give Trajectory objects"
            )
        if name not in self.datasets or not self.datasets[name].rows:
            raise TrajectoryError(
                f"it has no rows of {name!r}; the recording may be unfinished, remove it"
            )
        return self.datasets[name].rows

    def _paths_in(self, group: str) -> list[str]:
        return [path for path in self.datasets if path.startswith(f"{group}/")]

    def _below(self, group: str) -> Datasets:
        paths = self._paths_in(group)
        return {path.removeprefix(f"{group}/"): self.datasets[path] for path in paths}

    def _is_camera(self, key: str) -> bool:
        dataset = self._observed[key]
        is_among_jpegs = key.partition("/")[0] == self._layout.jpegs
        return bool(pixels_shape_of(dataset)) or (is_among_jpegs and may_hold_jpegs(dataset))

    def _camera(self, key: str) -> Camera:
        row = self.closing_row
        episode = self._group.name.rstrip("/")
        return Camera(
            file=self._file,
            path=f"{episode}/{self._layout.observations}/{key}",
            closing=None if row is None else (f"{episode}/{NEXT_OBSERVATIONS}/{key}", row),
            pixels_shape=pixels_shape_of(self._observed[key]),
        )

    def _observation(self, key: str) -> Array:
        """Return its (T, ...) values, or (T + 1, ...) with the closing one."""
        values = self._observed[key].values
        if self.closing_row is None:
            return values
        return np.concatenate([values, self._next[key].values[[self.closing_row]]])

    def _one_for_each_step(self, path: str) -> Array | None:
        """Return a dataset of (T,) or (T, 1) as (T,), or None if the episode lacks it."""
        if path not in self.datasets:
            return None
        values = self.datasets[path].values
        return values[:, 0] if values.shape[1:] == (1,) else values

    def _next_repeats_obs(self, from_step: int) -> bool:
        """Return whether `next_obs` begins as `obs` goes on from a step. Frames are not read."""
        for key in self._array_keys:
            observed = self._observed[key].values[from_step:]
            if not np.array_equal(self._next[key].values[: len(observed)], observed):
                return False
        return True

    def _keys_without_next(self) -> list[str]:
        """Return the observations that `next_obs` lacks, or has as another kind of value."""
        forms = {key: _form(dataset) for key, dataset in self._next.items()}
        return [key for key, dataset in self._observed.items() if forms.get(key) != _form(dataset)]

    def _doubts_about_next(self) -> list[str]:
        if not self._next or not self._observed:
            return []
        if lacking := self._keys_without_next():
            return [f"next_obs has no match for {listing(lacking)}, so it is left out"]
        if self.closing_row is None:
            return ["next_obs has a row more than obs, and nothing shows which, so it is left out"]
        if self.closing_row < self.steps and not self._next_repeats_obs(from_step=1):
            return ["next_obs differs from the following rows of obs; only its last row is used"]
        return []

    def _check_lengths(self, paths: list[str], spare_rows: int = 0) -> None:
        """Refuse those of some datasets that are there, and lack one row for each step."""
        for path in filter(self.datasets.__contains__, paths):
            rows = self.datasets[path].rows
            if not self.steps <= rows <= self.steps + spare_rows:
                raise TrajectoryError(
                    f"{path} has {counted(rows, 'row')}, but {self._layout.actions} "
                    f"has {self.steps:,}; mend the episode, or remove it"
                )

    def _check_names(self, extras: list[str]) -> None:
        """Refuse paths such as `a/b` and `a.b`, of which one field would hide the other."""
        for paths in (list(self._observed), extras):
            names = list(map(field_name, paths))
            if twice := {name for name in names if names.count(name) > 1}:
                raise TrajectoryError(f"two datasets would be named {min(twice)!r}; rename one")


def _form(dataset: Stored) -> tuple[object, ...]:
    """Return what `obs` and `next_obs` must share to be joined."""
    return dataset.shape[1:], dataset.dtype.kind, pixels_shape_of(dataset)
