"""A converted dataset as a source, so that it can be reshaped without its videos."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

import numpy as np

from demoprep.base.arrays import Array, Columns
from demoprep.base.frames import FrameShape
from demoprep.data.declared import UNDECLARED, Declaration
from demoprep.data.events import RecordedEvents, TickEvents, no_events
from demoprep.data.extras import Extras
from demoprep.data.held import HeldActions
from demoprep.data.schema import Fields, Schema
from demoprep.data.ties import Kinship
from demoprep.data.trajectory import LoadedTrajectory, Trajectory
from demoprep.errors import UsageError
from demoprep.recipe.sections import Images
from demoprep.shaping.images import image_shape
from demoprep.shaping.skip import observed_ticks
from demoprep.sources.notices import Effect, Notice
from demoprep.sources.recording import Frames, Origin, Recording, Warn
from demoprep.store import layout
from demoprep.store.checksums import CHECKSUMS
from demoprep.store.codecs import load_codec
from demoprep.store.codecs.protocol import Packets, RunCodec
from demoprep.store.columns import TickColumns, open_ticks, stream_frames, stream_runs
from demoprep.store.manifest import Manifest
from demoprep.store.records import EpisodeRecord, ShardRecord


@dataclass(frozen=True, kw_only=True)
class ConvertedRecording(Recording):
    """One episode of a dataset, in the role of the recording that it was made from.

    A shard has the actions, rewards and other fields of every recorded tick. But it has only the
    frames of its own steps, already shaped, so some recipes cannot be had from it.
    """

    origin: Origin
    folder: Path
    shard: ShardRecord
    episode: EpisodeRecord

    # These say where the episode starts in its shard.
    first_tick: int
    """The first row in `ticks/actions/*` and `ticks/reward`."""
    first_tick_observation: int
    """The first row in `ticks/obs/*`, where each episode has one row more than it has ticks."""
    first_recorded_event: int
    """The first row in `ticks/events/*`."""
    first_frame: int

    # These say how the dataset was made.
    schema: Schema
    extras: Extras
    frame_skip: int
    images: Images
    compression: str
    quality: int | None
    source_frame_skip: int = 1
    declared: Declaration = UNDECLARED

    def identity(self, signature: str, image_digest: str) -> str:
        return self.episode.source

    def kinship(self, identity: str, group: str | None) -> Kinship:
        return Kinship(self.episode.ties, self.episode.seat)

    @property
    def held_ticks(self) -> int:
        return self.episode.held_ticks

    @property
    def held_actions(self) -> HeldActions:
        return self.episode.held_actions

    @property
    def is_lossy(self) -> bool:
        return self.episode.lossy

    def size(self) -> int:
        """The episode has no file of its own."""
        return 0

    def signature(self) -> str:
        return self.shard.xxh128

    def image_digest(self) -> str:
        return self.shard.xxh128

    def frame_shape(self) -> FrameShape | None:
        if not self.episode.recorded_frame:
            return None
        height, width, channels = self.episode.recorded_frame
        return (height, width, channels)

    def load(self, warn: Warn) -> Trajectory:
        for warning in self.episode.warnings:
            effect = self.episode.effects.get(warning)
            warn(Notice(warning, Effect(effect), is_accepted=True) if effect else warning)
        length = self.episode.recorded_ticks
        tick_rows = slice(self.first_tick, self.first_tick + length)
        obs_rows = slice(self.first_tick_observation, self.first_tick_observation + length + 1)
        with open_ticks(self.folder, self.shard) as columns:
            actions = self._read_fields(columns, "actions", self.schema.actions, tick_rows)
            rewards = columns.rows("ticks/reward", tick_rows)
            observations = self._read_fields(columns, "obs", self.schema.observations, obs_rows)
            extras = self._read_extras(columns, tick_rows)
            events = self._read_recorded_events(columns)
        return LoadedTrajectory(
            self.origin.name,
            actions,
            rewards,
            observations=observations,
            truncated=self.episode.recorded_truncated,
            success=self.episode.success,
            extras=extras,
            group=self.episode.group,
            recorded=RecordedEvents(events, includes_gains=self.episode.recorded_gains),
        )

    def frames(self, length: int, ticks: Array, warn: Warn) -> Frames:
        assert self.schema.frame
        steps = self._stored_ticks().searchsorted(ticks)
        yield from stream_frames(
            self.folder,
            self.shard,
            codec=load_codec(self.compression),
            frame=image_shape(self.schema.frame, self.images),
            numbers=self.first_frame + steps,
        )

    def stored_runs(
        self, ticks: Array, frame: FrameShape, *, compression: str, quality: int | None
    ) -> Iterator[Packets] | None:
        """The runs still serve after a cut, which only leaves out the last frames."""
        assert self.schema.frame
        codec = load_codec(self.compression)
        is_as_stored = (
            (compression, quality) == (self.compression, self.quality)
            and frame == image_shape(self.schema.frame, self.images)
            and np.array_equal(ticks, self._stored_ticks()[: len(ticks)])
        )
        if not is_as_stored or not isinstance(codec, RunCodec):
            return None
        frames = range(self.first_frame, self.first_frame + len(ticks))
        return stream_runs(self.folder, self.shard, codec=codec, frames=frames)

    def check_shaping(self, ticks: Array, images: Images) -> None:
        recorded = self.frame_shape()
        if recorded:
            self._check_pixels(recorded, images)
            self._check_ticks(ticks)
        inner_ticks = ticks[ticks < self.episode.recorded_ticks]
        if self.held_ticks and np.any(inner_ticks % self.held_ticks):
            self._refuse(f"some of its values are known only for steps of {self.held_ticks} ticks")

    def _check_pixels(self, recorded: FrameShape, images: Images) -> None:
        """Refuse unless shaping the stored frames gives what shaping the recording would."""
        stored = image_shape(recorded, self.images)
        *stored_size, stored_channels = stored
        *wanted_size, wanted_channels = image_shape(recorded, images)
        *recorded_size, _ = recorded
        if wanted_channels > stored_channels:
            self._refuse("its frames are gray, and colour cannot be had from gray")
        if wanted_size != stored_size and stored != recorded:
            change = "gray" if stored_size == recorded_size else "resized"
            self._refuse(
                f"its frames are already {change}, "
                "and a resize after that gives other pixels than resizing the recording"
            )

    def _check_ticks(self, ticks: Array) -> None:
        """Refuse unless the shard has a frame for each of these rising ticks."""
        missing = np.setdiff1d(ticks, self._stored_ticks())
        if not len(missing):
            return
        if missing[-1] > self.episode.ticks:
            self._refuse(f"it was cut at tick {self.episode.ticks}, and has no later frames")
        if missing[0] < ticks[-1]:
            self._refuse(f"the new frame skip is no multiple of its frame skip {self.frame_skip}")
        # Only the last frame is missing.
        self._refuse(f"the cut at tick {missing[0]} is inside a step of {self.frame_skip} ticks")

    def _stored_ticks(self) -> Array:
        """The tick of each frame that the shard has of this episode."""
        return observed_ticks(self.episode.ticks, self.frame_skip)

    def _refuse(self, reason: str) -> NoReturn:
        raise UsageError(
            f"{self.origin.name} in {self.folder} cannot be reshaped like this: {reason}; "
            "convert the recordings instead"
        )

    def _read_fields(
        self, columns: TickColumns, group: str, fields: Fields, rows: slice
    ) -> Columns:
        """Read the fields that the recording had. The others were only filled with zeros."""
        values = {}
        for name, field in fields.items():
            if f"{group}/{name}" not in self.episode.filled:
                stored = columns.rows(f"ticks/{group}/{name}", rows)
                values[name] = field.decode(stored)
        return values

    def _read_extras(self, columns: TickColumns, rows: slice) -> Columns:
        return {
            name: columns.rows(f"ticks/extras/{name}", rows)
            for name in self.extras
            if f"extras/{name}" not in self.episode.filled
        }

    def _read_recorded_events(self, columns: TickColumns) -> TickEvents:
        count = self.episode.recorded_events
        if not count:
            return no_events()
        rows = slice(self.first_recorded_event, self.first_recorded_event + count)
        return TickEvents(
            tick=columns.rows(f"{layout.RECORDED_EVENTS}/tick", rows).astype(np.int64),
            name=np.char.decode(columns.rows(f"{layout.RECORDED_EVENTS}/name", rows), "utf-8"),
            amount=columns.rows(f"{layout.RECORDED_EVENTS}/amount", rows),
        )


def converted_recordings(folder: Path, manifest: Manifest) -> Iterator[ConvertedRecording]:
    """Yield every episode of a dataset, in stored order."""
    recipe = manifest.recipe
    assert recipe.fitted
    source_frame_skip = manifest.source_frame_skip
    for record in manifest.shards:
        shard = _slim_record(record, manifest)
        first_tick = 0
        first_tick_observation = 0
        first_recorded_event = 0
        first_frame = 0
        for episode in record.episodes:
            path = (*folder.parts, episode.name)
            yield ConvertedRecording(
                origin=Origin(name=episode.name, task=episode.task, path=path),
                folder=folder,
                shard=shard,
                episode=episode,
                first_tick=first_tick,
                first_tick_observation=first_tick_observation,
                first_recorded_event=first_recorded_event,
                first_frame=first_frame,
                schema=recipe.fitted.schema,
                extras=manifest.extras,
                frame_skip=recipe.frame_skip,
                images=recipe.images,
                compression=manifest.compression,
                quality=manifest.quality,
                source_frame_skip=source_frame_skip,
                declared=manifest.declaration_of(episode),
            )
            first_tick += episode.recorded_ticks
            first_tick_observation += episode.recorded_ticks + 1
            first_recorded_event += episode.recorded_events
            first_frame += episode.steps + 1


def _slim_record(shard: ShardRecord, manifest: Manifest) -> ShardRecord:
    """Keep only what identifies the file and reads its frames, since each recording is pickled."""
    frame_counts = [episode.steps + 1 for episode in shard.episodes]
    needed = {layout.IDENTITY, CHECKSUMS, *manifest.codec.column_lengths(frame_counts)}
    return ShardRecord(
        file=shard.file,
        episodes=[],
        size=shard.size,
        xxh128=shard.xxh128,
        id=shard.id,
        offsets={path: offset for path, offset in shard.offsets.items() if path in needed},
    )
