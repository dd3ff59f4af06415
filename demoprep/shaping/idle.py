"""The idle ticks at the start and the end of a trajectory, which `trim_idle` cuts.

A button is idle while it is 0. A target is idle while it stays where it began, or where it ends:

    tick      0  1  2  3  4  5  6  7
    button    0  0  0  1  1  0  0  0      busy in 3 and 4
    target    5  5  6  8  9  9  9  9      busy from 1, where it sets out, to 4, where it arrives

A speed is idle while it is 0. The recipe or the source says which floats are speeds, and otherwise
the observed state may show it.

Each number is measured against its own range, so its unit does not matter. Only the trajectory
itself is looked at, so an append cuts as a conversion does. The price is that a number which
only jitters has the jitter as its range, and is never idle.
"""

import numpy as np

from demoprep.base.arrays import Array, Columns, ceil_div, is_text
from demoprep.data.declared import Declaration
from demoprep.data.names import CAMERA, ENUM_NONE
from demoprep.data.trajectory import Trajectory
from demoprep.recipe import Recipe
from demoprep.shaping.speeds import shown_as_speeds

IDLE_SHARE = 0.02
"""A number may move by this share of its range, and still be idle."""
_SPEED_METHODS = ("sum", "mean")
"""A recipe joins increments and speeds with these, and targets with others."""


def busy_ticks(trajectory: Trajectory, recipe: Recipe, declared: Declaration) -> range:
    """Return the ticks from the first step in which something is done to the last, if any."""
    rewards = trajectory.rewards
    is_busy = np.zeros(len(rewards), bool)
    for name, values in trajectory.actions.items():
        is_speed = _is_speed(name, recipe, declared)
        flat = values.reshape(len(values), -1)
        is_busy |= _is_busy(name, flat, trajectory.observations, is_speed=is_speed)
    if not is_busy.any():
        return range(0)

    first, last = np.flatnonzero(is_busy | _is_notable(rewards))[[0, -1]].tolist()
    skip = recipe.frame_skip
    return range(first // skip * skip, min(ceil_div(last + 1, skip) * skip, len(rewards)))


def _is_speed(name: str, recipe: Recipe, declared: Declaration) -> bool | None:
    """Return what the recipe or else the source says of a field, or None if neither does."""
    if method := recipe.actions.aggregate.get(name):
        return method in _SPEED_METHODS
    return True if declared.robot and name in declared.robot.speeds else None


def _is_notable(rewards: Array) -> Array:
    """Mark the (T,) rewards that may come while the player waits, and must not be lost.

    If half of the ticks are paid, only the changes of the reward count. If it changes that often
    too, none do, or nothing could be trimmed.
    """
    is_paid = rewards != 0
    is_changed = np.diff(rewards, prepend=rewards[0]) != 0
    for marks in (is_paid, is_changed):
        if np.count_nonzero(marks) < len(rewards) / 2:
            return np.asarray(marks)
    return np.zeros(len(rewards), bool)


def _is_busy(name: str, values: Array, observations: Columns, *, is_speed: bool | None) -> Array:
    """Return (T,) booleans that say where one field's (T, N) values do something."""
    if is_text(values):
        is_done = values != ENUM_NONE
    elif name == CAMERA or values.dtype.kind != "f":
        is_done = values != 0
    elif is_speed:
        is_done = _is_driven(values.astype(np.float64))
    else:
        numbers = values.astype(np.float64)
        is_done = _is_under_way(numbers)
        if is_speed is None:
            is_done |= _is_driven(numbers) & shown_as_speeds(numbers, observations)
    is_busy: Array = is_done.any(axis=1)
    return is_busy


def _is_driven(speeds: Array) -> Array:
    """Mark (T, N) speeds that are not 0. A gripper may follow them, whose -1 and 1 are targets."""
    is_driven: Array = np.abs(speeds) > _tolerances(speeds)
    last = speeds[:, -1:]
    if speeds.shape[1] > 1 and np.all(np.abs(last) == 1):
        is_driven[:, -1:] = _is_under_way(last)
    return is_driven


def _is_under_way(targets: Array) -> Array:
    """Mark (T, N) targets from the last tick at their first value to the first at their last."""
    is_under_way: Array = _has_set_out(targets) & _has_set_out(targets[::-1])[::-1]
    return is_under_way


def _has_set_out(targets: Array) -> Array:
    """Mark (T, N) targets from the tick before they first leave their first value."""
    is_away = np.abs(targets - targets[0]) > _tolerances(targets)
    is_away[:-1] |= is_away[1:].copy()
    has_set_out: Array = np.logical_or.accumulate(is_away)
    return has_set_out


def _tolerances(numbers: Array) -> Array:
    """Return how far each of (T, N) numbers may move while it is idle, as (N,)."""
    tolerances: Array = IDLE_SHARE * np.ptp(numbers, axis=0)
    return tolerances
