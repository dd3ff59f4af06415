"""The pickled trajectories of release 0.1.

What such a trajectory holds arrives with its old attributes, whichever class it has. `restore`
reads those, and builds today's parts from them. No file is opened, but for a Minari dataset.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from demoprep.base.arrays import Array
from demoprep.base.frames import FrameShape
from demoprep.data.frames import Frames, FrameStream
from demoprep.data.history import History
from demoprep.data.lazy_frames import LazyFrames
from demoprep.data.names import DEFAULT_CAMERA
from demoprep.data.notices import Warn, ignore
from demoprep.data.origin import Origin
from demoprep.data.trajectory import Trajectory, cameras_of, fill
from demoprep.data.video_file import VideoFile
from demoprep.media.blobs import UNREADABLE
from demoprep.sources.dataset import ConvertedRecording, StoredFrames
from demoprep.sources.provenance import LoadedRecording
from demoprep.sources.recording import Recording
from demoprep.store.catalogue import EpisodeRecord, ShardRecord, Span

_FORMAT_FACTS: dict[str, dict[str, Any]] = {
    "MineRLRecording": {"format": "minerl"},
    "VptRecording": {"format": "vpt", "default_size": (128, 128)},
}


class OldPart:
    """Holds the attributes of an object whose class is gone."""


@dataclass(frozen=True, eq=False)
class ReloadedFrames(Frames):
    """The frames of a recording, which is loaded again when they are first read."""

    recording: Recording
    shape: FrameShape

    @property
    def frame(self) -> FrameShape:
        return self.shape

    def read(self, ticks: Array, warn: Warn) -> FrameStream:
        return self._frames.read(ticks, warn)

    def check(self, warn: Warn) -> None:
        self._frames.check(warn)

    def head(self, ticks: int) -> Frames:
        return self._frames.head(ticks)

    @cached_property
    def _frames(self) -> Frames:
        return cameras_of(self.recording.load(ignore))[DEFAULT_CAMERA]


def restore(trajectory: Trajectory, state: dict[str, Any]) -> None:
    fields: dict[str, Any] = {"extras": {}, "group": None, "fps": None, "text": ""} | state
    states = fields.pop("_file_states", {})
    history = History()
    if old := fields.pop("_history", None):
        history.recorded = old.recorded
        history.place = old.place and (old.place.whole_name, old.place.observations)
        history.is_spliced = old.is_spliced
        if old.provenance:
            _add_provenance(history, old.provenance, group=fields["group"])

    frames = fields["frames"]
    if isinstance(frames, OldPart):
        frames = _lazy_frames(frames)
    elif isinstance(frames, Path):
        old_video = fields | {"length": len(fields["rewards"]), "path": frames}
        frames = _video_file(old_video, states.get(f"its video {frames}")).lazy()
    fill(trajectory, fields, {} if frames is None else {DEFAULT_CAMERA: frames}, history)


def _video_file(old: dict[str, Any], state: Any) -> VideoFile:
    kept = {key: old[key] for key in ("name", "length", "path", "first_frame")}
    return VideoFile(**kept, first_digest=state.digest if state else UNREADABLE)


def _lazy_frames(old: Any) -> LazyFrames:
    video = old.video
    if hasattr(video, "path"):
        own = _video_file(vars(video), video.state)
        return LazyFrames(own, old.ticks, source=own)
    loaded = _loaded(video, warnings=())
    whole: Frames = ReloadedFrames(loaded.recording, video.stored_frame)
    if isinstance(loaded.recording, ConvertedRecording):
        whole = StoredFrames(loaded.recording, DEFAULT_CAMERA)
    return LazyFrames(whole, old.ticks, source=loaded)


def _add_provenance(history: History, old: Any, group: str | None) -> None:
    history.recipe = old.recipe
    history.origin = Origin(
        name="",
        task=old.task,
        steps_of=old.steps.source if old.steps else "",
        source_frame_skip=old.source_frame_skip,
    )
    if not old.untouched:
        return
    history.source = loaded = _loaded(old.untouched.video, old.warnings)
    history.origin = replace(history.origin, declared=loaded.recording.origin.declared)
    history.ties = ()
    history.is_group_implied = group == loaded.name
    loaded.fields = old.fields
    if not old.dataset:  # The record of a dataset's episode lacked its side of the split.
        loaded.untouched = (loaded.name, old.untouched.signature, None)


def _loaded(video: Any, warnings: tuple[str, ...]) -> LoadedRecording:
    old = video.recording
    origin = Origin(**vars(old.origin), **_FORMAT_FACTS.get(type(old).__name__, {}))
    if hasattr(
        old, "storage"
    ):  # It held Minari's own readers, so all but its folder is read again.
        storage = old.storage.open(vars(old.storage)["_folder"])
        old = replace(old, storage=storage)
        origin = replace(origin, declared=storage.declaration)
    is_episode = isinstance(old, ConvertedRecording)
    return LoadedRecording(
        name=video.name,
        recording=_episode(vars(old), origin) if is_episode else replace(old, origin=origin),
        loaded_signature=video.loaded_signature,
        warnings=warnings,
    )


def _episode(old: dict[str, Any], origin: Origin) -> ConvertedRecording:
    record = dict(vars(old["episode"]))
    if frame := record.pop("recorded_frame", None):
        record["recorded_cameras"] = {DEFAULT_CAMERA: tuple(frame)}
    episode = EpisodeRecord(**record)

    def rows(first: str, count: int) -> slice:
        return slice(old[first], old[first] + count)

    return ConvertedRecording(
        origin=replace(
            origin,
            is_accepted=True,
            dataset=old["folder"],
            compression=old["compression"],
            quality=old["quality"],
            filled=tuple(episode.filled),
            identity=episode.source,
            is_lossy=episode.lossy,
        ),
        span=Span(
            ticks=rows("first_tick", episode.recorded_ticks),
            tick_observations=rows("first_tick_observation", episode.recorded_ticks + 1),
            recorded_events=rows("first_recorded_event", episode.recorded_events),
            steps=slice(0),  # A recording reads none of those columns.
            observations=rows("first_frame", episode.steps + 1),
        ),
        shard=ShardRecord(**vars(old["shard"])).slim(),
        episode=episode,
        **{key: old[key] for key in ("schema", "extras", "frame_skip", "images")},
    )
