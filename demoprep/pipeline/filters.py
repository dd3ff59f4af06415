"""The filters of `[episodes]`, and what becomes of a dataset's filters when it is built upon.

A command selects only with the filters that it is given. If an earlier filter would drop a new
recording, and the command does not repeat it, the command is refused. `left_out` knows the
recordings that are not new. Each rule below gives its reasons by the recordings' names.
"""

import shlex
from pathlib import Path
from typing import Any, NoReturn

from demoprep.base.wording import counted
from demoprep.errors import UsageError, listing
from demoprep.pipeline.globs import matching_by_task, matching_names
from demoprep.pipeline.settings import FILTER_KEYS, Options
from demoprep.pipeline.survey import Reasons, Surveyed
from demoprep.recipe import Recipe
from demoprep.recipe.sections import Episodes
from demoprep.sources.dataset import ConvertedRecording
from demoprep.sources.recording import Recording
from demoprep.store.manifest import EpisodeRecord, Manifest

GLOB_KEYS = ("include", "exclude")
_KEYS_WITH_FLAGS = ("include", "exclude", "min_return", "top", "goal_return", "cut", "cut_ticks")


def given_filters(recipe: Recipe, options: Options) -> Episodes:
    """Return those of the recipe's filters that the user gave."""
    given = {key: getattr(recipe.episodes, key) for key in FILTER_KEYS if options.is_given(key)}
    return Episodes(**given)


def key_of_reason(reason: str) -> str:
    """Return the filter that gave a stored reason. Each of the reasons below has its key in it."""
    return next(key for key in FILTER_KEYS if key in reason)


def failing_globs(recordings: dict[str, Recording], filters: Episodes) -> Reasons:
    included_names = matching_names(recordings, filters.include)
    excluded_names = matching_names(recordings, filters.exclude)
    reasons = {}
    for name in recordings:
        if name not in included_names:
            reasons[name] = "its name matches nothing in episodes.include"
        elif name in excluded_names:
            reasons[name] = "its name matches episodes.exclude"
    return reasons


def failing_limits(chosen: list[Surveyed], filters: Episodes) -> Reasons:
    reasons = {}
    for surveyed in chosen:
        name = surveyed.name
        if filters.success is not None and surveyed.success != filters.success:
            success = "not recorded" if surveyed.success is None else surveyed.success
            reasons[name] = f"its success is {success}"
        elif filters.min_return is not None and surveyed.raw_return < filters.min_return:
            reasons[name] = f"its return {surveyed.raw_return:g} is below episodes.min_return"
        elif filters.max_ticks is not None and surveyed.ticks > filters.max_ticks:
            reasons[name] = f"its {surveyed.ticks:,} ticks are more than episodes.max_ticks"
    return reasons


def below_top(chosen: list[Surveyed], top: int | None, old: list[EpisodeRecord]) -> Reasons:
    """The `old` episodes of a dataset are ranked too, but always stay."""
    if not top:
        return {}
    reasons = {}
    for new_ahead, surveyed in enumerate(best_first(chosen)):
        if new_ahead + old_ahead(surveyed, old) >= top:
            reasons[surveyed.name] = f"it is not in the top {top} by return"
    return reasons


def best_first(chosen: list[Surveyed]) -> list[Surveyed]:
    return sorted(chosen, key=lambda surveyed: surveyed.raw_return, reverse=True)


def old_ahead(surveyed: Surveyed, old: list[EpisodeRecord]) -> int:
    """Count the episodes of a dataset that rank before a new trajectory. They win a tie."""
    returns = [episode.profile.get("recorded_return", episode.raw_return) for episode in old]
    return len([old_return for old_return in returns if old_return >= surveyed.raw_return])


def check_globs_match(
    recordings: dict[str, Recording], filters: Episodes, *, earlier: list[Recipe], gone: list[str]
) -> None:
    """Refuse a glob that matches no recording, because it is misspelt.

    The globs of `earlier` recipes are let off, and so are those that match a name that is `gone`.
    """
    tasks = dict.fromkeys(gone, "") | {name: one.origin.task for name, one in recordings.items()}
    for key in GLOB_KEYS:
        earlier_globs = {glob for recipe in earlier for glob in getattr(recipe.episodes, key)}
        for glob in getattr(filters, key):
            if glob not in earlier_globs and not matching_by_task(tasks, [glob]):
                raise UsageError(
                    f"the glob {glob!r} of --{key} matches no trajectory; remove it, or make it "
                    f"match a name, such as {listing(recordings, 2)}"
                )


# What earlier filters and cuts would do to new recordings


def failing_earlier_filters(
    dataset: Manifest, folder: Path, chosen: list[Surveyed], options: Options
) -> Reasons:
    """Apply the dataset's filters that the command does not give, and refuse to drop a newcomer.

    The result has the others: those that a dataset of format 1 or 2 lists by name alone.
    """
    listed_names = {excluded.name for excluded in dataset.excluded if not excluded.mark}
    reasons: Reasons = {}
    own_names = {episode.name for episode in dataset.episodes}
    new = [surveyed for surveyed in chosen if surveyed.name not in own_names]
    recordings = {surveyed.name: surveyed.recording for surveyed in new}
    for key in FILTER_KEYS:
        value = getattr(dataset.recipe.episodes, key)
        if options.is_given(key) or value == getattr(Episodes(), key):
            continue
        filters = Episodes(**{key: value})
        dropped = failing_globs(recordings, filters) | failing_limits(new, filters)
        dropped |= below_top(new, filters.top, dataset.episodes)
        if newcomers := [name for name in dropped if name not in listed_names]:
            _refuse(folder, key, value, effect="leave out", names=newcomers)
        reasons |= dropped
    return reasons


def check_earlier_cuts(
    dataset: Manifest, folder: Path, chosen: list[Surveyed], options: Options
) -> None:
    """Refuse if a merge would cut a recording, or call it truncated, as only the dataset asks."""
    episodes = dataset.recipe.episodes
    recorded = [one for one in chosen if not isinstance(one.recording, ConvertedRecording)]
    cut = [one.name for one in recorded if one.kept_ticks < one.ticks]
    for key in ("cut", "cut_ticks"):
        value = getattr(episodes, key)
        if cut and value != getattr(Episodes(), key) and not options.is_given(key):
            _refuse(folder, key, value, effect="cut", names=cut)

    goal = episodes.goal_return
    short_of_goal = [one.name for one in recorded if goal is not None and one.raw_return < goal]
    if short_of_goal and not options.is_given("goal_return"):
        _refuse(folder, "goal_return", goal, effect="mark as truncated", names=short_of_goal)


def _refuse(folder: Path, key: str, value: Any, *, effect: str, names: list[str]) -> NoReturn:
    raise UsageError(
        f"{folder} was made with {spelt(key, value)}, which would {effect} "
        f"{counted(len(names), 'new recording')} ({listing(names)}); if you want that, give "
        f"{spelt(key, value)} again, and otherwise give {spelt(key, 'none')}"
    )


def spelt(key: str, value: Any) -> str:
    """Spell a key of `[episodes]` as flags, or as in a recipe if it has no flag."""
    if key not in _KEYS_WITH_FLAGS:
        text = '"none"' if value == "none" else str(value).lower()
        return f"episodes.{key} = {text} in a recipe"
    values = value if isinstance(value, tuple) else [value]
    flag = f"--{key.replace('_', '-')}"
    return " ".join(f"{flag} {shlex.quote(str(one))}" for one in values)
