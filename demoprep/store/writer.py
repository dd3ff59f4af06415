"""Writes one shard: the frames as they arrive, and the small columns at the end."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from demoprep.base.arrays import Array, Columns, as_bytes
from demoprep.base.frames import FrameShape
from demoprep.recipe import Recipe
from demoprep.shaping.shaper import ShapedEpisode
from demoprep.store import layout
from demoprep.store.checksums import CHECKSUMS
from demoprep.store.codecs.protocol import Codec, FrameWriter, Packets, RunWriter, WrittenFrames
from demoprep.store.event_table import EVENT_NAMES, EventTable, as_utf8, event_table
from demoprep.store.hdf import ColumnFile, ColumnId
from demoprep.store.json_file import NEWEST_FORMAT


@dataclass(frozen=True)
class WrittenShard:
    """A complete shard that is still under its temporary name."""

    path: Path
    size: int
    """The file's size in bytes."""
    xxh128: str
    """The hash of the whole file."""
    id: str
    """The `id` column in hex."""
    offsets: dict[str, int]
    """The byte at which each column starts, for the columns that the reader uses."""
    events: dict[str, int]
    """How many events of each name the shard's table has."""


class ShardWriter:
    """Writes episodes into a new file.

    For each episode, call `append_frames` any number of times, and then `end_episode` or
    `discard_episode`. At the end, call `finish` or `abort`.
    """

    def __init__(
        self, file: ColumnFile, recipe: Recipe, frame: FrameShape | None, planned: int, codec: Codec
    ) -> None:
        """`frame` is None without images. `planned` is the most frames that will be kept."""
        self._recipe = recipe
        self._file = file
        self._frames: FrameWriter | None = None
        if frame:
            self._frames = codec.writer(self._file, frame, planned)
        # The id is a digest of the recipe, the frames and the small columns. Hashing every frame
        # would be slow, so the digest of each episode's recording stands in for them.
        self._id_hash = hashlib.sha256(recipe.fingerprint.encode())
        self._names: list[str] = []
        self._episodes: list[ShapedEpisode] = []
        self._frames_in_episode = 0

    @property
    def path(self) -> Path:
        """Where the file is now. `finish` may move it."""
        return self._file.path

    def append_frames(self, block: Array) -> None:
        """Add (N, H, W, C) uint8 frames to the current episode."""
        assert self._frames
        self._frames.append_frames(block)
        self._frames_in_episode += len(block)

    def append_run(self, packets: Packets) -> None:
        """Add frames that this shard's codec has already encoded, in place of `append_frames`."""
        assert isinstance(self._frames, RunWriter)
        self._frames.append_run(packets)
        self._frames_in_episode += len(packets)

    def end_episode(self, name: str, episode: ShapedEpisode, source: str) -> None:
        """Keep the current episode. `source` is a digest of its whole recording."""
        if self._frames:
            if self._frames_in_episode != len(episode.observed):
                raise AssertionError(f"{name} gave {self._frames_in_episode} frames")
            self._frames.end_episode()
        self._frames_in_episode = 0
        self._names.append(name)
        self._episodes.append(episode)
        self._id_hash.update(source.encode())

    def discard_episode(self) -> None:
        """Drop the frames that were appended since the last episode ended, if there are any."""
        if self._frames:
            self._frames.discard_episode()
        self._frames_in_episode = 0

    def finish(self, shard_id: str = "") -> WrittenShard:
        """Write the small columns and close the file. At least one episode must have been kept.

        A repair gives the old shard's `shard_id`, on which saved positions and reshapes depend.
        """
        frames = self._frames.finish() if self._frames else WrittenFrames()
        offsets = dict(frames.offsets)
        # The id is a digest of the columns in this order, so the order is part of the format.
        with self._file.checked():
            for path, values in frames.index_columns.items():
                offsets[path] = self._write(path, values)
            offsets |= self._write_episode_columns()
            self._write_episode_table()
            episode_events = [episode.events for episode in self._episodes]
            events = event_table(episode_events, self._recipe.frame_skip)
            offsets |= self._write_events(events)
            self._write_recorded_events()
            self._write_groups()
            self._write_derived_columns()
            shard_id = shard_id or self._id_hash.digest()[: layout.IDENTITY_BYTES].hex()
            id_column = np.frombuffer(bytes.fromhex(shard_id), np.uint8)
            offsets[layout.IDENTITY] = self._write(layout.IDENTITY, id_column)
            self._file.set_attributes(
                format_version=NEWEST_FORMAT, fingerprint=self._recipe.fingerprint
            )
            offsets[CHECKSUMS] = self._file.reserve_checksums()
            self._file.close()
        xxh128 = self._file.fill_checksums(offsets[CHECKSUMS], shard_id)
        return WrittenShard(
            path=self.path,
            size=self._file.size(),
            xxh128=xxh128,
            id=shard_id,
            offsets=offsets,
            events=events.counts(),
        )

    def abort(self) -> None:
        """Leave no file behind."""
        with suppress(Exception):
            self._file.close()
        self.path.unlink(missing_ok=True)

    def _write(self, path: str, values: Array) -> int:
        """Write a whole column, add it to the id, and return its offset in the file."""
        self._id_hash.update(as_bytes(values))
        column = self._file.create(path, values.shape, values.dtype)
        self._file.write(column, 0, values)
        return column.get_offset() or 0  # An empty column has none.

    def _write_episode_columns(self) -> dict[str, int]:
        """Write the episodes' own values, and return the offsets that the reader needs."""
        episodes = [layout.episode_columns(episode) for episode in self._episodes]
        offsets: dict[str, int] = {}
        for path in episodes[0]:
            twin = layout.twin_of(path)
            if twin and all(_are_equal(columns[path], columns[twin]) for columns in episodes):
                self._file.link(path, existing=twin)
                offsets[path] = offsets[twin]
            else:
                offsets[path] = self._write(path, _concatenate(episodes, path))
        for path, member_paths in layout.packs_of(episodes[0]).items():
            members = [_concatenate(episodes, member) for member in member_paths]
            offsets[path] = self._write(path, layout.packed(members))
        return {path: offset for path, offset in offsets.items() if layout.is_mapped(path)}

    def _write_episode_table(self) -> None:
        """Write the columns under `episodes/`, which have one row for each episode."""
        episodes = self._episodes
        table = {
            "steps": np.array([_step_count(episode) for episode in episodes]),
            "transitions": np.array([_transition_count(episode) for episode in episodes]),
            "terminated": np.array([episode.terminated for episode in episodes]),
            "ticks": np.array([len(episode.tick_rewards) for episode in episodes]),
            "name": as_utf8(self._names),
        }
        for name, values in table.items():
            self._write(f"episodes/{name}", values)

    def _write_events(self, events: EventTable) -> dict[str, int]:
        """Write the columns under `events/`, and return the offsets that the reader needs."""
        self._write(EVENT_NAMES, as_utf8(events.names))
        offsets = {}
        for name, values in events.columns.items():
            offsets[f"events/{name}"] = self._write(f"events/{name}", values)
        return offsets

    def _write_recorded_events(self) -> None:
        """Keep the events that a reshape could not work out from the other tick columns."""
        recorded = [episode.recorded.events for episode in self._episodes]
        names = [name for events in recorded for name in events.name.tolist()]
        if not names:
            return
        columns = {
            "tick": np.concatenate([events.tick for events in recorded]).astype("<i4"),
            "name": as_utf8(names),
            "amount": np.concatenate([events.amount for events in recorded]).astype("<f8"),
        }
        for name, values in columns.items():
            self._write(f"{layout.RECORDED_EVENTS}/{name}", values)

    def _write_groups(self) -> None:
        groups = [episode.group or "" for episode in self._episodes]
        if any(groups):
            self._write("episodes/group", as_utf8(groups))

    def _write_derived_columns(self) -> None:
        """These follow from the other columns, so they are no part of the id."""
        episodes = self._episodes
        transitions = [episode.transitions for episode in episodes]
        step = _concatenate(transitions, "step")
        derived = layout.DerivedColumns(
            self._recipe,
            step=step,
            duration=_concatenate(transitions, "duration"),
            episode_steps=[_step_count(episode) for episode in episodes],
            episode_transitions=[_transition_count(episode) for episode in episodes],
            episode_terminated=[episode.terminated for episode in episodes],
        )
        created: dict[str, ColumnId] = {}
        for rows, columns in derived.blocks():
            for path, values in columns.items():
                if path not in created:
                    shape = (len(step), *values.shape[1:])
                    created[path] = self._file.create(path, shape, values.dtype)
                self._file.write(created[path], rows.start, values)


def _step_count(episode: ShapedEpisode) -> int:
    return len(episode.observed) - 1


def _transition_count(episode: ShapedEpisode) -> int:
    return len(episode.transitions["step"])


def _concatenate(episodes: list[Columns], path: str) -> Array:
    """Join all episodes' parts of one column. A single part is not copied."""
    parts = [columns[path] for columns in episodes]
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _are_equal(first: Array, second: Array) -> bool:
    if first is second:
        return True  # This spares comparing large extras, whose NaNs would also count as unequal.
    return first.dtype == second.dtype and np.array_equal(first, second)
