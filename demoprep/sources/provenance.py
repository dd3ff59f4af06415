"""What a trajectory remembers of its source, so that it converts as that source would."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property

from demoprep.base.hashing import digest
from demoprep.data.names import TEXT
from demoprep.data.origin import UNKNOWN
from demoprep.data.ties import Kinship
from demoprep.data.trajectory import Trajectory, cameras_of, history_of
from demoprep.errors import DemoprepError, UsageError
from demoprep.recipe import Recipe
from demoprep.sources.recording import Recording


@dataclass(kw_only=True, eq=False)
class LoadedRecording:
    """A recording as `trajectories` found it. This is the `FrameSource` of its lazy frames.

    Attributes:
        name: Its name among the other recordings.
        loaded_signature: The recording's signature at that time.
        warnings: What was noticed in loading it.
        fields: The `field_names` of its trajectory, if they are known.
        untouched: That trajectory's `mark`, if converting the recording gives the same rows.
    """

    name: str
    recording: Recording
    loaded_signature: str
    warnings: tuple[str, ...]
    fields: frozenset[str] | None = None
    untouched: tuple[str | None, ...] = ()

    @property
    def key(self) -> Hashable:
        return (self.recording.origin, self.loaded_signature)

    @property
    def signature(self) -> str:
        # The episodes of a shard share their signature, so the name is needed too.
        return digest([self.recording.origin.name, self.loaded_signature])

    @cached_property
    def digest(self) -> str:
        return self.recording.image_digest()

    def size(self) -> int:
        return self.recording.size()

    def check_unchanged(self, *, thoroughly: bool = False) -> None:
        if self.recording.signature() != self.loaded_signature:
            raise UsageError(
                f"{self.name}: its files changed or went away after `trajectories` had read them; "
                "frames are decoded last, so leave the recordings in place until then"
            )
        if thoroughly and self.recording.image_digest() != self.digest:
            raise changed_meanwhile(f"the video of {self.name}")

    def kinship(self) -> Kinship:
        """Return the recording's ties and seat, which all that is made from it inherits."""
        identity = self.recording.identity(self.loaded_signature, self.digest)
        return self.recording.kinship(identity, group=None)


def as_steps(trajectory: Trajectory, recipe: Recipe, *, source: str) -> Trajectory:
    """Mark a new trajectory as one whose ticks are steps, and return it.

    `recipe` converts it without shaping it a second time. Messages say that it is from `source`.
    """
    history = history_of(trajectory)
    history.origin = replace(UNKNOWN, steps_of=source)
    history.recipe = recipe
    return trajectory


def field_names(trajectory: Trajectory) -> frozenset[str]:
    """Return the names of its actions, observations and cameras, but for the text."""
    names = {*trajectory.actions, *trajectory.observations, *cameras_of(trajectory)}
    return frozenset(names - {TEXT})


def stated_group(trajectory: Trajectory) -> str | None:
    """Return the group, unless it is only the name of what the trajectory was made from."""
    return None if history_of(trajectory).is_group_implied else trajectory.group


def mark(trajectory: Trajectory, signature: str) -> tuple[str | None, ...]:
    """Return what any edit changes, given the trajectory's `content_signature`."""
    return (trajectory.name, signature, stated_group(trajectory))


def changed_meanwhile(what: str) -> DemoprepError:
    """Return the error for a source that a worker finds other than the command did."""
    return DemoprepError(
        f"{what} changed during the conversion, or a worker sees other files than this command; "
        "run it again with --overwrite once the sources are at rest"
    )
