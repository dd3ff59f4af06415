"""Checks a shard against its manifest: first the bytes, and then what the indices point to.

The hash shows that the file is as it was written. The other checks show that it was written right.
Frames are covered by the hash and the checksums, and are not decoded.
"""

from pathlib import Path
from typing import Any

import h5py
import numpy as np

from demoprep.base.arrays import Columns
from demoprep.base.hashing import content_hash
from demoprep.errors import DatasetError
from demoprep.shaping.macros import UNLABELLED
from demoprep.shaping.spec import DatasetSpec
from demoprep.store import layout
from demoprep.store.checksums import BLOCK_BYTES, CHECKSUMS, checksum, shard_key
from demoprep.store.codecs.protocol import Codec
from demoprep.store.event_table import EVENT_NAMES, as_utf8, has_event_table
from demoprep.store.files import REPAIR
from demoprep.store.manifest import Manifest
from demoprep.store.records import ShardRecord
from demoprep.store.shard_file import FileBytes, open_shard
from demoprep.store.tick_events import events_from_ticks


def check_bytes(folder: Path, shard: ShardRecord) -> None:
    """Raise `DatasetError` unless the file has the size, id and hash that the manifest gives."""
    path = folder / shard.file
    with open_shard(folder, shard) as file:
        file.seek(0)
        if content_hash(file) != shard.xxh128:
            raise DatasetError(f"{path} is damaged: its hash is not the manifest's; {REPAIR}")


def vouches_for_itself(path: Path, shard_id: str) -> bool:
    """Whether a shard that no record describes has the checksum of the block with its id."""
    try:
        with path.open("rb") as file, h5py.File(file, "r") as hdf:
            table = hdf[CHECKSUMS]
            number = hdf[layout.IDENTITY].id.get_offset() // BLOCK_BYTES
            entry = int(table[number])
            start = number * BLOCK_BYTES
            file.seek(start)
            block = file.read(min(BLOCK_BYTES, table.id.get_offset() - start))
    except (OSError, KeyError, RuntimeError, ValueError, TypeError, IndexError):
        return False
    return checksum(block, number, shard_key(shard_id)) == entry


def check_shard(folder: Path, shard: ShardRecord, spec: DatasetSpec, manifest: Manifest) -> None:
    """Check the bytes, and that the columns agree with the manifest and the recipe."""
    check_bytes(folder, shard)
    path = folder / shard.file
    with open_shard(folder, shard) as file, h5py.File(file, "r") as hdf:
        column = (
            _misplaced_column(hdf, shard, manifest.codec)
            or _wrong_column(hdf, shard, spec)
            or _wrong_extra(hdf, shard, manifest)
            or _wrong_events(hdf, shard, manifest)
            or _wrong_groups(hdf, shard)
        )
    if column:
        raise DatasetError(
            f"{path} is inconsistent: {column} disagrees with the manifest or the "
            "recipe; convert again with --overwrite"
        )
    _check_blocks(folder, shard)


def _check_blocks(folder: Path, shard: ShardRecord) -> None:
    """Raise `DatasetError` if a reader would refuse any block."""
    with open_shard(folder, shard) as file:
        data = FileBytes(folder, shard, file)
        for address in range(0, shard.size, BLOCK_BYTES):
            data.check(address, BLOCK_BYTES)


def _misplaced_column(hdf: Any, shard: ShardRecord, codec: Codec) -> str | None:
    """The path of the first column that is missing, or has another offset or length."""
    steps = sum(episode.steps for episode in shard.episodes)
    observation_counts = [episode.steps + 1 for episode in shard.episodes]
    codec_lengths = codec.column_lengths(observation_counts)
    group_lengths = {
        "obs": sum(observation_counts),
        "controls": steps,
        "extras": steps,
        "events": sum(shard.events.values()),
        "steps": steps,
        "transitions": sum(episode.transitions for episode in shard.episodes),
        "primitives": sum(episode.labelled for episode in shard.episodes),
        layout.IDENTITY: layout.IDENTITY_BYTES,
        CHECKSUMS: None,
    }
    for path, offset in shard.offsets.items():
        if path not in hdf:
            return path
        if path in codec_lengths:
            length = codec_lengths[path]
        else:
            length = group_lengths[layout.group_of(path)]
        column = hdf[path]
        actual_offset = column.id.get_offset() or 0  # An empty column has none.
        if actual_offset != offset or length not in (None, len(column)):
            return path
    return None


def _wrong_column(hdf: Any, shard: ShardRecord, spec: DatasetSpec) -> str | None:
    """The path of the first column that differs from what the other columns imply."""
    expected = _expected_rows(hdf, shard, spec) | _expected_packs(hdf, shard)
    for path, values in expected.items():
        if not np.array_equal(hdf[path], values):
            return path

    derived = layout.DerivedColumns(
        spec.recipe,
        step=expected["transitions/step"],
        duration=expected["transitions/duration"],
        episode_steps=[episode.steps for episode in shard.episodes],
        episode_transitions=[episode.transitions for episode in shard.episodes],
        episode_terminated=[episode.terminated for episode in shard.episodes],
    )
    for rows, columns in derived.blocks():
        for path, values in columns.items():
            if not np.array_equal(hdf[path][rows], values):
                return path
    return None


def _wrong_extra(hdf: Any, shard: ShardRecord, manifest: Manifest) -> str | None:
    """The path of the first extra that has another type, or other values than its ticks."""
    for name, extra in manifest.extras.items():
        path = f"extras/{name}"
        if path not in shard.offsets or f"ticks/{path}" not in hdf:
            return path
        steps = hdf[path]
        ticks = hdf[f"ticks/{path}"]
        if steps.dtype != extra.stored or steps.shape[1:] != extra.shape:
            return path
        first_step = 0
        first_tick = 0
        for episode in shard.episodes:
            stored = steps[first_step : first_step + episode.steps]
            kept = ticks[first_tick : first_tick + episode.ticks]
            # The bytes are compared, because a NaN does not equal itself.
            if stored.tobytes() != kept[:: manifest.recipe.frame_skip].tobytes():
                return path
            first_step += episode.steps
            first_tick += episode.recorded_ticks
    return None


def _wrong_events(hdf: Any, shard: ShardRecord, manifest: Manifest) -> str | None:
    """The path of the first column of events that differs from what the ticks imply."""
    if not has_event_table(shard):
        return None
    table = events_from_ticks(hdf, shard, manifest.recipe)
    if table.counts() != shard.events:
        return "events/name"
    expected = {f"events/{name}": values for name, values in table.columns.items()}
    expected[EVENT_NAMES] = as_utf8(table.names)
    for path, values in expected.items():
        if path not in hdf or not np.array_equal(hdf[path], values):
            return path
    return None


def _wrong_groups(hdf: Any, shard: ShardRecord) -> str | None:
    path = "episodes/group"
    groups = [episode.group or "" for episode in shard.episodes]
    if path not in hdf:
        return path if any(groups) else None
    return None if np.array_equal(hdf[path], as_utf8(groups)) else path


def _expected_rows(hdf: Any, shard: ShardRecord, spec: DatasetSpec) -> Columns:
    """Work out the rows again, by path, from every step's action and the recipe's macros."""
    episode_ends = np.cumsum([episode.steps for episode in shard.episodes])
    steps = []
    durations = []
    actions = []
    labelled_steps = []
    for step_actions in np.split(hdf["steps/action"][:], episode_ends[:-1]):
        step, duration, action = spec.macro_rule.rows(step_actions)
        steps.append(step)
        durations.append(duration)
        actions.append(action)
        labelled_steps.append(np.flatnonzero(step_actions != UNLABELLED))
    return {
        "transitions/step": np.concatenate(steps),
        "transitions/duration": np.concatenate(durations),
        "transitions/action": np.concatenate(actions),
        "primitives/step": np.concatenate(labelled_steps),
    }


def _expected_packs(hdf: Any, shard: ShardRecord) -> Columns:
    """Build the packed columns again, by path, from their members."""
    columns = {path: hdf[path] for path in shard.offsets if path != layout.FRAMES}
    expected = {}
    for path, members in layout.packs_of(columns).items():
        expected[path] = layout.packed([hdf[member][:] for member in members])
    return expected
