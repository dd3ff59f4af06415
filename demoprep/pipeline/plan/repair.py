"""Finding the damaged shards of a dataset, and writing them again with the rows that they had.

A repaired shard is in the newest format. It keeps its id, so that saved positions stay valid.
"""

from dataclasses import replace
from functools import partial
from pathlib import Path

from demoprep.base.wording import counted
from demoprep.errors import DatasetError, listing
from demoprep.pipeline.context import Context
from demoprep.pipeline.plan.jobs import ShardJob, make_job
from demoprep.pipeline.wanted.wanted import survey_recordings
from demoprep.sources.recording import Recording
from demoprep.store.codecs import LOSSY_CODECS
from demoprep.store.files import MANIFEST
from demoprep.store.manifest import Manifest, ShardRecord, shard_label
from demoprep.store.shard_file import open_shard
from demoprep.store.verify import check_bytes, vouches_for_itself


def repair_jobs(
    context: Context,
    base: Manifest,
    known: dict[str, Recording],
    *,
    hash_all: bool,
) -> list[ShardJob]:
    """Return a job for each damaged shard, or refuse if the sources lack its recordings.

    Hashing a large dataset takes far longer than adding to it. So without `hash_all`, a shard is
    hashed only if it does not open, or has been written to since the manifest was.
    """
    folder = context.folder.path
    suspects = [shard for shard in base.shards if hash_all or not _is_untouched(folder, shard)]
    damaged = damaged_among(context, suspects)
    lacking = [one.name for shard in damaged for one in shard.episodes if one.name not in known]
    if lacking:
        raise DatasetError(
            f"{folder} has {counted(len(damaged), 'damaged shard')} "
            f"({listing(shard.file for shard in damaged)}); to repair that, run `demoprep convert "
            f"SOURCE... {folder} --append` with sources that hold {listing(lacking)}"
        )
    jobs = []
    for shard in damaged:
        _check_is_not_anothers(folder / shard.file, shard)
        recipe = base.recipe_of(shard)
        # The dataset has these episodes, so any guess in them has been accepted.
        recordings = {episode.name: known[episode.name].accepted() for episode in shard.episodes}
        surveyed = survey_recordings(context, recordings, recipe)
        if surveyed.skipped:
            raise _cannot_repair(shard, surveyed.skipped[0].name, "can no longer be read")
        for episode in surveyed.chosen:
            episode.check_shaping(recipe)
        job = make_job(context, base, file=shard.file, episodes=surveyed.chosen)
        jobs.append(replace(job, recipe=recipe, repaired_id=shard.id))
    return jobs


def _check_is_not_anothers(path: Path, shard: ShardRecord) -> None:
    """The manifest may be older than an overwrite, whose shards a repair must not replace."""
    label = shard_label(path)
    if label and label.id != shard.id and vouches_for_itself(path, label.id):
        raise DatasetError(
            f"{path} is a whole shard of another dataset; restore that dataset's manifest, or move "
            "the file away to have this one repaired"
        )


def damaged_among(context: Context, records: list[ShardRecord]) -> list[ShardRecord]:
    """Return the shards whose files lack the hash in their records."""
    shards = [record for record in records if record.episodes]  # Only these have a file.
    check = partial(_is_intact, context.folder.path)
    verdicts = context.workers.map(check, shards, label="checking shards")
    return [shard for shard, is_whole in zip(shards, verdicts, strict=True) if not is_whole]


def _is_intact(folder: Path, shard: ShardRecord) -> bool:
    try:
        check_bytes(folder, shard)
    except DatasetError:
        return False
    return True


def _is_untouched(folder: Path, shard: ShardRecord) -> bool:
    try:
        with open_shard(folder, shard) as file:
            return Path(str(file.name)).stat().st_mtime_ns < (folder / MANIFEST).stat().st_mtime_ns
    except DatasetError:
        return False


def as_repair(record: ShardRecord, old: ShardRecord, *, compression: str) -> ShardRecord:
    """Return a repaired shard's record, or refuse it unless it holds what the old one held."""
    is_exact = compression not in LOSSY_CODECS
    new_episodes = {episode.name: episode for episode in record.episodes}
    episodes = []
    for before in old.episodes:
        now = new_episodes.get(before.name)
        if not now or (now.steps, now.transitions) != (before.steps, before.transitions):
            raise _cannot_repair(old, before.name, "gives other rows now")
        # Frames that were lossy already are the old ones only if they come from the same place.
        is_same_video = record.video_digests[now.name] == old.video_digests[now.name]
        if now.lossy != before.lossy or (now.lossy and is_exact and not is_same_video):
            raise _cannot_repair(old, before.name, "has other frames in these sources")
        episodes.append(
            now.replace(
                source=before.source, append=before.append, ties=before.ties, seat=before.seat
            )
        )
    if record.counts != old.counts:
        raise _cannot_repair(old, "its recordings", "give other rows now")
    return record.replace(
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
