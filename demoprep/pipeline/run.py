"""One run of a conversion: lock the folder, make the plan, and apply it or forecast it."""

import errno
import logging
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

from demoprep.errors import DatasetError
from demoprep.pipeline.apply import apply, tidy
from demoprep.pipeline.buttons import warn_of_buttons
from demoprep.pipeline.context import Context
from demoprep.pipeline.folder import Folder
from demoprep.pipeline.forecast import forecast
from demoprep.pipeline.lock import Claim, claimed
from demoprep.pipeline.outcome import Outcome, outcome_of
from demoprep.pipeline.plan import Plan, make_plan
from demoprep.pipeline.request import Request
from demoprep.pipeline.skipping import log_skipped, nothing_usable, report_shard
from demoprep.pipeline.space import Space, check_space, forecast_space, refusal
from demoprep.pipeline.waiting import remove_waiting_folder
from demoprep.pipeline.workers import start_workers
from demoprep.store.files import LOCK, MANIFEST
from demoprep.store.manifest import Manifest

log = logging.getLogger("demoprep")


@dataclass(frozen=True, kw_only=True)
class DryOutcome:
    """What a run would end in.

    Attributes:
        outcome: The forecast dataset, and how the run would come to it.
        space: What it needs of the disk, and what the disk has.
        refusal: The error that the run would raise for lack of space, if it would.
    """

    outcome: Outcome
    space: Space
    refusal: DatasetError | None


def run(request: Request, *, jobs: int, executor: Executor | None) -> Outcome:
    """Carry out the request with `jobs` workers, or on the executor if there is one."""
    _check_found(request)
    with _running(request, jobs=jobs, executor=executor) as context:
        plan = make_plan(context)
        check_space(context, plan)
        return _finished(context, plan, apply(context, plan))


def dry_run(request: Request, *, jobs: int, executor: Executor | None) -> DryOutcome:
    """Say what `run` would give, with its warnings and refusals. No file or folder is touched."""
    _check_found(request)
    with _only_reading(request, jobs=jobs, executor=executor) as context:
        plan = make_plan(context)
        expected = forecast(context, plan)
        for record in expected.new_records:
            report_shard(request, record)
        outcome = _finished(context, plan, expected.manifest)
        space = forecast_space(context, plan, expected)
        error = None if space.is_enough else refusal(context, plan, expected, space)
        return DryOutcome(outcome=outcome, space=space, refusal=error)


def _check_found(request: Request) -> None:
    found = request.found
    grows_dataset = request.options.append and (request.folder / MANIFEST).exists()
    # A generator may have nothing new. A path without recordings is more likely a mistake.
    has_nothing_new = grows_dataset and not found.paths and not found.skipped
    if not found.recordings and not has_nothing_new:
        log_skipped(found.skipped)
        raise nothing_usable(found.paths, skipped=found.skipped, excluded=[])


def _finished(context: Context, plan: Plan, manifest: Manifest) -> Outcome:
    outcome = outcome_of(context, plan, manifest)
    if outcome.appended is None or outcome.appended.episodes:
        if not any(episode.transitions for episode in manifest.episodes):
            log.warning("warning: no step matches any rule, so the dataset has no transition")
        warn_of_buttons(manifest)
    return outcome


@contextmanager
def _running(request: Request, *, jobs: int, executor: Executor | None) -> Iterator[Context]:
    """Lock the folder and start the workers. Afterwards undo both, whatever has happened."""
    with _explaining_os_errors(request.folder), _claimed(request) as claim:
        folder = Folder(request.folder, overwrite=request.options.overwrite)
        try:
            with start_workers(
                jobs=_useful_jobs(request, jobs),
                executor=executor,
                threads=request.needs_threads,
                check=claim.check,
                progress=request.options.progress,
            ) as workers:
                yield Context(request=request, claim=claim, folder=folder, workers=workers)
        finally:
            tidy(claim, folder)
            remove_waiting_folder(request.folder)


def _useful_jobs(request: Request, jobs: int) -> int:
    """More jobs than recordings would idle. An append of no recordings still checks the shards."""
    return min(jobs, max(len(request.found.recordings), 1))


def _claimed(request: Request) -> AbstractContextManager[Claim]:
    """Lock the folder, unless it was locked to let trajectories wait in it."""
    sources = tuple(request.found.paths)
    if request.claim is None:
        return claimed(request.folder, sources=sources)
    return nullcontext(replace(request.claim, sources=sources))


@contextmanager
def _only_reading(request: Request, *, jobs: int, executor: Executor | None) -> Iterator[Context]:
    """Start the workers, and neither make the folder nor lock it."""
    with _explaining_os_errors(request.folder):
        folder = Folder(request.folder, overwrite=request.options.overwrite)
        folder.check_writable()
    if (folder.path / LOCK).exists():
        # Only taking the lock would tell a running conversion from one that was killed.
        log.warning(
            "warning: a conversion is running in %s, or was killed there; while one runs, "
            "another is refused",
            folder.path,
        )
    # Only a shard job uses the claim, and a dry run starts none.
    claim = Claim(folder=folder.path, token="", sources=tuple(request.found.paths))
    with start_workers(
        jobs=_useful_jobs(request, jobs),
        executor=executor,
        threads=request.needs_threads,
        progress=request.options.progress,
    ) as workers:
        yield Context(request=request, claim=claim, folder=folder, workers=workers)


@contextmanager
def _explaining_os_errors(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            cause = "the disk is full"
            fix = "make room"
        else:
            cause = error.strerror or str(error)
            fix = "mend that"
        raise DatasetError(
            f"cannot write to {folder}: {cause}; finished shards are kept, so {fix} and "
            "run the same command again"
        ) from error
