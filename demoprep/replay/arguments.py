"""Checks of the arguments that every buffer takes: columns, errors and the seed."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from demoprep.base import checks
from demoprep.base.arrays import Array, Columns
from demoprep.errors import UsageError, listing


def new_rng(seed: int | None) -> np.random.Generator:
    """Make a buffer's own generator. With no seed, it takes one from the system."""
    if seed is not None:
        seed = checks.integer("seed", seed, 0)
    return np.random.default_rng(seed)


def as_columns(values: Mapping[str, Any]) -> Columns:
    """Turn a user's values into (N, ...) arrays of numbers or text, all with the same N."""
    columns = {}
    for key, given in values.items():
        column = checks.array(repr(key), given)
        if column.ndim == 0:
            raise UsageError(f"{key!r} must be one array or number per row, not {given!r:.60}")
        columns[key] = column
    if len({len(column) for column in columns.values()}) > 1:
        lengths = listing(f"{key}: {len(column)}" for key, column in columns.items())
        raise UsageError(f"the columns differ in length ({lengths}); give each one value per row")
    return columns


def row_count(columns: Columns) -> int:
    """Return the length that these columns share. There must be at least one column."""
    return len(next(iter(columns.values())))


def check_keys(given: Collection[str], keys: Collection[str]) -> None:
    """Refuse a row or columns that do not have exactly these keys."""
    unmatched = set(given) ^ set(keys)
    if unmatched:
        names = listing(sorted(map(repr, unmatched)))
        raise UsageError(f"the keys differ in {names}; give exactly {listing(keys, 20)}")


def initial_errors(priority: Any, count: int) -> Array:
    """Turn a `priority` argument into a (count,) float64 array, with an error for each step.

    The user gives one number for all steps, or one for each. None becomes NaN, which tells the
    sampler to choose the priority itself.
    """
    if priority is None:
        return np.full(count, np.nan)
    errors = checks.array("priority", priority)
    if errors.ndim == 0:
        errors = np.full(count, errors)
    return checks.finite_numbers("priority", errors, count)


def sequence_errors(errors: Any, learn: Array, length: int) -> Array:
    """Return each sequence's mean absolute error over the steps that (B, T) `learn` marks.

    The user's `errors` are (B, T), or (B, length) without the burn-in, or (B,) if they are means
    already.
    """
    count = len(learn)
    values = checks.array("errors", errors)
    if values.ndim < 2:
        return checks.finite_numbers("errors", errors, count)
    if values.shape not in (learn.shape, (count, length)):
        raise UsageError(
            f"errors must have shape {learn.shape}, one for each step, not {values.shape}"
        )
    counted = learn[:, -values.shape[1] :]
    sums = np.where(counted, np.abs(values).astype(np.float64), 0).sum(axis=1)
    step_counts = np.maximum(counted.sum(axis=1), 1)
    return checks.finite_numbers("errors", sums / step_counts, count)
