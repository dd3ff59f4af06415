"""Reads a MineRL recording's `metadata.json`.

The file is optional. It says whether the player succeeded, and its count of the video's frames
spares decoding the video once more to count them.
"""

from typing import Any

from demoprep.base import limits
from demoprep.errors import TrajectoryError
from demoprep.media.blobs import Blob
from demoprep.media.text import read_json_object

_FRAME_COUNT_KEY = "true_video_frame_count"
_MOST_COUNT_DIGITS = 12  # No video is that long, and frame numbers must fit an int64.
_SUCCESS_SPELLINGS = {"true": True, "1": True, "false": False, "0": False}


def read_metadata(file: Blob) -> dict[str, Any]:
    """Return the file's JSON object, or an empty one if there is no file."""
    if file.path is None:
        return {}
    size = file.size()
    if size > limits.TEXT_BYTES:
        raise TrajectoryError(
            f"{file.name} has {size:,} bytes, past the size limit of {limits.TEXT_BYTES:,}; "
            f"keep only its keys success and {_FRAME_COUNT_KEY}, or remove the file"
        )
    return read_json_object(file)


def claimed_frame_count(metadata: dict[str, Any], file_name: str) -> int | None:
    """Return how many frames the metadata says that the video has, or None if it does not say."""
    value = metadata.get(_FRAME_COUNT_KEY)
    if value is None:
        return None
    digits = str(value).strip().removesuffix(".0")  # 782, 782.0 and "782" are all accepted.
    if not digits.isdecimal() or len(digits) > _MOST_COUNT_DIGITS:
        raise TrajectoryError(
            f"{file_name} has {_FRAME_COUNT_KEY} = {value!r:.40}; correct or remove that key"
        )
    return int(digits)


def success_of(metadata: dict[str, Any]) -> bool | None:
    """Return whether the player succeeded, or None if the metadata does not say."""
    # Generation 3 writes the strings "True" and "False", so `bool` would make both true.
    spelling = str(metadata.get("success")).strip().lower()
    return _SUCCESS_SPELLINGS.get(spelling)
