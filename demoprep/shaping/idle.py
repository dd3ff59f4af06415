"""The idle ticks at the start and the end of a trajectory, which `trim_idle` cuts.

A button is idle while it is 0. A target is idle while it stays where it began, or where it ends:

    tick      0  1  2  3  4  5  6  7
    button    0  0  0  1  1  0  0  0      busy in 3 and 4
    target    5  5  6  8  9  9  9  9      busy from 2, where it leaves, to 4, where it arrives

Only the trajectory itself is looked at, so an append cuts as a conversion does.
"""

import numpy as np

from demoprep.base.arrays import Array, Columns, ceil_div, is_text
from demoprep.data.inputs import is_binary
from demoprep.data.names import CAMERA, ENUM_NONE
from demoprep.recipe import Recipe

IDLE_SHARE = 0.02
"""A number may move by this share of its range, and still be idle."""
_SPEED_METHODS = ("sum", "mean")
"""A recipe joins increments and speeds with these, and targets with others."""


def busy_ticks(actions: Columns, rewards: Array, recipe: Recipe) -> range:
    """Return the ticks from the first step in which something is done to the last, if any.

    `actions` are (T, ...) as recorded, and `rewards` (T,).
    """
    is_busy = np.zeros(len(rewards), bool)
    for name, values in actions.items():
        is_speed = recipe.actions.aggregate.get(name) in _SPEED_METHODS
        is_busy |= _is_busy(name, values.reshape(len(values), -1), is_speed=is_speed)
    if not is_busy.any():
        return range(0)
    # A rare reward may come while the player waits. One on most ticks says nothing of that.
    if np.count_nonzero(rewards) < len(rewards) / 2:
        is_busy |= rewards != 0

    first, last = np.flatnonzero(is_busy)[[0, -1]].tolist()
    skip = recipe.frame_skip
    return range(first // skip * skip, min(ceil_div(last + 1, skip) * skip, len(rewards)))


def _is_busy(name: str, values: Array, *, is_speed: bool) -> Array:
    """Return (T,) booleans that say where one field's (T, N) values do something."""
    if is_text(values):
        is_done = values != ENUM_NONE
    elif name == CAMERA or _is_choice(values):
        is_done = values != 0
    else:
        numbers = values.astype(np.float64)
        is_done = np.abs(numbers) > _tolerances(numbers) if is_speed else _is_under_way(numbers)
    is_busy: Array = is_done.any(axis=1)
    return is_busy


def _is_choice(values: Array) -> bool:
    """Whether (T, N) numbers are buttons or an id, of which 0 does nothing."""
    return values.dtype.kind != "f" and (values.shape[1] == 1 or is_binary(values))


def _is_under_way(targets: Array) -> Array:
    """Mark (T, N) targets from the tick that leaves the first value to that which has the last."""
    tolerances = _tolerances(targets)
    has_left = np.logical_or.accumulate(np.abs(targets - targets[0]) > tolerances)
    is_away = np.abs(targets - targets[-1]) > tolerances
    is_away[1:] |= is_away[:-1].copy()  # The tick that arrives is still part of the movement.
    will_arrive = np.logical_or.accumulate(is_away[::-1])[::-1]
    is_under_way: Array = has_left & will_arrive
    return is_under_way


def _tolerances(numbers: Array) -> Array:
    """Return how far each of (T, N) numbers may move while it is idle, as (N,).

    The range of a joint that rests is only its noise, so it is given that of the joints that work.
    Their widest would not do, for that may be a gripper's, in other units.
    """
    ranges = np.ptp(numbers, axis=0)
    working = np.quantile(ranges, 0.75, method="lower")
    tolerances: Array = IDLE_SHARE * np.maximum(ranges, working)
    return tolerances
