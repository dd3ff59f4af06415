"""Presents a `Trajectory` object that a user gives as a recording. `intake` makes one."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from demoprep.base.arrays import Array, ceil_div
from demoprep.base.frames import FrameShape
from demoprep.data.declared import UNDECLARED, Declaration
from demoprep.data.held import HeldActions
from demoprep.data.ties import Kinship
from demoprep.data.trajectory import Trajectory
from demoprep.errors import TrajectoryError, UsageError
from demoprep.recipe import Recipe
from demoprep.recipe.sections import Images
from demoprep.sources.contents import InFile, InMemory
from demoprep.sources.provenance import Provenance, Steps, set_provenance
from demoprep.sources.recording import Frames, Origin, Recording, ShortVideoError, Warn, ignore
from demoprep.sources.videos import RecordingVideo, Video
from demoprep.store.codecs.protocol import Packets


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
        inherited: Its ties and its seat.
        ticks_per_frame: Above 1 if it was made from a dataset's steps, and has their frames only.
        narrow_signature: Its signature when floats were all float32, if that differs.
        declared, source_frame_skip, changed_fields: As in `Recording`.
        held_ticks, is_lossy, is_accepted: The same.
        held: Its `held_actions`.
    """

    origin: Origin
    content: InMemory | InFile
    content_signature: str
    frames_digest: str
    video: Video | None
    read_decoded: Callable[[Array, Warn], Frames] | None = None
    warnings: tuple[str, ...]
    steps: Steps | None
    declared: Declaration = UNDECLARED
    source_frame_skip: int | None = None
    changed_fields: frozenset[str] = frozenset()
    inherited: Kinship
    ticks_per_frame: int = 1
    held_ticks: int = 0
    held: HeldActions
    is_lossy: bool = False
    narrow_signature: str | None = None
    is_accepted: bool = False

    @property
    def held_actions(self) -> HeldActions:
        return self.held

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

    def video_ticks(self, ticks: Array) -> Array:
        """Return where in `video` the frames of some of its own (N,) ticks are."""
        video_ticks = self.content.load().video_ticks
        assert video_ticks is not None
        chosen: Array = video_ticks[self._frame_numbers(ticks)]
        return chosen

    def frames(self, length: int, ticks: Array, warn: Warn) -> Frames:
        if self.video is None:
            yield from self.content.read_frames(self._frame_numbers(ticks))
            return
        read = self.read_decoded or self.video.frames
        try:
            yield from read(self.video_ticks(ticks), warn)
        except ShortVideoError as short_video:
            has_frame = self.video_ticks(np.arange(length + 1)) <= short_video.ticks
            frame_count = int(np.count_nonzero(has_frame))
            if frame_count < 2:
                raise TrajectoryError(f"{short_video}, and this piece is not among them") from None
            raise ShortVideoError(str(short_video), ticks=frame_count - 1) from None

    def stored_runs(
        self, ticks: Array, frame: FrameShape, *, compression: str, quality: int | None
    ) -> Iterator[Packets] | None:
        if not isinstance(self.video, RecordingVideo):
            return None
        return self.video.recording.stored_runs(
            self.video_ticks(ticks), frame, compression=compression, quality=quality
        )

    def size(self) -> int:
        video_size = self.video.size() if self.video else 0
        return self.content.size() + video_size

    def signature(self) -> str:
        return self.content_signature

    def image_digest(self) -> str:
        return self.frames_digest

    def earlier_signatures(self) -> list[str]:
        return [self.narrow_signature] if self.narrow_signature else []

    def kinship(self, identity: str, group: str | None) -> Kinship:
        return self.inherited

    def check_shaping(self, ticks: Array, images: Images) -> None:
        skips_ticks = np.diff(ticks).max() > 1
        if self.steps and skips_ticks:
            raise UsageError(
                f"{self.origin.name} comes from {self.steps.source}, so its frame skip is applied "
                "already; give a recipe with only what changes, such as the macros"
            )
        if self.held_ticks:
            self._check_whole_steps(ticks, self.held_ticks)
        if self.ticks_per_frame > 1 and self.frame_shape():
            self._check_whole_steps(ticks, self.ticks_per_frame)
        if isinstance(self.video, RecordingVideo):
            self.video.recording.check_shaping(self.video_ticks(ticks), images)

    def check_alignment(self, length: int, warn: Warn = ignore) -> None:
        if isinstance(self.video, RecordingVideo):
            self.video.recording.check_alignment(self.video.length, warn)

    def _frame_numbers(self, ticks: Array) -> Array:
        """A short last step ends with a frame too, so the quotient is rounded up."""
        return ceil_div(ticks, self.ticks_per_frame)

    def _check_whole_steps(self, ticks: Array, step_ticks: int) -> None:
        inner_ticks = ticks[ticks < len(self.content.load().trajectory)]
        if np.any(inner_ticks % step_ticks):
            raise UsageError(
                f"{self.origin.name} is made of a dataset's steps of {step_ticks} ticks, which the "
                f"recipe would divide; give a frame skip and cuts that are multiples of "
                f"{step_ticks}, or convert the recordings instead"
            )
