"""Chooses the episodes that the page plays, and the steps that it holds of each."""

from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches

import numpy as np

from demoprep.base.arrays import Array
from demoprep.errors import UsageError, listing
from demoprep.pipeline.wanted.filters import matching_by_task
from demoprep.store.manifest import EpisodeRecord, Manifest

_TELLING_EPISODES = 4
_NEAR_NAMES = 3
# Of a long episode, the page holds this many steps around each place that a warning names.
_STEPS_AROUND_WARNING = 80


@dataclass(frozen=True)
class Choice:
    """An episode to play, and why, such as "highest return". That is true of all the data."""

    record: EpisodeRecord
    reason: str


def telling_episodes(episodes: list[EpisodeRecord], warned_names: set[str]) -> list[Choice]:
    """Chooses a typical episode and some unusual ones."""
    if len(episodes) == 1:
        return [Choice(episodes[0], "the only episode")]
    by_length = sorted(episodes, key=lambda episode: episode.steps)
    by_return = sorted(episodes, key=lambda episode: episode.raw_return)

    choices = [Choice(by_length[len(episodes) // 2], "typical length")]
    if by_return[0].raw_return < by_return[-1].raw_return:
        choices += [Choice(by_return[-1], "highest return"), Choice(by_return[0], "lowest return")]
    choices += [Choice(one, "has a warning") for one in episodes if one.name in warned_names]
    if by_length[0].steps < by_length[-1].steps:
        choices += [Choice(by_length[-1], "longest"), Choice(by_length[0], "shortest")]
    return _each_once(choices)[:_TELLING_EPISODES]


def matching_episodes(manifest: Manifest, globs: Sequence[str]) -> list[Choice]:
    """The episodes that `--episode` names, in the order of the globs. Every glob must match."""
    tasks = {episode.name: episode.task for episode in manifest.episodes}
    chosen = []
    for glob in globs:
        names = matching_by_task(tasks, [glob])
        if not names:
            raise UsageError(f"--episode {glob!r} matches no episode; {_advice(manifest, glob)}")
        matches = [episode for episode in manifest.episodes if episode.name in names]
        # The episode of this very name comes first, so that it is shown however many match.
        chosen += sorted(matches, key=lambda match: match.name != glob)
    return _each_once([Choice(episode, "chosen with --episode") for episode in chosen])


def _each_once(choices: list[Choice]) -> list[Choice]:
    """An episode keeps the first reason that it has."""
    by_name: dict[str, Choice] = {}
    for choice in choices:
        by_name.setdefault(choice.record.name, choice)
    return list(by_name.values())


def _advice(manifest: Manifest, glob: str) -> str:
    """Ends the message about a glob that matches no episode."""
    for left_out in [*manifest.skipped, *manifest.excluded]:
        if matching_by_task({left_out.name: ""}, [glob]):
            return f"{left_out.name} was left out: {left_out.reason}"
    names = [episode.name for episode in manifest.episodes]
    # A user may well give only a part of a long name, which is not close to it as a whole.
    near_names = [name for name in names if glob in name]
    near_names = near_names or get_close_matches(glob, names, n=_NEAR_NAMES)
    if near_names:
        return f"give a whole name or use *; the nearest are {listing(near_names, _NEAR_NAMES)}"
    return f"the names are {listing(names, _NEAR_NAMES)}"


def share_steps(lengths: list[int], total: int) -> list[int]:
    """Gives each episode an equal share of the total. What a short one leaves goes to the others.

    For example, the lengths 900, 100 and 700 get 450, 100 and 450 of a total of 1,000.
    """
    shares = [0] * len(lengths)
    shortest_first = sorted(range(len(lengths)), key=lambda position: lengths[position])
    for served, position in enumerate(shortest_first):
        equal_share = (total - sum(shares)) // (len(lengths) - served)
        shares[position] = min(lengths[position], equal_share)
    return shares


def steps_to_hold(length: int, *, share: int, from_step: int, warned_steps: list[int]) -> Array:
    """The rising steps that a player holds: `share` of them, or all of a shorter episode.

    Up to half of the share goes to the surroundings of the warned steps. The rest is a run that
    begins at `from_step`, and that also reaches back from there if it meets the episode's end.

        episode    0 . . . . . . . . . . . . . . . . . . . . length
        held           # # # # # # #           # # #
                       ^ from_step               ^ a warned step
    """
    is_held = np.zeros(length, bool)
    places = warned_steps[: share // 2]
    for step in places:
        width = min(_STEPS_AROUND_WARNING, share // 2 // len(places))
        first = max(step - width // 4, 0)
        is_held[first : first + width] = True

    onward = np.arange(from_step, length)
    backward = np.arange(min(from_step, length))[::-1]
    by_preference = np.concatenate([onward, backward])
    not_yet_held = by_preference[~is_held[by_preference]]
    is_held[not_yet_held[: share - np.count_nonzero(is_held)]] = True
    return np.flatnonzero(is_held)
