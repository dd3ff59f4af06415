"""Recipes for an agent that has no demonstrations, so that nothing could be fitted to data.

Shaping needs a fitted recipe, so one is made up. Its actions are plain ids, unless they are raw.
The rest is filled in from the agent's steps as they come.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from demoprep.base import checks, limits
from demoprep.base.arrays import Array, Columns
from demoprep.data.bare import bare_observation_name, with_channel_axis
from demoprep.data.inputs import name_bare_actions
from demoprep.data.minecraft import CAMERA, CAMERA_CLASS, POV
from demoprep.data.names import ACTION_ID
from demoprep.data.schema import Field, Schema, field_of
from demoprep.errors import UsageError
from demoprep.recipe import Recipe
from demoprep.recipe.fitted import Fit, FittedAction, action_inputs
from demoprep.recipe.sections import Actions
from demoprep.replay.arguments import as_columns
from demoprep.shaping.actions.raw import RawActions
from demoprep.shaping.actions.rules import rule_names
from demoprep.shaping.actions.vpt import VptHeads
from demoprep.shaping.observations import flat_names
from demoprep.shaping.skip import Aggregation

_FIRST_COUNT = 1024
"""How many primitives to begin with, where the recipe does not say how many there are."""


def has_open_ids(recipe: Recipe) -> bool:
    """Say whether nothing tells how many primitives there are."""
    return recipe.fitted is None and not _known_names(recipe.actions)


def without_data(recipe: Recipe) -> Recipe:
    """Fit the recipe to ids as actions, and as yet to no observation."""
    names = _known_names(recipe.actions)
    if not names and recipe.macros.define:
        raise UsageError("macros need to know how many primitives there are; set actions.count")
    if recipe.macros.discover:
        raise UsageError("macros can only be discovered in a dataset; define them, or give one")
    controls = {ACTION_ID: Field("integer")}
    if recipe.actions.kind == "vpt":
        controls[CAMERA_CLASS] = Field("integer")
    schema = Schema(actions=controls, observations={}, frame=None)
    return _fitted(recipe, names or _numbers(_FIRST_COUNT), schema)


def with_fields(recipe: Recipe, *, obs: Any, action: Any) -> Recipe:
    """Give a result of `without_data` the fields of these (N, ...) observations and raw actions."""
    assert recipe.fitted
    fields = _observation_columns(obs)
    frame = None
    if POV in fields:
        frame = with_channel_axis(fields.pop(POV)).shape[1:]
        if len(frame) != 3:
            raise UsageError(
                f"obs['pov'] must be one (H, W, C) frame per step, not of shape {frame}"
            )
    observations = {name: field_of(name, values) for name, values in sorted(fields.items())}
    actions = recipe.fitted.schema.actions
    if recipe.actions.kind == "raw":
        columns = _action_columns(action)
        actions = {name: field_of(name, values) for name, values in sorted(columns.items())}
    schema = Schema(actions=actions, observations=observations, frame=frame)
    return recipe.replace(fitted=dataclasses.replace(recipe.fitted, schema=schema))


def with_room_for(recipe: Recipe, action: Array) -> Recipe:
    """Return the same recipe if it has these ids, or else one with enough of them.

    The count grows by powers of two, so that the recipe is seldom made anew.
    """
    assert recipe.fitted
    if action.dtype.kind not in "iu":
        return recipe  # The check of the steps judges these.
    highest = int(action.max())
    if highest < len(recipe.fitted.actions):
        return recipe
    if highest >= limits.ACTIONS:
        raise UsageError(
            f"action {highest} is no primitive; ids run from 0 to {limits.ACTIONS - 1:,} at most"
        )
    count = min(2 ** highest.bit_length(), limits.ACTIONS)
    return _fitted(recipe, _numbers(count), recipe.fitted.schema)


def _observation_columns(obs: Any) -> Columns:
    if isinstance(obs, Mapping):
        return as_columns(flat_names(obs))
    values = checks.array("obs", obs)
    # A buffer alone can hold frames with any number of channels, which no dataset can.
    is_frames = values.dtype == np.uint8 and values.ndim == 4
    name = POV if is_frames else bare_observation_name(values.shape[1:], values.dtype)
    return as_columns({name: values})


def _action_columns(action: Any) -> Columns:
    if not isinstance(action, Mapping):
        return as_columns(name_bare_actions(checks.array("action", action)))
    if not action:
        raise UsageError("a raw action needs at least one field, and this dict is empty")
    return as_columns(flat_names(action))


def _known_names(settings: Actions) -> Sequence[str]:
    """Return the primitives' names, or none if only data could tell how many there are."""
    if settings.kind == "vpt":
        camera_only = Aggregation({CAMERA: Field("real", (2,))}, {}, 1)
        return VptHeads(settings, camera_only).names
    if settings.kind == "raw":
        return RawActions.names
    if settings.rules:
        return rule_names(settings.rules)
    return settings.names or _numbers(settings.count or 0)


def _numbers(count: int) -> list[str]:
    return [str(number) for number in range(count)]


def _fitted(recipe: Recipe, names: Sequence[str], schema: Schema) -> Recipe:
    """Return the recipe with these primitives as plain ids, fitted to this schema."""
    if recipe.actions.kind == "raw":
        # The buffer is given whole steps, so it has no ticks to aggregate.
        recipe = recipe.replace(actions={"aggregate": {}})
        return recipe.replace(fitted=Fit(schema, (), action_inputs(recipe)))

    # Only the id is stored, so the fields that `aggregate` speaks of do not exist here.
    aggregate = {name: how for name, how in recipe.actions.aggregate.items() if name == ACTION_ID}
    actions = {"kind": "ids", "count": None, "names": names, "aggregate": aggregate}
    recipe = recipe.replace(actions={"aggregate": {}}).replace(actions=actions)
    return recipe.replace(
        fitted=Fit(schema, tuple(map(FittedAction, names)), action_inputs(recipe))
    )
