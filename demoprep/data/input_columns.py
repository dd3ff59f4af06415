"""Checks one field of a trajectory: its name, its number of rows and its type.

`inputs` explains the names of the functions, and how their messages are worded.
"""

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from demoprep.base.arrays import Array, Columns, NotAnArray, as_array
from demoprep.errors import TrajectoryError

_LARGEST_INTEGER = 2**63 - 1  # A batch gives integers as int64.
_WIDEST_FLOAT_BYTES = 8
# HDF5 names are UTF-8. Python makes a lone surrogate of each byte in a file name that is not.
_NOT_IN_FIELD_NAMES = re.compile(r"[/\0\ud800-\udfff]")


class Length(NamedTuple):
    """A trajectory's T, and what it was counted from: "rewards" or "actions"."""

    ticks: int
    counted: str = "rewards"

    def __str__(self) -> str:
        return f"{self.ticks:,} {self.counted}"


def checked_columns(
    role: str, given: Mapping[str, ArrayLike], length: Length, *, may_close: bool = False
) -> Columns:
    """Return fields sorted by name. The `role`, such as "action", is only for the messages."""
    columns = {}
    for name, values in given.items():
        label = f"{role} {name!r}"
        column = checked_column(label, name, values, length, may_close=may_close)
        columns[name] = _with_normal_type(label, column)
    return dict(sorted(columns.items()))


def checked_column(
    label: str, name: str, values: ArrayLike, length: Length, *, may_close: bool = False
) -> Array:
    """Return one field as an array of T rows, or of T + 1 if it may have a closing one."""
    column = field_array(label, name, values)
    counts = [length.ticks + 1, length.ticks] if may_close else [length.ticks]
    if column.ndim == 0 or len(column) not in counts or column.size == 0:
        raise wrong_rows(label, column, length, counts)
    return column


def wrong_rows(label: str, column: Array, length: Length, counts: list[int]) -> TrajectoryError:
    needed = ", or ".join(f"{count:,} rows" for count in counts)
    return TrajectoryError(
        f"{label} has shape {column.shape}, but {length} need {needed}; "
        "the arrays do not belong together, mend them or get them again"
    )


def field_array(label: str, name: str, values: ArrayLike) -> Array:
    """Return one field as an array. Messages call it by its `label`."""
    check_field_name(label, name)
    if isinstance(values, Mapping):
        raise TrajectoryError(f"{label} is a dict; give each array a flat name, like {name}.x")
    return given_array(label, values)


def check_field_name(label: str, name: object) -> None:
    """Refuse a name that cannot be one part of a path inside an HDF5 file."""
    if not isinstance(name, str) or not name.strip(".") or _NOT_IN_FIELD_NAMES.search(name):
        raise TrajectoryError(f"{label} needs another name: valid Unicode without a slash")


def _with_normal_type(label: str, column: Array) -> Array:
    """Return strings and bytes as Unicode, and numbers in the dtype that they have."""
    kind = column.dtype.kind
    if kind == "f" and column.itemsize <= _WIDEST_FLOAT_BYTES:
        check_finite(label, column, column.dtype)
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


def check_finite(label: str, values: Array, dtype: DTypeLike) -> None:
    """Refuse (T, ...) values that are NaN, or that would be infinite in the float type `dtype`."""
    largest = np.finfo(dtype).max
    # A NaN makes both the minimum and the maximum NaN, which fails every comparison.
    if values.min() >= -largest and values.max() <= largest:
        return
    is_finite = np.abs(values) <= largest
    wrong_ticks = np.nonzero(~is_finite)[0]
    raise TrajectoryError(f"{label} is NaN or infinite at tick {wrong_ticks[0]}; mend or remove it")


def given_array(label: str, given: object) -> Array:
    try:
        return as_array(given)
    except NotAnArray as error:
        raise TrajectoryError(f"{label} {error}") from None
    except (TypeError, ValueError, RuntimeError) as error:
        raise TrajectoryError(
            f"{label} cannot be read as an array ({error!s:.90}); give a NumPy array"
        ) from None
