"""The events of a trajectory, and the one rule that makes them.

An event belongs to the tick whose action comes just before the rise:

    inventory.log   0     0     2     2
    ticks              0     1     2
    events                gain:log, with an amount of 2
"""

import bisect
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from demoprep.base.arrays import Array, Columns, is_text
from demoprep.data.closing import closed
from demoprep.data.conventions import convention

REWARD = "reward"
"""The name of the event for a reward other than zero."""


@dataclass(frozen=True, eq=False)
class TickEvents:
    """The N events of one trajectory, ordered by tick and then by name.

    Attributes:
        tick: (N,) int64. The tick whose action comes just before the event.
        name: (N,) strings, such as "reward", "gain:log" or "mine_block:oak_log".
        amount: (N,) float64. The reward, or the size of the rise.
    """

    tick: Array
    name: Array
    amount: Array

    def __len__(self) -> int:
        return len(self.tick)


def no_events() -> TickEvents:
    """Return a table without rows."""
    return TickEvents(
        tick=np.zeros(0, np.int64), name=np.zeros(0, np.str_), amount=np.zeros(0, np.float64)
    )


def merged(tables: Iterable[TickEvents]) -> TickEvents:
    """Return the events of all tables as one, ordered by tick and then by name."""
    parts = [no_events(), *tables]
    tick = np.concatenate([part.tick for part in parts])
    name = np.concatenate([part.name for part in parts])
    amount = np.concatenate([part.amount for part in parts])
    order = np.lexsort((name, tick))
    return TickEvents(tick=tick[order], name=name[order], amount=amount[order])


def where(events: TickEvents, is_kept: Array) -> TickEvents:
    """Return the events that an (N,) mask, or a list of positions, keeps."""
    return TickEvents(
        tick=events.tick[is_kept], name=events.name[is_kept], amount=events.amount[is_kept]
    )


@dataclass(frozen=True, eq=False)
class RecordedEvents:
    """The events that a trajectory's own arrays do not show, such as VPT's counters.

    Attributes:
        events: Any `reward` among them is ignored, because the rewards say the same.
        includes_gains: `events` holds every gain, so none is read from the inventory. That is
            needed once ticks are dropped: the inventory then also rises across the gaps.
    """

    events: TickEvents
    includes_gains: bool = False

    def at(self, ticks: Array) -> Self:
        """Return the events of some rising ticks, with those ticks numbered from 0."""
        if not len(self.events):
            return self
        # The events are in order, so a piece need look only at those between its ends.
        start, stop = self.events.tick.searchsorted([ticks[0], ticks[-1] + 1])
        near = np.arange(start, stop)
        kept = where(self.events, near[np.isin(self.events.tick[near], ticks)])
        renumbered = TickEvents(
            tick=np.searchsorted(ticks, kept.tick).astype(np.int64),
            name=kept.name,
            amount=kept.amount,
        )
        return type(self)(renumbered, includes_gains=self.includes_gains)

    def at_with_gains(self, ticks: Array, observations: Columns) -> Self:
        """Return `at(ticks)` with those ticks' gains in the whole's (T+1, ...) observations."""
        kept = self.at(ticks)
        if self.includes_gains:
            return kept
        return type(self)(merged([kept.events, gains(observations, ticks)]), includes_gains=True)


NOTHING_RECORDED = RecordedEvents(no_events())


@dataclass(frozen=True, eq=False)
class CodedEvents:
    """The same as `TickEvents`, with a number for each name. NumPy's strings take far more memory.

    Attributes:
        names: The sorted names that occur.
        tick: (N,) int32.
        code: (N,) int32, a position in `names`.
        amount: (N,) float64.
    """

    names: list[str]
    tick: Array
    code: Array
    amount: Array

    def decoded(self) -> TickEvents:
        return TickEvents(
            tick=self.tick.astype(np.int64),
            name=np.array(self.names, np.str_)[self.code],
            amount=self.amount,
        )


class _Series(NamedTuple):
    """The (N,) rising ticks and the amounts of events that have one name."""

    name: str
    tick: Array
    amount: Array


def coded_events(
    rewards: Array, observations: Columns, recorded: RecordedEvents, kept_ticks: int
) -> CodedEvents:
    """Return the first ticks' events: recorded, or in (T,) rewards and (T+1, ...) observations."""
    kept_ticks = min(kept_ticks, len(rewards))
    series = [_nonzero_series(REWARD, rewards[:kept_ticks])]
    kept = where(recorded.events, recorded.events.tick < kept_ticks)
    for name in set(kept.name.tolist()) - {REWARD}:
        has_name = kept.name == name
        series.append(_Series(name, tick=kept.tick[has_name], amount=kept.amount[has_name]))
    if not recorded.includes_gains:
        series += _gain_series(
            observations, slice(kept_ticks), slice(1, kept_ticks + 1), len(rewards)
        )
    return _joined(series)


def gains(observations: Columns, ticks: Array) -> TickEvents:
    """Return each rise in the inventory at some rising ticks, with those numbered from 0."""
    return _joined(_gain_series(observations, ticks, ticks + 1, length=ticks[-1] + 1)).decoded()


def _gain_series(
    observations: Columns, before: Array | slice, after: Array | slice, length: int
) -> list[_Series]:
    """Return each item's gains, given the observations before and after each of `length` ticks."""
    series = []
    for name, counts in closed(inventory(observations), length).items():
        # Most items never rise in a short piece, and an empty series costs more than this look.
        if np.count_nonzero(counts[after] > counts[before]):
            changes = counts[after].astype(np.float64) - counts[before]  # Unsigned ones would wrap.
            series.append(_nonzero_series(convention(name).event, np.maximum(changes, 0)))
    return series


def _nonzero_series(name: str, amounts: Array) -> _Series:
    ticks = np.flatnonzero(amounts).astype(np.int32)
    return _Series(name, tick=ticks, amount=amounts[ticks])


def _joined(series: list[_Series]) -> CodedEvents:
    """Order the events of all series by tick, and then by name. It empties the list as it goes."""
    series.sort(key=lambda part: part.name)
    names = sorted({part.name for part in series if len(part.tick)})
    count = sum(len(part.tick) for part in series)
    tick = np.empty(count, np.int32)
    code = np.empty(count, np.int32)
    amount = np.empty(count, np.float64)
    start = 0
    while series:
        part = series.pop(0)
        own = slice(start, start + len(part.tick))
        tick[own] = part.tick
        code[own] = bisect.bisect_left(names, part.name)
        amount[own] = part.amount
        start = own.stop

    order = np.argsort(tick, kind="stable")
    for column in (tick, code, amount):
        column[:] = column[order]
    return CodedEvents(names=names, tick=tick, code=code, amount=amount)


def inventory(observations: Columns) -> Columns:
    """Return the observations that count an item: one number for each tick."""
    return {
        name: values
        for name, values in observations.items()
        if convention(name).event and values.ndim == 1 and not is_text(values)
    }
