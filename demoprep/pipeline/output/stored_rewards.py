"""Checks a macro reward function against the rewards that a dataset holds.

A recipe's record covers only a grid. Two functions may agree there and differ on the data, and one
function with state may answer differently in each worker.
"""

from contextlib import suppress
from pathlib import Path

import numpy as np

from demoprep.base.arrays import Array
from demoprep.errors import DatasetError, UsageError
from demoprep.recipe import Recipe
from demoprep.shaping.macro_reward import MacroReward, recorded
from demoprep.shaping.rewards import row_totals, shape_rewards
from demoprep.shaping.skip import step_sums
from demoprep.store.manifest import Manifest, ShardRecord
from demoprep.store.shard_file import ShardFile
from demoprep.store.verify import check_bytes


def check_stored_rewards(function: MacroReward | None, folder: Path, manifest: Manifest) -> None:
    """Raise `UsageError` unless the function gives the macro rewards of the manifest's shards.

    A shard that is missing or damaged is passed over. No frame is read unless a reward differs.
    """
    if function is None:
        return
    function = recorded(function)
    for shard in manifest.shards:
        with suppress(DatasetError, OSError), np.errstate(all="ignore"):
            try:
                function.check_gives(*_macro_rows(folder, shard, manifest.recipe), where=folder)
            except UsageError:
                check_bytes(folder, shard)  # A shard without checksums may be damaged.
                raise


def _macro_rows(folder: Path, shard: ShardRecord, recipe: Recipe) -> tuple[Array, Array, Array]:
    """Return the (N,) totals, lengths and rewards of a shard's macro rows.

    The totals are made from the ticks as the conversion made them, to the last bit.
    """
    with ShardFile(folder, shard) as file:
        step = file.rows("transitions/step").astype(np.int64)
        length = file.rows("transitions/duration")
        reward = file.rows("transitions/reward")
        tick_rewards = file.rows("ticks/reward")
    raw = [
        step_sums(tick_rewards[span.ticks][: episode.ticks], recipe.frame_skip)
        for episode, span in shard.spans()
    ]
    shaped = shape_rewards(np.concatenate(raw), recipe.reward.steps)

    first_steps = [span.steps.start for _, span in shard.spans()]
    start = step + np.repeat(first_steps, [episode.transitions for episode in shard.episodes])
    if (start < 0).any() or (start + length > len(shaped)).any():
        raise DatasetError(f"{folder / shard.file} has a row outside its steps")
    is_macro = length > 1
    totals = row_totals(recipe, shaped, starts=start[is_macro], lengths=length[is_macro])
    return totals, length[is_macro], reward[is_macro]
