"""What a declared action space, such as a Minari dataset's, means for the action ids.

A declaration counts only for a trajectory that still has its action fields. The user's own code
may have replaced them.
"""

import logging

from demoprep.data.declared import UNDECLARED, Declaration, Declarations
from demoprep.data.names import VECTOR
from demoprep.pipeline.survey import Surveyed
from demoprep.recipe import Recipe
from demoprep.recipe.sections import Actions
from demoprep.shaping.actions import can_fit_automatically

log = logging.getLogger("demoprep")


def declared_by(chosen: list[Surveyed]) -> Declarations:
    """Return what the sources of these trajectories declare, for the manifest."""
    return frozenset(surveyed.recording.origin.declared for surveyed in chosen) - {UNDECLARED}


def with_default_actions(recipe: Recipe, chosen: list[Surveyed]) -> Recipe:
    """Make the actions raw if ids do not suit their space, and tell the user what a batch holds.

    A recipe that says anything of the ids, or asks for macros, stays as it is.
    """
    asks_for_macros = recipe.macros.define or recipe.macros.discover
    asks_for_ids = recipe.actions != Actions(aggregate=recipe.actions.aggregate)
    if recipe.fitted or asks_for_ids or asks_for_macros:
        return recipe

    declaring = [
        surveyed for surveyed in chosen if surveyed.recording.origin.declared != UNDECLARED
    ]
    if any(map(_needs_raw_actions, declaring)):
        log.warning(
            "note: no ids can be fitted to these actions, so they are raw: a batch's action is "
            "0, and its controls have the recorded action"
        )
        return recipe.replace(actions={"kind": "raw"})
    if any(list(surveyed.schema.actions) == [VECTOR] for surveyed in declaring):
        log.warning(
            "note: a batch's action is the id of a k-means centre, and controls[%r] has the "
            "recorded action; --recipe raw fits no ids",
            VECTOR,
        )
    return recipe


def declared_id_count(chosen: list[Surveyed]) -> int:
    """Return how many ids their action spaces have, which may be more than occur, or else 0."""
    return max(_action_declaration(surveyed).id_count for surveyed in chosen)


def _needs_raw_actions(surveyed: Surveyed) -> bool:
    if _action_declaration(surveyed).is_raw_by_default:
        return True
    return not can_fit_automatically(surveyed.schema.actions)


def _action_declaration(surveyed: Surveyed) -> Declaration:
    declared = surveyed.recording.origin.declared
    fields = "/".join(sorted(surveyed.schema.actions))
    return declared if declared.action_fields == fields else UNDECLARED
