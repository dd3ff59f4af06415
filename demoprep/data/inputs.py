"""Checks the inputs of a trajectory, and brings them into their normal form.

A `check_` function only refuses. A `checked_` function also returns the value in its normal form,
which may share the memory of what was given. T is the number of ticks.

Every refusal is a `TrajectoryError`. Its message says "it" for the trajectory, because the
constructor or a conversion puts the trajectory's name in front.
"""

import math
import numbers
import os
import re
from collections.abc import Container, Mapping, Sized
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from demoprep.base import limits
from demoprep.base.arrays import Array, Columns, NotAnArray, as_array, is_text
from demoprep.base.frames import check_frame_size
from demoprep.data.closing import closed
from demoprep.data.conventions import convention
from demoprep.data.lazy_frames import LazyFrames
from demoprep.data.names import ACTION_ID, CAMERA, DEFAULT_CAMERA, TEXT, VECTOR
from demoprep.errors import TrajectoryError

_LARGEST_INTEGER = 2**63 - 1  # A batch gives integers as int64.
_WIDEST_FLOAT_BYTES = 8
# HDF5 names are UTF-8. Python makes a lone surrogate of each byte in a file name that is not.
_NOT_IN_FIELD_NAMES = re.compile(r"[/\0\ud800-\udfff]")


class _Length(NamedTuple):
    """A trajectory's T, and what it was counted from: "rewards" or "actions"."""

    ticks: int
    counted: str = "rewards"

    def __str__(self) -> str:
        return f"{self.ticks:,} {self.counted}"


def check_name(name: object) -> None:
    """Refuse a trajectory's name that is empty or is not text."""
    if not isinstance(name, str) or not name:
        raise TrajectoryError(f"a trajectory's name must be text, not {name!r:.40}")


def checked_fields(given: Mapping[str, Any]) -> dict[str, Any]:
    """Return all the arguments of `Trajectory` by their names. The name is checked already.

    Of the `frames` it keeps only the videos' paths, made absolute. `checked_frames` takes the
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
        length = _Length(_count_actions(actions), "actions")
        rewards = np.zeros(length.ticks)
    else:
        rewards = _checked_rewards(given["rewards"])
        length = _Length(len(rewards))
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


def by_camera(frames: Any) -> dict[str, Any]:
    """Return the argument `frames` as a dict. A bare value is the default camera."""
    if isinstance(frames, Mapping):
        return dict(frames)
    return {} if frames is None else {DEFAULT_CAMERA: frames}


def video_paths(frames: Any) -> dict[str, Path]:
    """Return the absolute paths among the argument `frames`, by camera."""
    cameras = by_camera(frames).items()
    return {
        name: Path(one).absolute() for name, one in cameras if isinstance(one, str | os.PathLike)
    }


def check_camera_names(cameras: Mapping[str, Any], observations: Container[str]) -> None:
    """Refuse a camera whose name cannot be stored, or would stand twice in a batch's `obs`."""
    for name in cameras:
        _check_field_name(f"camera {name!r}", name)
        if name in observations:
            raise TrajectoryError(
                f"{name!r} is both a camera and an observation, and a batch has both in `obs`; "
                "rename one"
            )


def shows_closing(observed: Mapping[str, Sized], ticks: int) -> bool | None:
    """Say whether these cameras and observations have T + 1 rows or T, or None if there is none."""
    name_by_rows = {len(values): name for name, values in observed.items()}
    if len(name_by_rows) > 1:
        raise TrajectoryError(
            f"{name_by_rows[ticks]!r} has {ticks:,} rows, one for each tick, but "
            f"{name_by_rows[ticks + 1]!r} has {ticks + 1:,}; give the observation after the last "
            "action in all frames and observations, or in none"
        )
    return ticks not in name_by_rows if name_by_rows else None


def check_observation_count(fields: Mapping[str, Any], *, has_closing: bool) -> None:
    """Refuse checked observations that have another length than their source's format gives."""
    ticks = len(fields["rewards"])
    for name, values in fields["observations"].items():
        if len(values) != ticks + has_closing:
            raise _wrong_rows(
                f"observation {name!r}", values, _Length(ticks), [ticks + has_closing]
            )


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


def _checked_text(given: object, length: _Length) -> str | Array:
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
    rewards = _array("reward", given)
    if rewards.ndim != 1 or rewards.dtype.kind not in "biuf":
        raise TrajectoryError(
            f"reward must be one number per tick, not {rewards.dtype} of shape {rewards.shape}"
        )
    check_length(len(rewards))
    rewards = rewards.astype(np.float64, copy=False)
    _check_finite("reward", rewards, np.float32)
    return rewards


def _named_actions(given: Mapping[str, ArrayLike] | ArrayLike) -> Mapping[str, ArrayLike]:
    actions = given if isinstance(given, Mapping) else name_bare_actions(given)
    if not actions:
        raise TrajectoryError("it has no actions; give at least one action array")
    return actions


def _count_actions(actions: Mapping[str, ArrayLike]) -> int:
    """Return the length of the first action, which the others must have too."""
    name, values = next(iter(actions.items()))
    column = _column(f"action {name!r}", name, values)
    if column.ndim == 0:
        raise TrajectoryError(f"action {name!r} must have one value for each tick, not {column}")
    check_length(len(column))
    return len(column)


def _checked_actions(given: Mapping[str, ArrayLike], length: _Length) -> Columns:
    """Return the (T, ...) actions by name, with buttons as int8 and the camera as float32."""
    actions = _checked_columns("action", given, length)
    for name in actions:
        if convention(name).is_button:
            actions[name] = _checked_button(name, actions[name])
    if CAMERA in actions:
        actions[CAMERA] = _checked_camera(actions[CAMERA], length.ticks)
    return actions


def _checked_observations(given: Mapping[str, ArrayLike] | None, length: _Length) -> Columns:
    """Return the (T+1, ...) or (T, ...) observations by name. The frames are not among them."""
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        raise TrajectoryError("observations must be a dict of arrays by field name")
    if DEFAULT_CAMERA in given:
        raise TrajectoryError(f"{DEFAULT_CAMERA!r} is the name of the images; pass them as frames=")
    return _checked_columns("observation", given, length, may_close=True)


def checked_extras(given: Mapping[str, ArrayLike] | None, ticks: int) -> Columns:
    """Return the (T, ...) extras, sorted by name. They keep their dtype, and may hold NaN."""
    return _checked_extras(given, _Length(ticks))


def _checked_extras(given: Mapping[str, ArrayLike] | None, length: _Length) -> Columns:
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        raise TrajectoryError("extras must be a dict of arrays by name")

    extras = {}
    for name, values in given.items():
        label = f"extra {name!r}"
        column = _checked_column(label, name, values, length)
        if column.dtype.kind not in "biuf":
            raise TrajectoryError(
                f"{label} holds {column.dtype}; use numbers or booleans, such as a code for "
                "each string"
            )
        extras[name] = column
    return dict(sorted(extras.items()))


def checked_frames(camera: str, given: ArrayLike, ticks: int) -> Array | LazyFrames:
    """Return a camera's frames as (T+1, H, W, C) or (T, H, W, C) uint8, lazy or not."""
    label = "frames" if camera == DEFAULT_CAMERA else f"frames[{camera!r}]"
    counts = (ticks, ticks + 1)
    if isinstance(given, LazyFrames):
        if len(given) not in counts:
            raise TrajectoryError(
                f"{label} has {len(given):,} images, but {ticks:,} rewards need {ticks + 1:,} or "
                f"{ticks:,}; choose the ticks with [ticks], which takes their frames along"
            )
        return given

    frames = _array(label, given)
    is_rgb_or_gray = frames.ndim == 4 and frames.shape[3] in (1, 3)
    if frames.dtype != np.uint8 or not is_rgb_or_gray or len(frames) not in counts:
        raise TrajectoryError(
            f"{label} must be uint8 of shape ({ticks + 1}, H, W, 3 or 1), one more than the "
            f"{ticks:,} ticks or as many, not {frames.dtype} of shape {frames.shape}"
        )
    check_frame_size(height=frames.shape[1], width=frames.shape[2])
    return frames


def is_binary(values: Array) -> bool:
    """Return whether a column holds one number for each tick, and that number is 0 or 1."""
    if values.ndim != 1 or is_text(values):
        return False
    return bool(np.count_nonzero(values == 1) == np.count_nonzero(values))


def name_bare_actions(given: ArrayLike) -> Columns:
    """Give a name to actions that come as one array: (T,) are ids, and (T, D) are vectors."""
    actions = _array("actions", given)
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
    _check_finite(CAMERA, camera, np.float32)
    return camera.astype(np.float32, copy=False)


def _checked_columns(
    role: str, given: Mapping[str, ArrayLike], length: _Length, *, may_close: bool = False
) -> Columns:
    """Return fields sorted by name. The `role`, such as "action", is only for the messages."""
    columns = {}
    for name, values in given.items():
        label = f"{role} {name!r}"
        column = _checked_column(label, name, values, length, may_close=may_close)
        columns[name] = _with_normal_type(label, column)
    return dict(sorted(columns.items()))


def _checked_column(
    label: str, name: str, values: ArrayLike, length: _Length, *, may_close: bool = False
) -> Array:
    """Return one field as an array of T rows, or of T + 1 if it may have a closing one."""
    column = _column(label, name, values)
    counts = [length.ticks + 1, length.ticks] if may_close else [length.ticks]
    if column.ndim == 0 or len(column) not in counts or column.size == 0:
        raise _wrong_rows(label, column, length, counts)
    return column


def _wrong_rows(label: str, column: Array, length: _Length, counts: list[int]) -> TrajectoryError:
    needed = ", or ".join(f"{count:,} rows" for count in counts)
    return TrajectoryError(
        f"{label} has shape {column.shape}, but {length} need {needed}; "
        "the arrays do not belong together, mend them or get them again"
    )


def _column(label: str, name: str, values: ArrayLike) -> Array:
    """Return one field as an array. Messages call it by its `label`."""
    _check_field_name(label, name)
    if isinstance(values, Mapping):
        raise TrajectoryError(f"{label} is a dict; give each array a flat name, like {name}.x")
    return _array(label, values)


def _check_field_name(label: str, name: object) -> None:
    """Refuse a name that cannot be one part of a path inside an HDF5 file."""
    if not isinstance(name, str) or not name.strip(".") or _NOT_IN_FIELD_NAMES.search(name):
        raise TrajectoryError(f"{label} needs another name: valid Unicode without a slash")


def _with_normal_type(label: str, column: Array) -> Array:
    """Return strings and bytes as Unicode, and numbers in the dtype that they have."""
    kind = column.dtype.kind
    if kind == "f" and column.itemsize <= _WIDEST_FLOAT_BYTES:
        _check_finite(label, column, column.dtype)
        return column.astype(column.dtype.newbyteorder("="), copy=False)
    if kind == "U" and column.ndim == 1:
        return column
    if kind == "S" and column.ndim == 1:
        # Bytes that are not UTF-8 stay apart, and encoding them in the same way gives them back.
        return np.char.decode(column, "utf-8", "surrogateescape")
    if kind == "u" and int(column.max()) > _LARGEST_INTEGER:
        raise TrajectoryError(
            f"{label} holds {column.max()}, and a batch gives integers as int64; "
            "give it as an extra, which keeps its dtype"
        )
    if kind in "biu":
        return column
    raise TrajectoryError(
        f"{label} holds {column.dtype} of shape {column.shape}; use numbers of up to 64 bits, or "
        "one string per tick"
    )


def _check_finite(label: str, values: Array, dtype: DTypeLike) -> None:
    """Refuse (T, ...) values that are NaN, or that would be infinite in the float type `dtype`."""
    largest = np.finfo(dtype).max
    # A NaN makes both the minimum and the maximum NaN, which fails every comparison.
    if values.min() >= -largest and values.max() <= largest:
        return
    is_finite = np.abs(values) <= largest
    wrong_ticks = np.nonzero(~is_finite)[0]
    raise TrajectoryError(f"{label} is NaN or infinite at tick {wrong_ticks[0]}; mend or remove it")


def _array(label: str, given: object) -> Array:
    try:
        return as_array(given)
    except NotAnArray as error:
        raise TrajectoryError(f"{label} {error}") from None
    except (TypeError, ValueError, RuntimeError) as error:
        raise TrajectoryError(
            f"{label} cannot be read as an array ({error!s:.90}); give a NumPy array"
        ) from None
