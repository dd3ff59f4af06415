"""Telling the user of skipped and faulty recordings, and failing where they are not allowed."""

import logging
from pathlib import Path

from demoprep.base.wording import counted
from demoprep.data.notices import Effect
from demoprep.errors import DemoprepError, listing
from demoprep.pipeline.context import Context
from demoprep.pipeline.minecraft.downloads import is_published_broken
from demoprep.store.files import MANIFEST
from demoprep.store.manifest import ShardRecord, Skipped, is_ours

log = logging.getLogger("demoprep")


def log_skipped(skipped: list[Skipped]) -> None:
    for trajectory in skipped:
        log.warning("skipped %s: %s", trajectory.name, trajectory.reason)


def report_skipped(context: Context, skipped: list[Skipped]) -> None:
    """Log the skipped recordings. With `strict`, one is an error."""
    log_skipped(skipped)
    for trajectory in skipped:
        if context.options.strict and not is_published_broken(trajectory.name):
            raise DemoprepError(
                f"{trajectory.name} cannot be read, and --strict allows no skipping: "
                f"{trajectory.reason}"
            )


def report_shard(context: Context, record: ShardRecord) -> None:
    """Log what was noticed in a shard's recordings. With `strict`, a loss or a guess fails."""
    for episode in record.episodes:
        for warning in episode.warnings:
            if (episode.name, warning) not in context.found.logged:
                log.warning("warning: %s: %s", episode.name, warning)
            if context.options.strict and episode.effects.get(warning, Effect.NONE) != Effect.NONE:
                raise DemoprepError(
                    f"{episode.name} is shortened or unchecked, and --strict allows neither: "
                    f"{warning}"
                )
    report_skipped(context, record.skipped)


def nothing_usable(
    paths: list[Path], skipped: list[Skipped], excluded: list[Skipped]
) -> DemoprepError:
    """Return the error for sources that leave no trajectory to convert.

    Args:
        paths: The sources that are files or folders.
        skipped: The trajectories that could not be read.
        excluded: The trajectories that the recipe's filters left out.
    """
    causes = []
    if skipped:
        causes.append(_describe_group(skipped, "could not be read"))
    if excluded:
        causes.append(_describe_group(excluded, "did not pass the filters"))
    explanation = " and ".join(causes) or _expected_sources(paths)
    where = f" in {', '.join(map(str, paths))}" if paths else ""
    return DemoprepError(f"no usable trajectory{where}; {explanation}")


def _describe_group(group: list[Skipped], what_happened: str) -> str:
    first = group[0]
    trajectories = counted(len(group), "trajectory")
    return f"{trajectories} {what_happened} (the first is {first.name}: {first.reason})"


def _expected_sources(paths: list[Path]) -> str:
    """Say what to give in place of paths that hold no recording at all."""
    if not paths:
        return "the list or generator of sources is empty"
    folders = [manifest.parent for path in paths for manifest in path.glob(f"*/{MANIFEST}")]
    if datasets := sorted(filter(is_ours, folders)):
        return f"for a dataset, give its own folder: {listing(datasets, 3)}"
    return (
        "expected folders with recording.mp4 and rendered.npz, or .mp4 files with .jsonl, "
        "or a Minari dataset, a LeRobot dataset or robot HDF5 files"
    )
