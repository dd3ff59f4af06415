"""Carrying out a plan. This is the only code that changes a dataset's folder.

    stage    Each job writes its shard into the work folder, and a record beside it.
    commit   One rename replaces the manifest. From here on the folder is the new dataset.
    settle   The shards move to their names, and the old ones go.

A reader looks for a shard in the work folder first. So a crash between any two steps leaves the
old dataset or the new one, and the same command goes on from there.
"""

import os
from collections.abc import Iterable
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from demoprep.errors import DatasetError, listing
from demoprep.pipeline.context import Context
from demoprep.pipeline.output.folder import Folder, Staged
from demoprep.pipeline.output.lock import Claim
from demoprep.pipeline.output.stored_rewards import check_stored_rewards
from demoprep.pipeline.output.waiting import release
from demoprep.pipeline.plan.jobs import ShardJob
from demoprep.pipeline.plan.keeping import check_strays_are_rewritten
from demoprep.pipeline.plan.plan import Plan, completed
from demoprep.pipeline.plan.repair import damaged_among
from demoprep.pipeline.skipping import report_shard
from demoprep.pipeline.write.frame_bar import FrameBar, ProgressFile
from demoprep.pipeline.write.shard import write_shard
from demoprep.store import files
from demoprep.store.files import MANIFEST, STAMPS, staged_path
from demoprep.store.json_file import table_text
from demoprep.store.manifest import Manifest, ShardRecord


def apply(context: Context, plan: Plan) -> Manifest:
    """Write what the plan lacks, make it the folder's dataset, and return its manifest."""
    folder = context.folder
    work = context.claim.work
    if plan.jobs:
        _check_held(context.claim)
        _discard(folder.leftovers(kept=plan.staged))
        work.mkdir(exist_ok=True)
    written = _stage(context, plan)
    try:
        manifest = completed(context, plan, written)
        moving = [one for one in manifest.shards if staged_path(folder.path, one.xxh128).exists()]
        # A function with state may have seemed pure in each worker, or in an interrupted run.
        new_part = replace(manifest, records=moving)
        check_stored_rewards(context.options.macro_reward, folder.path, new_part)
    except Exception:
        if plan.jobs and context.claim.is_held:  # The same command would end in the same error.
            _discard(folder.leftovers(kept=[]))
        raise

    has_changed = manifest != plan.base
    if not plan.base and not context.options.overwrite:
        check_strays_are_rewritten(folder, manifest.shards)
    _check_held(context.claim)
    _check_none_is_lost(context, plan, manifest, moving)
    _check_replaceable(folder.path, [*plan.drop, *(shard.file for shard in moving)])
    if moving:
        files.flush_folder(work)
    if has_changed:
        _check_replaceable(folder.path, [MANIFEST])
        manifest.write(folder.path)

    _settle(folder.path, moving, drop=set(plan.drop) - {shard.file for shard in manifest.shards})
    if context.options.overwrite:
        _discard([folder.path / STAMPS])
    elif has_changed:
        context.digests.remember(folder.path, most_others=len(manifest.episodes))
    if has_changed or moving:
        _discard(work.glob("*"))
    return manifest


def tidy(claim: Claim, folder: Folder) -> None:
    """Remove from the work folder what no later run can use, however this one has ended."""
    if not claim.is_held:
        return
    _discard(claim.work.glob("*.tmp"))
    for staged in folder.staged:
        record_path, *shard_paths = staged.paths(folder.path)
        if not all(path.exists() for path in shard_paths):  # It has moved to its name.
            _discard([record_path])
    with suppress(OSError):
        claim.work.rmdir()


def _stage(context: Context, plan: Plan) -> list[ShardRecord]:
    """Run the jobs. Only the holder of the lock stages a result, so a stray worker never can."""
    folder = context.folder.path
    work = context.claim.work
    # The largest go first, so that no core is left alone with a long one at the end.
    jobs = sorted(plan.jobs, key=lambda job: job.observations, reverse=True)
    by_file = {job.file: job for job in jobs}
    done = sum(episode.steps + 1 for one in plan.staged for episode in one.record.episodes)
    frames = {job.file: job.observations for job in jobs}
    bar = FrameBar(work, frames, done=done, shown=context.options.progress)

    # A job in this thread moves the bar itself. Any other writes a file, which the bar polls.
    write = _write_afar if context.workers.submit else partial(write_shard, report_frames=bar.show)
    results = context.workers.as_finished(write, jobs, meanwhile=bar.poll)
    records = []
    with closing(bar), closing(results):
        for record, temporary in results:
            job = by_file[record.file]
            if not job.repaired_id:
                report_shard(context, record)
            if record.episodes:
                files.flush_file(temporary)
                os.replace(temporary, staged_path(folder, record.xxh128))
            # The record is not flushed, because losing it costs only its job.
            staged = Staged(record, job.settings)
            staged.record_path(folder).write_bytes(table_text(staged.to_table()).encode())
            records.append(record)
            release(episode.recording for episode in job.episodes)
            bar.finish_shard(record.file)
    return records


def _write_afar(job: ShardJob) -> tuple[ShardRecord, Path]:
    return write_shard(job, ProgressFile(job.claim, job.file).report)


def _check_held(claim: Claim) -> None:
    if not claim.is_held:
        raise DatasetError(
            f"another conversion has taken {claim.folder}, as it can on a file system without "
            "locks; let that one finish, and run the same command again"
        )


def _check_none_is_lost(
    context: Context, plan: Plan, manifest: Manifest, moving: list[ShardRecord]
) -> None:
    """A new shard is in the work folder, unless an interrupted commit has given it its name."""
    names = {job.file for job in plan.jobs} | {staged.record.file for staged in plan.staged}
    names -= {shard.file for shard in moving}
    if lost := damaged_among(context, [one for one in manifest.shards if one.file in names]):
        raise DatasetError(
            f"something has removed the new {listing(shard.file for shard in lost)} from "
            f"{context.claim.work}, so nothing was changed; run the same command again"
        )


def _check_replaceable(folder: Path, names: list[str]) -> None:
    """Windows refuses to rename a file that is open or mapped, even to its own name."""
    for name in names:
        path = folder / name
        try:
            os.replace(path, path)
        except FileNotFoundError:
            pass
        except PermissionError as error:
            raise DatasetError(
                f"{path} cannot be replaced ({error.strerror}), so nothing was changed; it is in "
                "use or protected: close every Dataset and program that has it open, and run the "
                "same command again"
            ) from error


def _settle(folder: Path, moving: list[ShardRecord], *, drop: set[str]) -> None:
    for shard in moving:
        os.replace(staged_path(folder, shard.xxh128), folder / shard.file)
    _discard(folder / file for file in sorted(drop))
    if moving:
        files.flush_folder(folder)


def _discard(paths: Iterable[Path]) -> None:
    """Remove files that nothing depends on. If another program holds one, a later run does."""
    for path in list(paths):
        with suppress(OSError):
            path.unlink()
