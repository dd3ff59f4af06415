"""Tells from the observations which numbers of an action are increments or speeds.

The action alone cannot tell a steady speed from a target that is held. The state can, because it
changes in proportion to a speed:

    action    2  2  2  0  0 -1 -1
    state     0  2  4  6  6  6  5      a speed
    state     2  2  2  2  0  0 -1      a target
"""

from collections.abc import Iterator

import numpy as np

from demoprep.base.arrays import Array, Columns

# A real arm lags and slips, so its change is never quite proportional.
_LEAST_LIKENESS = 0.7
# A constant is like any movement that goes mostly one way, so it needs more.
_LEAST_LIKENESS_OF_A_CONSTANT = 0.9
_COMPONENTS_AT_A_TIME = 64  # An observed embedding may be too large to copy whole.


def shown_as_speeds(numbers: Array, observations: Columns) -> Array:
    """Mark those of an action's (T, N) float64 numbers that the state changes with, as (N,)."""
    is_followed = np.zeros(numbers.shape[1], bool)
    is_followed_steadily = is_followed.copy()
    if len(numbers) < 2:
        return is_followed
    causes = numbers[:-1]
    for changes in _changes(observations, len(numbers)):
        likeness = _likeness(causes, changes)
        correlation = _likeness(causes - causes.mean(axis=0), changes - changes.mean(axis=0))
        is_followed |= np.minimum(likeness, correlation).max(axis=1) >= _LEAST_LIKENESS
        is_followed_steadily |= likeness.max(axis=1) >= _LEAST_LIKENESS_OF_A_CONSTANT

    is_constant = np.ptp(numbers, axis=0) == 0
    is_speed: Array = is_followed & ~is_constant
    # Among targets, a joint that rests beside an observed clock would pass for a constant speed.
    if is_speed.any() or is_constant.all():
        is_speed |= is_constant & is_followed_steadily
    return is_speed


def _changes(observations: Columns, ticks: int) -> Iterator[Array]:
    """Yield the (T - 1, M) changes of the observed floats and vectors of floats, some at a time."""
    for values in observations.values():
        if values.dtype.kind == "f" and values.ndim <= 2:
            state = values[:ticks].reshape(ticks, -1)
            for first in range(0, state.shape[1], _COMPONENTS_AT_A_TIME):
                components = state[:, first : first + _COMPONENTS_AT_A_TIME]
                yield np.diff(components.astype(np.float64), axis=0)


def _likeness(first: Array, second: Array) -> Array:
    """Return (N, M) shares for (T, N) and (T, M) columns, which are 1 for proportional ones."""
    likeness: Array = np.abs(_of_length_one(first).T @ _of_length_one(second))
    return likeness


def _of_length_one(columns: Array) -> Array:
    lengths = np.linalg.norm(columns, axis=0)
    scaled: Array = columns / np.where(lengths > 0, lengths, 1)
    return scaled
