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

from collections.abc import Container
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from demoprep.base.arrays import Array, Columns, ceil_div
from demoprep.data import events
from demoprep.data.conventions import convention
from demoprep.data.events import RecordedEvents, TickEvents
from demoprep.data.frames import Selection, located
from demoprep.data.held import HeldAction, HeldActions
from demoprep.data.origin import Origin
from demoprep.data.schema import encode
from demoprep.data.selection import kept_observations
from demoprep.data.trajectory import (
    Trajectory,
    cameras_of,
    has_closing,
    head,
    loaded_trajectory,
    recorded_events,
)
from demoprep.errors import UsageError
from demoprep.recipe import Recipe
from demoprep.recipe.recipe import to_table, with_fit
from demoprep.shaping.skip import Aggregation, observed_ticks, step_sums
from demoprep.shaping.spec import aggregation_of
from demoprep.sources.dataset import ConvertedRecording


def recipe_for_steps(recipe: Recipe) -> Recipe:
    """Return a dataset's recipe without the cuts and filters that its episodes have had already."""
    settings = to_table(recipe)
    del settings["episodes"]
    return _with_fit_of(recipe, settings)


def recipe_for_actions(recipe: Recipe, actions: Columns) -> Recipe:
    """Return a `recipe_for_steps` without the methods of actions that the user has removed."""
    methods = {name: how for name, how in recipe.actions.aggregate.items() if name in actions}
    if methods == recipe.actions.aggregate:
        return recipe
    settings = to_table(recipe)
    settings["actions"]["aggregate"] = methods
    return _with_fit_of(recipe, settings)


def _with_fit_of(fitted: Recipe, settings: dict[str, Any]) -> Recipe:
    """The same steps are to get the same action ids."""
    assert fitted.fitted
    del settings["fitted"]
    return with_fit(Recipe(**settings), fitted.fitted)


@dataclass(frozen=True, kw_only=True, eq=False)
class StoredSteps:
    """An episode as the user gets it, and as it was recorded.

    Attributes:
        steps: It has one tick for each step.
        ticks: The recorded ticks of those steps.
        frame_skip: The ticks in a step. The last step may have fewer.
        summed: The actions whose ticks were joined by a sum.
        held_actions: The actions whose `ticks` were made up before.
    """

    steps: Trajectory
    ticks: Trajectory
    frame_skip: int
    summed: frozenset[str]
    held_actions: HeldActions

    @classmethod
    def of(cls, recording: ConvertedRecording, recorded: Trajectory, recipe: Recipe) -> Self:
        """Return the steps of a dataset's episode, which was loaded as `recorded`."""
        skip = recipe.frame_skip
        kept = head(recorded, recording.episode.ticks)
        observed = observed_ticks(len(kept), skip)
        if not has_closing(kept):
            observed = observed[:-1]
        aggregation = aggregation_of(recipe, recording.schema)
        steps = loaded_trajectory(
            kept.name,
            actions=kept.actions if skip == 1 else _controls(recording, kept, aggregation),
            rewards=step_sums(kept.rewards, skip),
            recorded=recorded_events(kept) if skip == 1 else _events_by_step(kept, skip),
            observations={name: values[observed] for name, values in kept.observations.items()},
            truncated=not recording.episode.terminated,
            success=kept.success,
            extras={name: values[::skip] for name, values in kept.extras.items()},
            group=kept.group,
            has_closing=has_closing(kept),
            fps=kept.fps and kept.fps / skip,
            text=kept.text,
        )
        return cls(
            steps=steps,
            ticks=kept,
            frame_skip=skip,
            summed=frozenset(name for name, how in aggregation.how.items() if how == "sum"),
            held_actions=recording.origin.held_actions,
        )

    def as_ticks(
        self, edited: Trajectory, kept_steps: Array | None, origin: Origin
    ) -> tuple[Trajectory, Origin]:
        """Return ticks whose steps have exactly the values of `edited`, and what is held in them.

        `kept_steps` says which of the steps it has, as (S,) rising, or is None if none is known.
        """
        spreader = _Spreader(self, kept_steps, step_count=len(edited))
        actions = spreader.columns(edited, "actions", summed=self.summed)
        held_actions = {name: held for name, held in self.held_actions.items() if name in actions}
        for name in spreader.changed:
            held_actions[name] = HeldAction(ticks=self.frame_skip, is_summed=name in self.summed)

        # A short last step ends with a frame too, so the quotient is rounded up.
        frame_numbers = ceil_div(np.arange(spreader.tick_count + 1), self.frame_skip)
        cameras = {
            name: Selection(*located(frames, frame_numbers))
            for name, frames in cameras_of(edited).items()
        }
        ticks = loaded_trajectory(
            edited.name,
            actions=actions,
            # A changed reward comes at the end of its step, so that a cut after it leaves it whole.
            rewards=spreader.columns(edited, "rewards", summed={"rewards"})["rewards"],
            cameras=cameras,
            recorded=spreader.events(recorded_events(edited)),
            observations=spreader.columns(edited, "observations"),
            truncated=edited.truncated,
            success=edited.success,
            extras=spreader.columns(edited, "extras"),
            group=edited.group,
            has_closing=has_closing(edited),
            fps=self._tick_rate(edited.fps),
            text=edited.text,
        )
        return ticks, replace(
            origin,
            held_ticks=self.frame_skip if spreader.changed else origin.held_ticks,
            held_actions=held_actions,
            ticks_per_frame=self.frame_skip if cameras else 1,
        )

    def _tick_rate(self, step_rate: float | None) -> float | None:
        if step_rate == self.steps.fps:
            return self.ticks.fps  # Multiplying may not undo the division exactly.
        return step_rate and step_rate * self.frame_skip


class _Spreader:
    """Turns the (S, ...) fields of an edited trajectory into (T, ...) ones.

    Attributes:
        tick_count: T.
        changed: The names of the fields so far that could not get their recorded ticks.
    """

    def __init__(self, stored: StoredSteps, kept_steps: Array | None, step_count: int) -> None:
        self._stored = stored
        self._skip = stored.frame_skip
        self._is_known = kept_steps is not None
        self._steps = np.arange(step_count) if kept_steps is None else kept_steps
        ticks = (self._steps[:, None] * self._skip + np.arange(self._skip)).ravel()
        self._ticks = ticks[ticks < len(stored.ticks)] if self._is_known else ticks
        self.tick_count = len(self._ticks)
        self.changed: list[str] = []

    def columns(self, edited: Trajectory, group: str, summed: Container[str] = ()) -> Columns:
        """Return the fields of one group, such as "actions". `summed` are to keep their sums."""
        has_end = group == "observations" and has_closing(edited)  # They have one more row.
        steps = kept_observations(self._steps) if has_end else self._steps
        ticks = kept_observations(self._ticks) if has_end else self._ticks
        before = _group(self._stored.steps, group) if self._is_known else {}
        columns = {}
        for name, values in _group(edited, group).items():
            is_recorded = name in before and steps[-1] < len(before[name])
            if is_recorded and _are_same(values, before[name][steps]):
                columns[name] = _group(self._stored.ticks, group)[name][ticks]
            else:
                columns[name] = self._at_last_tick(values) if name in summed else self._held(values)
                self.changed.append(name)
        return columns

    def events(self, edited: RecordedEvents) -> RecordedEvents:
        """Events that have changed go to the first tick of their step."""
        if self._is_known:
            before = recorded_events(self._stored.steps).at(self._steps)
            if _are_same_events(edited.events, before.events):
                whole = self._stored.ticks
                return recorded_events(whole).at_with_gains(self._ticks, whole.observations)
        by_tick = replace(edited.events, tick=edited.events.tick * self._skip)
        return replace(edited, events=by_tick)

    def _held(self, values: Array) -> Array:
        """Repeat each step's value for its ticks. The last observation stays one row."""
        step_count = len(self._steps)
        held = np.repeat(values[:step_count], self._skip, axis=0)[: self.tick_count]
        return np.concatenate([held, values[step_count:]])

    def _at_last_tick(self, values: Array) -> Array:
        ticks = np.zeros((self.tick_count, *values.shape[1:]), values.dtype)
        ticks[observed_ticks(len(ticks), self._skip)[1:] - 1] = values
        return ticks


def _group(trajectory: Trajectory, group: str) -> Columns:
    """Return a group of fields by name. The rewards are a group of one."""
    values = getattr(trajectory, group)
    return values if isinstance(values, dict) else {group: values}


def _are_same(first: Array, second: Array) -> bool:
    is_text = first.dtype.kind == second.dtype.kind == "U"
    if first.dtype != second.dtype and not is_text:
        return False
    return np.array_equal(first, second, equal_nan=first.dtype.kind == "f")


def _are_same_events(first: TickEvents, second: TickEvents) -> bool:
    return all(map(_are_same, vars(first).values(), vars(second).values()))


def _controls(recording: ConvertedRecording, kept: Trajectory, aggregation: Aggregation) -> Columns:
    """Aggregate the actions that the episode has, and leave out those that were only filled in."""
    encoded = encode(recording.schema.actions, kept.actions, length=len(kept))
    aggregated = aggregation(encoded)
    controls = {}
    for name in kept.actions:
        field = aggregation.fields[name]
        if convention(name).is_button and field.kind != "button":
            raise UsageError(
                f"the steps of {recording.folder} hold the {aggregation.how[name]} of the button "
                f"{name!r}, and a trajectory's button is 0 or 1; read the recordings instead"
            )
        controls[name] = field.decode(aggregated[name])
    return controls


def _events_by_step(kept: Trajectory, skip: int) -> RecordedEvents:
    """An item can come and go within one step, so the gains are taken from the ticks."""
    by_tick = recorded_events(kept).at_with_gains(np.arange(len(kept)), kept.observations).events
    by_step = replace(by_tick, tick=by_tick.tick // skip)
    return RecordedEvents(events.merged([by_step]), includes_gains=True)
