"""Puts a Minari dataset's spaces and environment into a `Declaration`, and takes them out again."""

import json
from typing import Any

import numpy as np
from gymnasium import spaces
from minari.serialization import deserialize_space

from demoprep.base import limits
from demoprep.data.declared import Declaration
from demoprep.shaping.actions.combinations import DEFAULT_COUNT
from demoprep.sources.minari.layout import Leaf, choice_count, is_button
from demoprep.sources.minari.metadata import Metadata

_BOUNDS = ("low", "high")


def declaration_of(metadata: Metadata, actions: list[Leaf]) -> Declaration:
    """Return what a dataset declares. `actions` are the leaves of its action space."""
    return Declaration(
        observation_space=_shortened(metadata.observation_space),
        action_space=_shortened(metadata.action_space),
        environment=metadata.environment,
        action_fields="/".join(sorted(leaf.name for leaf in actions)),
        id_count=_id_count(actions),
        is_raw_by_default=not _suits_ids(actions),
    )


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


def _shortened(text: str) -> str:
    """Minari spells out the bounds of every pixel. Equal bounds become one number."""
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
