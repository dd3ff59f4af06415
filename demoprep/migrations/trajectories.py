"""The pickled trajectories of release 0.1.

What such a trajectory holds arrives with its old attributes, whichever class it has. `restore`
reads those, and builds today's parts from them. No file is opened.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from demoprep.base.arrays import Array
from demoprep.base.frames import FrameShape
from demoprep.data.frames import ArrayFrames, Frames, FrameStream
from demoprep.data.history import History
from demoprep.data.lazy_frames import LazyFrames
from demoprep.data.names import DEFAULT_CAMERA
from demoprep.data.notices import Warn, ignore
from demoprep.data.trajectory import Trajectory, cameras_of, fill
from demoprep.data.video_file import VideoFile
from demoprep.sources.dataset import ConvertedRecording, StoredFrames
from demoprep.sources.provenance import LoadedRecording, Provenance
from demoprep.sources.recording import Origin, Recording, Stored
from demoprep.store.catalogue import Span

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
    fields: dict[str, Any] = {"extras": {}, "group": None} | state
    old_history = fields.pop("_history", History())
    states = fields.pop("_file_states", {})
    history = History(
        recorded=old_history.recorded,
        place=old_history.place,
        is_spliced=old_history.is_spliced,
    )

    frames = fields["frames"]
    cameras: dict[str, Frames] = {}
    if isinstance(frames, OldPart):
        cameras[DEFAULT_CAMERA] = fields["frames"] = _lazy_frames(frames)
    elif isinstance(frames, Path):
        video = VideoFile(
            name=fields["name"],
            length=len(fields["rewards"]),
            path=frames,
            first_frame=fields["first_frame"],
            state=states.get(f"its video {frames}"),
        )
        cameras[DEFAULT_CAMERA] = video.lazy()
    elif frames is not None:
        cameras[DEFAULT_CAMERA] = ArrayFrames(frames)

    if old_history.provenance:
        history = _with_provenance(history, old_history.provenance, group=fields["group"])
    fill(trajectory, fields, cameras, history)


def _lazy_frames(old: Any) -> LazyFrames:
    video = old.video
    if hasattr(video, "path"):
        own = VideoFile(
            name=video.name,
            length=video.length,
            path=video.path,
            first_frame=video.first_frame,
            state=video.state,
        )
        return LazyFrames(own, old.ticks, source=own)
    loaded = _loaded(video, warnings=())
    whole: Frames = ReloadedFrames(loaded.recording, video.stored_frame)
    if isinstance(loaded.recording, ConvertedRecording):
        whole = StoredFrames(loaded.recording, DEFAULT_CAMERA)
    return LazyFrames(whole, old.ticks, source=loaded)


def _with_provenance(history: History, old: Any, group: str | None) -> History:
    origin = Origin(
        name="",
        task=old.task,
        steps_of=old.steps.source if old.steps else "",
        source_frame_skip=old.source_frame_skip,
    )
    provenance = Provenance(origin=origin, fields=old.fields, recipe=old.recipe)
    if not old.untouched:
        return replace(history, provenance=provenance)

    loaded = _loaded(old.untouched.video, old.warnings)
    origin = replace(origin, declared=loaded.recording.origin.declared)
    provenance = replace(provenance, origin=origin, loaded=loaded)
    if not old.dataset:  # The record of a dataset's episode lacked its side of the split.
        provenance = replace(provenance, untouched=(loaded.name, old.untouched.signature, None))
    return replace(history, provenance=provenance, ties=(), is_group_implied=group == loaded.name)


def _loaded(video: Any, warnings: tuple[str, ...]) -> LoadedRecording:
    old = video.recording
    origin = Origin(**vars(old.origin), **_FORMAT_FACTS.get(type(old).__name__, {}))
    if hasattr(old, "storage"):
        origin = replace(origin, declared=old.storage.declaration)
    is_episode = isinstance(old, ConvertedRecording)
    return LoadedRecording(
        name=video.name,
        recording=_episode(vars(old), origin) if is_episode else replace(old, origin=origin),
        loaded_signature=video.loaded_signature,
        warnings=warnings,
    )


def _episode(old: dict[str, Any], origin: Origin) -> ConvertedRecording:
    episode = old["episode"]

    def rows(first: str, count: int) -> slice:
        return slice(old[first], old[first] + count)

    stored = Stored(
        folder=old["folder"],
        compression=old["compression"],
        quality=old["quality"],
        filled=tuple(episode.filled),
    )
    return ConvertedRecording(
        origin=replace(
            origin, is_accepted=True, stored=stored, identity=episode.source, is_lossy=episode.lossy
        ),
        span=Span(
            ticks=rows("first_tick", episode.recorded_ticks),
            tick_observations=rows("first_tick_observation", episode.recorded_ticks + 1),
            recorded_events=rows("first_recorded_event", episode.recorded_events),
            steps=slice(0),  # A recording reads none of those columns.
            observations=rows("first_frame", episode.steps + 1),
        ),
        **{
            key: old[key]
            for key in ("shard", "episode", "schema", "extras", "frame_skip", "images")
        },
    )
