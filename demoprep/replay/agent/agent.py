"""The agent's side of a replay buffer: steps go in, units become complete, and old ones leave."""

import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from demoprep.base import checks
from demoprep.base.arrays import Array, Columns
from demoprep.base.frames import FrameShape
from demoprep.data.extras import Extras
from demoprep.data.trajectory import Trajectory
from demoprep.errors import UsageError
from demoprep.recipe.recipe import Recipe
from demoprep.recipe.toml import with_text_restored
from demoprep.replay.agent.cutters import TAIL_COLUMNS, Cut, Cutter
from demoprep.replay.agent.export import to_trajectories
from demoprep.replay.agent.held import HeldUnits
from demoprep.replay.agent.intake import GivenSteps, Intake, Steps
from demoprep.replay.agent.shared_extras import in_type_of_demonstrations
from demoprep.replay.agent.unfitted import has_open_ids, with_fields, with_room_for, without_data
from demoprep.replay.sampling.drawer import Drawer
from demoprep.shaping.ends import is_terminal, raw_return
from demoprep.shaping.macro_reward import MacroReward, recorded
from demoprep.shaping.shaper import Shaper


@dataclass(slots=True)
class _Piece:
    """The steps of one call that lie in one episode.

    Attributes:
        start: Where in the call's steps they begin.
        columns: Their columns.
        cut: The units that they complete.
        ends_episode, terminated: The flags of the last of them.
    """

    start: int
    columns: Columns
    cut: Cut
    ends_episode: bool
    terminated: bool


class Agent:
    """Takes an agent's steps, and tells a drawer which of their units can be drawn.

    Args:
        recipe: The dataset's, or without one the user's, which need not be fitted.
        make_cutter: Makes the rule that finds the buffer's kind of unit.
        has_macros: Whether those units can be macros.
        capacity, macro_reward, extras: As for `Replay`.
        demo_extras: The extras of the demonstrations. One that the agent has too takes their type.

    Attributes:
        fingerprint: That of the recipe as it was given.
        units: The stored steps and their units.
    """

    def __init__(
        self,
        recipe: Recipe,
        *,
        make_cutter: Callable[[Shaper], Cutter],
        has_macros: bool,
        capacity: int,
        macro_reward: MacroReward | None,
        extras: Mapping[str, Any],
        demo_extras: Extras,
    ) -> None:
        self.fingerprint = recipe.fingerprint
        self._declared_extras = {
            name: checks.array(name, example)
            for name, example in checks.table("extras", extras).items()
        }
        self._demo_extras = demo_extras
        for name in self._declared_extras.keys() & demo_extras.keys():
            example = self._declared_extras[name]
            column = in_type_of_demonstrations(name, example[None], demo_extras[name])
            self._declared_extras[name] = column.reshape(example.shape)
        self._episode_return = 0.0  # The sum of the running episode's raw rewards.

        # Without a fit, the steps themselves will show the fields and the number of ids.
        self._awaits_fields = recipe.fitted is None
        self._has_open_ids = has_open_ids(recipe)
        if recipe.fitted is None:
            if macro_reward and not recipe.reward.macro_function:
                recipe = recipe.replace(reward={"macro_function": recorded(macro_reward).record})
            recipe = without_data(recipe)
        if not (capacity and has_macros):
            # No macro's reward is ever computed, so the user need not bring the function.
            recipe = recipe.replace(reward={"macro_function": None})
            macro_reward = None
        self._macro_reward = macro_reward
        self._intake = self._new_intake(recipe)

        cutter = make_cutter(self._intake.shaper)
        if 0 < capacity < cutter.span:
            raise UsageError(
                f"capacity counts steps, and one row or sequence with its n-step target can take "
                f"{cutter.span}; raise it from {capacity} to at least that"
            )
        self.units = HeldUnits(cutter, capacity)

    @property
    def frame(self) -> FrameShape | None:
        """The (H, W, C) of a frame, or None if there are no images, or none yet."""
        return self._intake.shaper.frame

    def constants(self) -> list[Any]:
        """Return the members that adding steps never changes, such as the user's own function."""
        return [self._intake, self._macro_reward, self.units.cutter]

    def extra_examples(self) -> Columns:
        """Return one value of each extra: a stored one, or before the first step the user's."""
        stored = self.units.steps
        if not stored.added:
            return self._declared_extras
        return stored.fields("extras/", np.array(0))

    def check_recipe(self, recipe: Recipe) -> None:
        """Refuse steps from a wrapper whose ids or frames mean something else."""
        self._check_has_capacity()
        if recipe.fingerprint != self.fingerprint:
            raise UsageError(
                "the replay buffer has another recipe than the environment; give both the same "
                "dataset, or make the buffer with recipe= that recipe"
            )

    def extend(self, given: GivenSteps, drawer: Drawer) -> None:
        """Add consecutive steps. Steps that are refused change nothing."""
        self._check_has_capacity()
        if self._is_empty(given):
            return
        intake = self._intake_for(given)
        steps = intake.check(given)
        self._check_extras(steps.columns)
        self._cast_extras(steps.columns)
        self.units.steps.check(steps.columns)
        done = steps.terminated | steps.truncated
        self._check_continuity(steps, done)
        # Cutting calls the user's reward function, which may raise too.
        pieces = self._cut_by_episode(steps, done)

        self._intake = intake
        self._awaits_fields = False
        for piece in pieces:
            self._store(piece, steps.obs, drawer)

    def end_episode(self, drawer: Drawer) -> None:
        """End the running episode as truncated, which completes the units that were waiting."""
        if not self.units.steps.is_running:
            return
        no_steps = dict.fromkeys(TAIL_COLUMNS, np.zeros(0, np.int64))
        cut = self.units.preview(no_steps, is_over=True)
        self.units.admit(cut, drawer)
        self.units.steps.end_episode(terminated=False)

    def trajectories(self) -> list[Trajectory]:
        """Return the episodes that have ended and have lost no step."""
        stored = self.units.steps
        episodes = stored.ended_episodes(since_step=self.units.oldest_step)
        return to_trajectories(stored, episodes, self._intake.shaper)

    def state_dict(self) -> dict[str, Any]:
        # The recipe is saved, because without a dataset it has learnt from the steps.
        recipe = None if self._awaits_fields else self._intake.shaper.recipe.to_toml()
        return {"units": self.units.state_dict(), "recipe": recipe, "return": self._episode_return}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._awaits_fields = state["recipe"] is None
        self._episode_return = state["return"]
        if state["recipe"]:
            recipe = Recipe(**with_text_restored(tomllib.loads(state["recipe"])))
            self._intake = self._new_intake(recipe)
        self.units.load_state_dict(state["units"])

    def _new_intake(self, recipe: Recipe) -> Intake:
        return Intake(Shaper(recipe, self._macro_reward))

    def _is_empty(self, given: GivenSteps) -> bool:
        if self._intake.shaper.has_raw_actions and isinstance(given.action, Mapping):
            return not checks.array("reward", given.reward).size
        return not checks.array("action", given.action).size

    def _intake_for(self, given: GivenSteps) -> Intake:
        """Return the present intake, or a new one if the recipe has to learn from these steps."""
        recipe = self._intake.shaper.recipe
        if self._awaits_fields:
            recipe = with_fields(recipe, obs=given.obs, action=given.action)
        if self._has_open_ids:
            recipe = with_room_for(recipe, checks.array("action", given.action))
        if recipe is self._intake.shaper.recipe:
            return self._intake
        return self._new_intake(recipe)

    def _check_has_capacity(self) -> None:
        if not self.units.capacity:
            raise UsageError("this buffer has no room for the agent's steps; give it a capacity")

    def _check_extras(self, columns: Columns) -> None:
        """The first steps must bring at least the declared extras, and later ones the same."""
        expected = {name: example.shape for name, example in self.extra_examples().items()}
        given = {
            key.removeprefix("extras/"): values.shape[1:]
            for key, values in columns.items()
            if key.startswith("extras/")
        }
        if self.units.steps.added:
            is_right = given == expected
        else:
            is_right = given.items() >= expected.items()
        if not is_right:
            raise UsageError(f"extras must have the names and shapes {expected}, not {given}")

    def _cast_extras(self, columns: Columns) -> None:
        """Give the extras that were declared as floats their example's type, in place.

        Those that the demonstrations have too get the demonstrations' type.
        """
        for name, extra in self._demo_extras.items():
            key = f"extras/{name}"
            if key in columns:
                columns[key] = in_type_of_demonstrations(name, columns[key], extra)
        for name, example in self._declared_extras.items():
            if example.dtype.kind == "f":
                key = f"extras/{name}"
                columns[key] = columns[key].astype(example.dtype)

    def _check_continuity(self, steps: Steps, done: Array) -> None:
        """Each frame is stored once, so a missed reset would join two episodes without a sign."""
        stored = self.units.steps
        # These steps are followed by another of their episode in this call.
        continued = np.flatnonzero(~done[:-1]).tolist() if len(done) > 1 else []
        for name, obs in steps.obs.items():
            key = f"obs/{name}"
            next_obs = steps.columns[key]
            follows = all(np.array_equal(obs[step + 1], next_obs[step]) for step in continued)
            if follows and stored.is_running:
                last_stored = stored.column(key, np.array(stored.added - 1))
                follows = np.array_equal(obs[0], last_stored)
            if not follows:
                raise UsageError(
                    f"obs[{name!r}] is not the next_obs of the step before; add the steps of one "
                    "environment in order, and after an early reset call end_episode()"
                )

    def _cut_by_episode(self, steps: Steps, done: Array) -> list[_Piece]:
        """Split the steps where episodes end, and find each piece's units. It changes nothing."""
        episode_stops = (np.flatnonzero(done) + 1).tolist()
        edges = sorted({0, *episode_stops, len(done)})
        pieces = []
        for start, stop in pairwise(edges):
            columns = {key: values[start:stop] for key, values in steps.columns.items()}
            ends_episode = bool(done[stop - 1])
            piece = _Piece(
                start=start,
                columns=columns,
                cut=self.units.preview(columns, is_over=ends_episode, steps_ahead=start),
                ends_episode=ends_episode,
                terminated=bool(steps.terminated[stop - 1]),
            )
            pieces.append(piece)
        return pieces

    def _store(self, piece: _Piece, obs: Columns, drawer: Drawer) -> None:
        """Store a piece. `obs` are the observations before all steps of its call."""
        stored = self.units.steps
        if not stored.is_running:
            self._episode_return = 0.0
            stored.begin_episode({name: values[piece.start] for name, values in obs.items()})
        self.units.extend(piece.columns, piece.cut, drawer)
        rewards = np.append(self._episode_return, piece.columns["raw_reward"])
        self._episode_return = raw_return(rewards)
        if piece.ends_episode:
            settings = self._intake.shaper.recipe.episodes
            terminated = is_terminal(piece.terminated, self._episode_return, settings)
            stored.end_episode(terminated=terminated)
