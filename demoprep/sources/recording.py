"""What the pipeline asks of a recording, whatever its format.

A conversion reads a recording in two passes. The survey calls `load` and `frame_shape`, which are
cheap. Later a worker calls `frames`, which decodes the video.
"""

import copy
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator, Mapping
from dataclasses import dataclass
from typing import Self

from demoprep.base.arrays import Array
from demoprep.base.frames import FrameShape
from demoprep.data.declared import UNDECLARED, Declaration
from demoprep.data.held import HeldActions, check_methods
from demoprep.data.signature import identity_of
from demoprep.data.ties import Kinship, recording_ties, with_group
from demoprep.data.trajectory import Trajectory
from demoprep.errors import TrajectoryError
from demoprep.media.blobs import Blob
from demoprep.recipe.sections import Images
from demoprep.sources.file_names import printable
from demoprep.sources.notices import Warn as Warn
from demoprep.store.codecs.protocol import Packets

Frames = Generator[Array, None, None]
"""A generator of (height, width, channels) uint8 frames."""


def ignore(warning: str) -> None:
    """Drop a warning. This is the `Warn` of a pass whose warnings another pass reports."""


@dataclass(frozen=True)
class Origin:
    """What a recording is called, and where it lies."""

    name: str
    task: str = ""
    """The name of the folder that holds the recording. In MineRL that is the environment."""
    path: tuple[str, ...] = ()
    """The parts of its path. They order recordings, and tell apart those that share a name."""

    @classmethod
    def from_path(cls, path: tuple[str, ...]) -> Self:
        """Name a recording after the last part of its path, and its task after the one before."""
        parts = tuple(printable(part) for part in path)
        task = parts[-2] if len(parts) > 1 else ""
        return cls(name=parts[-1], task=task, path=parts)


class ShortVideoError(TrajectoryError):
    """Only the first `ticks` ticks of a recording have frames.

    Those ticks are aligned, so they can be kept. The caller passes the message on as a warning,
    cuts the trajectory to `ticks`, and asks for the frames again. It cannot learn the number any
    sooner, because only decoding a video to its end shows how many frames it has.
    """

    def __init__(self, message: str, ticks: int = 0) -> None:
        # `ticks` has a default because unpickling calls the class with the message alone.
        super().__init__(message)
        self.ticks = ticks


class Recording(ABC):
    """One demonstration, as a small handle that can be pickled and sent to a worker.

    A format sets `origin` and writes the six abstract methods. The members below those have
    defaults that suit most formats. Reading a broken recording raises `TrajectoryError`, and a
    conversion then skips it.
    """

    origin: Origin

    is_accepted = False
    """Whether `trajectories` was told to take it even if pairing its frames is a guess."""

    @abstractmethod
    def load(self, warn: Warn) -> Trajectory:
        """Read the actions, the rewards and the other small arrays. No video is decoded."""

    @abstractmethod
    def frame_shape(self) -> FrameShape | None:
        """Return the frames' (height, width, channels) as recorded, or None if there are none."""

    @abstractmethod
    def frames(self, length: int, ticks: Array, warn: Warn) -> Frames:
        """Yield the frame that the player saw before each of `ticks`.

        `length` is the trajectory's number of ticks, and `ticks` are (N,) rising integers from 0
        to `length`. Some faults, `ShortVideoError` among them, show only at the video's end. So
        run the generator out before trusting its frames.
        """

    @abstractmethod
    def size(self) -> int:
        """Return the number of bytes that the recording takes on disk."""

    @abstractmethod
    def signature(self) -> str:
        """Return a quick digest of all that `load` reads. It does not raise for a broken file."""

    @abstractmethod
    def image_digest(self) -> str:
        """Return a digest of the whole video or images. It does not raise for a broken file."""

    @property
    def default_size(self) -> tuple[int, int] | None:
        """The (height, width) to resize to when the recipe gives none. None resizes nothing."""
        return None

    @property
    def declared(self) -> Declaration:
        """What its source declares of the spaces and the environment."""
        return UNDECLARED

    @property
    def source_frame_skip(self) -> int | None:
        """How many of the game's ticks each of its own stands for, or None if that is not known.

        It is above 1 for the episodes that an earlier release made from a dataset's steps.
        """
        return 1

    @property
    def held_ticks(self) -> int:
        """For how many ticks it holds the values that it has only for whole steps, or else 0."""
        return 0

    @property
    def held_actions(self) -> HeldActions:
        """The actions that it holds so."""
        return {}

    @property
    def is_lossy(self) -> bool:
        """Whether its frames have been through a dataset's lossy codec."""
        return False

    @property
    def changed_fields(self) -> frozenset[str]:
        """The fields that the user's own code has added or removed since it was loaded."""
        return frozenset()

    @property
    def frames_source(self) -> "Recording":
        """The recording that the frames are read from. For a piece that is another one."""
        return self

    def files(self) -> list[Blob]:
        """Return all the files that the two digests come from, or none if it has no such list.

        While these files are untouched, an append need not take the digests again.
        """
        return []

    def earlier_signatures(self) -> list[str]:
        """Return the other signatures under which a dataset may know these same contents."""
        return []

    def identity(self, signature: str, image_digest: str) -> str:
        """Return the digest by which copies of the original recording are recognised.

        The caller passes the results of `signature` and `image_digest`, which are slow to repeat.
        """
        return identity_of(signature, image_digest)

    def kinship(self, identity: str, group: str | None) -> Kinship:
        """Return its episode's ties and seat, given its `identity` and its trajectory's group."""
        ties = recording_ties(identity, self.origin.name, self.origin.task)
        return Kinship(with_group(ties, group))

    def accepted(self) -> Self:
        """Return a copy that `is_accepted`."""
        accepted = copy.copy(self)
        object.__setattr__(accepted, "is_accepted", True)  # Most formats' classes are frozen.
        return accepted

    def stored_runs(
        self, ticks: Array, frame: FrameShape, *, compression: str, quality: int | None
    ) -> Iterator[Packets] | None:
        """Return the frames at `ticks` as encoded runs that a shard can copy, if it has such runs.

        Nothing is read until the result is iterated.
        """
        return None

    def check_aggregate(self, methods: Mapping[str, str]) -> None:
        """Raise `UsageError` if a frame skip with these methods would change a step's value."""
        check_methods(self.held_actions, methods, owner=self.origin.name)

    def check_shaping(self, ticks: Array, images: Images) -> None:
        """Raise `UsageError` if the observations at `ticks` cannot be had in the form `images`.

        Only a recording that is already shaped has anything to refuse.
        """
        return

    def check_alignment(self, length: int, warn: Warn = ignore) -> None:
        """Raise and warn now, if that is cheap, as `frames` would only at its end."""
        return
