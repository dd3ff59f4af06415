"""The rules of the synthetic world. Its actions are those of MineRL's Treechop.

Lengths are in blocks and angles in degrees. A position is (east, north) from the middle of the
clearing. A yaw of 0 faces north and 90 faces east, and a positive pitch looks down.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from demoprep.base.arrays import Array
from demoprep.data.minecraft import HELD_BUTTONS
from demoprep.data.names import CAMERA

LOGS_TO_WIN = 8
TIME_LIMIT_TICKS = 600
CHOP_TICKS = 8
"""A tree falls when it has been hit on this many ticks in a row."""
JUMP_TICKS = 6
TRUNK_RADIUS = 0.4

_TREE_COUNT = 14
_EDGE = 11.0  # the clearing is a square that reaches this far from its middle
_MIN_TREE_SPACING = 2.5  # leaves room to walk between any two trunks
_MIN_PLANTING_DISTANCE = 4  # from the player, so that a new tree is never in reach at once

_REACH = 2.2
_AIM_DEGREES = 22  # a trunk can be hit up to this far to the left or right
_MAX_PITCH = 30  # keeps the horizon in view
_WALKING_SPEED = 0.2  # blocks a tick
_SNEAKING_FACTOR = 0.3
_SPRINTING_FACTOR = 1.3
_COLLISION_DISTANCE = 2 * TRUNK_RADIUS  # the player is as wide as a trunk


class World:
    """A clearing with trees. Holding attack on a trunk in reach fells it, for a reward of 1.

    A felled tree is planted again elsewhere, so the number of trees never changes.

    Attributes:
        position: (2,) Where the player stands.
        trees: (trees, 2) Where the trunks stand. A tree's number is its row.
        target: The tree that was hit on the last tick, if there is one.
        hits: On how many ticks in a row the target has been hit.
        jump_ticks_left: How long the player stays in the air. It is 0 on the ground.
    """

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng = rng
        self.tick = 0
        self.logs = 0
        self.position = np.zeros(2)
        self.yaw = float(rng.uniform(0, 360))
        self.pitch = 0.0
        self.jump_ticks_left = 0
        self.target: int | None = None
        self.hits = 0

        # Trees that are not planted yet wait outside the clearing, where they crowd no other.
        self.trees = np.full((_TREE_COUNT, 2), 2 * _EDGE)
        for tree in range(_TREE_COUNT):
            self._plant(tree)

    @property
    def is_won(self) -> bool:
        return self.logs >= LOGS_TO_WIN

    @property
    def is_timed_out(self) -> bool:
        return self.tick >= TIME_LIMIT_TICKS and not self.is_won

    def step(self, action: Mapping[str, Any]) -> float:
        """Play one tick, and return its reward. A field that the action lacks is at rest."""
        buttons = {name: int(action.get(name, 0)) for name in HELD_BUTTONS}
        pitch_change, yaw_change = action.get(CAMERA, (0, 0))
        self._turn(float(pitch_change), float(yaw_change))
        self._jump(buttons)
        self._walk(buttons)
        self.tick += 1
        return self._chop(is_attacking=bool(action.get("attack", 0)))

    def distances_and_bearings(self) -> tuple[Array, Array]:
        """Locate every tree as the player sees it, in two arrays of shape (trees,).

        A bearing is the angle to the right of straight ahead, from -180 to 180.
        """
        east, north = (self.trees - self.position).T
        distances = np.hypot(east, north)
        compass_angles = np.degrees(np.arctan2(east, north))
        bearings = (compass_angles - self.yaw + 180) % 360 - 180
        return distances, bearings

    def tree_in_reach(self) -> int | None:
        """Return the tree that an attack would hit now, if there is one."""
        distances, bearings = self.distances_and_bearings()
        is_aimed_at = np.abs(bearings) < _AIM_DEGREES
        aimed_distances = np.where(is_aimed_at, distances, np.inf)
        if aimed_distances.min() < _REACH:
            return int(aimed_distances.argmin())
        return None

    def _turn(self, pitch_change: float, yaw_change: float) -> None:
        self.pitch = min(max(self.pitch + pitch_change, -_MAX_PITCH), _MAX_PITCH)
        self.yaw = (self.yaw + yaw_change) % 360

    def _jump(self, buttons: Mapping[str, int]) -> None:
        if self.jump_ticks_left:
            self.jump_ticks_left -= 1
        elif buttons["jump"]:
            self.jump_ticks_left = JUMP_TICKS

    def _walk(self, buttons: Mapping[str, int]) -> None:
        # Each of these is -1, 0 or 1, because opposite buttons cancel.
        ahead = buttons["forward"] - buttons["back"]
        rightward = buttons["right"] - buttons["left"]

        sine = math.sin(math.radians(self.yaw))
        cosine = math.cos(math.radians(self.yaw))
        east = ahead * sine + rightward * cosine
        north = ahead * cosine - rightward * sine

        movement = np.array([east, north]) * _speed(buttons)
        destination = np.clip(self.position + movement, -_EDGE, _EDGE)
        self.position = self._pushed_out_of_trunk(destination)

    def _pushed_out_of_trunk(self, position: Array) -> Array:
        """Move a position straight away from a trunk that it touches.

        So a player who walks into a tree slides around it, and does not get stuck.
        """
        offsets = position - self.trees  # (trees, 2)
        distances = _lengths(offsets)
        nearest = distances.argmin()
        if distances[nearest] >= _COLLISION_DISTANCE:
            return position
        distance = max(distances[nearest], 1e-6)  # never divide by zero
        push: Array = offsets[nearest] * (_COLLISION_DISTANCE / distance - 1)
        return position + push

    def _chop(self, is_attacking: bool) -> float:
        """Hit the tree in reach, and return the reward. Progress is lost at the first miss."""
        target = self.tree_in_reach() if is_attacking else None
        if target != self.target:
            self.target = target
            self.hits = 0
        if target is None:
            return 0.0

        self.hits += 1
        if self.hits < CHOP_TICKS:
            return 0.0

        self._plant(target)
        self.logs += 1
        self.target = None
        self.hits = 0
        return 1.0

    def _plant(self, tree: int) -> None:
        """Move a tree to a random position that is clear of the trees and of the player."""
        while True:
            position = self._rng.uniform(-_EDGE, _EDGE, size=2)
            is_clear_of_trees = _lengths(self.trees - position).min() > _MIN_TREE_SPACING
            is_clear_of_player = _lengths(position - self.position) > _MIN_PLANTING_DISTANCE
            if is_clear_of_trees and is_clear_of_player:
                self.trees[tree] = position
                return


def _speed(buttons: Mapping[str, int]) -> float:
    if buttons["sneak"]:
        return _WALKING_SPEED * _SNEAKING_FACTOR
    if buttons["sprint"]:
        return _WALKING_SPEED * _SPRINTING_FACTOR
    return _WALKING_SPEED


def _lengths(offsets: Array) -> Array:
    """Measure offsets of shape (..., 2). The result has the shape (...)."""
    lengths: Array = np.hypot(offsets[..., 0], offsets[..., 1])
    return lengths
