"""Reads what a path holds into one form, whether it is a dataset or a source.

A dataset's manifest already has all that is needed. A source goes through the passes of `convert`
with no options, except that no video is decoded and nothing is written.
"""

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from demoprep.data.extras import Extras
from demoprep.errors import UsageError
from demoprep.pipeline.counts import Counts
from demoprep.pipeline.episode_statistics import episode_record
from demoprep.pipeline.fields import action_family, dataset_fields
from demoprep.pipeline.fitting import fit
from demoprep.pipeline.plan import default_dataset_bytes, disk_needed
from demoprep.pipeline.progress import with_progress_bar
from demoprep.pipeline.skipping import nothing_usable
from demoprep.pipeline.survey import Surveyed, survey
from demoprep.pipeline.workers import start_workers, usable_cores
from demoprep.recipe import Recipe
from demoprep.shaping.shaper import Shaper
from demoprep.shaping.spec import DatasetSpec
from demoprep.sources.find import find
from demoprep.sources.recording import Recording
from demoprep.store.event_table import event_table, has_event_table
from demoprep.store.files import LOCK
from demoprep.store.manifest import EpisodeRecord, Manifest, Skipped, is_ours
from demoprep.store.shard_file import open_shard
from demoprep.store.tick_events import first_format_events

# A worker gets this many recordings at a time, and so many more are worth another worker.
_RECORDINGS_PER_CHUNK = 32
# The survey may keep this much of the recordings' arrays, which spares reading them again.
_SURVEY_MEMORY_BYTES = 256 << 20


@dataclass
class Contents:
    """A dataset, or the dataset that a source would become."""

    path: Path
    spec: DatasetSpec
    extras: Extras
    size: int
    """The bytes of what lies at `path`: the shards, or the recordings."""
    estimated_size: int
    """The dataset's bytes as estimated before converting."""
    skipped: list[Skipped]
    """The recordings that could not be used."""
    excluded: list[Skipped] = field(default_factory=list)
    """The recordings that the recipe filtered out."""
    episodes: list[EpisodeRecord] = field(default_factory=list)
    counts: Counts = field(default_factory=Counts)
    events: Counter[str] = field(default_factory=Counter)
    """How many events of each name there are. Only `read_contents` counts them."""
    manifest: Manifest | None = None
    """Only a dataset has one."""
    recordings: dict[str, Recording] = field(default_factory=dict)
    """A source's recordings, by name. A dataset has none."""
    other_family: list[str] = field(default_factory=list)
    """The recordings that are skipped because they have vectors among buttons, or the reverse."""


def read_contents(path: Path, progress: bool = False) -> Contents:
    """Reads a dataset or a source. With `progress`, a slow pass over a source shows a bar."""
    if not path.exists():
        raise UsageError(f"{path} does not exist; give a dataset, or a folder of recordings")
    # A conversion that has only just begun has its lock file, but no manifest yet.
    is_dataset = is_ours(path) or (path / LOCK).exists()
    if is_dataset:
        manifest = Manifest.read(path)
        return replace(dataset_contents(path, manifest), events=_event_counts(path, manifest))
    return _source_contents(path, progress)


def dataset_contents(path: Path, manifest: Manifest) -> Contents:
    """Describes a dataset from its manifest."""
    counts = Counts()
    for shard in manifest.shards:
        # The shard is opened only to raise an error if it is missing, cut short or replaced.
        with open_shard(path, shard):
            counts.merge(shard.counts)
    every_shard = range(len(manifest.plan.shards))
    return Contents(
        path=path,
        spec=DatasetSpec(manifest.recipe),
        extras=manifest.plan.extras,
        size=sum(shard.size for shard in manifest.shards),
        estimated_size=disk_needed(manifest.plan, every_shard),
        skipped=manifest.skipped,
        excluded=manifest.plan.excluded,
        episodes=manifest.episodes,
        counts=counts,
        manifest=manifest,
    )


def _event_counts(path: Path, manifest: Manifest) -> Counter[str]:
    counts: Counter[str] = Counter()
    for shard in manifest.shards:
        if has_event_table(shard):
            counts.update(shard.events)
        else:
            counts.update(first_format_events(path, shard, manifest.recipe).counts())
    return counts


def _source_contents(path: Path, progress: bool) -> Contents:
    """Surveys the recordings, fits the default recipe to them, and counts what they would give."""
    source = find(path)
    recordings = source.recordings
    worker_count = min(usable_cores(), len(recordings) // _RECORDINGS_PER_CHUNK + 1)
    with start_workers(worker_count, executor=None, threads=False) as workers:
        surveyed = survey(
            recordings,
            recipe=Recipe(),
            workers=workers,
            progress=progress,
            memory=_SURVEY_MEMORY_BYTES,
        )
        minority_reasons = _minority_reasons(surveyed.chosen)
        surveyed.skip(minority_reasons)
        chosen = surveyed.chosen
        skipped = [*source.skipped, *surveyed.skipped]
        if not chosen:
            raise nothing_usable(paths=[path], skipped=skipped, excluded=[])

        spec = DatasetSpec(fit(surveyed.recipe, chosen, workers=workers, progress=progress))
        _, extras = dataset_fields(chosen, spec.recipe, base=None)
        contents = Contents(
            path=path,
            spec=spec,
            extras=extras,
            size=sum(recording.size() for recording in recordings.values()),
            estimated_size=default_dataset_bytes(chosen, spec, extras),
            skipped=skipped,
            recordings=recordings,
            other_family=list(minority_reasons),
        )

        chunk_starts = range(0, len(chosen), _RECORDINGS_PER_CHUNK)
        chunks = [chosen[start : start + _RECORDINGS_PER_CHUNK] for start in chunk_starts]
        results = workers.map(partial(_count_chunk, spec.recipe, extras), chunks)
        results = with_progress_bar(results, total=len(chunks), label="counting", shown=progress)
        for episodes, counts, events in results:
            contents.episodes += episodes
            contents.counts.merge(counts.to_table())
            contents.events.update(events)
    return contents


def _minority_reasons(chosen: list[Surveyed]) -> dict[str, str]:
    """By name, the reason to skip each recording that lacks the usual family of actions.

    `convert` refuses a mix of buttons and vectors. Here it helps more to describe the larger part.
    """
    if not chosen:
        return {}
    families = [action_family(surveyed.schema) for surveyed in chosen]
    usual_family, _ = Counter(families).most_common(1)[0]
    reasons = {}
    for surveyed, family in zip(chosen, families, strict=True):
        if family != usual_family:
            remedy = f"inspect and convert {surveyed.recording.origin.task} on its own"
            reasons[surveyed.name] = f"its actions are {family}, not {usual_family}; {remedy}"
    return reasons


def _count_chunk(
    recipe: Recipe, extras: Extras, chunk: list[Surveyed]
) -> tuple[list[EpisodeRecord], Counts, Counter[str]]:
    """Shapes some recordings without their frames. This runs in a worker."""
    shaper = Shaper(recipe)
    records = []
    events: Counter[str] = Counter()
    counts = Counts()
    for surveyed in chunk:
        trajectory = surveyed.load()
        episode = shaper.episode(trajectory, extras)
        counts.add(episode)
        events.update(event_table([episode.events], recipe.frame_skip).counts())
        record = episode_record(
            name=surveyed.name,
            task=surveyed.recording.origin.task,
            trajectory=trajectory,
            episode=episode,
            frame=surveyed.schema.frame,
            episodes=recipe.episodes,
            warnings=surveyed.warnings,
        )
        records.append(record)
    return records, counts, events
