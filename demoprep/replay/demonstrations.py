"""The half of a replay buffer that stays on disk."""

import dataclasses
from typing import Any

import numpy as np

from demoprep.base.arrays import Array
from demoprep.data.extras import Extras
from demoprep.errors import UsageError
from demoprep.pipeline.stored_rewards import check_stored_rewards
from demoprep.reader.dataset import Dataset, reader_of
from demoprep.reader.stored import StoredEpisodes
from demoprep.reader.view import View
from demoprep.recipe import Recipe
from demoprep.shaping.macro_reward import MacroReward


class Demonstrations:
    """A buffer's dataset. A buffer may have none, and then this has no episodes.

    Attributes:
        stored: The dataset's episodes as a storage that batches are built from, or None.
        episode_steps: (episodes,) int64, the length of each episode.
    """

    def __init__(self, dataset: Dataset | None) -> None:
        self._dataset = dataset
        self.stored: StoredEpisodes | None = None
        self.episode_steps: Array = np.zeros(0, np.int64)
        if dataset is not None:
            self.stored = reader_of(dataset).stored
            self.episode_steps = self.stored.steps

    def __reduce__(self) -> tuple[Any, ...]:
        # The storage maps the dataset's files, so a copy opens them again.
        return Demonstrations, (self._dataset,)

    @property
    def extra_types(self) -> Extras:
        """The extras that the demonstrations have."""
        return {} if self.stored is None else self.stored.extra_types

    @property
    def identity(self) -> Any:
        """What tells the dataset from others in a saved state."""
        return None if self._dataset is None else reader_of(self._dataset).identity

    def check_macro_reward(self, function: MacroReward | None) -> None:
        """Refuse a function that would pay the agent otherwise than the demonstrations."""
        if self._dataset is not None:
            reader = reader_of(self._dataset)
            check_stored_rewards(function, reader.folder, reader.manifest)

    def recipe_and_view(self, recipe: Recipe | None, n_step: int | None) -> tuple[Recipe, View]:
        """Return the settings that hold for both halves of a buffer, given the user's arguments."""
        if self._dataset is None:
            return _without_dataset(recipe, n_step)
        if recipe is not None:
            raise UsageError("a dataset brings its own recipe; give only one of them")
        view = reader_of(self._dataset).view
        if n_step is not None:
            view = dataclasses.replace(view, n_step=n_step)
        return self._dataset.recipe, view


def _without_dataset(recipe: Recipe | None, n_step: int | None) -> tuple[Recipe, View]:
    if recipe is None:
        recipe = Recipe()
    if not isinstance(recipe, Recipe):
        raise UsageError(f"recipe must be a Recipe, not {recipe!r:.60}; see Recipe.load")
    view = View(
        frame_stack=recipe.frame_stack, padding=recipe.padding, gamma=recipe.gamma, n_step=n_step
    )
    return recipe, view
