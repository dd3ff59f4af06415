"""The jobs of a plan, one for each shard that is to be written."""

from dataclasses import dataclass

from demoprep.base.wording import counted
from demoprep.data.extras import Extras
from demoprep.errors import UsageError, listing
from demoprep.pipeline.context import Context
from demoprep.pipeline.output.lock import Claim
from demoprep.pipeline.plan.sharding import Sharding
from demoprep.pipeline.survey import Surveyed, count_observations
from demoprep.pipeline.wanted.wanted import Wanted
from demoprep.recipe import Recipe
from demoprep.shaping.images import image_shape
from demoprep.shaping.macro_reward import MacroReward
from demoprep.shaping.spec import DatasetSpec
from demoprep.sources.dataset import stored_runs
from demoprep.store.codecs import LOSSY_CODECS
from demoprep.store.files import shard_name
from demoprep.store.manifest import Manifest


@dataclass(frozen=True, kw_only=True)
class ShardJob:
    """All that a worker needs to write one shard. The result does not depend on where it runs."""

    claim: Claim
    file: str
    """The shard's final file name."""
    episodes: list[Surveyed]
    signatures: list[str]
    """Those that the episodes' recordings had when the run began."""
    recipe: Recipe
    macro_reward: MacroReward | None
    compression: str
    quality: int | None
    extras: Extras
    shard_size: int | None
    repaired_id: str = ""
    """The id of the shard that this one repairs, so that readers' saved positions stay valid."""

    @property
    def settings(self) -> dict[str, str]:
        """All but the recordings that decides the shard, under the words that messages use."""
        return {
            "recipe": self.recipe.fingerprint,
            "compression": self.compression,
            "quality": str(self.quality),
            "set of extras": repr(self.extras),
            "shard size": str(self.shard_size),
            "purpose": self.repaired_id,
        }

    @property
    def observations(self) -> int:
        return count_observations(self.episodes, self.recipe.frame_skip)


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
        episodes=episodes,
        signatures=[context.digests.signature(one.recording) for one in episodes],
        recipe=manifest.recipe,
        macro_reward=context.options.macro_reward,
        compression=manifest.compression,
        quality=manifest.quality,
        extras=manifest.extras,
        shard_size=manifest.shard_size,
    )


def refuse_second_loss(jobs: list[ShardJob]) -> None:
    """Refuse to encode lossy frames again. This is for a compression that the user did not give."""
    names = [
        episode.name
        for job in jobs
        for episode in job.episodes
        if job.compression in LOSSY_CODECS
        and episode.recording.origin.is_lossy
        and not _copies_runs(job, episode)
    ]
    if names:
        raise UsageError(
            f"the frames of {counted(len(names), 'episode')} ({listing(names)}) are lossy already, "
            f"and encoding them again loses more; give --compression {jobs[0].compression} to do "
            "it all the same, or convert the recordings. A new dataset can also keep these pixels, "
            "with --compression none or gzip"
        )


def _copies_runs(job: ShardJob, episode: Surveyed) -> bool:
    """Whether a dataset has all the episode's frames encoded as the job would encode them."""
    stored = episode.stored_cameras()
    ticks = episode.observed_ticks(job.recipe.frame_skip)
    for camera, recorded in episode.schema.cameras.items():
        frame = image_shape(recorded, job.recipe.images)
        if camera not in stored or not stored_runs(
            stored[camera], ticks, frame, compression=job.compression, quality=job.quality
        ):
            return False
    return True
