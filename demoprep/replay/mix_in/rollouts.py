"""Turns what `MixInBuffer.add` is given into flat columns, and a layout that nests them again."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from demoprep.base import checks
from demoprep.base.arrays import Array, Columns
from demoprep.errors import UsageError, suggest
from demoprep.reader.batch import Batch
from demoprep.reader.sequences import SequenceBatch
from demoprep.replay.arguments import as_columns, initial_errors, row_count

DEFAULT_POLICY = "default"
"""The policy id of a batch that is not given by policy."""

_SET_BY_EACH_DRAW = ("index", "weight", "probability")

Layout = dict[str, Any]
"""A batch's nested dicts, with each array replaced by the name of its flat column.

For example: {"obs": {"pov": "obs/pov"}, "reward": "reward"}.
"""


@dataclass(frozen=True)
class Rollout:
    """The N steps that one call brings for one policy.

    Attributes:
        columns: (N, ...) arrays by their flat names.
        layout: How they were nested.
        errors: (N,) float64, each step's first priority, or None if none was given.
        reader_index: The (N,) `index` of a reader's `Batch`, or None for a dict.
    """

    columns: Columns
    layout: Layout
    errors: Array | None
    reader_index: Array | None


def is_by_policy(batch: object) -> bool:
    """Say whether every value is a batch. Beside a plain column, dicts are nested columns."""
    if isinstance(batch, Batch):
        return False
    values = checks.table("batch", batch).values()
    return bool(values) and all(isinstance(value, Mapping | Batch) for value in values)


def as_rollouts(batches: Any, priority: Any) -> dict[str, Rollout]:
    """Check each policy's batch. `priority` holds for all, unless it is a dict by policy id."""
    if not isinstance(priority, Mapping):
        priority = dict.fromkeys(batches, priority)
    for policy in priority:
        if policy not in batches:
            raise UsageError(
                f"priority names the policy {policy!r}, which has no batch in this call; "
                f"{suggest(policy, batches)}"
            )
    return {policy: _rollout(batch, priority.get(policy)) for policy, batch in batches.items()}


def columns_under(layout: Layout) -> list[str]:
    """Return the flat names of all arrays, at any depth."""
    names: list[str] = []
    for member in layout.values():
        if isinstance(member, dict):
            names.extend(columns_under(member))
        else:
            names.append(member)
    return names


def columns_named(layout: Layout, names: Iterable[str]) -> list[str]:
    """Return the flat names that a user's names stand for. A dict's stands for all that it holds.

    A name that is no key of the layout is taken to be a flat name already, such as "state/h".
    """
    chosen = {name: layout.get(name, name) for name in names}
    return columns_under(chosen)


def _rollout(batch: Mapping[str, Any] | Batch, priority: Any) -> Rollout:
    reader_index = None
    if isinstance(batch, Batch):
        reader_index = checks.integers("index", batch.index)
        batch = _fields_of(batch)
    flat: dict[str, Any] = {}
    layout = _flatten(batch, prefix="", flat=flat)
    if not flat:
        raise UsageError("the batch has no column; give it one or more arrays")
    columns = as_columns(flat)
    return Rollout(
        columns=columns,
        layout=layout,
        errors=None if priority is None else initial_errors(priority, row_count(columns)),
        reader_index=reader_index,
    )


def _fields_of(batch: Batch) -> dict[str, Any]:
    """Return a reader's fields, without those that the buffer gives anew with each draw."""
    if isinstance(batch, SequenceBatch):
        raise UsageError(
            "a SequenceBatch has a time axis, and this buffer takes one step to a row; add a "
            'Batch, and let unit="sequences" cut it'
        )
    fields = {name: value for name, value in vars(batch).items() if name not in _SET_BY_EACH_DRAW}
    if batch.n_step is not None:
        fields["n_step"] = vars(batch.n_step)
    return {name: value for name, value in fields.items() if value is not None}


def _flatten(batch: Mapping[str, Any], prefix: str, flat: dict[str, Any]) -> Layout:
    """Put each array into `flat` under its path, and return the batch's layout."""
    layout: Layout = {}
    label = prefix.rstrip("/") or "the batch"
    for key, value in checks.table(label, batch).items():
        name = prefix + key
        if isinstance(value, Batch):
            raise UsageError(
                f"{name!r} is a Batch among columns; add it alone, or give a batch for each policy"
            )
        if isinstance(value, Mapping):
            layout[key] = _flatten(value, prefix=f"{name}/", flat=flat)
        elif name in flat:
            raise UsageError(f"{name!r} is both a column and the path of a nested one; rename one")
        else:
            layout[key] = name
            flat[name] = value
    return layout
