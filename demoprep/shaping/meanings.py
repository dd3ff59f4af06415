"""Comparing what the action ids and enum codes mean under two fitted recipes.

A model that was trained on one dataset only suits another if those meanings are the same.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from demoprep.data.schema import Field, Schema
from demoprep.shaping.actions.ids import GivenIds
from demoprep.shaping.spec import DatasetSpec


@dataclass(frozen=True)
class _Meaning:
    """The primitives that an id stands for: one, or those of a macro."""

    names: tuple[str, ...]
    plays: tuple[dict[str, Any], ...]
    """What each of them sends on a tick."""


def changed_ids(old: DatasetSpec, new: DatasetSpec) -> list[int]:
    """Return the ids of `old` that stand for another action in `new`, or for none."""
    if _have_same_definitions(old, new):  # This spares spelling out VPT's 8,641 ids.
        return []
    new_meanings = dict(enumerate(_meanings(new)))
    old_meanings = enumerate(_meanings(old))
    return [number for number, meaning in old_meanings if meaning != new_meanings.get(number)]


def changed_codes(old: Schema, new: Schema) -> dict[str, tuple[int, int]]:
    """For each enum whose codes name other values now, return how many do and how many it had."""
    changed = {}
    for old_fields, new_fields in [
        (old.actions, new.actions),
        (old.observations, new.observations),
    ]:
        for name in sorted(old_fields.keys() & new_fields.keys()):
            count = _count_changed_codes(old_fields[name], new_fields[name])
            if count:
                changed[name] = (count, len(old_fields[name].names))
    return changed


def _count_changed_codes(old: Field, new: Field) -> int:
    """Only the codes that both fields have are compared. A field that is no enum has none."""
    pairs = zip(old.names, new.names, strict=False)
    return sum(1 for old_value, new_value in pairs if old_value != new_value)


def _have_same_definitions(old: DatasetSpec, new: DatasetSpec) -> bool:
    """Compare all that the meanings follow from."""
    assert old.recipe.fitted
    assert new.recipe.fitted
    return (
        old.recipe.frame_skip == new.recipe.frame_skip
        and old.recipe.actions == new.recipe.actions
        and old.recipe.fitted.actions == new.recipe.fitted.actions
        and list(old.macros.values()) == list(new.macros.values())
    )


def _meanings(spec: DatasetSpec) -> list[_Meaning]:
    """Return the meaning of every id: those of the primitives, then those of the macros."""
    primitive_ids = range(len(spec.primitives.names))
    if isinstance(spec.primitives, GivenIds):  # Their names are only labels for the numbers.
        names = [str(action_id) for action_id in primitive_ids]
    else:
        names = list(spec.primitives.names)
    plays = [_decoded_play(spec, action_id) for action_id in primitive_ids]

    single_steps = [(action_id,) for action_id in primitive_ids]
    return [
        _Meaning(
            names=tuple(names[action_id] for action_id in sequence),
            plays=tuple(plays[action_id] for action_id in sequence),
        )
        for sequence in [*single_steps, *spec.macros.values()]
    ]


def _decoded_play(spec: DatasetSpec, action_id: int) -> dict[str, Any]:
    """Return the fields that a primitive sets to something other than zero, with enums by name."""
    play = {}
    for name, encoded in spec.primitives.play(action_id).items():
        if encoded.any():
            decoded = spec.schema.actions[name].decode(encoded)
            play[name] = np.asarray(decoded).tolist()
    return play
