"""Draws the player's view of the synthetic world, as MineRL's 64x64 RGB frames.

The camera is a pinhole. A thing's depth is its distance along the direction that the player faces,
and at that depth one block covers `_FOCAL_PIXELS / depth` pixels. Rows count downward:

    row    = horizon_row + (eye_height - height) * pixels_per_block
    column = FRAME_SIDE / 2 + blocks_to_the_right * pixels_per_block

Looking up or down only moves the horizon. Trees are flat rectangles that face the player.
"""

import math
from typing import NamedTuple

import numpy as np

from demoprep.base.arrays import Array
from demoprep.synthetic.world import CHOP_TICKS, JUMP_TICKS, TRUNK_RADIUS, World

FRAME_SIDE = 64
_FOCAL_PIXELS = 36.0  # makes the view 83 degrees wide
_PIXEL_CENTRES = np.arange(FRAME_SIDE) + 0.5

# These lengths are in blocks.
_EYE_HEIGHT = 1.6
_JUMP_HEIGHT = 0.5
_MIN_DEPTH = 0.3  # a tree at less depth is beside or behind the player, and is not drawn
_GRASS_TILE_SIDE = 2
_CRACK_CENTRE_HEIGHT = 1.3
_CRACK_MAX_HALF_HEIGHT = 0.7

_SKY = np.array([112, 166, 248])
_GRASS_SHADES = np.array([[96, 158, 62], [86, 146, 56]])
_BARK = np.array([104, 72, 40])
_CRACKED_WOOD = np.array([236, 208, 150])
_LEAVES = np.array([34, 96, 38])
_CROSSHAIR_GRAY = 235

# Colours fade into haze with depth, which shows how far away a thing is. The share of haze is
# depth / HAZE_DEPTH, up to a limit that keeps far things visible.
_HAZE = np.array([196, 218, 246])
_TREE_HAZE_DEPTH = 30
_TREE_MAX_HAZE = 0.8
_GROUND_HAZE_DEPTH = 40
_GROUND_MAX_HAZE = 0.7
_SKY_HAZE_ROWS = 24  # the sky clears over this many rows above the horizon


class _TreePart(NamedTuple):
    """An upright rectangle that is centred on a trunk, in blocks, with its RGB colour."""

    half_width: float
    bottom: float
    top: float
    colour: Array


_TRUNK = _TreePart(half_width=TRUNK_RADIUS, bottom=0.0, top=3.0, colour=_BARK)
_CROWN = _TreePart(half_width=1.2, bottom=3.0, top=4.8, colour=_LEAVES)


def render(world: World) -> Array:
    """Draw what the player sees now, as a (64, 64, 3) uint8 frame."""
    horizon_row = FRAME_SIDE / 2 - _FOCAL_PIXELS * math.tan(math.radians(world.pitch))
    # A jump follows half a sine wave.
    lift = _JUMP_HEIGHT * math.sin(math.pi * world.jump_ticks_left / JUMP_TICKS)
    eye_height = _EYE_HEIGHT + lift

    image = np.empty((FRAME_SIDE, FRAME_SIDE, 3), np.uint8)
    below_horizon = _PIXEL_CENTRES - horizon_row  # (rows,), in pixels
    sky_rows = np.count_nonzero(below_horizon <= 0)
    clearness = np.minimum(-below_horizon[:sky_rows] / _SKY_HAZE_ROWS, 1)
    image[:sky_rows] = _blend(_HAZE, _SKY, share=clearness[:, None, None]).astype(np.uint8)
    image[sky_rows:] = _ground(world, eye_height, below_horizon[sky_rows:])
    _draw_trees(image, world, horizon_row=horizon_row, eye_height=eye_height)
    _draw_crosshair(image)
    return image


def _ground(world: World, eye_height: float, below_horizon: Array) -> Array:
    """Return the (rows, columns, 3) uint8 lawn in rows that are this far below the horizon."""
    # These two solve the module's equations for a height of 0.
    safe_divisor = np.maximum(below_horizon[:, None], 0.01)
    depth = eye_height * _FOCAL_PIXELS / safe_divisor  # (rows, 1)
    rightward = depth * (_PIXEL_CENTRES - FRAME_SIDE / 2) / _FOCAL_PIXELS  # (rows, columns)

    sine = math.sin(math.radians(world.yaw))
    cosine = math.cos(math.radians(world.yaw))
    player_east, player_north = world.position
    east = player_east + depth * sine + rightward * cosine
    north = player_north + depth * cosine - rightward * sine
    tile_sum = np.floor(east / _GRASS_TILE_SIDE) + np.floor(north / _GRASS_TILE_SIDE)

    # A row has one depth, so only its two shades need blending.
    haze = np.minimum(depth / _GROUND_HAZE_DEPTH, _GROUND_MAX_HAZE)
    shades = _blend(_GRASS_SHADES, _HAZE, share=haze[..., None]).astype(np.uint8)  # (rows, 2, 3)
    first_shade = 2 * np.arange(len(shades))[:, None]
    lawn: Array = shades.reshape(-1, 3).take(first_shade + (tile_sum.astype(int) & 1), axis=0)
    return lawn


def _draw_trees(image: Array, world: World, *, horizon_row: float, eye_height: float) -> None:
    distances, bearings = world.distances_and_bearings()
    depths = distances * np.cos(np.radians(bearings))
    # The farthest tree comes first, so that nearer ones cover it.
    for tree in np.argsort(-depths).tolist():
        depth = depths.item(tree)
        if depth <= _MIN_DEPTH:
            break
        pixels_per_block = _FOCAL_PIXELS / depth
        centre_column = FRAME_SIDE / 2 + _FOCAL_PIXELS * math.tan(math.radians(bearings[tree]))
        haze = min(depth / _TREE_HAZE_DEPTH, _TREE_MAX_HAZE)
        cracks = [_crack(world.hits)] if tree == world.target else []
        for part in [_TRUNK, _CROWN, *cracks]:
            top_row = horizon_row + (eye_height - part.top) * pixels_per_block
            bottom_row = horizon_row + (eye_height - part.bottom) * pixels_per_block
            half_width = part.half_width * pixels_per_block
            rows = _pixels_between(top_row, bottom_row)
            columns = _pixels_between(centre_column - half_width, centre_column + half_width)
            if (patch := image[rows, columns]).size:
                patch[:] = _blend(part.colour, _HAZE, share=haze).astype(np.uint8)


def _crack(hits: int) -> _TreePart:
    """Return the pale patch on a trunk that is being chopped. It grows with every hit."""
    half_height = _CRACK_MAX_HALF_HEIGHT * hits / CHOP_TICKS
    return _TreePart(
        half_width=0.8 * TRUNK_RADIUS,  # bark shows on both sides
        bottom=_CRACK_CENTRE_HEIGHT - half_height,
        top=_CRACK_CENTRE_HEIGHT + half_height,
        colour=_CRACKED_WOOD,
    )


def _draw_crosshair(image: Array) -> None:
    centre = FRAME_SIDE // 2
    thickness = slice(centre - 1, centre + 1)
    length = slice(centre - 3, centre + 3)
    image[thickness, length] = _CROSSHAIR_GRAY
    image[length, thickness] = _CROSSHAIR_GRAY


def _pixels_between(start: float, stop: float) -> slice:
    # A negative bound would count from the far edge of the image.
    return slice(max(round(start), 0), max(round(stop), 0))


def _blend(colour: Array, other: Array, *, share: float | Array) -> Array:
    """Mix a share of the other colour, from 0 to 1, into a colour."""
    blended: Array = colour + share * (other - colour)
    return blended
