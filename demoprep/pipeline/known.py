"""Telling the recordings that a dataset has from those that are new, and naming the new ones.

A recording in files is known by its content alone. The name that `find` gives it cannot be relied
on, because that gains a folder in front as soon as a namesake is among the sources. The name of a
`Trajectory` is the user's own choice, and two runs of an agent can be exactly alike, so it is known
by its content and its whole name.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from demoprep.data.minecraft import is_minerl_task
from demoprep.data.ties import last_part, share_a_name
from demoprep.errors import DatasetError, listing
from demoprep.pipeline.digests import Digests
from demoprep.sources.dataset import ConvertedRecording
from demoprep.sources.recording import Recording
from demoprep.store.manifest import EpisodeRecord, Manifest, Skipped


@dataclass
class Sorted:
    """Recordings, sorted by what a dataset knows of them.

    Attributes:
        known: By an episode's name, the recording that it was made from.
        copies: For each file that has an episode's content under another name, that episode.
        broken: Those whose videos could not be read before, and that have not changed.
        new: The others, by the names that they are to have.
    """

    known: dict[str, Recording] = field(default_factory=dict)
    copies: dict[str, str] = field(default_factory=dict)
    broken: list[Skipped] = field(default_factory=list)
    new: dict[str, Recording] = field(default_factory=dict)


class Catalogue:
    """A dataset's episodes and broken videos, by name and by content."""

    def __init__(self, manifest: Manifest, digests: Digests) -> None:
        self._digests = digests
        self._episodes = {episode.name: episode for episode in manifest.episodes}
        self._by_last_part: dict[str, list[EpisodeRecord]] = defaultdict(list)
        self._by_identity: dict[str, list[EpisodeRecord]] = defaultdict(list)
        for episode in manifest.episodes:
            self._by_last_part[last_part(episode.name)].append(episode)
            if episode.source:
                self._by_identity[episode.source].append(episode)

        self._videos: dict[str, str] = {}
        # A broken recording is noted by its identity, or in format 1 by its video's digest alone.
        self._broken: dict[tuple[str, str], Skipped] = {}
        for record in manifest.records:
            self._videos |= record.video_digests
            for skipped in record.skipped:
                video = record.video_digests[skipped.name]
                content = record.skipped_sources.get(skipped.name) or video
                self._broken[last_part(skipped.name), content] = skipped

    def difference(self, name: str, recording: Recording) -> str | None:
        """Say how the recording differs from what the dataset was given under this name, if so."""
        is_known = self._is_made_from(self._episodes.get(name), recording)
        is_known = is_known or self._unchanged_skip(name, recording) is not None
        video = self._videos[name]
        if video == self._digests.video(recording):
            return None if is_known else f"other or changed sources ({name})"
        return f"other or changed sources (another video for {name})"

    def sort(self, recordings: dict[str, Recording], *, folder: Path) -> Sorted:
        """Sort the recordings, and refuse any that has an episode's name and other content."""
        result = Sorted()
        unknown = self._take_known(recordings, result)
        self._refuse_changed(unknown, known=result.known, folder=folder)

        own_names = [name for name, recording in unknown.items() if not _is_in_files(recording)]
        taken_names = {*self._episodes, *own_names}
        for name, recording in unknown.items():
            if earlier_skip := self._unchanged_skip(name, recording):
                result.broken.append(earlier_skip)
                continue
            free_name = self._free_name(name, recording, taken_names)
            taken_names.add(free_name)
            result.new[free_name] = recording
        return result

    def _take_known(self, recordings: dict[str, Recording], result: Sorted) -> dict[str, Recording]:
        """Put the recordings that the dataset has into the result, and return the others."""
        # A recording under its episode's very name comes first, so that no copy takes its place.
        others = {}
        for name, recording in recordings.items():
            if self._is_made_from(self._episodes.get(name), recording):
                result.known[name] = recording
            else:
                others[name] = recording

        unknown = {}
        for name, recording in others.items():
            episodes = self._with_content_of(name, recording)
            if not episodes:
                unknown[name] = recording
                continue
            episode = next((one for one in episodes if one.name not in result.known), episodes[0])
            result.known.setdefault(episode.name, recording)
            if last_part(episode.name) != last_part(name):
                result.copies[name] = episode.name
        return unknown

    def _namesakes(self, name: str) -> list[EpisodeRecord]:
        """Return the episodes whose names differ from this one at most in their folders."""
        return self._by_last_part.get(last_part(name), [])

    def _is_made_from(self, episode: EpisodeRecord | None, recording: Recording) -> bool:
        if episode is None:
            return False
        if episode.source and self._digests.identity(recording):
            return self._digests.has_identity(recording, episode.source)
        return self._videos.get(episode.name) == self._digests.video(recording)

    def _with_content_of(self, name: str, recording: Recording) -> list[EpisodeRecord]:
        namesakes = [one for one in self._namesakes(name) if self._is_made_from(one, recording)]
        if _is_in_files(recording):
            return namesakes or self._by_identity.get(self._digests.identity(recording), [])
        # A merge may have put a folder before the name of a dataset's episode.
        if isinstance(recording, ConvertedRecording):
            return [one for one in namesakes if share_a_name(one.ties, recording.episode.ties)]
        return []

    def _unchanged_skip(self, name: str, recording: Recording) -> Skipped | None:
        """Return why the recording's video was skipped, if it was, and is still the same."""
        by_identity = self._broken.get((last_part(name), self._digests.identity(recording)))
        skipped = by_identity or self._broken.get((last_part(name), self._digests.video(recording)))
        is_accepted = recording.is_accepted or isinstance(recording, ConvertedRecording)
        if skipped and skipped.unchecked and is_accepted:
            return None
        return skipped

    def _refuse_changed(
        self, unknown: dict[str, Recording], *, known: dict[str, Recording], folder: Path
    ) -> None:
        changed = [
            episode.name
            for name, recording in unknown.items()
            for episode in self._namesakes(name)
            if _stands_for(name, recording, episode, is_among_sources=episode.name in known)
        ]
        if changed:
            raise DatasetError(
                f"{folder} already has {listing(dict.fromkeys(changed))}, made from other content, "
                "and an append changes no episode; restore the old recording, rename the new one "
                "to add it, or convert everything again with --overwrite"
            )

    def _free_name(self, name: str, recording: Recording, taken_names: set[str]) -> str:
        """Name a new recording as `find` would if the dataset's recordings were beside it."""
        if not _is_in_files(recording):
            return name
        path = recording.origin.path
        candidates = ["/".join(path[-depth:]).lstrip("/") for depth in range(2, len(path) + 1)]
        if not self._namesakes(name) or "/" in name:
            candidates.insert(0, name)
        for candidate in candidates:
            if candidate not in taken_names:
                return candidate

        number = 2
        while f"copy-{number}/{name}" in taken_names:
            number += 1
        return f"copy-{number}/{name}"


def _is_in_files(recording: Recording) -> bool:
    """Whether its name comes from a path. Of a dataset's episodes, only those have a task."""
    return bool(recording.origin.path and recording.origin.task)


def _stands_for(
    name: str, recording: Recording, episode: EpisodeRecord, *, is_among_sources: bool
) -> bool:
    """Whether a recording with other content claims to be the episode's."""
    if not _is_in_files(recording):
        return name == episode.name
    if is_among_sources:
        return False
    origin = recording.origin
    # MineRL publishes different recordings under one name in different tasks.
    are_minerl_tasks = is_minerl_task(origin.task) and is_minerl_task(episode.task)
    if are_minerl_tasks and origin.task != episode.task:
        return False
    return name == episode.name or "/".join(["", *origin.path]).endswith(f"/{episode.name}")
