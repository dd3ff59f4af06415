"""A `Trajectory` that the user gives, in the role of a recording. `intake` makes one.

Between the two passes it is either in memory, or in a file that only this conversion reads:

    | offset of the pickle | frame 0 | frame 1 | ... | pickle of all else

Only frames that were an array are in it. Those of a video stay there.
"""

import math
import pickle
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np

from demoprep.base.arrays import Array, as_bytes
from demoprep.base.frames import FrameShape
from demoprep.data.frames import ArrayFrames, Frames, FrameStream, Selection, located
from demoprep.data.lazy_frames import FrameSource
from demoprep.data.notices import Warn
from demoprep.data.signature import Framing, narrowed, signature_of
from demoprep.data.trajectory import Trajectory, cameras_of, recorded_events, with_cameras
from demoprep.media.blobs import Blob
from demoprep.sources.recording import Recording

_OFFSET_BYTES = 8


@dataclass(frozen=True, kw_only=True, eq=False)
class OwnRecording(Recording):
    """A user's own trajectory, with what was learnt of it when it was given.

    Attributes:
        content: A `loaded_trajectory`, or the file that `write_content` has put it in.
        content_signature, framing, pixels_digest: Those of the trajectory as it was given.
        videos: By camera, the video that its frames are in, which other pieces may share.
        warnings: What was noticed when it was loaded from a recording.
    """

    content: Trajectory | Path
    content_signature: str
    framing: Framing
    pixels_digest: str
    videos: Mapping[str, FrameSource]
    warnings: tuple[str, ...]

    def load(self, warn: Warn) -> Trajectory:
        for warning in self.warnings:
            warn(warning)
        return self._trajectory()

    def signature(self) -> str:
        return self.content_signature

    def image_digest(self) -> str:
        return self.pixels_digest

    def size(self) -> int:
        own_size = Blob("", self.content).size() if isinstance(self.content, Path) else 0
        return own_size + sum(video.size() for video in set(self.videos.values()))

    def earlier_signatures(self) -> list[str]:
        trajectory = self._trajectory()
        fields = vars(trajectory) | {
            "actions": narrowed(trajectory.actions),
            "observations": narrowed(trajectory.observations),
            "fps": None,  # Release 0.1 had none, not even for a slice with a step.
        }
        return [signature_of(fields, recorded_events(trajectory), self.framing)]

    def stored_cameras(self) -> Mapping[str, Frames]:
        return cameras_of(self._trajectory()) if self.origin.dataset else {}

    def shared_videos(self) -> Mapping[str, FrameSource]:
        return self.videos

    @property
    def holds_frames(self) -> bool:
        return isinstance(self.content, Trajectory) and bool(self.framing.shapes)

    def _trajectory(self) -> Trajectory:
        if isinstance(self.content, Trajectory):
            return self.content
        with self.content.open("rb") as file:
            file.seek(int.from_bytes(file.read(_OFFSET_BYTES)))
            trajectory: Trajectory = pickle.load(file)
        return trajectory


@dataclass(frozen=True)
class _FramesInFile(Frames):
    """Frames whose bytes follow one another in a file, from `offset` on."""

    path: Path
    offset: int
    shape: FrameShape

    @property
    def frame(self) -> FrameShape:
        return self.shape

    def read(self, ticks: Array, warn: Warn) -> FrameStream:
        with self.path.open("rb") as file:
            yield from read_raw(file, self.shape, ticks, offset=self.offset)


def read_raw(file: IO[bytes], frame: FrameShape, numbers: Array, offset: int = 0) -> FrameStream:
    """Yield some of the frames whose bytes follow one another in an open file."""
    frame_bytes = math.prod(frame)
    for number in numbers.tolist():
        file.seek(offset + number * frame_bytes)
        yield np.frombuffer(file.read(frame_bytes), np.uint8).reshape(frame)


def write_content(path: Path, trajectory: Trajectory) -> None:
    """Write a `loaded_trajectory` into a new file. No array is copied whole on the way."""
    cameras = {}
    with path.open("wb") as file:
        file.seek(_OFFSET_BYTES)
        for camera, frames in cameras_of(trajectory).items():
            whole, ticks = located(frames, np.arange(len(trajectory) + 1))
            if isinstance(whole, ArrayFrames):
                cameras[camera] = Selection(_FramesInFile(path, file.tell(), whole.frame), ticks)
                file.writelines(map(as_bytes, whole.array))
        pickle_offset = file.tell()
        pickle.dump(with_cameras(trajectory, cameras), file, protocol=pickle.HIGHEST_PROTOCOL)
        file.seek(0)
        file.write(pickle_offset.to_bytes(_OFFSET_BYTES))
