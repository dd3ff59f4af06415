"""Decides which arrays of a trajectory stay on disk, and notices when one of them changes.

Users often refill one array, or rewrite one file, for each episode. Small arrays are copied, so
that this does no harm. A large memory-mapped array would not fit in memory, so it is hashed when
the trajectory is made, and again when it is converted.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from demoprep.base.arrays import Array, mapped_file_size, snapshot
from demoprep.base.hashing import arrays_hash
from demoprep.data.names import DEFAULT_CAMERA
from demoprep.errors import UsageError

# A field with rows of this size, such as a second camera, can be as large as the frames.
_LARGE_ROW_BYTES = 1024

Groups = Mapping[str, Mapping[str, Any]]
"""A trajectory's "actions", "observations", "extras" and "frames", each by name."""

MappedStates = Mapping[tuple[str, str], tuple[int, str]]
"""By the group and the name of each mapped array, the size of its file and the array's hash."""


def protected(group: str, values: Any) -> Any:
    """Return a copy of an array, unless it stays in its file. Lazy frames stay as they are."""
    if not isinstance(values, np.ndarray):
        return values
    is_large = group == "frames" or values[:1].nbytes >= _LARGE_ROW_BYTES
    return values if is_large and mapped_file_size(values) is not None else snapshot(values)


def mapped_states(groups: Groups) -> MappedStates:
    """Read the memory-mapped arrays, and return their present states."""
    return {
        (group, name): (size, arrays_hash([values]))
        for group, columns in groups.items()
        for name, values in columns.items()
        if isinstance(values, np.ndarray) and (size := mapped_file_size(values)) is not None
    }


def check_unchanged(owner: str, groups: Groups, states: MappedStates) -> None:
    """Refuse the arrays of these groups that no longer hold what they did. `owner` is a name."""
    for (group, name), (size, digest) in states.items():
        if group in groups and _has_changed(groups[group][name], size, digest):
            raise changed_error(owner, f"the memory-mapped file of its {_label(group, name)}")


def _label(group: str, name: str) -> str:
    if group != "frames":
        return f"{group.removesuffix('s')} {name!r}"
    return group if name == DEFAULT_CAMERA else f"camera {name!r}"


def frames_hashes(cameras: Mapping[str, Any], states: MappedStates) -> Iterator[str]:
    """Yield the hash of each camera that is an array. One that is mapped is not read again."""
    for camera, frames in cameras.items():
        if isinstance(frames, np.ndarray):
            _, known = states.get(("frames", camera), (0, ""))
            yield known if known and mapped_file_size(frames) else arrays_hash([frames])


def changed_error(name: str, label: str) -> UsageError:
    """Return the error for a trajectory of this name, one of whose parts has changed."""
    return UsageError(
        f"{name}: {label} changed after the Trajectory was made; give each episode a file of its "
        "own, or give `convert` a generator, and make each Trajectory once its file is complete"
    )


def _has_changed(array: Array, size: int, digest: str) -> bool:
    size_now = mapped_file_size(array)
    if size_now is None:  # It has been pickled, which copied it.
        return False
    # The size comes first, because reading past the end of a file would kill the process.
    return size_now < size or arrays_hash([array]) != digest
