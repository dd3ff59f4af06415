"""Presents a `Trajectory` object that a user gives as a recording. `intake` makes one."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from demoprep.base.arrays import Array
from demoprep.base.hashing import arrays_hash, digest
from demoprep.data.frames import LazyFrames
from demoprep.data.schema import FrameShape
from demoprep.data.trajectory import Trajectory, recorded_events
from demoprep.errors import TrajectoryError, UsageError
from demoprep.media.blobs import Blob
from demoprep.recipe import Recipe
from demoprep.recipe.sections import Images
from demoprep.sources.contents import InFile, InMemory
from demoprep.sources.provenance import Provenance, Steps, set_provenance
from demoprep.sources.recording import Frames, Origin, Recording, ShortVideoError, Warn, ignore
from demoprep.sources.videos import RecordingVideo, Video, video_of


class AgentTrajectory(Trajectory):
    """An episode out of a replay buffer. Its frame skip is applied already, so a tick is a step."""

    def shaped_by(self, recipe: Recipe) -> Self:
        """Note the recipe that converts it without shaping it a second time, and return it."""
        set_provenance(self, Provenance(recipe=recipe, steps=Steps(source="a replay buffer")))
        return self


@dataclass(frozen=True, kw_only=True, eq=False)
class OwnRecording(Recording):
    """A user's own trajectory. Its frames are an array, some frames of a video, or none.

    Attributes:
        content: Its arrays.
        content_signature: Their digest.
        frames_digest: The digest of its frames, or of the whole video that they are in.
        video: The whole video that its frames are in, which other pieces may share.
        read_decoded: Stands in for `video.frames`, if the video is decoded already.
        warnings: What was noticed when it was loaded from a recording.
        steps: Set if its frame skip is applied already.
        may_default_to_raw, source_frame_skip, changed_fields: As in `Recording`.
    """

    origin: Origin
    content: InMemory | InFile
    content_signature: str
    frames_digest: str
    video: Video | None
    read_decoded: Callable[[Array, Warn], Frames] | None = None
    warnings: tuple[str, ...]
    steps: Steps | None
    may_default_to_raw: bool = False
    source_frame_skip: int | None = None
    changed_fields: frozenset[str] = frozenset()

    @property
    def holds_frames(self) -> bool:
        """Whether the frames are an array in memory, which pickling the recording would copy."""
        return isinstance(self.content, InMemory) and self.content.frames is not None

    @property
    def frames_source(self) -> Recording:
        if isinstance(self.video, RecordingVideo):
            return self.video.recording
        return self

    @property
    def default_size(self) -> tuple[int, int] | None:
        if isinstance(self.video, RecordingVideo):
            return self.video.recording.default_size
        return None

    def load(self, warn: Warn) -> Trajectory:
        for warning in self.warnings:
            warn(warning)
        return self.content.load().trajectory

    def frame_shape(self) -> FrameShape | None:
        if isinstance(self.video, RecordingVideo):
            return self.video.recorded_frame
        if self.video:
            return self.video.frame
        return self.content.frame

    def video_ticks(self) -> Array:
        """Return the (T+1,) tick of each observation in `video`."""
        video_ticks = self.content.load().video_ticks
        assert video_ticks is not None
        return video_ticks

    def frames(self, length: int, ticks: Array, warn: Warn) -> Frames:
        if self.video is None:
            yield from self.content.read_frames(ticks)
            return
        video_ticks = self.video_ticks()
        read = self.read_decoded or self.video.frames
        try:
            yield from read(video_ticks[ticks], warn)
        except ShortVideoError as short_video:
            frame_count = int(np.count_nonzero(video_ticks <= short_video.ticks))
            if frame_count < 2:
                raise TrajectoryError(f"{short_video}, and this piece is not among them") from None
            raise ShortVideoError(str(short_video), ticks=frame_count - 1) from None

    def size(self) -> int:
        video_size = self.video.size() if self.video else 0
        return self.content.size() + video_size

    def signature(self) -> str:
        return self.content_signature

    def image_digest(self) -> str:
        return self.frames_digest

    def check_shaping(self, ticks: Array, images: Images) -> None:
        skips_ticks = np.diff(ticks).max() > 1
        if self.steps and skips_ticks:
            raise UsageError(
                f"{self.origin.name} comes from {self.steps.source}, so its frame skip is applied "
                "already; give a recipe with only what changes, such as the macros"
            )
        if isinstance(self.video, RecordingVideo):
            self.video.recording.check_shaping(self.video_ticks()[ticks], images)

    def check_alignment(self, length: int, warn: Warn = ignore) -> None:
        if isinstance(self.video, RecordingVideo):
            self.video.recording.check_alignment(self.video.length, warn)


def content_signature(trajectory: Trajectory) -> str:
    """Return a digest of all but the trajectory's name and its pixels."""
    # No field has an empty name, so the rewards also mark where the actions end.
    columns = [
        *trajectory.actions.items(),
        ("", trajectory.rewards),
        *trajectory.observations.items(),
    ]
    layouts = [(name, values.dtype.str, values.shape) for name, values in columns]
    frames = trajectory.frames
    frames_shape = frames.shape if isinstance(frames, np.ndarray) else None
    video_size = Blob(frames.name, frames).size() if isinstance(frames, Path) else 0
    attributes = [trajectory.first_frame, trajectory.truncated, trajectory.success, frames_shape]
    attributes += _later_attributes(trajectory)
    values_hash = arrays_hash(values for _, values in columns)
    return digest([layouts, attributes, video_size, values_hash])


def _later_attributes(trajectory: Trajectory) -> list[Any]:
    """Describe the group, the extras, recorded events and lazy frames, each only if there is any.

    A trajectory without them thus keeps the signature that datasets of format 1 have stored.
    """
    attributes: list[Any] = []
    if trajectory.group is not None:
        attributes.append(["group", trajectory.group])
    for name, values in trajectory.extras.items():
        attributes.append(["extra", name, values.dtype.str, values.shape, arrays_hash([values])])
    recorded = recorded_events(trajectory)
    if len(recorded.events) or recorded.includes_gains:
        events = recorded.events
        numbers_hash = arrays_hash([events.tick, events.amount])
        attributes.append(["events", events.name.tolist(), numbers_hash, recorded.includes_gains])
    if isinstance(trajectory.frames, LazyFrames):
        ticks_hash = arrays_hash([trajectory.frames.ticks.astype("<i8")])
        attributes.append(["frames", video_of(trajectory.frames).signature(), ticks_hash])
    return attributes
