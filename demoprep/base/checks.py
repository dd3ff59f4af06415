"""Checks on values from users: arguments, flags and the keys of a recipe.

Each check takes the `name` under which the user knows the value. It returns the value in its normal
form, or raises a `UsageError` that says what is wrong.
"""

import math
from collections.abc import Iterable, Mapping, Sequence, Set
from itertools import islice
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from demoprep.base.arrays import Array, NotAnArray, as_array
from demoprep.errors import UsageError, suggest

# Somewhat below the largest float, so that a little arithmetic on a setting cannot overflow.
_LARGEST_NUMBER = 1e300
_NUMBER_TYPES = (float, int, Real)  # The last is slow to test for.


def integer(name: str, value: object, low: int = 1, high: int | None = None) -> int:
    """Return an integer from `low` to `high`, both included, as a Python int."""
    if isinstance(value, int | np.integer) and not isinstance(value, bool):
        count = int(value)
        if count >= low and (high is None or count <= high):
            return count
    bounds = f"of {low} or more" if high is None else f"from {low} to {high:,}"
    raise UsageError(f"{name} must be a whole number {bounds}, not {value!r}")


def number(name: str, value: object, low: float = -math.inf, high: float = math.inf) -> float:
    """Return a finite number from `low` to `high`, both included, as a Python float."""
    real = _as_float(value)
    if abs(real) <= _LARGEST_NUMBER and low <= real <= high:
        return real

    if low == -math.inf:
        bounds = ""
    elif high == math.inf:
        bounds = f" of {low:g} or more"
    else:
        bounds = f" from {low:g} to {high:g}"
    raise UsageError(f"{name} must be a finite number{bounds}, not {value!r}")


def _as_float(value: object) -> float:
    """Return a number as a Python float, and anything else as NaN, which fails every comparison.

    A NumPy float must not be compared as it is. NumPy would cast the bounds to its type, in which
    they can overflow to infinity.
    """
    if not isinstance(value, _NUMBER_TYPES) or isinstance(value, bool):
        return math.nan
    try:
        return float(value)
    except OverflowError:
        return math.nan


def flag(name: str, value: object) -> bool:
    """Return a boolean. Numbers such as 0 and 1 are refused."""
    if not isinstance(value, bool | np.bool_):
        raise UsageError(f"{name} must be true or false, not {value!r}")
    return bool(value)


def choice(name: str, value: object, among: Sequence[str]) -> str:
    """Return a text that is one of those in `among`."""
    if not isinstance(value, str) or value not in among:
        raise UsageError(f"{name} cannot be {value!r}; {suggest(value, among)}")
    return value


def word(name: str, value: object) -> str:
    """Return a text that is not blank."""
    if value is None or (isinstance(value, str) and not value.strip()):
        raise UsageError(f"{name} is missing; give it as text in quotes")
    if not isinstance(value, str):
        raise UsageError(f"{name} must be text in quotes, not {value!r}")
    return value


def items(name: str, value: object) -> list[Any]:
    """Return the items of any iterable but a text or a table, as a new list."""
    if isinstance(value, str | bytes | Mapping) or not isinstance(value, Iterable):
        raise UsageError(f"{name} must be a list, not {value!r}")
    return list(value)


def ordered_items(name: str, value: object, most: int) -> list[Any]:
    """Return up to `most` items whose order matters, so a set is refused."""
    is_scalar = isinstance(value, np.ndarray) and value.ndim == 0
    if (
        is_scalar
        or isinstance(value, str | bytes | Mapping | Set)
        or not isinstance(value, Iterable)
    ):
        raise UsageError(f"{name} must be a list or a range, not {value!r:.60}")
    listed = list(islice(value, most + 1))
    if len(listed) > most:
        raise UsageError(f"{name} has more than {most:,} items; give fewer")
    return listed


def words(name: str, value: object) -> tuple[str, ...]:
    """Return texts that are not blank. One text alone counts as a list of one."""
    listed = [value] if isinstance(value, str) else items(name, value)
    return tuple(word(f"each of {name}", item) for item in listed)


def table(name: str, value: object, known: Iterable[str] | None = None) -> dict[str, Any]:
    """Return a mapping with text keys as a new dict. Given `known`, other keys are refused."""
    if not isinstance(value, Mapping):
        raise UsageError(f"{name} must be a table of keys and values, not {value!r}")
    allowed = None if known is None else list(known)
    for key in value:
        word(f"a key of {name}", key)
        if allowed is not None and key not in allowed:
            raise UsageError(f"unknown key {key!r} in {name}; {suggest(key, allowed)}")
    return dict(value)


def array(name: str, values: Any) -> Array:
    """Return numbers or text as an array. A tensor may be on any device, and need a gradient."""
    try:
        converted = as_array(values)
    except NotAnArray as error:
        raise UsageError(f"{name} {error}") from None
    except (TypeError, ValueError, RuntimeError) as error:
        raise UsageError(f"{name} must be an array, or rows of one shape ({error!s:.90})") from None
    if converted.dtype.hasobject:
        raise UsageError(f"{name} must hold numbers, not {values!r:.60}")
    return converted


def integers(name: str, values: ArrayLike) -> Array:
    """Return a new (N,) int64 array. One integer counts as a list of one."""
    given = array(name, values)
    # NumPy gives an empty list the type float64.
    has_other_values = given.size > 0 and given.dtype.kind not in "iu"
    if given.ndim > 1 or has_other_values:
        raise UsageError(
            f"{name} must be a list of integers, not {given.dtype} of shape {given.shape}"
        )
    return given.astype(np.int64).reshape(-1)


def positions(name: str, values: ArrayLike, count: int) -> Array:
    """Return (N,) int64 positions from 0 to `count` - 1. Any other raises `IndexError`."""
    indices = integers(name, values)
    if indices.size == 0:
        return indices

    # As unsigned, a negative number is a very large one, so one maximum tests both bounds.
    unsigned = indices.view(np.uint64)
    # This is `max()` with less overhead. It gains 3% of a prioritized batch of 32.
    largest = unsigned.item(unsigned.argmax())
    if largest >= count:
        is_outside = (indices < 0) | (indices >= count)
        wrong = indices[is_outside][0]
        raise IndexError(f"{name}: {wrong} is out of range; there are {count:,}, counted from 0")
    return indices


def selection(name: str, indices: ArrayLike | slice, count: int) -> Array:
    """Return the (N,) int64 positions that a slice, an integer or a list picks among `count`."""
    if isinstance(indices, slice):
        start, stop, stride = indices.indices(count)
        return np.arange(start, stop, stride, dtype=np.int64)
    return positions(name, indices, count)


def finite_numbers(name: str, values: Any, count: int) -> Array:
    """Return one finite number for each of `count` rows, as (count,) float64."""
    numbers = array(name, values)
    # JAX's bfloat16 is a NumPy type of no numeric kind, so the cast decides.
    if not np.can_cast(numbers.dtype, np.float64, "same_kind"):
        raise UsageError(f"{name} must be numbers, not {numbers.dtype}")
    if numbers.shape != (count,):
        raise UsageError(
            f"{name} must have shape ({count},), one for each row, not {numbers.shape}"
        )
    if np.count_nonzero(np.isfinite(numbers)) < count:
        raise UsageError(f"{name} holds NaN or infinity; nothing was changed")
    return numbers.astype(np.float64, copy=False)


def with_step_axis(name: str, value: Any) -> Any:
    """Give one step's value, or each value of a dict, a leading axis of length 1."""
    if value is None:
        return None
    if isinstance(value, Mapping):
        return {key: with_step_axis(f"{name}[{key!r}]", item) for key, item in value.items()}
    return array(name, value)[None]
