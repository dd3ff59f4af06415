"""`kind = "ids"`: a trajectory's integer actions are the ids as they are."""

from collections.abc import Iterable

import numpy as np

from demoprep.base import limits
from demoprep.base.arrays import Array, Columns
from demoprep.data.names import ACTION_ID
from demoprep.errors import UsageError
from demoprep.recipe.fitted import Fit
from demoprep.recipe.rules import Rule
from demoprep.recipe.sections import Actions
from demoprep.shaping.actions.base import ActionSet, Labels, describe_fields
from demoprep.shaping.macros import UNLABELLED
from demoprep.shaping.skip import Aggregation


def fit(
    settings: Actions, aggregation: Aggregation, episodes: Iterable[Columns], declared_ids: int
) -> tuple[Rule, ...]:
    """Return an action for each id: as many as the recipe says, or as the data has or declares."""
    id_field = _id_field(aggregation)
    given_count = len(settings.names) if settings.names else settings.count
    count = given_count or declared_ids or 1
    for controls in episodes:
        ids = controls[id_field]
        _check_range(ids, count=given_count or limits.ACTIONS)
        count = max(count, int(ids.max()) + 1)
    names = settings.names or [str(action_id) for action_id in range(count)]
    return tuple(Rule(name) for name in names)


class GivenIds(ActionSet):
    """Labels each step with the id that the data gives it."""

    def __init__(self, aggregation: Aggregation, fitted: tuple[Rule, ...]) -> None:
        self._id_field = _id_field(aggregation)
        self.names = [action.name for action in fitted]

    def label(self, controls: Columns) -> Labels:
        ids = controls[self._id_field]
        _check_range(ids, count=len(self.names))
        return Labels(ids.astype(np.int64))

    def play(self, action: int) -> Columns:
        return {self._id_field: np.array(action)}

    def why_not_covered(self, episodes: Iterable[tuple[str, Columns]], fit: Fit) -> str | None:
        last = len(self.names) - 1
        for name, controls in episodes:
            largest = controls[self._id_field].max()
            if largest > last:
                return f"{name} has the action id {largest}, but ids run from 0 to {last:,}"
        return None


def _id_field(aggregation: Aggregation) -> str:
    """Return the name of the field with the ids: the only field, or else the one called `id`."""
    fields = aggregation.fields
    name = next(iter(fields)) if len(fields) == 1 else ACTION_ID
    field = fields.get(name)
    # Ids that are all 0 or 1 look like a button.
    if field is None or field.kind not in ("integer", "button") or field.shape:
        raise UsageError(
            f'kind = "ids" needs one integer per tick, but the data has '
            f"{describe_fields(aggregation.tick_fields)}; {_advice(name, aggregation)}"
        )
    return name


def _advice(name: str, aggregation: Aggregation) -> str:
    """Say how the field `name` could be made to hold ids."""
    field = aggregation.tick_fields.get(name)
    if field is None:
        return "name the field with the ids 'id', or choose another kind"
    if field.shape:
        return "give one id per tick, or floats named 'vector' for k-means"
    if field.kind == "real":
        return "cast ids with .astype(int), or give continuous actions the shape (T, 1) for k-means"
    if field.kind == "enum":
        return "give integers, or pass the text under another name, as in {'action': ...}"
    return f'actions.aggregate.{name} = "mean" makes floats of them, so remove that setting'


def _check_range(ids: Array, *, count: int) -> None:
    out_of_range = ids[(ids < UNLABELLED) | (ids >= count)]
    if out_of_range.size:
        raise UsageError(
            f"the data has the action id {out_of_range[0]}, but ids run from 0 to {count - 1:,} "
            "(or are -1 for no label); mend the data, or set actions.count"
        )
