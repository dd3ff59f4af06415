"""Reads one MineRL v0 recording, of generation 1 (2019), 3 or 4."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from demoprep.base.arrays import Array, Columns
from demoprep.base.frames import FrameShape
from demoprep.base.hashing import digest
from demoprep.data.frames import Frames, FrameStream
from demoprep.data.minecraft import MINERL_FRAME, POV
from demoprep.data.notices import Warn
from demoprep.data.trajectory import Trajectory, loaded_trajectory, with_cameras
from demoprep.errors import TrajectoryError
from demoprep.media import video
from demoprep.media.blobs import DOWNLOAD_AGAIN, Blob
from demoprep.media.text_digest import earlier_digests, text_digest
from demoprep.sources.minerl.alignment import EndAlignedVideo, check_enough_frames
from demoprep.sources.minerl.fields import action_fields, observation_fields
from demoprep.sources.minerl.metadata import claimed_frame_count, read_metadata, success_of
from demoprep.sources.minerl.npz import read_npz
from demoprep.sources.recording import Recording

_BLACKLISTED_NAME = "tempting_capers_shapeshifter-14"
"""Part of the name of the one published recording that must not be used."""
BLACKLISTED = "MineRL blacklists this recording, because its actions do not match its video"
"""The reason that is given for skipping it."""


def is_blacklisted(name: str) -> bool:
    """Whether this name or path is that of the recording that MineRL blacklists."""
    return _BLACKLISTED_NAME in name.lower()


@dataclass(frozen=True)
class MineRLRecording(Recording):
    """A recording's three files. One that is not there is a `Blob` with no path."""

    video: Blob
    arrays: Blob
    metadata: Blob

    def load(self, warn: Warn) -> Trajectory:
        if is_blacklisted(self.origin.name):
            raise TrajectoryError(BLACKLISTED)
        metadata = self.read_metadata()
        arrays = self.read_arrays()
        try:
            trajectory = loaded_trajectory(
                name=self.origin.name,
                actions=action_fields(arrays),
                rewards=arrays["reward"],
                observations=observation_fields(arrays),
                success=success_of(metadata),
            )
        except TrajectoryError as error:
            raise TrajectoryError(f"{self.arrays.name}: {error}") from None

        claimed_count = claimed_frame_count(metadata, self.metadata.name)
        if claimed_count is not None:
            check_enough_frames(
                count=claimed_count,
                length=len(trajectory),
                subject=f"{self.metadata.name} says that {self.video.name}",
            )
        frames = MineRLFrames(EndAlignedVideo(self.video, claimed_count, len(trajectory)))
        return with_cameras(trajectory, {POV: frames})

    def read_arrays(self, narrow: bool = True) -> Columns:
        """Read the arrays under the file's own keys.

        `narrow` makes all floats but the rewards float32, as a trajectory holds them.
        """
        arrays = read_npz(self.arrays, prefixes=("reward", "action", "observation"), narrow=narrow)
        if "reward" not in arrays:
            raise TrajectoryError(
                f"{self.arrays.name} has no array named 'reward'; {DOWNLOAD_AGAIN}"
            )
        return arrays

    def read_metadata(self) -> dict[str, Any]:
        """Read `metadata.json`. The result is empty if there is no such file."""
        return read_metadata(self.metadata)

    def files(self) -> list[Blob]:
        return [self.video, self.arrays, self.metadata]

    def signature(self) -> str:
        return self._signature(text_digest(self.metadata))

    def earlier_signatures(self) -> list[str]:
        return [self._signature(earlier) for earlier in earlier_digests(self.metadata)]

    def _signature(self, metadata_digest: str) -> str:
        return digest([self.arrays.digest(), metadata_digest, self.video.size()])

    def image_digest(self) -> str:
        return self.video.digest()


@dataclass(frozen=True, eq=False)
class MineRLFrames(Frames):
    """The frames of a video that ends with its episode."""

    aligned: EndAlignedVideo

    @cached_property
    def frame(self) -> FrameShape:
        return video.frame_shape(self.aligned.file, usual=MINERL_FRAME)

    def read(self, ticks: Array, warn: Warn) -> FrameStream:
        return self.aligned.frames(ticks, warn)

    def check(self, warn: Warn) -> None:
        self.aligned.check(warn)
