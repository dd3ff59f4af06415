"""The facts about an episode that reveal bad data. The manifest keeps them for `inspect`."""

import re
from typing import Any

import numpy as np

from demoprep.arrays import Array
from demoprep.recipe.sections import Episodes
from demoprep.shaping.ends import goal_tick, raw_return
from demoprep.shaping.shaper import ShapedEpisode
from demoprep.store.manifest import EpisodeRecord
from demoprep.trajectory import Trajectory

SPIKE_DEGREES = 90
# A task's goal as a return, and as the one reward that marks it. Dense tasks pay on the way and
# pay again, so there only the reward tells.
_GOALS = {
    "Treechop": (64, 64),
    "Navigate": (100, 90),
    "ObtainIronPickaxe": (547, 256),
    "ObtainDiamond": (1571, 1024),
}


def episode_record(
    name: str,
    task: str,
    trajectory: Trajectory,
    episode: ShapedEpisode,
    frame: tuple[int, ...] | None,
    episodes: Episodes,
    warnings: list[str],
) -> EpisodeRecord:
    ticks = int(episode.observed[-1])
    filled = [f"actions/{key}" for key in episode.tick_actions if key not in trajectory.actions]
    filled += [f"obs/{key}" for key in episode.observations if key not in trajectory.observations]
    return EpisodeRecord(
        name=name,
        task=task,
        ticks=ticks,
        steps=len(episode.observed) - 1,
        labelled=len(episode.primitives["step"]),
        transitions=len(episode.transitions["step"]),
        raw_return=raw_return(trajectory.rewards[:ticks]),
        terminated=episode.terminated,
        success=trajectory.success,
        recorded_ticks=len(trajectory),
        recorded_frame=list(frame) if frame else None,
        recorded_truncated=trajectory.truncated,
        filled=filled,
        profile=_activity(episode, ticks) | _goal(task, trajectory.rewards, ticks, episodes),
        warnings=list(dict.fromkeys(warnings)),
    )


def _activity(episode: ShapedEpisode, ticks: int) -> dict[str, Any]:
    actions = {name: values[:ticks] for name, values in episode.tick_actions.items()}
    if "vector" in actions or "id" in actions:
        return {}  # which of their values means "nothing" is unknown
    active = np.zeros(ticks, bool)
    for values in actions.values():
        active |= values.reshape(ticks, -1).any(axis=1)
    idle_runs = np.diff(np.flatnonzero(active), prepend=-1, append=ticks) - 1
    turns = np.abs(actions.get("camera", np.zeros((1, 2)))).max(axis=1)
    return {
        "longest_idle": int(idle_runs.max()),
        "camera_spikes": int(np.count_nonzero(turns > SPIKE_DEGREES)),
        "largest_turn": round(float(turns.max()), 1),
    }


def _goal(task: str, rewards: Array, ticks: int, episodes: Episodes) -> dict[str, Any]:
    profile: dict[str, Any] = {"recorded_return": raw_return(rewards)}
    known = re.match(f"MineRL({'|'.join(_GOALS)})(Extreme)?(Dense)?(VectorObf)?-v", task)
    if episodes.goal_return is not None:
        reached = goal_tick(rewards, episodes.goal_return)
    elif known and known[3]:
        reached = goal_tick(rewards >= _GOALS[known[1]][1], 1)
    elif known:
        reached = goal_tick(rewards, _GOALS[known[1]][0])
    else:
        return profile
    after = 0 if reached is None else max(ticks - reached - 1, 0)
    return profile | {"reached_goal": reached is not None, "ticks_after_goal": after}
