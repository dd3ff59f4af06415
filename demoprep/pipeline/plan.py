"""The plan of a run: what is wanted, less what is on disk. Nothing here writes.

    command                       the dataset on disk                    shards to write
    convert into an empty folder                                         all
    the same command again        stays, if it is what is wanted         the damaged ones
    --append                      stays                                  those, and the new ones
    --overwrite                   goes, once the new one is whole        all

In every case, a shard that an interrupted run has finished is not written again.
"""

from dataclasses import dataclass, replace

from demoprep.pipeline.compression import refuse_second_loss
from demoprep.pipeline.context import Context
from demoprep.pipeline.digests import Digests
from demoprep.pipeline.folder import Staged
from demoprep.pipeline.jobs import blank_job, planned_episodes
from demoprep.pipeline.repair import as_repair, repair_jobs
from demoprep.pipeline.rerun import check_is_wanted, check_strays
from demoprep.pipeline.resume import check_unfinished, less_staged, usable_staged
from demoprep.pipeline.seating import check_sides, with_seats
from demoprep.pipeline.shard_job import ShardJob
from demoprep.pipeline.sharding import Sharding
from demoprep.pipeline.skipping import nothing_usable, report_shard, report_skipped
from demoprep.pipeline.stored_rewards import check_stored_rewards
from demoprep.pipeline.survey import Surveyed
from demoprep.pipeline.wanted import Wanted, find_wanted
from demoprep.shaping.spec import DatasetSpec
from demoprep.store.appends import Append
from demoprep.store.files import shard_name, shard_number
from demoprep.store.manifest import Manifest, ShardRecord, Skipped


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
    if new:
        check_sides(context, wanted, base, digests)

    jobs = []
    if base:
        check_stored_rewards(options.macro_reward, folder.path, base)
        jobs = repair_jobs(context, digests, base, known, hash_all=not new)
    usable = usable_staged(context, digests, manifest, new, repairs=jobs)
    jobs += _new_jobs(
        context, digests, manifest, new, first=_first_number(context, base), usable=usable
    )
    _check_may_write(context, manifest, jobs, base=base)
    staged, jobs = less_staged(jobs, usable)
    if not base and not options.overwrite:
        check_unfinished(context, digests, kept=staged, job=blank_job(context, manifest), new=new)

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
            record = as_repair(record, old[record.file], compression=plan.manifest.compression)
        elif append_number:
            episodes = [replace(episode, append=append_number) for episode in record.episodes]
            record = replace(record, episodes=episodes)
        records[record.file] = record
    in_order = sorted(records.values(), key=lambda record: shard_number(record.file))
    manifest = replace(plan.manifest, records=in_order)
    _check_has_gained(context, plan, manifest)
    has_new_episodes = len(manifest.episodes) > len(plan.manifest.episodes)
    if has_new_episodes or (context.options.append and context.options.resplit):
        return with_seats(context, manifest, plan.base)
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
    excluded = wanted.manifest.excluded
    skipped_names = {one.name for one in base.skipped}
    has_news = _names(excluded) != _names(base.excluded) or any(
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
        declared=wanted.manifest.declared,
        unreadable=[one for one in base.unreadable if one.name not in judged_names] + unreadable,
        excluded=excluded,
        appends=[*base.appends, append],
    )


def _names(skipped: list[Skipped]) -> list[str]:
    return sorted(one.name for one in skipped)


# Jobs


def _new_jobs(
    context: Context,
    digests: Digests,
    manifest: Manifest,
    episodes: list[Surveyed],
    *,
    first: int,
    usable: list[Staged],
) -> list[ShardJob]:
    job = blank_job(context, manifest)
    sharding = Sharding(DatasetSpec(manifest.recipe), manifest.extras, manifest.codec)
    finished = [staged.names for staged in usable]
    return [
        replace(job, file=shard_name(number), episodes=planned_episodes(shard, digests))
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
