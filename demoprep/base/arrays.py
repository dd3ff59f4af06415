"""The array types that the package passes around, and how a user's values become an array.

The package often tests a dtype's `kind`, which is one letter: "b" for booleans, "i" and "u" for
integers, "f" for floats, "U" for text, "S" for bytes, "O" for Python objects, and "T" for the
strings of NumPy 2.
"""

import mmap
from collections import deque
from collections.abc import Mapping, Sequence
from functools import reduce
from numbers import Integral, Number
from operator import getitem
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]
Columns = dict[str, Array]
"""Arrays of one length, by field name."""

_SCALAR_TYPES = (str, bytes, Number, np.generic)
# Arrays of these kinds are read again from their Python values, which gives them a plain type.
_OBJECT_KINDS = "OT"
EXACT_INTEGERS = 2**53  # A float64 holds every integer below this size.
_Count = TypeVar("_Count", int, Array)


class NotAnArray(ValueError):
    """A user's values make no array.

    The message gives the cause and the fix. It has no subject, so that the caller can put the
    name of the values in front.
    """


def ceil_div(dividend: _Count, divisor: int) -> _Count:
    """Divide integers and round up: how many groups of `divisor` hold `dividend` things."""
    groups: _Count = (dividend + (divisor - 1)) // divisor
    return groups


def is_text(array: Array) -> bool:
    """Return whether the array holds Unicode strings, as the values of an enum do."""
    return array.dtype.kind == "U"


def survives_cast(values: Array, dtype: DTypeLike) -> Array:
    """Return whether each number is exactly the same in `dtype`. A NaN is, in any float."""
    if values.dtype == dtype:
        return np.broadcast_to(True, values.shape)
    with np.errstate(invalid="ignore", over="ignore"):
        cast = values.astype(dtype)
        # NumPy compares an int64 with a float as float64, so only the way back shows a rounding.
        is_same: Array = (cast == values) & (cast.astype(values.dtype) == values)
    if cast.dtype.kind == values.dtype.kind == "f":
        return is_same | np.isnan(values)
    return is_same


def distinct_strings(values: Array) -> set[str]:
    """Return the strings that occur in an (N,) array."""
    # Most of a long recording repeats one value, so only the changes become Python strings.
    later = values[1:]
    changes = later[later != values[:-1]]
    return {*values[:1].tolist(), *changes.tolist()}


def first_rows(columns: Mapping[str, Array], count: int) -> Columns:
    """Return views of the first `count` rows of every column."""
    return {name: values[:count] for name, values in columns.items()}


def as_bytes(array: Array) -> memoryview:
    """Return the array's bytes in C order. Only an array that is not contiguous is copied."""
    flat = np.ascontiguousarray(array).reshape(-1)
    return flat.view(np.uint8).data


def snapshot(array: Array) -> Array:
    """Return a copy that takes no memory for the axes along which the array is broadcast."""
    # A broadcast axis has the stride 0, and its first entry stands for all of its entries.
    index = tuple(slice(1) if stride == 0 else slice(None) for stride in array.strides)
    distinct = array[index]
    if distinct.shape == array.shape:
        return array.copy()
    return np.broadcast_to(distinct.copy(), array.shape)


def mapped_file_size(array: Array) -> int | None:
    """Return the present size in bytes of the file that an array maps, or None if it maps none."""
    mapping = _mapping_under(array)
    if mapping is None:
        return None
    if mapping.closed:
        return 0
    try:
        return mapping.size()
    except (OSError, ValueError):  # an anonymous mapping, which has no file
        return None


def _mapping_under(array: Array) -> mmap.mmap | None:
    """Follow a chain of views down to the owner of their memory, and return it if it is a map."""
    owner: object = array
    while owner is not None:
        if isinstance(owner, mmap.mmap):
            return owner
        owner = owner.obj if isinstance(owner, memoryview) else getattr(owner, "base", None)
    return None


def as_array(values: Any) -> Array:
    """Return lists, tensors or a table's column as an array, which may share their memory.

    Python objects, as pandas holds them, and NumPy 2's strings give what a list of the same values
    gives. Rows of different shapes and missing values raise `NotAnArray`.
    """
    if type(values) is np.ndarray and values.dtype.kind not in _OBJECT_KINDS:
        return values
    if isinstance(values, np.ndarray) and np.ma.is_masked(values):
        raise NotAnArray("has masked values; say what stands in their place, as with .filled(0)")
    if isinstance(values, list | tuple | deque):
        return _from_rows(_without_tensors(values))

    array = np.asarray(_without_tensors(values))
    if array.dtype.kind not in _OBJECT_KINDS:
        return array
    if array.ndim == 0:
        return np.asarray(array.item())
    return _from_rows(array.tolist())


def _without_tensors(values: Any) -> Any:
    """Replace a PyTorch tensor with an array, also where it is a row of a list."""
    if hasattr(values, "detach"):
        return _from_tensor(values)
    if isinstance(values, list | tuple | deque) and not _are_scalars(values):
        return [_without_tensors(row) for row in values]
    return values


def _from_tensor(tensor: Any) -> Array:
    """Return the values of a tensor, which may be on any device and may need a gradient."""
    tensor = tensor.detach().cpu()
    # NumPy has no bfloat16 and no 8-bit floats. Float32 holds all of their values exactly.
    if str(tensor.dtype).startswith(("torch.bfloat", "torch.float8")):
        tensor = tensor.float()
    return np.asarray(tensor)


def _from_rows(rows: Sequence[Any]) -> Array:
    try:
        array = np.asarray(rows)
        # NumPy 1.23 only warns of rows of different shapes, and keeps them as objects.
        is_ragged = array.dtype.kind == "O" and any(map(np.ndim, array.flat))
    except (ValueError, UserWarning):
        is_ragged = True
    if is_ragged or array.dtype.kind in "OUS":
        _check_none_missing(rows)  # A None among arrays has another shape too.
    if is_ragged:
        raise NotAnArray("has rows of different shapes; make them equal")
    _check_values_kept(rows, array)
    return array


def _check_values_kept(rows: Sequence[Any], array: Array) -> None:
    """Refuse mixed rows that NumPy has changed: rounded integers, or numbers made into text."""
    if array.dtype.kind in "US" and array.ndim == 1:
        one_of_each_type = {type(row): row for row in rows}.values()
        is_text_row = {np.asarray(row).dtype.kind in "US" for row in one_of_each_type}
        if len(is_text_row) > 1:
            raise NotAnArray("has both text and numbers; use one of them in every row")
    if array.dtype != np.float64:
        return
    for index in np.argwhere(np.abs(array) >= EXACT_INTEGERS):
        given = reduce(getitem, index, rows)
        if isinstance(given, Integral) and int(given) != int(array[tuple(index)]):
            raise NotAnArray(
                f"has {given} in row {index[0]}, and no dtype holds both that and its other "
                "numbers exactly; give an array of the dtype that you mean"
            )


def _check_none_missing(rows: Sequence[Any]) -> None:
    """Refuse a None, a NaN or the like. Among strings, NumPy would turn a NaN into "nan"."""
    if _types_of(rows) <= {str, bytes}:
        return
    for number, row in enumerate(rows):
        entries = row if isinstance(row, list | tuple) else [row]
        for value in entries:
            if _is_missing(value):
                raise NotAnArray(
                    f"has {value!r:.40} in row {number}, where a value is missing; "
                    "use numbers or text in every row, such as 0 or 'none'"
                )


def _is_missing(value: object) -> bool:
    if isinstance(value, float | np.floating):
        return bool(np.isnan(value))
    return not isinstance(value, _SCALAR_TYPES) and not hasattr(value, "__len__")


def _are_scalars(rows: Sequence[Any]) -> bool:
    return all(issubclass(row_type, _SCALAR_TYPES) for row_type in _types_of(rows))


def _types_of(rows: Sequence[Any]) -> set[type]:
    return set(map(type, rows))
