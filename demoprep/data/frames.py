"""`Frames`: what one camera saw, wherever that lies. Nothing is read until it is asked for."""

from abc import ABC, abstractmethod
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass
from itertools import repeat

import numpy as np

from demoprep.base.arrays import Array
from demoprep.base.frames import FrameShape
from demoprep.data.closing import real_ticks
from demoprep.data.notices import ShortVideoError, Warn
from demoprep.errors import TrajectoryError

FrameStream = Generator[Array, None, None]
"""A generator of (height, width, channels) uint8 frames. A frame's memory may be used again."""


class Frames(ABC):
    """The frames of one camera, by tick. Frame t is what the player saw before action t.

    They hold nothing open, so they can be pickled. A fault raises `TrajectoryError`.
    """

    @property
    @abstractmethod
    def frame(self) -> FrameShape:
        """The shape of the frames that `read` yields."""

    @abstractmethod
    def read(self, ticks: Array, warn: Warn) -> FrameStream:
        """Yield the frame at each of the (N,) rising ticks.

        Some faults, `ShortVideoError` among them, show only at a video's end. So run the generator
        out before trusting its frames.
        """

    @property
    def recorded_frame(self) -> FrameShape:
        """Their shape as they were recorded. It differs if a dataset has resized them."""
        return self.frame

    def check(self, warn: Warn) -> None:
        """Raise and warn now, if that is cheap, as `read` would only at its end."""
        return

    def head(self, ticks: int) -> "Frames":
        """Return the frames of the first ticks, for which a `ShortVideoError` does not hold."""
        return self


@dataclass(frozen=True, eq=False)
class ArrayFrames(Frames):
    """The frames in an (N, H, W, C) uint8 array."""

    array: Array

    @property
    def frame(self) -> FrameShape:
        _, height, width, channels = self.array.shape
        return height, width, channels

    def read(self, ticks: Array, warn: Warn) -> FrameStream:
        for tick in ticks:
            yield self.array[tick]


@dataclass(frozen=True, eq=False)
class Selection(Frames):
    """Some of the frames of a whole, which is no selection itself.

    Attributes:
        whole: All pieces of a trajectory share it.
        ticks: (N,) never falling. For each frame, its tick in the whole.
    """

    whole: Frames
    ticks: Array

    @property
    def frame(self) -> FrameShape:
        return self.whole.frame

    @property
    def recorded_frame(self) -> FrameShape:
        return self.whole.recorded_frame

    def read(self, ticks: Array, warn: Warn) -> FrameStream:
        try:
            yield from read_part(self.whole, self.ticks[ticks], warn)
        except ShortVideoError as short_video:
            frame_count = int(np.count_nonzero(self.ticks <= short_video.ticks))
            if frame_count < 2:
                raise TrajectoryError(f"{short_video}, and this piece is not among them") from None
            raise ShortVideoError(str(short_video), ticks=frame_count - 1) from None

    def check(self, warn: Warn) -> None:
        self.whole.check(warn)


@dataclass(frozen=True, eq=False)
class Closed(Frames):
    """`count` real frames. Any later one is made up, and repeats the frame read before it."""

    real: Frames
    count: int

    @property
    def frame(self) -> FrameShape:
        return self.real.frame

    @property
    def recorded_frame(self) -> FrameShape:
        return self.real.recorded_frame

    def read(self, ticks: Array, warn: Warn) -> FrameStream:
        distinct, repeats = np.unique(real_ticks(ticks, self.count), return_counts=True)
        with closing(self.real.read(distinct, warn)) as frames:
            for number, frame in enumerate(frames):
                yield from repeat(frame, repeats[number])

    def check(self, warn: Warn) -> None:
        self.real.check(warn)

    def head(self, ticks: int) -> Frames:
        return self.real.head(ticks) if ticks < self.count else self


def located(frames: Frames, ticks: Array) -> tuple[Frames, Array]:
    """Return the whole that holds the frames at these (N,) ticks, and their ticks there."""
    if isinstance(frames, Closed):
        return located(frames.real, real_ticks(ticks, frames.count))
    if isinstance(frames, Selection):
        return frames.whole, frames.ticks[ticks]
    return frames, ticks


def read_part(whole: Frames, ticks: Array, warn: Warn) -> FrameStream:
    """Do as `whole.read` does, but take a video that is too short only for later ticks."""
    yielded = 0
    try:
        with closing(whole.read(ticks, warn)) as frames:
            for frame in frames:
                yield frame
                yielded += 1
    except ShortVideoError as short_video:
        if ticks[-1] > short_video.ticks:
            raise
        if yielded < len(ticks):
            yield from whole.head(short_video.ticks).read(ticks[yielded:], warn)
