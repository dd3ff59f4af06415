"""The closing observation, which follows the last action. A robot's recording has none.

Such an episode is stored with a made-up one, which repeats the one before. No row may show it as
the next observation, unless the episode is terminated, so that a learner makes no use of it:

    observations   0     1     2    (2)
    steps             0     1     2
    terminated     |-----|-----|-----|     three steps are in rows
    truncated      |-----|-----|           two are, and the second is the truncated one

Windows, clips and columns have no next observation, so they have every step.
"""

from typing import TypeVar, cast

import numpy as np

from demoprep.base.arrays import Array, Columns

Steps = TypeVar("Steps", int, Array)


def steps_in_rows(steps: Steps, *, has_closing: bool | Array, terminated: bool | Array) -> Steps:
    """Return how many first steps can be in transitions, of one episode or of (E,) episodes."""
    return cast(Steps, steps - 1 + (has_closing | terminated))


def real_ticks(ticks: Array, count: int) -> Array:
    """Return (N,) rising ticks, with the one before in place of any beyond `count` observations."""
    real = ticks[ticks < count]
    return np.minimum(ticks, real[-1] if len(real) else count - 1)


def closed(observations: Columns, ticks: int) -> Columns:
    """Return (T+1, ...) observations as they are, and (T, ...) ones with their last repeated."""
    return {
        name: values if len(values) > ticks else np.concatenate([values, values[-1:]])
        for name, values in observations.items()
    }
