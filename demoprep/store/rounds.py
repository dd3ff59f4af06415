"""The history of a split, from which the sides follow for every share and seed.

Episodes come in rounds: a first conversion, and then each append or merge that brings more. The
sides of a round depend only on the round and on those that it came after. So a dataset that keeps
a round keeps its sides, even if some of the round's episodes are gone.

A *seat* is a session of a round, written `ROUND:POSITION`.
"""

from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple, Self

from msgspec import field

from demoprep.base.hashing import digest
from demoprep.store.catalogue import Record, Table

_ID_DIGITS = 16


class Session(Record, frozen=True, kw_only=True):
    """The episodes that one play session brought in one round.

    Attributes:
        name: It orders the sessions of a round. Equal names join nothing.
        episodes: How many there were.
        is_vpt: Whether it is named as VPT's sessions are.
        joins: For a session that an earlier round had, its seat there. Otherwise "".
        ties: Those of its episodes, by which one that was left out finds its seat again.
    """

    name: str
    episodes: int
    is_vpt: bool = field(default=False, name="vpt")
    joins: str = ""
    ties: tuple[str, ...] = ()


class Round(Record, frozen=True, dict=True):
    """Sessions that came at once, `after` the rounds with these ids and all before those."""

    after: tuple[str, ...]
    sessions: tuple[Session, ...]

    @cached_property
    def id(self) -> str:
        """A digest of all that the sides depend on. Rounds with one id have the same sides."""
        sessions = [[one.name, one.episodes, one.is_vpt, one.joins] for one in self.sessions]
        return digest([self.after, sessions])[:_ID_DIGITS]

    @cached_property
    def seats(self) -> list[str]:
        """The seat of each session."""
        return [f"{self.id}:{position}" for position in range(len(self.sessions))]

    def with_ties_of(self, same: "Round") -> "Round":
        """Return this round with the ties that another dataset has for it, too."""
        sessions = [
            own.replace(ties=tuple(sorted({*own.ties, *other.ties})))
            for own, other in zip(self.sessions, same.sessions, strict=True)
        ]
        return Round(self.after, tuple(sessions))


class SplitHistory:
    """Rounds, each of which follows those that it came after.

    Attributes:
        rounds: By id.
        sessions: The sessions of all rounds, by seat.
    """

    def __init__(self, rounds: Iterable[Round] = ()) -> None:
        self.rounds: dict[str, Round] = {}
        self.sessions: dict[str, Session] = {}
        for one in rounds:
            self.add(one)

    def add(self, new: Round) -> None:
        """Put a round at the end. One that is here already keeps its place."""
        if new.id in self.rounds:
            new = self.rounds[new.id].with_ties_of(new)
        self.rounds[new.id] = new
        self.sessions.update(zip(new.seats, new.sessions, strict=True))

    def first_seat(self, seat: str) -> str:
        """Return the seat that this seat's session got when it first came."""
        return self.sessions[seat].joins or seat

    def last_rounds(self) -> tuple[str, ...]:
        """Return the ids of the rounds that no other came after."""
        followed = {earlier for one in self.rounds.values() for earlier in one.after}
        return tuple(sorted(self.rounds.keys() - followed))

    def rounds_before(self, later: Round) -> set[str]:
        """Return the ids of all rounds that this one came after."""
        found: set[str] = set()
        waiting = list(later.after)
        while waiting:
            earlier = waiting.pop()
            if earlier not in found:
                found.add(earlier)
                waiting += self.rounds[earlier].after
        return found

    def to_table(self) -> Table:
        """Return the manifest's `split`. It is empty for a dataset that has had no sides yet."""
        rounds = [one.to_table() for one in self.rounds.values()]
        return {"rounds": rounds} if rounds else {}

    @classmethod
    def from_table(cls, table: Table) -> Self:
        return cls(map(Round.from_table, table.get("rounds", ())))


def round_of(seat: str) -> str:
    """Return the id of a seat's round."""
    return seat.partition(":")[0]


class Arrival(NamedTuple):
    """One episode that is to get a seat.

    Attributes:
        session: Equal for the episodes of one session. It orders sessions that have one name.
        name, is_vpt, joins, ties: As in `Session`.
    """

    session: str | int
    name: str
    is_vpt: bool
    joins: str = ""
    ties: tuple[str, ...] = ()


def round_for(arrivals: list[Arrival], after: tuple[str, ...]) -> tuple[Round, list[str]]:
    """Return the round in which these episodes come, and the seat of each."""
    by_session: dict[str | int, list[Arrival]] = {}
    for arrival in arrivals:
        by_session.setdefault(arrival.session, []).append(arrival)
    sessions = {key: _session_of(members) for key, members in by_session.items()}
    keys = sorted(sessions, key=lambda key: (sessions[key].name, key))
    new = Round(after, tuple(sessions[key] for key in keys))
    seat_of = dict(zip(keys, new.seats, strict=True))
    return new, [seat_of[arrival.session] for arrival in arrivals]


def grown(arrivals: list[Arrival], times: list[int]) -> tuple[SplitHistory, list[str]]:
    """Return the history of episodes that came at these times, and the seat of each.

    One session cannot be split, so it waits for the next. If none comes, every seat is "".
    """
    positions_by_time: dict[int, list[int]] = {}
    for position, time in enumerate(times):
        positions_by_time.setdefault(time, []).append(position)

    history = SplitHistory()
    seats = [""] * len(arrivals)
    first_seats: dict[str | int, str] = {}
    after: tuple[str, ...] = ()
    waiting: list[int] = []
    for time in sorted(positions_by_time):
        waiting += positions_by_time[time]
        if not after and len({arrivals[position].session for position in waiting}) < 2:
            continue
        coming = [arrivals[position] for position in waiting]
        if first_seats:
            coming = [one._replace(joins=first_seats.get(one.session, "")) for one in coming]
        new, new_seats = round_for(coming, after)
        history.add(new)
        for position, seat in zip(waiting, new_seats, strict=True):
            seats[position] = seat
            first_seats.setdefault(arrivals[position].session, seat)
        after = (new.id,)
        waiting = []
    return history, seats


def _session_of(members: list[Arrival]) -> Session:
    return Session(
        name=min(member.name for member in members),
        episodes=len(members),
        is_vpt=any(member.is_vpt for member in members),
        joins=members[0].joins,
        ties=tuple(sorted({tie for member in members for tie in member.ties})),
    )
