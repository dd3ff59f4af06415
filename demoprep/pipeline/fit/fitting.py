"""Fitting a recipe to the data: the action table and the discovered macros.

Trajectories are read one at a time, and no video is decoded.
"""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from demoprep.base.arrays import Columns, first_rows
from demoprep.data.schema import Schema, encode
from demoprep.pipeline.fit.declared_actions import declared_id_count
from demoprep.pipeline.survey import Surveyed
from demoprep.pipeline.workers.workers import Workers
from demoprep.recipe import Recipe
from demoprep.recipe.fitted import Fit, action_inputs, macro_inputs
from demoprep.shaping.actions import fit_actions
from demoprep.shaping.discover import discover_macros
from demoprep.shaping.skip import Aggregation
from demoprep.shaping.spec import DatasetSpec, aggregation_of

log = logging.getLogger("demoprep")

DISCOVERY_STEPS = 200_000
"""Macros are discovered in a sample of about this many steps."""
_DISCOVERY_STEPS_PER_EPISODE = 20_000  # No one long episode may fill the sample.
_DISCOVERY_SEED = 0  # The same data must always give the same macros.
_TICKS_PER_CALL = 20_000  # Short trajectories go to a worker several at a time.


def fit(recipe: Recipe, schema: Schema, chosen: list[Surveyed], *, workers: Workers) -> Recipe:
    """Return the recipe with its fitted parts, for these fields. Parts that it has are kept."""
    read = partial(_read_controls, recipe, schema, workers=workers)
    if recipe.fitted:
        fitted = replace(recipe.fitted, schema=schema)
    else:
        actions, pressed = fit_actions(
            recipe.actions,
            aggregation_of(recipe, schema),
            read(chosen, label="fitting actions"),
            declared_ids=declared_id_count(chosen),
        )
        learnt = Fit(schema, actions, actions_from=action_inputs(recipe), pressed=pressed)
        fitted = Fit.from_table(learnt.to_table())  # It must equal itself once saved and loaded.
    recipe = recipe.replace(fitted=fitted)

    spec = DatasetSpec(recipe)
    for warning in spec.primitives.warnings():
        log.warning("warning: %s", warning)
    if fitted.macros_from or not recipe.macros.discover:
        return recipe
    sample = _discovery_sample(chosen, recipe.frame_skip)
    macros = _discover(spec, read(sample, label="discovering macros"))
    return recipe.replace(fitted=replace(fitted, macros=macros, macros_from=macro_inputs(recipe)))


def why_not_covered(
    recipe: Recipe, schema: Schema, newcomers: list[Surveyed], *, workers: Workers
) -> str | None:
    """Say why the recipe's fit has no ids for these recordings, or return None if it has."""
    assert recipe.fitted
    spec = DatasetSpec(recipe.replace(fitted=replace(recipe.fitted, schema=schema)))
    if not newcomers:
        return None
    names = [surveyed.name for surveyed in newcomers]
    controls = _read_controls(recipe, schema, newcomers, label="checking actions", workers=workers)
    return spec.primitives.why_not_covered(zip(names, controls, strict=True), recipe.fitted)


def _read_controls(
    recipe: Recipe, schema: Schema, trajectories: list[Surveyed], *, label: str, workers: Workers
) -> Iterator[Columns]:
    """Yield each trajectory's (S, ...) controls. Nothing is read until the first is asked for."""
    longest = max(surveyed.ticks for surveyed in trajectories)
    chunk = max(_TICKS_PER_CALL // longest, 1)
    if all(surveyed.cached is not None for surveyed in trajectories):
        workers = Workers()  # Nothing is left to read, so the work stays in this thread.
    read = partial(_controls, aggregation_of(recipe, schema))
    yield from workers.map(read, trajectories, label=label, chunk=chunk)


def _controls(aggregation: Aggregation, surveyed: Surveyed) -> Columns:
    actions = first_rows(surveyed.load().actions, surveyed.kept_ticks)
    return aggregation(encode(aggregation.tick_fields, actions, length=surveyed.kept_ticks))


def _discovery_sample(chosen: list[Surveyed], frame_skip: int) -> list[Surveyed]:
    """Draw trajectories until they have `DISCOVERY_STEPS`, and return them in their own order."""
    drawn = []
    total_steps = 0
    for number in np.random.default_rng(_DISCOVERY_SEED).permutation(len(chosen)):
        if total_steps >= DISCOVERY_STEPS:
            break
        drawn.append(number)
        steps = chosen[number].kept_ticks // frame_skip + 1
        total_steps += min(steps, _DISCOVERY_STEPS_PER_EPISODE)
    return [chosen[number] for number in sorted(drawn)]


def _discover(spec: DatasetSpec, episodes: Iterable[Columns]) -> tuple[tuple[int, ...], ...]:
    """Find frequent runs of primitive ids, in one random stretch of each episode's controls."""
    rng = np.random.default_rng(_DISCOVERY_SEED)
    stretches = []
    for controls in episodes:
        actions = spec.primitives.label(controls).actions  # (steps,)
        last_start = max(len(actions) - _DISCOVERY_STEPS_PER_EPISODE, 0)
        start = rng.integers(last_start + 1)
        stretch = actions[start : start + _DISCOVERY_STEPS_PER_EPISODE]
        stretches.append(stretch.astype(np.int32))

    settings = spec.recipe.macros
    defined = spec.macros.values()
    macros = discover_macros(stretches, settings.discover, settings.max_length, defined)
    if len(macros) < settings.discover:
        log.warning(
            "warning: only %d of %d macros occur often enough", len(macros), settings.discover
        )
    return tuple(macros)
