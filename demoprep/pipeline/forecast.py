"""The manifest that a plan would end in, worked out without writing.

Each episode is shaped as its job would shape it, so the counts and the size of the small columns
are the real ones. Only a sample of the video is decoded. So a video that is broken or cut short is
counted as if it were whole.
"""

from dataclasses import dataclass, replace

from demoprep.errors import TrajectoryError
from demoprep.pipeline.context import Context
from demoprep.pipeline.counts import Counts
from demoprep.pipeline.episode_statistics import episode_record
from demoprep.pipeline.frame_sample import Storage, bytes_per_frame
from demoprep.pipeline.plan import Plan, completed
from demoprep.pipeline.shard_job import ShardJob
from demoprep.pipeline.unwritten import bytes_without_frames
from demoprep.shaping.shaper import Shaper
from demoprep.shaping.spec import DatasetSpec
from demoprep.sources.recording import Recording
from demoprep.store.codecs import LOSSY_CODECS
from demoprep.store.manifest import Manifest, ShardRecord, Skipped


@dataclass(frozen=True, kw_only=True)
class Forecast:
    """What the plan would give. A record of a new shard has no hash, id or offsets.

    Attributes:
        manifest: The whole dataset, with the shards that are kept.
        new_records: The records of the shards that would be written.
        column_bytes: The part of those shards' size that is not frames.
    """

    manifest: Manifest
    new_records: list[ShardRecord]
    column_bytes: int


def forecast(context: Context, plan: Plan) -> Forecast:
    """Count and measure the shards that the plan would write."""
    recordings = recordings_of(plan.jobs)
    without_frames = context.run_all(record_without_frames, plan.jobs, label="counting")
    frame_bytes = _frame_bytes(context, plan.manifest, recordings, records=without_frames)
    new_records = [
        _with_frames(
            record, frame_bytes, compression=plan.manifest.compression, recordings=recordings
        )
        for record in without_frames
    ]
    # A repair gives what the old record says, and only decoding would show a short video.
    repairs = {job.file for job in plan.jobs if job.repaired_id}
    added = [record for record in new_records if record.file not in repairs]
    return Forecast(
        manifest=completed(context, plan, added),
        new_records=new_records,
        column_bytes=sum(record.size for record in without_frames),
    )


def recordings_of(jobs: list[ShardJob]) -> dict[str, Recording]:
    return {episode.name: episode.recording for job in jobs for episode in job.episodes}


def record_without_frames(job: ShardJob) -> ShardRecord:
    """Return the shard's record, whose size leaves the frames out. This runs in a worker."""
    recipe = job.recipe
    shaper = Shaper(recipe, job.macro_reward)
    episodes = {}
    records = []
    skipped = []
    counts = Counts()
    for planned in job.episodes:
        name = planned.name
        try:
            trajectory = planned.surveyed.load()
            episode = shaper.episode(trajectory, job.extras)
        except TrajectoryError as error:
            skipped.append(Skipped(name, str(error)))
            continue
        episodes[name] = episode
        counts.add(episode)
        record = episode_record(
            name=name,
            task=planned.recording.origin.task,
            trajectory=trajectory,
            episode=episode,
            frame=planned.surveyed.schema.frame,
            episodes=recipe.episodes,
            warnings=planned.surveyed.warnings,
        )
        records.append(record)
    return ShardRecord(
        file=job.file,
        episodes=records,
        size=bytes_without_frames(recipe, episodes) if episodes else 0,
        counts=counts.to_table(),
        skipped=skipped,
    )


def observation_count(record: ShardRecord) -> int:
    return sum(episode.steps + 1 for episode in record.episodes)


def _frame_bytes(
    context: Context,
    manifest: Manifest,
    recordings: dict[str, Recording],
    *,
    records: list[ShardRecord],
) -> float:
    """Return the mean size of a stored frame in these shards, or 0 if they have none."""
    frame = DatasetSpec(manifest.recipe).frame
    episodes = [episode for record in records for episode in record.episodes]
    if not frame or not episodes:
        return 0
    [frame_bytes] = bytes_per_frame(
        context,
        [Storage(images=manifest.recipe.images, frame=frame, codec=manifest.codec)],
        recordings=recordings,
        episodes=episodes,
        frame_skip=manifest.recipe.frame_skip,
    )
    return frame_bytes


def _with_frames(
    record: ShardRecord, frame_bytes: float, *, compression: str, recordings: dict[str, Recording]
) -> ShardRecord:
    """Add the frames to the record's size, and mark the episodes in which they would be lossy."""
    if not frame_bytes:
        return record
    episodes = []
    for episode in record.episodes:
        was_lossy = recordings[episode.name].is_lossy
        episodes.append(replace(episode, lossy=was_lossy or compression in LOSSY_CODECS))
    size = record.size + round(observation_count(record) * frame_bytes)
    return replace(record, episodes=episodes, size=size)
