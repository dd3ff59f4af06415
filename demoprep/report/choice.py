"""Chooses the episodes that the page plays, and the steps that it holds of each."""

from collections.abc import Container, Sequence

import numpy as np

from demoprep.base.arrays import Array
from demoprep.errors import UsageError, suggest
from demoprep.pipeline.wanted.filters import matching_by_task
from demoprep.report.contents import Contents
from demoprep.store.manifest import Manifest

_TELLING_EPISODES = 4
_TELLING_EPISODES_OF_SEVERAL_CAMERAS = 2
# Of a long episode, the page holds this many steps around each place that a warning names.
_STEPS_AROUND_WARNING = 80
_STEPS_BEFORE_START = 20


def telling_episodes(contents: Contents, warned_names: Container[str]) -> dict[str, str]:
    """Chooses a typical episode and some unusual ones. Returns the reason for each, by its name."""
    episodes = contents.manifest.episodes
    if len(episodes) == 1:
        return {episodes[0].name: "the only episode"}
    by_length = sorted(episodes, key=lambda episode: episode.steps)
    by_return = sorted(episodes, key=lambda episode: episode.raw_return)

    candidates = [(by_length[len(episodes) // 2], "typical length")]
    if by_return[0].raw_return < by_return[-1].raw_return:
        candidates += [(by_return[-1], "highest return"), (by_return[0], "lowest return")]
    candidates += [(one, "has a warning") for one in episodes if one.name in warned_names]
    if by_length[0].steps < by_length[-1].steps:
        candidates += [(by_length[-1], "longest"), (by_length[0], "shortest")]

    # Each camera takes its share of the page, and a whole episode tells more than parts of two.
    has_several_cameras = len(contents.spec.cameras) > 1
    most = _TELLING_EPISODES_OF_SEVERAL_CAMERAS if has_several_cameras else _TELLING_EPISODES
    reasons: dict[str, str] = {}
    for episode, reason in candidates:
        if len(reasons) < most:
            reasons.setdefault(episode.name, reason)
    return reasons


def matching_episodes(manifest: Manifest, globs: Sequence[str]) -> dict[str, str]:
    """The same for the episodes that `--episode` names, in the order of the globs."""
    tasks = {episode.name: episode.task for episode in manifest.episodes}
    chosen = []
    for glob in globs:
        matches = matching_by_task(tasks, [glob])
        if not matches:
            raise UsageError(f"--episode {glob!r} matches no episode; {_advice(manifest, glob)}")
        # The episode of this very name comes first, so that it is shown however many match.
        chosen += [name for name in (glob, *tasks) if name in matches]
    return dict.fromkeys(chosen, "chosen with --episode")


def _advice(manifest: Manifest, glob: str) -> str:
    """Ends the message about a glob that matches no episode."""
    for left_out in [*manifest.skipped, *manifest.excluded]:
        if matching_by_task({left_out.name: ""}, [glob]):
            return f"{left_out.name} was left out: {left_out.reason}"
    names = [episode.name for episode in manifest.episodes]
    # A user may well give only a part of a long name, which is not close to it as a whole.
    wholes = [name for name in names if glob in name]
    return f"give a whole name or use *; {suggest(glob, wholes or names)}"


def share_steps(lengths: dict[str, int], total: int) -> dict[str, int]:
    """Gives each episode an equal share of the total. What a short one leaves goes to the others.

    For example, the lengths 900, 100 and 700 get 450, 100 and 450 of a total of 1,000.
    """
    shares: dict[str, int] = {}
    for name in sorted(lengths, key=lengths.__getitem__):
        equal_share = (total - sum(shares.values())) // (len(lengths) - len(shares))
        shares[name] = min(lengths[name], equal_share)
    return shares


def steps_to_hold(length: int, share: int, from_step: int, warned_steps: list[int]) -> Array:
    """The rising steps that a player holds: `share` of them, or all of a shorter episode.

    Up to half of the share goes to the surroundings of the warned steps. The rest is a run that
    begins a little before `from_step`, and that reaches further back if it meets the episode's end.

        episode    0 . . . . . . . . . . . . . . . . . . . . length
        held           # # # # # # #           # # #
                         ^ from_step             ^ a warned step
    """
    is_held = np.zeros(length, bool)
    places = warned_steps[: share // 2]
    for step in places:
        width = min(_STEPS_AROUND_WARNING, share // 2 // len(places))
        first = max(step - width // 4, 0)
        is_held[first : first + width] = True

    start = max(from_step - min(_STEPS_BEFORE_START, share // 4), 0)
    onward = np.arange(start, length)
    backward = np.arange(min(start, length))[::-1]
    by_preference = np.concatenate([onward, backward])
    not_yet_held = by_preference[~is_held[by_preference]]
    is_held[not_yet_held[: share - np.count_nonzero(is_held)]] = True
    return np.flatnonzero(is_held)
