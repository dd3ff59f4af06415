"""Checks the steps that an agent adds, and brings them into the form that a dataset has."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from demoprep.base import checks, limits
from demoprep.base.arrays import Array, Columns, survives_cast
from demoprep.data.extras import Extras
from demoprep.data.names import ACTION_ID
from demoprep.data.schema import Field, Schema
from demoprep.errors import UsageError, listing, suggest
from demoprep.recipe import Recipe
from demoprep.replay.agent import unfitted
from demoprep.replay.agent.experience import Experience, Groups
from demoprep.replay.arguments import as_columns, initial_errors, row_count
from demoprep.shaping.actions.raw import RAW_ID
from demoprep.shaping.actions.vpt import CAMERA_CLASS, CAMERA_CLASSES, STILL
from demoprep.shaping.macro_reward import MacroReward, recorded
from demoprep.shaping.macros import UNLABELLED
from demoprep.shaping.observations import (
    encode_action,
    encode_fields,
    encode_observations,
    named_observations,
)
from demoprep.shaping.shaper import Shaper

Observations = Mapping[str, Any] | Array
RawAction = Mapping[str, Any] | ArrayLike


@dataclass(slots=True)
class GivenSteps:
    """The arguments of `Replay.extend`, not yet checked."""

    obs: Observations
    action: ArrayLike | RawAction
    reward: ArrayLike
    next_obs: Observations
    terminated: ArrayLike | None
    truncated: ArrayLike | None
    controls: Mapping[str, Any] | None
    extras: Mapping[str, Any] | None
    priority: ArrayLike | None


@dataclass(slots=True)
class Piece:
    """The N checked steps of one call that lie in one episode.

    Attributes:
        first_obs: The observation before the first of them, with no leading axis.
        groups: Their (N, ...) columns, as `Experience` stores them.
        ends_episode, terminated: The flags of the last of them.
    """

    first_obs: Columns
    groups: Groups
    ends_episode: bool
    terminated: bool


class Intake:
    """Checks and shapes steps by one recipe. It holds none of them.

    Args:
        recipe: The dataset's, or without one the user's, which need not be fitted.
        pays_macros: Whether a macro's reward is ever computed. Only that needs the function.
        extras: The user's example of each extra that the steps must bring.
        demo_extras: The extras of the demonstrations. One that the agent has too takes their type.

    Attributes:
        learns_fields: Whether the first steps fix the fields, because no dataset has.
        has_open_ids: Whether any id will do, because nothing tells how many primitives there are.
        declared_extras: The examples, as (1, ...) columns.
    """

    def __init__(
        self,
        recipe: Recipe,
        macro_reward: MacroReward | None,
        *,
        pays_macros: bool,
        extras: Mapping[str, Any],
        demo_extras: Extras,
    ) -> None:
        self.learns_fields = recipe.fitted is None
        self.has_open_ids = unfitted.has_open_ids(recipe)
        self.macro_reward = macro_reward if pays_macros else None
        if not pays_macros:
            recipe = recipe.replace(reward={"macro_function": None})
        if self.learns_fields:
            if self.macro_reward and not recipe.reward.macro_function:
                record = recorded(self.macro_reward).record
                recipe = recipe.replace(reward={"macro_function": record})
            recipe = unfitted.without_data(recipe)
        self.shaper = Shaper(recipe, self.macro_reward)
        self._played: dict[tuple[int, ...], Columns] = {}  # An agent plays the same few ids.

        self._demo_extras = demo_extras
        examples = checks.table("extras", extras)
        columns = {name: checks.array(name, value)[None] for name, value in examples.items()}
        self.declared_extras = self._in_types_of_demonstrations(columns)

    def with_schema(self, schema: Schema) -> Self:
        """Return a copy that has learnt these fields."""
        learnt = copy.copy(self)
        learnt.shaper = Shaper(unfitted.with_schema(self.shaper, schema), self.macro_reward)
        return learnt

    def is_empty(self, given: GivenSteps) -> bool:
        """Say whether the call brings no step."""
        if self.shaper.has_raw_actions and isinstance(given.action, Mapping):
            return not checks.array("reward", given.reward).size
        return not checks.array("action", given.action).size

    def check(self, given: GivenSteps, stored: Experience) -> list[Piece]:
        """Return the steps, split where episodes end, or raise if they cannot follow `stored`."""
        action, controls = self._action_and_controls(given)
        count = len(action)
        raw_reward = checks.finite_numbers("reward", given.reward, count)
        obs = self._observations("obs", given.obs, count)
        groups = {
            # The frames are written first, so that a lack of memory for them stores no step.
            "obs": self._observations("next_obs", given.next_obs, count),
            "steps": {
                "action": action.astype(np.int32),
                "reward": self.shaper.step_rewards(raw_reward).astype(np.float32),
                "raw_reward": raw_reward,
                "error": initial_errors(given.priority, count),
            },
            "controls": controls,
            "extras": self._extras(given.extras, count, stored),
        }
        terminated = _flags("terminated", given.terminated, count)
        done = terminated | _flags("truncated", given.truncated, count)

        pieces = []
        for start, stop in pairwise(sorted({0, *(done.nonzero()[0] + 1).tolist(), count})):
            own = {group: _rows(columns, start, stop) for group, columns in groups.items()}
            _check_follows(_rows(obs, start + 1, stop), _rows(own["obs"], 0, -1))
            first_obs = {name: values[start] for name, values in obs.items()}
            pieces.append(Piece(first_obs, own, bool(done[stop - 1]), bool(terminated[stop - 1])))
        if stored.running_since is not None:
            _check_follows(_rows(obs, 0, 1), stored.rings["obs"].take(np.array([stored.added - 1])))
        return pieces

    def _observations(self, label: str, given: Observations, count: int) -> Columns:
        fields = named_observations(self.shaper.schema, label, given)
        return encode_observations(self.shaper, label, fields, count)

    # Actions

    def _action_and_controls(self, given: GivenSteps) -> tuple[Array, Columns]:
        """Return the (N,) ids and every control. Those not given are what the ids play."""
        fields = self.shaper.controls
        if self.shaper.has_raw_actions:
            if given.controls is not None:
                raise UsageError("a raw action is its own controls; give it as `action` alone")
            controls = encode_action(fields, given.action)
            return np.full(row_count(controls), RAW_ID), controls

        action = self._checked_ids(given.action)
        controls = self._given_controls(given.controls, len(action))
        if len(controls) < len(fields):
            heads = [controls[name].tolist() for name in self.shaper.primitives.heads]
            played = list(map(self._played_controls, action.tolist(), *heads))
            for name in fields.keys() - controls.keys():
                controls[name] = np.array([step[name][0] for step in played])
        return action, {name: controls[name] for name in fields}

    def _checked_ids(self, given: Any) -> Array:
        action = checks.integers("action", as_columns({"action": given})["action"])
        count = limits.ACTIONS if self.has_open_ids else len(self.shaper.primitives.names)
        wrong = action[(action < UNLABELLED) | (action >= count)]
        if not wrong.size:
            return action
        if self.has_open_ids:
            fix = f"ids run from 0 to {count - 1:,} at most"
        elif count <= wrong[0] < len(self.shaper.action_names):
            fix = "add a macro as its steps"
        else:
            fix = f"the recipe's ids run from 0 to {count - 1}"
        raise UsageError(f"action {wrong[0]} is no primitive; {fix}")

    def _given_controls(self, given: Mapping[str, Any] | None, count: int) -> Columns:
        fields = self.shaper.controls
        given = {} if given is None else checks.table("controls", given)
        unknown = [name for name in given if name not in fields]
        if unknown:
            raise UsageError(f"unknown controls {listing(unknown)}; {suggest(unknown[0], fields)}")
        controls = encode_fields({name: fields[name] for name in given}, "controls", given, count)

        heads = self.shaper.primitives.heads
        if fields.keys() == {ACTION_ID, CAMERA_CLASS}:
            # Without a dataset, VPT's actions are plain ids beside a camera class.
            heads = {CAMERA_CLASS: CAMERA_CLASSES}
            controls.setdefault(CAMERA_CLASS, np.full(count, STILL, np.int64))
        for name, size in heads.items():
            if name not in controls:
                raise UsageError(f"an action has two heads; add controls={{{name!r}: ...}}")
            wrong = controls[name][(controls[name] < 0) | (controls[name] >= size)]
            if wrong.size:
                raise UsageError(
                    f"controls[{name!r}] is {wrong[0]}; give that head of the action, which runs "
                    f"from 0 to {size - 1}"
                )
        return controls

    def _played_controls(self, *heads: int) -> Columns:
        """Return the (1, ...) controls of one step that plays this id, with any further heads."""
        if heads not in self._played:
            action = heads[0]
            played = {} if action == UNLABELLED else self.shaper.primitives.play(*heads)
            ticks = self.shaper.ticks_of(played)
            if ACTION_ID in ticks:
                ticks[ACTION_ID][:] = action
            self._played[heads] = self.shaper.aggregation(ticks)
        return self._played[heads]

    # Extras

    def _extras(self, given: Mapping[str, Any] | None, count: int, stored: Experience) -> Columns:
        """The first steps must bring at least the declared extras, and later ones the same."""
        extras = {} if given is None else as_columns(checks.table("extras", given))
        if extras and row_count(extras) != count:
            raise UsageError(f"extras must have {count:,} rows, one for each step")
        ring = stored.rings["extras"]
        shapes = _shapes(extras)
        expected = _shapes(ring.columns if stored.added else self.declared_extras)
        if not (shapes == expected if stored.added else shapes.items() >= expected.items()):
            raise UsageError(f"extras must have the names and shapes {expected}, not {shapes}")

        extras = self._in_types_of_demonstrations(extras)
        for name, example in self.declared_extras.items():
            if example.dtype.kind == "f":
                extras[name] = extras[name].astype(example.dtype)
        ring.check(extras)
        return extras

    def _in_types_of_demonstrations(self, extras: Columns) -> Columns:
        """Cast the extras that the dataset has too, so that every batch has one dtype for each."""
        shared = extras.keys() & self._demo_extras.keys()
        cast = {name: _cast(name, extras[name], self._demo_extras[name]) for name in shared}
        return extras | cast


def _cast(name: str, values: Array, extra: Field) -> Array:
    """A float may be rounded to a shorter float. Any other change of a value is refused."""
    if values.shape[1:] != extra.shape or values.dtype.kind not in "biuf":
        raise UsageError(
            f"the extra {name!r} is {values.dtype} of shape {values.shape[1:]}, and {extra} in "
            "the demonstrations; give it their type, or another name"
        )
    with np.errstate(invalid="ignore", over="ignore"):
        cast = values.astype(extra.dtype, copy=False)
    if extra.dtype.kind == values.dtype.kind == "f":
        is_lost = np.isinf(cast) & np.isfinite(values)
    else:
        is_lost = ~survives_cast(values, extra.dtype)
    if is_lost.any():
        raise UsageError(
            f"the extra {name!r} is {values[is_lost][0]}, which the demonstrations' "
            f"{extra.dtype.name} cannot hold; give it their type, or another name"
        )
    return cast


def _flags(name: str, given: ArrayLike | None, count: int) -> Array:
    """Return (count,) bool. A flag that was not given is false for every step."""
    if given is None:
        return np.zeros(count, bool)
    values = checks.array(name, given)
    if values.shape != (count,) or not set(values.tolist()) <= {0, 1}:
        raise UsageError(f"{name} must be true or false for each step, not {values!r:.60}")
    return values.astype(bool)


def _check_follows(obs: Columns, previous_next_obs: Columns) -> None:
    """Each frame is stored once, so a missed reset would join two episodes without a sign."""
    for name, values in obs.items():
        if not all(map(np.array_equal, values, previous_next_obs[name])):
            raise UsageError(
                f"obs[{name!r}] is not the next_obs of the step before; add the steps of one "
                "environment in order, and after an early reset call end_episode()"
            )


def _rows(columns: Columns, start: int, stop: int) -> Columns:
    return {name: values[start:stop] for name, values in columns.items()}


def _shapes(columns: Columns) -> dict[str, tuple[int, ...]]:
    return {name: values.shape[1:] for name, values in columns.items()}
