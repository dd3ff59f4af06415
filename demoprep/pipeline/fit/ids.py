"""An id keeps its meaning: choosing the fit of a conversion.

A trained model knows actions only by their ids, and enums by their codes. A *start* is a fitted
recipe whose ids the user may therefore rely on. They change only if the user asks: with `--refit`,
or by changing `frame_skip`, `[actions]` or `[macros]`. Any other change is refused.
"""

import logging
from itertools import combinations
from pathlib import Path
from typing import NoReturn

from demoprep.data.extras import Extras
from demoprep.errors import UsageError, listing
from demoprep.pipeline.context import Context
from demoprep.pipeline.fit.fields import dataset_fields
from demoprep.pipeline.fit.fitting import fit, why_not_covered
from demoprep.pipeline.settings import Options, appending_recipe, laid_over
from demoprep.pipeline.survey import Surveyed
from demoprep.recipe import Recipe, earlier
from demoprep.recipe.fitted import Fit
from demoprep.recipe.recipe import given_settings, with_fit
from demoprep.recipe.settings import differing_keys
from demoprep.shaping.meanings import changes_of_meaning, changes_only_macros
from demoprep.shaping.rewards import check_function
from demoprep.shaping.spec import DatasetSpec
from demoprep.store.manifest import Manifest

log = logging.getLogger("demoprep")

_PRIMITIVE_SECTIONS = ("frame_skip", "actions")
"""The parts of a recipe that decide what a primitive's id means."""
_MOST_NAMED_CHANGES = 4


class Starts:
    """The fits that a conversion starts from. It refuses all that needs no look at the data.

    Attributes:
        names: What messages call each start. An append has none, for its fit never changes.
        recipe: The whole recipe, with the fit that it keeps, or with none.
    """

    def __init__(self, context: Context) -> None:
        self.context = context
        options = context.options
        base = context.appended_to
        source_recipes = context.found.recipes
        recipe = appending_recipe(base, options) if base else laid_over(options, source_recipes)
        check_function(recipe, options.macro_reward)
        _check_id_names([recipe, *source_recipes] if base else source_recipes, options)
        self.names = {} if base or options.refit else self._find(recipe)
        self.recipe = recipe if base else self._with_kept_fit(recipe)

    def _find(self, recipe: Recipe) -> dict[Recipe, str]:
        """Take the fit that the user gave, or else the sources', or else the output folder's."""
        context = self.context
        if given_fit := given_settings(recipe).get("fitted"):
            return {_made_with(given_fit, recipe, context.found.recipes): "the fitted recipe"}

        folders = {dataset.recipe: folder for folder, dataset in context.found.datasets.items()}
        names = {
            source: f"the dataset {folders.get(source, 'of the trajectories')}"
            for source in context.found.recipes
            if source.fitted  # The episodes of a replay buffer have no fit.
        }
        if names or not context.options.keep_ids:
            return names
        if context.folder.manifest is None:
            raise UsageError(
                "--keep-ids has no ids to keep, for no source is a dataset and the recipe is not "
                "fitted; give the dataset whose ids you want with --recipe, or leave out --keep-ids"
            )
        return {context.folder.manifest.recipe: f"the dataset {context.folder.path}"}

    def _with_kept_fit(self, recipe: Recipe) -> Recipe:
        """Give the recipe the starts' fit, unless they have several or it asks for another."""
        for start, name in self.names.items():
            if keys := _changed_keys(start, recipe, _PRIMITIVE_SECTIONS):
                if self.context.options.keep_ids:
                    raise UsageError(
                        f"--keep-ids cannot keep the ids of {name}, which were fitted with "
                        f"another {listing(keys)}; leave that as it was, or leave out --keep-ids"
                    )
                return recipe.replace(fitted=None)
        fits = [start.fitted for start in self.names if start.fitted]
        # Only the tables count, because a fit takes on the fields of its data.
        tables = [(one.actions, one.macros) for one in fits]
        if not tables or any(table != tables[0] for table in tables):
            return recipe.replace(fitted=None)
        return with_fit(recipe, max(fits, key=_count_enum_values))


def choose_fit(recipe: Recipe, chosen: list[Surveyed], starts: Starts) -> tuple[Recipe, Extras]:
    """Return the fitted recipe and the extras of a dataset with these recordings.

    `recipe` is `starts.recipe`, with the defaults that the recordings imply.
    """
    context = starts.context
    options = context.options
    on_disk = context.folder.manifest
    schema, extras = dataset_fields(chosen, recipe, base=context.appended_to)
    cause = None
    if recipe.fitted:
        newcomers = _newcomers(chosen, recipe.fitted, context.found.datasets)
        cause = why_not_covered(recipe, schema, newcomers, workers=context.workers)
    if cause:
        if context.appended_to or options.keep_ids or options.settings.get("fitted"):
            _refuse_data(cause, starts)
        # A new fit may still give every old id its old meaning, as a higher integer id does.
        recipe = recipe.replace(fitted=None)
    recipe = fit(recipe, schema, chosen, workers=context.workers)

    if starts.names:
        _check_meanings(starts, DatasetSpec(recipe), cause)
    elif on_disk and options.overwrite:
        owner = f"the dataset in {context.folder.path}"
        _warn_of(changes_of_meaning(_spec(on_disk.recipe), DatasetSpec(recipe), owner))
    return recipe, extras


def _made_with(given_fit: Fit, recipe: Recipe, source_recipes: list[Recipe]) -> Recipe:
    """Work out the settings that the fit was made under. The user may have edited them since."""
    same_sources = (source for source in source_recipes if source.fitted == given_fit)
    original = earlier.made_with(given_fit, recipe) or next(same_sources, None)
    if original is None:
        raise UsageError(
            "the edited recipe no longer tells which frame_skip and [actions] it was fitted with; "
            "to keep its ids, print it again with `demoprep recipe DATASET` and edit that, and "
            "otherwise pass --refit"
        )
    return original


def _changed_keys(start: Recipe, recipe: Recipe, sections: tuple[str, ...]) -> list[str]:
    """Return the keys in these sections that the recipe changes, and that can change an id."""
    keys = differing_keys(start, recipe)
    return [key for key in keys if key.partition(".")[0] in sections and key != "macros.mode"]


def _count_enum_values(one: Fit) -> int:
    """New enum values are added at the end, so the fit with the most has the others' codes."""
    fields = [*one.schema.actions.values(), *one.schema.observations.values()]
    return sum(len(field.names) for field in fields)


def _check_id_names(recipes: list[Recipe], options: Options) -> None:
    """Refuse data that is numbered already, if one number has several names among these recipes.

    The names in a fitted recipe that the user gave count too. Other given names rename the ids.
    """
    if options.settings.get("fitted"):
        given = Recipe(**options.settings)
        recipes = [*recipes, given] if given.fitted else recipes
    namings = [recipe.actions.names for recipe in recipes if recipe.actions.names]
    for first, second in combinations(dict.fromkeys(namings), 2):
        for number, (name, other_name) in enumerate(zip(first, second, strict=False)):
            if name != other_name:
                raise UsageError(
                    f"the action id {number} is {name!r} in one dataset or recipe and "
                    f"{other_name!r} in another, and ids with other names are other ids; number "
                    "them alike with run.replace(actions=...), or keep the datasets apart"
                )


def _newcomers(chosen: list[Surveyed], kept: Fit, datasets: dict[Path, Manifest]) -> list[Surveyed]:
    """Leave out the episodes that have these very ids already, and that no new cut can change."""
    labelled = {
        folder
        for folder, dataset in datasets.items()
        if dataset.recipe.fitted and dataset.recipe.fitted.actions == kept.actions
    }

    def is_labelled(surveyed: Surveyed) -> bool:
        origin = surveyed.recording.origin
        return origin.dataset in labelled and surveyed.kept_ticks <= origin.stored_ticks

    return [surveyed for surveyed in chosen if not is_labelled(surveyed)]


def _check_meanings(starts: Starts, new: DatasetSpec, cause: str | None) -> None:
    """Refuse a change of meaning that the user has not asked for, and tell of any other."""
    changes = []
    for start, name in starts.names.items():
        changes += changes_of_meaning(_spec(start), new, owner=name)
    if not changes:
        return

    def asks_for(sections: tuple[str, ...]) -> bool:
        return any(_changed_keys(start, new.recipe, sections) for start in starts.names)

    described = listing(changes, _MOST_NAMED_CHANGES)
    only_macros = all(changes_only_macros(_spec(start), new) for start in starts.names)
    asks_for_macros = only_macros and asks_for(("macros",))
    if asks_for_macros and starts.context.options.keep_ids:
        raise UsageError(
            f"--keep-ids cannot keep the macros' ids: {described}. Defined macros come before "
            "discovered ones, and a change to [macros] has those discovered again; leave [macros] "
            "as it was, or leave out --keep-ids"
        )
    if asks_for_macros or asks_for(_PRIMITIVE_SECTIONS):
        _warn_of(changes)
    elif cause:
        _refuse_data(cause, starts)
    else:
        raise UsageError(
            f"the source datasets have different fits, so {described}; give the dataset whose ids "
            "you want with --recipe, or pass --refit for new ids"
        )


def _spec(start: Recipe) -> DatasetSpec:
    try:
        return DatasetSpec(start)
    except UsageError:  # The macros of an edited file may name what its fit never had.
        return DatasetSpec(start.replace(macros={"define": {}}))


def _refuse_data(cause: str, starts: Starts) -> NoReturn:
    fix = "pass --refit for new ids"
    if starts.context.appended_to:
        fix = "merge with new ids: demoprep convert OUT SOURCE NEW_OUT --refit"
    raise UsageError(
        f"the ids cannot be kept, because {cause}; leave that out with --exclude, or {fix}"
    )


def _warn_of(changes: list[str]) -> None:
    if changes:
        log.warning(
            "warning: %s. A model trained on the old ones does not fit the new dataset",
            listing(changes, _MOST_NAMED_CHANGES),
        )
