"""One run of a conversion: lock the folder, make the plan, and apply it or forecast it.

The command and `demoprep.convert` both enter `started`, and then call `run`.
"""

import errno
import logging
import os
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from demoprep.base.paths import output_path
from demoprep.errors import DatasetError, UsageError
from demoprep.pipeline.context import Context
from demoprep.pipeline.forecast.forecast import Forecast, forecast
from demoprep.pipeline.forecast.space import check_space, refusal
from demoprep.pipeline.minecraft.buttons import warn_of_buttons
from demoprep.pipeline.output.folder import Folder
from demoprep.pipeline.output.lock import Claim, claimed
from demoprep.pipeline.output.waiting import waiting_folder
from demoprep.pipeline.plan.plan import Plan, make_plan
from demoprep.pipeline.settings import Options, check_agreement
from demoprep.pipeline.skipping import report_shard
from demoprep.pipeline.workers.workers import start_workers
from demoprep.pipeline.write.apply import apply, tidy
from demoprep.sources.find import FoundSources, Sources, find
from demoprep.store.files import LOCK
from demoprep.store.manifest import EpisodeRecord, Manifest, is_ours

log = logging.getLogger("demoprep")


@dataclass(frozen=True)
class Outcome:
    """What a run has ended in, or what a dry run says that it would.

    Attributes:
        plan: How it came to the dataset.
        manifest: The dataset.
        space: In a dry run, what the plan needs of the disk, and what the disk has.
        refusal: In a dry run, the error that the lack of space would raise.
    """

    plan: Plan
    manifest: Manifest
    space: Forecast | None = None
    refusal: DatasetError | None = None

    @property
    def added(self) -> list[EpisodeRecord]:
        """The episodes that the folder did not have, or had in a dataset that is replaced."""
        return self.manifest.episodes[len(self.plan.manifest.episodes) :]

    @property
    def is_unchanged(self) -> bool:
        return self.manifest == self.plan.base and not self.plan.jobs


@contextmanager
def started(
    sources: Sources,
    out: str | os.PathLike[str],
    options: Options,
    *,
    jobs: int,
    executor: Executor | None,
) -> Iterator[Context]:
    """Lock the folder, find the sources and start the workers. Afterwards undo all of that."""
    path = _output_folder(out)
    with ExitStack() as stack:
        with _explaining_os_errors(path):
            claim = Claim(path) if options.dry_run else stack.enter_context(claimed(path))
            folder = Folder(path, overwrite=options.overwrite)
            waiting = None
            if options.dry_run:
                _check_would_start(folder)
            else:
                stack.callback(tidy, claim, folder)
                waiting = stack.enter_context(waiting_folder(path))
        # A generator may work for hours, so what can be refused without it is refused first.
        if options.append and folder.manifest:
            check_agreement(folder.manifest, options, folder=path)

        found = _found(find(sources, waiting), path, options)
        claim = replace(claim, sources=tuple(found.paths))
        recordings = found.recordings.values()
        pool = start_workers(
            min(jobs, max(len(recordings), 1)),  # More jobs than recordings would idle.
            executor,
            threads=any(recording.holds_frames for recording in recordings),
            check=claim.check,
            progress=options.progress,
        )
        with _explaining_os_errors(path), pool as workers:
            yield Context(found=found, options=options, folder=folder, claim=claim, workers=workers)


def run(context: Context) -> Outcome:
    """Make the dataset. A dry run gives the same warnings and refusals, and touches no file."""
    plan = make_plan(context)
    if context.options.dry_run:
        outcome = _foretold(context, plan)
    else:
        check_space(context, plan)
        outcome = Outcome(plan, apply(context, plan))

    if outcome.added or not context.options.append:
        _warn_of_no_transition(outcome.manifest.episodes)
        warn_of_buttons(outcome.manifest)
    return outcome


def _warn_of_no_transition(episodes: list[EpisodeRecord]) -> None:
    if any(episode.transitions for episode in episodes):
        return
    cause = "no step matches any rule"
    if any(episode.steps == 1 and not episode.has_closing for episode in episodes):
        cause = "a truncated episode of one step has no next observation"
    log.warning("warning: %s, so the dataset has no transition", cause)


def _foretold(context: Context, plan: Plan) -> Outcome:
    expected = forecast(context, plan)
    for record in expected.counted:
        report_shard(context, record)
    return Outcome(plan, expected.manifest, expected, refusal(context, plan, expected))


def _output_folder(out: str | os.PathLike[str]) -> Path:
    if not os.fspath(out):
        raise UsageError("OUT is empty; name the folder for the dataset")
    folder = output_path(out).absolute()
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"{folder} is a file; OUT must be a folder, so choose another name")
    return folder


def _check_would_start(folder: Folder) -> None:
    """Say what taking the lock would, which a dry run does not do."""
    folder.check_writable()
    if (folder.path / LOCK).exists():
        log.warning(
            "warning: a conversion is running in %s, or was killed there; while one runs, "
            "another is refused",
            folder.path,
        )


def _found(found: FoundSources, out: Path, options: Options) -> FoundSources:
    """Return the sources as the options take them, unless the output would spoil one."""
    if out.resolve() in [path.resolve() for path in [*found.paths, *found.datasets]]:
        message = f"{out} is also a source; choose another folder for the output"
        if not is_ours(out):
            raise UsageError(message)
        # A dataset can be changed from itself, because it stays whole until the new one is.
        if not (options.overwrite or options.append):
            raise UsageError(
                f"{message}, or pass --overwrite to replace the dataset with what is made from it"
            )
    if not options.accept_unchecked:
        return found
    accepted = {name: recording.accepted() for name, recording in found.recordings.items()}
    return replace(found, recordings=accepted)


@contextmanager
def _explaining_os_errors(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        cause = "the disk is full" if is_full else error.strerror or str(error)
        fix = "make room" if is_full else "mend that"
        raise DatasetError(
            f"cannot write to {folder}: {cause}; finished shards are kept, so {fix} and "
            "run the same command again"
        ) from error
