"""BRIDGE: goes when nothing imports it."""

from dataclasses import dataclass

import numpy as np

from demoprep.base import checks, limits
from demoprep.base.arrays import Array, ceil_div
from demoprep.errors import UsageError


@dataclass(frozen=True)
class WindowSteps:
    """The steps of B windows. T is the burn-in plus the length.

    Attributes:
        steps: (B, T) int64 step numbers, which are 0 where the window is padded.
        valid: (B, T) bool, the steps that exist.
        past_burn_in: (B, T) bool, the steps that exist and come after the burn-in.
    """

    steps: Array
    valid: Array
    past_burn_in: Array


@dataclass(frozen=True)
class Windows:
    """Windows of `length` learning steps, each with the `burn_in` steps before them.

    With length 5 and burn-in 3, an episode with the steps 0 to 11 has three. A dot is padding:

        . . . | 0 1 2 3 4        2 3 4 | 5 6 7 8 9        7 8 9 | 10 11 . . .
    """

    length: int
    burn_in: int = 0

    def __post_init__(self) -> None:
        # The checks give Python's integers. NumPy's small ones would overflow in sums.
        vars(self).update(
            length=checks.integer("length", self.length, 1, limits.TICKS),
            burn_in=checks.integer("burn_in", self.burn_in, 0, limits.TICKS),
        )

    def count(self, episode_steps: Array) -> Array:
        """Return how many windows episodes of these lengths have."""
        return ceil_div(episode_steps, self.length)

    def steps(self, starts: Array, episode_steps: Array) -> WindowSteps:
        """Lay out the windows whose first learning steps are the (B,) `starts`."""
        offsets = np.arange(-self.burn_in, self.length)
        steps = starts[:, None] + offsets
        valid = (steps >= 0) & (steps < episode_steps[:, None])
        return WindowSteps(
            steps=np.where(valid, steps, 0),
            valid=valid,
            past_burn_in=valid & (offsets >= 0),
        )

    def mean_errors(self, errors: object, learn: Array) -> Array:
        """Return each window's mean absolute error over the steps that (B, T) `learn` marks.

        The user's `errors` are (B, T), or (B, length) without the burn-in, or (B,) if they are
        means already.
        """
        count = len(learn)
        values = checks.array("errors", errors)
        if values.ndim < 2:
            return checks.finite_numbers("errors", errors, count)
        if values.shape not in (learn.shape, (count, self.length)):
            raise UsageError(
                f"errors must have shape {learn.shape}, one for each step, not {values.shape}"
            )
        width = values.shape[1]
        counted = learn[:, -width:]
        sums = np.where(counted, np.abs(values).astype(np.float64), 0).sum(axis=1)
        step_counts = np.maximum(counted.sum(axis=1), 1)
        return checks.finite_numbers("errors", sums / step_counts, count)
