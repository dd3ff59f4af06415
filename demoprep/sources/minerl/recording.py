"""Reads one MineRL v0 recording, of generation 1 (2019), 3 or 4."""

from dataclasses import dataclass
from typing import Any

from demoprep.base import limits
from demoprep.base.arrays import Columns
from demoprep.base.hashing import digest
from demoprep.data.minecraft import POV
from demoprep.data.notices import Warn
from demoprep.data.trajectory import Trajectory, loaded_trajectory, with_cameras
from demoprep.errors import TrajectoryError
from demoprep.media.blobs import DOWNLOAD_AGAIN, Blob
from demoprep.media.text import earlier_digests, read_json_object, text_digest
from demoprep.sources.minerl.alignment import EndAlignedVideo, check_enough_frames
from demoprep.sources.minerl.fields import action_fields, observation_fields
from demoprep.sources.minerl.npz import read_npz
from demoprep.sources.recording import Recording

_BLACKLISTED_NAME = "tempting_capers_shapeshifter-14"
"""Part of the name of the one published recording that must not be used."""
BLACKLISTED = "MineRL blacklists this recording, because its actions do not match its video"
"""The reason that is given for skipping it. This skip does not fail `--strict`."""

_FRAME_COUNT_KEY = "true_video_frame_count"
_MOST_COUNT_DIGITS = 12  # No video is that long, and frame numbers must fit an int64.
_SUCCESS_SPELLINGS = {"true": True, "1": True, "false": False, "0": False}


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
                success=_success_of(metadata),
            )
        except TrajectoryError as error:
            raise TrajectoryError(f"{self.arrays.name}: {error}") from None

        claimed_count = self._claimed_count(metadata)
        if claimed_count is not None:
            check_enough_frames(
                count=claimed_count,
                length=len(trajectory),
                subject=f"{self.metadata.name} says that {self.video.name}",
            )
        frames = EndAlignedVideo(self.video, claimed_count, len(trajectory))
        return with_cameras(trajectory, {POV: frames})

    def read_arrays(self, narrow: bool = True) -> Columns:
        """Read the arrays under the file's own keys.

        `narrow` makes all floats but the rewards float32, as a trajectory holds them.
        """
        arrays = read_npz(self.arrays, narrow=narrow)
        if "reward" not in arrays:
            raise TrajectoryError(
                f"{self.arrays.name} has no array named 'reward'; {DOWNLOAD_AGAIN}"
            )
        return arrays

    def read_metadata(self) -> dict[str, Any]:
        """Read `metadata.json`. The result is empty if there is no such file."""
        if self.metadata.path is None:
            return {}
        if (size := self.metadata.size()) > limits.TEXT_BYTES:
            raise TrajectoryError(
                f"{self.metadata.name} has {size:,} bytes, past the size limit of "
                f"{limits.TEXT_BYTES:,}; keep only its keys success and {_FRAME_COUNT_KEY}, or "
                "remove the file"
            )
        return read_json_object(self.metadata)

    def _claimed_count(self, metadata: dict[str, Any]) -> int | None:
        """Return how many frames the metadata says that the video has, if it says so."""
        value = metadata.get(_FRAME_COUNT_KEY)
        if value is None:
            return None
        digits = str(value).strip().removesuffix(".0")  # 782, 782.0 and "782" are all accepted.
        if not digits.isdecimal() or len(digits) > _MOST_COUNT_DIGITS:
            raise TrajectoryError(
                f"{self.metadata.name} has {_FRAME_COUNT_KEY} = {value!r:.40}; correct or remove "
                "that key"
            )
        return int(digits)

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


def _success_of(metadata: dict[str, Any]) -> bool | None:
    """Return whether the player succeeded, or None if the metadata does not say."""
    # Generation 3 writes the strings "True" and "False", so `bool` would make both true.
    return _SUCCESS_SPELLINGS.get(str(metadata.get("success")).strip().lower().removesuffix(".0"))
