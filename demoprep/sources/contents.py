"""Where the arrays of a user's trajectory are between the two passes: in memory, or in files."""

import math
import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from demoprep.base.arrays import Array, as_bytes
from demoprep.base.frames import FrameShape
from demoprep.data.trajectory import Trajectory
from demoprep.sources.recording import Frames


@dataclass(frozen=True, kw_only=True, eq=False)
class InMemory:
    """The parts of a trajectory that the caller holds anyway.

    Attributes:
        trajectory: Its small arrays. Its own `frames` are not used.
        frames: Its (N, H, W, C) frames, if they are an array. A dataset's steps have one each.
        video_ticks: If its frames are in a video, the (N,) tick of each there.
    """

    trajectory: Trajectory
    frames: Array | None
    video_ticks: Array | None

    @property
    def frame(self) -> FrameShape | None:
        """The shape of one frame, if the frames are an array."""
        if self.frames is None:
            return None
        _, height, width, channels = self.frames.shape
        return height, width, channels

    def load(self) -> Self:
        return self

    def read_frames(self, ticks: Array) -> Frames:
        assert self.frames is not None
        for tick in ticks:
            yield self.frames[tick]

    def size(self) -> int:
        return 0


@dataclass(frozen=True)
class InFile:
    """The same parts in a file that only the running conversion reads.

    | pickle of `InMemory`, without frames | frame 0 | frame 1 | ...
                                           ^ frames_offset
    """

    path: Path
    frame: FrameShape | None
    frames_offset: int

    @classmethod
    def write(cls, path: Path, content: InMemory) -> Self:
        """Write a new file. No array is copied whole on the way."""
        small = InMemory(
            trajectory=content.trajectory, frames=None, video_ticks=content.video_ticks
        )
        with path.open("wb") as file:
            pickle.dump(small, file, protocol=pickle.HIGHEST_PROTOCOL)
            frames_offset = file.tell()
            if content.frames is not None:
                for frame in content.frames:
                    file.write(as_bytes(frame))
        return cls(path=path, frame=content.frame, frames_offset=frames_offset)

    def load(self) -> InMemory:
        """Read all but the frames."""
        with self.path.open("rb") as file:
            content: InMemory = pickle.load(file)
        return content

    def read_frames(self, ticks: Array) -> Frames:
        assert self.frame
        frame_bytes = math.prod(self.frame)
        with self.path.open("rb") as file:
            for tick in ticks.tolist():
                file.seek(self.frames_offset + tick * frame_bytes)
                yield np.frombuffer(file.read(frame_bytes), np.uint8).reshape(self.frame)

    def size(self) -> int:
        return self.path.stat().st_size if self.path.exists() else 0
