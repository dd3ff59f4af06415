"""What the default recipe does with a Minari dataset's actions, which can be of any space."""

import logging
from collections.abc import Collection

from demoprep.data.minecraft import VECTOR
from demoprep.data.schema import Schema
from demoprep.recipe import Recipe
from demoprep.recipe.sections import Actions
from demoprep.shaping.actions import can_fit_automatically

log = logging.getLogger("demoprep")


def with_default_actions(recipe: Recipe, schemas: Collection[Schema]) -> Recipe:
    """Make the actions raw if no ids can be fitted to them, and tell the user what a batch holds.

    The `schemas` are those of the Minari episodes. A recipe that says anything of the ids, or
    asks for macros, stays as it is.
    """
    asks_for_macros = recipe.macros.define or recipe.macros.discover
    chooses_ids = recipe.actions != Actions(aggregate=recipe.actions.aggregate)
    if recipe.fitted or chooses_ids or asks_for_macros:
        return recipe

    if not all(can_fit_automatically(schema.actions) for schema in schemas):
        log.warning(
            "note: no ids can be fitted to these actions, so they are raw: a batch's action is "
            "0, and its controls have the recorded action"
        )
        return recipe.replace(actions={"kind": "raw"})
    if any(list(schema.actions) == [VECTOR] for schema in schemas):
        log.warning(
            "note: a batch's action is the id of a k-means centre, and controls[%r] has the "
            "recorded action; --recipe raw fits no ids",
            VECTOR,
        )
    return recipe
