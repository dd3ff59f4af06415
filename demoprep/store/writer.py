"""Writes one shard: the frames as they arrive, and the small columns at the end."""

import hashlib
from contextlib import suppress
from itertools import accumulate, pairwise, product
from pathlib import Path

import numpy as np

from demoprep.base.arrays import Array, Columns, as_bytes
from demoprep.base.frames import Cameras, FrameShape
from demoprep.recipe import Recipe
from demoprep.shaping.shaper import ShapedEpisode
from demoprep.store import layout
from demoprep.store.catalogue import ShardRecord
from demoprep.store.checksums import BLOCK_BYTES, CHECKSUMS, ENTRY_BYTES, fill_table
from demoprep.store.codecs.protocol import Codec, Packets
from demoprep.store.counts import Counts
from demoprep.store.events import event_table
from demoprep.store.hdf import ColumnFile
from demoprep.store.json_file import NEWEST_FORMAT


class ShardWriter:
    """Writes episodes into a new file.

    For each episode, call `append_frames` any number of times for each camera, and then
    `end_episode` or `discard_episode`. At the end, call `finish` or `abort`.

    Each camera's column is made as long as planned, and `finish` mends that if it was wrong:

        | episodes that are kept | the current episode | not written yet |
        0                      _kept               _written          _planned
    """

    def __init__(
        self, path: Path | None, *, recipe: Recipe, cameras: Cameras, planned: int, codec: Codec
    ) -> None:
        """`planned` is the most observations that will be kept. No `path` is only for measuring."""
        self._recipe = recipe
        self._file = ColumnFile(path)
        self._cameras = {
            camera: codec.writer(self._file, camera, frame, planned)
            for camera, frame in cameras.items()
        }
        self._planned = planned
        self._kept = 0
        self._written = dict.fromkeys(cameras, 0)
        self._has_discarded_frames = False
        # The id is a digest of the recipe, the frames and the small columns. Hashing every frame
        # would be slow, so the digest of each episode's recording stands in for them.
        self._id_hash = hashlib.sha256(recipe.fingerprint.encode())
        self._names: list[str] = []
        self._episodes: list[ShapedEpisode] = []

    @property
    def path(self) -> Path:
        """Where the file is now. `finish` may move it."""
        assert self._file.path
        return self._file.path

    def append_frames(self, block: Array, camera: str) -> None:
        """Add a camera's (N, H, W, C) uint8 frames to the current episode."""
        with self._file.checked():
            self._cameras[camera].write(self._written[camera], block)
        self._written[camera] += len(block)

    def append_run(self, packets: Packets, camera: str) -> None:
        """Add frames that this shard's codec has already encoded, in place of `append_frames`."""
        self._cameras[camera].append_run(packets)
        self._written[camera] += len(packets)

    def end_episode(self, name: str, episode: ShapedEpisode, source: str) -> None:
        """Keep the current episode. `source` is a digest of its whole recording."""
        for camera, writer in self._cameras.items():
            count = self._written[camera] - self._kept
            if count != len(episode.observed):
                raise AssertionError(f"{name} gave {count} frames of {camera}")
            writer.end_episode()
        self._kept += len(episode.observed)
        self._names.append(name)
        self._episodes.append(episode)
        self._id_hash.update(source.encode())

    def discard_episode(self) -> None:
        """Drop the frames that were appended since the last episode ended, if there are any."""
        for camera, writer in self._cameras.items():
            self._has_discarded_frames |= self._written[camera] > self._kept
            self._written[camera] = self._kept
            writer.discard_episode()

    def finish(self, shard_id: str = "") -> ShardRecord:
        """Write the small columns and close the file. At least one episode must have been kept.

        The record describes the file, and has no name or episodes yet. A repair gives the old
        shard's `shard_id`, on which saved positions and reshapes depend.
        """
        events = event_table([one.events for one in self._episodes], self._recipe.frame_skip)
        self._remove_gaps()
        # The id is a digest of the columns in this order, so the order is part of the format.
        with self._file.checked():
            for writer in self._cameras.values():
                self._write_all(writer.finish())
            self._write_episode_columns()
            self._write_all(self._episode_table())
            self._write_all(events.stored())
            self._write_all(self._optional_columns())
            self._write_derived_columns()
            shard_id = shard_id or self._id_hash.digest()[: layout.IDENTITY_BYTES].hex()
            self._write(layout.IDENTITY, np.frombuffer(bytes.fromhex(shard_id), np.uint8))
            self._file.set_attributes(
                format_version=NEWEST_FORMAT, fingerprint=self._recipe.fingerprint
            )
            self._file.reserve_checksums()
            size = self._file.close()
        offsets = self._file.offsets
        return ShardRecord(
            file="",
            episodes=[],
            size=size,
            xxh128=fill_table(self.path, offsets[CHECKSUMS], shard_id) if self._file.path else "",
            id=shard_id,
            offsets={path: at for path, at in offsets.items() if layout.is_mapped(path)},
            counts=Counts.of(self._episodes).to_table(),
            events=events.counts(),
        )

    def abort(self) -> None:
        """Leave no file behind."""
        with suppress(Exception):
            self._file.close()
        self.path.unlink(missing_ok=True)

    def _remove_gaps(self) -> None:
        """After a broken video, move the frames that stay to a new file.

        A column cannot shrink, and an overwritten chunk leaves a hole.
        """
        if not self._cameras or (self._kept == self._planned and not self._has_discarded_frames):
            return
        edges = accumulate((len(episode.observed) for episode in self._episodes), initial=0)
        with self._file.start_over() as old_file:
            for writer in self._cameras.values():
                writer.start_over(self._kept)
            for (start, stop), writer in product(pairwise(edges), self._cameras.values()):
                writer.copy(old_file, range(start, stop))

    def _write(self, path: str, values: Array) -> None:
        """Write a whole column, and add it to the id."""
        self._id_hash.update(as_bytes(values))
        self._file.create(path, values.shape, values.dtype)
        self._file.write(path, 0, values)

    def _write_all(self, columns: Columns) -> None:
        for path, values in columns.items():
            self._write(path, values)

    def _write_episode_columns(self) -> None:
        """Write the episodes' own values, and then their packed copies."""
        episodes = [layout.episode_columns(episode) for episode in self._episodes]
        for path in episodes[0]:
            twin = layout.twin_of(path)
            if twin and all(_are_equal(columns[path], columns[twin]) for columns in episodes):
                self._file.link(path, existing=twin)
            else:
                self._write(path, _concatenate(episodes, path))
        for path, member_paths in layout.packs_of(episodes[0]).items():
            members = [_concatenate(episodes, member) for member in member_paths]
            self._write(path, layout.packed(members))

    def _episode_table(self) -> Columns:
        """Return the columns that have one row for each episode."""
        episodes = self._episodes
        return {
            "episodes/steps": np.array([len(one.observed) - 1 for one in episodes]),
            "episodes/transitions": np.array([len(one.transitions["step"]) for one in episodes]),
            "episodes/terminated": np.array([one.terminated for one in episodes]),
            "episodes/ticks": np.array([len(one.tick_rewards) for one in episodes]),
            "episodes/name": layout.as_utf8(self._names),
            **layout.closing_column([one.has_closing for one in episodes]),
        }

    def _optional_columns(self) -> Columns:
        """Return the groups, and the events that a reshape could not work out from the ticks."""
        columns = {}
        recorded = [episode.recorded.events for episode in self._episodes]
        if names := [name for events in recorded for name in events.name.tolist()]:
            ticks = np.concatenate([events.tick for events in recorded])
            amounts = np.concatenate([events.amount for events in recorded])
            columns[f"{layout.RECORDED_EVENTS}/tick"] = ticks.astype("<i4")
            columns[f"{layout.RECORDED_EVENTS}/name"] = layout.as_utf8(names)
            columns[f"{layout.RECORDED_EVENTS}/amount"] = amounts.astype("<f8")
        groups = [episode.group or "" for episode in self._episodes]
        if any(groups):
            columns["episodes/group"] = layout.as_utf8(groups)
        return columns

    def _write_derived_columns(self) -> None:
        """These follow from the other columns, so they are no part of the id."""
        transitions = [episode.transitions for episode in self._episodes]
        step = _concatenate(transitions, "step")
        duration = _concatenate(transitions, "duration")
        blocks = layout.derived_columns(self._recipe, step, duration, self._episode_table())
        for rows, columns in blocks:
            for path, values in columns.items():
                if rows.start == 0:
                    self._file.create(path, (len(step), *values.shape[1:]), values.dtype)
                self._file.write(path, rows.start, values)


def bytes_of_frames(codec: Codec, frame: FrameShape, episodes: list[Array], camera: str) -> int:
    """Return what the codec adds to a shard for episodes with these (N, H, W, C) uint8 frames.

    It is counted from a file with one byte of frames, which has what any column of them needs.
    """
    file = ColumnFile(None)
    writer = codec.writer(file, camera, frame, planned=sum(map(len, episodes)))
    for start, frames in zip(accumulate(map(len, episodes), initial=0), episodes, strict=False):
        writer.write(start, frames)
        writer.end_episode()
    index_bytes = sum(column.nbytes for column in writer.finish().values())

    least = ColumnFile(None)
    least.create(layout.frames_path(camera), (1,), np.uint8)
    least.write(layout.frames_path(camera), 0, np.zeros(1, np.uint8))
    size = file.close() - least.close() + index_bytes
    return size + size * ENTRY_BYTES // BLOCK_BYTES


def _concatenate(episodes: list[Columns], path: str) -> Array:
    """Join all episodes' parts of one column. A single part is not copied."""
    parts = [columns[path] for columns in episodes]
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _are_equal(first: Array, second: Array) -> bool:
    if first is second:
        return True  # This spares comparing large extras, whose NaNs would also count as unequal.
    return first.dtype == second.dtype and np.array_equal(first, second)
