"""What a trajectory carries besides its fields, and what becomes of that in a piece or a copy."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from demoprep.base.arrays import Array, Columns
from demoprep.base.hashing import arrays_hash
from demoprep.data import events
from demoprep.data.conventions import convention
from demoprep.data.events import NOTHING_RECORDED, RecordedEvents, TickEvents
from demoprep.data.lazy_frames import FrameSource, LazyFrames
from demoprep.data.on_disk import MappedStates
from demoprep.data.origin import UNKNOWN, Origin
from demoprep.data.selection import has_gaps, kept_observations
from demoprep.errors import TrajectoryError

_NAME_DIGITS = 10  # They only have to tell apart the pieces that start and stop alike.


@dataclass(kw_only=True, eq=False)
class History:
    """What no argument of the constructor gives. The defaults are those of a new trajectory.

    Attributes:
        origin: That of the recording that its arrays come from, or what is known in its place.
        source: That recording as `trajectories` loaded it, even if it has no frames.
        recipe: For one that is shaped already, the `Recipe` that does not shape it a second time.
        split: The history of the split of the dataset that it was read from.
        stored_steps: Its `StoredSteps`, if it is made of a dataset's steps of several ticks.
        ties: Those of the user's own trajectory that it was made from. They are None until the
            first piece or copy needs them, and empty if there is a `source`.

        has_closing: Whether an observation follows its last action.
        recorded: The events that the arrays do not show.
        place: For a piece, until it is renamed: the name of the whole, and the (T+1,) number there
            of each of its observations.
        loaded_ticks: (T,) which ticks of the loaded trajectory it has, if that is known.
        is_spliced: Whether ticks have been dropped between the ones that are left.
        is_group_implied: Whether its group is only a name that nobody has stated as a group.
        replaced: By camera, the last lazy frames that were replaced. The new may be made of them.
        mapped: The states of its memory-mapped arrays when it was made.
        is_cut: Whether a piece has been cut from it.
    """

    origin: Origin = UNKNOWN
    source: FrameSource | None = None
    recipe: Any = None
    split: dict[str, Any] | None = None
    stored_steps: Any = None
    ties: tuple[str, ...] | None = None

    has_closing: bool = True
    recorded: RecordedEvents = NOTHING_RECORDED
    place: tuple[str, Array] | None = None
    loaded_ticks: Array | None = None
    is_spliced: bool = False
    is_group_implied: bool = False
    replaced: Mapping[str, LazyFrames] = field(default_factory=dict)
    mapped: MappedStates = field(default_factory=dict)
    is_cut: bool = False

    def to_table(self) -> dict[str, Any]:
        """Return what a pickle holds: no default, and the events as plain values."""
        table = {key: one for key, one in vars(self).items() if one is not getattr(History, key, 0)}
        if "recorded" in table:
            table["recorded"] = (vars(self.recorded.events), self.recorded.includes_gains)
        return table

    @classmethod
    def from_table(cls, table: dict[str, Any]) -> Self:
        history = cls(**table)
        if "recorded" in table:
            arrays, includes_gains = table["recorded"]
            history.recorded = RecordedEvents(TickEvents(**arrays), includes_gains)
        return history

    def of_piece(self, ticks: Array, *, name: str, observations: Columns) -> Self:
        """Return the history of some rising ticks. The other arguments describe all ticks."""
        kept = kept_observations(ticks)
        if self.place:
            name, numbers = self.place
            kept = numbers[kept]
        if has_gaps(ticks):
            recorded = self.recorded.at_with_gains(ticks, observations)
        else:
            recorded = self.recorded.at(ticks)
        return replace(
            self,
            recorded=recorded,
            place=(name, kept),
            is_spliced=self.is_spliced or has_gaps(ticks),
            loaded_ticks=None if self.loaded_ticks is None else self.loaded_ticks[ticks],
        )

    @property
    def piece_name(self) -> str:
        """`WHOLE@START-STOP`, with a digest of the kept ticks if some between those are dropped."""
        assert self.place
        whole_name, numbers = self.place
        name = f"{whole_name}@{numbers[0]}-{numbers[-1]}"
        if not has_gaps(numbers):
            return name
        return f"{name}~{arrays_hash([numbers.astype('<i8')])[:_NAME_DIGITS]}"

    def of_copy(self, old: Mapping[str, Any], new: Mapping[str, Any]) -> Self:
        """Return the history of a copy, given the fields of both. Refuse one with wrong events."""
        old_length, new_length = len(old["rewards"]), len(new["rewards"])
        if new_length == old_length:
            return replace(
                self,
                recorded=self._recorded_for(old["observations"], new["observations"], new_length),
                place=self.place if new["name"] == old["name"] else None,
            )
        if len(self.recorded.events):
            raise TrajectoryError(
                f"rewards has {new_length:,} ticks in place of {old_length:,}, so its recorded "
                "events would be at the wrong ticks; choose the ticks with [ticks] before you "
                "replace, or make a new Trajectory"
            )
        return replace(
            self, recorded=NOTHING_RECORDED, place=None, is_spliced=False, loaded_ticks=None
        )

    def _recorded_for(self, old: Columns, new: Columns, length: int) -> RecordedEvents:
        """Return events whose gains agree with new observations, or refuse those."""
        if not self.recorded.includes_gains:
            return self.recorded  # The gains are read from the inventory when they are asked for.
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
            return self.recorded
        table = self.recorded.events
        still_true = events.where(table, ~np.isin(table.name, outdated))
        updated = events.merged([still_true, events.gains(changed, np.arange(length))])
        return RecordedEvents(updated, includes_gains=True)
