"""Whether and when a recording reaches the goal of its MineRL task.

In a sparse task the goal is a known return. A dense task also pays along the way, so there the goal
has to be recognised from single rewards, or from the inventory.
"""

import re
from dataclasses import dataclass

import numpy as np

from demoprep.base.arrays import Array
from demoprep.data.minecraft import INVENTORY_PREFIX
from demoprep.data.trajectory import Trajectory
from demoprep.shaping.ends import goal_tick

_TASK_NAME = re.compile(
    r"MineRL(?P<family>Treechop|Navigate|ObtainIronPickaxe|ObtainDiamond)"
    r"(Extreme)?(?P<dense>Dense)?(VectorObf)?-v"
)
_SPARSE_GOAL_RETURNS = {
    "Treechop": 64,
    "Navigate": 100,
    "ObtainIronPickaxe": 547,
    "ObtainDiamond": 1571,
}
# Reaching the block pays 100, and a step away from the compass target takes a little off that.
_NAVIGATE_GOAL_REWARD = 90
_DIAMOND_REWARD = 1024
# What a dense Obtain task pays each time the player gains one of these.
_ITEM_REWARDS = {
    "log": 1,
    "planks": 2,
    "stick": 4,
    "crafting_table": 4,
    "wooden_pickaxe": 8,
    "cobblestone": 16,
    "furnace": 32,
    "stone_pickaxe": 32,
    "iron_ore": 64,
    "iron_ingot": 128,
    "iron_pickaxe": 256,
}


@dataclass(frozen=True)
class Goal:
    """What a recording shows of its goal. `tick` is None if the goal is never reached."""

    tick: int | None


def find_goal(task: str, trajectory: Trajectory, goal_return: float | None) -> Goal | None:
    """Find when the goal is first reached. Return None if the recording cannot tell.

    The recipe's `goal_return` goes before what is known of the task.
    """
    rewards = trajectory.rewards
    if goal_return is None:
        goal_return = goal_return_of_task(task)
    if goal_return is not None:
        return Goal(goal_tick(rewards, goal_return))

    match = _TASK_NAME.match(task)
    if match is None:
        return None
    family = match["family"]
    if family == "Navigate":
        return Goal(_first_tick(rewards >= _NAVIGATE_GOAL_REWARD))
    if family == "ObtainIronPickaxe":
        return _find_iron_pickaxe(trajectory)
    return _find_diamond(trajectory)


def goal_return_of_task(task: str) -> int | None:
    """Return the return at which a task is done, or None if it is unknown or dense."""
    match = _TASK_NAME.match(task)
    if match is None or (match["dense"] and match["family"] != "Treechop"):
        return None
    return _SPARSE_GOAL_RETURNS[match["family"]]


def _find_iron_pickaxe(trajectory: Trajectory) -> Goal | None:
    gains = _gains(trajectory, "iron_pickaxe")
    if gains is None:
        return _goal_without_inventory(trajectory.rewards, _ITEM_REWARDS["iron_pickaxe"])
    return Goal(_first_tick(gains > 0))


def _find_diamond(trajectory: Trajectory) -> Goal | None:
    """The inventory does not list diamonds, so look for a reward that no other item explains."""
    has_inventory = _gains(trajectory, "iron_ingot") is not None
    if not has_inventory:
        return _goal_without_inventory(trajectory.rewards, _DIAMOND_REWARD)
    unexplained = trajectory.rewards.copy()
    for item, reward in _ITEM_REWARDS.items():
        gains = _gains(trajectory, item)
        if gains is not None:
            unexplained -= reward * gains
    return Goal(_first_tick(unexplained >= _DIAMOND_REWARD))


def _goal_without_inventory(rewards: Array, goal_reward: int) -> Goal | None:
    """A large reward may be the goal's or that of several lesser items. Only its absence tells."""
    if rewards.max() < goal_reward:
        return Goal(tick=None)
    return None


def _gains(trajectory: Trajectory, item: str) -> Array | None:
    """Return how many of the item each tick adds, as (ticks,) int64.

    The result is None if the inventory has no count of that item.
    """
    counts = trajectory.observations.get(INVENTORY_PREFIX + item)  # (ticks + 1,)
    if counts is None or counts.ndim != 1 or counts.dtype.kind == "U":
        return None
    changes = np.diff(counts.astype(np.int64))
    gains: Array = changes.clip(min=0)
    return gains


def _first_tick(is_goal: Array) -> int | None:
    ticks = np.flatnonzero(is_goal)
    return int(ticks[0]) if len(ticks) else None
