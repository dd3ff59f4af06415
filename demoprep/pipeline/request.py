"""What a user asks for, checked and put into one form."""

import logging
import os
import pickle
from dataclasses import dataclass
from pathlib import Path

from demoprep.errors import UsageError
from demoprep.recipe.recipe import (
    Recipe,
    differing_keys,
    given_settings,
    merge,
    read_settings,
    to_table,
)
from demoprep.shaping.custom import MacroReward, check_arguments, describe
from demoprep.shaping.rewards import RowRewards
from demoprep.sources.find import Found
from demoprep.sources.memory import OwnRecording
from demoprep.store.manifest import Manifest, is_ours

log = logging.getLogger("demoprep")
RecipeLike = Recipe | str | os.PathLike[str] | None


@dataclass(frozen=True)
class Request:
    found: Found
    folder: Path
    recipe: Recipe
    macro_reward: MacroReward | None
    shard_size: int | None
    compression: str
    strict: bool
    overwrite: bool
    progress: bool

    def __post_init__(self) -> None:
        RowRewards(self.recipe, self.macro_reward)
        if self.folder.exists() and not self.folder.is_dir():
            raise UsageError(
                f"{self.folder} is a file; OUT must be a folder, so choose another name"
            )
        if self.folder.resolve() in [path.resolve() for path in self.found.paths]:
            raise UsageError(
                f"{self.folder} is also a source; choose another folder for the output"
            )

    @property
    def needs_threads(self) -> bool:
        """Whether tasks cannot go to other processes, or only by copying all of their frames."""
        recordings = self.found.recordings.values()
        if any(isinstance(one, OwnRecording) and one.holds_frames for one in recordings):
            return True
        try:
            pickle.dumps(self.macro_reward)
        except (pickle.PicklingError, AttributeError, TypeError):
            return True
        return False


def output_folder(out: str | os.PathLike[str]) -> Path:
    if not os.fspath(out):
        raise UsageError("OUT is empty; name the folder for the dataset")
    return Path(out).expanduser().absolute()


def settings_of(recipe: RecipeLike) -> dict[str, object]:
    """The keys that a recipe, a file or a preset gives."""
    if isinstance(recipe, str | os.PathLike):
        is_dataset = is_ours(Path(recipe))
        return to_table(Manifest.read(Path(recipe)).recipe) if is_dataset else read_settings(recipe)
    if recipe is not None and not isinstance(recipe, Recipe):
        raise UsageError(f"recipe must be a Recipe, a TOML file or a preset, not {recipe!r:.60}")
    return given_settings(recipe) if recipe else {}


def resolve_recipe(
    settings: dict[str, object], found: Found, macro_reward: MacroReward | None
) -> Recipe:
    """The settings laid over the recipe of a source that is a dataset."""
    if macro_reward is not None:
        settings = merge(settings, {"reward": {"macro_function": describe(macro_reward)}})
        check_arguments(macro_reward)
    bases = [to_table(recipe) for recipe in found.recipes] or [{}]
    if len(bases) > 1 or len(found.paths) > 1:  # a fit belongs to one dataset's episodes
        bases = [{key: base[key] for key in base if key != "fitted"} for base in bases]
    recipe, *others = (Recipe(**merge(base, settings)) for base in bases)
    for other in others:
        if differing := differing_keys(recipe, other):
            raise UsageError(
                f"the source datasets differ in {', '.join(differing)}; set that in a recipe"
            )
    if settings.get("fitted") and recipe.fitted is None:
        log.warning("warning: the recipe's skip, episodes or actions changed; it is fitted again")
    return recipe
