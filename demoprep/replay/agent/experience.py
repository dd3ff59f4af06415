"""An agent's newest steps in memory, each frame once, as a `Store` for the reader's code.

Steps have *numbers*, which count from 0 through all episodes. A step lies in the rings together
with the observation *after* it, of which a camera is one more field. Each episode's first
observation lies apart, so that short episodes take no room from steps. For an episode whose first
step has the number 7:

    step in the episode            0       1       2
    step number                    7       8       9
    observation               0       1       2       3
    it is stored             apart   with 7  with 8  with 9
"""

from collections.abc import Mapping
from itertools import takewhile
from typing import Any

import numpy as np

from demoprep.base.arrays import Array, Columns
from demoprep.base.frames import Cameras
from demoprep.reader.store import ROWS_END, RUNNING, TERMINATED, Group
from demoprep.replay.ring import Ring
from demoprep.store.frames import Threads, copy_frames

Groups = dict[str, Columns]
"""Columns under "steps", "obs", "controls" and "extras".

Those of "steps" are "action", "reward" (shaped), "raw_reward" and "error" (the first priority).
"""

# A row of the table of episodes is a location: ROWS_END, TERMINATED and these two.
FIRST_STEP = 2
_EPISODE = 3

_SPARE_TABLE_ROWS = 16
"""A full table is replaced by one with room for twice its held episodes and this many more."""

_STEP_TYPES = {"action": np.int64, "reward": np.float32, "raw_reward": np.float32}


class Experience:
    """The newest `size` steps, and a table of their episodes.

    Attributes:
        rings: A ring for each of the `Groups`.
        cameras: Which fields of "obs" are frames. Whoever adds the steps sets it.
    """

    is_demo = False

    def __init__(self, size: int) -> None:
        self._size = size
        self.rings = {group: Ring(size) for group in ("steps", "obs", "controls", "extras")}
        self.cameras: Cameras = {}
        # This has an item for each episode that still has a step in the rings, oldest first.
        self._first_observations: dict[int, Columns] = {}
        # Episode e is in row e - _dropped_episodes of the table.
        self._table = np.zeros((0, 4), np.int64)
        self._dropped_episodes = 0
        self._episode_count = 0

    @property
    def added(self) -> int:
        """How many steps have been added in all, which is the next step's number."""
        return self.rings["steps"].added

    @property
    def running_since(self) -> int | None:
        """The number of the running episode's first step, or None between episodes."""
        if not self._episode_count:
            return None
        newest = self._row(self._episode_count - 1)
        return newest.item(FIRST_STEP) if newest.item(ROWS_END) == RUNNING else None

    # Adding steps

    def begin_episode(self, obs: Columns) -> None:
        """Start an episode with its first observation, whose fields have no leading axis."""
        episode = self._episode_count
        if episode - self._dropped_episodes == len(self._table):
            self._renew_table()
        self._row(episode)[:] = RUNNING, False, self.added, episode
        self._first_observations[episode] = {name: values.copy() for name, values in obs.items()}
        self._episode_count += 1

    def extend(self, groups: Groups) -> None:
        """Add checked steps to the running episode."""
        for group, columns in groups.items():
            if columns:
                self.rings[group].write(columns)
        # Episodes are overwritten oldest first, so the search ends at the first that is not.
        for episode in list(takewhile(self._is_overwritten, self._first_observations)):
            del self._first_observations[episode]

    def end_episode(self, *, terminated: bool) -> None:
        row = self._row(self._episode_count - 1)
        row[ROWS_END] = self.added - row[FIRST_STEP]
        row[TERMINATED] = terminated

    # Episodes

    def episode_of(self, numbers: Array) -> Array:
        """Return the episode of each step number."""
        first_steps = self._table[: self._episode_count - self._dropped_episodes, FIRST_STEP]
        episodes: Array = first_steps.searchsorted(numbers, "right") + (self._dropped_episodes - 1)
        return episodes

    def ended_episodes(self, since_step: int) -> list[int]:
        """Return the episodes that have ended, and that start at this step number or later."""
        rows = map(self._row, self._first_observations)
        ended = [row for row in rows if row[ROWS_END] != RUNNING]
        return [int(row[_EPISODE]) for row in ended if row[FIRST_STEP] >= since_step]

    def whole_episode(self, episode: int) -> tuple[Groups, bool]:
        """Return all of an ended episode, with S + 1 observations, and whether it terminated."""
        row = self._row(episode)
        numbers = row[FIRST_STEP] + np.arange(row[ROWS_END])
        groups = {group: ring.take(numbers) for group, ring in self.rings.items()}
        for name, first in self._first_observations[episode].items():
            groups["obs"][name] = np.concatenate([first[None], groups["obs"][name]])
        return groups, bool(row[TERMINATED])

    # The methods of `Store`, whose steps count from the start of their episodes

    def locate(self, episode: Array) -> Array:
        location: Array = self._table.T[:, episode - self._dropped_episodes]
        return location

    def take(self, group: Group, location: Array, steps: Array) -> Columns:
        if group == "obs":
            return self._observations(location, steps)
        numbers = location[FIRST_STEP] + steps
        if group == "extras":
            return self.rings[group].take(numbers)
        if group == "controls":
            # All but floats are int64, as from a dataset.
            return {
                name: values if values.dtype.kind == "f" else values.astype(np.int64)
                for name, values in self.rings[group].take(numbers).items()
            }
        names = _STEP_TYPES if group == "steps" else ["reward"]
        columns = self.rings["steps"].take(numbers, names)
        return {name: columns[name].astype(_STEP_TYPES[name], copy=False) for name in names}

    def frames(self, camera: str, location: Array, steps: Array, out: Array) -> None:
        # Observation t lies with step t - 1. For t = 0 that is a wrong frame, which is then mended.
        numbers = steps + (location[FIRST_STEP, :, None] - 1)
        copy_frames(self.rings["obs"].columns[camera], numbers % self._size, out, Threads(1))
        for place, first in self._first_among(location[_EPISODE, :, None], steps):
            out[place] = first[camera]

    # Saving

    def state_dict(self) -> dict[str, Any]:
        return {
            "rings": {group: ring.state_dict() for group, ring in self.rings.items()},
            "first_observations": dict(self._first_observations),
            "episodes": self._table[: self._episode_count - self._dropped_episodes].copy(),
            "dropped_episodes": self._dropped_episodes,
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        for group, ring in self.rings.items():
            ring.load_state_dict(state["rings"][group])
        self._first_observations = dict(state["first_observations"])
        self._table = state["episodes"].copy()
        self._dropped_episodes = state["dropped_episodes"]
        self._episode_count = self._dropped_episodes + len(self._table)

    def _observations(self, location: Array, steps: Array) -> Columns:
        """Return the fields that are no cameras. As in `frames`, observation 0 is mended."""
        names = [name for name in self.rings["obs"].columns if name not in self.cameras]
        if not names:
            return {}
        fields = self.rings["obs"].take(steps + (location[FIRST_STEP] - 1), names)
        for place, first in self._first_among(location[_EPISODE], steps):
            for name, values in fields.items():
                values[place] = first[name]
        return fields

    def _first_among(self, episode: Array, steps: Array) -> list[tuple[tuple[int, ...], Columns]]:
        """Return each place in `steps` that is an episode's observation 0, and that observation."""
        if steps.all():
            return []
        is_first = steps == 0
        places = map(tuple, np.argwhere(is_first).tolist())
        episodes = np.broadcast_to(episode, steps.shape)[is_first].tolist()
        firsts = [self._first_observations[number] for number in episodes]
        return list(zip(places, firsts, strict=True))

    def _renew_table(self) -> None:
        """Drop the episodes that have no step left, and make room for new ones."""
        oldest_held = next(iter(self._first_observations), self._episode_count)
        held_rows = self._table[oldest_held - self._dropped_episodes :]
        self._table = np.pad(held_rows, [(0, len(held_rows) + _SPARE_TABLE_ROWS), (0, 0)])
        self._dropped_episodes = oldest_held

    def _is_overwritten(self, episode: int) -> bool:
        """Say whether newer steps have taken the slots of all of the episode's steps."""
        row = self._row(episode)
        return bool(row.item(FIRST_STEP) + row.item(ROWS_END) <= self.added - self._size)

    def _row(self, episode: int) -> Array:
        """Return the episode's row of the table as a view, to write to."""
        row: Array = self._table[episode - self._dropped_episodes]
        return row
