"""Making the jobs of a plan. `shard_job` carries one out."""

from demoprep.pipeline.context import Context
from demoprep.pipeline.digests import Digests
from demoprep.pipeline.shard_job import PlannedEpisode, ShardJob
from demoprep.pipeline.survey import Surveyed
from demoprep.store.manifest import Manifest


def blank_job(context: Context, manifest: Manifest) -> ShardJob:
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


def planned_episodes(episodes: list[Surveyed], digests: Digests) -> list[PlannedEpisode]:
    return [
        PlannedEpisode(surveyed=one, signature=digests.signature(one.recording)) for one in episodes
    ]
