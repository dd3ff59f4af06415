"""What a source declares beyond its values, such as the actions that its player never took.

A declaration travels with a recording, through `trajectories` and into the manifest. That holds
each distinct one once, and an episode has the key of its own. That of a source which declares
nothing is empty. It is no part of a recipe, and changes no stored value.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import msgspec

from demoprep.base.hashing import digest

_KEY_DIGITS = 12


@dataclass(frozen=True, kw_only=True)
class SourceField:
    """What a robot's source calls a field, and each of its components. Either may be empty."""

    key: str = ""
    names: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Robot:
    """What a source of robot data declares. Any of it may be empty.

    Attributes:
        robot_type: The kind of robot.
        fields: By the key of a field, such as "obs/state".
        tasks: The text of each task number, if an extra holds such numbers.
        speeds: The actions that are increments or speeds.
    """

    robot_type: str = ""
    fields: dict[str, SourceField] = field(default_factory=dict, hash=False)
    tasks: dict[int, str] = field(default_factory=dict, hash=False)
    speeds: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Declaration:
    """The spaces and the environment of one source. The attributes are keys of the manifest.

    Attributes:
        observation_space, action_space, environment: JSON text, which only the export reads.
        action_fields: The names of the action space's fields, sorted and joined with slashes.
        id_count: If the action is one integer, one more than the highest allowed. Otherwise 0.
        is_raw_by_default: Whether the default ids would not suit the action space.
        robot: None unless it is robot data, which defaults to raw actions and a stack of 1.
        is_edited: Whether the user's code may have changed the values since they were declared.
    """

    observation_space: str = ""
    action_space: str = ""
    environment: str = ""
    action_fields: str = ""
    id_count: int = 0
    is_raw_by_default: bool = False
    robot: Robot | None = None
    is_edited: bool = False

    @cached_property
    def key(self) -> str:
        """What the manifest calls it. The empty declaration has an empty key."""
        return "" if self == UNDECLARED else digest(_to_table(self))[:_KEY_DIGITS]


Declarations = frozenset[Declaration]

UNDECLARED = Declaration()


def edited(declared: Declaration) -> Declaration:
    """Return the declaration of a trajectory that has been through the user's code."""
    return replace(declared, is_edited=bool(declared.action_space))


def declared_to_tables(declared: Declarations) -> dict[str, dict[str, Any]]:
    """Return declarations as the manifest has them: by key, and without the empty one."""
    by_key = {one.key: one for one in declared if one.key}
    return {key: _to_table(by_key[key]) for key in sorted(by_key)}


def declared_from_tables(tables: dict[str, dict[str, Any]]) -> Declarations:
    return msgspec.convert(list(tables.values()), Declarations, str_keys=True)


def _to_table(declared: Declaration) -> dict[str, Any]:
    table: dict[str, Any] = msgspec.to_builtins(declared, str_keys=True)
    return table
