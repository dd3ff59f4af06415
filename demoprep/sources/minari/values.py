"""Checks a stored array of N rows against its space, and gives it the space's shape.

The rows may be JPEGs, which only their bytes can tell. Minari 0.5.3 stored most uint8 arrays so,
whatever their space, and its metadata does not say so.
"""

import io
import math

import numpy as np
from PIL import Image

from demoprep.base.arrays import Array
from demoprep.data.bare import as_frame_shape
from demoprep.errors import TrajectoryError
from demoprep.media.blobs import DOWNLOAD_AGAIN
from demoprep.sources.minari.layout import Leaf

# Pillow begins every JPEG like this.
_JPEG_HEADER = b"\xff\xd8\xff\xe0\x00\x10JFIF"
_MEND_SPACE = "mend the space in the dataset's metadata"


def decoded(leaf: Leaf, stored: Array) -> Array:
    """Return a leaf's (N, ...) values."""
    if not _is_encoded(leaf, stored):
        return _in_shape(leaf, stored)
    if not _is_image(leaf.space.shape or _pixels(stored[0]).shape):
        raise TrajectoryError(
            f"{leaf.name!r} is no image, but Minari 0.5.3 has stored it as JPEG, which changes "
            "the values; record it again with Minari 0.5.4 or later"
        )
    return _in_shape(leaf, np.stack([_pixels(row) for row in stored]))


def frames(camera: Leaf, stored: Array, ticks: int) -> Array:
    """Return a camera's T + 1 frames as pixels, or else its JPEGs as they are."""
    rows = stored if _is_encoded(camera, stored) else _in_shape(camera, stored)
    if rows.dtype not in (np.uint8, object):
        raise TrajectoryError(
            f"its images are stored as {rows.dtype}, but their space declares uint8; {_MEND_SPACE}"
        )
    if len(rows) != ticks + 1:
        raise TrajectoryError(
            f"it has {len(rows):,} images, and its {ticks:,} steps need {ticks + 1:,}; "
            f"{DOWNLOAD_AGAIN}"
        )
    return rows


def frame(camera: Leaf, row: Array | bytes) -> Array:
    """Return the pixels of one of the rows that `frames` gave, in the shape of the space."""
    is_pixels = isinstance(row, np.ndarray) and row.ndim > 1
    # A view would keep all the episode's frames in memory while the next episode's are read.
    pixels = np.array(row, np.uint8) if is_pixels else _pixels(row)
    return _in_shape(camera, pixels[np.newaxis])[0, ...]


def step_values(stored: Array, ticks: int) -> Array | None:
    """Return the (T, ...) numbers that the actions brought, or None if the array has none.

    An array of T + 1 rows begins with that of `reset`, which no action brought.
    """
    if stored.shape[:1] not in ((ticks,), (ticks + 1,)) or not stored.size:
        return None
    values = stored[-ticks:]
    if _is_jpeg(values):
        images = [_pixels(row) for row in values]
        shapes = {image.shape for image in images}
        return np.stack(images) if len(shapes) == 1 and _is_image(shapes.pop()) else None
    return values if values.dtype.kind in "biuf" else None


def _is_encoded(leaf: Leaf, stored: Array) -> bool:
    return stored.shape[1:] != leaf.space.shape and _is_jpeg(stored)


def _is_jpeg(stored: Array) -> bool:
    """Return whether the rows of an array are JPEGs. Some of them may be damaged."""
    is_ragged = stored.dtype == object and stored.ndim == 1
    is_table = stored.dtype == np.uint8 and stored.ndim == 2
    if not (is_ragged or is_table):
        return False
    rows = (row for row in stored if isinstance(row, bytes | np.ndarray))
    return any(bytes(row[: len(_JPEG_HEADER)]) == _JPEG_HEADER for row in rows)


def _pixels(jpeg: Array | bytes) -> Array:
    """Return the (H, W) or (H, W, 3) uint8 pixels of one JPEG."""
    return np.array(Image.open(io.BytesIO(bytes(jpeg))))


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
            f"{_MEND_SPACE}"
        )
    return values.reshape(len(values), *shape)


def _long_sides(shape: tuple[int, ...]) -> list[int]:
    return [side for side in shape if side != 1]
