"""Checks a shard against its manifest: first the bytes, and then what the indices point to.

The hash shows that the file is as it was written. The other checks show that it was written right.
Frames are covered by the hash and the checksums, and are not decoded.
"""

from collections.abc import Iterator
from itertools import chain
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
from demoprep.store.catalogue import ShardRecord
from demoprep.store.checksums import BLOCK_BYTES, CHECKSUMS, checksum, shard_key
from demoprep.store.events import events_from_ticks, has_event_table
from demoprep.store.files import REPAIR
from demoprep.store.manifest import Manifest
from demoprep.store.shard_file import HDF_ERRORS, ShardFile, open_shard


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
    except HDF_ERRORS:
        return False
    return checksum(block, number, shard_key(shard_id)) == entry


def check_shard(folder: Path, shard: ShardRecord, spec: DatasetSpec, manifest: Manifest) -> None:
    """Check the bytes, and that the columns agree with the manifest and the recipe."""
    check_bytes(folder, shard)
    with (
        ShardFile(folder, shard) as data,
        open_shard(folder, shard) as file,
        h5py.File(file, "r") as hdf,
    ):
        wrong_columns = chain(
            _misplaced(hdf, shard),
            _wrong_rows(hdf, shard, spec),
            _wrong_packs(hdf, shard),
            _wrong_extras(hdf, shard, manifest),
            _wrong_events(hdf, data, spec),
            _wrong_groups(hdf, shard),
        )
        if column := next(wrong_columns, None):
            raise DatasetError(
                f"{folder / shard.file} is inconsistent: {column} disagrees with the manifest or "
                "the recipe; convert again with --overwrite"
            )
        for address in range(0, shard.size, BLOCK_BYTES):
            data.check(address, BLOCK_BYTES)


# Each of the following yields the paths of wrong columns. Only the first path is ever taken.


def _differing(hdf: Any, expected: Columns, rows: slice = slice(None)) -> Iterator[str]:
    for path, values in expected.items():
        if path not in hdf or not np.array_equal(hdf[path][rows], values):
            yield path


def _misplaced(hdf: Any, shard: ShardRecord) -> Iterator[str]:
    """Columns that are missing, or have another offset or length."""
    steps = sum(episode.steps for episode in shard.episodes)
    group_lengths = {
        layout.IDENTITY: layout.IDENTITY_BYTES,
        "obs": shard.observations,
        "controls": steps,
        "extras": steps,
        "events": sum(shard.events.values()),
        "steps": steps,
        "transitions": sum(episode.transitions for episode in shard.episodes),
        "primitives": sum(episode.labelled for episode in shard.episodes),
    }
    for path, offset in shard.offsets.items():
        length = group_lengths.get(layout.group_of(path))
        if path not in hdf:
            yield path
        actual_offset = hdf[path].id.get_offset() or 0  # An empty column has none.
        if actual_offset != offset or length not in (None, len(hdf[path])):
            yield path


def _wrong_rows(hdf: Any, shard: ShardRecord, spec: DatasetSpec) -> Iterator[str]:
    """Columns that differ from what every step's action and the recipe's macros imply."""
    all_actions = hdf["steps/action"][:]
    actions = [all_actions[span.steps][: one.steps_in_rows] for one, span in shard.spans()]
    step, duration, action = np.hstack([spec.macro_rule.rows(one) for one in actions])
    episodes = {
        "episodes/steps": np.array([one.steps for one in shard.episodes]),
        "episodes/transitions": np.array([one.transitions for one in shard.episodes]),
        "episodes/terminated": np.array([one.terminated for one in shard.episodes]),
        **layout.closing_column([one.has_closing for one in shard.episodes]),
    }
    expected = {
        "transitions/step": step,
        "transitions/duration": duration,
        "transitions/action": action,
        "primitives/step": np.concatenate([np.flatnonzero(one != UNLABELLED) for one in actions]),
    }
    yield from _differing(hdf, expected | episodes)
    for rows, columns in layout.derived_columns(spec.recipe, step, duration, episodes):
        yield from _differing(hdf, columns, rows)


def _wrong_packs(hdf: Any, shard: ShardRecord) -> Iterator[str]:
    """Packed columns that differ from their members."""
    columns = {path: hdf[path] for path in shard.offsets}
    for path, members in layout.packs_of(columns).items():
        yield from _differing(hdf, {path: layout.packed([hdf[member][:] for member in members])})


def _wrong_extras(hdf: Any, shard: ShardRecord, manifest: Manifest) -> Iterator[str]:
    """Extras that have another type, or other values than their ticks."""
    for name, extra in manifest.extras.items():
        path = f"extras/{name}"
        if path not in shard.offsets or f"ticks/{path}" not in hdf:
            yield path
        steps = hdf[path]
        ticks = hdf[f"ticks/{path}"]
        if steps.dtype != extra.stored or steps.shape[1:] != extra.shape:
            yield path
        for episode, span in shard.spans():
            first_ticks = ticks[span.ticks][: episode.ticks : manifest.recipe.frame_skip]
            # The bytes are compared, because a NaN does not equal itself.
            if steps[span.steps].tobytes() != first_ticks.tobytes():
                yield path


def _wrong_events(hdf: Any, data: ShardFile, spec: DatasetSpec) -> Iterator[str]:
    """Columns of events that differ from what the ticks imply."""
    (shard,) = data.shards
    if has_event_table(shard):
        table = events_from_ticks(data, spec.recipe)
        if table.counts() != shard.events:
            yield "events/name"
        yield from _differing(hdf, table.stored())


def _wrong_groups(hdf: Any, shard: ShardRecord) -> Iterator[str]:
    groups = [episode.group or "" for episode in shard.episodes]
    if any(groups) or "episodes/group" in hdf:
        yield from _differing(hdf, {"episodes/group": layout.as_utf8(groups)})
