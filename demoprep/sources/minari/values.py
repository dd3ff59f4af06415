"""Checks a stored array of N rows against its space, and gives it the space's shape."""

import math

import numpy as np

from demoprep.base.arrays import Array
from demoprep.data.bare import as_frame_shape
from demoprep.errors import TrajectoryError
from demoprep.sources.minari import jpeg
from demoprep.sources.minari.layout import Leaf


def decoded(leaf: Leaf, stored: Array) -> Array:
    """Return a leaf's (N, ...) values."""
    values = checked(leaf, stored)
    if not _is_encoded(leaf, values):
        return values
    return _in_shape(leaf, np.stack([jpeg.decode(row) for row in values]))


def checked(leaf: Leaf, stored: Array) -> Array:
    """Return a leaf's (N, ...) values, or its N JPEGs as they are if it is an image."""
    if not _is_encoded(leaf, stored):
        return _in_shape(leaf, stored)
    if not _is_image(leaf.space.shape or jpeg.decode(stored[0]).shape):
        raise TrajectoryError(
            f"{leaf.name!r} is no image, but Minari 0.5.3 has stored it as JPEG, which changes "
            "the values; record it again with Minari 0.5.4 or later"
        )
    return stored


def step_values(stored: Array, ticks: int) -> Array | None:
    """Return the (T, ...) numbers that the actions brought, or None if the array has none.

    An array of T + 1 rows begins with that of `reset`, which no action brought.
    """
    if stored.shape[:1] not in ((ticks,), (ticks + 1,)) or not stored.size:
        return None
    values = stored[-ticks:]
    if jpeg.is_jpeg(values):
        images = [jpeg.decode(row) for row in values]
        shapes = {image.shape for image in images}
        return np.stack(images) if len(shapes) == 1 and _is_image(shapes.pop()) else None
    return values if values.dtype.kind in "biuf" else None


def _is_encoded(leaf: Leaf, stored: Array) -> bool:
    return stored.shape[1:] != leaf.space.shape and jpeg.is_jpeg(stored)


def _is_image(shape: tuple[int, ...]) -> bool:
    return as_frame_shape(shape, np.uint8) is not None


def _in_shape(leaf: Leaf, values: Array) -> Array:
    """Arrow stores a row flat, and an environment may add or drop an axis of length 1."""
    shape = leaf.space.shape
    if shape is None:  # Text has none, and neither has what is undeclared.
        return values
    row_shape = values.shape[1:]
    if _long_sides(row_shape) != _long_sides(shape) and row_shape != (math.prod(shape),):
        raise TrajectoryError(
            f"{leaf.name!r} is stored with the shape {row_shape}, but its space declares {shape}; "
            "mend the space in the dataset's metadata"
        )
    return values.reshape(len(values), *shape)


def _long_sides(shape: tuple[int, ...]) -> list[int]:
    return [side for side in shape if side != 1]
