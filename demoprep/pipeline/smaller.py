"""The flags that would make a dataset smaller, and the size that each set of them would give."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

from demoprep.base.arrays import ceil_div
from demoprep.errors import UsageError
from demoprep.pipeline.compression import choose_compression
from demoprep.pipeline.context import Context
from demoprep.pipeline.forecast import (
    Forecast,
    observation_count,
    record_without_frames,
)
from demoprep.pipeline.frame_sample import Storage, bytes_per_frame
from demoprep.pipeline.plan import Plan
from demoprep.recipe import Recipe
from demoprep.recipe.recipe import with_fit
from demoprep.recipe.sections import Images
from demoprep.shaping.images import image_shape
from demoprep.shaping.skip import observed_ticks
from demoprep.shaping.spec import DatasetSpec
from demoprep.store.codecs import CODEC_NAMES, load_codec
from demoprep.store.codecs.protocol import Codec

# In both, the mildest comes first.
_SIDES = (128, 64, 32)
_SKIP_FACTORS = (2, 4)

_SAMPLED_SHARDS = 8  # This many show what another frame skip does to the small columns.


@dataclass(frozen=True, kw_only=True)
class Change:
    """Some flags that make a dataset smaller. None, or False, leaves a setting as it is."""

    compression: str | None
    side: int | None
    gray: bool
    frame_skip: int | None

    @property
    def flags(self) -> list[str]:
        flags = []
        if self.compression:
            flags.append(f"--compression {self.compression}")
        if self.side:
            flags.append(f"--size {self.side}x{self.side}")
        if self.gray:
            flags.append("--gray")
        if self.frame_skip:
            flags.append(f"--frame-skip {self.frame_skip}")
        return flags

    @property
    def kind(self) -> tuple[str | None, bool, bool, bool]:
        """This is the same for two changes that differ only in how far they go."""
        return (self.compression, self.side is not None, self.gray, self.frame_skip is not None)


class Shrinker:
    """Lists the changes that a forecast conversion allows, and measures what they give."""

    def __init__(self, context: Context, plan: Plan, forecast: Forecast) -> None:
        self._context = context
        self._jobs = plan.jobs
        self._recordings = {one.name: one.recording for one in plan.wanted.episodes}
        self._manifest = forecast.manifest
        self._recipe = forecast.manifest.recipe
        self._episodes = forecast.manifest.episodes
        self._frame = DatasetSpec(self._recipe).frame

        new_observations = sum(observation_count(record) for record in forecast.new_records)
        bytes_per_observation = forecast.column_bytes / new_observations
        skip = self._recipe.frame_skip
        self._column_bytes_by_skip = {skip: bytes_per_observation * self._observations(skip)}

    def rounds(self) -> Iterator[list[Change]]:
        """Yield the changes of one flag, then those of two, and so on. The mildest come first."""
        settings = product(
            [None, *self._compressions()],
            [None, *self._sides()],
            [False, True] if self._is_colour() else [False],
            [None, *self._frame_skips()],
        )
        changes = [
            Change(compression=compression, side=side, gray=gray, frame_skip=frame_skip)
            for compression, side, gray, frame_skip in settings
        ]
        most_flags = max(len(change.flags) for change in changes)
        for flag_count in range(1, most_flags + 1):
            in_round = [change for change in changes if len(change.flags) == flag_count]
            yield [change for change in in_round if self._sources_allow(change)]

    def sizes(self, changes: list[Change]) -> dict[Change, int]:
        """Return the bytes of the whole dataset after each change."""
        sizes = {}
        # Changes with the same frame skip have the same frames, so they share one sample.
        for skip in sorted({self._skip_after(change) for change in changes}):
            alike = [change for change in changes if self._skip_after(change) == skip]
            for change, frame_bytes in zip(alike, self._frame_bytes(alike, skip), strict=True):
                size = self._column_bytes(skip) + frame_bytes * self._observations(skip)
                sizes[change] = round(size)
        return sizes

    # What may change

    def _compressions(self) -> tuple[str, ...]:
        """The codecs are listed from the largest to the smallest."""
        if not self._frame:
            return ()
        return CODEC_NAMES[CODEC_NAMES.index(self._manifest.compression) + 1 :]

    def _sides(self) -> list[int]:
        if not self._frame:
            return []
        height, width, _ = self._frame
        return [side for side in _SIDES if side <= min(height, width) and side < max(height, width)]

    def _is_colour(self) -> bool:
        return self._frame is not None and self._frame[2] > 1

    def _frame_skips(self) -> list[int]:
        options = self._context.options
        if options.keep_ids or options.settings.get("fitted"):
            return []  # Another skip needs another fit.
        return [self._recipe.frame_skip * factor for factor in _SKIP_FACTORS]

    def _sources_allow(self, change: Change) -> bool:
        """A dataset that is a source may refuse a change, such as a second resize."""
        images = self._images_after(change)
        try:
            self._codec_after(change)
            for episode in self._episodes:
                ticks = observed_ticks(episode.ticks, self._skip_after(change))
                self._recordings[episode.name].check_shaping(ticks, images)
        except UsageError:
            return False
        return True

    # What a change gives

    def _skip_after(self, change: Change) -> int:
        return change.frame_skip or self._recipe.frame_skip

    def _images_after(self, change: Change) -> Images:
        images = self._recipe.images
        return Images(
            size=(change.side, change.side) if change.side else images.size,
            gray=change.gray or images.gray,
        )

    def _codec_after(self, change: Change) -> Codec:
        if not change.compression:
            return self._manifest.codec
        recordings = self._recordings.values()
        chosen = choose_compression(change.compression, quality=None, recordings=recordings)
        return load_codec(chosen.name, chosen.quality)

    def _observations(self, skip: int) -> int:
        return sum(ceil_div(episode.ticks, skip) + 1 for episode in self._episodes)

    def _frame_bytes(self, changes: list[Change], skip: int) -> list[float]:
        if not self._frame:
            return [0] * len(changes)
        storages = []
        for change in changes:
            images = self._images_after(change)
            frame = image_shape(self._frame, images)
            storages.append(Storage(images=images, frame=frame, codec=self._codec_after(change)))
        return bytes_per_frame(
            self._context,
            storages,
            recordings=self._recordings,
            episodes=self._episodes,
            frame_skip=skip,
        )

    def _column_bytes(self, skip: int) -> float:
        """Return the size of all that is not frames. A skip does not divide it, for ticks stay."""
        if skip not in self._column_bytes_by_skip:
            recipe = self._recipe
            before = self._sampled_column_bytes(recipe)
            after = self._sampled_column_bytes(_with_skip(recipe, skip))
            whole = self._column_bytes_by_skip[recipe.frame_skip]
            self._column_bytes_by_skip[skip] = whole * after / before
        return self._column_bytes_by_skip[skip]

    def _sampled_column_bytes(self, recipe: Recipe) -> int:
        sampled = self._jobs[:: ceil_div(len(self._jobs), _SAMPLED_SHARDS)]
        jobs = [replace(job, recipe=recipe) for job in sampled]
        records = self._context.run_all(record_without_frames, jobs, label="counting")
        return sum(record.size for record in records)


def _with_skip(recipe: Recipe, skip: int) -> Recipe:
    """Return the recipe with another skip and the same fit, which serves for measuring a size."""
    assert recipe.fitted
    return with_fit(recipe.replace(frame_skip=skip), recipe.fitted)
