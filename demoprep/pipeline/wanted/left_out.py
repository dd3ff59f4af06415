"""What becomes of a dataset's filters when it is built upon.

A command selects only with the filters that it is given. What an earlier filter left out stays out,
until an `--include` names it. If such a filter would drop a new recording, and the command does not
repeat it, the command is refused.

A dataset lists what was left out by name and *mark*. The mark of a recording in files comes from a
glance at them, because a glob may leave out terabytes. That of any other is its identity. Where two
marks are not of one kind, or a dataset of format 1 or 2 has none, only the name can tell.
"""

import shlex
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from demoprep.base.hashing import digest
from demoprep.base.wording import counted
from demoprep.data.ties import last_part
from demoprep.errors import TrajectoryError, UsageError, listing
from demoprep.pipeline.context import Context
from demoprep.pipeline.digests import Digests
from demoprep.pipeline.settings import FILTER_KEYS, Options
from demoprep.pipeline.survey import Reasons, Surveyed
from demoprep.pipeline.wanted.filters import (
    GLOB_KEYS,
    below_top,
    failing_globs,
    failing_limits,
    key_of_reason,
    matching_names,
)
from demoprep.recipe.sections import Episodes
from demoprep.sources.dataset import ConvertedRecording
from demoprep.sources.recording import Recording
from demoprep.store.manifest import Manifest, Skipped

_GLANCE = "glance:"
_GLANCE_BYTES = 1 << 16
_MARK_DIGITS = 32
_TEXT_SUFFIXES = (".json", ".jsonl")  # Saving these again changes their bytes, and no value.
_KEYS_WITHOUT_FLAGS = ("success", "max_ticks")
_CUTS = {"cut": "cut", "cut_ticks": "cut", "goal_return": "mark as truncated"}
"""The other keys of `[episodes]`, and what each does to a recording."""


@dataclass(frozen=True)
class _Entry:
    """A recording that a dataset lists as left out.

    Attributes:
        includes: The dataset's own `include`, which a command may repeat.
        identities: Those of the dataset's episodes.
    """

    skipped: Skipped
    includes: tuple[str, ...]
    identities: frozenset[str]

    @property
    def key(self) -> str:
        return key_of_reason(self.skipped.reason)


class LeftOut:
    """Recognises the recordings that the filters of some datasets have left out."""

    def __init__(self, datasets: Iterable[Manifest], digests: Digests) -> None:
        self._digests = digests
        self._by_last_part: dict[str, list[_Entry]] = defaultdict(list)
        self._listed: dict[tuple[str, str], Skipped] = {}
        for dataset in datasets:
            identities = frozenset(episode.source for episode in dataset.episodes)
            for skipped in dataset.excluded:
                entry = _Entry(skipped, dataset.recipe.episodes.include, identities)
                self._by_last_part[last_part(skipped.name)].append(entry)
                self._listed[skipped.name, skipped.mark] = skipped

    @property
    def listed(self) -> list[Skipped]:
        """What the datasets list, less what `still_out` has let back in."""
        return list(self._listed.values())

    def still_out(
        self, recordings: dict[str, Recording], filters: Episodes, options: Options
    ) -> set[str]:
        """Name the recordings that stay out, given the command's own filters.

        The episode of a dataset that is merged is not just passed over, because that dataset was
        asked for. It is refused, unless the command unsets the filter that had left it out.
        """
        names = set()
        contested: dict[str, str] = {}
        for name, recording in recordings.items():
            is_merged = isinstance(recording, ConvertedRecording) and not options.append
            for entry in self._entries_of(name, recording):
                is_unset = getattr(filters, entry.key) == getattr(Episodes(), entry.key)
                is_lifted = is_merged and is_unset and options.is_given(entry.key)
                if is_lifted or _is_asked_back(entry, name, recording, filters.include):
                    self._listed.pop((entry.skipped.name, entry.skipped.mark), None)
                elif is_merged:
                    contested[name] = entry.key
                else:
                    names.add(name)
        if contested:
            ways = " ".join(_spelt(key, "none") for key in dict.fromkeys(contested.values()))
            raise UsageError(
                f"one source dataset has {listing(contested)}, which a filter left out of another; "
                f"name them with --exclude to leave them out, or give {ways} to take them"
            )
        return names

    def add(self, excluded: Skipped, recording: Recording) -> None:
        """List a recording that is left out now, unless it is listed already."""
        for entry in self._entries_of(excluded.name, recording):
            if (entry.skipped.name, entry.skipped.mark) in self._listed:
                return
        if (excluded.name, "") not in self._listed:
            mark = self._mark(recording)
            self._listed[excluded.name, mark] = replace(excluded, mark=mark)

    def _entries_of(self, name: str, recording: Recording) -> list[_Entry]:
        namesakes = self._by_last_part.get(last_part(name), [])
        mark = self._mark(recording) if namesakes else ""
        return [entry for entry in namesakes if self._is_of(entry, name, recording, mark)]

    def _is_of(self, entry: _Entry, name: str, recording: Recording, mark: str) -> bool:
        listed_mark = entry.skipped.mark
        if listed_mark and not listed_mark.startswith(_GLANCE):
            return self._digests.has_identity(recording, listed_mark)
        if listed_mark and mark.startswith(_GLANCE):
            return mark == listed_mark
        if mark in entry.identities:  # It is that dataset's episode, and so only a namesake.
            return False
        # What failed a limit is judged by its values again, but a glob went by the name anyway.
        return entry.key in GLOB_KEYS and name == entry.skipped.name

    def _mark(self, recording: Recording) -> str:
        return _glance(recording) if recording.files() else self._digests.identity(recording)


def _is_asked_back(
    entry: _Entry, name: str, recording: Recording, includes: tuple[str, ...]
) -> bool:
    """Whether a glob is the recording's very name, or is new and includes it for the first time."""
    if name in includes:
        return True
    new_globs = set(includes) - {*entry.includes, *Episodes().include}
    return entry.key == "include" and bool(matching_names({name: recording}, new_globs))


def _glance(recording: Recording) -> str:
    """Return a digest of the sizes and the first bytes of the recording's files."""
    parts = []
    for blob in recording.files():
        if not blob.name.lower().endswith(_TEXT_SUFFIXES):
            with suppress(TrajectoryError), blob.open() as file:
                parts.append([blob.size(), file.read(_GLANCE_BYTES).hex()])
    return _GLANCE + digest(parts)[:_MARK_DIGITS]


# New recordings


def failing_earlier_settings(context: Context, chosen: list[Surveyed]) -> Reasons:
    """Refuse if a dataset's `[episodes]` would cost a new recording beside it anything unasked.

    The result has those that it drops and are not new: format 1 or 2 lists them by name alone.
    """
    base = context.appended_to
    found = context.found
    merged = {path: one for path, one in found.datasets.items() if path in found.paths}
    # An append has the cuts of its dataset, whatever the command says.
    keys = FILTER_KEYS if base else (*FILTER_KEYS, *_CUTS)
    reasons: Reasons = {}
    for folder, dataset in ({context.folder.path: base} if base else merged).items():
        listed_names = {excluded.name for excluded in dataset.excluded if not excluded.mark}
        for key in keys:
            value = getattr(dataset.recipe.episodes, key)
            if context.options.is_given(key) or value == getattr(Episodes(), key):
                continue
            candidates = [one for one in chosen if one.name not in reasons]
            if key in _CUTS:
                names = _changed_by(key, value, candidates)
            else:
                dropped = _dropped_by(Episodes(**{key: value}), candidates, dataset)
                names = [name for name in dropped if name not in listed_names]
                reasons |= dropped
            if names:
                raise UsageError(
                    f"{folder} was made with {_spelt(key, value)}, which would "
                    f"{_CUTS.get(key, 'leave out')} {counted(len(names), 'new recording')} "
                    f"({listing(names)}); if you want that, give {_spelt(key, value)} again, and "
                    f"otherwise give {_spelt(key, 'none')}"
                )
    return reasons


def _dropped_by(filters: Episodes, chosen: list[Surveyed], dataset: Manifest) -> Reasons:
    own_names = {episode.name for episode in dataset.episodes}
    new = [one for one in chosen if one.name not in own_names]
    by_name = failing_globs({one.name: one.recording for one in new}, filters)
    return by_name | failing_limits(new, filters) | below_top(new, filters.top, dataset.episodes)


def _changed_by(key: str, value: Any, chosen: list[Surveyed]) -> list[str]:
    recorded = [one for one in chosen if not isinstance(one.recording, ConvertedRecording)]
    if key == "goal_return":
        return [one.name for one in recorded if one.raw_return < value]
    return [one.name for one in recorded if one.kept_ticks < one.ticks]


def _spelt(key: str, value: Any) -> str:
    """Spell a key of `[episodes]` as flags, or as in a recipe if it has no flag."""
    if key in _KEYS_WITHOUT_FLAGS:
        text = '"none"' if value == "none" else str(value).lower()
        return f"episodes.{key} = {text} in a recipe"
    values = value if isinstance(value, tuple) else [value]
    flag = f"--{key.replace('_', '-')}"
    return " ".join(f"{flag} {shlex.quote(str(one))}" for one in values)
