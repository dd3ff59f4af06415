"""Says which field each array of a Minari episode becomes, judging by the dataset's spaces.

A `Dict` or `Tuple` space is a tree, and Minari stores an episode's values as the same tree. Each
*leaf* becomes one field, named by its keys:

    Dict(arm=Tuple(Box, Discrete), goal=Box)    arm.0, arm.1, goal
    Tuple(Box, Discrete)                        state.0, state.1, or action.0, action.1
    Box                                         state or pov, or the action vector

Some names have a meaning in demoprep, such as `camera` and `id`. An action that has such a key but
not the space that goes with it is named `action.camera`, and so means nothing special.
"""

from collections import Counter, OrderedDict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from demoprep.base.frames import FrameShape
from demoprep.data.bare import SMALLEST_IMAGE_SIDE, STATE, as_frame_shape
from demoprep.data.conventions import canonical_name, convention
from demoprep.data.names import ACTION_ID, CAMERA, CAMERA_PARTS, DEFAULT_CAMERA, VECTOR
from demoprep.errors import TrajectoryError, listing
from demoprep.sources.minari.files import ACTIONS, OBSERVATIONS

Keys = tuple[str | int, ...]
"""The way from the root of a tree to one of its members."""

_ACTION = "action"
_HALF_TURN = 180  # MineRL's camera can turn by this many degrees either way.
_UNDECLARED: spaces.Space[Any] = spaces.Space()


@dataclass(frozen=True)
class Leaf:
    """One array of an episode: the name of its field, its place in the tree, and its space."""

    name: str
    keys: Keys
    space: spaces.Space[Any]

    def path(self, root: str) -> str:
        """Return the array's path in an episode, where the whole tree has the path `root`."""
        return "/".join([root, *map(str, self.keys)])


class Layout:
    """The fields of a dataset's episodes.

    Attributes:
        cameras: The observations that become frames, by name.
        frame_shapes: The shape of their frames, by name.
        observations: The other observations.
        actions: The actions.
    """

    def __init__(
        self,
        observation_space: spaces.Space[Any],
        action_space: spaces.Space[Any],
        cameras: Collection[str] = (),
    ) -> None:
        """`cameras` are those that an export has named. Any other dataset has at most `pov`."""
        observed = observation_leaves(observation_space, cameras)
        self.frame_shapes = {
            leaf.name: shape
            for leaf in observed
            if leaf.name in (DEFAULT_CAMERA, *cameras) and (shape := _frame_shape(leaf.space))
        }
        self.cameras = {leaf.name: leaf for leaf in observed if leaf.name in self.frame_shapes}
        self.observations = [leaf for leaf in observed if leaf.name not in self.frame_shapes]
        self.actions = action_leaves(action_space)
        check_unique(leaf.name for leaf in observed)
        check_unique(leaf.name for leaf in self.actions)

    def leaves_below(self, root: str, paths: Iterable[str]) -> list[Leaf]:
        """Return the observations or actions, with a leaf for each such path that is undeclared."""
        leaves = list({OBSERVATIONS: self.observations, ACTIONS: self.actions}[root])
        declared_paths = {leaf.path(root) for leaf in leaves}
        for path in paths:
            first, *rest = path.split("/")
            if first == root and path not in declared_paths:
                keys = tuple(int(key) if key.isdecimal() else key for key in rest)
                name = (
                    _array_name(keys) if root == OBSERVATIONS else _action_name(keys, _UNDECLARED)
                )
                leaves.append(Leaf(name, keys, _UNDECLARED))
        check_unique(leaf.name for leaf in leaves)
        return leaves

    def notes(self) -> list[str]:
        """Return what a user may not expect of the fields."""
        notes = [
            f"the image {_name(leaf.keys, root=STATE)!r} becomes the frames, {leaf.name!r}"
            for leaf in self.cameras.values()
            if leaf.keys not in ((), (leaf.name,))
        ]
        pictures = [leaf.name for leaf in self.observations if _may_hold_pictures(leaf.space)]
        if pictures:
            notes.append(
                f"{listing(pictures)} will be stored as plain arrays, which are not resized or "
                "stacked; the frames are one image of shape (H, W), (H, W, 1) or (H, W, 3)"
            )
        for leaf in self.actions:
            if leaf.keys and leaf.name != (key := _name(leaf.keys, root=_ACTION)):
                notes.append(
                    f"the action {key!r} becomes the control {leaf.name!r}, because in demoprep "
                    "its name means something else"
                )
        return notes


def observation_leaves(space: spaces.Space[Any], cameras: Collection[str] = ()) -> list[Leaf]:
    """Return the fields of an observation space. If no `cameras` are named, one image is `pov`."""
    members = dict(_leaves(space))
    images = [keys for keys, member in members.items() if _frame_shape(member)]
    if cameras:
        images = [keys for keys in images if keys == (DEFAULT_CAMERA,)]
    image = min(images, key=lambda keys: keys != (DEFAULT_CAMERA,), default=None)
    return [
        Leaf(DEFAULT_CAMERA if keys == image else _array_name(keys), keys, member)
        for keys, member in members.items()
    ]


def action_leaves(space: spaces.Space[Any]) -> list[Leaf]:
    """Return the fields of an action space."""
    members = dict(_leaves(space))
    return [
        Leaf(_action_name(keys, member, is_alone=len(members) == 1), keys, member)
        for keys, member in members.items()
    ]


def needs_axis(action: Leaf) -> bool:
    """Return whether an action of one number is (T, 1), lest it be an id, and -1 be no label."""
    return action.name == VECTOR or _may_be_negative(action.space)


def choice_count(space: spaces.Space[Any]) -> int:
    """Return one more than the highest value, if a space is one integer from 0 up. Otherwise 0."""
    if _may_be_negative(space):
        return 0
    if isinstance(space, spaces.Discrete):
        return int(space.start) + int(space.n)
    if isinstance(space, spaces.Box) and not space.shape and space.low.dtype.kind in "biu":
        return int(space.high) + 1
    return 0


def is_button(space: spaces.Space[Any]) -> bool:
    """Return whether a space is one integer that is 0 or 1."""
    return choice_count(space) in (1, 2)


def check_unique(names: Iterable[str]) -> None:
    """Refuse arrays whose keys differ, but give one name."""
    for name, uses in Counter(names).items():
        if uses > 1:
            raise TrajectoryError(
                f"{uses} of its arrays would be the field {name!r}; rename one of them"
            )


def with_member(
    space: spaces.Space[Any], keys: Keys, member: spaces.Space[Any]
) -> spaces.Space[Any]:
    """Return a copy of the space that has `member` in the place that `keys` lead to."""
    if not keys:
        return member
    members = _members(space)
    members[keys[0]] = with_member(members[keys[0]], keys[1:], member)
    if isinstance(space, spaces.Dict):
        # Gymnasium would sort a plain dict, and the order decides how an observation is flattened.
        return spaces.Dict(OrderedDict((key, members[key]) for key in space.spaces))
    return spaces.Tuple(members.values())


def _members(space: spaces.Space[Any]) -> dict[str | int, spaces.Space[Any]]:
    """Return the members of a `Tuple` by position, or those of a `Dict` in alphabetical order."""
    if isinstance(space, spaces.Tuple):
        return dict(enumerate(space.spaces))
    assert isinstance(space, spaces.Dict)
    return {key: space[key] for key in sorted(space.spaces)}


def _leaves(space: spaces.Space[Any], keys: Keys = ()) -> Iterator[tuple[Keys, spaces.Space[Any]]]:
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        yield keys, space
        return
    for key, member in _members(space).items():
        yield from _leaves(member, (*keys, key))


def _name(keys: Keys, *, root: str) -> str:
    """Join the keys with dots. A name that would be empty, or begin with a number, gets `root`."""
    if not keys or isinstance(keys[0], int):
        keys = (root, *keys)
    return canonical_name(".".join(map(str, keys)))


def _array_name(keys: Keys) -> str:
    """Name an observation that does not become the frames. Only those may be called `pov`."""
    name = _name(keys, root=STATE)
    return f"{name}_array" if name == DEFAULT_CAMERA else name


def _action_name(keys: Keys, space: spaces.Space[Any], *, is_alone: bool = False) -> str:
    if not keys and not isinstance(space, spaces.Text):
        is_id = isinstance(space, spaces.Discrete) and not _may_be_negative(space)
        return ACTION_ID if is_id else VECTOR
    name = _name(keys, root=_ACTION)
    return f"{_ACTION}.{name}" if _would_mislead(name, space, is_alone=is_alone) else name


def _would_mislead(name: str, space: spaces.Space[Any], *, is_alone: bool) -> bool:
    """Return whether demoprep gives this name a meaning that the space does not bear out."""
    if convention(name).is_button:
        return not is_button(space)
    if name == CAMERA:
        return not _is_camera(space)
    if name in CAMERA_PARTS:
        return is_button(space)  # A combination of buttons has the camera's axes by these names.
    if name == ACTION_ID:
        return not (is_alone and choice_count(space))
    if name == VECTOR:
        return not (is_alone and space.shape)
    return False


def _is_camera(space: spaces.Space[Any]) -> bool:
    """Return whether a space holds MineRL's turns: two float32 angles in degrees."""
    if not isinstance(space, spaces.Box) or space.shape != (2,) or space.dtype != np.float32:
        return False
    return bool(space.low.max() <= -_HALF_TURN and space.high.min() >= _HALF_TURN)


def _may_be_negative(space: spaces.Space[Any]) -> bool:
    """Return whether a space holds integers, of which some are below zero."""
    if isinstance(space, spaces.Box):
        return bool(space.low.dtype.kind == "i" and (space.low < 0).any())
    return isinstance(space, spaces.Discrete) and bool(space.start < 0)


def _frame_shape(space: spaces.Space[Any]) -> FrameShape | None:
    """Return the (height, width, channels) of an image's space, and None for any other."""
    if not isinstance(space, spaces.Box):
        return None
    return as_frame_shape(space.shape, space.low.dtype)


def _may_hold_pictures(space: spaces.Space[Any]) -> bool:
    """Return whether a space is of bytes from 0 to 255, with two axes as long as an image's."""
    if not isinstance(space, spaces.Box) or space.dtype != np.uint8:
        return False
    long_sides = [side for side in space.shape if side >= SMALLEST_IMAGE_SIDE]
    return len(long_sides) >= 2 and bool((space.high == 255).all())
