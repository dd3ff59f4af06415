"""Puts a Minari dataset's spaces and environment into a `Declaration`, and takes them out again."""

import json
from functools import lru_cache
from typing import Any

import numpy as np
from gymnasium import spaces
from minari.serialization import deserialize_space, serialize_space

from demoprep.base import limits
from demoprep.data.declared import Declaration
from demoprep.data.names import CAMERA, DEFAULT_CAMERA
from demoprep.errors import TrajectoryError
from demoprep.shaping.actions.combinations import DEFAULT_COUNT
from demoprep.sources.minari.files import METADATA_FILE
from demoprep.sources.minari.layout import (
    Layout,
    Leaf,
    action_leaves,
    choice_count,
    is_button,
    with_member,
)

_BOUNDS = ("low", "high")
_ENVIRONMENT_KEYS = ("env_spec", "eval_env_spec", "requirements")


def declaration_of(metadata: dict[str, Any]) -> Declaration:
    """Return what a dataset's metadata declares."""
    observation_space = _space_text(metadata, "observation_space")
    action_space = _space_text(metadata, "action_space")
    actions = layout_of(observation_space, action_space).actions
    environment = ""
    if isinstance(metadata.get("env_spec"), str):
        given = {key: metadata[key] for key in _ENVIRONMENT_KEYS if key in metadata}
        environment = json.dumps(given, default=list)  # HDF5 gives a list as an array.
    return Declaration(
        observation_space=observation_space,
        action_space=action_space,
        environment=environment,
        action_fields="/".join(sorted(leaf.name for leaf in actions)),
        id_count=_id_count(actions),
        is_raw_by_default=not _suits_ids(actions),
    )


def with_wide_camera(metadata: dict[str, Any]) -> dict[str, Any]:
    """Declare the action `camera` as float64. demoprep's is float32, so it gets another name."""
    space = declared_space(metadata["action_space"])
    (camera,) = [leaf for leaf in action_leaves(space) if leaf.name == CAMERA]
    assert isinstance(camera.space, spaces.Box)
    low, high = np.array([camera.space.low, camera.space.high], np.float64)
    wider = with_member(space, camera.keys, spaces.Box(low, high, dtype=np.float64))
    return metadata | {"action_space": serialize_space(wider)}


@lru_cache(maxsize=16)
def layout_of(observation_space: str, action_space: str, cameras: tuple[str, ...] = ()) -> Layout:
    """Return the fields of the spaces that a declaration holds as these texts."""
    return Layout(declared_space(observation_space), declared_space(action_space), cameras)


def named_cameras(metadata: dict[str, Any]) -> tuple[str, ...]:
    """Return the cameras of a dataset that demoprep has exported, unless it had only `pov`."""
    names = tuple(map(str, metadata.get("demoprep_cameras", ())))
    return () if names == (DEFAULT_CAMERA,) else names


def declared_space(text: str) -> spaces.Space[Any]:
    """Return the space that a declaration holds as this text."""
    space: spaces.Space[Any] = deserialize_space(json.loads(text, object_hook=_with_full_bounds))
    return space


def _id_count(actions: list[Leaf]) -> int:
    count = choice_count(actions[0].space) if len(actions) == 1 else 0
    return count if count <= limits.ACTIONS else 0


def _suits_ids(actions: list[Leaf]) -> bool:
    """Return whether the action is one bare array, or each action can have an id of its own."""
    if all(is_button(leaf.space) for leaf in actions):
        return bool(2 ** len(actions) <= DEFAULT_COUNT)
    if len(actions) > 1:
        return False
    (leaf,) = actions
    is_bare_array = not leaf.keys and not isinstance(leaf.space, spaces.Discrete)
    return is_bare_array or isinstance(leaf.space, spaces.Text) or _id_count(actions) > 0


def _space_text(metadata: dict[str, Any], key: str) -> str:
    """Minari spells out the bounds of every pixel. Equal bounds become one number."""
    text = metadata.get(key)
    if not isinstance(text, str):
        raise TrajectoryError(
            f"its metadata has no {key}, and demoprep makes no environment to find it; add it "
            f"to {METADATA_FILE}, as minari.serialization.serialize_space gives it"
        )
    return json.dumps(json.loads(text, object_hook=_with_short_bounds))


def _with_short_bounds(table: dict[str, Any]) -> dict[str, Any]:
    if table.get("type") == "Box":
        for key in _BOUNDS:
            distinct = np.unique(table[key])
            if len(distinct) == 1:
                table[key] = distinct.item()
    return table


def _with_full_bounds(table: dict[str, Any]) -> dict[str, Any]:
    if table.get("type") == "Box":
        for key in _BOUNDS:
            table[key] = np.broadcast_to(table[key], table["shape"])
    return table
