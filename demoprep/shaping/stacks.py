"""Frame stacks as indices."""

import numpy as np

from demoprep.arrays import Array

ZEROS = -1
"""The index that stands for a frame of zeros."""


def stack_steps(steps: Array, depth: int, padding: str) -> Array:
    """(..., depth) observation numbers within the episode, oldest first, ending at `steps`."""
    stacks: Array = steps[..., None] + np.arange(1 - depth, 1)
    np.maximum(stacks, 0 if padding == "repeat" else ZEROS, out=stacks)
    return stacks
