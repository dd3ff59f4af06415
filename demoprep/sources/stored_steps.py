"""The episode of a dataset as a trajectory with one tick for each stored step, and the way back.

A dataset has a frame only for each step, so its ticks cannot be handed out. The trajectory has the
cuts and the frame skip applied, and nothing else: its rewards are raw, its enums are strings, and
its unlabelled steps are there. With a frame skip of 2:

    recorded ticks   0  1 | 2  3 | 4  5 | 6  7
    cut after 5      0  1 | 2  3 | 4
    trajectory         0  |   1  | 2

When it is converted, its steps become ticks again, so that the new dataset has the same frame skip.
A field that is as it was gets its recorded ticks. Any other is held over each step.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from demoprep.base.arrays import Array, Columns
from demoprep.data import events
from demoprep.data.events import RecordedEvents, TickEvents
from demoprep.data.held import HeldAction, HeldActions
from demoprep.data.minecraft import BUTTONS
from demoprep.data.schema import encode
from demoprep.data.selection import kept_observations
from demoprep.data.trajectory import LoadedTrajectory, Trajectory, head, recorded_events
from demoprep.errors import UsageError
from demoprep.recipe import Recipe
from demoprep.recipe.recipe import to_table, with_fit
from demoprep.shaping.skip import observed_ticks, step_sums
from demoprep.shaping.spec import aggregation_of
from demoprep.sources.dataset import ConvertedRecording


def recipe_for_steps(recipe: Recipe) -> Recipe:
    """Return a dataset's recipe without the cuts and filters that its episodes have had already."""
    settings = to_table(recipe)
    del settings["fitted"]
    del settings["episodes"]
    return _with_fit_of(recipe, Recipe(**settings))


def recipe_for_actions(recipe: Recipe, actions: Columns) -> Recipe:
    """Return a `recipe_for_steps` without the methods of actions that the user has removed."""
    methods = {name: how for name, how in recipe.actions.aggregate.items() if name in actions}
    if methods == recipe.actions.aggregate:
        return recipe
    settings = to_table(recipe)
    del settings["fitted"]
    settings["actions"]["aggregate"] = methods
    return _with_fit_of(recipe, Recipe(**settings))


def _with_fit_of(fitted: Recipe, unfitted: Recipe) -> Recipe:
    """The same steps are to get the same action ids."""
    assert fitted.fitted
    return with_fit(unfitted, fitted.fitted)


@dataclass(frozen=True, kw_only=True, eq=False)
class StoredSteps:
    """An episode as the user gets it, and as it was recorded.

    Attributes:
        steps: It has one tick for each step.
        ticks: The recorded ticks of those steps.
        frame_skip: The ticks in a step. The last step may have fewer.
        methods: How each action's ticks were joined.
        held_actions: The actions whose `ticks` were made up before.
    """

    steps: Trajectory
    ticks: Trajectory
    frame_skip: int
    methods: Mapping[str, str]
    held_actions: HeldActions


@dataclass(frozen=True, kw_only=True, eq=False)
class Unskipped:
    """A trajectory of steps as ticks again.

    Attributes:
        ticks: It has no frames.
        is_held: Whether any values are held over their step, because no tick recorded them.
        held_actions: The actions that are, or that were in the dataset already.
    """

    ticks: Trajectory
    is_held: bool
    held_actions: HeldActions


def stored_steps(
    recording: ConvertedRecording, recorded: Trajectory, recipe: Recipe
) -> StoredSteps:
    """Return the steps of a dataset's episode, which was loaded as `recorded`."""
    skip = recipe.frame_skip
    kept = head(recorded, recording.episode.ticks)
    observed = observed_ticks(len(kept), skip)
    steps = LoadedTrajectory(
        name=kept.name,
        actions=kept.actions if skip == 1 else _controls(recording, kept, recipe),
        rewards=step_sums(kept.rewards, skip),
        observations={name: values[observed] for name, values in kept.observations.items()},
        truncated=not recording.episode.terminated,
        success=kept.success,
        extras={name: values[::skip] for name, values in kept.extras.items()},
        group=kept.group,
        recorded=recorded_events(kept) if skip == 1 else _events_by_step(kept, skip),
    )
    methods = aggregation_of(recipe, recording.schema).how
    return StoredSteps(
        steps=steps,
        ticks=kept,
        frame_skip=skip,
        methods=methods,
        held_actions=recording.held_actions,
    )


def unskipped(edited: Trajectory, stored: StoredSteps, kept_steps: Array | None) -> Unskipped:
    """Return ticks whose steps have exactly the values of `edited`.

    `kept_steps` says which of the stored steps it has, as (S,) rising, or is None if none is known.
    """
    spreader = _Spreader(stored, kept_steps, step_count=len(edited))
    actions = spreader.actions(edited.actions)
    held_actions = {name: held for name, held in stored.held_actions.items() if name in actions}
    for name in spreader.changed:
        is_summed = stored.methods.get(name) == "sum"
        held_actions[name] = HeldAction(ticks=stored.frame_skip, is_summed=is_summed)
    ticks = LoadedTrajectory(
        name=edited.name,
        actions=actions,
        rewards=spreader.rewards(edited.rewards),
        observations=spreader.observations(edited.observations),
        truncated=edited.truncated,
        success=edited.success,
        extras=spreader.extras(edited.extras),
        group=edited.group,
        recorded=spreader.events(recorded_events(edited)),
    )
    return Unskipped(ticks=ticks, is_held=bool(spreader.changed), held_actions=held_actions)


class _Spreader:
    """Turns the (S, ...) fields of an edited trajectory into (T, ...) ones.

    Attributes:
        changed: The names of the fields so far that could not get their recorded ticks.
    """

    def __init__(self, stored: StoredSteps, kept_steps: Array | None, step_count: int) -> None:
        self.changed: list[str] = []
        self._stored = stored
        self._skip = stored.frame_skip
        self._is_known = kept_steps is not None
        self._steps = np.arange(step_count) if kept_steps is None else kept_steps
        ticks = (self._steps[:, None] * self._skip + np.arange(self._skip)).ravel()
        self._ticks = ticks[ticks < len(stored.ticks)] if self._is_known else ticks

    def actions(self, edited: Columns) -> Columns:
        actions: Columns = {}
        for name, values in edited.items():
            spread = self._at_last_tick if self._stored.methods.get(name) == "sum" else self._held
            actions |= self._spread({name: values}, lambda run: run.actions, spread)
        return actions

    def rewards(self, edited: Array) -> Array:
        """A changed reward comes at the end of its step, so that a cut after it leaves it whole."""
        spread = self._spread({"": edited}, lambda run: {"": run.rewards}, self._at_last_tick)
        return spread[""]

    def extras(self, edited: Columns) -> Columns:
        return self._spread(edited, lambda run: run.extras, self._held)

    def observations(self, edited: Columns) -> Columns:
        def held(values: Array) -> Array:
            return np.concatenate([self._held(values[:-1]), values[-1:]])

        return self._spread(edited, lambda run: run.observations, held, has_end=True)

    def events(self, edited: RecordedEvents) -> RecordedEvents:
        """Events that have changed go to the first tick of their step."""
        if self._is_known:
            before = recorded_events(self._stored.steps).at(self._steps)
            if _are_same_events(edited.events, before.events):
                whole = self._stored.ticks
                return recorded_events(whole).at_with_gains(self._ticks, whole.observations)
        by_tick = replace(edited.events, tick=edited.events.tick * self._skip)
        return replace(edited, events=by_tick)

    def _spread(
        self,
        edited: Columns,
        columns_of: Callable[[Trajectory], Columns],
        spread: Callable[[Array], Array],
        *,
        has_end: bool = False,
    ) -> Columns:
        """`has_end` says that the fields have one more row, for the last observation."""
        steps = kept_observations(self._steps) if has_end else self._steps
        ticks = kept_observations(self._ticks) if has_end else self._ticks
        before = columns_of(self._stored.steps) if self._is_known else {}
        columns = {}
        for name, values in edited.items():
            if name in before and _are_same(values, before[name][steps]):
                columns[name] = columns_of(self._stored.ticks)[name][ticks]
            else:
                columns[name] = spread(values)
                self.changed.append(name)
        return columns

    def _held(self, values: Array) -> Array:
        return np.repeat(values, self._skip, axis=0)[: len(self._ticks)]

    def _at_last_tick(self, values: Array) -> Array:
        ticks = np.zeros((len(self._ticks), *values.shape[1:]), values.dtype)
        ticks[observed_ticks(len(ticks), self._skip)[1:] - 1] = values
        return ticks


def _are_same(first: Array, second: Array) -> bool:
    is_text = first.dtype.kind == second.dtype.kind == "U"
    if first.dtype != second.dtype and not is_text:
        return False
    return np.array_equal(first, second, equal_nan=first.dtype.kind == "f")


def _are_same_events(first: TickEvents, second: TickEvents) -> bool:
    return all(map(_are_same, vars(first).values(), vars(second).values()))


def _controls(recording: ConvertedRecording, kept: Trajectory, recipe: Recipe) -> Columns:
    """Aggregate the actions that the episode has, and leave out those that were only filled in."""
    aggregation = aggregation_of(recipe, recording.schema)
    encoded = encode(recording.schema.actions, kept.actions, length=len(kept))
    aggregated = aggregation(encoded)
    controls = {}
    for name in kept.actions:
        field = aggregation.fields[name]
        if name in BUTTONS and field.kind != "button":
            raise UsageError(
                f"the steps of {recording.folder} hold the {aggregation.how[name]} of the button "
                f"{name!r}, and a trajectory's button is 0 or 1; read the recordings instead"
            )
        controls[name] = field.decode(aggregated[name])
    return controls


def _events_by_step(kept: Trajectory, skip: int) -> RecordedEvents:
    """An item can come and go within one step, so the gains are taken from the ticks."""
    by_tick = recorded_events(kept).with_gains(kept.observations).events
    by_step = TickEvents(tick=by_tick.tick // skip, name=by_tick.name, amount=by_tick.amount)
    return RecordedEvents(events.merged([by_step]), includes_gains=True)
