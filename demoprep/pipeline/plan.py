"""The plan of a run: what is wanted, less what is on disk. Nothing here writes.

    command                       the dataset on disk                    shards to write
    convert into an empty folder                                         all
    the same command again        stays, if it is what is wanted         the damaged ones
    --append                      stays                                  those, and the new ones
    --overwrite                   goes, once the new one is whole        all

In every case, a shard that an interrupted run has finished is not written again.
"""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from demoprep.base.wording import counted
from demoprep.errors import DatasetError, listing
from demoprep.pipeline.compression import refuse_second_loss
from demoprep.pipeline.context import Context
from demoprep.pipeline.digests import Digests
from demoprep.pipeline.folder import Staged, is_intact
from demoprep.pipeline.rerun import changed_source, check_is_wanted, check_strays, check_unfinished
from demoprep.pipeline.shard_job import PlannedEpisode, ShardJob
from demoprep.pipeline.sharding import Sharding
from demoprep.pipeline.skipping import nothing_usable, report_shard, report_skipped
from demoprep.pipeline.stored_rewards import check_stored_rewards
from demoprep.pipeline.survey import Surveyed
from demoprep.pipeline.wanted import Wanted, check_shaping, find_wanted, survey_recordings
from demoprep.shaping.spec import DatasetSpec
from demoprep.sources.recording import Recording
from demoprep.store.appends import Append
from demoprep.store.files import MANIFEST, shard_name, shard_number
from demoprep.store.manifest import Manifest, ShardRecord
from demoprep.store.shard_file import open_shard


@dataclass(frozen=True, kw_only=True)
class Plan:
    """All that `apply` needs, and all that a dry run forecasts from.

    Attributes:
        wanted: What the command asked for.
        base: The dataset on disk, if it stays.
        manifest: The new dataset, with the base's records and no others yet.
        jobs: The shards to write.
        staged: The shards that an interrupted run has finished, under their new names.
        drop: The old shards that go once the manifest is replaced.
        digests: Those of the recordings, which an append remembers for the next.
    """

    wanted: Wanted
    base: Manifest | None
    manifest: Manifest
    jobs: list[ShardJob]
    staged: list[Staged]
    drop: list[str]
    digests: Digests


def make_plan(context: Context) -> Plan:
    """Plan the run, with every refusal and warning that is known before a video is decoded."""
    options = context.options
    folder = context.folder
    folder.check_is_ours_or_empty(overwrite=options.overwrite)
    digests = Digests(context)
    base = None if options.overwrite else folder.manifest
    wanted = find_wanted(context, digests, base if options.append else None)

    if base and not options.append:
        check_is_wanted(context, base, wanted, digests)
        manifest = base
        known = {episode.name: episode.recording for episode in wanted.episodes}
        new = []
    else:
        manifest = _grown(context, base, wanted) if base else wanted.manifest
        known = wanted.sorted.known
        new = wanted.episodes

    jobs = []
    if base:
        check_stored_rewards(options.macro_reward, folder.path, base)
        jobs = _repair_jobs(context, digests, base, known, hash_all=not new)
    usable = _usable_staged(context, digests, manifest, new, repairs=jobs)
    jobs += _new_jobs(context, digests, manifest, new, first=_first_number(context, base), usable=usable)
    _check_may_write(context, manifest, jobs, base=base)
    staged, jobs = _less_staged(jobs, usable)
    if not base and not options.overwrite:
        check_unfinished(context, digests, kept=staged, job=_job(context, manifest), new=new)

    # A run that takes up earlier work says what an unbroken run would have said.
    if base and not options.append:
        report_skipped(context.request, base.unreadable)
        kept_records = base.records
    else:
        report_skipped(context.request, wanted.manifest.unreadable + wanted.sorted.broken)
        kept_records = []
    for record in kept_records + [one.record for one in staged]:
        report_shard(context.request, record)
    return Plan(
        wanted=wanted,
        base=base,
        manifest=manifest,
        jobs=jobs,
        staged=staged,
        drop=folder.own_shards() if options.overwrite else [],
        digests=digests,
    )


def completed(context: Context, plan: Plan, written: list[ShardRecord]) -> Manifest:
    """Return the new dataset, given the records of the plan's jobs."""
    old = {record.file: record for record in plan.manifest.records}
    append_number = max((episode.append + 1 for episode in plan.manifest.episodes), default=0)
    records = dict(old)
    for record in [staged.record for staged in plan.staged] + written:
        if record.file in old:
            record = _as_repair(record, old[record.file])
        elif append_number:
            episodes = [replace(episode, append=append_number) for episode in record.episodes]
            record = replace(record, episodes=episodes)
        records[record.file] = record
    in_order = sorted(records.values(), key=lambda record: shard_number(record.file))
    manifest = replace(plan.manifest, records=in_order)
    _check_has_gained(context, plan, manifest)
    return manifest


def _check_has_gained(context: Context, plan: Plan, manifest: Manifest) -> None:
    """Fail if the sources give nothing but broken recordings.

    It is no failure of an append that the dataset has them all, or that filters leave them out.
    """
    wanted = plan.wanted
    new_records = manifest.records[len(plan.manifest.records) :]
    if any(record.episodes for record in new_records) or wanted.sorted.known:
        return
    if plan.base and not context.options.append:
        return
    skipped = wanted.manifest.unreadable + wanted.sorted.broken
    skipped += [one for record in new_records for one in record.skipped]
    if skipped:
        excluded = [] if plan.base else manifest.excluded
        raise nothing_usable(context.request.found.paths, skipped, excluded)


# Appending


def _first_number(context: Context, base: Manifest | None) -> int:
    return context.folder.next_number if base else 0


def _grown(context: Context, base: Manifest, wanted: Wanted) -> Manifest:
    """Return the base with the append's recipe and notes. It is the base if nothing is new."""
    episode_names = {episode.name for episode in base.episodes}
    unreadable = [one for one in wanted.manifest.unreadable if one.name not in episode_names]
    excluded = [one for one in wanted.manifest.excluded if one.name not in episode_names]
    skipped_names = {one.name for one in base.skipped}
    has_news = len(excluded) > len(base.excluded) or any(
        one.name not in skipped_names for one in unreadable
    )
    if not wanted.episodes and not has_news:
        return base

    # What is said of a recording now replaces what was said of it before.
    judged_names = {episode.name for episode in wanted.episodes}
    judged_names |= {one.name for one in unreadable + excluded}
    recipe = wanted.manifest.recipe
    append = Append.between(base.recipe, recipe, first_shard=_first_number(context, base))
    return replace(
        base,
        recipe=recipe,
        unreadable=[one for one in base.unreadable if one.name not in judged_names] + unreadable,
        excluded=excluded,
        appends=[*base.appends, append],
    )


# Jobs


def _job(context: Context, manifest: Manifest) -> ShardJob:
    """Return a job for this dataset that has no file and no episodes yet."""
    return ShardJob(
        claim=context.claim,
        file="",
        episodes=[],
        recipe=manifest.recipe,
        macro_reward=context.options.macro_reward,
        compression=manifest.compression,
        quality=manifest.quality,
        extras=manifest.extras,
        shard_size=context.options.shard_size or manifest.shard_size,
        accept_unchecked=context.options.accept_unchecked,
    )


def _planned(episodes: list[Surveyed], digests: Digests) -> list[PlannedEpisode]:
    return [
        PlannedEpisode(surveyed=one, recording=one.recording, signature=digests.signature(one.recording))
        for one in episodes
    ]


def _new_jobs(
    context: Context,
    digests: Digests,
    manifest: Manifest,
    episodes: list[Surveyed],
    *,
    first: int,
    usable: list[Staged],
) -> list[ShardJob]:
    job = _job(context, manifest)
    sharding = Sharding(DatasetSpec(manifest.recipe), manifest.extras, manifest.codec)
    finished = [staged.names for staged in usable]
    return [
        replace(job, file=shard_name(number), episodes=_planned(shard, digests))
        for number, shard in enumerate(sharding.divide(episodes, job.shard_size, finished), first)
    ]


def _check_may_write(
    context: Context, manifest: Manifest, jobs: list[ShardJob], *, base: Manifest | None
) -> None:
    options = context.options
    folder = context.folder
    for job in jobs:
        if folder.manifest and job.file in folder.strays and not folder.strays[job.file]:
            folder.refuse_foreign(job.file)
    if not base and not options.overwrite:
        check_strays(folder, jobs)
    if options.compression is None and options.quality is None:
        refuse_second_loss(
            [episode.surveyed for job in jobs for episode in job.episodes],
            DatasetSpec(manifest.recipe),
            compression=manifest.compression,
            quality=manifest.quality,
        )


# Shards that an interrupted run has finished


def _usable_staged(
    context: Context,
    digests: Digests,
    manifest: Manifest,
    new: list[Surveyed],
    *,
    repairs: list[ShardJob],
) -> list[Staged]:
    """Return the staged shards that are whole, and made as wanted from unchanged recordings."""
    all_settings = [job.settings for job in [_job(context, manifest), *repairs]]
    episodes = new + [episode.surveyed for job in repairs for episode in job.episodes]
    recordings = {episode.name: episode.recording for episode in episodes}
    candidates = [
        staged
        for staged in context.folder.staged
        if staged.settings in all_settings and all(name in recordings for name in staged.names)
    ]
    digests.take_videos(recordings[name] for staged in candidates for name in staged.names)
    unchanged = [one for one in candidates if not changed_source(one.record, recordings, digests)]
    check = partial(is_intact, context.folder.path)
    verdicts = context.run_all(check, [one.record for one in unchanged], label="checking shards")
    return [staged for staged, is_whole in zip(unchanged, verdicts, strict=True) if is_whole]




def _less_staged(jobs: list[ShardJob], usable: list[Staged]) -> tuple[list[Staged], list[ShardJob]]:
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


# Repair


def _repair_jobs(
    context: Context,
    digests: Digests,
    base: Manifest,
    known: dict[str, Recording],
    *,
    hash_all: bool,
) -> list[ShardJob]:
    """Return a job for each damaged shard, or refuse if the sources lack its recordings."""
    jobs = []
    damaged = _damaged_shards(context, base.shards, hash_all=hash_all)
    lacking = [one.name for shard in damaged for one in shard.episodes if one.name not in known]
    if lacking:
        folder = context.folder.path
        raise DatasetError(
            f"{folder} has {counted(len(damaged), 'damaged shard')} "
            f"({listing(shard.file for shard in damaged)}); to repair that, run `demoprep convert "
            f"SOURCE... {folder} --append` with sources that hold {listing(lacking)}"
        )
    for shard in damaged:
        recipe = base.recipe_of(shard)
        recordings = {episode.name: known[episode.name] for episode in shard.episodes}
        # The dataset has these episodes, so any guess in them has been accepted.
        surveyed = survey_recordings(context, recordings, recipe, accept_unchecked=True)
        if surveyed.skipped:
            raise _cannot_repair(shard, surveyed.skipped[0].name, "can no longer be read")
        check_shaping(surveyed.chosen, recipe)
        job = replace(
            _job(context, base),
            file=shard.file,
            episodes=_planned(surveyed.chosen, digests),
            recipe=recipe,
            accept_unchecked=True,
            repaired_id=shard.id,
        )
        jobs.append(job)
    return jobs


def _damaged_shards(
    context: Context, shards: list[ShardRecord], *, hash_all: bool
) -> list[ShardRecord]:
    """Return the shards that are not as the manifest says.

    Hashing a large dataset takes far longer than adding to it. So without `hash_all`, a shard is
    hashed only if it does not open, or has been written to since the manifest was.
    """
    folder = context.folder.path
    suspects = shards
    if not hash_all:
        manifest_time = (folder / MANIFEST).stat().st_mtime_ns
        suspects = [shard for shard in shards if not _is_untouched(folder, shard, manifest_time)]
    verdicts = context.run_all(partial(is_intact, folder), suspects, label="checking shards")
    return [shard for shard, is_whole in zip(suspects, verdicts, strict=True) if not is_whole]


def _is_untouched(folder: Path, shard: ShardRecord, since_nanoseconds: int) -> bool:
    try:
        with open_shard(folder, shard) as file:
            return Path(str(file.name)).stat().st_mtime_ns < since_nanoseconds
    except DatasetError:
        return False


def _as_repair(record: ShardRecord, old: ShardRecord) -> ShardRecord:
    """Return a repaired shard's record, or refuse it unless it holds what the old one held."""
    new_episodes = {episode.name: episode for episode in record.episodes}
    episodes = []
    for before in old.episodes:
        now = new_episodes.get(before.name)
        if not now or (now.steps, now.transitions) != (before.steps, before.transitions):
            raise _cannot_repair(old, before.name, "gives other rows now")
        if now.lossy != before.lossy:
            raise _cannot_repair(old, before.name, "has other frames in these sources, lossy or not")
        episodes.append(replace(now, append=before.append))
    if record.counts != old.counts:
        raise _cannot_repair(old, "its recordings", "give other rows now")
    return replace(
        record,
        episodes=episodes,
        skipped=old.skipped,
        skipped_sources=old.skipped_sources,
        video_digests=old.video_digests,
    )


def _cannot_repair(shard: ShardRecord, name: str, cause: str) -> DatasetError:
    return DatasetError(
        f"{shard.file} cannot be repaired, because {name} {cause}; restore the shard, give the "
        "recordings that it was made from, or convert everything again with --overwrite"
    )
