"""Chooses the episodes that the page plays, and the steps that it holds of each."""

from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches

import numpy as np

from demoprep.base.arrays import Array
from demoprep.base.frames import FrameShape
from demoprep.base.wording import counted
from demoprep.data.minecraft import MINERL_FRAME
from demoprep.errors import UsageError, listing
from demoprep.pipeline.globs import matching_by_task
from demoprep.report.contents import Contents
from demoprep.store.manifest import EpisodeRecord

_TELLING_EPISODES = 4
_NEAR_NAMES = 3

# All players together hold this many steps. Frames larger than MineRL's need more bytes each.
_MOST_STEPS = 6000
_MOST_STEPS_OF_LARGE_FRAMES = 2400

# Of a long episode, the page holds this many steps around each place that a warning names.
_STEPS_AROUND_WARNING = 80


@dataclass(frozen=True)
class Choice:
    """An episode to play."""

    record: EpisodeRecord
    reason: str
    """Why it was chosen, such as "highest return". It is true of the whole dataset or source."""


def telling_episodes(episodes: list[EpisodeRecord], warned_names: set[str]) -> list[Choice]:
    """Chooses a typical episode and some unusual ones. Each keeps the first reason that it has."""
    if len(episodes) == 1:
        return [Choice(episodes[0], "the only episode")]
    by_length = sorted(episodes, key=lambda episode: episode.steps)
    by_return = sorted(episodes, key=lambda episode: episode.raw_return)
    warned = [episode for episode in episodes if episode.name in warned_names]

    candidates = [Choice(by_length[len(episodes) // 2], "typical length")]
    if by_return[0].raw_return < by_return[-1].raw_return:
        candidates.append(Choice(by_return[-1], "highest return"))
        candidates.append(Choice(by_return[0], "lowest return"))
    for episode in warned[:_TELLING_EPISODES]:
        candidates.append(Choice(episode, "has a warning"))
    if by_length[0].steps < by_length[-1].steps:
        candidates.append(Choice(by_length[-1], "longest"))
        candidates.append(Choice(by_length[0], "shortest"))

    choice_by_name: dict[str, Choice] = {}
    for candidate in candidates:
        choice_by_name.setdefault(candidate.record.name, candidate)
    return list(choice_by_name.values())[:_TELLING_EPISODES]


def matching_episodes(contents: Contents, globs: Sequence[str]) -> list[Choice]:
    """The episodes that `--episode` names, in the order of the globs. Every glob must match."""
    choice_by_name: dict[str, Choice] = {}
    tasks = {episode.name: episode.task for episode in contents.episodes}
    for glob in globs:
        names = matching_by_task(tasks, [glob])
        matches = [episode for episode in contents.episodes if episode.name in names]
        if not matches:
            raise UsageError(f"--episode {glob!r} matches no episode; {_advice(contents, glob)}")
        # The episode of this very name comes first, so that it is shown however many match.
        for episode in sorted(matches, key=lambda match: match.name != glob):
            choice_by_name.setdefault(episode.name, Choice(episode, "chosen with --episode"))
    return list(choice_by_name.values())


def _advice(contents: Contents, glob: str) -> str:
    """Ends the message about a glob that matches no episode."""
    for left_out in [*contents.skipped, *contents.excluded]:
        if matching_by_task({left_out.name: ""}, [glob]):
            return f"{left_out.name} was left out: {left_out.reason}"
    names = [episode.name for episode in contents.episodes]
    # A user may well give only a part of a long name, which is not close to it as a whole.
    near_names = [name for name in names if glob in name]
    near_names = near_names or get_close_matches(glob, names, n=_NEAR_NAMES)
    if near_names:
        return f"give a whole name or use *; the nearest are {listing(near_names, _NEAR_NAMES)}"
    return f"the names are {listing(names, _NEAR_NAMES)}"


def check_from_step(choices: list[Choice], from_step: int) -> None:
    """Refuses a first step that one of the episodes does not have."""
    for choice in choices:
        record = choice.record
        if from_step >= record.steps:
            raise UsageError(
                f"--from-step {from_step} is past the end of {record.name}, which has "
                f"{counted(record.steps, 'step')}; give at most {record.steps - 1}"
            )


def most_steps(frame: FrameShape | None) -> int:
    """How many steps all players of a page may hold together."""
    if frame and frame[0] * frame[1] > MINERL_FRAME[0] * MINERL_FRAME[1]:
        return _MOST_STEPS_OF_LARGE_FRAMES
    return _MOST_STEPS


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
