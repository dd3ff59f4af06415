"""Turns what the game shows into the observations that the reader would give."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from demoprep.base.arrays import Columns
from demoprep.data.bare import with_channel_axis
from demoprep.errors import UsageError
from demoprep.interop.gymnasium._game import members_of, shape_of
from demoprep.reader.options import Options
from demoprep.shaping.observations import bare_field, encode_observations, flat_names
from demoprep.shaping.spec import DatasetSpec
from demoprep.shaping.stacks import ZEROS, stack_steps


def copy_fields(spec: DatasetSpec, obs: Any) -> Columns:
    """Copy the fields and frames that the dataset has out of one of the game's observations.

    They must be copies, because a game may draw its next frame into the same memory.
    """
    if not isinstance(obs, Mapping):
        value = np.asarray(obs)
        obs = {bare_field(spec.schema, value.shape, value.dtype): value}
    shown = flat_names(obs)
    fields = {name: np.array(shown[name]) for name in spec.schema.observations if name in shown}
    for camera in spec.cameras.keys() & shown.keys():
        fields[camera] = with_channel_axis(np.array(shown[camera])[None])[0]
    return fields


def encoded(spec: DatasetSpec, fields: Columns) -> Columns:
    """Check and shape the fields that `copy_fields` took, with the converter's own code."""
    one_row = {name: value[None] for name, value in fields.items()}
    columns = encode_observations(spec, "the environment's obs", one_row, count=1)
    return {name: column[0] for name, column in columns.items()}


def stacked(spec: DatasetSpec, options: Options, recent: Sequence[Columns]) -> Columns:
    """Return a copy of the newest observation, in which a camera is (frame_stack, H, W, C).

    `recent` has an episode's last `frame_stack` encoded observations, or all if there are fewer.
    """
    obs = {}
    for name, field in spec.schema.observations.items():
        # Gymnasium wants an enum as a NumPy integer, and every other value as an array.
        obs[name] = recent[-1][name] if field.names else np.array(recent[-1][name])
    steps = stack_steps(np.array(len(recent) - 1), options.frame_stack, options.padding)
    for camera in spec.cameras:
        obs[camera] = np.array([recent[step][camera] for step in steps.tolist()])
        obs[camera][steps == ZEROS] = 0
    return obs


def observation_mismatches(spec: DatasetSpec, space: Any) -> list[str]:
    """Try a blank observation that has the shapes of the game's space, if it states one."""
    if space is None:
        return []
    members = members_of(space)
    # Every kind of field takes bytes of zero. The true dtypes are checked as the game is played.
    blank: Any = np.zeros(shape_of(space), np.uint8)
    if members is not None:
        flat = flat_names(members)
        blank = {name: np.zeros(shape_of(member), np.uint8) for name, member in flat.items()}
    try:
        encoded(spec, copy_fields(spec, blank))
    except UsageError as error:
        return [str(error)]
    return []
