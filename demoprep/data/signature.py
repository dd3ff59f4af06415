"""The digests by which a trajectory's content is recognised. Datasets store them.

`fields` are always the checked arguments of `Trajectory`, by their names.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from demoprep.base.arrays import Array, Columns
from demoprep.base.hashing import arrays_hash, digest
from demoprep.data.events import RecordedEvents
from demoprep.data.frames import Frames
from demoprep.data.lazy_frames import LazyFrames
from demoprep.data.names import DEFAULT_CAMERA
from demoprep.media.blobs import Blob

_IDENTITY_DIGITS = 32


@dataclass(frozen=True, kw_only=True)
class Framing:
    """What a signature says of a trajectory's frames, which is all but their pixels.

    Attributes:
        first_frame: As the trajectory has it.
        shapes: Those of the cameras that are arrays.
        video_size: The bytes of its `frames`, if they are a path.
        selections: For each other camera, which frames of which video they are.
        names: The cameras that are arrays, unless the only camera is the default one.
    """

    first_frame: int
    shapes: list[tuple[int, ...]]
    video_size: int
    selections: list[list[str]]
    names: list[str]

    @classmethod
    def of(cls, fields: Mapping[str, Any], cameras: Mapping[str, Array | Frames]) -> Self:
        # A stored signature has its one camera under the name of the field.
        labelled = {
            "frames" if camera == DEFAULT_CAMERA else f"frames of {camera}": frames
            for camera, frames in cameras.items()
        }
        video_size = 0
        if isinstance(path := fields["frames"], Path):
            video_size = Blob(path.name, path).size()
            del labelled["frames"]
        selections = [
            [label, *_selection(frames)]
            for label, frames in labelled.items()
            if isinstance(frames, LazyFrames)
        ]
        arrays = {name: one for name, one in cameras.items() if isinstance(one, np.ndarray)}
        return cls(
            first_frame=fields["first_frame"],
            shapes=[frames.shape for frames in arrays.values()],
            video_size=video_size,
            selections=selections,
            names=[] if cameras.keys() == {DEFAULT_CAMERA} else list(arrays),
        )


def _selection(frames: LazyFrames) -> list[str]:
    which = [frames.source.signature, arrays_hash([frames.ticks.astype("<i8")])]
    return which if frames.camera == DEFAULT_CAMERA else [*which, frames.camera]


def identity_of(signature: str, image_digest: str) -> str:
    """Return the digest of a whole recording, given that of its frames and that of the rest."""
    return digest([signature, image_digest])[:_IDENTITY_DIGITS]


def signature_of(fields: Mapping[str, Any], recorded: RecordedEvents, framing: Framing) -> str:
    """Return a digest of all but a trajectory's name and its pixels."""
    # No field has an empty name, so the rewards also mark where the actions end.
    columns = [*fields["actions"].items(), ("", fields["rewards"]), *fields["observations"].items()]
    layouts = [(name, values.dtype.str, values.shape) for name, values in columns]
    attributes = [framing.first_frame, fields["truncated"], fields["success"]]
    attributes += framing.shapes or [None]

    # The rest counts only where there is any, so that the signatures of format 1 still hold.
    attributes += [[key, fields[key]] for key in ("group", "fps", "text") if fields[key]]
    if framing.names:
        attributes.append(["cameras", framing.names])
    for name, values in fields["extras"].items():
        attributes.append(["extra", name, values.dtype.str, values.shape, arrays_hash([values])])
    if len(recorded.events) or recorded.includes_gains:
        events = recorded.events
        numbers_hash = arrays_hash([events.tick, events.amount])
        attributes.append(["events", events.name.tolist(), numbers_hash, recorded.includes_gains])
    attributes += framing.selections

    values_hash = arrays_hash(values for _, values in columns)
    return digest([layouts, attributes, framing.video_size, values_hash])


def narrowed(columns: Columns) -> Columns:
    """Return actions or observations as release 0.1 signed them, with every float a float32."""
    with np.errstate(over="ignore"):
        return {
            name: values.astype(np.float32) if values.dtype.kind == "f" else values
            for name, values in columns.items()
        }
