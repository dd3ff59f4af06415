"""Checks a macro reward function against the rewards that a dataset holds.

A recipe's record covers only a grid. Two functions may agree there and differ on the data, and one
function with state may answer differently in each worker.

Each shard gets a quick look first, which reads four small columns and trusts none of them. It can
raise a false alarm, because the shard may be damaged and its steps' rewards are only float32. Then
the shard's hash is checked, and the totals are made from the ticks, as the conversion made them.
"""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from demoprep.base.arrays import Array
from demoprep.errors import DatasetError, UsageError
from demoprep.recipe import Recipe
from demoprep.shaping.macro_reward import (
    ROUNDING_NOISE,
    MacroReward,
    RecordedFunction,
    recorded,
    spelt,
)
from demoprep.shaping.rewards import row_totals, shape_rewards
from demoprep.shaping.shaper import ROW_TYPES
from demoprep.shaping.skip import step_sums
from demoprep.store.columns import open_ticks
from demoprep.store.manifest import Manifest, ShardRecord
from demoprep.store.shard_file import FileBytes, open_shard
from demoprep.store.verify import check_bytes

_CALLS_PER_SHARD = 10_000
_TOLERANCE = 1e-5
"""This share of a reward covers the rounding of its steps' rewards to float32."""


@dataclass(frozen=True)
class _MacroRows:
    """(N,) each. `start` counts the steps of the whole shard."""

    start: Array
    length: Array
    reward: Array


def check_stored_rewards(function: MacroReward | None, folder: Path, manifest: Manifest) -> None:
    """Raise `UsageError` unless the function gives the macro rewards of the manifest's shards.

    A shard that is missing or damaged is passed over. No frame is read unless a reward differs.
    """
    if function is None:
        return
    function = recorded(function)
    for shard in manifest.shards:
        with suppress(DatasetError, OSError):
            _check_shard(function, folder, shard, manifest.recipe)


def _check_shard(
    function: RecordedFunction, folder: Path, shard: ShardRecord, recipe: Recipe
) -> None:
    rows, rounded_steps = _read_rows(folder, shard)
    if not len(rows.start):
        return
    with suppress(UsageError):  # A damaged reward may be too large to shape.
        if not _difference(function, rows, rounded_steps, recipe):
            return

    check_bytes(folder, shard)
    exact_steps = _read_exact_steps(folder, shard, recipe.frame_skip)
    difference = _difference(function, rows, exact_steps, recipe)
    if difference:
        raise UsageError(
            f"macro_reward is not the function that made the rewards in {folder}, or it does not "
            f"depend on its two arguments alone: {difference}; hand over the same pure function, "
            "or convert into another folder with the new one"
        )


def _read_rows(folder: Path, shard: ShardRecord) -> tuple[_MacroRows, Array]:
    """Return the macro rows, and the (S,) raw rewards of the steps as float32 has kept them."""
    steps = np.array([episode.steps for episode in shard.episodes])
    transitions = np.array([episode.transitions for episode in shard.episodes])
    with open_shard(folder, shard) as file:
        data = FileBytes(folder, shard, file)

        def read(group: str, name: str, count: int) -> Array:
            dtype = np.dtype(ROW_TYPES[name])
            return data.read(shard.offsets[f"{group}/{name}"], count * dtype.itemsize).view(dtype)

        step = read("transitions", "step", transitions.sum()).astype(np.int64)
        length = read("transitions", "duration", transitions.sum())
        reward = read("transitions", "reward", transitions.sum())
        raw = read("steps", "raw_reward", steps.sum())

    if (step < 0).any() or (step + length > np.repeat(steps, transitions)).any():
        raise DatasetError(f"{folder / shard.file} has a row outside its episode")
    start = step + np.repeat(np.cumsum(steps) - steps, transitions)
    is_macro = length > 1
    return _MacroRows(start=start[is_macro], length=length[is_macro], reward=reward[is_macro]), raw


def _read_exact_steps(folder: Path, shard: ShardRecord, frame_skip: int) -> Array:
    """Return the (S,) float64 raw rewards of the steps."""
    sums = []
    first_tick = 0
    with open_ticks(folder, shard) as ticks:
        for episode in shard.episodes:
            rewards = ticks.rows("ticks/reward", slice(first_tick, first_tick + episode.ticks))
            sums.append(step_sums(rewards, frame_skip))
            first_tick += episode.recorded_ticks
    return np.concatenate(sums)


@np.errstate(all="ignore")
def _difference(
    function: RecordedFunction, rows: _MacroRows, raw: Array, recipe: Recipe
) -> str | None:
    """Describe a row whose reward the function does not give, from (S,) raw rewards of steps."""
    shaped = shape_rewards(raw.astype(np.float64), recipe.reward.steps)
    totals = row_totals(recipe, shaped, starts=rows.start, lengths=rows.length)
    chosen = _distinct_rows([totals, rows.length, rows.reward])
    points = list(zip(totals[chosen].tolist(), rows.length[chosen].tolist(), strict=True))
    given = function.stored_values(points)
    stored = rows.reward[chosen].astype(np.float64)

    # Where large steps cancel, the rounding is large beside what is left.
    size = np.maximum(np.abs(stored), np.median(np.abs(stored)) / 10)
    allowed = _TOLERANCE * size + ROUNDING_NOISE * np.maximum(np.abs(totals[chosen]), 1)
    is_close = np.abs(np.array(given, np.float64) - stored) <= allowed
    if is_close.all():
        return None
    row = int(is_close.argmin())
    call = f"{function.name}{points[row]}"
    return f"{call} gives {spelt(given[row])}, but {spelt(stored[row])} is stored"


def _distinct_rows(columns: list[Array]) -> Array:
    """Return the positions of the distinct rows, or of an even spread of them if they are many."""
    order = np.lexsort(columns[::-1])
    is_new = np.zeros(len(order), bool)
    is_new[0] = True
    for column in columns:
        is_new[1:] |= np.diff(column[order]) != 0
    distinct = order[is_new]
    spread = np.linspace(0, len(distinct) - 1, min(len(distinct), _CALLS_PER_SHARD))
    chosen: Array = distinct[spread.round().astype(np.int64)]
    return chosen
