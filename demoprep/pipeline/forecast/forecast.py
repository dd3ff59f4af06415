"""The dataset that a plan would end in and the room that it needs, worked out without writing.

Each episode is shaped as its job would shape it, and the real writer runs with no file behind it.
A formula would miss HDF5's own data and the columns that are stored as links, which decide the size
where frames are small. Only a sample of the video is decoded. So a video that is broken or cut
short is counted as if it were whole.
"""

from dataclasses import dataclass

import numpy as np

from demoprep.pipeline.context import Context
from demoprep.pipeline.forecast.frame_sample import bytes_per_observation
from demoprep.pipeline.output.waiting import waiting_bytes
from demoprep.pipeline.plan.jobs import ShardJob
from demoprep.pipeline.plan.plan import Plan, completed
from demoprep.pipeline.write.episode_record import shaped_shard
from demoprep.shaping.shaper import Shaper
from demoprep.store.catalogue import ShardRecord
from demoprep.store.codecs import LOSSY_CODECS
from demoprep.store.codecs.plain import PlainCodec
from demoprep.store.manifest import Manifest
from demoprep.store.writer import ShardWriter

# Allowances for the records and the manifest, and for files that take whole blocks.
_RECORD_BYTES_PER_SHARD = 12_000
_RECORD_BYTES_PER_EPISODE = 2_000

_ONE_PIXEL = (1, 1, 1)


@dataclass(frozen=True, kw_only=True)
class Forecast:
    """What the plan would give. A record of a new shard has no hash. Sizes are in bytes.

    Attributes:
        manifest: The whole dataset, with the shards that are kept.
        counted: The record of each job, with a size that leaves the frames out.
        needed: The most that the new files take at any one time.
        free: What the disk has free.
        replaced: What interrupted runs have left, and the run would remove first.
    """

    manifest: Manifest
    counted: list[ShardRecord]
    needed: int
    free: int
    replaced: int

    @property
    def fits(self) -> bool:
        return self.needed <= self.free + self.replaced


def forecast(context: Context, plan: Plan) -> Forecast:
    """Count and measure the shards that the plan would write."""
    counted = list(context.workers.map(count_shard, plan.jobs, label="counting"))
    episodes = [episode for job in plan.jobs for episode in job.episodes]
    [frame_bytes] = bytes_per_observation(context.workers, [plan.manifest], episodes)
    records = [
        record.replace(size=record.size + round(record.observations * frame_bytes))
        for record in counted
    ]
    # A repair gives what the old record says, and only decoding would show a short video.
    added = [record for record, job in zip(records, plan.jobs, strict=True) if not job.repaired_id]

    # Trajectories that wait on disk make room with each shard that is written.
    freed = waiting_bytes(context.found.recordings.values())
    compression = plan.manifest.compression
    largest = max((needed_bytes([record], compression) for record in records), default=0)
    return Forecast(
        manifest=completed(context, plan, added),
        counted=counted,
        needed=max(needed_bytes(records, compression) - freed, largest),
        free=context.folder.free_bytes(),
        replaced=sum(path.stat().st_size for path in context.folder.leftovers(plan.staged)),
    )


def needed_bytes(records: list[ShardRecord], compression: str) -> int:
    """Return the most that these shards take while they are being written."""
    sizes = [record.size for record in records]
    episode_count = sum(len(record.episodes) for record in records)
    needed = sum(sizes)
    needed += len(records) * _RECORD_BYTES_PER_SHARD + episode_count * _RECORD_BYTES_PER_EPISODE
    if compression in LOSSY_CODECS:
        needed += max(sizes, default=0)  # A video shard is copied from a scratch file at its end.
    return needed


def count_shard(job: ShardJob) -> ShardRecord:
    """Return the shard's record, whose size leaves the frames out. This runs in a worker."""
    shaper = Shaper(job.recipe, job.macro_reward)
    record, episodes = shaped_shard(job.episodes, shaper, job.extras, job.compression)
    record = record.replace(file=job.file)
    if not episodes:
        return record

    # Frames of one pixel make HDF5 set aside what any column of frames needs.
    cameras = dict.fromkeys(shaper.cameras, _ONE_PIXEL)
    writer = ShardWriter(
        None, recipe=job.recipe, cameras=cameras, planned=record.observations, codec=PlainCodec()
    )
    for name, episode in episodes.items():
        for camera in cameras:
            writer.append_frames(np.zeros((len(episode.observed), *_ONE_PIXEL), np.uint8), camera)
        writer.end_episode(name, episode, source="")
    return record.replace(size=writer.finish().size - record.observations * len(cameras))
