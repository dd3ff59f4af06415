"""Names the observations and actions that come as one bare array, and not as a dict of fields."""

from collections.abc import Collection

import numpy as np
from numpy.typing import DTypeLike

from demoprep.base.arrays import Array
from demoprep.base.frames import FrameShape
from demoprep.data.names import ACTION_ID, DEFAULT_CAMERA, VECTOR

STATE = "state"
"""The name of a bare observation that is no image."""

SMALLEST_IMAGE_SIDE = 32
"""Minari's own bound. A smaller (H, W) table of bytes, such as a game's board, is no gray image."""


def as_frame_shape(shape: tuple[int, ...], dtype: DTypeLike) -> FrameShape | None:
    """Return the (H, W, C) of one observation if it is an image, and otherwise None.

    An image is uint8 of shape (H, W, 3) or (H, W, 1), or (H, W) if it is large enough.
    """
    if np.dtype(dtype) != np.uint8:
        return None
    if len(shape) == 2 and min(shape) >= SMALLEST_IMAGE_SIDE:
        return shape[0], shape[1], 1
    if len(shape) == 3 and shape[2] in (1, 3):
        return shape[0], shape[1], shape[2]
    return None


def with_channel_axis(observations: Array) -> Array:
    """Return (N, H, W) gray images as (N, H, W, 1), and anything else as it is."""
    frame_shape = as_frame_shape(observations.shape[1:], observations.dtype)
    if frame_shape is None:
        return observations
    return observations.reshape(len(observations), *frame_shape)


def bare_observation_name(shape: tuple[int, ...], dtype: DTypeLike) -> str:
    """Return `pov` if one observation is an image, and otherwise `state`."""
    return DEFAULT_CAMERA if as_frame_shape(shape, dtype) else STATE


def bare_action_name(field_names: Collection[str]) -> str:
    """Return the field that a bare action stands for. A trajectory calls it `id` or `vector`."""
    for name in (ACTION_ID, VECTOR):
        if name in field_names:
            return name
    return next(iter(field_names))
