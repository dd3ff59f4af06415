"""Checks the steps that an agent adds, and brings them into the form that a dataset has."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from demoprep import checks
from demoprep.arrays import Array, Columns
from demoprep.errors import UsageError, listing, suggest
from demoprep.recipe import Recipe
from demoprep.recipe.fit import Fit
from demoprep.recipe.recipe import action_inputs
from demoprep.recipe.rules import Rule
from demoprep.replay.ring import as_columns
from demoprep.replay.samplers import check_errors
from demoprep.schema import Field, Schema, field_of
from demoprep.shaping.actions.rules import rule_names
from demoprep.shaping.macros import UNLABELLED
from demoprep.shaping.observations import encode_fields, encode_observations
from demoprep.shaping.shaper import Shaper

Observations = Mapping[str, Any] | Array
_ANY_COUNT = 1024  # primitives, where no recipe says how many


@dataclass(frozen=True)
class Steps:
    """N checked steps. `columns` are those that `Experience` stores."""

    obs: Columns
    columns: Columns
    terminated: Array
    truncated: Array


def as_fields(obs: Observations) -> Mapping[str, Any]:
    """A bare array is the image."""
    return obs if isinstance(obs, Mapping) else {"pov": obs}


def without_data(recipe: Recipe, obs: Mapping[str, Any] | None = None) -> Recipe:
    """A recipe for an agent that has no demonstrations: ids as actions, and the fields of `obs`."""
    settings = recipe.actions
    names = rule_names(settings.rules) if settings.rules else settings.names
    if not (names or settings.count) and recipe.macros.define:
        raise UsageError("macros need to know how many primitives there are; set actions.count")
    if recipe.macros.discover:
        raise UsageError("macros can only be discovered in a dataset; define them, or give one")
    names = names or tuple(map(str, range(settings.count or _ANY_COUNT)))
    recipe = recipe.replace(actions={"kind": "ids", "count": None, "names": names})
    fields = as_columns(obs or {})
    frame = fields.pop("pov").shape[1:] if "pov" in fields else None
    if frame is not None and len(frame) != 3:
        raise UsageError(f"obs['pov'] must be one (H, W, C) frame per step, not of shape {frame}")
    observations = {name: field_of(name, values) for name, values in sorted(fields.items())}
    schema = Schema({"id": Field("integer")}, observations, frame)
    return recipe.replace(fitted=Fit(schema, tuple(map(Rule, names)), action_inputs(recipe)))


class Intake:
    def __init__(self, shaper: Shaper) -> None:
        self.shaper = shaper
        self._default_controls = lru_cache(maxsize=None)(self._controls_of)

    def __reduce__(self) -> tuple[Any, ...]:
        return Intake, (self.shaper,)

    def __call__(self, given: dict[str, Any]) -> Steps:
        flags = [key for key in ("terminated", "truncated") if given[key] is not None]
        values = as_columns({key: given[key] for key in ("action", "reward", *flags)})
        count = len(values["action"])
        action = self._actions(values["action"])
        raw = check_errors("reward", values["reward"], count)
        priority = given["priority"]
        controls = self._controls(action, {} if given["controls"] is None else given["controls"])
        extras = checks.table("extras", {} if given["extras"] is None else given["extras"])
        obs, next_obs = (
            encode_observations(self.shaper, key, as_fields(given[key]), count)
            for key in ("obs", "next_obs")
        )
        columns = {
            "action": action.astype(np.int32),
            "reward": self.shaper.step_rewards(raw).astype(np.float32),
            "raw_reward": raw,
            "error": np.full(count, np.nan)
            if priority is None
            else check_errors("priority", priority, count),
            **{f"obs/{name}": column for name, column in next_obs.items()},
            **{f"controls/{name}": column for name, column in controls.items()},
            **{f"extras/{name}": column for name, column in extras.items()},
        }
        ends = (_flags(key, values.get(key), count) for key in ("terminated", "truncated"))
        return Steps(obs, as_columns(columns), *ends)

    def _actions(self, given: Array) -> Array:
        action = checks.integers("action", given)
        count = len(self.shaper.primitives.names)
        if (wrong := action[(action < UNLABELLED) | (action >= count)]).size:
            is_macro = count <= wrong[0] < len(self.shaper.action_names)
            fix = (
                "add a macro as its steps"
                if is_macro
                else f"the recipe's ids run from 0 to {count - 1}"
            )
            raise UsageError(f"action {wrong[0]} is no primitive; {fix}")
        return action

    def _controls(self, action: Array, given: Mapping[str, Any]) -> Columns:
        """Those that are not given are what the id plays."""
        fields = self.shaper.controls
        if unknown := [name for name in checks.table("controls", given) if name not in fields]:
            raise UsageError(f"unknown controls {listing(unknown)}; {suggest(unknown[0], fields)}")
        if "camera_class" in fields and "camera_class" not in given:
            raise UsageError("a VPT action has two heads; add controls={'camera_class': ...}")
        chosen = {name: fields[name] for name in given}
        controls = encode_fields(chosen, "controls", given, len(action))
        if len(controls) == len(fields):
            return {name: controls[name] for name in fields}
        heads = [controls["camera_class"].tolist()] if "camera_class" in fields else []
        played = [self._default_controls(*key) for key in zip(action.tolist(), *heads, strict=True)]
        return {
            name: controls[name] if name in controls else np.array([one[name][0] for one in played])
            for name in fields
        }

    def _controls_of(self, action: int, *camera_class: int) -> Columns:
        play: Any = self.shaper.primitives.play
        ticks = self.shaper.ticks_of({} if action == UNLABELLED else play(action, *camera_class))
        if "id" in ticks:
            ticks["id"][:] = action
        return self.shaper.aggregation(ticks)


def _flags(name: str, values: Array | None, count: int) -> Array:
    if values is None:
        return np.zeros(count, bool)
    if values.ndim != 1 or not ((values == 0) | (values == 1)).all():
        raise UsageError(f"{name} must be true or false for each step, not {values!r:.60}")
    return values.astype(bool)
