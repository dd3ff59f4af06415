"""Refuses a mix whose parts would give one name or one number two meanings."""

from collections.abc import Iterator, Sequence
from typing import Any

from demoprep.errors import UsageError, listing
from demoprep.reader.views import DatasetView
from demoprep.shaping.meanings import differing_id

_SAME_RECIPE = "convert both with the same fitted recipe, as with --recipe FIRST_DATASET"
_GIVE_THE_SAME = "open, cut or convert both with the same"
_LEAVE_OUT = "leave it out with open(fields=), or convert them alike"


def check_alike(parts: Sequence[DatasetView[Any]]) -> None:
    """Name the first way in which a part's batches differ from the first part's."""
    first = parts[0]
    for position, part in enumerate(parts[1:], start=1):
        for difference in _differences(first, part):
            raise UsageError(
                f"parts[0] ({first.reader.folder}) and parts[{position}] ({part.reader.folder}) "
                f"cannot be mixed: {difference}"
            )


def _differences(first: DatasetView[Any], other: DatasetView[Any]) -> Iterator[str]:
    if first.form.keys() != other.form.keys():
        yield f"one has {first.noun} and the other {other.noun}; give views of one kind"
    for name, value in first.form.items():
        if value != other.form[name]:
            yield f"{name} is {value!s:.60} and {other.form[name]!s:.60}; {_GIVE_THE_SAME}"
    yield from _differing_fields(first, other)

    ours = _meanings(first)
    theirs = _meanings(other)
    for name, value in ours.items():
        if value != theirs.get(name, value):
            yield f"their {name} is {value!r:.60} and {theirs[name]!r:.60}; {_SAME_RECIPE}"
    with_macros = first.form.get("macros", False)
    if example := differing_id(first.reader.spec, other.reader.spec, with_macros=with_macros):
        yield f"their action ids differ ({example}); {_SAME_RECIPE}"


def _meanings(view: DatasetView[Any]) -> dict[str, Any]:
    """Return the settings that say what a step's values mean, by their names in a recipe."""
    spec = view.reader.spec
    recipe = spec.recipe
    settings: dict[str, Any] = {
        "frame_skip": recipe.frame_skip,
        "reward.steps": recipe.reward.steps,
    }
    if recipe.actions.names:
        settings["actions.names"] = recipe.actions.names
    if view.form.get("macros") and spec.macros:
        settings["reward.macro_sum"] = recipe.reward.macro_sum
        settings["reward.macro_bonus"] = recipe.reward.macro_bonus
    if recipe.frame_skip > 1:
        for name in view.reader.fields.groups["controls"].keys() & spec.aggregation.how:
            settings[f"actions.aggregate.{name}"] = spec.aggregation.how[name]
    return settings


def _differing_fields(first: DatasetView[Any], other: DatasetView[Any]) -> Iterator[str]:
    ours = first.reader.fields
    theirs = other.reader.fields
    if only_one_has := sorted(ours.by_key.keys() ^ theirs.by_key.keys()):
        yield f"only one has {listing(only_one_has)}; choose the same with open(fields=)"
    for key in ours.by_key:
        our_field = ours.field(key)
        their_field = theirs.field(key)
        if str(our_field) != str(their_field) or ours.is_camera(key) != theirs.is_camera(key):
            yield f"{key} is {our_field} and {their_field}; {_LEAVE_OUT}"
        if our_field.names != their_field.names:
            yield f"the codes of {key} have other names; {_LEAVE_OUT}"
