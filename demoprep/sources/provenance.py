"""What a trajectory remembers of its source, so that it converts as that source would."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property

from demoprep.base.hashing import digest
from demoprep.data.ties import Kinship
from demoprep.data.trajectory import (
    Trajectory,
    cameras_of,
    history_of,
    set_history,
    stated_group,
)
from demoprep.errors import DemoprepError, UsageError
from demoprep.recipe import Recipe
from demoprep.sources.recording import Origin, Recording
from demoprep.sources.stored_steps import StoredSteps
from demoprep.store.catalogue import Table


@dataclass(frozen=True, kw_only=True, eq=False)
class LoadedRecording:
    """A recording as `trajectories` found it. This is the `FrameSource` of its lazy frames.

    Attributes:
        name: Its name among the other recordings.
        loaded_signature: The recording's signature at that time.
        warnings: What was noticed in loading it.
    """

    name: str
    recording: Recording
    loaded_signature: str
    warnings: tuple[str, ...]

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


@dataclass(frozen=True, kw_only=True, eq=False)
class Provenance:
    """Where a trajectory comes from. Its pieces and its copies have the same.

    Attributes:
        origin: That of its recording, or what is known in its place.
        loaded: The recording that it was loaded from, even if that has no frames.
        fields: The `field_names` that it was loaded with.
        untouched: Its `mark` as it was loaded, if converting the recording gives the same rows.
        recipe: For one that is shaped already, the recipe that does not shape it a second time.
        split: The history of the split of the dataset that it was read from.
        stored_steps: Set if it is made of a dataset's steps of several ticks.
    """

    origin: Origin
    loaded: LoadedRecording | None = None
    fields: frozenset[str] | None = None
    untouched: tuple[str | None, ...] = ()
    recipe: Recipe | None = None
    split: Table | None = None
    stored_steps: StoredSteps | None = None


_UNKNOWN = Provenance(origin=Origin("", source_frame_skip=None))


def provenance_of(trajectory: Trajectory) -> Provenance:
    """Return the trajectory's provenance, which is empty for one that the user has made."""
    provenance = history_of(trajectory).provenance
    return provenance if isinstance(provenance, Provenance) else _UNKNOWN


def set_provenance(trajectory: Trajectory, provenance: Provenance) -> None:
    """Give a trajectory that has just been made its provenance."""
    set_history(trajectory, replace(history_of(trajectory), provenance=provenance))


def as_steps(trajectory: Trajectory, recipe: Recipe, *, source: str) -> Trajectory:
    """Mark a new trajectory as one whose ticks are steps, and return it.

    `recipe` converts it without shaping it a second time. Messages say that it is from `source`.
    """
    origin = replace(_UNKNOWN.origin, steps_of=source)
    set_provenance(trajectory, Provenance(origin=origin, recipe=recipe))
    return trajectory


def field_names(trajectory: Trajectory) -> frozenset[str]:
    """Return the names of its actions, observations and cameras."""
    return frozenset({*trajectory.actions, *trajectory.observations, *cameras_of(trajectory)})


def mark(trajectory: Trajectory, signature: str) -> tuple[str | None, ...]:
    """Return what any edit changes, given the trajectory's `content_signature`."""
    return (trajectory.name, signature, stated_group(trajectory))


def changed_meanwhile(what: str) -> DemoprepError:
    """Return the error for a source that a worker finds other than the command did."""
    return DemoprepError(
        f"{what} changed during the conversion, or a worker sees other files than this command; "
        "run it again with --overwrite once the sources are at rest"
    )
