"""Recipes for an agent that has no demonstrations, so that nothing could be fitted to data.

Shaping needs a fitted recipe, so one is made up. Its actions are plain ids, unless they are raw.
The agent's first steps show the fields.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from demoprep.base import checks
from demoprep.base.arrays import Columns
from demoprep.data.bare import bare_observation_name, with_channel_axis
from demoprep.data.inputs import name_bare_actions
from demoprep.data.names import ACTION_ID, CAMERA, DEFAULT_CAMERA
from demoprep.data.schema import Field, Fields, Schema, field_of
from demoprep.errors import UsageError
from demoprep.recipe import Recipe
from demoprep.recipe.fitted import Fit, action_inputs
from demoprep.recipe.rules import Rule
from demoprep.recipe.sections import Actions
from demoprep.replay.arguments import as_columns
from demoprep.shaping.actions.raw import RawActions
from demoprep.shaping.actions.rules import rule_names
from demoprep.shaping.actions.vpt import CAMERA_CLASS, VptHeads
from demoprep.shaping.observations import flat_names
from demoprep.shaping.skip import Aggregation
from demoprep.shaping.spec import DatasetSpec

_FEWEST_OPEN_IDS = 1024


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
    schema = Schema(actions=controls, observations={}, cameras={})

    if recipe.actions.kind == "raw":
        # The buffer is given whole steps, so it has no ticks to aggregate.
        recipe = recipe.replace(actions={"aggregate": {}})
        return recipe.replace(fitted=Fit(schema, (), action_inputs(recipe)))

    # Open ids need no names, but a recipe needs one.
    names = names or _numbers(1)
    # Only the id is stored, so the fields that `aggregate` speaks of do not exist here.
    aggregate = {name: how for name, how in recipe.actions.aggregate.items() if name == ACTION_ID}
    actions = {"kind": "ids", "count": None, "names": names, "aggregate": aggregate}
    recipe = recipe.replace(actions={"aggregate": {}}).replace(actions=actions)
    fit = Fit(schema, tuple(map(Rule, names)), action_inputs(recipe))
    return recipe.replace(fitted=fit)


def schema_of(spec: DatasetSpec, *, obs: Any, action: Any) -> Schema:
    """Return the fields of (N, ...) observations and actions, for a result of `without_data`."""
    columns = _observation_columns(obs)
    cameras = {}
    if DEFAULT_CAMERA in columns:
        frame = with_channel_axis(columns.pop(DEFAULT_CAMERA)).shape[1:]
        if len(frame) != 3:
            raise UsageError(
                f"obs[{DEFAULT_CAMERA!r}] must be one (H, W, C) frame per step, not {frame}"
            )
        cameras[DEFAULT_CAMERA] = frame
    actions = spec.schema.actions
    if spec.has_raw_actions:
        actions = _fields_of(_action_columns(action))
    return Schema(actions=actions, observations=_fields_of(columns), cameras=cameras)


def with_schema(spec: DatasetSpec, schema: Schema) -> Recipe:
    """Give these fields to a result of `without_data`."""
    return spec.recipe.replace(fitted=dataclasses.replace(spec.fit, schema=schema))


def names_up_to(highest_id: int) -> list[str]:
    """Name open ids. The count is a power of two, so that it seldom differs between exports."""
    return _numbers(max(2 ** highest_id.bit_length(), _FEWEST_OPEN_IDS))


def _fields_of(columns: Columns) -> Fields:
    return {name: field_of(name, values) for name, values in sorted(columns.items())}


def _observation_columns(obs: Any) -> Columns:
    if isinstance(obs, Mapping):
        return as_columns(flat_names(obs))
    values = checks.array("obs", obs)
    # A buffer alone can hold frames with any number of channels, which no dataset can.
    is_frames = values.dtype == np.uint8 and values.ndim == 4
    name = DEFAULT_CAMERA if is_frames else bare_observation_name(values.shape[1:], values.dtype)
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
