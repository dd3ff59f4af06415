"""Whether a recipe fits an environment, and complete actions for it. Spaces are duck-typed."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from demoprep.arrays import Columns
from demoprep.errors import UsageError, listing
from demoprep.schema import MINERL_ENUMS, Field
from demoprep.shaping.observations import flat_names
from demoprep.shaping.shaper import Spaces


def _members(space: Any) -> Mapping[str, Any] | None:
    members = getattr(space, "spaces", space)
    return members if isinstance(members, Mapping) else None


class ActionFormat:
    """Turns encoded ticks into what the environment's `step` takes."""

    def __init__(self, space: Any, spaces: Spaces) -> None:
        self._fields = spaces.schema.actions
        self._members = _members(space)
        self._bare = None
        if space is not None and self._members is None:
            self._bare = next((key for key in ("id", "vector") if key in self._fields), "")
            self._members = {self._bare or next(iter(self._fields)): space}

    def misfits(self, plays: Iterable[Columns]) -> list[str]:
        if self._members is None:
            return []
        faults: dict[str, None] = {}
        for play in plays:
            for name, value in play.items():
                faults[self._misfit(name, self._fields[name], value)] = None
        return [fault for fault in faults if fault]

    def _misfit(self, name: str, field: Field, value: Any) -> str:
        assert self._members is not None
        if name not in self._members:
            return f"it has no action {name}"
        space = self._members[name]
        if field.names:
            known = getattr(space, "values", field.names)
            return "" if field.names[value] in known else f"its {name} has no {field.names[value]}"
        shape = tuple(getattr(space, "shape", None) or ())
        if shape != field.shape:
            return f"its action {name} has shape {shape}, not {field.shape}"
        return (
            f"its action {name} has no {value}"
            if np.any(value >= getattr(space, "n", np.inf))
            else ""
        )

    def __call__(self, ticks: Columns, tick: int) -> Any:
        """A new, complete action: what the recipe does not know is at rest."""
        action = {name: _value(field, ticks[name][tick]) for name, field in self._fields.items()}
        if self._members is None:
            return action
        members = self._members.items()
        action = {
            name: action[name] if name in action else _rest(name, space) for name, space in members
        }
        return action if self._bare is None else next(iter(action.values()))


def _value(field: Field, value: Any) -> Any:
    return field.names[value] if field.names else value.copy() if field.shape else value.item()


def _rest(name: str, space: Any) -> Any:
    if name in MINERL_ENUMS or "none" in getattr(space, "values", ()):
        return "none"
    if hasattr(space, "no_op"):
        return space.no_op()
    if getattr(space, "shape", None) is None:
        return ""  # text, such as MineRL 1.0's chat
    return np.zeros(space.shape, space.dtype) if space.shape else 0


def observation_misfits(space: Any, spaces: Spaces) -> list[str]:
    if space is None:
        return []
    members = _members(space)
    shapes = {"pov": space} if members is None else flat_names(members)
    shapes = {name: tuple(getattr(member, "shape", None) or ()) for name, member in shapes.items()}
    wanted = {name: field.shape for name, field in spaces.schema.observations.items()}
    if spaces.schema.frame:
        wanted["pov"] = spaces.schema.frame
        if spaces.recipe.images.size and len(shapes.get("pov", ())) == 3:
            wanted["pov"] = (*shapes["pov"][:2], spaces.schema.frame[2])
    faults = [
        f"its observation {name} has shape {shapes[name]}, not {shape}"
        for name, shape in wanted.items()
        if name in shapes and shapes[name] not in (shape, (*shape, 1))
    ]
    missing = [name for name in wanted if name not in shapes]
    return faults + [f"it has no observation {listing(missing, 30)}"] * bool(missing)


def refuse(faults: list[str]) -> None:
    if faults:
        raise UsageError(
            f"the recipe does not fit this environment: {'; '.join(faults)}. Use the environment "
            "that the demonstrations come from, or change the recipe"
        )
