"""The frame skip, which groups T ticks into S steps.

A step is `skip` ticks, and an episode's last step may be shorter. It keeps the observation before
its first tick, the sum of its rewards, and one aggregated value of each action. With a skip of 3:

    tick            0  1  2 | 3  4  5 | 6  7 |
    step               0    |    1    |  2   |
    observation     0         3         6      8

    reward          0  1  1 | 0  0  0 | 0  4 |   sum     2  0  4
    forward         1  1  0 | 0  0  1 | 1  0 |   half    1  0  1
    use             0  1  0 | 0  0  0 | 0  1 |   any     1  0  1
    camera (yaw)    3  0  6 | 0  0  0 | 2  4 |   mean    3  0  3
    craft (code)    0  2  1 | 0  0  0 | 3  0 |   first   2  0  3

"half" means down in at least half of the ticks. An enum's "first" and "last" pass over `none`,
which is code 0. The aggregated actions of a step are called its controls.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import DTypeLike

from demoprep.base.arrays import Array, Columns
from demoprep.data.conventions import convention
from demoprep.data.schema import Field, Fields
from demoprep.errors import UsageError, suggest

# The first method of a kind is its default, except for the held buttons. A new fit takes the
# default for floats only where their meaning is known, but a stored fit relies on it for all.
_METHODS_BY_KIND = {
    "button": ("any", "half", "first", "last", "mean", "sum"),
    "integer": ("first", "last", "mean", "sum"),
    "real": ("mean", "first", "last", "sum"),
    "enum": ("first", "last"),
}


def observed_ticks(ticks: int, skip: int) -> Array:
    """Return the (S+1,) ticks whose observations are kept: each step's first, and the end."""
    observed = np.arange(0, ticks + skip, skip)
    observed[-1] = ticks
    return observed


def step_sums(values: Array, skip: int, dtype: DTypeLike = np.float64) -> Array:
    """Sum (T, ...) values over each step's ticks, in tick order, to (S, ...) in `dtype`."""
    sums = values[::skip].astype(dtype)
    for offset in range(1, min(skip, len(values))):
        # These are one tick of every step, but a short last step may not have this tick.
        addends = values[offset::skip]
        sums[: len(addends)] += addends
    return sums


class Aggregation:
    """How the ticks of a step become one action, and how one action is spread over ticks.

    Args:
        fields: The action fields of a tick.
        chosen: The recipe's method for some of the fields. The others get their default.
        skip: The ticks in a step.

    Attributes:
        tick_fields: The action fields of a tick, as given.
        fields: The same fields after aggregation, which can change their kind.
        how: The method for every field: "any", "half", "first", "last", "mean" or "sum".
    """

    def __init__(self, fields: Fields, chosen: Mapping[str, str], skip: int) -> None:
        _check_methods(fields, chosen)
        self.skip = skip
        self.tick_fields = fields
        self.how: dict[str, str] = {}
        self.fields: Fields = {}
        for name, field in fields.items():
            method = chosen.get(name, _default_method(name, field))
            self.how[name] = method
            self.fields[name] = _aggregated_field(field, method)

    def __call__(self, ticks: Mapping[str, Array]) -> Columns:
        """Turn encoded (T, ...) actions into (S, ...) controls, in their stored types."""
        controls = {}
        for name, field in self.fields.items():
            aggregated = self._aggregate(name, ticks[name])
            controls[name] = aggregated.astype(field.stored, copy=False)
        return controls

    def is_held(self, name: str) -> bool:
        """Return whether playing sends this field on every tick of a step, or on the first only."""
        kind = self.tick_fields[name].kind
        if kind == "button":
            # With these methods, a press on the first tick would not aggregate back to a press.
            return convention(name).is_held or self.how[name] in ("half", "last", "mean")
        return kind != "enum"

    def per_tick(self, name: str, value: Array) -> Array:
        """Return what to send on each tick, so that the step aggregates to `value`."""
        if self.how[name] == "sum":
            return value / self.skip
        return value

    def _aggregate(self, name: str, values: Array) -> Array:
        """Aggregate one field's (T, ...) values to (S, ...)."""
        if self.skip == 1:
            return values
        method = self.how[name]
        field = self.fields[name]
        if field.kind == "enum":
            return _other_than_none(values, self.skip, method)
        if method == "first":
            return values[:: self.skip]
        if method == "last":
            step_ends = observed_ticks(len(values), self.skip)[1:]
            return values.take(step_ends - 1, axis=0)
        if method == "sum" and field.kind == "real":
            return step_sums(values, self.skip)
        if method == "sum":
            return _integer_sums(name, values, self.skip)
        if method == "mean":
            return _means(values, self.skip)

        sums = step_sums(values, self.skip)
        if method == "any":
            return sums > 0
        return 2 * sums >= _step_lengths(values, self.skip)  # "half"


def _integer_sums(name: str, values: Array, skip: int) -> Array:
    """Return the (S, ...) int64 sums, or refuse them if one does not fit."""
    sums = step_sums(values, skip, np.int64)
    # A sum that has wrapped around is off by 2**64, and one of floats by far less.
    if np.any(np.abs(step_sums(values, skip) - sums) > 2.0**63):
        raise UsageError(
            f"the sum of the action {name!r} over {skip} ticks is too large for int64; choose "
            f"another method with --aggregate {name}=METHOD, or give the action as floats"
        )
    return sums


def _means(values: Array, skip: int) -> Array:
    """Return the (S, ...) float64 means. That of equal values is exactly their value."""
    means = step_sums(values, skip)
    means /= _step_lengths(values, skip)
    if values.dtype != np.float64:  # The sum of narrower values has digits to spare.
        return means
    first_ticks = np.arange(0, len(values), skip)
    lowest = np.minimum.reduceat(values, first_ticks)
    highest = np.maximum.reduceat(values, first_ticks)
    return np.where(lowest == highest, lowest, means)


def _check_methods(fields: Fields, chosen: Mapping[str, str]) -> None:
    for name, method in chosen.items():
        if name not in fields:
            raise UsageError(f"actions.aggregate names no field: {name!r}; {suggest(name, fields)}")
        kind = fields[name].kind
        if method not in _METHODS_BY_KIND[kind]:
            raise UsageError(
                f"actions.aggregate.{name} cannot be {method!r} for a field of kind "
                f"{kind}; choose from {', '.join(_METHODS_BY_KIND[kind])}"
            )


def _default_method(name: str, field: Field) -> str:
    if convention(name).is_held:
        return "half"
    return _METHODS_BY_KIND[field.kind][0]


def _aggregated_field(field: Field, method: str) -> Field:
    """Return a tick's field as that of a step: a mean is real, and a sum of presses a count."""
    if method == "mean":
        return replace(field, kind="real")
    if method == "sum" and field.kind == "button":
        return replace(field, kind="integer")
    if method == "sum" and field.dtype == np.float16:  # which ends at 65,504
        return Field.of_type(np.float32, field.shape)
    return field


def _step_lengths(values: Array, skip: int) -> Array:
    """Return the ticks in each step as (S, 1, ...), to broadcast against the sums of `values`."""
    lengths = np.diff(observed_ticks(len(values), skip))
    value_axes = (1,) * (values.ndim - 1)
    return lengths.reshape(-1, *value_axes)


def _other_than_none(codes: Array, skip: int, method: str) -> Array:
    """Return the (S,) "first" or "last" code other than 0 in each step of (T,) codes, or else 0."""
    step_codes = codes[::skip].copy()
    acting_ticks = np.flatnonzero(codes)
    if method == "last":
        acting_ticks = acting_ticks[::-1]
    # `np.unique` gives the position at which each step occurs first.
    acting_steps, earliest = np.unique(acting_ticks // skip, return_index=True)
    step_codes[acting_steps] = codes[acting_ticks[earliest]]
    return step_codes
