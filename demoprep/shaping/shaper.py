"""`Shaper`: applies a fitted recipe to a trajectory, and gives the rows of its episode.

In the shapes here, T is the number of ticks, S of steps and N of rows.
"""

from dataclasses import dataclass, replace

import numpy as np

from demoprep.base.arrays import Array, Columns, first_rows
from demoprep.data.closing import closed, real_ticks, steps_in_rows
from demoprep.data.events import REWARD, CodedEvents, RecordedEvents, coded_events, where
from demoprep.data.extras import Extras, encode_extras
from demoprep.data.schema import encode
from demoprep.data.text import observations_for
from demoprep.data.trajectory import Trajectory, has_closing, recorded_events
from demoprep.errors import UsageError
from demoprep.recipe import Recipe
from demoprep.shaping.ends import find_end
from demoprep.shaping.macro_reward import MacroReward, recorded
from demoprep.shaping.macros import UNLABELLED
from demoprep.shaping.rewards import check_function, row_totals, shape_rewards, with_bonus
from demoprep.shaping.skip import observed_ticks, step_sums
from demoprep.shaping.spec import DatasetSpec
from demoprep.shaping.window_sums import window_sums

ROW_TYPES = {
    "step": "<i4",
    "duration": "<i4",
    "action": "<i4",
    "reward": "<f4",
    "raw_reward": "<f4",
}
"""The stored types of a row's columns. All else in a batch follows from these and the episode."""


@dataclass(frozen=True)
class ShapedEpisode:
    """Everything that a dataset stores of an episode, but for its frames. Fields are encoded.

    Attributes:
        observed: (S+1,) the tick of each stored observation. The last is the number of kept ticks.
        terminated: Whether the episode ends with its task. If not, it is truncated.
        has_closing: Whether the last observation is real. If not, it repeats the one before.
        observations: (S+1, ...) the observations at those ticks.
        controls: (S, ...) the aggregated actions.
        steps: (S,) the `action`, `reward` and `raw_reward` of every step, labelled or not.
        transitions: (N,) the columns of `ROW_TYPES` for the dataset's rows, macros included.
        primitives: The same columns for the rows without macros, one for each labelled step
            that can be a transition.
        approximate: How many steps got the nearest id, for want of one of their own.
        tick_actions: (T, ...) the actions of the whole trajectory, before any cut.
        tick_observations: (T+1, ...) its observations.
        tick_rewards: (T,) its rewards.
        tick_extras: (T, ...) its extras.
        extras: (S, ...) the extras at each step's first tick.
        events: The events of the kept ticks.
        recorded: The events of the whole trajectory that its arrays do not show.
        group: The trajectory's group, or None.
    """

    observed: Array
    terminated: bool
    has_closing: bool
    observations: Columns
    controls: Columns
    steps: Columns
    transitions: Columns
    primitives: Columns
    approximate: int
    tick_actions: Columns
    tick_observations: Columns
    tick_rewards: Array
    tick_extras: Columns
    extras: Columns
    events: CodedEvents
    recorded: RecordedEvents
    group: str | None

    @property
    def steps_in_rows(self) -> int:
        """How many of its first steps can be transitions, or parts of one."""
        steps = len(self.observed) - 1
        return steps_in_rows(steps, has_closing=self.has_closing, terminated=self.terminated)


class Shaper(DatasetSpec):
    """A `DatasetSpec` that can also compute rewards, and so can make rows.

    If the recipe was made with the user's own macro reward function, that is `macro_reward`.
    """

    def __init__(self, recipe: Recipe, macro_reward: MacroReward | None = None) -> None:
        super().__init__(recipe)
        if recipe.macros.discover and recipe.fitted and not recipe.fitted.macros_from:
            raise UsageError("this recipe's macros are not discovered yet; convert with it first")
        self._function = None if macro_reward is None else recorded(macro_reward)
        check_function(recipe, self._function)

    def episode(self, trajectory: Trajectory, extras: Extras | None = None) -> ShapedEpisode:
        """Cut a trajectory, group its ticks into steps, label these, and make the rows.

        `extras` are those of the dataset. The episode has no others.
        """
        skip = self.recipe.frame_skip
        end = find_end(trajectory.rewards, trajectory.truncated, self.recipe.episodes)
        observed = observed_ticks(end.ticks, skip)

        all_ticks = len(trajectory)
        tick_actions = encode(self.schema.actions, trajectory.actions, length=all_ticks)
        real_count = all_ticks + has_closing(trajectory)
        given = closed(observations_for(self.schema.observations, trajectory), all_ticks)
        tick_observations = encode(self.schema.observations, given, length=all_ticks + 1)
        tick_extras = encode_extras(extras or {}, trajectory.extras, length=all_ticks)
        given_events = recorded_events(trajectory)
        events = coded_events(
            trajectory.rewards, trajectory.observations, given_events, kept_ticks=end.ticks
        )

        controls, labels = self.label(first_rows(tick_actions, end.ticks))
        raw = step_sums(trajectory.rewards[: end.ticks], skip)
        steps = {"action": labels.actions, "reward": self.step_rewards(raw), "raw_reward": raw}
        steps = _in_stored_types(steps)
        is_closed = end.ticks < real_count
        in_rows = steps_in_rows(len(raw), has_closing=is_closed, terminated=end.terminated)
        row_actions = labels.actions[:in_rows]
        labelled = np.flatnonzero(row_actions != UNLABELLED)
        primitives = _in_stored_types({"step": labelled, "duration": np.ones_like(labelled)})
        primitives |= {name: values[labelled] for name, values in steps.items()}

        # If every observation is kept, a slice spares a copy of them.
        kept = slice(None) if len(observed) == all_ticks + 1 else real_ticks(observed, real_count)
        return ShapedEpisode(
            observed=observed,
            terminated=end.terminated,
            has_closing=is_closed,
            observations={name: values[kept] for name, values in tick_observations.items()},
            controls=controls,
            steps=steps,
            transitions=self.rows(*self.macro_rule.rows(row_actions), raw),
            primitives=primitives,
            approximate=labels.approximate,
            tick_actions=tick_actions,
            tick_observations=tick_observations,
            tick_rewards=trajectory.rewards,
            tick_extras=tick_extras,
            extras=_at_first_ticks(tick_extras, kept_ticks=end.ticks, skip=skip),
            events=events,
            recorded=_without_rewards(given_events),
            group=trajectory.group,
        )

    def step_rewards(self, raw: Array) -> Array:
        """Return the shaped rewards of steps with these (S,) raw rewards."""
        return shape_rewards(raw, self.recipe.reward.steps)

    def row_rewards(self, shaped: Array, starts: Array, lengths: Array, is_macro: Array) -> Array:
        """Return the (N,) float64 rewards of rows: a primitive's step's, and a macro's f(R, L).

        `shaped` is the (S,) shaped reward of every step, and the others are (N,).
        """
        rewards = row_totals(self.recipe, shaped, starts=starts, lengths=lengths)
        if is_macro.any():
            totals = rewards[is_macro]
            if self._function:
                rewards[is_macro] = self._function.rewards(totals, lengths[is_macro])
            else:
                rewards[is_macro] = with_bonus(totals, lengths[is_macro], self.recipe.reward)
        return rewards

    def rows(self, step: Array, duration: Array, action: Array, raw: Array) -> Columns:
        """Return the (N,) columns of `ROW_TYPES` for N rows, given the steps' (S,) raw rewards."""
        shaped = self.step_rewards(raw)
        columns = {
            "step": step,
            "duration": duration,
            "action": action,
            "reward": self.row_rewards(shaped, step, duration, is_macro=duration > 1),
            "raw_reward": window_sums(raw, starts=step, lengths=duration),
        }
        return _in_stored_types(columns)


def _at_first_ticks(columns: Columns, *, kept_ticks: int, skip: int) -> Columns:
    """Return each step's first tick. If that is every tick, the result is the very same array."""
    steps = {}
    for name, values in columns.items():
        first_ticks = values[:kept_ticks:skip]
        steps[name] = values if len(first_ticks) == len(values) else first_ticks
    return steps


def _without_rewards(given: RecordedEvents) -> RecordedEvents:
    """The rewards have a column of their own, so their events need not be stored beside it."""
    return replace(given, events=where(given.events, given.events.name != REWARD))


def _in_stored_types(columns: Columns) -> Columns:
    return {name: values.astype(ROW_TYPES[name]) for name, values in columns.items()}
