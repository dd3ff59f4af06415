"""One field at many steps, read a bounded number of steps at a time."""

import math

import numpy as np

from demoprep.base.arrays import Array
from demoprep.errors import UsageError, suggest
from demoprep.reader.reader import Reader
from demoprep.reader.starts import Starts
from demoprep.shaping.macros import UNLABELLED

_PART_BYTES = 4_000_000
_INDEX_BYTES = 64  # about what finding one step takes


def column(reader: Reader, key: str) -> Array:
    """Return a field's (steps, ...) values. An episode's closing observation is no step's."""
    fields = reader.fields
    if not isinstance(key, str) or key not in fields.by_key:
        among = "" if reader.options.fields is None else " among those that fields= chose"
        raise UsageError(f"there is no field {key!r}{among}; {suggest(key, fields.by_key)}")
    stored = reader.stored
    field = fields.field(key)
    group, name = fields.by_key[key]
    steps = Starts(reader.episode_steps)
    values = np.empty((steps.count, *field.shape), field.dtype)
    components = range(math.prod(field.shape))
    for part in parts_of(steps.count, step_bytes=len(components) * field.dtype.itemsize):
        episode, step = steps.find(np.arange(part.start, part.stop))
        if fields.is_camera(key):
            values[part] = stored.read_frames(name, episode, step)
        else:
            flat = stored.read_components(group, name, episode, step, components)
            values[part] = flat.reshape(-1, *field.shape)
        stored.shards.data.release()
    return with_null_class(values, reader) if key == "action" else values


def with_null_class(actions: Array, reader: Reader) -> Array:
    """Give VPT's null actions their class, in place. They are unlabelled only to have no row."""
    null_id = reader.spec.primitives.null_id
    if null_id != UNLABELLED:
        actions[actions == UNLABELLED] = null_id
    return actions


def parts_of(count: int, step_bytes: int) -> list[slice]:
    """Cut `count` steps into parts that take a few megabytes each."""
    size = max(_PART_BYTES // (step_bytes + _INDEX_BYTES), 1)
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]
