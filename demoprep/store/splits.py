"""Seats the episodes of a dataset, so that each keeps its side of every split.

Episodes that share a tie are one session. An episode that has a seat keeps it. One that has none
joins its session's side, or else gets a new seat. `rounds` has the history that the seats are in.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from demoprep.data.conventions import play_sessions
from demoprep.data.ties import Kinship, binding, last_part, stated_groups, with_name
from demoprep.errors import UsageError
from demoprep.store.catalogue import EpisodeRecord, Table
from demoprep.store.rounds import Arrival, SplitHistory, grown, round_for


@dataclass(frozen=True)
class Member:
    """An episode, or a recording that is to be one, as far as a split is concerned."""

    name: str
    kinship: Kinship


def seated(
    episodes: list[EpisodeRecord], histories: list[Table], *, anew: bool
) -> tuple[list[EpisodeRecord], Table]:
    """Return all the episodes of a dataset with their seats, and the history of its split.

    Args:
        episodes: With the ties and seats that their recordings gave.
        histories: Those of the datasets that they come from. One that is appended to comes first.
        anew: Forget all seats, and draw the sides as for a first conversion.
    """
    episodes = [_named(episode, seat="" if anew else episode.seat) for episode in episodes]
    members = [Member(one.name, Kinship(one.ties, one.seat)) for one in episodes]
    sessions = _Sessions(members, [] if anew else histories)
    sessions.check()

    unseated = [position for position, episode in enumerate(episodes) if not episode.seat]
    known = sessions.seats_to_join()
    arrivals = []
    for position in unseated:
        number = sessions.numbers[position]
        arrivals.append(arrival_of(episodes[position], number, joins=known.get(number, "")))

    history = sessions.history
    seats: list[str] = []
    if len(arrivals) == len(episodes) and not any(arrival.joins for arrival in arrivals):
        history, seats = grown(arrivals, times=[0] * len(arrivals))
    elif arrivals:
        new, seats = round_for(arrivals, after=history.last_rounds())
        history.add(new)

    for position, seat in zip(unseated, seats, strict=True):
        episodes[position] = episodes[position].replace(seat=seat)
    return episodes, history.to_table()


def check_seats(members: list[Member], histories: list[Table]) -> None:
    """Raise the `UsageError` of `seated`, if a session would have two seats."""
    _Sessions(members, histories).check()


def session_name(episode: EpisodeRecord) -> str:
    """Return the name that gives an episode's session its place in the order of a round."""
    name = episode.group or episode.name
    if sessions := play_sessions(name):
        return sessions[0].partition(":")[2]
    return last_part(name) if episode.task else name


class _Sessions:
    """The sessions that the ties make of some episodes, and the seats that those have.

    Attributes:
        numbers: For each episode, a number that is equal within a session.
        history: All the histories as one.
    """

    def __init__(self, members: list[Member], histories: list[Table]) -> None:
        self._members = members
        self._sources = [SplitHistory.from_table(table) for table in histories]
        self.history = SplitHistory(
            one for source in self._sources for one in source.rounds.values()
        )

        own_ties = [with_name(member.kinship.ties, member.name) for member in members]
        earlier_ties = [session.ties for session in self.history.sessions.values()]
        self._groups = _groups_among([*own_ties, *earlier_ties])
        self._links = [binding(ties, self._groups) for ties in own_ties]
        self.numbers = _connected(self._links)

    def seats_to_join(self) -> dict[int, str]:
        """Return, by number, the first seat of each session that has one, or once had."""
        seat_of_link: dict[str, str] = {}
        for seat, session in self.history.sessions.items():
            for link in binding(session.ties, self._groups):
                seat_of_link.setdefault(link, session.joins or seat)

        seats: dict[int, str] = {}
        for member, number in zip(self._members, self.numbers, strict=True):
            if member.kinship.seat:
                seats.setdefault(number, self.history.first_seat(member.kinship.seat))
        for links, number in zip(self._links, self.numbers, strict=True):
            for link in filter(seat_of_link.__contains__, links):
                seats.setdefault(number, seat_of_link[link])
        return seats

    def check(self) -> None:
        """Refuse a session with two seats, unless an older dataset had divided it already."""
        divided = self._divided_before()
        first_of_session: dict[int, tuple[Member, int]] = {}
        for member, number in zip(self._members, self.numbers, strict=True):
            if not member.kinship.seat:
                continue
            part = divided[member.kinship.seat]
            first, first_part = first_of_session.setdefault(number, (member, part))
            if part != first_part:
                raise _two_seats_error(first.name, member.name)

    def _divided_before(self) -> dict[str, int]:
        """Number the seats. Those that were one session in one of the histories share a number."""
        links = {seat: [self.history.first_seat(seat)] for seat in self.history.sessions}
        for number, source in enumerate(self._sources):
            groups = _groups_among(session.ties for session in source.sessions.values())
            for seat, session in source.sessions.items():
                links[seat] += [f"{number}/{link}" for link in binding(session.ties, groups)]
        return dict(zip(links, _connected(list(links.values())), strict=True))


def _groups_among(all_ties: Iterable[Sequence[str]]) -> set[str]:
    return stated_groups(tie for ties in all_ties for tie in ties)


def _connected(links: list[list[str]]) -> list[int]:
    """For each item, return the first item that a chain of shared links leads to."""
    leaders = list(range(len(links)))

    def leader_of(item: int) -> int:
        while leaders[item] != item:
            leaders[item] = leaders[leaders[item]]
            item = leaders[item]
        return item

    first_with: dict[str, int] = {}
    for item, own_links in enumerate(links):
        for link in own_links:
            earlier, later = sorted([leader_of(first_with.setdefault(link, item)), leader_of(item)])
            leaders[later] = earlier
    return [leader_of(item) for item in range(len(links))]


def _named(episode: EpisodeRecord, *, seat: str) -> EpisodeRecord:
    return episode.replace(ties=with_name(episode.ties, episode.name), seat=seat)


def arrival_of(episode: EpisodeRecord, session: int | None = None, joins: str = "") -> Arrival:
    """Describe an episode that is to get a seat. Without a number, its session goes by name."""
    name = session_name(episode)
    return Arrival(
        session=name if session is None else session,
        name=name,
        is_vpt=bool(play_sessions(episode.group or episode.name)),
        joins=joins,
        ties=episode.ties,
    )


def _two_seats_error(first: str, second: str) -> UsageError:
    subject = f"two copies of {first}" if first == second else f"{first} and {second}"
    return UsageError(
        f"{subject} belong on one side of a split, by their recording, play session or group, but "
        "each has a side of its own already; leave one out, or give --resplit (resplit=True) to "
        "draw the sides of all episodes anew"
    )
