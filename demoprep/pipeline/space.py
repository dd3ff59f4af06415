"""Whether a conversion fits on the disk, and if it does not, which flags would make it fit."""

import math
from dataclasses import dataclass, replace

from demoprep.base.sizes import format_size
from demoprep.errors import DatasetError
from demoprep.pipeline.context import Context
from demoprep.pipeline.folder import Staged
from demoprep.pipeline.forecast import Forecast, forecast
from demoprep.pipeline.plan import Plan
from demoprep.pipeline.sharding import Sharding
from demoprep.pipeline.smaller import Change, Shrinker
from demoprep.pipeline.waiting import waiting_bytes
from demoprep.shaping.spec import DatasetSpec
from demoprep.store.codecs import DEFAULT_CODEC, LOSSY_CODECS, load_codec
from demoprep.store.manifest import ShardRecord

# No codec makes a dataset this many times as large as the plan's estimate for no compression.
_FAR_FROM_LIMIT = 1.5
# Flags are offered only if their size fits with this margin, because it comes from a sample.
_OFFER_MARGIN = 1.05
# Allowances for the records and the manifest, and for files that take whole blocks.
_RECORD_BYTES_PER_SHARD = 12_000
_RECORD_BYTES_PER_EPISODE = 2_000


@dataclass(frozen=True, kw_only=True)
class Space:
    """The bytes that a conversion needs, and those that it has.

    Attributes:
        needed: The most that its new files take at any one time.
        free: What the disk has free.
        replaced: The size of what interrupted runs have left, and it would remove first.
    """

    needed: int
    free: int
    replaced: int

    @property
    def available(self) -> int:
        return self.free + self.replaced

    @property
    def is_enough(self) -> bool:
        return self.needed <= self.available


def check_space(context: Context, plan: Plan) -> None:
    """Raise `DatasetError` unless the plan fits. Far from the limit, nothing is measured."""
    if not plan.jobs:
        return
    manifest = plan.manifest
    plain = Sharding(DatasetSpec(manifest.recipe), manifest.extras, load_codec(DEFAULT_CODEC))
    observations = sum(job.observations for job in plan.jobs)
    uncompressed = plain.estimate(observations=observations, shards=len(plan.jobs))
    if math.ceil(_FAR_FROM_LIMIT * uncompressed) <= context.folder.free_bytes():
        return

    expected = forecast(context, plan)
    space = forecast_space(context, plan, expected)
    if not space.is_enough:
        raise refusal(context, plan, expected, space)


def forecast_space(context: Context, plan: Plan, expected: Forecast) -> Space:
    """Set what the forecast shards need against what the disk has."""
    records = expected.new_records
    compression = plan.manifest.compression
    # Trajectories that wait on disk make room with each shard that is written.
    freed = waiting_bytes(context.found.recordings.values())
    largest = max((_needed([record], compression) for record in records), default=0)
    return Space(
        needed=max(_needed(records, compression) - freed, largest),
        free=context.folder.free_bytes(),
        replaced=_leftover_bytes(context, kept=plan.staged),
    )


def refusal(context: Context, plan: Plan, expected: Forecast, space: Space) -> DatasetError:
    """Return the error for a plan that does not fit. This measures the flags that it names."""
    folder = context.folder
    message = (
        f"the shards need about {format_size(space.needed)} of disk space, and "
        f"{folder.path} has {format_size(space.free)} free"
    )
    if space.replaced:
        message += f", or {format_size(space.available)} without the files that they replace"
    if plan.base:
        less = ", or append less" if context.options.append else ""
        return DatasetError(f"{message}; make room{less}")
    if plan.drop:
        message += ". The old dataset stays until the new one is whole, unless you delete it first"

    # Other flags make another dataset, which keeps none of the shards that are staged.
    available = space.free + _leftover_bytes(context, kept=[])
    offers = _offers(context, plan, expected=expected, available=available)
    if not offers:
        return DatasetError(f"{message}; make room, choose another disk, or convert less")

    extra_flags = ["--overwrite"] if folder.staged and not context.options.overwrite else []
    commands = {change: " ".join(change.flags + extra_flags) for change in offers}
    width = max(len(command) for command in commands.values())
    lines = [f"{message}; make room, or use one of these, which would fit:"]
    for change, size in offers.items():
        note = " (h264 is lossy)" if change.compression in LOSSY_CODECS else ""
        lines.append(f"  {commands[change]:<{width}}  about {format_size(size)}{note}")
    return DatasetError("\n".join(lines))


def _leftover_bytes(context: Context, *, kept: list[Staged]) -> int:
    return sum(path.stat().st_size for path in context.folder.leftovers(kept))


def _needed(records: list[ShardRecord], compression: str) -> int:
    """Return the most that these shards take while they are being written."""
    sizes = [record.size for record in records]
    episode_count = sum(len(record.episodes) for record in records)
    needed = sum(sizes)
    needed += len(records) * _RECORD_BYTES_PER_SHARD + episode_count * _RECORD_BYTES_PER_EPISODE
    if compression in LOSSY_CODECS:
        needed += max(sizes, default=0)  # A video shard is copied from a scratch file at its end.
    return needed


def _offers(
    context: Context, plan: Plan, *, expected: Forecast, available: int
) -> dict[Change, int]:
    """Return the changes that fit with the fewest flags, the mildest of each kind, with sizes."""
    shards = expected.manifest.shards
    present_size = sum(shard.size for shard in shards)

    def fits(change: Change, size: int) -> bool:
        share = _OFFER_MARGIN * size / present_size
        shrunk = [replace(shard, size=round(shard.size * share)) for shard in shards]
        compression = change.compression or expected.manifest.compression
        return _needed(shrunk, compression) <= available

    shrinker = Shrinker(context, plan, expected)
    for changes in shrinker.rounds():
        sizes = shrinker.sizes(changes)
        mildest: dict[object, Change] = {}
        for change in changes:
            if change.kind not in mildest and fits(change, sizes[change]):
                mildest[change.kind] = change
        if mildest:
            # The changes were listed with the codecs last, and they are the first thing to try.
            return {change: sizes[change] for change in reversed(mildest.values())}
    return {}
