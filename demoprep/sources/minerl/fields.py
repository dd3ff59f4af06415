"""Gives the arrays of every MineRL generation the same field names and values.

    generation 1 (2019)            generation 4                  field
    action_forward                 action$forward                forward
    observation_compassAngle       observation$compass$angle     compass.angle
    observation_inventory[:, 9]    observation$inventory$log     inventory.log

Generation 3 is like 4, but has `compassAngle`, and dots in the names that describe the held item.
Generation 1 also writes an enum as an integer, where the later ones write its name.
"""

import numpy as np

from demoprep.base.arrays import Array, Columns
from demoprep.data.conventions import canonical_name
from demoprep.data.minecraft import COMPASS, HELD_ITEM, INVENTORY_PREFIX, MINERL_ENUMS
from demoprep.errors import TrajectoryError
from demoprep.media.blobs import DOWNLOAD_AGAIN

_OBTAIN_ITEMS = (
    "coal",
    "cobblestone",
    "crafting_table",
    "dirt",
    "furnace",
    "iron_axe",
    "iron_ingot",
    "iron_ore",
    "iron_pickaxe",
    "log",
    "planks",
    "stick",
    "stone",
    "stone_axe",
    "stone_pickaxe",
    "torch",
    "wooden_axe",
    "wooden_pickaxe",
)
# Generation 1's inventory is a matrix with unnamed columns, which are taken to be alphabetical.
# Their number shows the task: Navigate counts only dirt, and the Obtain tasks the items above.
_ITEMS_BY_COLUMN_COUNT = {0: (), 1: ("dirt",), len(_OBTAIN_ITEMS): _OBTAIN_ITEMS}

# Generation 1 writes only the last part of the names that describe the held item.
_HELD_ITEM_PREFIX = HELD_ITEM.removesuffix("type")
_HELD_ITEM_NAMES = {part: _HELD_ITEM_PREFIX + part for part in ("type", "damage", "maxDamage")}


def action_fields(arrays: Columns) -> Columns:
    """Return the actions among a file's arrays, by field name. Each has T rows."""
    return _with_enum_names(_fields_of("action", arrays))


def observation_fields(arrays: Columns) -> Columns:
    """Return the observations among a file's arrays, by field name. Each has T + 1 rows."""
    fields = _fields_of("observation", arrays)
    observations = {_HELD_ITEM_NAMES.get(name, name): values for name, values in fields.items()}

    compass = observations.get(COMPASS)
    if compass is not None and compass.ndim == 2:
        # The angle is the first column. A slice does not fail on an array with no columns.
        observations[COMPASS] = compass[:, :1].ravel()

    inventory = observations.pop("inventory", None)
    if inventory is not None and inventory.size:
        observations |= _inventory_fields(inventory)
    return _with_enum_names(observations)


def _fields_of(role: str, arrays: Columns) -> Columns:
    """Return the arrays whose keys start with `role` and a separator, without that start."""
    prefixes = (f"{role}$", f"{role}_")
    prefix_length = len(prefixes[0])
    return {
        canonical_name(key[prefix_length:]): values
        for key, values in arrays.items()
        if key.startswith(prefixes)
    }


def _inventory_fields(inventory: Array) -> Columns:
    """Split generation 1's (T + 1, items) matrix into one (T + 1,) field for each item."""
    rows = len(inventory) if inventory.ndim else 1
    counts = inventory.reshape(rows, -1)
    column_count = counts.shape[1]
    if column_count not in _ITEMS_BY_COLUMN_COUNT:
        raise TrajectoryError(
            f"its inventory has {column_count} columns, and no MineRL task has that many "
            f"items; {DOWNLOAD_AGAIN}"
        )
    if np.array_equal(counts, np.rint(counts)):
        counts = counts.astype(np.int64)
    items = _ITEMS_BY_COLUMN_COUNT[column_count]
    return {INVENTORY_PREFIX + item: counts[:, column] for column, item in enumerate(items)}


def _with_enum_names(fields: Columns) -> Columns:
    """Replace generation 1's integer codes with the names that they stand for."""
    named = dict(fields)
    for field_name, codes in fields.items():
        if field_name not in MINERL_ENUMS or codes.dtype.kind not in "iuf":
            continue
        names = np.array(MINERL_ENUMS[field_name])
        if not np.isin(codes, np.arange(len(names))).all():
            raise TrajectoryError(
                f"{field_name} has a code outside 0 to {len(names) - 1}; {DOWNLOAD_AGAIN}"
            )
        named[field_name] = names[codes.astype(np.intp)]
    return named
