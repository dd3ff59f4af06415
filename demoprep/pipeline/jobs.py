"""Making the jobs of a plan. `shard_job` carries one out."""

from demoprep.pipeline.context import Context
from demoprep.pipeline.shard_job import PlannedEpisode, ShardJob
from demoprep.pipeline.sharding import Sharding
from demoprep.pipeline.survey import Surveyed
from demoprep.pipeline.wanted import Wanted
from demoprep.shaping.spec import DatasetSpec
from demoprep.store.files import shard_name
from demoprep.store.manifest import Manifest


def new_jobs(context: Context, wanted: Wanted, *, first: int) -> list[ShardJob]:
    """Divide the wanted episodes into shards, which are numbered from `first`."""
    manifest = wanted.manifest
    sharding = Sharding(DatasetSpec(manifest.recipe), manifest.extras, manifest.codec)
    shards = sharding.divide(wanted.episodes, context.options.shard_size or manifest.shard_size)
    return [
        make_job(context, manifest, file=shard_name(number), episodes=episodes)
        for number, episodes in enumerate(shards, first)
    ]


def make_job(
    context: Context, manifest: Manifest, *, file: str, episodes: list[Surveyed]
) -> ShardJob:
    return ShardJob(
        claim=context.claim,
        file=file,
        episodes=[
            PlannedEpisode(surveyed=one, signature=context.digests.signature(one.recording))
            for one in episodes
        ],
        recipe=manifest.recipe,
        macro_reward=context.options.macro_reward,
        compression=manifest.compression,
        quality=manifest.quality,
        extras=manifest.extras,
        shard_size=manifest.shard_size,
    )
