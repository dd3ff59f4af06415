"""The manifest that `convert` with no options would give a source. No video is decoded."""

from collections import Counter
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from demoprep.data.extras import Extras
from demoprep.pipeline.fit.declared_actions import declared_by
from demoprep.pipeline.fit.fields import action_family, dataset_fields
from demoprep.pipeline.fit.fitting import fit
from demoprep.pipeline.plan.sharding import Sharding
from demoprep.pipeline.skipping import nothing_usable
from demoprep.pipeline.survey import Surveyed, survey
from demoprep.pipeline.wanted.choosing import choose
from demoprep.pipeline.workers.workers import start_workers, usable_cores
from demoprep.pipeline.write.episode_record import shaped_shard
from demoprep.recipe import Recipe
from demoprep.recipe.sections import Episodes
from demoprep.shaping.shaper import Shaper
from demoprep.shaping.spec import DatasetSpec
from demoprep.sources.find import find
from demoprep.sources.recording import Recording
from demoprep.store.codecs import DEFAULT_CODEC, load_codec
from demoprep.store.manifest import Manifest, ShardRecord

_RECORDINGS_PER_WORKER = 32
# The survey may keep this much of the recordings' arrays, which spares reading them again.
_SURVEY_MEMORY_BYTES = 256 << 20


@dataclass(frozen=True)
class Preview:
    """What a source would become.

    Attributes:
        manifest: Its shards have episodes, counts and events, but no file and no size.
        recordings: All of the source's recordings, by name.
        other_family: Those that are skipped for having vectors among buttons, or the reverse.
    """

    manifest: Manifest
    recordings: dict[str, Recording]
    other_family: list[str]


def preview(path: Path, progress: bool) -> Preview:
    """Survey the recordings, fit the default recipe to them, and count what they would give."""
    source = find(path)
    worker_count = min(usable_cores(), len(source.recordings) // _RECORDINGS_PER_WORKER + 1)
    with start_workers(worker_count, progress=progress) as workers:
        surveyed = survey(source.recordings, Recipe(), workers=workers, memory=_SURVEY_MEMORY_BYTES)
        recipe = choose(surveyed, Recipe(), given={}, filters=Episodes(), base=None)
        minority = _minority_reasons(surveyed.chosen)
        surveyed.skip(minority)
        chosen = surveyed.chosen
        skipped = [*source.skipped, *surveyed.skipped]
        if not chosen:
            raise nothing_usable(paths=[path], skipped=skipped, excluded=[])

        schema, extras = dataset_fields(chosen, recipe, base=None)
        recipe = fit(recipe, schema, chosen, workers=workers)
        sharding = Sharding(DatasetSpec(recipe), extras, load_codec(DEFAULT_CODEC))
        shards = sharding.divide(chosen, shard_size=None)
        records = workers.map(partial(_counted_shard, recipe, extras), shards, label="counting")
        manifest = Manifest(
            recipe=recipe,
            compression=DEFAULT_CODEC,
            quality=None,
            extras=extras,
            declared=declared_by(chosen),
            shard_size=None,
            records=list(records),
            unreadable=skipped,
        )
    return Preview(manifest, source.recordings, other_family=list(minority))


def _minority_reasons(chosen: list[Surveyed]) -> dict[str, str]:
    """By name, the reason to skip each recording that lacks the usual family of actions.

    `convert` refuses a mix of buttons and vectors. Here it helps more to describe the larger part.
    """
    families = [action_family(surveyed.schema) for surveyed in chosen]
    counts = Counter(families)
    usual = max(counts, key=counts.__getitem__, default=None)
    reasons = {}
    for surveyed, family in zip(chosen, families, strict=True):
        if family != usual:
            remedy = f"inspect and convert {surveyed.recording.origin.task} on its own"
            reasons[surveyed.name] = f"its actions are {family}, not {usual}; {remedy}"
    return reasons


def _counted_shard(recipe: Recipe, extras: Extras, shard: list[Surveyed]) -> ShardRecord:
    """Shape a shard's episodes without their frames. This runs in a worker."""
    record, _episodes = shaped_shard(shard, Shaper(recipe), extras, DEFAULT_CODEC)
    return record
