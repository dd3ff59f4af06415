"""What an earlier filter left out stays out, until an `--include` names it.

A dataset lists what was left out by name and *mark*. The mark of a recording in files comes from a
glance at them, because a glob may leave out terabytes. That of any other is its identity. Where two
marks are not of one kind, or a dataset of format 1 or 2 has none, only the name can tell.
"""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace

from demoprep.base.hashing import digest
from demoprep.data.ties import last_part
from demoprep.errors import TrajectoryError, UsageError, listing
from demoprep.pipeline.digests import Digests
from demoprep.pipeline.filters import GLOB_KEYS, key_of_reason, spelt
from demoprep.pipeline.globs import matching_names
from demoprep.pipeline.settings import Options
from demoprep.recipe.sections import Episodes
from demoprep.sources.dataset import ConvertedRecording
from demoprep.sources.recording import Recording
from demoprep.store.manifest import Manifest, Skipped

_GLANCE = "glance:"
_GLANCE_BYTES = 1 << 16
_MARK_DIGITS = 32
_TEXT_SUFFIXES = (".json", ".jsonl")  # Saving these again changes their bytes, and no value.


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
    ) -> list[str]:
        """Name the recordings that stay out, given the command's own filters.

        The episode of a dataset that is merged is not just passed over, because that dataset was
        asked for. It is refused, unless the command unsets the filter that had left it out.
        """
        names = []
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
                    names.append(name)
        if contested:
            ways = " ".join(spelt(key, "none") for key in dict.fromkeys(contested.values()))
            raise UsageError(
                f"one source dataset has {listing(contested)}, which a filter left out of another; "
                f"name them with --exclude to leave them out, or give {ways} to take them"
            )
        return list(dict.fromkeys(names))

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
