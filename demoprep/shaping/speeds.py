"""Tells from the observations which numbers of an action are increments or speeds.

The action alone cannot tell a steady speed from a target that is held. The state can, because it
changes in proportion to a speed:

    action    2  2  2  0  0 -1 -1
    state     0  2  4  6  6  6  5      a speed
    state     2  2  2  2  0  0 -1      a target
"""

import numpy as np

from demoprep.base.arrays import Array, Columns

# A real arm lags and slips, so its change is never quite proportional.
_LEAST_LIKENESS = 0.7
# A constant is like any movement that goes mostly one way, so it needs more.
_LEAST_LIKENESS_OF_A_CONSTANT = 0.9


def shown_as_speeds(numbers: Array, observations: Columns) -> Array:
    """Mark those of an action's (T, N) float64 numbers that the state changes with, as (N,)."""
    changes = np.diff(_state(observations, len(numbers)), axis=0)
    if not changes.size:
        return np.zeros(numbers.shape[1], bool)
    causes = numbers[:-1]
    likeness = _likeness(causes, changes)
    correlation = _likeness(causes - causes.mean(axis=0), changes - changes.mean(axis=0))

    is_constant = np.ptp(numbers, axis=0) == 0
    is_followed = np.minimum(likeness, correlation) >= _LEAST_LIKENESS
    is_speed: Array = is_followed.any(axis=1) & ~is_constant
    # Among targets, a joint that rests beside an observed clock would pass for a constant speed.
    if is_speed.any() or is_constant.all():
        is_speed |= is_constant & (likeness >= _LEAST_LIKENESS_OF_A_CONSTANT).any(axis=1)
    return is_speed


def _state(observations: Columns, ticks: int) -> Array:
    """Return the observed floats and vectors of floats side by side, as (T, M)."""
    vectors = [one for one in observations.values() if one.dtype.kind == "f" and one.ndim <= 2]
    return np.column_stack([np.zeros((ticks, 0)), *(one[:ticks] for one in vectors)])


def _likeness(first: Array, second: Array) -> Array:
    """Return (N, M) shares for (T, N) and (T, M) columns, which are 1 for proportional ones."""
    likeness: Array = np.abs(_of_length_one(first).T @ _of_length_one(second))
    return likeness


def _of_length_one(columns: Array) -> Array:
    lengths = np.linalg.norm(columns, axis=0)
    scaled: Array = columns / np.where(lengths > 0, lengths, 1)
    return scaled
