"""The scripted player, whose play is the synthetic world's demonstrations.

It acts only on trees that are in the picture, so that a policy can learn its play from the frames.
"""

import math
from typing import Any

import numpy as np

from demoprep.data.minecraft import HELD_BUTTONS
from demoprep.data.names import CAMERA
from demoprep.synthetic.world import World

_SIGHT_DEGREES = 38  # to either side, which is a little less than a frame shows
_SIGHT_BLOCKS = 15
_HEADING_TOLERANCE_DEGREES = 13  # it walks on while a tree is this close to straight ahead
_JUMPING_DISTANCE_BLOCKS = 7  # it jumps on its way to a tree that is farther than this
_SEARCHING_DEGREES_PER_TICK = 8.0
_AIMING_DEGREES_PER_TICK = 6.0


def scripted_action(world: World) -> dict[str, Any]:
    """Chop what is in reach, else walk to the nearest tree in view, else look around.

    The action has every held button as 0 or 1, and `camera` as float32 (pitch, yaw) in degrees.
    """
    distances, bearings = world.distances_and_bearings()
    is_in_view = np.abs(bearings) < _SIGHT_DEGREES
    visible_distances = np.where(is_in_view, distances, np.inf)
    nearest = visible_distances.argmin()
    distance = visible_distances[nearest]
    bearing = bearings[nearest]

    action: dict[str, Any] = dict.fromkeys(HELD_BUTTONS, 0)
    yaw_change = 0.0
    if world.tree_in_reach() is not None:
        action["attack"] = 1
    elif distance > _SIGHT_BLOCKS:
        yaw_change = _SEARCHING_DEGREES_PER_TICK
    elif abs(bearing) > _HEADING_TOLERANCE_DEGREES:
        yaw_change = math.copysign(_AIMING_DEGREES_PER_TICK, bearing)
    else:
        action["forward"] = 1
        if distance > _JUMPING_DISTANCE_BLOCKS:
            action["jump"] = 1
    action[CAMERA] = np.array([0, yaw_change], np.float32)
    return action
