"""Taking up the shards that an interrupted run has finished."""

from dataclasses import replace
from functools import partial

from demoprep.errors import listing
from demoprep.pipeline.context import Context
from demoprep.pipeline.digests import Digests
from demoprep.pipeline.folder import Staged, is_intact
from demoprep.pipeline.jobs import blank_job
from demoprep.pipeline.shard_job import ShardJob
from demoprep.pipeline.survey import Surveyed
from demoprep.sources.recording import Recording
from demoprep.store.manifest import Manifest, ShardRecord


def usable_staged(
    context: Context,
    digests: Digests,
    manifest: Manifest,
    new: list[Surveyed],
    *,
    repairs: list[ShardJob],
) -> list[Staged]:
    """Return the staged shards that are whole, and made as wanted from unchanged recordings."""
    all_settings = [job.settings for job in [blank_job(context, manifest), *repairs]]
    episodes = new + [episode.surveyed for job in repairs for episode in job.episodes]
    recordings = {episode.name: episode.recording for episode in episodes}
    candidates = [
        staged
        for staged in context.folder.staged
        if staged.settings in all_settings and all(name in recordings for name in staged.names)
    ]
    digests.take_videos(recordings[name] for staged in candidates for name in staged.names)
    unchanged = [one for one in candidates if not _changed_source(one.record, recordings, digests)]
    check = partial(is_intact, context.folder.path)
    verdicts = context.run_all(check, [one.record for one in unchanged], label="checking shards")
    return [staged for staged, is_whole in zip(unchanged, verdicts, strict=True) if is_whole]


def less_staged(jobs: list[ShardJob], usable: list[Staged]) -> tuple[list[Staged], list[ShardJob]]:
    """Return the staged shards that are the results of some jobs, and the jobs that remain."""
    by_names = {tuple(staged.names): staged for staged in usable}
    done = []
    remaining = []
    for job in jobs:
        staged = by_names.get(tuple(episode.name for episode in job.episodes))
        if staged and staged.settings == job.settings:
            done.append(replace(staged, record=replace(staged.record, file=job.file)))
        else:
            remaining.append(job)
    return done, remaining


def _changed_source(
    record: ShardRecord, recordings: dict[str, Recording], digests: Digests
) -> str | None:
    """Name the first recording of a staged shard that is gone, or is no longer the same."""
    identities = {episode.name: episode.source for episode in record.episodes}
    identities |= record.skipped_sources
    for name, video in record.video_digests.items():
        if name in recordings and digests.video(recordings[name]) != video:
            return f"another video for {name}"
        if name not in recordings or digests.identity(recordings[name]) != identities[name]:
            return name
    return None


def check_unfinished(
    context: Context, digests: Digests, *, kept: list[Staged], job: ShardJob, new: list[Surveyed]
) -> None:
    """Refuse to throw away what an interrupted first conversion has finished.

    An append may, if it has those recordings: more of them have arrived, which gives another fit.
    `job` has the settings of the new conversion.
    """
    folder = context.folder
    kept_names = [staged.names for staged in kept]
    recordings = {episode.name: episode.recording for episode in new}
    unused = [staged for staged in folder.staged if staged.names not in kept_names]
    differences = []
    if not context.options.append:
        for key, value in job.settings.items():
            if any(staged.settings[key] != value for staged in unused):
                differences.append(f"another {key}")
    changes = [_changed_source(staged.record, recordings, digests) for staged in unused]
    if changed := [change for change in changes if change]:
        differences.append(f"other or changed sources ({listing(changed)})")
    if differences:
        folder.refuse(f"already holds an unfinished conversion with {' and '.join(differences)}")
