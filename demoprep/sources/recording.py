"""What the pipeline asks of a recording, whatever its format.

A conversion reads a recording in two passes. The survey loads its trajectory, which is cheap. Later
a worker reads that trajectory's `Frames`, which decodes the video.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from demoprep.data.declared import UNDECLARED, Declaration
from demoprep.data.frames import Frames
from demoprep.data.held import HeldActions
from demoprep.data.lazy_frames import FrameSource
from demoprep.data.notices import Warn
from demoprep.data.signature import identity_of
from demoprep.data.ties import Kinship, recording_ties, with_group
from demoprep.data.trajectory import Trajectory
from demoprep.media.blobs import Blob
from demoprep.sources.file_names import printable


@dataclass(frozen=True, kw_only=True)
class Stored:
    """The dataset that holds a recording's frames.

    Attributes:
        compression, quality: How it stores them.
        filled: The fields that it has filled in for the episode, as the manifest names them.
    """

    folder: Path
    compression: str
    quality: int | None
    filled: tuple[str, ...]


@dataclass(frozen=True)
class Origin:
    """All that is known of a recording without reading it. Most formats state only the first few.

    Attributes:
        name: What it is called, before the names of a conversion are made unique.
        task: The name of the folder that holds it. In MineRL that is the environment.
        path: The parts of its path. They order recordings, and tell apart namesakes.
        format: The format of the files that its frames are read from, such as "minerl".
        default_size: The (height, width) to resize to when the recipe gives none.
        declared: What its source declares of the spaces and the environment.
        is_accepted: Whether it is taken even if pairing its frames with its actions is a guess.

        stored: Set if its frames are read from a dataset.
        stored_ticks: If it is an unedited episode of that dataset, the ticks that were kept.
        append: The append that brought that episode.
        identity, kinship: Its own, if they do not follow from its digests and its name.
        is_lossy: Whether its frames have been through a dataset's lossy codec.
        changed_fields: The fields that the user's code has added or removed since it was loaded.

        held_ticks: For how many ticks it holds the values that it has only for whole steps, or 0.
        held_actions: The actions that it holds so.
        ticks_per_frame: Above 1 if it was made from a dataset's steps, and has their frames only.
        steps_of: If its frame skip is applied for good, what a message calls its source.
        source_frame_skip: How many of the game's ticks each of its own stands for, if known. It is
            above 1 for the episodes that an earlier release made from a dataset's steps.
    """

    name: str
    task: str = ""
    path: tuple[str, ...] = ()
    format: str = ""
    default_size: tuple[int, int] | None = None
    declared: Declaration = UNDECLARED
    is_accepted: bool = False

    stored: Stored | None = None
    stored_ticks: int = 0
    append: int = 0
    identity: str | None = None
    kinship: Kinship | None = None
    is_lossy: bool = False
    changed_fields: frozenset[str] = frozenset()

    held_ticks: int = 0
    held_actions: HeldActions = field(default_factory=dict, hash=False)
    ticks_per_frame: int = 1
    steps_of: str = ""
    source_frame_skip: int | None = 1

    @classmethod
    def from_path(cls, path: tuple[str, ...], **facts: Any) -> Self:
        """Name a recording after the last part of its path, and its task after the one before."""
        parts = tuple(printable(part) for part in path)
        task = parts[-2] if len(parts) > 1 else ""
        return cls(name=parts[-1], task=task, path=parts, **facts)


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
