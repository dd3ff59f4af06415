"""Reads what a path holds as a manifest, whether it is a dataset or a source."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from demoprep.data.declared import Declarations
from demoprep.errors import UsageError
from demoprep.pipeline.preview import preview
from demoprep.report import minecraft
from demoprep.report.exact_globs import ExactGlobs
from demoprep.report.robot import Robots
from demoprep.shaping.spec import DatasetSpec
from demoprep.sources.recording import Recording
from demoprep.store.events import has_event_table, shard_events
from demoprep.store.files import LOCK
from demoprep.store.manifest import EpisodeRecord, Manifest, is_ours
from demoprep.store.shard_file import ShardFile


@dataclass(frozen=True)
class Contents:
    """A dataset, or the dataset that a source would become.

    Attributes:
        events: How many events of each name there are. Only `read_contents` counts them.
        recordings: A source's recordings, by name. A dataset has none.
        other_family: Those that are skipped for having vectors among buttons, or the reverse.
    """

    path: Path
    manifest: Manifest
    events: Counter[str] = field(default_factory=Counter)
    recordings: dict[str, Recording] = field(default_factory=dict)
    other_family: list[str] = field(default_factory=list)

    @property
    def is_source(self) -> bool:
        return bool(self.recordings)

    @cached_property
    def spec(self) -> DatasetSpec:
        return DatasetSpec(self.manifest.recipe)

    @cached_property
    def episodes(self) -> dict[str, EpisodeRecord]:
        return {episode.name: episode for episode in self.manifest.episodes}

    @cached_property
    def declared(self) -> Declarations:
        origins = (recording.origin for recording in self.recordings.values())
        return self.manifest.declared | {origin.declared for origin in origins}

    @cached_property
    def robot(self) -> Robots:
        return Robots.of(self.declared)

    @cached_property
    def is_robot(self) -> bool:
        """Whether a source says so. An action `camera` is then a joint, and no turn of a view."""
        return any(one.robot for one in self.declared)

    @cached_property
    def is_minecraft(self) -> bool:
        if self.is_robot:
            return False
        tasks = {episode.task for episode in self.manifest.episodes}
        return minecraft.is_game(tasks, actions=self.spec.schema.actions)

    @cached_property
    def has_rewards(self) -> bool:
        """Whether any reward is other than zero."""
        return any(self.manifest.counts.ranges.get("reward", [])) or any(
            episode.raw_return for episode in self.manifest.episodes
        )

    @cached_property
    def globs(self) -> ExactGlobs:
        """Tells each episode from the others, and from a source's skipped recordings."""
        tasks = {episode.name: episode.task for episode in self.manifest.episodes}
        tasks |= {name: recording.origin.task for name, recording in self.recordings.items()}
        return ExactGlobs(tasks)


def read_contents(path: Path, progress: bool = False) -> Contents:
    """Reads a dataset or a source. With `progress`, a slow pass over a source shows a bar."""
    if not path.exists():
        raise UsageError(f"{path} does not exist; give a dataset, or a folder of recordings")
    # A conversion that has only just begun has its lock file, but no manifest yet.
    if not is_ours(path) and not (path / LOCK).exists():
        source = preview(path, progress)
        events = source_events(source.manifest)
        return Contents(path, source.manifest, events, source.recordings, source.other_family)

    manifest = Manifest.read(path)
    events = Counter()
    for shard in manifest.shards:
        # Opening a shard raises an error if it is missing, cut short or replaced.
        with ShardFile(path, shard) as file:
            if has_event_table(shard):
                events.update(shard.events)
            else:
                events.update(shard_events(file, 0, manifest.recipe).counts())
    return Contents(path, manifest, events)


def source_events(manifest: Manifest) -> Counter[str]:
    """Adds up the events of the shards that a source would become."""
    return sum((Counter(shard.events) for shard in manifest.shards), Counter())
