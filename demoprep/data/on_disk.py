"""Decides which parts of a trajectory stay on disk, and notices when one of them changes.

Users often refill one array, or rewrite one file, for each episode. Small arrays are copied, so
that this does no harm. A video or a large memory-mapped array would not fit in memory, so it is
hashed when the trajectory is made, and again when it is converted.

`fields` are always the checked arguments of `Trajectory`, by their names.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from demoprep.base.arrays import Array, Columns, mapped_file_size, snapshot
from demoprep.base.hashing import arrays_hash, content_hash
from demoprep.errors import UsageError

# A field with rows of this size, such as a second camera, can be as large as the frames.
_LARGE_ROW_BYTES = 1024
_ROLES = {"actions": "action", "observations": "observation", "extras": "extra"}
_FRAMES = "frames"


@dataclass(frozen=True)
class FileState:
    """The size in bytes of a file, and the hash of what a trajectory has in it."""

    size: int
    digest: str


def protected(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Return the fields with a copy of each array, but for those that stay in their files."""
    copies = {"rewards": snapshot(fields["rewards"])}
    if isinstance(fields[_FRAMES], np.ndarray):
        copies[_FRAMES] = _copy_unless_mapped(fields[_FRAMES])
    return {**fields, **copies, **{group: _copied_columns(fields[group]) for group in _ROLES}}


def mapped_states(fields: Mapping[str, Any]) -> dict[str, FileState]:
    """Read the memory-mapped arrays, and return their present states."""
    return {
        label: FileState(size=_file_size(array), digest=arrays_hash([array]))
        for label, array in _mapped_arrays(fields).items()
    }


def check_mapped_unchanged(fields: Mapping[str, Any], states: Mapping[str, FileState]) -> None:
    """Refuse memory-mapped arrays that no longer hold what they did in their `mapped_states`."""
    for label, array in _mapped_arrays(fields).items():
        before = states.get(label)
        # The size comes first, because reading past the end of a file would kill the process.
        if before and (_file_size(array) < before.size or arrays_hash([array]) != before.digest):
            raise changed_error(fields["name"], f"the memory-mapped file of its {label}")


def frames_hash(frames: Array, states: Mapping[str, FileState]) -> str:
    """Return the hash of an array of frames. One that is mapped is not read again."""
    state = states.get(_FRAMES)
    return state.digest if state and _is_mapped(frames) else arrays_hash([frames])


def state_of_file(path: Path) -> FileState | None:
    """Read a video. If that fails, the conversion says why when it skips the video."""
    try:
        if not path.is_file():
            return None
        with path.open("rb") as file:
            return FileState(size=path.stat().st_size, digest=content_hash(file))
    except OSError:
        return None


def changed_error(name: str, label: str) -> UsageError:
    """Return the error for a trajectory of this name, one of whose parts has changed."""
    return UsageError(
        f"{name}: {label} changed after the Trajectory was made; give each episode a file of its "
        "own, or give `convert` a generator, and make each Trajectory once its file is complete"
    )


def _mapped_arrays(fields: Mapping[str, Any]) -> Columns:
    """Return the memory-mapped arrays, by what a message calls them."""
    arrays = {
        f"{role} {name!r}": values
        for group, role in _ROLES.items()
        for name, values in fields[group].items()
    }
    if isinstance(fields[_FRAMES], np.ndarray):
        arrays[_FRAMES] = fields[_FRAMES]
    return {label: array for label, array in arrays.items() if _is_mapped(array)}


def _copied_columns(columns: Columns) -> Columns:
    copies = {}
    for name, values in columns.items():
        is_large = values[:1].nbytes >= _LARGE_ROW_BYTES
        copies[name] = _copy_unless_mapped(values) if is_large else snapshot(values)
    return copies


def _copy_unless_mapped(array: Array) -> Array:
    return array if _is_mapped(array) else snapshot(array)


def _is_mapped(array: Array) -> bool:
    return mapped_file_size(array) is not None


def _file_size(array: Array) -> int:
    return mapped_file_size(array) or 0
