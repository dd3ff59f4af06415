"""An episode's `profile` in the manifest: the statistics from which `inspect` spots bad play."""

from typing import Any

import numpy as np

from demoprep.base.arrays import Array, Columns
from demoprep.data.minecraft import TICK_RATE
from demoprep.data.names import ACTION_ID, CAMERA, VECTOR
from demoprep.data.trajectory import Trajectory
from demoprep.pipeline.minecraft.goals import find_goal
from demoprep.shaping.shaper import ShapedEpisode

SPIKE_DEGREES = 90
"""A turn of more than this in one tick is counted as a spike of the camera."""
IDLE_TICKS = 10 * TICK_RATE
"""So many ticks in a row with no action are worth a warning."""
_MOST_PLACES = 8

StepRanges = list[list[int]]
"""Places in an episode, each as its first and its last step."""


def activity(episode: ShapedEpisode) -> tuple[dict[str, Any], dict[str, StepRanges]]:
    """Return the statistics of idling and turning, and the places where either is excessive."""
    kept_ticks = int(episode.observed[-1])
    actions = {name: values[:kept_ticks] for name, values in episode.tick_actions.items()}
    if VECTOR in actions or ACTION_ID in actions:
        return {}, {}  # It is not known which of their values means "do nothing".

    idle_runs = _runs(_is_idle(actions, kept_ticks))
    idle_lengths = idle_runs[:, 1] - idle_runs[:, 0] + 1
    is_long = idle_lengths >= IDLE_TICKS
    turns = _turns(actions)
    is_spike = turns > SPIKE_DEGREES
    spike_runs = _runs(is_spike)
    spike_sizes = np.array([turns[first : last + 1].max() for first, last in spike_runs])

    statistics = {
        "longest_idle": int(idle_lengths.max(initial=0)),
        "camera_spikes": int(np.count_nonzero(is_spike)),
        "largest_turn": round(float(turns.max()), 1),
    }
    places = {
        "idle": _worst_steps(idle_runs[is_long], idle_lengths[is_long], episode.observed),
        "camera_spike": _worst_steps(spike_runs, spike_sizes, episode.observed),
    }
    return statistics, {name: steps for name, steps in places.items() if steps}


def goal_statistics(
    task: str, trajectory: Trajectory, kept_ticks: int, goal_return: float | None
) -> dict[str, Any]:
    """Return whether the goal is reached and how long the episode goes on, if there is a goal."""
    goal = find_goal(task, trajectory, goal_return)
    if goal is None:
        return {}
    ticks_after_goal = 0 if goal.tick is None else max(kept_ticks - goal.tick - 1, 0)
    return {"reached_goal": goal.tick is not None, "ticks_after_goal": ticks_after_goal}


def _turns(actions: Columns) -> Array:
    """Return the larger of each tick's two angles, as (ticks,) degrees. No camera gives one 0."""
    if CAMERA not in actions:
        return np.zeros(1)
    pitch, yaw = np.abs(actions[CAMERA]).T
    turns: Array = np.maximum(pitch, yaw)  # `max` along the short axis takes seven times as long.
    return turns


def _is_idle(actions: Columns, ticks: int) -> Array:
    """Return (ticks,) booleans that say where every action is zero."""
    is_active = np.zeros(ticks, bool)
    for values in actions.values():
        if values.ndim == 1:  # Most are buttons, which `any` would take three times as long over.
            np.logical_or(is_active, values, out=is_active)
        else:
            is_active |= values.reshape(ticks, -1).any(axis=1)
    return ~is_active


def _runs(is_marked: Array) -> Array:
    """Return the first and the last tick of each run of marked ticks, as (runs, 2)."""
    # A run begins at one change and ends before the next. Nothing is marked beyond the ends.
    #
    #   tick      0  1  2  3  4  5
    #   marked    x  .  x  x  x  .
    #   change    ^  ^  ^        ^      runs: [0, 0] and [2, 4]
    padded = np.zeros(len(is_marked) + 2, bool)  # With `np.diff` it all takes five times as long.
    padded[1:-1] = is_marked
    (changes,) = (padded[1:] != padded[:-1]).nonzero()
    runs: Array = changes.reshape(-1, 2)
    runs[:, 1] -= 1
    return runs


def _worst_steps(runs: Array, sizes: Array, observed: Array) -> StepRanges:
    """Turn the largest few of (runs, 2) ticks into steps, and join those that touch.

    `sizes` ranks the runs. `observed` has the first tick of each step.
    """
    if not len(runs):  # This is usual, and the rest would take 6 microseconds to find nothing.
        return []
    largest = np.argsort(-sizes, kind="stable")[:_MOST_PLACES]
    steps = observed.searchsorted(runs[np.sort(largest)], side="right") - 1
    places: StepRanges = []
    for first, last in steps.tolist():
        if places and first <= places[-1][1] + 1:
            places[-1][1] = last
        else:
            places.append([first, last])
    return places
