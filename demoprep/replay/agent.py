"""The agent's side of a replay buffer: steps go in, units become ready, old ones leave."""

import tomllib
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from demoprep.arrays import Array, Columns
from demoprep.errors import UsageError, listing
from demoprep.reader.batch import Batch
from demoprep.reader.build import Builder, Rows, Storage, View
from demoprep.recipe import Recipe
from demoprep.replay.intake import Intake, Steps, as_fields, without_data
from demoprep.replay.units import AgentUnits, Ready, RowUnits, WindowUnits
from demoprep.replay.windows import Windows
from demoprep.schema import FrameShape
from demoprep.shaping.custom import MacroReward, describe
from demoprep.shaping.observations import flat_names
from demoprep.shaping.shaper import Shaper
from demoprep.trajectory import Trajectory

Changed = Callable[[Array, Array, Array, Array], None]
"""Told the slots that left, and the slots, actions and errors of those that came."""


class Agent:
    def __init__(
        self,
        recipe: Recipe,
        view: View,
        windows: Windows | None,
        capacity: int,
        macro_reward: MacroReward | None,
    ) -> None:
        self.fingerprint = recipe.fingerprint
        self.required_extras: Sequence[str] = ()
        self._awaits_fields = recipe.fitted is None
        if recipe.fitted is None:
            if macro_reward and not recipe.reward.macro_function:
                recipe = recipe.replace(reward={"macro_function": describe(macro_reward)})
            recipe = without_data(recipe)
        if not (capacity and view.macros and windows is None):  # no macro reward is ever computed
            recipe, macro_reward = recipe.replace(reward={"macro_function": None}), None
        self._macro_reward = macro_reward
        self._intake = Intake(Shaper(recipe, macro_reward))
        rule = WindowUnits(windows, view) if windows else RowUnits(self._intake.shaper, view)
        self.units = AgentUnits(rule, capacity)

    @property
    def frame(self) -> FrameShape | None:
        return self._intake.shaper.frame

    def check_recipe(self, recipe: Recipe) -> None:
        """Refuse steps from a wrapper whose ids or frames mean something else."""
        if recipe.fingerprint != self.fingerprint:
            raise UsageError(
                "the replay buffer has another recipe than the environment; give both the same "
                "dataset, or make the buffer with recipe= that recipe"
            )

    def extend(self, given: dict[str, Any], changed: Changed) -> None:
        """Everything that can fail comes before the first change."""
        if not self.units.capacity:
            raise UsageError("this buffer has no room for the agent's steps; give it a capacity")
        if not np.size(given["action"]):
            return
        intake = self._intake
        if self._awaits_fields:
            recipe = without_data(intake.shaper.recipe, flat_names(as_fields(given["obs"])))
            intake = Intake(Shaper(recipe, self._macro_reward))
        steps = intake(given)
        if missing := [key for key in self.required_extras if f"extras/{key}" not in steps.columns]:
            raise UsageError(f"extras lacks the recurrent state {listing(missing)}; add it")
        self.units.steps.check(steps.columns)
        done = steps.terminated | steps.truncated
        self._check_continuity(steps, done)
        edges = sorted({0, *(np.flatnonzero(done) + 1).tolist(), len(done)})
        pieces = [{k: v[a:b] for k, v in steps.columns.items()} for a, b in pairwise(edges)]
        previews = [
            self.units.preview(piece, bool(done[stop - 1]), start)
            for piece, (start, stop) in zip(pieces, pairwise(edges), strict=True)
        ]
        self._intake, self._awaits_fields = intake, False
        for piece, preview, (start, stop) in zip(pieces, previews, pairwise(edges), strict=True):
            if not self.units.steps.is_running:
                self.units.steps.begin({name: values[start] for name, values in steps.obs.items()})
            gone = self.units.evict(stop - start)
            self.units.steps.extend(piece)
            self._settle(gone, preview, changed)
            if done[stop - 1]:
                self.units.steps.end(bool(steps.terminated[stop - 1]))

    def end_episode(self, changed: Changed) -> None:
        if self.units.steps.is_running:
            nothing = np.zeros(0, np.int64)
            steps = dict.fromkeys(("action", "raw_reward", "error"), nothing)
            self._settle(nothing, self.units.preview(steps, True, 0), changed)
            self.units.steps.end(terminal=False)

    def _settle(self, gone: Array, preview: tuple[Ready, int], changed: Changed) -> None:
        changed(gone, *self.units.admit(*preview))

    def _check_continuity(self, steps: Steps, done: Array) -> None:
        """Each frame is stored once, so a missed reset would join two episodes without a sign."""
        stored = self.units.steps
        for name, obs in steps.obs.items():
            after = steps.columns[f"obs/{name}"]
            follows = len(done) == 1 or all(
                np.array_equal(obs[n + 1], after[n]) for n in np.flatnonzero(~done[:-1])
            )
            if follows and stored.is_running:
                last = stored.column(f"obs/{name}", np.array(stored.added - 1))
                follows = np.array_equal(obs[0], last)
            if not follows:
                raise UsageError(
                    f"obs[{name!r}] is not the next_obs of the step before; add the steps of one "
                    "environment in order, and after an early reset call end_episode()"
                )

    def finish(
        self, build: Builder, parts: list[tuple[Storage, Rows]], demo_episodes: int
    ) -> Batch:
        """The batch, with the agent's episodes numbered after the demonstrations'."""
        build.frame = self.frame
        if not parts[-1][0].is_demo:
            parts[-1][1].episode[:] += demo_episodes
            return build(parts)
        batch = build(parts)
        if self.units.steps.added:  # the keys must not depend on what was drawn
            extras = self.units.steps.group("extras/", np.zeros(len(batch), np.int64))
            batch.extras.update({name: np.zeros_like(values) for name, values in extras.items()})
        return batch

    def trajectories(self) -> list[Trajectory]:
        whole = self.units.steps.whole_episodes(self.units.oldest)
        return [self._trajectory(episode, terminal) for episode, terminal in whole]

    def _trajectory(self, episode: int, terminal: bool) -> Trajectory:
        stored, shaper = self.units.steps, self._intake.shaper
        first, length = int(stored.first_step(episode)), int(stored.episode_steps(episode))
        place, moments = np.array([[first], [episode]]), np.arange(length + 1)[:, None]
        numbers, frames = first + np.arange(length), None
        if self.frame:
            frames = np.empty((1, 1, length + 1, *self.frame), np.uint8)
            stored.frames(place, moments.T[None], frames)
        fields = shaper.schema.observations
        obs = {k: fields[k].decode(v[:, 0]) for k, v in stored.observations(place, moments).items()}
        controls: Columns = stored.group("controls/", numbers)
        actions = {name: shaper.controls[name].decode(values) for name, values in controls.items()}
        actions = {name: values for name, values in actions.items() if _is_per_tick(shaper, name)}
        return Trajectory(
            f"agent-{episode:06d}",
            actions | {"id": stored.column("action", numbers)},
            stored.column("raw_reward", numbers),
            None if frames is None else frames[0, 0],
            obs,
            truncated=not terminal,
        )

    def state_dict(self) -> dict[str, Any]:
        recipe = None if self._awaits_fields else self._intake.shaper.recipe.to_toml()
        return {"units": self.units.state_dict(), "recipe": recipe}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._awaits_fields = state["recipe"] is None
        if state["recipe"]:
            recipe = Recipe(**tomllib.loads(state["recipe"]))
            self._intake = Intake(Shaper(recipe, self._macro_reward))
        self.units.load_state_dict(state["units"])


def _is_per_tick(shaper: Shaper, name: str) -> bool:
    """False for a button that was summed or averaged, which no trajectory could hold."""
    return shaper.controls[name] == shaper.schema.actions.get(name, shaper.controls[name])
