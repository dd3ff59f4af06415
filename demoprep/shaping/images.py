"""Resizes frames and turns them gray, for recordings and live frames alike.

All of the arithmetic is on integers, so that every machine gives the same pixels.

Resizing is bilinear, with half-pixel centres and no antialiasing. Along each axis, an output pixel
blends the two input pixels on either side of its centre, which are called its taps. From 5 pixels
to 2, the centres fall at 0.75 and 3.25:

    input     |   0   |   1   |   2   |   3   |   4   |
    output    |         0         |         1         |
    blend        1/4 of 0, 3/4 of 1  3/4 of 3, 1/4 of 4
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from demoprep.base.arrays import Array
from demoprep.base.frames import FrameShape
from demoprep.errors import TrajectoryError
from demoprep.recipe.sections import Images

# The shares of red, green and blue in gray, by ITU-R 601.
_GRAY_THOUSANDTHS = np.array([299, 587, 114], np.float32)

# A tap's weight is a fixed-point number with at most this many bits. A level of 255 that has been
# weighted along both axes still fits in 32 bits.
_WEIGHT_BITS = 11
_FULL_WEIGHT = 2**_WEIGHT_BITS
_LEVEL_BITS = 8


@dataclass(frozen=True)
class _Taps:
    """What the N output values along one axis are blended from.

    Both arrays are (2, N). Where every centre falls on a pixel, as from 640 to 128, they are
    (1, N), which halves the work.

    Attributes:
        indices: The positions of the input values.
        weights: Their weights, which add up to `2**bits`.
        bits: The fewest bits that hold these weights exactly. From 360 to 128 that is 5.
    """

    indices: Array
    weights: Array
    bits: int


def image_shape(recorded: FrameShape, images: Images) -> FrameShape:
    """Return the shape that `shape_image` gives to a frame of the `recorded` shape."""
    height, width, channels = recorded
    if images.size:
        height, width = images.size
    if images.gray:
        channels = 1
    return height, width, channels


def shape_image(image: Array, images: Images) -> Array:
    """Resize an (H, W, C) uint8 frame, then turn it gray, as the recipe's `images` say.

    A gray frame keeps its channel axis. A frame that needs no change is returned itself.
    """
    if images.size and images.size != image.shape[:2]:
        height, width = images.size
        image = _resize(image, height, width)
    if images.gray and image.shape[2] == 3:
        image = _gray(image)
    return image


def shaped_frame(frame: Array, images: Images, expected: FrameShape) -> Array:
    """Return a frame resized and coloured as the recipe says, which must give this shape."""
    shaped = shape_image(frame, images)
    if shaped.shape != expected:
        raise TrajectoryError(
            f"its frames are {frame.shape[0]}x{frame.shape[1]}, and its video's header gives "
            "another size; set --size, or download it again"
        )
    return shaped


def _gray(image: Array) -> Array:
    """Turn (H, W, 3) RGB into (H, W, 1), rounded to the nearest level."""
    height, width, _ = image.shape
    # Every sum is an integer below 2**24, so float32 holds it exactly.
    thousandths = (image.reshape(-1, 3) @ _GRAY_THOUSANDTHS).astype(np.int32)
    levels: Array = ((thousandths + 500) // 1000).astype(np.uint8)
    return levels.reshape(height, width, 1)


def _resize(image: Array, height: int, width: int) -> Array:
    """Resize (H, W, C) uint8 to (h, w, C). R and K are the numbers of row and column taps."""
    column_step, remainder = divmod(image.shape[1], width)
    if remainder == 0 and column_step % 2 == 1 and column_step > 1:
        image = _middle_columns(image, column_step)

    input_height, input_width, channels = image.shape
    row_taps = _taps(input_height, height, channels=1)
    column_taps = _taps(input_width, width, channels=channels)
    weight_bits = row_taps.bits + column_taps.bits
    # NumPy works through 16-bit integers much faster, and most ratios of sizes need no more.
    sum_type = np.uint16 if _LEVEL_BITS + weight_bits <= 16 else np.uint32
    row_weights = row_taps.weights.astype(sum_type)
    column_weights = column_taps.weights.astype(sum_type)

    rows = image.reshape(input_height, -1)[row_taps.indices]  # (R, h, W*C)
    if input_width == width:
        sums = _blend_rows(rows, row_weights)
    elif 2 * column_taps.indices.size < rows.shape[-1]:
        # The taps leave out most of the columns, so those are spared all arithmetic. That takes a
        # quarter off a resize from 480x640 to 84x84.
        tapped = _blend_rows(_under_taps(rows, column_taps), row_weights)
        sums = _blend_columns(tapped, column_weights)
    else:
        # Picking values costs more than blending them, and this order picks half as many. That
        # takes a fifth off a resize from 480x640 to 224x224.
        tapped = _under_taps(_blend_rows(rows, row_weights), column_taps)
        sums = _blend_columns(tapped, column_weights)

    # Divide by the full weight of both axes, and round to the nearest level.
    sums += 2**weight_bits // 2
    sums >>= weight_bits
    return sums.astype(np.uint8).reshape(height, width, channels)


def _middle_columns(image: Array, step: int) -> Array:
    """Return the middle one of every `step` columns, which is odd, as (H, w, C).

    That is where the centres fall, as from 640 to 128, so there is nothing to blend.
    """
    spaced = image[:, step // 2 :: step]
    columns = np.empty(spaced.shape, np.uint8)
    # Copied all at once, NumPy's innermost loop would run over only the C values of one pixel.
    for channel in range(image.shape[2]):
        columns[..., channel] = spaced[..., channel]
    return columns


def _under_taps(rows: Array, column_taps: _Taps) -> Array:
    """Pick the (..., K, w*C) values that lie under the K taps in (..., W*C) rows."""
    # The indices are all in range, so any mode will do.
    tapped: Array = rows.take(column_taps.indices, axis=-1, mode="wrap")
    return tapped


def _blend_rows(rows: Array, weights: Array) -> Array:
    """Sum (R, h, ...) uint8 rows with their (R, h) weights, to (h, ...) of the weights' type."""
    sums: Array = np.einsum("rh...,rh->h...", rows.astype(weights.dtype), weights)
    return sums


def _blend_columns(tapped: Array, weights: Array) -> Array:
    """Sum (h, K, w*C) values with their (K, w*C) weights, to (h, w*C)."""
    sums: Array = np.einsum("hkv,kv->hv", tapped, weights)
    return sums


@lru_cache(maxsize=32)
def _taps(input_size: int, output_size: int, channels: int) -> _Taps:
    """Return the taps along an axis on which each pixel has `channels` values side by side."""
    # The centre of each output pixel, on a scale where input pixel i has its centre at i.
    centres = (np.arange(output_size) + 0.5) * input_size / output_size - 0.5
    centres = np.clip(centres, 0, input_size - 1)
    before = centres.astype(np.intp)
    after = np.minimum(before + 1, input_size - 1)
    weight_after = np.rint((centres - before) * _FULL_WEIGHT).astype(np.int32)
    weight_before = _FULL_WEIGHT - weight_after

    if weight_after.any():
        pixels = np.array([before, after])
        weights = np.array([weight_before, weight_after])
    else:
        pixels = np.array([before])
        weights = np.array([weight_before])

    # Dividing out a common power of two changes no result.
    divisor = int(np.gcd.reduce(weights, axis=None))
    weights //= divisor
    bits = (_FULL_WEIGHT // divisor).bit_length() - 1

    indices = pixels[..., None] * channels + np.arange(channels)  # (taps, output_size, channels)
    return _Taps(
        indices=indices.reshape(len(pixels), -1),
        weights=weights.repeat(channels, axis=1),
        bits=bits,
    )
