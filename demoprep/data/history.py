"""What a trajectory carries besides its fields, and what becomes of that in a piece or a copy."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from demoprep.base.arrays import Array, Columns
from demoprep.base.hashing import arrays_hash
from demoprep.data import events
from demoprep.data.conventions import convention
from demoprep.data.events import NOTHING_RECORDED, RecordedEvents
from demoprep.data.lazy_frames import LazyFrames
from demoprep.data.on_disk import FileState
from demoprep.data.selection import has_gaps, kept_observations
from demoprep.errors import TrajectoryError

_NAME_DIGITS = 10  # They only have to tell apart the pieces that start and stop alike.


@dataclass(frozen=True, eq=False)
class Place:
    """Where a piece lies in the whole trajectory that it was cut from.

    Attributes:
        whole_name: The name of that trajectory.
        observations: (T+1,) rising. The number there of each of the piece's observations.
    """

    whole_name: str
    observations: Array

    @property
    def piece_name(self) -> str:
        """`WHOLE@START-STOP`, with a digest of the kept ticks if some between those are dropped."""
        name = f"{self.whole_name}@{self.observations[0]}-{self.observations[-1]}"
        if not has_gaps(self.observations):
            return name
        ticks_digest = arrays_hash([self.observations.astype("<i8")])
        return f"{name}~{ticks_digest[:_NAME_DIGITS]}"


@dataclass(frozen=True, eq=False)
class History:
    """What no argument of the constructor gives.

    Attributes:
        recorded: The events that the arrays do not show.
        place: Set for a piece, until it is renamed.
        is_spliced: Whether ticks have been dropped between the ones that are left.
        provenance: What the source wants back when the trajectory is converted, or None.
        ties: Those of the user's own trajectory that it was made from. They are None until the
            first piece or copy needs them, and empty if the provenance knows the recording.
        is_group_implied: Whether its group is only a name that nobody has stated as a group.
        loaded_ticks: (T,) which ticks of the loaded trajectory it has, if that is known.
        replaced: By camera, the last lazy frames that were replaced. The new may be made of them.
        file_states: Those of its memory-mapped arrays when it was made.
    """

    recorded: RecordedEvents = NOTHING_RECORDED
    place: Place | None = None
    is_spliced: bool = False
    provenance: object = None
    ties: tuple[str, ...] | None = None
    is_group_implied: bool = False
    loaded_ticks: Array | None = None
    replaced: Mapping[str, LazyFrames] = field(default_factory=dict)
    file_states: Mapping[str, FileState] = field(default_factory=dict)

    def of_piece(self, ticks: Array, *, name: str, observations: Columns) -> "History":
        """Return the history of some rising ticks. The other arguments describe all ticks."""
        kept = kept_observations(ticks)
        if self.place is None:
            place = Place(name, kept)
        else:
            place = Place(self.place.whole_name, self.place.observations[kept])

        if has_gaps(ticks):
            recorded = self.recorded.at_with_gains(ticks, observations)
        else:
            recorded = self.recorded.at(ticks)
        return replace(
            self,
            recorded=recorded,
            place=place,
            is_spliced=self.is_spliced or has_gaps(ticks),
            loaded_ticks=None if self.loaded_ticks is None else self.loaded_ticks[ticks],
        )

    def with_other_length(self, old_length: int, new_length: int) -> "History":
        """Return the history of a copy in which all arrays have another length."""
        if len(self.recorded.events):
            raise TrajectoryError(
                f"rewards has {new_length:,} ticks in place of {old_length:,}, so its recorded "
                "events would be at the wrong ticks; choose the ticks with [ticks] before you "
                "replace, or make a new Trajectory"
            )
        return replace(
            self, recorded=NOTHING_RECORDED, place=None, is_spliced=False, loaded_ticks=None
        )

    def with_other_observations(self, old: Columns, new: Columns) -> "History":
        """Return a history whose gains agree with a new inventory, or refuse that inventory."""
        if not self.recorded.includes_gains:
            return self  # The gains are read from the inventory whenever they are asked for.
        old_counts = events.inventory(old)
        new_counts = events.inventory(new)
        changed = {
            name: counts
            for name, counts in new_counts.items()
            if name not in old_counts or not np.array_equal(counts, old_counts[name])
        }
        if changed and self.is_spliced:
            raise TrajectoryError(
                f"observation {next(iter(changed))!r} cannot be replaced once ticks are dropped, "
                "for a rise across a gap is no gain; replace it first, and then drop the ticks"
            )

        removed = [name for name in old_counts if name not in new_counts]
        outdated = [convention(name).event for name in [*changed, *removed]]
        if not outdated:
            return self
        table = self.recorded.events
        still_true = events.where(table, ~np.isin(table.name, outdated))
        updated = events.merged([still_true, events.gains(changed)])
        return replace(self, recorded=RecordedEvents(updated, includes_gains=True))
