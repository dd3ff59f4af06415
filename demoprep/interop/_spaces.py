"""Describes a dataset's observations and actions as Gymnasium spaces.

The live wrapper and the Minari export both use these, so that they agree.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from demoprep.data.bare import bare_action_name
from demoprep.data.names import ACTION_ID, VECTOR
from demoprep.data.schema import Field
from demoprep.shaping.spec import DatasetSpec

# A dataset does not know the range of a field, so its Box is as wide as its type allows. The
# integer bound leaves room for Gymnasium's arithmetic on the bounds when it samples.
_LARGEST_INTEGER = 2**62


def frames_space(shape: tuple[int, ...]) -> spaces.Box:
    """Return the space of a uint8 frame, or of a stack of frames."""
    return spaces.Box(low=0, high=255, shape=shape, dtype=np.uint8)


def observation_space(spec: DatasetSpec, *, frame_stack: int | None) -> spaces.Dict:
    """Return the space of the observations.

    A camera is (frame_stack, H, W, C), or (H, W, C) if `frame_stack` is None.
    """
    members = {name: _field_space(field) for name, field in spec.schema.observations.items()}
    stack_axis = () if frame_stack is None else (frame_stack,)
    for camera, frame in spec.cameras.items():
        members[camera] = frames_space((*stack_axis, *frame))
    return spaces.Dict(members)


def action_space(spec: DatasetSpec, *, id_count: int) -> spaces.Space[Any]:
    """Return the space of this many action ids. A VPT action is an id and a camera class."""
    if spec.primitives.heads:
        return spaces.MultiDiscrete([id_count, *spec.primitives.heads.values()])
    return spaces.Discrete(id_count)


def raw_action_space(spec: DatasetSpec, ranges: Mapping[str, Any]) -> spaces.Space[Any]:
    """Return a space that holds a dataset's raw actions. A lone `id` or `vector` is bare again.

    `ranges` has the lowest and highest value of each control, under `controls/NAME`.
    """
    members = {}
    for name, field in spec.controls.items():
        lowest, highest = ranges[f"controls/{name}"] if field.kind == "integer" else (0, 1)
        is_choice = field.kind in ("button", "integer") and not field.shape and lowest >= 0
        members[name] = spaces.Discrete(int(highest) + 1) if is_choice else _field_space(field)
    if members.keys() in ({ACTION_ID}, {VECTOR}):
        return members[bare_action_name(members)]
    return spaces.Dict(members)


def _field_space(field: Field) -> spaces.Space[Any]:
    if field.names:
        return spaces.Discrete(len(field.names))
    if field.kind == "real":
        # Sampling takes the difference of finite bounds in float64, which must not overflow.
        bound = np.inf if field.dtype == np.float64 else float(np.finfo(field.dtype).max)
        return spaces.Box(-bound, bound, shape=field.shape, dtype=field.dtype.type)
    return spaces.Box(-_LARGEST_INTEGER, _LARGEST_INTEGER, shape=field.shape, dtype=np.int64)
