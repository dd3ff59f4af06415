"""Telling the recordings that a dataset has from those that are new, and naming the new ones.

A recording in files is known by its content alone. The name that `find` gives it cannot be relied
on, because that gains a folder in front as soon as a namesake is among the sources. The name of a
`Trajectory` is the user's own choice, and two runs of an agent can be exactly alike, so it is known
by its content and its whole name.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from demoprep.data.ties import last_part, share_a_name
from demoprep.errors import DatasetError, listing
from demoprep.pipeline.digests import Digests
from demoprep.pipeline.minecraft.downloads import are_other_tasks
from demoprep.sources.dataset import ConvertedRecording
from demoprep.sources.recording import Recording
from demoprep.store.manifest import EpisodeRecord, Manifest, ShardRecord, Skipped


@dataclass(frozen=True, kw_only=True)
class Input:
    """A recording that a shard was given. It became an `episode`, or else was `skipped`."""

    name: str
    video: str
    identity: str
    """It is empty where format 1 has noted only the digest of the video."""
    episode: EpisodeRecord | None
    skipped: Skipped | None

    def is_made_from(self, recording: Recording, digests: Digests) -> bool:
        """Whether the recording would give the same again."""
        if self.skipped and self.skipped.unchecked and recording.origin.is_accepted:
            return False
        if self.identity and digests.identity(recording):
            return digests.has_identity(recording, self.identity)
        return self.video == digests.video(recording)


def inputs_of(record: ShardRecord) -> Iterator[Input]:
    episodes = {episode.name: episode for episode in record.episodes}
    skipped = {one.name: one for one in record.skipped}
    identities = {episode.name: episode.source for episode in record.episodes}
    identities |= record.skipped_sources
    for name, video in record.video_digests.items():
        yield Input(
            name=name,
            video=video,
            identity=identities.get(name, ""),
            episode=episodes.get(name),
            skipped=skipped.get(name),
        )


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
    """What a dataset's shards were given, by name and by content."""

    def __init__(self, manifest: Manifest, digests: Digests) -> None:
        self._digests = digests
        self._names = {episode.name for episode in manifest.episodes}
        self._by_last_part: dict[str, list[Input]] = defaultdict(list)
        self._by_identity: dict[str, list[str]] = defaultdict(list)
        for record in manifest.records:
            for one in inputs_of(record):
                self._by_last_part[last_part(one.name)].append(one)
                if one.episode and one.identity:
                    self._by_identity[one.identity].append(one.name)

    def sort(self, recordings: dict[str, Recording], *, folder: Path) -> Sorted:
        """Sort the recordings, and refuse any that has an episode's name and other content."""
        matches = {name: self._episodes_of(name, one) for name, one in recordings.items()}
        # A recording under its episode's very name comes first, so that no copy takes its place.
        known = {name: one for name, one in recordings.items() if name in matches[name]}
        result = Sorted(known=known)
        unknown = {}
        for name, recording in recordings.items():
            episodes = matches[name]
            if not episodes:
                unknown[name] = recording
            elif name not in episodes:
                episode = next((one for one in episodes if one not in known), episodes[0])
                known.setdefault(episode, recording)
                if last_part(episode) != last_part(name):
                    result.copies[name] = episode
        self._refuse_changed(unknown, known=known, folder=folder)

        taken = self._names | {name for name, one in unknown.items() if not _is_in_files(one)}
        for name, recording in unknown.items():
            if skips := [one.skipped for one in self._alike(name, recording) if one.skipped]:
                result.broken.append(skips[-1])
            elif _is_in_files(recording):
                free_name = next(
                    one for one in self._names_for(name, recording) if one not in taken
                )
                taken.add(free_name)
                result.new[free_name] = recording
            else:
                result.new[name] = recording
        return result

    def _alike(self, name: str, recording: Recording) -> list[Input]:
        """Return the inputs with this content, whose names differ at most in their folders."""
        namesakes = self._by_last_part[last_part(name)]
        return [one for one in namesakes if one.is_made_from(recording, self._digests)]

    def _namesakes(self, name: str) -> list[EpisodeRecord]:
        return [one.episode for one in self._by_last_part[last_part(name)] if one.episode]

    def _episodes_of(self, name: str, recording: Recording) -> list[str]:
        """Name the episodes that the recording can stand for."""
        alike = [one.episode for one in self._alike(name, recording) if one.episode]
        names = [one.name for one in alike]
        if _is_in_files(recording):
            return names or self._by_identity[self._digests.identity(recording)]
        if name in names:
            return [name]
        # A merge may have put a folder before the name of a dataset's episode.
        if isinstance(recording, ConvertedRecording):
            return [one.name for one in alike if share_a_name(one.ties, recording.episode.ties)]
        return []

    def _refuse_changed(
        self, unknown: dict[str, Recording], *, known: dict[str, Recording], folder: Path
    ) -> None:
        changed = [
            episode.name
            for name, recording in unknown.items()
            for episode in self._namesakes(name)
            if _claims_to_be(name, recording, episode, is_among_sources=episode.name in known)
        ]
        if changed:
            raise DatasetError(
                f"{folder} already has {listing(dict.fromkeys(changed))}, made from other content, "
                "and an append changes no episode; restore the old recording, rename the new one "
                "to add it, or convert everything again with --overwrite"
            )

    def _names_for(self, name: str, recording: Recording) -> Iterator[str]:
        """Yield names as `find` would give them if the dataset's recordings were beside it."""
        if not self._namesakes(name) or "/" in name:
            yield name
        path = recording.origin.path
        for depth in range(2, len(path) + 1):
            yield "/".join(path[-depth:]).lstrip("/")
        for number in itertools.count(2):
            yield f"copy-{number}/{name}"


def _is_in_files(recording: Recording) -> bool:
    """Whether its name comes from a path. Of a dataset's episodes, only those have a task."""
    return bool(recording.origin.path and recording.origin.task)


def _claims_to_be(
    name: str, recording: Recording, episode: EpisodeRecord, *, is_among_sources: bool
) -> bool:
    """Whether a recording with other content has the episode's name, and is not plainly another."""
    origin = recording.origin
    if not _is_in_files(recording):
        return name == episode.name
    if is_among_sources or are_other_tasks(origin.task, episode.task):
        return False
    return name == episode.name or "/".join(["", *origin.path]).endswith(f"/{episode.name}")
