"""An id keeps its meaning: choosing the fit of a conversion.

A trained model knows actions only by their ids, and enums by their codes. A *start* is a fitted
recipe whose ids the user may therefore rely on. They change only if the user asks: with `--refit`,
or by changing `frame_skip`, `[actions]` or `[macros]`. Any other change is refused.
"""

import logging
from dataclasses import dataclass
from itertools import combinations

from demoprep.data.extras import Extras
from demoprep.errors import UsageError, listing
from demoprep.pipeline.context import Context
from demoprep.pipeline.coverage import why_not_covered
from demoprep.pipeline.fields import dataset_fields
from demoprep.pipeline.fitting import fit
from demoprep.pipeline.settings import Options
from demoprep.pipeline.survey import Surveyed
from demoprep.recipe import Recipe, earlier
from demoprep.recipe.fitted import Fit
from demoprep.recipe.recipe import given_settings, with_fit
from demoprep.recipe.settings import differing_keys
from demoprep.shaping.meanings import changed_codes, changed_ids
from demoprep.shaping.spec import DatasetSpec
from demoprep.sources.dataset import ConvertedRecording
from demoprep.store.manifest import Manifest

log = logging.getLogger("demoprep")

_PRIMITIVE_SECTIONS = ("frame_skip", "actions")
"""The parts of a recipe that decide what a primitive's id means."""
_MOST_NAMED_CHANGES = 4


@dataclass(frozen=True, kw_only=True)
class Start:
    """A fit, with the settings that it was made under, and the name that messages call it."""

    name: str
    recipe: Recipe

    @property
    def fit(self) -> Fit:
        assert self.recipe.fitted
        return self.recipe.fitted

    def spec(self) -> DatasetSpec:
        try:
            return DatasetSpec(self.recipe)
        except UsageError:  # The macros of an edited file may name what its fit never had.
            return DatasetSpec(self.recipe.replace(macros={"define": {}}))

    def changed_keys(self, recipe: Recipe, sections: tuple[str, ...]) -> list[str]:
        """Return the keys in these sections that the recipe changes, and that can change an id."""
        keys = differing_keys(self.recipe, recipe)
        return [key for key in keys if key.partition(".")[0] in sections and key != "macros.mode"]


def starts_of(context: Context, recipe: Recipe) -> list[Start]:
    """Return the fit that the user gave with the recipe, or else those of the source datasets.

    Where there is neither, `--keep-ids` starts from the dataset in the output folder.
    """
    request = context.request
    if context.options.refit:
        return []
    if given_fit := given_settings(recipe).get("fitted"):
        return [_start_of_given_fit(given_fit, recipe, request.found.recipes)]

    folders = {dataset.recipe: folder for folder, dataset in request.datasets.items()}
    starts = [
        Start(name=f"the dataset {folders.get(source, 'of the trajectories')}", recipe=source)
        for source in request.found.recipes
        if source.fitted  # The episodes of a replay buffer have no fit.
    ]
    if starts or not context.options.keep_ids:
        return starts
    if context.folder.manifest is None:
        raise UsageError(
            "--keep-ids has no ids to keep, for no source is a dataset and the recipe is not "
            "fitted; give the dataset whose ids you want with --recipe, or leave out --keep-ids"
        )
    return [Start(name=f"the dataset {request.folder}", recipe=context.folder.manifest.recipe)]


def _start_of_given_fit(given_fit: Fit, recipe: Recipe, source_recipes: list[Recipe]) -> Start:
    """Work out the settings that the fit was made under. The user may have edited them since."""
    original = earlier.made_with(given_fit, recipe)
    for source_recipe in source_recipes:
        if original is None and source_recipe.fitted == given_fit:
            original = source_recipe
    if original is None:
        raise UsageError(
            "the edited recipe no longer tells which frame_skip and [actions] it was fitted with; "
            "to keep its ids, print it again with `demoprep recipe DATASET` and edit that, and "
            "otherwise pass --refit"
        )
    return Start(name="the fitted recipe", recipe=original)


def with_kept_fit(recipe: Recipe, starts: list[Start], *, keep_ids: bool) -> Recipe:
    """Give the recipe the starts' fit, unless they have several or the recipe asks for another."""
    for start in starts:
        if keys := start.changed_keys(recipe, _PRIMITIVE_SECTIONS):
            if keep_ids:
                raise UsageError(
                    f"--keep-ids cannot keep the ids of {start.name}, which were fitted with "
                    f"another {listing(keys)}; leave that as it was, or leave out --keep-ids"
                )
            return recipe.replace(fitted=None)
    fits = [start.fit for start in starts]
    # Only the tables count, because a fit takes on the fields of its data.
    if not fits or any(
        (one.actions, one.macros) != (fits[0].actions, fits[0].macros) for one in fits
    ):
        return recipe.replace(fitted=None)
    return with_fit(recipe, max(fits, key=_count_enum_values))


def _count_enum_values(one: Fit) -> int:
    """New enum values are added at the end, so the fit with the most has the others' codes."""
    fields = [*one.schema.actions.values(), *one.schema.observations.values()]
    return sum(len(field.names) for field in fields)


def check_id_names(recipes: list[Recipe], options: Options) -> None:
    """Refuse data that is numbered already, if one number has several names among these recipes.

    The names in a fitted recipe that the user gave count too. Other given names rename the ids.
    """
    namings = [recipe.actions.names for recipe in recipes if recipe.actions.names]
    if options.settings.get("fitted") not in (None, "none"):
        given = Recipe(**options.settings)
        if given.fitted and given.actions.names:
            namings.append(given.actions.names)
    for first, second in combinations(dict.fromkeys(namings), 2):
        for number, (name, other_name) in enumerate(zip(first, second, strict=False)):
            if name != other_name:
                raise UsageError(
                    f"the action id {number} is {name!r} in one dataset or recipe and "
                    f"{other_name!r} in another, and ids with other names are other ids; number "
                    "them alike with run.replace(actions=...), or keep the datasets apart"
                )


def fitted(
    context: Context,
    recipe: Recipe,
    chosen: list[Surveyed],
    *,
    starts: list[Start],
    base: Manifest | None,
) -> tuple[Recipe, Extras]:
    """Return the fitted recipe and the extras of a dataset with these recordings.

    `base` is the dataset that they are appended to. The recipe then has its fit.
    """
    schema, extras = dataset_fields(chosen, recipe, base=base)
    cause = None
    if recipe.fitted:
        cause = why_not_covered(context, recipe, schema, _newcomers(context, recipe.fitted, chosen))
    if cause:
        _check_may_fit_anew(context, cause, is_append=base is not None)
        # A new fit may still give every old id its old meaning, as a higher integer id does.
        recipe = recipe.replace(fitted=None)
    result = fit(recipe, schema, chosen, workers=context.workers, progress=context.options.progress)
    _check_meanings(starts, DatasetSpec(result), cause=cause, keep_ids=context.options.keep_ids)
    return result, extras


def _newcomers(context: Context, kept_fit: Fit, chosen: list[Surveyed]) -> list[Surveyed]:
    """Leave out the episodes that have these very ids already, and that no new cut can change."""
    labelled = set()
    for folder, dataset in context.request.datasets.items():
        assert dataset.recipe.fitted
        if dataset.recipe.fitted.actions == kept_fit.actions:
            labelled.add(folder)

    def is_labelled(surveyed: Surveyed) -> bool:
        recording = surveyed.recording
        if not isinstance(recording, ConvertedRecording) or recording.folder not in labelled:
            return False
        return surveyed.kept_ticks <= recording.episode.ticks

    return [surveyed for surveyed in chosen if not is_labelled(surveyed)]


def _check_may_fit_anew(context: Context, cause: str, *, is_append: bool) -> None:
    options = context.options
    if is_append:
        raise UsageError(
            f"the dataset's ids cannot label the new data: {cause}; leave that out with --exclude, "
            "or merge with new ids: demoprep convert OUT SOURCE NEW_OUT --refit"
        )
    if options.keep_ids or options.settings.get("fitted"):
        raise UsageError(
            f"the fitted ids cannot label this data: {cause}; leave that out with --exclude, or "
            "pass --refit for new ids"
        )


def _check_meanings(
    starts: list[Start], new: DatasetSpec, *, cause: str | None, keep_ids: bool
) -> None:
    """Refuse a change of meaning that the user has not asked for, and tell of any other."""
    changes = [change for start in starts for change in changes_of_meaning(start, new)]
    if not changes:
        return
    recipe = new.recipe
    asks_for_primitives = any(start.changed_keys(recipe, _PRIMITIVE_SECTIONS) for start in starts)
    asks_for_macros = any(start.changed_keys(recipe, ("macros",)) for start in starts)
    keeps_primitives = all(_keeps_primitives(start.spec(), new) for start in starts)
    described = listing(changes, _MOST_NAMED_CHANGES)
    if asks_for_macros and keeps_primitives and keep_ids:
        raise UsageError(
            f"--keep-ids cannot keep the macros' ids: {described}. Defined macros come before "
            "discovered ones, and a change to [macros] has those discovered again; leave [macros] "
            "as it was, or leave out --keep-ids"
        )
    if asks_for_primitives or (asks_for_macros and keeps_primitives):
        warn_of_changes(changes)
    elif cause:
        raise UsageError(
            f"the ids cannot be kept, because {cause}; leave that out with --exclude, or pass "
            "--refit for new ids"
        )
    else:
        raise UsageError(
            f"the source datasets have different fits, so {described}; give the dataset whose ids "
            "you want with --recipe, or pass --refit for new ids"
        )


def _keeps_primitives(old: DatasetSpec, new: DatasetSpec) -> bool:
    """Whether only the ids of macros change."""
    only_macros = all(number >= len(old.primitives.names) for number in changed_ids(old, new))
    return only_macros and not changed_codes(old.schema, new.schema)


def changes_of_meaning(start: Start, new: DatasetSpec) -> list[str]:
    """Describe the ids and the enum codes of the start that mean something else in `new`."""
    changes = []
    old = start.spec()
    if changed := changed_ids(old, new):
        changes.append(
            f"{len(changed):,} of {len(old.action_names):,} action ids of {start.name} change "
            f"their meaning ({_example(changed[0], old=old, new=new)})"
        )
    for name, (count, total) in changed_codes(old.schema, new.schema).items():
        changes.append(
            f"{count:,} of {total:,} codes of {name} in {start.name} change their meaning"
        )
    return changes


def warn_of_changes(changes: list[str]) -> None:
    if changes:
        log.warning(
            "warning: %s. A model trained on the old ones does not fit the new dataset",
            listing(changes, _MOST_NAMED_CHANGES),
        )


def _example(number: int, *, old: DatasetSpec, new: DatasetSpec) -> str:
    old_name = old.action_names[number]
    if number >= len(new.action_names):
        return f"id {number}, {old_name!r}, is gone"
    new_name = new.action_names[number]
    if new_name == old_name:
        return f"id {number}, {old_name!r}, plays other values"
    return f"id {number} from {old_name!r} to {new_name!r}"
