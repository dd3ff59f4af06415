"""What a trajectory remembers of its source, so that it converts as that source would."""

from dataclasses import dataclass, replace
from pathlib import Path

from demoprep.data.declared import UNDECLARED, Declaration
from demoprep.data.minecraft import POV
from demoprep.data.trajectory import Trajectory, history_of, set_history
from demoprep.recipe import Recipe
from demoprep.sources.stored_steps import StoredSteps
from demoprep.sources.videos import RecordingVideo
from demoprep.store.json_file import Table


@dataclass(frozen=True, kw_only=True)
class Steps:
    """Says that a frame skip is applied for good, so that each of a trajectory's ticks is a step.

    Attributes:
        source: What a message calls the source of the steps.
    """

    source: str


@dataclass(frozen=True, kw_only=True, eq=False)
class Untouched:
    """How to tell that a trajectory is still as it was loaded, so that its recording can stand in.

    Attributes:
        video: It holds the recording.
        signature: The `content_signature` of the trajectory as it was loaded.
        stated_group: The group that was stated then.
    """

    video: RecordingVideo
    signature: str
    stated_group: str | None = None


@dataclass(frozen=True, kw_only=True, eq=False)
class Provenance:
    """Where a trajectory comes from. Its pieces and its copies have the same.

    Attributes:
        task: The name of its environment.
        warnings: What was noticed in loading it.
        fields: The names of the fields that it was loaded with, or None if it was not loaded.
        declared, source_frame_skip: As in `Recording`.
        recipe: For one that is shaped already, the recipe that does not shape it a second time.
        steps: Set if its frame skip is applied already, and its ticks are not known.
        stored: Set if it is made of a dataset's steps of several ticks.
        video: The recording that it was loaded from, even if that has no frames.
        dataset: The folder of the dataset that it was read from.
        split: The history of that dataset's split.
        untouched: Set if converting its recording gives the same rows.
    """

    task: str = ""
    warnings: tuple[str, ...] = ()
    fields: frozenset[str] | None = None
    declared: Declaration = UNDECLARED
    source_frame_skip: int | None = None
    recipe: Recipe | None = None
    steps: Steps | None = None
    stored: StoredSteps | None = None
    video: RecordingVideo | None = None
    dataset: Path | None = None
    split: Table | None = None
    untouched: Untouched | None = None


_UNKNOWN = Provenance()


def fields_of(trajectory: Trajectory) -> frozenset[str]:
    """Return the names of its actions and observations, with `pov` if it has frames."""
    names = {*trajectory.actions, *trajectory.observations}
    if trajectory.frames is not None:
        names.add(POV)
    return frozenset(names)


def changed_fields(trajectory: Trajectory) -> frozenset[str]:
    """Return the fields that have been added or removed since the trajectory was loaded."""
    loaded = provenance_of(trajectory).fields
    if loaded is None:
        return frozenset()
    return loaded ^ fields_of(trajectory)


def provenance_of(trajectory: Trajectory) -> Provenance:
    """Return the trajectory's provenance, which is empty for one that the user has made."""
    provenance = history_of(trajectory).provenance
    return provenance if isinstance(provenance, Provenance) else _UNKNOWN


def set_provenance(trajectory: Trajectory, provenance: Provenance) -> None:
    """Give a trajectory that has just been made its provenance."""
    set_history(trajectory, replace(history_of(trajectory), provenance=provenance))
