"""An episode's record in the manifest, with the statistics from which `inspect` spots bad data."""

from typing import Any

import numpy as np

from demoprep.base.arrays import Array, Columns
from demoprep.data.minecraft import CAMERA, TICK_RATE
from demoprep.data.names import ACTION_ID, VECTOR
from demoprep.data.trajectory import Trajectory
from demoprep.pipeline.goal import find_goal
from demoprep.recipe.sections import Episodes
from demoprep.shaping.ends import raw_return
from demoprep.shaping.shaper import ShapedEpisode
from demoprep.sources.notices import Notice
from demoprep.store.manifest import EpisodeRecord

SPIKE_DEGREES = 90
"""A turn of more than this in one tick is counted as a spike of the camera."""
IDLE_TICKS = 10 * TICK_RATE
"""So many ticks in a row with no action are worth a warning."""
_MOST_PLACES = 8

StepRanges = list[list[int]]
"""Places in an episode, each as its first and its last step."""


def episode_record(
    name: str,
    task: str,
    trajectory: Trajectory,
    episode: ShapedEpisode,
    frame: tuple[int, ...] | None,
    episodes: Episodes,
    warnings: list[str],
) -> EpisodeRecord:
    """Describe one converted episode.

    Args:
        name: The episode's name in the dataset.
        task: The name of its environment.
        trajectory: The data as recorded.
        episode: What the recipe made of the trajectory.
        frame: The height, width and channels as recorded, or None without images.
        episodes: The recipe's `[episodes]` section.
        warnings: What was noticed in reading the recording. Each is kept once.
    """
    kept_ticks = int(episode.observed[-1])
    activity, places = _activity(episode)
    goal = _goal_statistics(
        task=task, trajectory=trajectory, kept_ticks=kept_ticks, goal_return=episodes.goal_return
    )
    return EpisodeRecord(
        name=name,
        task=task,
        ticks=kept_ticks,
        steps=len(episode.observed) - 1,
        labelled=len(episode.primitives["step"]),
        transitions=len(episode.transitions["step"]),
        raw_return=raw_return(trajectory.rewards[:kept_ticks]),
        terminated=episode.terminated,
        success=trajectory.success,
        recorded_ticks=len(trajectory),
        recorded_frame=list(frame) if frame else None,
        recorded_truncated=trajectory.truncated,
        filled=_filled_fields(trajectory, episode),
        profile=activity | goal,
        warnings=[str(warning) for warning in dict.fromkeys(warnings)],
        group=episode.group,
        recorded_events=len(episode.recorded.events),
        recorded_gains=episode.recorded.includes_gains,
        places=places,
        effects={str(one): one.effect.value for one in warnings if isinstance(one, Notice)},
    )


def _filled_fields(trajectory: Trajectory, episode: ShapedEpisode) -> list[str]:
    """Name the dataset's fields that this trajectory lacks, and that were filled in."""
    actions = [f"actions/{key}" for key in episode.tick_actions if key not in trajectory.actions]
    observations = [
        f"obs/{key}" for key in episode.observations if key not in trajectory.observations
    ]
    extras = [f"extras/{key}" for key in episode.extras if key not in trajectory.extras]
    return actions + observations + extras


def _activity(episode: ShapedEpisode) -> tuple[dict[str, Any], dict[str, StepRanges]]:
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


def _turns(actions: Columns) -> Array:
    """Return the larger of each tick's two angles, as (ticks,) degrees. No camera gives one 0."""
    if CAMERA not in actions:
        return np.zeros(1)
    turns: Array = np.abs(actions[CAMERA]).max(axis=1)
    return turns


def _is_idle(actions: Columns, ticks: int) -> Array:
    """Return (ticks,) booleans that say where every action is zero."""
    is_active = np.zeros(ticks, bool)
    for values in actions.values():
        is_active |= values.reshape(ticks, -1).any(axis=1)
    return ~is_active


def _runs(is_marked: Array) -> Array:
    """Return the first and the last tick of each run of marked ticks, as (runs, 2)."""
    # A run begins at one change and ends before the next. Nothing is marked beyond the ends.
    #
    #   tick      0  1  2  3  4  5
    #   marked    x  .  x  x  x  .
    #   change    ^  ^  ^        ^      runs: [0, 0] and [2, 4]
    changes = np.flatnonzero(np.diff(is_marked, prepend=False, append=False))
    return np.stack([changes[0::2], changes[1::2] - 1], axis=1)


def _worst_steps(runs: Array, sizes: Array, observed: Array) -> StepRanges:
    """Turn the largest few of (runs, 2) ticks into steps, and join those that touch.

    `sizes` ranks the runs. `observed` has the first tick of each step.
    """
    largest = np.argsort(-sizes, kind="stable")[:_MOST_PLACES]
    steps = observed.searchsorted(runs[np.sort(largest)], side="right") - 1
    places: StepRanges = []
    for first, last in steps.tolist():
        if places and first <= places[-1][1] + 1:
            places[-1][1] = last
        else:
            places.append([first, last])
    return places


def _goal_statistics(
    *, task: str, trajectory: Trajectory, kept_ticks: int, goal_return: float | None
) -> dict[str, Any]:
    statistics: dict[str, Any] = {"recorded_return": raw_return(trajectory.rewards)}
    goal = find_goal(task, trajectory, goal_return)
    if goal is None:
        return statistics
    ticks_after_goal = 0
    if goal.tick is not None:
        ticks_after_goal = max(kept_ticks - goal.tick - 1, 0)
    statistics["reached_goal"] = goal.tick is not None
    statistics["ticks_after_goal"] = ticks_after_goal
    return statistics
