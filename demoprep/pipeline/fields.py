"""The fields of a dataset, made from those of its trajectories, so that every value comes back.

A field gets a type that holds all of its values exactly. An append cannot change the old shards, so
there the values must fit the types that the dataset has. `absence` judges the fields that some
trajectories lack.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NoReturn

import numpy as np

from demoprep.base.arrays import Array, survives_cast
from demoprep.data.extras import VPT_EXTRAS, Extras
from demoprep.data.names import ACTION_ID, CAMERA, VECTOR
from demoprep.data.schema import Field, FieldClash, Fields, Schema, join_fields, with_sorted_values
from demoprep.data.trajectory import Trajectory
from demoprep.errors import DemoprepError, UsageError, listing
from demoprep.pipeline import absence
from demoprep.pipeline.survey import Surveyed
from demoprep.recipe import Recipe
from demoprep.shaping.actions.raw import without_guessed_buttons
from demoprep.shaping.spec import aggregation_of
from demoprep.store.manifest import Manifest

HOW_TO_MERGE = "to have it all, merge into another folder: demoprep convert OUT SOURCE NEW_OUT"

_MOST_NAMED_ACTIONS = 9  # This is all of Treechop's.


def dataset_fields(
    chosen: list[Surveyed], recipe: Recipe, *, base: Manifest | None
) -> tuple[Schema, Extras]:
    """Return the fields and the extras of a dataset of these trajectories, or refuse them.

    Args:
        chosen: The trajectories to write. Without a `base` there is at least one.
        recipe: If it is fitted, that fit is kept, with its actions and its enum codes.
        base: The dataset that they are appended to, or None.
    """
    if base:
        return _appended_fields(chosen, base)

    kept = recipe.fitted.schema if recipe.fitted else None
    is_raw = recipe.actions.kind == "raw"
    _check_action_families(chosen, kept, is_raw=is_raw)
    start = Schema(actions={}, observations={}, cameras=chosen[0].schema.cameras)
    if kept:
        actions = _still_binding(kept, "actions", chosen) if is_raw else kept.actions
        start = replace(start, actions=actions, observations=_still_binding(kept, "obs", chosen))
    schema, extras = _joined(start, {}, chosen, frozen=False)
    absence.check_none_lacking(chosen, schema, extras, base=None)
    schema, extras = _widened_for_values(schema, extras, chosen)
    if is_raw:
        schema = without_guessed_buttons(schema)
    if kept:
        _check_methods_stay(recipe, kept=kept, schema=schema)
    return _with_lacking_methods_noted(schema, chosen, recipe), extras


def action_family(schema: Schema) -> str:
    """Return the kind of the actions: `buttons`, `vector`, `id` or `vector and id`."""
    fields = [name for name in (VECTOR, ACTION_ID) if name in schema.actions]
    return " and ".join(fields) or "buttons"


def action_names_text(schema: Schema) -> str:
    """List the action fields for a message."""
    return listing(schema.actions, _MOST_NAMED_ACTIONS)


# A new dataset


def _check_action_families(chosen: list[Surveyed], kept: Schema | None, *, is_raw: bool) -> None:
    """Refuse data of another game. A list of the fields that it lacks would hide that cause."""
    first = chosen[0].schema
    for surveyed in chosen:
        if action_family(surveyed.schema) != action_family(first):
            raise DemoprepError(
                f"some trajectories have the actions {action_names_text(first)}, and others have "
                f"{action_names_text(surveyed.schema)}, which cannot be combined; give one task's "
                "folder"
            )
        are_edited_freely = is_raw and surveyed.recording.changed_fields
        if kept and not are_edited_freely and not _have_like_actions(surveyed.schema, kept):
            raise UsageError(
                f"{surveyed.name} has the actions {action_names_text(surveyed.schema)}, and the "
                f"fitted recipe has {action_names_text(kept)}, which cannot be combined; "
                "fit anew with --refit"
            )


def _have_like_actions(one: Schema, other: Schema) -> bool:
    shares_one = not one.actions.keys().isdisjoint(other.actions)
    return shares_one and action_family(one) == action_family(other)


def _still_binding(kept: Schema, group: str, chosen: list[Surveyed]) -> Fields:
    """Return what a kept fit still decides of a group, "obs" or "actions", that no id depends on.

    That is an enum's codes, the width of integers on disk, and the fields that are filled in.
    The trajectories decide all else.
    """
    binding = {}
    for name, field in _group(kept, group).items():
        given = [_group(surveyed.schema, group).get(name) for surveyed in chosen]
        forms = {(one.kind, one.shape) for one in given if one}
        if forms:
            binds = field.kind != "real" and forms == {(field.kind, field.shape)}
        else:
            binds = all(absence.may_lack(surveyed, f"{group}/{name}") for surveyed in chosen)
        if binds:
            binding[name] = field
    return binding


def _group(schema: Schema, group: str) -> Fields:
    return schema.actions if group == "actions" else schema.observations


def _widened_for_values(
    schema: Schema, extras: Extras, chosen: list[Surveyed]
) -> tuple[Schema, Extras]:
    """Give float64 to each field of floats whose type would round some trajectory's integers."""
    actions = dict(schema.actions)
    observations = dict(schema.observations)
    extras = dict(extras)
    groups = (actions, observations, extras)
    for surveyed in chosen:
        for fields, name, values in _values_not_held(groups, surveyed):
            rounded = values[~survives_cast(values, np.float64)]
            if rounded.size:
                raise UsageError(
                    f"{name!r} is {rounded[0]} in {surveyed.name}, and no dtype holds both that "
                    "and its values in the other trajectories, or in the fitted recipe, exactly; "
                    "give it one dtype in all of them"
                )
            fields[name] = Field.of_type(np.float64, fields[name].shape)
    return replace(schema, actions=actions, observations=observations), extras


def _check_methods_stay(recipe: Recipe, *, kept: Schema, schema: Schema) -> None:
    """A field's default method follows from its kind, and a kept fit keeps its methods."""
    if recipe.frame_skip == 1:
        return
    methods = aggregation_of(recipe, schema).how
    for name, kept_method in aggregation_of(recipe, kept).how.items():
        if methods.get(name, kept_method) != kept_method:
            raise UsageError(
                f"the action {name!r} is {schema.actions[name].kind} in these trajectories, and "
                f"the fitted recipe joins its ticks as those of a {kept.actions[name].kind} field; "
                "fit anew with --refit"
            )


def _with_lacking_methods_noted(schema: Schema, chosen: list[Surveyed], recipe: Recipe) -> Schema:
    """Mark the floats that have no method, or refuse them if the frame skip needs one."""
    lacking = _floats_without_method(schema, chosen, recipe)
    _check_nothing_is_joined(
        lacking, chosen, recipe.frame_skip, where="or in the recipe's [actions.aggregate]"
    )
    actions = {
        name: replace(field, lacks_method=name in lacking) for name, field in schema.actions.items()
    }
    return replace(schema, actions=actions)


def _floats_without_method(schema: Schema, chosen: list[Surveyed], recipe: Recipe) -> list[str]:
    if recipe.frame_skip == 1:
        return []
    known = {CAMERA, *recipe.actions.aggregate}
    if all(absence.has_minerl_vector(surveyed) for surveyed in chosen):
        known.add(VECTOR)
    if recipe.fitted:
        kept = recipe.fitted.schema.actions
        known.update(name for name, field in kept.items() if not field.lacks_method)
    floats = [name for name, field in schema.actions.items() if field.kind == "real"]
    return [name for name in floats if name not in known]


# An append


def _appended_fields(chosen: list[Surveyed], base: Manifest) -> tuple[Schema, Extras]:
    """Return the dataset's own fields, with the trajectories' new enum values."""
    assert base.recipe.fitted
    stored = base.recipe.fitted.schema
    for surveyed in chosen:
        if not _have_like_actions(surveyed.schema, stored):
            raise UsageError(
                f"{surveyed.name} has the actions {action_names_text(surveyed.schema)}, and the "
                f"dataset has {action_names_text(stored)}, which cannot be combined; convert it "
                "separately"
            )
    schema, extras = _joined(stored, base.extras, chosen, frozen=True)
    absence.check_none_lacking(chosen, schema, extras, base=base)
    groups = (schema.actions, schema.observations, extras)
    for surveyed in chosen:
        _check_has_columns(surveyed, schema, extras)
        for fields, name, values in _values_not_held(groups, surveyed):
            _refuse_values(surveyed, name, values, fields[name])
    lacking = [name for name, field in stored.actions.items() if field.lacks_method]
    _check_nothing_is_joined(
        lacking, chosen, base.recipe.frame_skip, where=f"but not in an append; {HOW_TO_MERGE}"
    )
    return schema, extras


def _check_has_columns(surveyed: Surveyed, schema: Schema, extras: Extras) -> None:
    """Refuse a trajectory that has a field more than the dataset."""
    fix = HOW_TO_MERGE
    if not absence.is_from_minecraft(surveyed):
        fix = "to keep the field, first give it to the old episodes, in a new dataset"
    if actions := sorted(surveyed.schema.actions.keys() - schema.actions.keys()):
        cause = f"it uses the action {listing(actions)}, for which there is no column"
        _refuse_append(surveyed, cause, fix)
    if observations := sorted(surveyed.schema.observations.keys() - schema.observations.keys()):
        cause = f"it has the observation {listing(observations)}, for which there is no column"
        _refuse_append(surveyed, cause, fix)
    for name in sorted(surveyed.extras.keys() - extras.keys()):
        fix = absence.HOW_TO_READ_LOGS_AGAIN
        if name not in VPT_EXTRAS or not absence.is_from_minecraft(surveyed):
            fix = (
                "first convert the dataset's recordings into a new folder, with "
                "recipe=dataset.recipe and with that extra: "
                f"{absence.how_to_add_extra(name, surveyed.extras[name])} for each run of "
                "demoprep.trajectories(RECORDINGS)"
            )
        raise UsageError(
            f"{surveyed.name} has the extra {name!r}, which the dataset lacks, and an append "
            f"changes no old episode. Leave it out, or {fix}"
        )


def _refuse_values(surveyed: Surveyed, name: str, values: Array, field: Field) -> NoReturn:
    stored = "0 or 1" if field.kind == "button" else field.stored.name
    cause = (
        f"its field {name!r} has {values.dtype.name} values from {np.nanmin(values)} to "
        f"{np.nanmax(values)}, and the dataset stores that field as {stored}, which would "
        "change some of them"
    )
    fix = HOW_TO_MERGE
    if field.kind == "real":
        fix = f"to round them, cast the field with .astype({stored!r}); {fix}"
    _refuse_append(surveyed, cause, fix)


def _refuse_append(surveyed: Surveyed, cause: str, fix: str) -> NoReturn:
    raise UsageError(
        f"{surveyed.name} cannot be appended: {cause}. The old shards cannot change, so leave it "
        f"out of the sources; {fix}"
    )


# Both


def _check_nothing_is_joined(
    floats: list[str], chosen: list[Surveyed], frame_skip: int, *, where: str
) -> None:
    """Refuse floats without a method, unless each step has only one value of them.

    `where` ends the message, and says where a method can be given.
    """
    joined = [
        name
        for name in floats
        if not all(_is_held(surveyed, name, frame_skip) for surveyed in chosen)
    ]
    if joined:
        raise UsageError(
            f"a frame skip of {frame_skip} joins several ticks of {listing(joined)} into "
            "one step, and the right way depends on what the floats mean: first or last for a "
            "position or a target, sum for an increment, mean for a speed or a force. Say which "
            f"with --aggregate {joined[0]}=METHOD, {where}"
        )


def _is_held(surveyed: Surveyed, action: str, ticks: int) -> bool:
    held = surveyed.recording.held_actions.get(action)
    return held is not None and held.ticks == ticks


def _joined(
    start: Schema, extras: Extras, chosen: list[Surveyed], *, frozen: bool
) -> tuple[Schema, Extras]:
    """Join the trajectories' types to those of `start`, whose enum codes stay."""
    # The survey gives equal schemas one object, so each needs joining only once.
    distinct = {(id(one.schema), id(one.extras)): one for one in chosen}
    schema = start
    for surveyed in distinct.values():
        try:
            schema = schema.join(surveyed.schema, frozen=frozen)
            extras = join_fields(extras, surveyed.extras, frozen=frozen)
        except FieldClash as clash:
            raise UsageError(_clash_message(clash, surveyed, frozen=frozen)) from None
    actions = with_sorted_values(schema.actions, kept=start.actions)
    observations = with_sorted_values(schema.observations, kept=start.observations)
    return replace(schema, actions=actions, observations=observations), extras


def _clash_message(clash: FieldClash, surveyed: Surveyed, *, frozen: bool) -> str:
    if not frozen:
        return (
            f"the field {clash.name!r} is {clash.second} in {surveyed.name}, and {clash.first} in "
            "another trajectory or in the fitted recipe; make them alike, or convert them "
            "separately"
        )
    contents = "text" if clash.second.kind == "enum" else "numbers"
    return (
        f"{surveyed.name} cannot be appended: its field {clash.name!r} has {contents} of shape "
        f"{clash.second.shape}, and the dataset's is {clash.first}; convert it separately"
    )


def _values_not_held(
    groups: tuple[Fields, Fields, Fields], surveyed: Surveyed
) -> Iterator[tuple[Fields, str, Array]]:
    """Yield the group, the name and the values of each column that would change in its field.

    `groups` are the dataset's actions, observations and extras. The trajectory is read only if the
    types leave a doubt.
    """
    own_groups = (surveyed.schema.actions, surveyed.schema.observations, surveyed.extras)
    run: Trajectory | None = None
    for number, (fields, own_fields) in enumerate(zip(groups, own_groups, strict=True)):
        for name, own in own_fields.items():
            if fields[name].surely_holds(own):
                continue
            run = run or surveyed.load()
            values = (run.actions, run.observations, run.extras)[number][name]
            if not fields[name].can_hold(values):
                yield fields, name, values
