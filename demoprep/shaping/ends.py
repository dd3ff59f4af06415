"""Where an episode ends, and whether that end is the task's own.

An end is `terminated` if the task is over, so that no reward can follow. It is `truncated` if the
play merely stops. Here is a trajectory of six ticks, whose source says that its task ended:

    tick                           0  1  2  3  4  5
    reward                         0  1  1  0  1  0
    no cut                         ---------------|   terminated
    goal_return = 5                ---------------|   truncated: the return falls short
    cut = "goal", goal_return = 2  ------|            terminated
    cut = "last_reward"            ------------|      terminated
    cut_ticks = 4                  ---------|         truncated

If the source says that the trajectory is truncated, so is every end. A "raw" return is the sum of
the rewards as recorded. `episodes` is always the recipe's section of that name.
"""

from typing import NamedTuple

import numpy as np

from demoprep.base.arrays import Array
from demoprep.recipe.sections import Episodes


class EpisodeEnd(NamedTuple):
    """How many ticks an episode keeps, and whether it is terminated, or else truncated."""

    ticks: int
    terminated: bool


class LiveCut(NamedTuple):
    """Why a running episode is cut after its newest tick. At most one of the two is true."""

    at_goal: bool
    at_length: bool


def find_end(rewards: Array, truncated: bool, episodes: Episodes) -> EpisodeEnd:
    """Apply the recipe's cuts to a trajectory with these (T,) rewards and this `truncated` flag."""
    ticks = _ticks_up_to_cut(rewards, episodes)
    if episodes.cut_ticks is not None and episodes.cut_ticks < ticks:
        return EpisodeEnd(ticks=episodes.cut_ticks, terminated=False)

    total = raw_return(rewards[:ticks])
    terminated = is_terminal(ended=not truncated, total=total, episodes=episodes)
    return EpisodeEnd(ticks=ticks, terminated=terminated)


def live_cut(ticks: int, total: float, episodes: Episodes) -> LiveCut:
    """Say whether a running episode is cut after `ticks` ticks, with the raw return `total`.

    These are the cuts of `find_end` that need no knowledge of the future; `last_reward` does.
    """
    if episodes.cut == "goal" and is_terminal(ended=True, total=total, episodes=episodes):
        return LiveCut(at_goal=True, at_length=False)
    return LiveCut(at_goal=False, at_length=ticks == episodes.cut_ticks)


def is_terminal(ended: bool, total: float, episodes: Episodes) -> bool:
    """Return whether an episode with the raw return `total` is terminated.

    `ended` is whether the source says so. An end that falls short of `goal_return` is a time-out,
    whatever the source says.
    """
    return ended and (episodes.goal_return is None or reached_goal(total, episodes))


def reached_goal(total: float, episodes: Episodes) -> bool:
    """Return whether the recipe has a `goal_return`, and the raw return `total` meets it."""
    return episodes.goal_return is not None and total >= episodes.goal_return


def goal_tick(rewards: Array, goal: float) -> int | None:
    """Return the first tick on which the raw return reaches `goal`, or None if it never does."""
    reached = np.flatnonzero(np.cumsum(rewards) >= goal)
    return int(reached[0]) if len(reached) else None


def raw_return(rewards: Array) -> float:
    """Return the sum of (T,) rewards, added in tick order as a live episode adds them."""
    # `np.sum` adds in another order, so it could round to the other side of a goal.
    return float(rewards.cumsum()[-1])


def _ticks_up_to_cut(rewards: Array, episodes: Episodes) -> int:
    """Return how many ticks `episodes.cut` keeps. With no tick to cut at, it keeps them all."""
    last_tick = None
    if episodes.cut == "goal" and episodes.goal_return is not None:
        last_tick = goal_tick(rewards, episodes.goal_return)
    elif episodes.cut == "last_reward" and rewards.any():
        last_tick = int(np.flatnonzero(rewards)[-1])

    if last_tick is None:
        return len(rewards)
    return last_tick + 1
