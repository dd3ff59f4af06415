"""What a source declares beyond its values, such as the actions that its player never took.

A declaration travels with a recording, through `trajectories` and into the manifest. That holds
each distinct one once, and an episode has the key of its own. That of a source which declares
nothing is empty. It is no part of a recipe, and changes no stored value.
"""

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

from demoprep.base.hashing import digest

_KEY_DIGITS = 12


@dataclass(frozen=True, kw_only=True, order=True)
class Declaration:
    """The spaces and the environment of one source. The attributes are keys of the manifest.

    Attributes:
        observation_space, action_space, environment: JSON text, which only the export reads.
        action_fields: The names of the action space's fields, sorted and joined with slashes.
        id_count: If the action is one integer, one more than the highest allowed. Otherwise 0.
        is_raw_by_default: Whether the default ids would not suit the action space.
        robot: For robot data, JSON text: the source's `robot_type`, and in `fields`, by the key of
            a field such as "obs/state", its `key` in the source and its components' `names`.
            `tasks` has the text of each task number, if an extra holds such numbers.
            `speeds` lists the actions that are increments or speeds.
            Any of them may be missing. Such data defaults to raw actions and a stack of 1.
        is_edited: Whether the user's code may have changed the values since they were declared.
    """

    observation_space: str = ""
    action_space: str = ""
    environment: str = ""
    action_fields: str = ""
    id_count: int = 0
    is_raw_by_default: bool = False
    robot: str = ""
    is_edited: bool = False

    @cached_property
    def key(self) -> str:
        """What the manifest calls it. The empty declaration has an empty key."""
        return "" if self == UNDECLARED else digest(asdict(self))[:_KEY_DIGITS]


Declarations = frozenset[Declaration]

UNDECLARED = Declaration()


def edited(declared: Declaration) -> Declaration:
    """Return the declaration of a trajectory that has been through the user's code."""
    return replace(declared, is_edited=bool(declared.action_space))


def declared_to_tables(declared: Declarations) -> dict[str, dict[str, Any]]:
    """Return declarations as the manifest has them: by key, and without the empty one."""
    return {one.key: asdict(one) for one in sorted(declared) if one.key}


def declared_from_tables(tables: dict[str, dict[str, Any]]) -> Declarations:
    return frozenset(Declaration(**table) for table in tables.values())
