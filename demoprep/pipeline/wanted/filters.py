"""The filters of `[episodes]`. Each rule gives its reasons by the recordings' names.

A dataset stores the reasons, and `key_of_reason` reads them, so each has its filter's key in it.
"""

import fnmatch
from collections.abc import Iterable

from demoprep.data.ties import last_part
from demoprep.errors import UsageError, listing
from demoprep.pipeline.settings import FILTER_KEYS
from demoprep.pipeline.survey import Reasons, Surveyed
from demoprep.recipe import Recipe
from demoprep.recipe.sections import Episodes
from demoprep.sources.recording import Recording
from demoprep.store.manifest import EpisodeRecord

GLOB_KEYS = ("include", "exclude")


def key_of_reason(reason: str) -> str:
    return next(key for key in (*FILTER_KEYS, "trim_idle") if key in reason)


def matching_names(recordings: dict[str, Recording], globs: Iterable[str]) -> set[str]:
    """Return the names that match a glob in full, by their last part, or as `TASK/LAST_PART`."""
    tasks = {name: recording.origin.task for name, recording in recordings.items()}
    return matching_by_task(tasks, globs)


def spellings_of(name: str, task: str) -> tuple[str, ...]:
    return (name, last_part(name), f"{task}/{last_part(name)}")


def matching_by_task(tasks: dict[str, str], globs: Iterable[str]) -> set[str]:
    """Do as `matching_names` does, for names that are given with their tasks."""
    names = set()
    for glob in globs:
        for name, task in tasks.items():
            spellings = spellings_of(name, task)
            # A name with brackets does not match itself as a glob, so equality counts too.
            if glob in spellings or fnmatch.filter(spellings, glob):
                names.add(name)
    return names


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
