"""Finding the recipe that a fit was made with, after the settings beside it have been edited.

A user may print a dataset's recipe, change `frame_skip` in the file, and convert with it. The fit
in the file is then out of date. To say which action ids change, a conversion needs to know what
they meant before, and that takes the earlier settings.
"""

import json
from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations, product
from typing import Any

from demoprep.recipe.fitted import Fit, action_inputs, macro_inputs
from demoprep.recipe.keys import non_defaults
from demoprep.recipe.recipe import Recipe
from demoprep.recipe.sections import Actions


def made_with(fit: Fit, edited: Recipe) -> Recipe | None:
    """Return a fitted recipe whose ids mean what the fit's did, or None if its settings are lost.

    The fit holds a digest of its settings, which tells whether a candidate is the right one.
    """
    for settings in _candidate_settings(fit, edited):
        try:
            recipe = Recipe(**settings)
            if action_inputs(recipe) == fit.actions_from:
                return _with_whole_fit(recipe, fit)
        except (ValueError, TypeError):
            continue  # A candidate need not be a valid recipe.
    return None


def _with_whole_fit(recipe: Recipe, fit: Fit) -> Recipe:
    """Give the recipe the fit with its macros, even if the settings for discovery have changed."""
    if macro_inputs(recipe) != fit.macros_from:
        recipe = recipe.replace(macros={"discover": len(fit.macros)})
        # Defined macros take their ids first, so any that the edit added must go again.
        without_defined = recipe.replace(macros={"define": {}})
        if fit.macros and macro_inputs(without_defined) == fit.macros_from:
            recipe = without_defined
    return recipe.replace(fitted=replace(fit, macros_from=macro_inputs(recipe)))


def _candidate_settings(fit: Fit, edited: Recipe) -> Iterator[dict[str, Any]]:
    """Yield settings that the fit may have been made with, the likeliest first.

    The first are those that the fit has noted. A file that the first release saved has no note, so
    the edited settings follow, with more and more of them put back to their defaults.
    """
    try:
        noted = json.loads(fit.made_with)
    except ValueError:
        pass
    else:
        yield noted

    episode_settings = list(non_defaults(edited.episodes).items())
    frame_skips = (edited.frame_skip, 1)
    action_sections = (edited.actions, Actions())
    for kept_count in range(len(episode_settings), -1, -1):
        episode_subsets = combinations(episode_settings, kept_count)
        for episodes, frame_skip, actions in product(episode_subsets, frame_skips, action_sections):
            yield {
                "frame_skip": frame_skip,
                "episodes": dict(episodes),
                "actions": actions,
                "macros": edited.macros,
            }
