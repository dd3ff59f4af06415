"""Refusing a conversion that would not fit on the disk, with the flags that would make it fit."""

import math
from dataclasses import replace
from functools import cache, partial
from itertools import product
from typing import NamedTuple

from demoprep.base.arrays import ceil_div
from demoprep.base.sizes import format_size
from demoprep.errors import DatasetError, UsageError
from demoprep.pipeline.compression import choose_compression
from demoprep.pipeline.context import Context
from demoprep.pipeline.forecast.forecast import Forecast, count_shard, forecast, needed_bytes
from demoprep.pipeline.forecast.frame_sample import bytes_per_observation
from demoprep.pipeline.plan.plan import Plan
from demoprep.pipeline.plan.sharding import Sharding
from demoprep.recipe import Recipe
from demoprep.recipe.recipe import with_fit
from demoprep.shaping.spec import DatasetSpec
from demoprep.store.codecs import CODEC_NAMES, DEFAULT_CODEC, LOSSY_CODECS, load_codec
from demoprep.store.manifest import Manifest

# No codec makes a dataset this many times as large as the plan's estimate for no compression.
_FAR_FROM_LIMIT = 1.5
# Flags are offered only if their size fits with this margin, because it comes from a sample.
_OFFER_MARGIN = 1.05
# In both, the mildest comes first.
_SIDES = (128, 64, 32)
_SKIP_FACTORS = (2, 4)
_SAMPLED_SHARDS = 8  # This many show what another frame skip does to the small columns.


def check_space(context: Context, plan: Plan) -> None:
    """Raise `DatasetError` unless the plan fits. Far from the limit, nothing is measured."""
    if not plan.jobs:
        return
    manifest = plan.manifest
    plain = Sharding(DatasetSpec(manifest.recipe), manifest.extras, load_codec(DEFAULT_CODEC))
    observations = sum(job.observations for job in plan.jobs)
    uncompressed = plain.estimate(observations=observations, shards=len(plan.jobs))
    is_near_limit = math.ceil(_FAR_FROM_LIMIT * uncompressed) > context.folder.free_bytes()
    if is_near_limit and (error := refusal(context, plan, forecast(context, plan))):
        raise error


def refusal(context: Context, plan: Plan, expected: Forecast) -> DatasetError | None:
    """Return the error for a plan that does not fit. This measures the flags that it names."""
    if expected.fits:
        return None
    folder = context.folder
    message = (
        f"the shards need about {format_size(expected.needed)} of disk space, and "
        f"{folder.path} has {format_size(expected.free)} free"
    )
    if expected.replaced:
        available = format_size(expected.free + expected.replaced)
        message += f", or {available} without the files that they replace"
    if plan.base:
        less = ", or append less" if context.options.append else ""
        return DatasetError(f"{message}; make room{less}")
    if plan.drop:
        message += ". The old dataset stays until the new one is whole, unless you delete it first"

    offers = _offers(context, plan, expected)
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


class _Change(NamedTuple):
    """Some flags that make a dataset smaller. An empty value leaves its setting as it is."""

    compression: str
    side: int
    gray: bool
    frame_skip: int

    @property
    def flags(self) -> list[str]:
        flags = [
            f"--compression {self.compression}",
            f"--size {self.side}x{self.side}",
            "--gray",
            f"--frame-skip {self.frame_skip}",
        ]
        return [flag for flag, value in zip(flags, self, strict=True) if value]

    @property
    def kind(self) -> tuple[object, ...]:
        """This is the same for two changes that differ only in how far they go."""
        return (self.compression, bool(self.side), self.gray, bool(self.frame_skip))


def _offers(context: Context, plan: Plan, expected: Forecast) -> dict[_Change, int]:
    """Return the changes that fit with the fewest flags, the mildest of each kind, with sizes."""
    # Other flags make another dataset, which keeps none of the shards that are staged.
    available = expected.free + sum(path.stat().st_size for path in context.folder.leftovers([]))
    episodes = plan.wanted.episodes
    shards = expected.manifest.shards
    present_size = sum(shard.size for shard in shards)
    column_bytes = cache(partial(_column_bytes, context, plan, expected))

    def fits(dataset: Manifest, size: int) -> bool:
        share = _OFFER_MARGIN * size / present_size
        shrunk = [shard.replace(size=round(shard.size * share)) for shard in shards]
        return needed_bytes(shrunk, dataset.compression) <= available

    changes = _changes(context, plan.manifest)
    for flag_count in range(1, len(_Change._fields) + 1):
        in_round = [change for change in changes if len(change.flags) == flag_count]
        datasets = {change: one for change in in_round if (one := _changed(plan, change))}
        sizes = {}
        for skip in sorted({dataset.recipe.frame_skip for dataset in datasets.values()}):
            alike = {key: one for key, one in datasets.items() if one.recipe.frame_skip == skip}
            frame_bytes = bytes_per_observation(context.workers, [*alike.values()], episodes)
            for change, size in zip(alike, frame_bytes, strict=True):
                sizes[change] = round(column_bytes(skip) + size * _observations(expected, skip))

        mildest: dict[object, _Change] = {}
        for change, dataset in datasets.items():
            if fits(dataset, sizes[change]):
                mildest.setdefault(change.kind, change)
        if mildest:
            # The changes are listed with the codecs last, and they are the first thing to try.
            return {change: sizes[change] for change in reversed(mildest.values())}
    return {}


def _changes(context: Context, manifest: Manifest) -> list[_Change]:
    """List every combination of the flags that would make a difference, the mildest first."""
    frames = DatasetSpec(manifest.recipe).cameras.values()
    # The codecs are listed from the largest to the smallest.
    codecs = CODEC_NAMES[CODEC_NAMES.index(manifest.compression) + 1 :] if frames else ()
    lengths = [length for height, width, _ in frames for length in (height, width)] or [0]
    sides = [side for side in _SIDES if side <= min(lengths) and side < max(lengths)]
    grays = [True] if any(channels > 1 for _, _, channels in frames) else []
    skips = [manifest.recipe.frame_skip * factor for factor in _SKIP_FACTORS]
    if context.options.keep_ids or context.options.settings.get("fitted"):
        skips = []  # Another skip needs another fit.
    settings = product(["", *codecs], [0, *sides], [False, *grays], [0, *skips])
    return [_Change._make(values) for values in settings]


def _changed(plan: Plan, change: _Change) -> Manifest | None:
    """Return the dataset after a change, unless a source refuses it, as it does a second resize."""
    dataset = plan.manifest
    images = dataset.recipe.images
    size = [change.side, change.side] if change.side else images.size
    skip = change.frame_skip or dataset.recipe.frame_skip
    images_table = {"size": size, "gray": change.gray or images.gray}
    recipe = _with_same_fit(dataset.recipe, images=images_table, frame_skip=skip)
    try:
        for episode in plan.wanted.episodes:
            episode.check_shaping(recipe)
        if change.compression:
            recordings = [episode.recording for episode in plan.wanted.episodes]
            name, quality = choose_compression(change.compression, None, recordings)
            dataset = replace(dataset, compression=name, quality=quality)
    except UsageError:
        return None
    return replace(dataset, recipe=recipe)


def _with_same_fit(recipe: Recipe, **changes: object) -> Recipe:
    """The old fit may not suit the changes, but it serves for measuring a size."""
    assert recipe.fitted
    return with_fit(recipe.replace(**changes), recipe.fitted)


def _observations(expected: Forecast, skip: int) -> int:
    return sum(ceil_div(episode.ticks, skip) + 1 for episode in expected.manifest.episodes)


def _column_bytes(context: Context, plan: Plan, expected: Forecast, skip: int) -> float:
    """Return the size of all that is not frames. A skip does not divide it, for the ticks stay."""
    recipe = plan.manifest.recipe
    counted = expected.counted
    per_observation = sum(one.size for one in counted) / sum(one.observations for one in counted)
    size = per_observation * _observations(expected, recipe.frame_skip)
    if skip == recipe.frame_skip:
        return size
    sampled = slice(None, None, ceil_div(len(counted), _SAMPLED_SHARDS))
    skipping = _with_same_fit(recipe, frame_skip=skip)
    jobs = [replace(job, recipe=skipping) for job in plan.jobs[sampled]]
    recounted = context.workers.map(count_shard, jobs, label="counting")
    return size * sum(one.size for one in recounted) / sum(one.size for one in counted[sampled])
