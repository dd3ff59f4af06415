"""The settings of [images] resize a frame and make it gray."""

import cv2
import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st

import demoprep
from demoprep import Recipe, Trajectory
from demoprep.shaping.images import shape_image


@given(*[st.integers(1, 140)] * 4)
@example(45, 80, 16, 16)  # one axis falls on whole pixels, as in VPT's 640 to 128
@example(9, 15, 3, 5)
def test_resizing_is_within_one_level_of_opencv(height, width, new_height, new_width):
    image = np.random.default_rng(height).integers(256, size=(height, width, 3), dtype=np.uint8)
    resized = shape_image(image, Recipe(images={"size": [new_height, new_width]}).images)
    expected = cv2.resize(image, (new_width, new_height), interpolation=cv2.INTER_LINEAR)
    assert np.abs(resized.astype(int) - expected).max() <= 1


def blend_matrix(size, new_size):
    """Each output pixel's weights, in 2048ths, as the first release rounded them."""
    weights = np.zeros((new_size, size), np.int64)
    for pixel in range(new_size):
        centre = min(max((pixel + 0.5) * size / new_size - 0.5, 0), size - 1)
        before = int(centre)
        weight_after = round((centre - before) * 2048)
        weights[pixel, before] += 2048 - weight_after
        weights[pixel, min(before + 1, size - 1)] += weight_after
    return weights


@given(*[st.integers(1, 70)] * 4, st.sampled_from([1, 3]))
@example(360, 640, 128, 128, 3)
@example(360, 640, 64, 64, 3)
@example(480, 640, 224, 224, 3)  # the taps read most columns, with weights of 22 bits
@example(480, 640, 84, 84, 3)  # and few columns
@example(30, 8, 14, 8, 3)  # only the height changes
@example(9, 15, 3, 5, 3)  # nothing is blended
@example(17, 17, 8, 8, 3)  # the weights take all that 16 bits can hold
@example(17, 33, 8, 16, 3)  # and one bit more
def test_resizing_gives_exactly_the_released_pixels(height, width, new_height, new_width, channels):
    image = np.random.default_rng(width).integers(256, size=(height, width, channels), dtype="u1")
    image[: height // 3] = 255  # The largest sums must not overflow.
    planes = image.transpose(2, 0, 1)
    sums = blend_matrix(height, new_height) @ planes @ blend_matrix(width, new_width).T
    expected = (sums.transpose(1, 2, 0) + 2**21) // 2**22

    resized = shape_image(image, Recipe(images={"size": [new_height, new_width]}).images)
    np.testing.assert_array_equal(resized, expected)
    assert resized.dtype == np.uint8


def test_gray_stacks_keep_their_channel_axis(out):
    frames = np.random.default_rng(0).integers(256, size=(6, 5, 7, 3), dtype=np.uint8)
    recipe = Recipe(images={"gray": True})
    demoprep.convert(Trajectory("t", [0] * 5, [0] * 5, frames), out, recipe)
    gray = frames @ [0.299, 0.587, 0.114]
    for stack in (1, 2, 3, 4):
        pov = demoprep.open(out, frame_stack=stack)[4].obs["pov"]
        assert pov.shape == (1, stack, 5, 7, 1)
        assert np.abs(pov[0, ..., 0] - gray[5 - stack : 5]).max() <= 0.5001
