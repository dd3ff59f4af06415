"""Whether a fit that is kept can label data that it was not made from."""

from collections import Counter
from dataclasses import replace

from demoprep.base.arrays import Columns
from demoprep.base.wording import counted
from demoprep.data.schema import Schema
from demoprep.errors import listing
from demoprep.pipeline.context import Context
from demoprep.pipeline.fitting import read_controls
from demoprep.pipeline.survey import Surveyed
from demoprep.recipe import Recipe
from demoprep.shaping.actions.combinations import Combinations
from demoprep.shaping.actions.ids import GivenIds
from demoprep.shaping.spec import DatasetSpec

_MOST_NAMED_UNSEEN = 12


def why_not_covered(
    context: Context, recipe: Recipe, schema: Schema, newcomers: list[Surveyed]
) -> str | None:
    """Say why the recipe's fit has no ids for these recordings, or return None if it has.

    The ids of rules, of VPT and of raw actions follow from the settings, and so cover any data.
    A k-means centre stands for whatever is nearest to it.
    """
    assert recipe.fitted
    primitives = DatasetSpec(
        recipe.replace(fitted=replace(recipe.fitted, schema=schema))
    ).primitives
    if not newcomers or not isinstance(primitives, GivenIds | Combinations):
        return None
    all_controls = read_controls(
        newcomers,
        recipe=recipe,
        schema=schema,
        label="checking actions",
        workers=context.workers,
        progress=context.options.progress,
    )
    unseen_steps: Counter[str] = Counter()
    names = []
    for surveyed, controls in zip(newcomers, all_controls, strict=True):
        if isinstance(primitives, GivenIds):
            if cause := _id_out_of_range(surveyed.name, primitives, controls):
                return cause
        elif unseen := primitives.unseen(controls, recipe.fitted):
            unseen_steps += unseen
            names.append(surveyed.name)
    if not unseen_steps:
        return None
    actions = [f"{name} ({counted(steps, 'step')})" for name, steps in unseen_steps.most_common()]
    return f"the fit has never seen {listing(actions, _MOST_NAMED_UNSEEN)}, in {listing(names)}"


def _id_out_of_range(name: str, ids: GivenIds, controls: Columns) -> str | None:
    (id_field,) = ids.play(0)  # Each id plays this one field.
    largest = controls[id_field].max()
    if largest < len(ids.names):
        return None
    return f"{name} has the action id {largest}, but ids run from 0 to {len(ids.names) - 1:,}"
