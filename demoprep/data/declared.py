"""What a source declares beyond its values, such as the actions that its player never took.

A declaration travels with a recording, through `trajectories` and into the manifest. A dataset has
one for each kind of source that it is made from, and that of a source which declares nothing is
empty. It is no part of a recipe, and changes no stored value.
"""

from dataclasses import asdict, dataclass, replace
from typing import Any


@dataclass(frozen=True, kw_only=True, order=True)
class Declaration:
    """The spaces and the environment of one source. The attributes are keys of the manifest.

    Attributes:
        observation_space, action_space, environment: JSON text, which only the export reads.
        action_fields: The names of the action space's fields, sorted and joined with slashes.
        id_count: If the action is one integer, one more than the highest allowed. Otherwise 0.
        is_raw_by_default: Whether the default ids would not suit the action space.
        is_edited: Whether the user's code may have changed the values since they were declared.
    """

    observation_space: str = ""
    action_space: str = ""
    environment: str = ""
    action_fields: str = ""
    id_count: int = 0
    is_raw_by_default: bool = False
    is_edited: bool = False


Declarations = frozenset[Declaration]

UNDECLARED: Declarations = frozenset([Declaration()])


def edited(declared: Declarations) -> Declarations:
    """Return the declarations of a trajectory that has been through the user's code."""
    return frozenset(replace(one, is_edited=bool(one.action_space)) for one in declared)


def declared_to_tables(declared: Declarations) -> list[dict[str, Any]]:
    """Return declarations as the manifest has them. It has none if no source declares anything."""
    if declared == UNDECLARED:
        return []
    return [asdict(declaration) for declaration in sorted(declared)]


def declared_from_tables(tables: list[dict[str, Any]]) -> Declarations:
    return frozenset(Declaration(**table) for table in tables) or UNDECLARED
