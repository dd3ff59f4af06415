"""Brings the observations and raw actions of a live game into the form that a dataset stores.

Several functions take a `label`. It is what the user calls the values, such as "next_obs", and it
is only for messages.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from demoprep.base import checks
from demoprep.base.arrays import Array, Columns, is_text, survives_cast
from demoprep.data.bare import STATE, bare_observation_name, with_channel_axis
from demoprep.data.conventions import canonical_name
from demoprep.data.names import DEFAULT_CAMERA
from demoprep.data.schema import Field, Fields, Schema
from demoprep.errors import UsageError, listing
from demoprep.shaping.actions.raw import named_action
from demoprep.shaping.images import shape_image
from demoprep.shaping.spec import DatasetSpec


def flat_names(nested: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Flatten MineRL's nested dicts: `{"inventory": {"log": 3}}` gives `{"inventory.log": 3}`."""
    flat: dict[str, Any] = {}
    for key, value in nested.items():
        if isinstance(value, Mapping):
            flat |= flat_names(value, prefix=f"{prefix}{key}.")
        else:
            flat[canonical_name(f"{prefix}{key}")] = value
    return flat


def bare_field(schema: Schema, shape: tuple[int, ...], dtype: Any) -> str:
    """Return the field of this schema that a bare observation of this shape and dtype is."""
    has_bare_frames = DEFAULT_CAMERA in schema.cameras
    if has_bare_frames and STATE not in schema.observations:
        # Only a frame can be meant, so a wrong one gets the message that says what a frame is.
        return DEFAULT_CAMERA
    if STATE in schema.observations and not has_bare_frames:
        return STATE  # The data has it as a plain array, even if it looks like an image.
    return bare_observation_name(shape, dtype)


def named_observations(schema: Schema, label: str, given: Any) -> Mapping[str, Any]:
    """Return (N, ...) observations as a dict of fields, if they are one bare array."""
    if isinstance(given, Mapping):
        return given
    values = checks.array(label, given)
    return {bare_field(schema, values.shape[1:], values.dtype): values}


def encode_action(fields: Fields, given: Any) -> Columns:
    """Return (N, ...) raw actions, bare or in a dict, as a stored column for every field."""
    flat = flat_names(named_action(given, fields))
    if flat.keys() != fields.keys():
        raise UsageError(
            f"a raw action must have the fields {listing(fields, most=30)}, "
            f"not {listing(flat, most=30) or 'none'}"
        )
    first_column = checks.array("action", next(iter(flat.values())))
    if first_column.ndim == 0:
        raise UsageError(f"action must have one value for each step, not {given!r:.60}")
    return encode_fields(fields, label="action", given=flat, count=len(first_column))


def encode_observations(
    spec: DatasetSpec, label: str, given: Mapping[str, Any], count: int
) -> Columns:
    """Return `count` observations as (count, ...) columns, with the types of a batch.

    The frames are resized and turned gray. Fields that the recipe lacks are left out.
    """
    flat = flat_names(given)
    fields = spec.schema.observations
    missing = [name for name in (*spec.cameras, *fields) if name not in flat]
    if missing:
        raise UsageError(f"{label} lacks {listing(missing, most=12)}, which the recipe's data has")

    stored = encode_fields(fields, label=label, given=flat, count=count)
    obs = {name: values.astype(fields[name].dtype, copy=False) for name, values in stored.items()}
    for camera in spec.cameras:
        obs[camera] = _shaped_frames(spec, camera, f"{label}[{camera!r}]", flat[camera], count)
    return obs


def encode_fields(fields: Fields, label: str, given: Mapping[str, Any], count: int) -> Columns:
    """Return a (count, ...) column for every field, in the field's stored type.

    An enum may come as its name or as its code.
    """
    encoded = {}
    for name, field in fields.items():
        field_label = f"{label}[{name!r}]"
        values = _checked_values(field, label=field_label, given=given[name], count=count)
        # A value that the cast spoils is refused just below, with a better message than NumPy's.
        with np.errstate(invalid="ignore", over="ignore"):
            stored = field.encode(name, values)
        if not is_text(values):
            _check_nothing_lost(field, label=field_label, values=values, stored=stored)
        encoded[name] = stored
    return encoded


def _checked_values(field: Field, label: str, given: Any, count: int) -> Array:
    """Return a field's values as (count, *field.shape). A further last axis of 1 is dropped."""
    values = checks.array(label, given)
    shape = (count, *field.shape)
    dtype_kinds = "biuU" if field.kind == "enum" else "biuf"
    if values.dtype.kind not in dtype_kinds or values.shape not in (shape, (*shape, 1)):
        raise UsageError(
            f"{label} must be {field.kind} of shape {field.shape} for each step, "
            f"not {values.dtype} of shape {values.shape[1:]}"
        )
    return values.reshape(shape)


def _check_nothing_lost(field: Field, label: str, values: Array, stored: Array) -> None:
    """Refuse numbers that the stored type does not hold, and codes that an enum does not have."""
    # Floats take the precision that the demonstrations have. Any other value must stay as it was.
    if field.kind == "real" and values.dtype.kind == "f":
        is_valid = np.isfinite(stored)
    else:
        is_valid = survives_cast(values, stored.dtype)
    if field.names:
        is_valid = is_valid & (stored >= 0) & (stored < len(field.names))
    if not is_valid.all():
        wrong = values[~is_valid][0]
        raise UsageError(f"{label} is {wrong}, which is no value of this {field.kind} field")


def _shaped_frames(spec: DatasetSpec, camera: str, label: str, given: Any, count: int) -> Array:
    """Return (count, H, W, C) uint8 frames of the camera's shape, from raw or shaped ones."""
    recorded = spec.schema.cameras[camera]
    frames = with_channel_axis(checks.array(label, given))
    shape = frames.shape[1:]
    if frames.dtype == np.uint8 and frames.ndim == 4 and len(frames) == count:
        if shape == spec.cameras[camera]:
            return frames
        if shape[2] in (3, recorded[2]):
            shaped = np.array([shape_image(frame, spec.recipe.images) for frame in frames])
            if shaped.shape[1:] == spec.cameras[camera]:
                return shaped

    problem = (
        f"{label} must be one uint8 frame of shape {recorded} for each step, "
        f"not {frames.dtype} of shape {shape}"
    )
    height, width, _ = spec.cameras[camera]
    is_rgb = len(shape) == 3 and shape[2] == 3
    if len(shape) == 4:
        problem += "; of a stack give the newest, or let RecipeEnv(replay=) add the steps"
    elif is_rgb and shape[:2] != (height, width) and not spec.recipe.images.size:
        problem += (
            f"; set images.size = [{height}, {width}] in the recipe and convert again, "
            "so that frames of any size are resized"
        )
    raise UsageError(problem)
