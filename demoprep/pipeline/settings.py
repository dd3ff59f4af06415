"""The settings of a conversion: what the user gives, over what its datasets have.

A conversion takes every setting that is not given from its source datasets. An append takes them
from the dataset that it adds to, and refuses a given one that disagrees, unless that is a filter.
"""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from demoprep.base.sizes import parse_size
from demoprep.errors import UsageError, listing
from demoprep.pipeline.compression import choose_compression
from demoprep.pipeline.minecraft.downloads import has_default_size
from demoprep.recipe.files import read_settings
from demoprep.recipe.fitted import Fit
from demoprep.recipe.patch import merge
from demoprep.recipe.recipe import Recipe, given_settings, to_table, with_fit
from demoprep.recipe.sections import Episodes
from demoprep.recipe.settings import Table, differing_keys, settings_table
from demoprep.shaping.macro_reward import MacroReward, RecordedFunction
from demoprep.shaping.rewards import check_function
from demoprep.store.codecs import load_codec
from demoprep.store.manifest import Manifest, is_ours

RecipeLike = Recipe | str | os.PathLike[str] | None

FILTER_KEYS = ("include", "exclude", "success", "min_return", "max_ticks", "top")
"""The keys of `[episodes]` that choose recordings. They change no row of those that are chosen."""
_FILTER_PATHS = tuple(f"episodes.{key}" for key in FILTER_KEYS)


@dataclass(frozen=True, kw_only=True)
class Options:
    """The arguments of `demoprep.convert` that decide what is written. Make them with `checked`.

    Attributes:
        settings: The keys of the recipe that the user gave, nested as in its TOML file.
        shard_size: A number of bytes, or None for the default.
        dry_run: Forecast the result, and write nothing. Only the command has it.
    """

    settings: dict[str, Any] = field(default_factory=dict)
    macro_reward: RecordedFunction | None = None
    shard_size: int | None = None
    compression: str | None = None
    quality: int | None = None
    strict: bool = False
    accept_unchecked: bool = False
    overwrite: bool = False
    append: bool = False
    keep_ids: bool = False
    refit: bool = False
    resplit: bool = False
    progress: bool = False
    dry_run: bool = False

    @classmethod
    def checked(
        cls,
        *,
        settings: dict[str, Any],
        macro_reward: MacroReward | None,
        shard_size: int | str | None,
        refit: bool,
        **others: Any,
    ) -> "Options":
        """Return the options for these arguments, or refuse those that cannot go together."""
        has_unset_fit = settings.get("fitted", True) in (None, "none")
        options = cls(
            settings=settings,
            macro_reward=None if macro_reward is None else RecordedFunction(macro_reward),
            shard_size=None if shard_size is None else parse_size(shard_size),
            refit=refit or has_unset_fit,
            **others,
        )
        if options.append and options.overwrite:
            raise UsageError("--append keeps what is in OUT, and --overwrite replaces it; give one")
        if options.refit and options.keep_ids:
            raise UsageError(
                "--keep-ids keeps the action ids, and --refit makes new ones; give one"
            )
        options.settings_over([])  # This tries the function.
        if options.compression is not None:
            chosen = choose_compression(options.compression, options.quality, recordings=[])
            load_codec(*chosen).check_writable()
        return options

    def settings_over(self, recipes: list[Recipe]) -> Table:
        """Return the settings with the function's record, as one of these recipes has it if any."""
        if self.macro_reward is None:
            return self.settings
        given = Recipe(reward=self.settings.get("reward"))
        record = self.macro_reward.record_among(
            recipe.reward.macro_function for recipe in [given, *recipes]
        )
        return merge(self.settings, {"reward": {"macro_function": record}})

    def is_given(self, episodes_key: str) -> bool:
        """Whether the user gave this key of `[episodes]`, be it only to unset it."""
        if "episodes" not in self.settings:
            return False
        section = self.settings["episodes"]
        return not isinstance(section, dict) or episodes_key in section

    def given_filters(self, recipe: Recipe) -> Episodes:
        """Return those of the recipe's filters that the user gave."""
        keys = [key for key in FILTER_KEYS if self.is_given(key)]
        return Episodes(**{key: getattr(recipe.episodes, key) for key in keys})


def settings_of(recipe: RecipeLike) -> dict[str, Any]:
    """Return the keys that a `Recipe`, a TOML file, a preset or a dataset gives."""
    if recipe is None:
        return {}
    if isinstance(recipe, Recipe):
        return given_settings(recipe)
    if not isinstance(recipe, str | os.PathLike):
        raise UsageError(f"recipe must be a Recipe, a TOML file or a preset, not {recipe!r:.60}")
    if is_ours(Path(recipe)):
        return given_settings(Manifest.read(Path(recipe)).recipe)
    return read_settings(recipe)


def laid_over(options: Options, source_recipes: list[Recipe]) -> Recipe:
    """Lay the settings over those of the source datasets, which must then agree.

    A filter in which they differ is unset. Their fits are left out, because `ids` chooses one.
    """
    settings = options.settings_over(source_recipes)
    recipe, *others = [_over(source, settings) for source in source_recipes or [Recipe()]]
    differing = dict.fromkeys(key for other in others for key in differing_keys(recipe, other))
    if keys := [key for key in differing if key not in _FILTER_PATHS]:
        raise UsageError(f"the source datasets differ in {', '.join(keys)}; set that in a recipe")
    defaults = Episodes()
    unset = {key: getattr(defaults, key) for key in FILTER_KEYS if f"episodes.{key}" in differing}
    return recipe.replace(episodes=unset) if unset else recipe


def _over(recipe: Recipe, settings: Table) -> Recipe:
    inherited = to_table(recipe)
    inherited.pop("fitted", None)
    return Recipe(**merge(inherited, settings))


def appending_recipe(base: Manifest, options: Options) -> Recipe:
    """Return the dataset's fitted recipe, with the filters that the append was given."""
    own = base.recipe
    assert own.fitted
    episodes = _over(own, options.settings).episodes
    return own if episodes == own.episodes else with_fit(own.replace(episodes=episodes), own.fitted)


def check_agreement(base: Manifest, options: Options, *, folder: Path) -> None:
    """Refuse any option of an append that disagrees with the dataset in `folder`."""
    own = base.recipe
    assert own.fitted
    own_filters = {key: getattr(own.episodes, key) for key in FILTER_KEYS}
    recipe = _over(own, merge(options.settings, {"episodes": own_filters}))
    if recipe.images.size is None and has_default_size(own.images):
        recipe = recipe.replace(images={"size": own.images.size})
    asked = replace(
        base,
        recipe=recipe,
        compression=options.compression or base.compression,
        quality=base.quality if options.quality is None else options.quality,
    )
    difference = other_settings(base, asked)
    given_fit = given_settings(recipe).get("fitted")
    if not difference and options.refit:
        difference = "action ids that --refit would change"
    if not difference and given_fit and not has_same_ids(own.fitted, given_fit):
        difference = "other action ids than the fitted recipe that is given"
    if difference:
        raise UsageError(
            f"--append keeps the settings of {folder}, which has {difference}; leave that out, or "
            "reshape the dataset into another folder first"
        )
    check_function(own, options.macro_reward)


def other_settings(own: Manifest, asked: Manifest) -> str:
    """Say in which settings a dataset is not the one that is asked for. It is empty if in none."""
    # The function itself is checked, because its record depends on the release that made it.
    keys = [
        key for key in differing_keys(own.recipe, asked.recipe) if key != "reward.macro_function"
    ]
    values = [f"{key} = {_value(own.recipe, key)}, not {_value(asked.recipe, key)}" for key in keys]
    differences = [f"another recipe ({listing(values)})"] if keys else []
    if own.compression != asked.compression:
        differences.append(f"another compression ({own.compression}), not {asked.compression}")
    elif own.quality != asked.quality:
        quality = "none" if own.quality is None else own.quality
        differences.append(f"another quality ({quality}), not {asked.quality}")
    if own.shard_size != asked.shard_size:
        differences.append("another shard size")
    return " and ".join(differences)


def has_same_ids(own: Fit, asked: Fit) -> bool:
    """A fit whose macros are not discovered yet says nothing of the macros' ids."""
    has_same_macros = asked.macros_from != own.macros_from or asked.macros == own.macros
    return asked.actions == own.actions and has_same_macros


def _value(recipe: Recipe, path: str) -> str:
    """Spell the value of a setting, such as `gamma` or `macros.mode`, for a message."""
    section, _, key = path.rpartition(".")
    table = settings_table(recipe)
    value = table[section].get(key) if section else table[key]
    return "none" if value is None else f"{value!r:.60}"
