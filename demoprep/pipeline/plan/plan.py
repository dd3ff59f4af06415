"""The plan of a run: what is wanted, less what is on disk. Nothing here writes.

    command                       the dataset on disk                    shards to write
    convert into an empty folder                                         all
    the same command again        stays, if it is what is wanted         the damaged ones
    --append                      stays                                  those, and the new ones
    --overwrite                   goes, once the new one is whole        all

In every case, a shard that an interrupted run has finished is not written again.
"""

from dataclasses import dataclass, replace

from demoprep.pipeline.context import Context
from demoprep.pipeline.output.folder import Staged
from demoprep.pipeline.output.stored_rewards import check_stored_rewards
from demoprep.pipeline.plan.jobs import ShardJob, new_jobs, refuse_second_loss
from demoprep.pipeline.plan.keeping import as_rerun, check_staged, check_strays, staged_results
from demoprep.pipeline.plan.repair import as_repair, repair_jobs
from demoprep.pipeline.plan.seating import check_sides, with_seats
from demoprep.pipeline.skipping import nothing_usable, report_shard, report_skipped
from demoprep.pipeline.wanted.wanted import Wanted, find_wanted
from demoprep.store.files import shard_number
from demoprep.store.manifest import Manifest, ShardRecord


@dataclass(frozen=True, kw_only=True)
class Plan:
    """All that `apply` needs, and all that a dry run forecasts from.

    Attributes:
        wanted: What the command asked for.
        base: The dataset on disk, if it stays.
        jobs: The shards to write.
        staged: The shards that an interrupted run has finished, under their new names.
        drop: The old shards that go once the manifest is replaced.
    """

    wanted: Wanted
    base: Manifest | None
    jobs: list[ShardJob]
    staged: list[Staged]
    drop: list[str]

    @property
    def manifest(self) -> Manifest:
        """The new dataset, with the base's records and no others yet."""
        return self.wanted.manifest

    @property
    def repaired(self) -> list[str]:
        """The files of the base's shards that are written again."""
        return [job.file for job in self.jobs if job.repaired_id]


def make_plan(context: Context) -> Plan:
    """Plan the run, with every refusal and warning that is known before a video is decoded."""
    options = context.options
    folder = context.folder
    folder.check_is_ours_or_empty(overwrite=options.overwrite)
    base = None if options.overwrite else folder.manifest
    wanted = find_wanted(context)
    kept_records = []
    if base and not options.append:
        wanted = as_rerun(context, base, wanted)
        kept_records = base.records
    if wanted.episodes:
        check_sides(context, wanted)

    jobs = new_jobs(context, wanted, first=folder.next_number if base else 0)
    if base:
        check_stored_rewards(options.macro_reward, folder.path, base)
        jobs = repair_jobs(context, base, wanted.sorted.known, hash_all=not jobs) + jobs
    elif not options.overwrite:
        check_strays(folder, jobs)
        check_staged(context, jobs)
    folder.check_none_is_foreign(job.file for job in jobs)
    if options.compression is None and options.quality is None:
        refuse_second_loss(jobs)
    staged = staged_results(context, jobs)

    # A run that takes up earlier work says what an unbroken run would have said.
    report_skipped(context, wanted.skipped)
    for record in kept_records + [one.record for one in staged]:
        report_shard(context, record)
    staged_files = {one.record.file for one in staged}
    return Plan(
        wanted=wanted,
        base=base,
        jobs=[job for job in jobs if job.file not in staged_files],
        staged=staged,
        drop=folder.own_shards() if options.overwrite else [],
    )


def completed(context: Context, plan: Plan, written: list[ShardRecord]) -> Manifest:
    """Return the new dataset, given the records of the plan's jobs."""
    before = plan.manifest
    records = {record.file: record for record in before.records}
    append_number = max((episode.append + 1 for episode in before.episodes), default=0)
    for record in [staged.record for staged in plan.staged] + written:
        if record.file in records:
            record = as_repair(record, records[record.file], compression=before.compression)
        elif append_number:
            episodes = [episode.replace(append=append_number) for episode in record.episodes]
            record = record.replace(episodes=episodes)
        records[record.file] = record
    manifest = replace(
        before, records=[records[file] for file in sorted(records, key=shard_number)]
    )

    has_grown = len(manifest.episodes) > len(before.episodes)
    new_records = manifest.records[len(before.records) :]
    skipped = plan.wanted.skipped + [one for record in new_records for one in record.skipped]
    # It is no failure that the dataset has the recordings, or that an append's filters drop them.
    if skipped and not has_grown and not plan.wanted.sorted.known:
        raise nothing_usable(context.found.paths, skipped, [] if plan.base else manifest.excluded)
    if has_grown or (context.options.append and context.options.resplit):
        return with_seats(context, manifest)
    return manifest
