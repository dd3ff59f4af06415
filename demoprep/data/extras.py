"""A dataset's extras: the values that ride along with the ticks.

Extras are no part of a recipe. They change no id and no row, so one fitted recipe serves data with
any extras, and has the same fingerprint with them as without.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from demoprep.base.arrays import Columns
from demoprep.data.conventions import convention
from demoprep.data.schema import Field, encode
from demoprep.errors import TrajectoryError

Extras = dict[str, Field]
"""The types of extras, by their names."""


def extras_of(columns: Columns) -> Extras:
    """Return the types of a trajectory's (T, ...) extras."""
    return {name: Field.of_type(values.dtype, values.shape[1:]) for name, values in columns.items()}


def extras_to_table(extras: Extras) -> dict[str, Any]:
    """Return the extras as a manifest's `plan.extras` has them."""
    return {
        name: {"dtype": extra.dtype.name, "shape": list(extra.shape)}
        for name, extra in extras.items()
    }


def extras_from_table(table: Mapping[str, Any]) -> Extras:
    """Read a manifest's `plan.extras`."""
    return {
        name: Field.of_type(extra["dtype"], tuple(extra["shape"])) for name, extra in table.items()
    }


def encode_extras(extras: Extras, columns: Columns, length: int) -> Columns:
    """Return a (length, ...) column for each of `extras`, in its stored type."""
    complete = dict(columns)
    for name in extras.keys() - columns.keys():
        filler = convention(name).when_absent
        if filler is None:
            raise TrajectoryError(
                f"its extra {name!r} is missing now, and was planned as {extras[name]}; "
                "convert again with --overwrite"
            )
        complete[name] = np.full((length, *extras[name].shape), filler)
    return encode(extras, complete, length)
