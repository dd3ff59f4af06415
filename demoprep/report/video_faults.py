"""Faults that show only when a source's video is decoded. They count as they would in `convert`."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from demoprep.data.trajectory import head
from demoprep.pipeline.skipping import nothing_usable
from demoprep.pipeline.survey import Surveyed, survey
from demoprep.pipeline.workers.workers import start_workers
from demoprep.pipeline.write.episode_record import shaped_shard
from demoprep.report.contents import Contents, source_events
from demoprep.shaping.shaper import Shaper
from demoprep.store.manifest import ShardRecord


@dataclass
class VideoFault:
    """What decoding a recording's videos has shown. It is false if they are sound.

    Attributes:
        warnings: What `convert` would warn of.
        ticks: How many ticks have frames, if not all do.
        refusal: Why `convert` would skip the recording, if it would.
    """

    warnings: list[str] = field(default_factory=list)
    ticks: int | None = None
    refusal: str = ""

    def __bool__(self) -> bool:
        return bool(self.warnings or self.refusal)


def with_faults(contents: Contents, faults: Mapping[str, VideoFault]) -> Contents:
    """The source as it would be converted, given the faults of some recordings, by name."""
    if not faults:
        return contents
    records = [_recounted(contents, shard, faults) for shard in contents.manifest.records]
    manifest = replace(contents.manifest, records=records)
    if not manifest.episodes:
        raise nothing_usable(paths=[contents.path], skipped=manifest.skipped, excluded=[])
    return replace(contents, manifest=manifest, events=source_events(manifest))


def _recounted(
    contents: Contents, shard: ShardRecord, faults: Mapping[str, VideoFault]
) -> ShardRecord:
    names = [episode.name for episode in shard.episodes]
    if faults.keys().isdisjoint(names):
        return shard
    manifest = contents.manifest
    recordings = {name: contents.recordings[name] for name in names}
    with start_workers(1) as workers:
        surveyed = survey(recordings, manifest.recipe, workers=workers)
    surveyed.skip({name: fault.refusal for name, fault in faults.items() if fault.refusal})
    filmed = [_as_filmed(one, faults.get(one.name, VideoFault())) for one in surveyed.chosen]
    record, _ = shaped_shard(filmed, Shaper(manifest.recipe), manifest.extras, manifest.compression)
    skipped = [*shard.skipped, *surveyed.skipped, *record.skipped]
    return record.replace(skipped=skipped)


def _as_filmed(surveyed: Surveyed, fault: VideoFault) -> Surveyed:
    if fault.ticks is not None:
        surveyed = replace(surveyed, cached=head(surveyed.load(), fault.ticks))
    return replace(surveyed, warnings=[*surveyed.warnings, *fault.warnings])
