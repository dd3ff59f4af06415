"""Comparing what the action ids and enum codes mean under two fitted recipes.

A model that was trained on one dataset only suits another if those meanings are the same.
"""

from typing import Any

from demoprep.shaping.actions.ids import GivenIds
from demoprep.shaping.spec import DatasetSpec

_Primitive = tuple[str, dict[str, Any]]
"""A primitive's name, and what it sends on a tick."""


def changes_of_meaning(old: DatasetSpec, new: DatasetSpec, owner: str) -> list[str]:
    """Describe the ids and the enum codes of `old`, which is called `owner`, that `new` changes."""
    changes = []
    if changed := _changed_ids(old, new):
        changes.append(
            f"{len(changed):,} of {len(old.action_names):,} action ids of {owner} change "
            f"their meaning ({_example(changed[0], old, new)})"
        )
    for name, count, total in _changed_codes(old, new):
        changes.append(f"{count:,} of {total:,} codes of {name} in {owner} change their meaning")
    return changes


def changes_only_macros(old: DatasetSpec, new: DatasetSpec) -> bool:
    """Whether every primitive's id and every enum code keeps its meaning."""
    are_macros = all(number >= len(old.primitives.names) for number in _changed_ids(old, new))
    return are_macros and not _changed_codes(old, new)


def differing_id(one: DatasetSpec, other: DatasetSpec, *, with_macros: bool) -> str:
    """Describe an id that only one has, or that means another action in each. Else return ""."""
    for old, new in [(one, other), (other, one)]:
        count = len(old.action_names if with_macros else old.primitives.names)
        for number in _changed_ids(old, new):
            if number < count:
                return _example(number, old, new)
    return ""


def _changed_ids(old: DatasetSpec, new: DatasetSpec) -> list[int]:
    """Return the ids of `old` that stand for another action in `new`, or for none."""
    if _definition(old) == _definition(new):  # This spares spelling out VPT's 8,641 ids.
        return []
    new_meanings = dict(enumerate(_meanings(new)))
    old_meanings = enumerate(_meanings(old))
    return [number for number, meaning in old_meanings if meaning != new_meanings.get(number)]


def _changed_codes(old: DatasetSpec, new: DatasetSpec) -> list[tuple[str, int, int]]:
    """Return each enum whose codes name other values now, with how many do and how many it had."""
    changed = []
    for old_fields, new_fields in [
        (old.schema.actions, new.schema.actions),
        (old.schema.observations, new.schema.observations),
    ]:
        for name in sorted(old_fields.keys() & new_fields.keys()):
            pairs = zip(old_fields[name].names, new_fields[name].names, strict=False)
            if count := sum(old_value != new_value for old_value, new_value in pairs):
                changed.append((name, count, len(old_fields[name].names)))
    return changed


def _definition(spec: DatasetSpec) -> tuple[object, ...]:
    """Return all that the meanings of the ids follow from."""
    return spec.recipe.frame_skip, spec.recipe.actions, spec.fit.actions, list(spec.macros.values())


def _meanings(spec: DatasetSpec) -> list[list[_Primitive]]:
    """Return the primitives that each id stands for: one, or those of a macro."""
    primitives = [_primitive(spec, number) for number in range(len(spec.primitives.names))]
    macros = [[primitives[number] for number in macro] for macro in spec.macros.values()]
    return [[primitive] for primitive in primitives] + macros


def _primitive(spec: DatasetSpec, number: int) -> _Primitive:
    play = {
        name: spec.schema.actions[name].decode(encoded).tolist()
        for name, encoded in spec.primitives.play(number).items()
        if encoded.any()
    }
    is_only_a_label = isinstance(spec.primitives, GivenIds)
    return str(number) if is_only_a_label else spec.primitives.names[number], play


def _example(number: int, old: DatasetSpec, new: DatasetSpec) -> str:
    old_name = old.action_names[number]
    if number >= len(new.action_names):
        return f"id {number}, {old_name!r}, is gone"
    new_name = new.action_names[number]
    if new_name == old_name:
        return f"id {number}, {old_name!r}, plays other values"
    return f"id {number} from {old_name!r} to {new_name!r}"
