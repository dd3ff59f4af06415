"""Resizing and gray: one function for recordings and live frames alike."""

from functools import lru_cache

import numpy as np

from demoprep.arrays import Array
from demoprep.recipe.sections import Images
from demoprep.schema import FrameShape

_GRAY = np.array([299, 587, 114], np.float32)  # ITU-R 601, in thousandths
_ONE = 2048  # blend weights are integers, so that every machine gives the same pixels


def image_shape(recorded: FrameShape, images: Images) -> FrameShape:
    height, width = images.size or recorded[:2]
    return height, width, 1 if images.gray else recorded[2]


def shape_image(image: Array, images: Images) -> Array:
    """An (H, W, C) uint8 frame resized, then turned gray. The channel axis stays."""
    if images.size and images.size != image.shape[:2]:
        image = _resize(image, *images.size)
    return _gray(image) if images.gray and image.shape[2] == 3 else image


def _gray(image: Array) -> Array:
    # Every sum is an integer below 2**24, so float32 holds it exactly.
    levels = (image.reshape(-1, 3) @ _GRAY).astype(np.int32)
    gray: Array = ((levels + 500) // 1000).astype(np.uint8)
    return gray.reshape(*image.shape[:2], 1)


def _resize(image: Array, height: int, width: int) -> Array:
    """Bilinear, with half-pixel centres and no antialiasing."""
    channels = image.shape[2]
    rows, down = _taps(image.shape[0], height, 1)
    columns, across = _taps(image.shape[1], width, channels)
    corners = image[rows].reshape(2 * height, -1).take(columns, axis=1).astype(np.int32)
    corners *= across
    blended = corners[:, : width * channels] + corners[:, width * channels :]
    blended *= down[:, None]
    resized: Array = (blended[:height] + blended[height:] + _ONE**2 // 2) // _ONE**2
    return resized.astype(np.uint8).reshape(height, width, channels)


@lru_cache(maxsize=32)
def _taps(source: int, target: int, channels: int) -> tuple[Array, Array]:
    """For each output value the nearer neighbours, then the farther ones, and their weights."""
    centres = np.clip((np.arange(target) + 0.5) * source / target - 0.5, 0, source - 1)
    before = centres.astype(np.intp)
    weights = np.rint((centres - before) * _ONE).astype(np.int32)
    pixels = np.concatenate([before, np.minimum(before + 1, source - 1)])
    values = (pixels[:, None] * channels + np.arange(channels)).ravel()
    return values, np.concatenate([_ONE - weights, weights]).repeat(channels)
