"""Checks the steps that an agent adds, and brings them into the form that a dataset has."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from demoprep.base import checks
from demoprep.base.arrays import Array, Columns
from demoprep.data.minecraft import CAMERA_CLASS
from demoprep.data.names import ACTION_ID
from demoprep.errors import UsageError, listing, suggest
from demoprep.replay.arguments import as_columns, initial_errors, row_count
from demoprep.shaping.actions.raw import RAW_ID
from demoprep.shaping.actions.vpt import CAMERA_CLASSES, STILL, VptHeads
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


@dataclass(frozen=True)
class Steps:
    """N checked steps.

    Attributes:
        obs: The (N, ...) fields of the observation before each step.
        columns: The (N, ...) columns that `Experience` stores, and describes.
        terminated, truncated: (N,) bool.
    """

    obs: Columns
    columns: Columns
    terminated: Array
    truncated: Array


class Intake:
    """Checks and shapes steps by one recipe. It holds none of them."""

    def __init__(self, shaper: Shaper) -> None:
        self.shaper = shaper
        # An agent plays the same few ids again and again.
        self._cached_controls = lru_cache(maxsize=None)(self._played_controls)

    def __reduce__(self) -> tuple[Any, ...]:
        # The cache cannot be pickled, so a copy starts with an empty one.
        return Intake, (self.shaper,)

    def check(self, given: GivenSteps) -> Steps:
        """Return the steps in the form in which they are stored, or raise."""
        if self.shaper.has_raw_actions:
            given = self._with_action_as_controls(given)
        per_step = {"action": given.action, "reward": given.reward}
        if given.terminated is not None:
            per_step["terminated"] = given.terminated
        if given.truncated is not None:
            per_step["truncated"] = given.truncated
        values = as_columns(per_step)
        count = len(values["action"])

        action = self._check_actions(values["action"])
        raw_reward = checks.finite_numbers("reward", values["reward"], count)
        controls = self._controls(action, {} if given.controls is None else given.controls)
        extras = checks.table("extras", {} if given.extras is None else given.extras)
        obs = self._observations("obs", given.obs, count)
        next_obs = self._observations("next_obs", given.next_obs, count)
        columns = {
            "action": action.astype(np.int32),
            "reward": self.shaper.step_rewards(raw_reward).astype(np.float32),
            "raw_reward": raw_reward,
            "error": initial_errors(given.priority, count),
            **{f"obs/{name}": column for name, column in next_obs.items()},
            **{f"controls/{name}": column for name, column in controls.items()},
            **{f"extras/{name}": column for name, column in extras.items()},
        }
        return Steps(
            obs=obs,
            columns=as_columns(columns),
            terminated=_flags("terminated", values.get("terminated"), count),
            truncated=_flags("truncated", values.get("truncated"), count),
        )

    def _with_action_as_controls(self, given: GivenSteps) -> GivenSteps:
        """Return steps with raw actions as a dataset has them: as the controls of the one id."""
        if given.controls is not None:
            raise UsageError("a raw action is its own controls; give it as `action` alone")
        controls = encode_action(self.shaper.controls, given.action)
        return replace(given, action=np.full(row_count(controls), RAW_ID), controls=controls)

    def _observations(self, label: str, given: Observations, count: int) -> Columns:
        fields = named_observations(self.shaper.schema, label, given)
        return encode_observations(self.shaper, label, fields, count)

    def _check_actions(self, given: Array) -> Array:
        action = checks.integers("action", given)
        primitive_count = len(self.shaper.primitives.names)
        wrong = action[(action < UNLABELLED) | (action >= primitive_count)]
        if not wrong.size:
            return action
        if primitive_count <= wrong[0] < len(self.shaper.action_names):
            fix = "add a macro as its steps"
        else:
            fix = f"the recipe's ids run from 0 to {primitive_count - 1}"
        raise UsageError(f"action {wrong[0]} is no primitive; {fix}")

    def _controls(self, action: Array, given: Mapping[str, Any]) -> Columns:
        """Return every control as an (N, ...) column. Those not given are what the ids play."""
        controls = self._given_controls(given, len(action))
        missing = [name for name in self.shaper.controls if name not in controls]
        if missing:
            played = self._played_by_step(action, controls)
            for name in missing:
                controls[name] = np.array([step[name][0] for step in played])
        return {name: controls[name] for name in self.shaper.controls}

    def _given_controls(self, given: Mapping[str, Any], count: int) -> Columns:
        fields = self.shaper.controls
        unknown = [name for name in checks.table("controls", given) if name not in fields]
        if unknown:
            raise UsageError(f"unknown controls {listing(unknown)}; {suggest(unknown[0], fields)}")
        is_vpt = isinstance(self.shaper.primitives, VptHeads)
        if is_vpt and CAMERA_CLASS not in given:
            raise UsageError("a VPT action has two heads; add controls={'camera_class': ...}")
        given_fields = {name: fields[name] for name in given}
        controls = encode_fields(given_fields, "controls", given, count)
        is_vpt_without_dataset = fields.keys() == {ACTION_ID, CAMERA_CLASS}
        if is_vpt or is_vpt_without_dataset:
            controls.setdefault(CAMERA_CLASS, np.full(count, STILL, np.int64))
            _check_camera_class(controls[CAMERA_CLASS])
        return controls

    def _played_by_step(self, action: Array, controls: Columns) -> list[Columns]:
        """Return the controls that each step's id plays. VPT's also depend on its camera head."""
        ids = action.tolist()
        if isinstance(self.shaper.primitives, VptHeads):
            return list(map(self._cached_controls, ids, controls[CAMERA_CLASS].tolist()))
        return list(map(self._cached_controls, ids))

    def _played_controls(self, action: int, camera_class: int | None = None) -> Columns:
        """Return the controls of one step that plays this id, as (1, ...) columns."""
        play: Any = self.shaper.primitives.play
        if action == UNLABELLED:
            played = {}
        elif camera_class is None:
            played = play(action)
        else:
            played = play(action, camera_class)
        ticks = self.shaper.ticks_of(played)
        if ACTION_ID in ticks:
            ticks[ACTION_ID][:] = action
        return self.shaper.aggregation(ticks)


def _check_camera_class(classes: Array) -> None:
    wrong = classes[(classes < 0) | (classes >= CAMERA_CLASSES)]
    if wrong.size:
        raise UsageError(
            f"controls['camera_class'] is {wrong[0]}; give VPT's camera head, which runs from 0 "
            f"to {CAMERA_CLASSES - 1}"
        )


def _flags(name: str, values: Array | None, count: int) -> Array:
    """Return (count,) bool. A flag that was not given is false for every step."""
    if values is None:
        return np.zeros(count, bool)
    if values.ndim != 1 or not ((values == 0) | (values == 1)).all():
        raise UsageError(f"{name} must be true or false for each step, not {values!r:.60}")
    return values.astype(bool)
