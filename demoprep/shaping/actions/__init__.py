"""Giving each step an action id, in the way that the recipe's `actions.kind` chooses.

There is a module for each kind. It has an `ActionSet` (see base.py), which labels steps and says
what its ids play. The kinds that learn their ids from the data also have a function `fit`.
"""

from collections.abc import Iterable

from demoprep.base.arrays import Columns
from demoprep.data.names import ACTION_ID, CAMERA, VECTOR
from demoprep.data.schema import Fields
from demoprep.recipe.rules import Rule
from demoprep.recipe.sections import Actions
from demoprep.shaping.actions import combinations, ids, kmeans
from demoprep.shaping.actions.base import ActionSet
from demoprep.shaping.actions.raw import RawActions
from demoprep.shaping.actions.rules import RuleSet
from demoprep.shaping.actions.vpt import VptHeads
from demoprep.shaping.skip import Aggregation


def fit_actions(
    settings: Actions, aggregation: Aggregation, episodes: Iterable[Columns], *, declared_ids: int
) -> tuple[tuple[Rule, ...], tuple[str, ...] | None]:
    """Learn a fit's `actions` and `pressed` from each episode's (S, ...) controls, read once."""
    match _resolved_kind(settings, aggregation.tick_fields):
        case "combinations":
            return combinations.fit(settings, aggregation, episodes)
        case "kmeans":
            return kmeans.fit(settings, aggregation, episodes), None
        case "ids":
            return ids.fit(settings, aggregation, episodes, declared_ids), None
        case _:  # The ids of "rules", "vpt" and "raw" follow from the settings alone.
            return (), None


def action_set(settings: Actions, aggregation: Aggregation, fitted: tuple[Rule, ...]) -> ActionSet:
    """Return the recipe's action set. `fitted` is what `fit_actions` gave."""
    match _resolved_kind(settings, aggregation.tick_fields):
        case "combinations":
            return combinations.Combinations(settings, aggregation, fitted)
        case "kmeans":
            return kmeans.Centres(aggregation, fitted)
        case "ids":
            return ids.GivenIds(aggregation, fitted)
        case "raw":
            return RawActions(aggregation)
        case "vpt":
            return VptHeads(settings, aggregation)
        case _:
            return RuleSet(settings.rules or (), aggregation)


def suit_default_ids(fields: Fields) -> bool:
    """Return whether these actions get ids unasked. Floats in several units would cluster badly."""
    match _resolved_kind(Actions(), fields):
        case "kmeans":
            return VECTOR in fields and kmeans.can_cluster(fields[VECTOR])
        case "combinations":
            return all(combinations.can_combine(name, field) for name, field in fields.items())
        case _:
            return True


def _resolved_kind(settings: Actions, fields: Fields) -> str:
    """Return the recipe's kind, with "auto" replaced by what it means for these fields."""
    if settings.kind != "auto":
        return settings.kind
    if ACTION_ID in fields or _is_single_integer(fields):
        return "ids"
    if VECTOR in fields or (kmeans.are_floats(fields) and fields.keys() != {CAMERA}):
        return "kmeans"
    return "combinations"


def _is_single_integer(fields: Fields) -> bool:
    if len(fields) != 1:
        return False
    (field,) = fields.values()
    return field.kind == "integer" and field.shape == ()
