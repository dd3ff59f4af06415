"""What the pipeline asks of a recording, whatever its format.

A conversion reads a recording in two passes. The survey loads its trajectory, which is cheap. Later
a worker reads that trajectory's `Frames`, which decodes the video.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from demoprep.data.frames import Frames
from demoprep.data.lazy_frames import FrameSource
from demoprep.data.notices import Warn
from demoprep.data.origin import Origin
from demoprep.data.signature import identity_of
from demoprep.data.ties import Kinship, recording_ties, with_group
from demoprep.data.trajectory import Trajectory
from demoprep.media.blobs import Blob
from demoprep.sources.file_names import printable


def origin_at(path: tuple[str, ...], **facts: Any) -> Origin:
    """Name a recording after the last part of its path, and its task after the one before."""
    parts = tuple(map(printable, path))
    task = parts[-2] if len(parts) > 1 else ""
    return Origin(name=parts[-1], task=task, path=parts, **facts)


@dataclass(frozen=True)
class Recording(ABC):
    """One demonstration, as a small handle that can be pickled and sent to a worker.

    A format writes the three abstract methods, and `files` if its recordings have files of their
    own. Reading a broken recording raises `TrajectoryError`, and a conversion then skips it.
    """

    origin: Origin

    @abstractmethod
    def load(self, warn: Warn) -> Trajectory:
        """Read the small arrays into a `loaded_trajectory` with its cameras. No video is opened."""

    @abstractmethod
    def signature(self) -> str:
        """Return a quick digest of all that `load` reads. It does not raise for a broken file."""

    @abstractmethod
    def image_digest(self) -> str:
        """Return a digest of all its videos or images. It does not raise for a broken file."""

    def files(self) -> list[Blob]:
        """Return all the files that the two digests come from, or none if it has no such list.

        While these files are untouched, an append need not take the digests again.
        """
        return []

    def size(self) -> int:
        """Return the number of bytes that it takes on disk."""
        return sum(file.size() for file in self.files())

    def earlier_signatures(self) -> list[str]:
        """Return the other signatures under which a dataset may know these same contents."""
        return []

    def stored_cameras(self) -> Mapping[str, Frames]:
        """Return its cameras if they are read from a dataset, which cannot serve every recipe."""
        return {}

    def shared_videos(self) -> Mapping[str, FrameSource]:
        """Return, by camera, the videos that it may be only one of many pieces of."""
        return {}

    @property
    def holds_frames(self) -> bool:
        """Whether its frames are in memory, so that pickling it would copy them."""
        return False

    def identity(self, signature: str, image_digest: str) -> str:
        """Return the digest by which copies of the original recording are recognised.

        The caller passes the results of `signature` and `image_digest`, which are slow to repeat.
        """
        if self.origin.identity is not None:
            return self.origin.identity
        return identity_of(signature, image_digest)

    def kinship(self, identity: str, group: str | None) -> Kinship:
        """Return its episode's ties and seat, given its `identity` and its trajectory's group."""
        if self.origin.kinship:
            return self.origin.kinship
        ties = recording_ties(identity, self.origin.name, self.origin.task)
        return Kinship(with_group(ties, group))

    def accepted(self) -> Self:
        """Return a copy that is taken even if pairing its frames is a guess."""
        return replace(self, origin=replace(self.origin, is_accepted=True))
