"""What the sources declare, such as a robot or an action space, means for the recipe's defaults.

An action space counts only for a trajectory that still has its fields. The user's own code may
have replaced them.
"""

import logging

from demoprep.data.declared import UNDECLARED, Declaration, Declarations
from demoprep.data.names import ACTION_ID, VECTOR
from demoprep.pipeline.survey import Surveyed
from demoprep.recipe import Recipe
from demoprep.recipe.sections import Actions
from demoprep.recipe.settings import Table
from demoprep.shaping.actions import suit_default_ids

log = logging.getLogger("demoprep")


def declared_by(chosen: list[Surveyed]) -> Declarations:
    """Return what the sources of these trajectories declare, for the manifest."""
    return frozenset(surveyed.recording.origin.declared for surveyed in chosen) - {UNDECLARED}


def with_declared_defaults(recipe: Recipe, chosen: list[Surveyed], given: Table) -> Recipe:
    """Return the recipe with the defaults that suit its sources, for the keys not in `given`."""
    if any(surveyed.recording.origin.declared.robot for surveyed in chosen):
        return _with_robot_defaults(recipe, chosen, given)
    return recipe if _asks_for_ids(recipe) else _with_default_actions(recipe, chosen)


def _asks_for_ids(recipe: Recipe) -> bool:
    """Whether the recipe says anything of the ids, or has macros, which are made of them."""
    has_id_settings = recipe.actions != Actions(aggregate=recipe.actions.aggregate)
    return bool(recipe.fitted or has_id_settings or recipe.macros.define or recipe.macros.discover)


def _with_robot_defaults(recipe: Recipe, chosen: list[Surveyed], given: Table) -> Recipe:
    """Robot data has a stack of 1 and raw actions, unless the user's code has given it ids."""
    if given.get("frame_stack") is None:
        recipe = recipe.replace(frame_stack=1)
    has_given_kind = (given.get("actions") or {}).get("kind") is not None
    has_ids = any(ACTION_ID in surveyed.schema.actions for surveyed in chosen)
    if has_given_kind or has_ids or _asks_for_ids(recipe):
        return recipe
    return recipe.replace(actions={"kind": "raw"})


def _with_default_actions(recipe: Recipe, chosen: list[Surveyed]) -> Recipe:
    """Make the actions raw if ids do not suit their space, and tell the user what a batch holds."""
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
    return not suit_default_ids(surveyed.schema.actions)


def _action_declaration(surveyed: Surveyed) -> Declaration:
    declared = surveyed.recording.origin.declared
    fields = "/".join(sorted(surveyed.schema.actions))
    return declared if declared.action_fields == fields else UNDECLARED
