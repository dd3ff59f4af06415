"""A converted dataset as a source, so that it can be reshaped without its videos.

A shard has the actions, rewards and other fields of every recorded tick. But it has only the frames
of its own steps, already shaped, so some recipes cannot be had from it.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from demoprep.base.arrays import Array, Columns
from demoprep.base.frames import FrameShape
from demoprep.data.closing import real_ticks
from demoprep.data.events import RecordedEvents
from demoprep.data.frames import Closed, Frames, FrameStream, located
from demoprep.data.notices import Effect, Notice, Warn
from demoprep.data.origin import Origin
from demoprep.data.schema import Fields, Schema
from demoprep.data.ties import Kinship
from demoprep.data.trajectory import Trajectory, loaded_trajectory
from demoprep.errors import UsageError
from demoprep.recipe.sections import Images
from demoprep.shaping.images import image_shape
from demoprep.shaping.skip import observed_ticks
from demoprep.sources.recording import Recording
from demoprep.store.catalogue import EpisodeRecord, ShardRecord, Span
from demoprep.store.codecs import load_codec
from demoprep.store.codecs.protocol import Packets, RunCodec
from demoprep.store.manifest import Manifest
from demoprep.store.shard_file import ShardFile


@dataclass(frozen=True, kw_only=True)
class ConvertedRecording(Recording):
    """One episode of a dataset, in the role of the recording that it was made from.

    Attributes:
        span: The rows that it has in its shard.
        schema, extras, frame_skip, images: How the dataset was made.
    """

    shard: ShardRecord
    episode: EpisodeRecord
    span: Span
    schema: Schema
    extras: Fields
    frame_skip: int
    images: Images

    @property
    def folder(self) -> Path:
        assert self.origin.dataset
        return self.origin.dataset

    def load(self, warn: Warn) -> Trajectory:
        for warning in self.episode.warnings:
            effect = self.episode.effects.get(warning)
            warn(Notice(warning, Effect(effect), is_accepted=True) if effect else warning)
        span = self.span
        observed = span.tick_observations
        if not self.episode.recorded_closing:
            observed = slice(observed.start, observed.stop - 1)
        with ShardFile(self.folder, self.shard) as file:
            events = file.recorded_events(span.recorded_events)
            return loaded_trajectory(
                self.origin.name,
                actions=self._read(file, "actions", self.schema.actions, span.ticks),
                rewards=file.rows("ticks/reward", span.ticks),
                cameras={camera: StoredFrames(self, camera) for camera in self.schema.cameras},
                recorded=RecordedEvents(events, includes_gains=self.episode.recorded_gains),
                observations=self._read(file, "obs", self.schema.observations, observed),
                has_closing=self.episode.recorded_closing,
                truncated=self.episode.recorded_truncated,
                success=self.episode.success,
                extras=self._read(file, "extras", self.extras, span.ticks),
                group=self.episode.group,
                fps=self.episode.fps,
                text=self.episode.text,
            )

    def signature(self) -> str:
        return self.shard.xxh128

    def image_digest(self) -> str:
        return self.shard.xxh128

    def stored_cameras(self) -> dict[str, Frames]:
        count = self.episode.recorded_ticks + self.episode.recorded_closing
        return {camera: Closed(StoredFrames(self, camera), count) for camera in self.schema.cameras}

    def _read(self, file: ShardFile, group: str, fields: Fields, rows: slice) -> Columns:
        """Read the fields that the recording had. The others were only filled in."""
        return {
            name: field.decode(file.rows(f"ticks/{group}/{name}", rows))
            for name, field in fields.items()
            if f"{group}/{name}" not in self.episode.filled
        }


@dataclass(frozen=True, eq=False)
class StoredFrames(Frames):
    """One camera of a dataset's episode. It has a frame only for each of `stored_ticks`."""

    recording: ConvertedRecording
    camera: str

    @property
    def frame(self) -> FrameShape:
        return image_shape(self.recorded_frame, self.recording.images)

    @property
    def recorded_frame(self) -> FrameShape:
        return self.recording.episode.recorded_cameras[self.camera]

    def read(self, ticks: Array, warn: Warn) -> FrameStream:
        recording = self.recording
        codec = load_codec(recording.origin.compression)
        numbers = recording.span.observations.start + self.stored_ticks.searchsorted(ticks)
        with ShardFile(recording.folder, recording.shard) as file:
            yield from file.frames(codec, self.camera, self.frame, numbers)

    def runs(self, codec: RunCodec, count: int) -> Iterator[Packets]:
        """Yield the first frames as they are encoded."""
        first = self.recording.span.observations.start
        with ShardFile(self.recording.folder, self.recording.shard) as file:
            yield from codec.episode_runs(file, self.camera, range(first, first + count))

    def why_not(self, ticks: Array, images: Images) -> str | None:
        """Say why shaping these frames would not give what shaping the recording does, if so."""
        *stored_size, stored_channels = self.frame
        *wanted_size, wanted_channels = image_shape(self.recorded_frame, images)
        *recorded_size, _ = self.recorded_frame
        if wanted_channels > stored_channels:
            return "its frames are gray, and colour cannot be had from gray"
        if wanted_size != stored_size and self.frame != self.recorded_frame:
            change = "gray" if stored_size == recorded_size else "resized"
            return (
                f"its frames are already {change}, "
                "and a resize after that gives other pixels than resizing the recording"
            )

        missing = np.setdiff1d(ticks, self.stored_ticks)
        kept_ticks = self.recording.episode.ticks
        frame_skip = self.recording.frame_skip
        if not len(missing):
            return None
        if missing[-1] > kept_ticks:
            return f"it was cut at tick {kept_ticks}, and has no later frames"
        if missing[0] < ticks[-1]:
            return f"the new frame skip is no multiple of its frame skip {frame_skip}"
        return f"the cut at tick {missing[0]} is inside a step of {frame_skip} ticks"

    @property
    def stored_ticks(self) -> Array:
        """The (S+1,) tick of each stored frame. A made-up one has that of the frame before."""
        episode = self.recording.episode
        observed = observed_ticks(episode.ticks, self.recording.frame_skip)
        return real_ticks(observed, episode.ticks + episode.has_closing)


def stored_runs(
    frames: Frames, ticks: Array, frame: FrameShape, *, compression: str, quality: int | None
) -> Iterator[Packets] | None:
    """Return the frames at `ticks` as encoded runs that a shard can copy, if there are such runs.

    Nothing is read until the result is iterated.
    """
    whole, ticks = located(frames, ticks)
    if not isinstance(whole, StoredFrames):
        return None
    origin = whole.recording.origin
    codec = load_codec(origin.compression)
    is_as_stored = (
        (compression, quality, frame) == (origin.compression, origin.quality, whole.frame)
        # The runs still serve after a cut, which only leaves out the last frames.
        and np.array_equal(ticks, whole.stored_ticks[: len(ticks)])
    )
    return whole.runs(codec, len(ticks)) if is_as_stored and isinstance(codec, RunCodec) else None


def check_stored(frames: Frames, ticks: Array, images: Images) -> None:
    """Refuse frames of a dataset that cannot be had at these (N,) rising ticks, in this form."""
    whole, ticks = located(frames, ticks)
    if isinstance(whole, StoredFrames) and (reason := whole.why_not(ticks, images)):
        raise UsageError(
            f"{whole.recording.origin.name} in {whole.recording.folder} cannot be reshaped like "
            f"this: {reason}; convert the recordings instead"
        )


def converted_recordings(folder: Path, manifest: Manifest) -> Iterator[ConvertedRecording]:
    """Yield every episode of a dataset, in stored order."""
    recipe = manifest.recipe
    assert recipe.fitted
    source_frame_skip = manifest.source_frame_skip
    for shard in manifest.shards:
        slim_shard = shard.slim()
        for episode, span in shard.spans():
            origin = Origin(
                name=episode.name,
                task=episode.task,
                path=(*folder.parts, episode.name),
                declared=manifest.declaration_of(episode),
                is_accepted=True,  # Any guess in it was accepted when it was converted.
                dataset=folder,
                compression=manifest.compression,
                quality=manifest.quality,
                filled=tuple(episode.filled),
                stored_ticks=episode.ticks,
                append=episode.append,
                identity=episode.source,
                kinship=Kinship(episode.ties, episode.seat),
                is_lossy=episode.lossy,
                held_ticks=episode.held_ticks,
                held_actions=episode.held_actions,
                source_frame_skip=source_frame_skip,
            )
            yield ConvertedRecording(
                origin=origin,
                shard=slim_shard,
                episode=episode,
                span=span,
                schema=recipe.fitted.schema,
                extras=manifest.extras,
                frame_skip=recipe.frame_skip,
                images=recipe.images,
            )
