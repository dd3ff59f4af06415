"""The digests by which a trajectory's content is recognised. Datasets store them."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from demoprep.base.hashing import arrays_hash, digest
from demoprep.data.events import RecordedEvents
from demoprep.data.frames import LazyFrames

if TYPE_CHECKING:
    from demoprep.data.trajectory import Trajectory

_IDENTITY_DIGITS = 32


def identity_of(signature: str, image_digest: str) -> str:
    """Return the digest of a whole recording, given that of its frames and that of the rest."""
    return digest([signature, image_digest])[:_IDENTITY_DIGITS]


def signature_of(trajectory: "Trajectory", recorded: RecordedEvents, group: str | None) -> str:
    """Return a digest of all but the trajectory's name and its pixels, had it this group."""
    # No field has an empty name, so the rewards also mark where the actions end.
    columns = [
        *trajectory.actions.items(),
        ("", trajectory.rewards),
        *trajectory.observations.items(),
    ]
    layouts = [(name, values.dtype.str, values.shape) for name, values in columns]
    frames = trajectory.frames
    frames_shape = frames.shape if isinstance(frames, np.ndarray) else None
    video_size = _file_size(frames) if isinstance(frames, Path) else 0
    attributes = [trajectory.first_frame, trajectory.truncated, trajectory.success, frames_shape]
    attributes += _later_attributes(trajectory, recorded, group)
    values_hash = arrays_hash(values for _, values in columns)
    return digest([layouts, attributes, video_size, values_hash])


def _later_attributes(
    trajectory: "Trajectory", recorded: RecordedEvents, group: str | None
) -> list[Any]:
    """Describe the group, the extras, recorded events and lazy frames, each only if there is any.

    A trajectory without them thus keeps the signature that datasets of format 1 have stored.
    """
    attributes: list[Any] = []
    if group is not None:
        attributes.append(["group", group])
    for name, values in trajectory.extras.items():
        attributes.append(["extra", name, values.dtype.str, values.shape, arrays_hash([values])])
    if len(recorded.events) or recorded.includes_gains:
        events = recorded.events
        numbers_hash = arrays_hash([events.tick, events.amount])
        attributes.append(["events", events.name.tolist(), numbers_hash, recorded.includes_gains])
    if isinstance(trajectory.frames, LazyFrames):
        ticks_hash = arrays_hash([trajectory.frames.ticks.astype("<i8")])
        attributes.append(["frames", trajectory.frames.video.signature(), ticks_hash])
    return attributes


def _file_size(path: Path) -> int:
    try:
        return path.stat().st_size
    except OSError:
        return 0
