"""Checks the inputs of a trajectory, and brings them into their normal form.

A `check_` function only refuses. A `checked_` function also returns the value in its normal form,
which may share the memory of what was given. T is the number of ticks.

Every refusal is a `TrajectoryError`. Its message says "it" for the trajectory, because the
constructor or a conversion puts the trajectory's name in front.
"""

import math
import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from demoprep.base import limits
from demoprep.base.arrays import Array, Columns, is_text
from demoprep.data.closing import closed
from demoprep.data.conventions import convention
from demoprep.data.input_cameras import video_paths
from demoprep.data.input_columns import (
    Length,
    check_finite,
    checked_column,
    checked_columns,
    field_array,
    given_array,
    wrong_rows,
)
from demoprep.data.names import ACTION_ID, CAMERA, DEFAULT_CAMERA, TEXT, VECTOR
from demoprep.errors import TrajectoryError


def check_name(name: object) -> None:
    """Refuse a trajectory's name that is empty or is not text."""
    if not isinstance(name, str) or not name:
        raise TrajectoryError(f"a trajectory's name must be text, not {name!r:.40}")


def checked_fields(given: Mapping[str, Any]) -> dict[str, Any]:
    """Return all the arguments of `Trajectory` by their names. The name is checked already.

    Of the `frames` it keeps only the videos' paths, made absolute. `input_cameras` takes the
    others. Text that changes is still (T,) strings, for `with_text_observed`.
    """
    paths = video_paths(given["frames"])
    _check_first_frame(given["first_frame"], is_video=bool(paths))
    _check_flag("truncated", given["truncated"])
    _check_flag("success", given["success"])
    _check_group(given["group"])

    actions = given["actions"]
    if given["rewards"] is None:
        actions = _named_actions(actions)
        length = Length(_count_actions(actions), "actions")
        rewards = np.zeros(length.ticks)
    else:
        rewards = _checked_rewards(given["rewards"])
        length = Length(len(rewards))
    return {
        "name": given["name"],
        "actions": _checked_actions(_named_actions(actions), length),
        "rewards": rewards,
        "frames": paths if isinstance(given["frames"], Mapping) else paths.get(DEFAULT_CAMERA),
        "observations": _checked_observations(given["observations"], length),
        "first_frame": int(given["first_frame"]),
        "truncated": bool(given["truncated"]),
        "success": None if given["success"] is None else bool(given["success"]),
        "extras": _checked_extras(given["extras"], length),
        "group": given["group"],
        "fps": _checked_fps(given["fps"]),
        "text": _checked_text(given["text"], length),
    }


def check_observation_count(fields: Mapping[str, Any], *, has_closing: bool) -> None:
    """Refuse checked observations that have another length than their source's format gives."""
    ticks = len(fields["rewards"])
    for name, values in fields["observations"].items():
        if len(values) != ticks + has_closing:
            raise wrong_rows(f"observation {name!r}", values, Length(ticks), [ticks + has_closing])


def with_text_observed(fields: dict[str, Any], *, has_closing: bool) -> dict[str, Any]:
    """Return checked fields in which text that changes has become the observation `text`."""
    texts = fields["text"]
    if isinstance(texts, str):
        return fields
    if TEXT in fields["observations"]:
        raise TrajectoryError(
            f"its text changes, which makes it the observation {TEXT!r}, and it has one of that "
            "name already; remove or rename that observation"
        )
    observed = closed({TEXT: texts}, len(texts)) if has_closing else {TEXT: texts}
    observations = dict(sorted((fields["observations"] | observed).items()))
    return fields | {"text": "", "observations": observations}


def without_text(observations: Columns) -> Columns:
    """Return the observations less the instruction. Numbers under its name are something else."""
    return {name: one for name, one in observations.items() if name != TEXT or not is_text(one)}


def _checked_fps(fps: object) -> float | None:
    if fps is None:
        return None
    if isinstance(fps, bool) or not isinstance(fps, numbers.Real) or not 0 < float(fps) < math.inf:
        raise TrajectoryError(f"fps must be the ticks in a second, above 0, not {fps!r:.60}")
    return float(fps)


def _checked_text(given: object, length: Length) -> str | Array:
    """Return the text as one string, or as (T,) strings if it changes."""
    if isinstance(given, str):
        return str(given)
    texts = np.array(given, object)
    if texts.shape != (length.ticks,) or not all(isinstance(text, str) for text in texts):
        raise TrajectoryError(
            f"text must be a string, or one for each of the {length}, not {given!r:.60}"
        )
    return str(texts[0]) if len(set(texts)) == 1 else texts.astype(np.str_)


def _check_first_frame(first_frame: object, *, is_video: bool) -> None:
    """Refuse a `first_frame` that is no count, or that has no video to skip frames of."""
    if not isinstance(first_frame, int | np.integer) or first_frame < 0:
        raise TrajectoryError(f"first_frame must be 0 or more, not {first_frame!r}")
    if first_frame and not is_video:
        raise TrajectoryError("first_frame is for a video; slice an array of frames yourself")


def _check_flag(name: str, value: object) -> None:
    """Refuse anything but True, False, None and their equals, such as 1 or NumPy's booleans."""
    try:
        is_flag = value in (True, False, None)
    except (TypeError, ValueError, RuntimeError):  # an array or a tensor of many values
        is_flag = False
    if not is_flag:
        raise TrajectoryError(f"{name} must be True or False, not {value!r:.60}")


def _check_group(group: object) -> None:
    """Refuse a group that is neither None nor some text."""
    if group is not None and (not isinstance(group, str) or not group):
        raise TrajectoryError(f"group must be text or None, not {group!r:.60}")


def check_length(ticks: int) -> None:
    """Refuse a trajectory that is empty or too long."""
    if ticks == 0:
        raise TrajectoryError("it has no steps; there is nothing to learn from, so remove it")
    if ticks > limits.TICKS:
        raise TrajectoryError(f"it has more than the limit of {limits.TICKS:,} ticks; split it")


def _checked_rewards(given: ArrayLike) -> Array:
    """Return the rewards as (T,) float64."""
    rewards = given_array("reward", given)
    if rewards.ndim != 1 or rewards.dtype.kind not in "biuf":
        raise TrajectoryError(
            f"reward must be one number per tick, not {rewards.dtype} of shape {rewards.shape}"
        )
    check_length(len(rewards))
    rewards = rewards.astype(np.float64, copy=False)
    check_finite("reward", rewards, np.float32)
    return rewards


def _named_actions(given: Mapping[str, ArrayLike] | ArrayLike) -> Mapping[str, ArrayLike]:
    actions = given if isinstance(given, Mapping) else name_bare_actions(given)
    if not actions:
        raise TrajectoryError("it has no actions; give at least one action array")
    return actions


def _count_actions(actions: Mapping[str, ArrayLike]) -> int:
    """Return the length of the first action, which the others must have too."""
    name, values = next(iter(actions.items()))
    column = field_array(f"action {name!r}", name, values)
    if column.ndim == 0:
        raise TrajectoryError(f"action {name!r} must have one value for each tick, not {column}")
    check_length(len(column))
    return len(column)


def _checked_actions(given: Mapping[str, ArrayLike], length: Length) -> Columns:
    """Return the (T, ...) actions by name, with buttons as int8 and the camera as float32."""
    actions = checked_columns("action", given, length)
    for name in actions:
        if convention(name).is_button:
            actions[name] = _checked_button(name, actions[name])
    if CAMERA in actions:
        actions[CAMERA] = _checked_camera(actions[CAMERA], length.ticks)
    return actions


def _checked_observations(given: Mapping[str, ArrayLike] | None, length: Length) -> Columns:
    """Return the (T+1, ...) or (T, ...) observations by name. The frames are not among them."""
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        raise TrajectoryError("observations must be a dict of arrays by field name")
    if DEFAULT_CAMERA in given:
        raise TrajectoryError(f"{DEFAULT_CAMERA!r} is the name of the images; pass them as frames=")
    return checked_columns("observation", given, length, may_close=True)


def checked_extras(given: Mapping[str, ArrayLike] | None, ticks: int) -> Columns:
    """Return the (T, ...) extras, sorted by name. They keep their dtype, and may hold NaN."""
    return _checked_extras(given, Length(ticks))


def _checked_extras(given: Mapping[str, ArrayLike] | None, length: Length) -> Columns:
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        raise TrajectoryError("extras must be a dict of arrays by name")

    extras = {}
    for name, values in given.items():
        label = f"extra {name!r}"
        column = checked_column(label, name, values, length)
        if column.dtype.kind not in "biuf":
            raise TrajectoryError(
                f"{label} holds {column.dtype}; use numbers or booleans, such as a code for "
                "each string"
            )
        extras[name] = column
    return dict(sorted(extras.items()))


def is_binary(values: Array) -> bool:
    """Return whether a column holds one number for each tick, and that number is 0 or 1."""
    if values.ndim != 1 or is_text(values):
        return False
    if values.dtype == np.int8:  # Checked buttons are. This takes a third as long for 500 ticks.
        return not values.tobytes().translate(None, delete=b"\0\1")
    return bool(np.count_nonzero(values == 1) == np.count_nonzero(values))


def name_bare_actions(given: ArrayLike) -> Columns:
    """Give a name to actions that come as one array: (T,) are ids, and (T, D) are vectors."""
    actions = given_array("actions", given)
    is_column_of_integers = actions.shape[1:] == (1,) and actions.dtype.kind in "iu"
    if is_column_of_integers:
        return {ACTION_ID: actions[:, 0]}
    if actions.ndim < 2:
        return {ACTION_ID: actions}
    return {VECTOR: actions}


def _checked_button(name: str, presses: Array) -> Array:
    if not is_binary(presses):
        raise TrajectoryError(f"the button {name!r} must be 0 or 1 on every tick; mend it")
    return presses.astype(np.int8, copy=False)


def _checked_camera(camera: Array, ticks: int) -> Array:
    if camera.shape != (ticks, 2) or is_text(camera):
        raise TrajectoryError(
            f"camera must be (pitch, yaw) per tick, not {camera.dtype} of shape {camera.shape}"
        )
    check_finite(CAMERA, camera, np.float32)
    return camera.astype(np.float32, copy=False)
