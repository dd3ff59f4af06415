"""Which episodes a split holds out for validation. A session is never divided.

`splits` has given every episode its seat. Here the seats get their sides, round by round.
"""

from collections.abc import Sequence

import numpy as np

from demoprep.base.arrays import Array
from demoprep.errors import UsageError
from demoprep.store.catalogue import EpisodeRecord, Table
from demoprep.store.rounds import Arrival, Round, SplitHistory, grown, round_of
from demoprep.store.splits import session_name

_Sides = dict[str, bool]
"""For each seat, whether it is for validation."""


def held_out(
    episodes: Sequence[EpisodeRecord], split: Table, *, share: float, seed: int, is_subset: bool
) -> Array:
    """Whether each episode is for validation, as (E,) bool. Neither side is empty.

    `split` is the history of their dataset. A subset is split among its own sessions, as if the
    dataset had never had others.
    """
    history = SplitHistory.from_table(split)
    seats = [episode.seat for episode in episodes]
    if len({history.first_seat(seat) for seat in seats if seat}) < 2:
        raise UsageError(_too_few_sessions(episodes))
    if is_subset:
        history, seats = _history_among(seats, history)

    sides = _sides(history, share=share, seed=seed)
    is_held = np.array([sides[seat] for seat in seats])
    if is_held.all() or not is_held.any():
        raise UsageError(
            f"with validation={share} and seed={seed}, every episode for "
            f"{'training' if is_held.all() else 'validation'} was left out when this dataset was "
            "made, and the others keep their side; choose another share or seed, or convert it "
            "with --resplit (resplit=True)"
        )
    return is_held


def _history_among(seats: list[str], whole: SplitHistory) -> tuple[SplitHistory, list[str]]:
    """Return the history that only the episodes with these seats would have, and their seats."""
    time_of = {round_id: time for time, round_id in enumerate(whole.rounds)}
    arrivals = []
    for seat in seats:
        first_seat = whole.first_seat(seat)
        session = whole.sessions[first_seat]
        arrivals.append(Arrival(session=first_seat, name=session.name, is_vpt=session.is_vpt))
    return grown(arrivals, times=[time_of[round_of(seat)] for seat in seats])


def _sides(history: SplitHistory, *, share: float, seed: int) -> _Sides:
    """Draw the side of every seat. A *tally* is (2,): some episodes, and those held out of them."""
    sides: _Sides = {}
    own_tallies: dict[str, Array] = {}
    tallies_so_far: dict[str, Array] = {}
    for one in history.rounds.values():
        if len(one.after) == 1:
            before = tallies_so_far[one.after[0]]
        else:  # The sources of a merge can have rounds in common, which count once.
            earlier = [own_tallies[round_id] for round_id in history.rounds_before(one)]
            before = sum(earlier, np.zeros(2, np.int64))
        if one.after:
            sides |= _draw_later(one, sides, before, share=share, seed=seed)
        else:
            sides |= _draw_first(one, share=share, seed=seed)
        sizes = np.array([session.episodes for session in one.sessions])
        held_sizes = sizes[[sides[seat] for seat in one.seats]]
        own_tallies[one.id] = np.array([sizes.sum(), held_sizes.sum()])
        tallies_so_far[one.id] = before + own_tallies[one.id]
    return sides


def _draw_first(first: Round, *, share: float, seed: int) -> _Sides:
    sizes = np.array([session.episodes for session in first.sessions])
    # Each session draws a number, and those with the lowest are held out first.
    order = np.argsort(np.random.default_rng(seed).permutation(len(sizes)))
    if any(session.is_vpt for session in first.sessions):
        # VPT sessions have from one file to hundreds, so the share must count episodes.
        chosen = order[_nearest_sum(sizes[order], share * int(sizes.sum()))]
    else:
        chosen = order[: _leaving_both_sides(share * len(sizes), total=len(sizes))]
    is_chosen = np.isin(np.arange(len(sizes)), chosen)
    return dict(zip(first.seats, is_chosen.tolist(), strict=True))


def _draw_later(later: Round, known: _Sides, before: Array, *, share: float, seed: int) -> _Sides:
    """A known session keeps its side, and a new one is held out by chance.

    That chance is the part of it which validation lacks of its share. So the share is kept to
    within a session's size, and yet each seed gives another split.
    """
    episodes, held = before.tolist()
    rng = np.random.default_rng([seed, episodes])
    sessions = dict(zip(later.seats, later.sessions, strict=True))
    sides = {seat: known[session.joins] for seat, session in sessions.items() if session.joins}
    new = [seat for seat in sessions if seat not in sides]
    for seat in [*sides, *(new[position] for position in rng.permutation(len(new)))]:
        size = sessions[seat].episodes
        episodes += size
        if seat not in sides:
            sides[seat] = rng.random() < (share * episodes - held) / size
        held += size * sides[seat]
    return sides


def _too_few_sessions(episodes: Sequence[EpisodeRecord]) -> str:
    """Return the message for episodes that are all of one session."""
    if len(episodes) < 2:
        return "a split needs two different episodes or more; convert more of them"
    return (
        f"a split needs two different episodes or more, but all {len(episodes)} are of the play "
        f"session {session_name(episodes[0])!r}, which stays on one side with its pieces, copies "
        "and duplicates; convert another session too, or choose the sides with subset()"
    )


def _leaving_both_sides(wanted: float, total: int) -> int:
    """Return the integer nearest to `wanted` from 1 to `total` - 1."""
    return min(max(round(wanted), 1), total - 1)


def _nearest_sum(sizes: Array, wanted: float) -> list[int]:
    """The positions of some sizes, but not of all, whose sum is as near to `wanted` as any.

    Earlier positions are preferred, so the order of `sizes` decides between equally good choices.
    This is the subset sum problem. Each size in turn extends every sum that was reached before it:

        sizes 3, 1, 4      sum          0  1  2  3  4  5  6  7  8
                           reached by   .  1     0  1  2     2  2     (a position in `sizes`)

    From the best sum, `reached_by` leads back: 7 needs the size at 2, and the 3 that is left the
    size at 0.
    """
    total = int(sizes.sum())
    ideal = _leaving_both_sides(wanted, total)
    is_reached = np.zeros(total + 1, bool)
    is_reached[0] = True
    # For each sum, the position of the last size in the first choice that reached it.
    reached_by = np.zeros(total + 1, np.int64)
    highest = 0
    for position, size in enumerate(sizes.tolist()):
        without_it = is_reached[: highest + 1]
        with_it = is_reached[size : highest + size + 1]
        new_sums = np.flatnonzero(without_it & ~with_it) + size
        is_reached[new_sums] = True
        reached_by[new_sums] = position
        highest += size
        if is_reached[ideal]:
            break

    sums = np.flatnonzero(is_reached[1:total]) + 1  # 0 and the total would leave a side empty
    remaining = int(sums[np.argmin(np.abs(sums - wanted))])
    positions = []
    while remaining:
        position = int(reached_by[remaining])
        positions.append(position)
        remaining -= int(sizes[position])
    return positions
