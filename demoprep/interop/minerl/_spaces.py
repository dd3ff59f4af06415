"""Builds a pipeline's `action_space` and `observation_space` from the values of one step.

They are Gymnasium spaces, with the additions of MineRL's own that programs use.
"""

from typing import Any

import numpy as np

from demoprep.base.arrays import Array
from demoprep.data.conventions import canonical_name
from demoprep.data.minecraft import BUTTONS, COMPASS, POV
from demoprep.data.names import CAMERA
from demoprep.data.schema import field_of
from demoprep.errors import MissingExtraError

try:
    from gymnasium import spaces
except ImportError:
    raise MissingExtraError("gymnasium") from None

# A recording does not state its bounds. These are (low, high) pairs that hold MineRL's values.
_BOUNDS_BY_FIELD = {POV: (0, 255), CAMERA: (-180, 180), COMPASS: (-180, 180)}
_OTHER_REAL_BOUNDS = (-1.2, 1.2)  # the vectors of the VectorObf tasks
_OTHER_INTEGER_BOUNDS = (-1, 2304)  # an item's damage may be -1, and 36 slots hold 64 items each

_NAVIGATE_PLACE_VALUES = ("none", "dirt")


class _Enum(spaces.Space[str]):
    """A space of names, which lists them in `values` as MineRL's does."""

    def __init__(self, values: tuple[str, ...]) -> None:
        super().__init__(shape=())
        self.values = np.array(sorted(values))
        self.n = len(values)

    def sample(self, mask: Any = None, probability: Any = None) -> str:
        return str(self.np_random.choice(self.values))

    def contains(self, x: Any) -> bool:
        return x in self.values.tolist()


class _Dict(spaces.Dict):
    """A Dict space with MineRL's `no_op`, under both of its spellings."""

    def no_op(self) -> dict[str, Any]:
        """Return the action that does nothing."""
        return {name: _at_rest(space) for name, space in self.spaces.items()}

    noop = no_op


def _at_rest(space: Any) -> Any:
    if isinstance(space, _Dict):
        return space.no_op()
    if isinstance(space, _Enum):
        return "none"
    return np.zeros(space.shape, space.dtype)


def space_like(example: Any, *, task: str, keys: tuple[str, ...] = ()) -> Any:
    """Return the space that one step's observation or action belongs to.

    Args:
        example: Nested dicts of values, or one value in them.
        task: The name of the environment.
        keys: The keys that lead to `example` from the outermost dict.
    """
    if not isinstance(example, dict):
        name = canonical_name(".".join(keys))
        return _field_space(name, np.asarray(example), task=task)
    return _Dict({key: space_like(example[key], task=task, keys=(*keys, key)) for key in example})


def _field_space(name: str, value: Array, *, task: str) -> spaces.Space[Any]:
    is_text = value.dtype.kind == "U"
    if is_text:
        if name == "place" and "navigate" in task.lower():
            return _Enum(_NAVIGATE_PLACE_VALUES)
        # This knows all the values of MineRL's enums, and not only the one in the example.
        return _Enum(field_of(name, value[None]).names)

    if name in BUTTONS or value.dtype == bool:
        return spaces.Discrete(2)

    is_real = value.dtype.kind == "f"
    other_bounds = _OTHER_REAL_BOUNDS if is_real else _OTHER_INTEGER_BOUNDS
    low, high = _BOUNDS_BY_FIELD.get(name, other_bounds)
    return spaces.Box(low, high, shape=value.shape, dtype=value.dtype.type)
