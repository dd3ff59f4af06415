"""The fields of a dataset, made from those of its trajectories, so that every value comes back.

A field gets a type that holds all of its values exactly. An append cannot change the old shards, so
there the values must fit the types that the dataset has.

Actions, observations and extras are joined as one table, in which each has its path, such as
`actions/jump`.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import NoReturn

import numpy as np

from demoprep.base.arrays import Array, survives_cast
from demoprep.base.wording import counted
from demoprep.data.conventions import convention
from demoprep.data.extras import Extras
from demoprep.data.names import ACTION_ID, CAMERA, TEXT, VECTOR
from demoprep.data.rates import is_same_rate, recording_rate
from demoprep.data.schema import Field, Fields, Schema, enum_field, group_of, name_in
from demoprep.data.text import observes_text, with_text_field
from demoprep.data.trajectory import Trajectory
from demoprep.errors import DemoprepError, UsageError, listing
from demoprep.pipeline.minecraft import absence
from demoprep.pipeline.survey import Surveyed
from demoprep.recipe import Recipe
from demoprep.shaping.spec import aggregation_of
from demoprep.store.manifest import Manifest

_HOW_TO_MERGE = "to have it all, merge into another folder: demoprep convert OUT SOURCE NEW_OUT"
_MOST_NAMED_ACTIONS = 9


def dataset_fields(
    chosen: list[Surveyed], recipe: Recipe, *, base: Manifest | None
) -> tuple[Schema, Extras]:
    """Return the fields and the extras of a dataset of these trajectories, or refuse them.

    Args:
        chosen: The trajectories to write. There is at least one.
        recipe: If it is fitted, that fit is kept, with its actions and its enum codes.
        base: The dataset that they are appended to, or None. The recipe then has its fit.
    """
    kept = recipe.fitted.schema if recipe.fitted else None
    is_append = base is not None
    _check_like_actions(chosen, recipe, is_append=is_append)
    _check_one_rate(chosen, base)
    chosen = _with_text_fields(chosen, kept, is_append=is_append)
    start = kept.by_path(base.extras) if kept and base else _still_binding(recipe, chosen)
    fields = _joined(start, chosen, is_append=is_append)
    _check_none_lacking(chosen, fields, base)
    for surveyed in chosen:
        _check_has_columns(surveyed, fields)
        for path, values in _values_not_held(surveyed, fields):
            if is_append:
                _refuse_values(surveyed, path, values, fields[path])
            fields[path] = _as_float64(surveyed, path, values)

    schema = Schema(
        actions=group_of(fields, "actions"),
        observations=group_of(fields, "obs"),
        cameras=(kept if kept and is_append else chosen[0].schema).cameras,
    )
    if not is_append:
        schema = _with_settled_methods(schema, chosen, recipe)
    _check_nothing_is_joined(schema, chosen, recipe.frame_skip, is_append=is_append)
    return schema, group_of(fields, "extras")


def action_family(schema: Schema) -> str:
    """Return the kind of the actions: `buttons`, `vector`, `id` or `vector and id`."""
    fields = [name for name in (VECTOR, ACTION_ID) if name in schema.actions]
    return " and ".join(fields) or "buttons"


def _own_fields(surveyed: Surveyed) -> Fields:
    return surveyed.schema.by_path(surveyed.extras)


def _distinct(chosen: list[Surveyed]) -> list[Surveyed]:
    """Return one of each set of fields. The survey gives equal schemas one object."""
    return list({(id(one.schema), id(one.extras)): one for one in chosen}.values())


def _check_one_rate(chosen: list[Surveyed], base: Manifest | None) -> None:
    """Refuse rates that are known to differ. An unknown one goes with any."""
    rates = [("the dataset", rate) for rate in base.tick_rates] if base else []
    rates += [(surveyed.name, _tick_rate(surveyed)) for surveyed in chosen]
    known = [(name, rate) for name, rate in rates if rate]
    for name, rate in known:
        first_name, first_rate = known[0]
        if not is_same_rate(rate, first_rate):
            raise UsageError(
                f"{name} is recorded at {rate:g} fps, and {first_name} at {first_rate:g} fps, so "
                "their steps last differently long; convert them separately"
            )


def _tick_rate(surveyed: Surveyed) -> float | None:
    schema = surveyed.schema
    return recording_rate(schema.fps, surveyed.recording.origin, schema.actions)


# Which fields there are


def _with_text_fields(
    chosen: list[Surveyed], kept: Schema | None, *, is_append: bool
) -> list[Surveyed]:
    """If the dataset is to observe the text, give that field to those whose text is constant.

    A fit that observes it goes on doing so, as long as there is any text.
    """
    schemas = [] if is_append else [one.schema for one in _distinct(chosen)]
    if kept and (is_append or any(map(_has_constant_text, chosen))):
        schemas.append(kept)
    if not any(observes_text(schema.observations) for schema in schemas):
        return chosen
    with_text = {id(one.schema): with_text_field(one.schema) for one in _distinct(chosen)}
    return [replace(one, schema=with_text[id(one.schema)]) for one in chosen]


def _has_constant_text(surveyed: Surveyed) -> bool:
    return bool(surveyed.schema.text) or f"obs/{TEXT}" in surveyed.recording.origin.filled


def _check_like_actions(chosen: list[Surveyed], recipe: Recipe, *, is_append: bool) -> None:
    """Refuse data of another game. A list of the fields that it lacks would hide that cause."""
    first = chosen[0].schema
    owner, fix = "the fitted recipe", "fit anew with --refit"
    if is_append:
        owner, fix = "the dataset", "convert it separately"
    takes_any_edit = recipe.actions.kind == "raw" and not is_append

    for surveyed in chosen:
        own = surveyed.schema
        if recipe.fitted and not (takes_any_edit and surveyed.recording.origin.changed_fields):
            kept = recipe.fitted.schema
            if action_family(own) != action_family(kept) or not own.actions.keys() & kept.actions:
                raise UsageError(
                    f"{surveyed.name} has the actions {_action_names(own)}, and {owner} has "
                    f"{_action_names(kept)}, which cannot be combined; {fix}"
                )
        if action_family(own) != action_family(first):
            raise DemoprepError(
                f"some trajectories have the actions {_action_names(first)}, and others have "
                f"{_action_names(own)}, which cannot be combined; give one task's folder"
            )


def _action_names(schema: Schema) -> str:
    return listing(schema.actions, _MOST_NAMED_ACTIONS)


def _still_binding(recipe: Recipe, chosen: list[Surveyed]) -> Fields:
    """Return what the recipe's fit still decides, which includes every action that has ids.

    Of other fields it is an enum's codes, the width of integers on disk, and those that are filled
    in. The trajectories decide all else.
    """
    given = [_own_fields(surveyed) for surveyed in _distinct(chosen)]
    binding = {}
    for path, field in (recipe.fitted.schema.by_path() if recipe.fitted else {}).items():
        if path.startswith("actions/") and recipe.actions.kind != "raw":
            binds = True
        elif forms := {(own[path].kind, own[path].shape) for own in given if path in own}:
            binds = field.kind != "real" and forms == {(field.kind, field.shape)}
        else:
            binds = all(absence.may_lack(surveyed, path) for surveyed in chosen)
        if binds:
            binding[path] = field
    return binding


def _check_none_lacking(chosen: list[Surveyed], fields: Fields, base: Manifest | None) -> None:
    """Refuse a field of the dataset that a trajectory lacks, unless that has a meaning."""
    unexplained = absence.unexplained(chosen, fields, base)
    if not unexplained:
        return
    path = min(unexplained)
    lacking = unexplained[path]
    owners = [surveyed.name for surveyed in chosen if path in _own_fields(surveyed)]
    owner = "the dataset" if base else next(iter(owners), "the fitted recipe")

    is_extra = path.startswith("extras/")
    if is_extra:
        fix = absence.how_to_recover(lacking[0], path) or (
            f"give every trajectory the same extras: {_how_to_add_extra(path, fields[path])} for "
            "each run of demoprep.trajectories(SOURCE), or remove it in the same way"
        )
    elif not base and not owners:
        fix = "add it to every trajectory, or fit anew with --refit"
    elif absence.may_lack(lacking[0], path):
        fix = (
            "if they are of different tasks, give each task a folder, and else download them again"
        )
    else:
        fix = "add or remove it in every trajectory, or convert them separately"
    names = listing([surveyed.name for surveyed in lacking], 3)
    raise UsageError(
        f"the {'extra' if is_extra else 'field'} {name_in(path)!r} of {owner} is missing in "
        f"{counted(len(lacking), 'trajectory')} ({names}); {fix}"
    )


def _check_has_columns(surveyed: Surveyed, fields: Fields) -> None:
    """Refuse a trajectory that has a field more than the dataset that it is appended to."""
    more = {path: own for path, own in _own_fields(surveyed).items() if path not in fields}
    for group, has in [("actions", "uses the action"), ("obs", "has the observation")]:
        if names := group_of(more, group):
            fix = "to keep the field, first give it to the old episodes, in a new dataset"
            cause = f"it {has} {listing(names)}, for which there is no column"
            is_filled_in = absence.is_from_minecraft(surveyed) or names.keys() == {TEXT}
            _refuse_append(surveyed, cause, _HOW_TO_MERGE if is_filled_in else fix)
    for path, extra in more.items():
        fix = absence.how_to_recover(surveyed, path) or (
            "first convert the dataset's recordings into a new folder, with recipe=dataset.recipe "
            f"and with that extra: {_how_to_add_extra(path, extra)} for each run of "
            "demoprep.trajectories(RECORDINGS)"
        )
        raise UsageError(
            f"{surveyed.name} has the extra {name_in(path)!r}, which the dataset lacks, and an "
            f"append changes no old episode. Leave it out, or {fix}"
        )


def _how_to_add_extra(path: str, extra: Field) -> str:
    """Return the Python that gives a trajectory `run` this extra."""
    shape = ", ".join(["len(run)", *map(str, extra.shape)]) if extra.shape else "len(run),"
    values = f"np.full(({shape}), VALUE, {extra.dtype.name!r})"
    return f"run.replace(extras=run.extras | {{{name_in(path)!r}: {values}}})"


def _refuse_append(surveyed: Surveyed, cause: str, fix: str) -> NoReturn:
    raise UsageError(
        f"{surveyed.name} cannot be appended: {cause}. The old shards cannot change, so leave it "
        f"out of the sources; {fix}"
    )


# Their types


def _joined(start: Fields, chosen: list[Surveyed], *, is_append: bool) -> Fields:
    """Join the trajectories' types to those of `start`, whose enum codes stay.

    An append only gives enums new values. Otherwise fields are added too, and types are widened.
    """
    fields = dict(start)
    enum_values: defaultdict[str, set[str]] = defaultdict(set)
    for surveyed in _distinct(chosen):
        for path, own in _own_fields(surveyed).items():
            if is_append and path not in start:
                continue
            field = fields.setdefault(path, own)
            if not field.can_join(own):
                _refuse_clash(surveyed, path, field, is_append=is_append)
            if own.kind == "enum":
                enum_values[path].update(own.names)
            elif not is_append:
                fields[path] = field.widened(own)
    for path, values in enum_values.items():
        fields[path] = enum_field(name_in(path), values, kept=start.get(path))
    return fields if is_append else dict(sorted(fields.items()))


def _refuse_clash(surveyed: Surveyed, path: str, field: Field, *, is_append: bool) -> NoReturn:
    own = _own_fields(surveyed)[path]
    if is_append:
        contents = "text" if own.kind == "enum" else "numbers"
        raise UsageError(
            f"{surveyed.name} cannot be appended: its field {name_in(path)!r} has {contents} of "
            f"shape {own.shape}, and the dataset's is {field}; convert it separately"
        )
    raise UsageError(
        f"the field {name_in(path)!r} is {own} in {surveyed.name}, and {field} in another "
        "trajectory or in the fitted recipe; make them alike, or convert them separately"
    )


def _values_not_held(surveyed: Surveyed, fields: Fields) -> Iterator[tuple[str, Array]]:
    """Yield the path and the values of each column that would change in the dataset's field.

    The trajectory is read only if the types leave a doubt.
    """
    run: Trajectory | None = None
    for path, own in _own_fields(surveyed).items():
        if not fields[path].surely_holds(own):
            run = run or surveyed.load()
            group, _, name = path.partition("/")
            columns = {"actions": run.actions, "obs": run.observations, "extras": run.extras}
            if not fields[path].can_hold(columns[group][name]):
                yield path, columns[group][name]


def _as_float64(surveyed: Surveyed, path: str, values: Array) -> Field:
    """Return the field for (N, ...) integers that the others' floats would round."""
    rounded = values[~survives_cast(values, np.float64)]
    if rounded.size:
        raise UsageError(
            f"{name_in(path)!r} is {rounded[0]} in {surveyed.name}, and no dtype holds both that "
            "and its values in the other trajectories, or in the fitted recipe, exactly; "
            "give it one dtype in all of them"
        )
    return Field.of_type(np.float64, values.shape[1:])


def _refuse_values(surveyed: Surveyed, path: str, values: Array, field: Field) -> NoReturn:
    stored = "0 or 1" if field.kind == "button" else field.stored.name
    cause = (
        f"its field {name_in(path)!r} has {values.dtype.name} values from {np.nanmin(values)} to "
        f"{np.nanmax(values)}, and the dataset stores that field as {stored}, which would "
        "change some of them"
    )
    fix = _HOW_TO_MERGE
    if field.kind == "real":
        fix = f"to round them, cast the field with .astype({stored!r}); {fix}"
    _refuse_append(surveyed, cause, fix)


# How a frame skip joins the actions


def _with_settled_methods(schema: Schema, chosen: list[Surveyed], recipe: Recipe) -> Schema:
    """Settle which actions are buttons, and mark the floats that have no method."""
    has_method = {CAMERA, *recipe.actions.aggregate}
    if all(absence.has_minerl_vector(surveyed) for surveyed in chosen):
        has_method.add(VECTOR)
    if recipe.fitted:
        kept = recipe.fitted.schema.actions
        has_method.update(name for name, field in kept.items() if not field.lacks_method)

    actions = {}
    for name, field in schema.actions.items():
        # A raw action that was always 0 or 1 may take other values from an agent.
        is_guessed = field.kind == "button" and not convention(name).is_button
        actions[name] = replace(
            field,
            kind="integer" if is_guessed and recipe.actions.kind == "raw" else field.kind,
            lacks_method=recipe.frame_skip > 1 and field.kind == "real" and name not in has_method,
        )
    schema = replace(schema, actions=actions)
    if recipe.fitted and recipe.frame_skip > 1:
        _check_methods_stay(recipe, kept=recipe.fitted.schema, schema=schema)
    return schema


def _check_methods_stay(recipe: Recipe, *, kept: Schema, schema: Schema) -> None:
    """A field's default method follows from its kind, and a kept fit keeps its methods."""
    methods = aggregation_of(recipe, schema).how
    for name, kept_method in aggregation_of(recipe, kept).how.items():
        if methods.get(name, kept_method) != kept_method:
            raise UsageError(
                f"the action {name!r} is {schema.actions[name].kind} in these trajectories, and "
                f"the fitted recipe joins its ticks as those of a {kept.actions[name].kind} field; "
                "fit anew with --refit"
            )


def _check_nothing_is_joined(
    schema: Schema, chosen: list[Surveyed], frame_skip: int, *, is_append: bool
) -> None:
    """Refuse floats without a method, unless each step has only one value of them."""
    joined = [
        name
        for name, field in schema.actions.items()
        if field.lacks_method and not all(_is_held(one, name, frame_skip) for one in chosen)
    ]
    if joined:
        where = "or in the recipe's [actions.aggregate]"
        if is_append:
            where = f"but not in an append; {_HOW_TO_MERGE}"
        raise UsageError(
            f"a frame skip of {frame_skip} joins several ticks of {listing(joined)} into "
            "one step, and the right way depends on what the floats mean: first or last for a "
            "position or a target, sum for an increment, mean for a speed or a force. Say which "
            f"with --aggregate {joined[0]}=METHOD, {where}"
        )


def _is_held(surveyed: Surveyed, action: str, ticks: int) -> bool:
    held = surveyed.recording.origin.held_actions.get(action)
    return held is not None and held.ticks == ticks
