"""A scripted arm of two links, which grasps the red or the blue block on a table.

It is seen from above. A point is a complex number in metres, with the shoulder at 0, the real axis
to the right and the imaginary one away from the robot. A pose is the (3,) values of `JOINTS`.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from demoprep.base.arrays import Array
from demoprep.data.declared import Declaration, Robot, SourceField
from demoprep.data.origin import UNKNOWN
from demoprep.data.trajectory import Trajectory, history_of

FPS = 15
JOINTS = ("shoulder", "elbow", "gripper")
"""Two angles in radians, and the opening from 0 to 1."""

_ROBOT = Robot(
    robot_type="synthetic_arm",
    fields=dict.fromkeys(["controls/vector", "obs/state"], SourceField(names=JOINTS)),
)
_ORIGIN = replace(UNKNOWN, declared=Declaration(robot=_ROBOT, is_raw_by_default=True))

_LINK = 0.3
_HOME = np.array([0.3, 2.5, 1.0])
_GRASPING = 0.45  # The opening at which the fingers touch a block.
_FOLLOWING = 0.6  # The share of the way to its target that a joint goes in one step.
_IDLE_STEPS = (5, 10)
_REACHING_STEPS = (22, 30)
_CLOSING_STEPS = 6

_BLOCK_RADIUS = 0.035
_BLOCK_COLOURS = {"red": (210, 50, 40), "blue": (40, 90, 210)}
_TABLE_COLOUR = (215, 200, 170)
_ARM_COLOUR = (120, 125, 130)
_FINGER_COLOUR = (30, 30, 35)


@dataclass(frozen=True)
class _Capsule:
    """All that is within `radius` of the line from `start` to `end`."""

    start: complex
    end: complex
    radius: float
    colour: tuple[int, int, int]

    def covers(self, points: Array) -> Array:
        line = self.end - self.start
        along = np.clip(((points - self.start) / line).real, 0, 1) if line else 0
        is_covered: Array = np.abs(points - self.start - along * line) < self.radius
        return is_covered


def demonstrations(episodes: int, seed: int) -> Iterator[Trajectory]:
    """Yield episodes that ask for each block in turn."""
    colours = list(_BLOCK_COLOURS)
    for number, episode_seed in enumerate(np.random.SeedSequence(seed).spawn(episodes)):
        rng = np.random.default_rng(episode_seed)
        run = _demonstration(f"episode_{number:06d}", colours[number % len(colours)], rng)
        history_of(run).origin = _ORIGIN
        yield run


def _demonstration(name: str, wanted: str, rng: np.random.Generator) -> Trajectory:
    # One block lies to the right of the robot, and one to the left.
    bearings = rng.permutation([rng.uniform(0.7, 1.2), rng.uniform(1.9, 2.4)])
    places = rng.uniform(0.38, 0.52, 2) * np.exp(1j * bearings)
    blocks = dict(zip(_BLOCK_COLOURS, places, strict=True))

    targets = _targets(blocks[wanted], rng)
    poses = [_HOME]
    for target in targets[:-1]:
        poses.append(poses[-1] + _FOLLOWING * (target - poses[-1]))
    views = [_views(pose, blocks) for pose in poses]
    return Trajectory(
        name,
        targets.astype(np.float32),
        frames={camera: np.stack([view[camera] for view in views]) for camera in views[0]},
        observations={"state": np.array(poses, np.float32)},
        fps=FPS,
        text=f"grasp the {wanted} block",
    )


def _targets(block: complex, rng: np.random.Generator) -> Array:
    """Return the (T, 3) poses that the arm is told to take: it waits, reaches, closes and waits."""
    elbow = 2 * np.arccos(abs(block) / (2 * _LINK))
    shoulder = np.angle(block) - elbow / 2
    around = np.array([shoulder, elbow, 1.0])
    closed = np.array([shoulder, elbow, _GRASPING])
    moves = [
        _move(_HOME, _HOME, rng.integers(*_IDLE_STEPS)),
        _move(_HOME, around, rng.integers(*_REACHING_STEPS)),
        _move(around, closed, _CLOSING_STEPS),
        _move(closed, closed, rng.integers(*_IDLE_STEPS)),
    ]
    return np.concatenate(moves)


def _move(start: Array, end: Array, steps: int | np.integer) -> Array:
    """Return the (steps, 3) poses of a move that begins and ends gently."""
    progress = (1 - np.cos(np.linspace(0, np.pi, steps))) / 2
    poses: Array = start + np.outer(progress, end - start)
    return poses


def _views(pose: Array, blocks: dict[str, complex]) -> dict[str, Array]:
    """Return each camera's (H, W, 3) uint8 frame. The wrist's turns with the hand."""
    shoulder_angle, elbow_angle, opening = pose
    elbow = _LINK * np.exp(1j * shoulder_angle)
    ahead = np.exp(1j * (shoulder_angle + elbow_angle))
    grasp = elbow + _LINK * ahead
    wrist = grasp - 0.06 * ahead
    aside = 0.1 * opening * ahead * 1j

    shapes = [_Capsule(at, at, _BLOCK_RADIUS, _BLOCK_COLOURS[name]) for name, at in blocks.items()]
    shapes += [
        _Capsule(0, elbow, 0.035, _ARM_COLOUR),
        _Capsule(elbow, wrist, 0.022, _ARM_COLOUR),
        _Capsule(wrist - aside, wrist + aside, 0.012, _FINGER_COLOUR),
        _Capsule(wrist - aside, grasp - aside, 0.012, _FINGER_COLOUR),
        _Capsule(wrist + aside, grasp + aside, 0.012, _FINGER_COLOUR),
    ]
    return {
        "images.top": _drawn(shapes, 0.3j + _pixels(height=64, width=96, metres_wide=1.2)),
        "images.wrist": _drawn(shapes, grasp + (0.12j + _pixels(64, 64, 0.45)) * ahead / 1j),
    }


def _pixels(height: int, width: int, metres_wide: float) -> Array:
    """Return the (H, W) points that a camera over 0 sees."""
    rows, columns = np.indices((height, width)) + 0.5
    points: Array = (columns - width / 2 + 1j * (height / 2 - rows)) * metres_wide / width
    return points


def _drawn(shapes: list[_Capsule], points: Array) -> Array:
    frame = np.full((*points.shape, 3), _TABLE_COLOUR, np.uint8)
    for shape in shapes:
        frame[shape.covers(points)] = shape.colour
    return frame
