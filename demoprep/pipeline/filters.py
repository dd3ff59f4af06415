"""The filters of `[episodes]`, and what becomes of a dataset's filters when it is built upon.

A command selects only with the filters that it is given. What an earlier filter left out stays out.
If that filter would drop a new recording, and the command does not repeat it, the command is
refused. Each rule below gives its reasons by the recordings' names.
"""

import shlex
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

from demoprep.base.hashing import digest
from demoprep.base.wording import counted
from demoprep.errors import UsageError, listing
from demoprep.pipeline.digests import Digests
from demoprep.pipeline.globs import last_part, matching_by_task, matching_names
from demoprep.pipeline.settings import FILTER_KEYS, Options
from demoprep.pipeline.survey import Reasons, Surveyed
from demoprep.recipe import Recipe
from demoprep.recipe.sections import Episodes
from demoprep.sources.dataset import ConvertedRecording
from demoprep.sources.recording import Recording
from demoprep.store.manifest import EpisodeRecord, Manifest, Skipped

_MARK_DIGITS = 32
_KEYS_WITH_FLAGS = ("include", "exclude", "min_return", "top", "goal_return", "cut", "cut_ticks")


def given_filters(recipe: Recipe, options: Options) -> Episodes:
    """Return those of the recipe's filters that the user gave."""
    given = {key: getattr(recipe.episodes, key) for key in FILTER_KEYS if options.is_given(key)}
    return Episodes(**given)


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
    for key in ("include", "exclude"):
        earlier_globs = {glob for recipe in earlier for glob in getattr(recipe.episodes, key)}
        for glob in getattr(filters, key):
            if glob not in earlier_globs and not matching_by_task(tasks, [glob]):
                raise UsageError(
                    f"the glob {glob!r} of --{key} matches no trajectory; remove it, or make it "
                    f"match a name, such as {listing(recordings, 2)}"
                )


# What earlier filters left out


class LeftOut:
    """Recognises the recordings that the filters of some datasets have left out."""

    def __init__(self, datasets: Iterable[Manifest], digests: Digests) -> None:
        self._digests = digests
        entries = {(one.name, one.mark): one for dataset in datasets for one in dataset.excluded}
        self.entries = list(entries.values())
        self._marks: dict[str, set[str]] = defaultdict(set)
        for entry in self.entries:
            self._marks[last_part(entry.name)].add(entry.mark)

    def among(self, recordings: dict[str, Recording]) -> list[str]:
        return [name for name, recording in recordings.items() if self._has(name, recording)]

    def marked(self, excluded: Skipped, recording: Recording, *, is_read: bool) -> Skipped:
        """Give a recording that is left out now the mark by which a later run knows it."""
        if recording.files():
            mark = self._digests.signature(recording) if is_read else _unread_mark(recording)
        else:
            mark = self._digests.identity(recording)
        return replace(excluded, mark=mark)

    def _has(self, name: str, recording: Recording) -> bool:
        """The cheapest mark is tried first. Formats 1 and 2 stored only the name."""
        marks = self._marks.get(last_part(name))
        if not marks:
            return False
        return (
            "" in marks
            or _unread_mark(recording) in marks
            or self._digests.signature(recording) in marks
            or self._digests.identity(recording) in marks
        )


def _unread_mark(recording: Recording) -> str:
    """A glob may leave out terabytes, which are not read only to be known again."""
    return digest([recording.origin.task, recording.size()])[:_MARK_DIGITS]


# What earlier filters and cuts would do to new recordings


def check_earlier_filters(
    dataset: Manifest, folder: Path, chosen: list[Surveyed], options: Options
) -> None:
    """Refuse if a filter of the dataset, which the command does not give, would drop a newcomer."""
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
        if dropped:
            _refuse(folder, key, value, effect="leave out", names=list(dropped))


def check_none_returns(names: list[str], options: Options) -> None:
    """Refuse episodes of one source dataset that another has left out, unless a filter is given."""
    if names and not any(map(options.is_given, FILTER_KEYS)):
        raise UsageError(
            f"one source dataset has {listing(names)}, which a filter left out of another; name "
            "them with --exclude to leave them out, or give --exclude none to take them"
        )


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
        f"{folder} was made with {_spelt(key, value)}, which would {effect} "
        f"{counted(len(names), 'new recording')} ({listing(names)}); if you want that, give "
        f"{_spelt(key, value)} again, and otherwise give {_spelt(key, 'none')}"
    )


def _spelt(key: str, value: Any) -> str:
    """Spell a key of `[episodes]` as flags, or as in a recipe if it has no flag."""
    if key not in _KEYS_WITH_FLAGS:
        text = '"none"' if value == "none" else str(value).lower()
        return f"episodes.{key} = {text} in a recipe"
    values = value if isinstance(value, tuple) else [value]
    flag = f"--{key.replace('_', '-')}"
    return " ".join(f"{flag} {shlex.quote(str(one))}" for one in values)
