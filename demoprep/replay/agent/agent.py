"""The agent's side of a replay buffer: steps go in, units become complete, and old ones leave."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from demoprep.base.arrays import Array, Columns
from demoprep.data.schema import Schema
from demoprep.data.trajectory import Trajectory
from demoprep.errors import UsageError
from demoprep.reader.store import Rows
from demoprep.replay.agent import unfitted
from demoprep.replay.agent.cutters import TAIL_COLUMNS, Cutter
from demoprep.replay.agent.experience import FIRST_STEP, Experience
from demoprep.replay.agent.export import to_trajectories
from demoprep.replay.agent.intake import GivenSteps, Intake
from demoprep.replay.units import NewUnits, Units
from demoprep.shaping.ends import is_terminal, raw_return


class Agent:
    """Takes an agent's steps, and enters the units that they complete in the buffer's table."""

    def __init__(self, intake: Intake, cutter: Cutter, units: Units) -> None:
        if 0 < units.capacity < cutter.span:
            raise UsageError(
                f"capacity counts steps, and one row or sequence with its n-step target can take "
                f"{cutter.span}; raise it from {units.capacity} to at least that"
            )
        self._intake = intake
        self._cutter = cutter
        self._units = units
        # The oldest units' stacks and burn-in reach back beyond the capacity.
        self.store = Experience(units.capacity + cutter.steps_before)
        self._settled = 0  # The cutter's mark in the running episode, as a step number.
        self._episode_return = 0.0  # The sum of the running episode's raw rewards.
        self._highest_id = 0  # It is followed only if the ids are open.

    def constants(self) -> list[Any]:
        """Return the members that adding steps never changes, such as the user's own function."""
        return [self._intake.shaper, self._intake.macro_reward, self._cutter]

    def extras(self) -> Columns:
        """Return columns of the extras: the stored ones, or before the first step the declared."""
        return self.store.rings["extras"].columns or self._intake.declared_extras

    def extend(self, given: GivenSteps) -> None:
        """Add consecutive steps. Steps that are refused change nothing."""
        intake = self._intake
        if intake.is_empty(given):
            return
        if intake.learns_fields and not self.store.added:
            schema = unfitted.schema_of(intake.shaper, obs=given.obs, action=given.action)
            intake = intake.with_schema(schema)
        pieces = intake.check(given, self.store)
        # Cutting calls the user's reward function, which may raise too.
        cuts = []
        first = self.store.added
        for piece in pieces:
            cuts.append(self._cut(piece.groups["steps"], first, is_over=piece.ends_episode))
            first += len(piece.groups["steps"]["action"])

        self._use(intake)
        for piece, (new_units, settled) in zip(pieces, cuts, strict=True):
            steps = piece.groups["steps"]
            if self.store.running_since is None:
                self._episode_return = 0.0
                self.store.begin_episode(piece.first_obs)
            self.store.extend(piece.groups)
            self._units.add(len(steps["action"]), new_units)
            self._settled = settled
            self._episode_return = raw_return(np.append(self._episode_return, steps["raw_reward"]))
            if intake.has_open_ids:
                self._highest_id = max(self._highest_id, int(steps["action"].max()))
            if piece.ends_episode:
                rules = intake.shaper.recipe.episodes
                terminated = is_terminal(piece.terminated, self._episode_return, rules)
                self.store.end_episode(terminated=terminated)

    def end_episode(self) -> None:
        """End the running episode as truncated, which completes the units that were waiting."""
        if self.store.running_since is None:
            return
        no_steps = dict.fromkeys(TAIL_COLUMNS, np.zeros(0, np.int64))
        new_units, self._settled = self._cut(no_steps, self.store.added, is_over=True)
        self._units.add(0, new_units)
        self.store.end_episode(terminated=False)

    def rows(self, ids: Array) -> Rows:
        """Return the units with these (B,) ids, which must be rows."""
        numbers = ids // self._units.ids_per_step
        episode = self.store.episode_of(numbers)
        location = self.store.locate(episode)
        columns = self._units.columns(ids)
        return Rows(
            store=self.store,
            location=location,
            index=self._units.demos + ids,
            episode=episode,
            step=numbers - location[FIRST_STEP],
            duration=columns["duration"].astype(np.int64),
            action=columns["action"].astype(np.int64),
            reward=columns["reward"],
            raw_reward=columns["raw_reward"],
        )

    def trajectories(self, fps: float | None) -> list[Trajectory]:
        """Return the episodes that have ended and have lost no step."""
        shaper = self._intake.shaper
        names = shaper.primitives.names
        if self._intake.has_open_ids:
            names = unfitted.names_up_to(self._highest_id)
        episodes = self.store.ended_episodes(since_step=self._units.oldest_step)
        return to_trajectories(self.store, episodes, shaper, names, fps)

    def state_dict(self) -> dict[str, Any]:
        return {
            "store": self.store.state_dict(),
            "schema": self._intake.shaper.schema.to_table(),
            "settled": self._settled,
            "return": self._episode_return,
            "highest_id": self._highest_id,
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        intake = self._intake
        if intake.learns_fields and state["schema"]:
            intake = intake.with_schema(Schema.from_table(state["schema"]))
        self._use(intake)
        self.store.load_state_dict(state["store"])
        self._settled = state["settled"]
        self._episode_return = state["return"]
        self._highest_id = state["highest_id"]

    def _use(self, intake: Intake) -> None:
        self._intake = intake
        self.store.cameras = intake.shaper.cameras

    def _cut(self, new: Columns, first: int, *, is_over: bool) -> tuple[NewUnits, int]:
        """Find the units that new steps of one episode will complete. It changes nothing.

        Args:
            new: Their columns of the group "steps".
            first: The number that the first of them will get.
            is_over: Whether the episode ends with them.

        Returns:
            The units, and the cutter's next mark.
        """
        tail = new
        tail_start = settled = first
        episode_start = self.store.running_since
        if episode_start is not None and first == self.store.added:
            # The new steps may complete units that start in stored ones.
            tail_start = max(episode_start, first - self._cutter.span)
            earlier = self.store.rings["steps"].take(np.arange(tail_start, first), TAIL_COLUMNS)
            tail = {key: np.concatenate([earlier[key], new[key]]) for key in TAIL_COLUMNS}
            settled = self._settled
        units, settled = self._cutter.cut(tail, settled - tail_start, is_over)
        units.ids += tail_start * self._cutter.ids_per_step
        return units, tail_start + settled
