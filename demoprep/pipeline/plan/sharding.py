"""Dividing episodes into shards, and estimating their size on disk."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

from demoprep.data.extras import Extras
from demoprep.data.schema import Fields
from demoprep.pipeline.survey import Surveyed, count_observations
from demoprep.shaping.spec import DatasetSpec
from demoprep.store.codecs.protocol import Codec

# By default a dataset has about this many shards: enough to keep a large machine busy, and to lose
# little to an interruption.
_DEFAULT_SHARD_COUNT = 64
_MAX_DEFAULT_SHARD_BYTES = 512_000_000
_MAX_DEFAULT_COLUMN_BYTES = 16_000_000  # A writer holds a shard's small columns in memory.

# Allowances for what does not depend on the schema, such as rewards, ids, flags and indices. They
# decide where shards are cut, so a change here changes the files of every new dataset.
_FIXED_TICK_BYTES = 8
_FIXED_STEP_BYTES = 52
_FIXED_ROW_BYTES = 50
_ROW_BYTES_PER_STACKED_FRAME = 8
_FILE_OVERHEAD_BYTES = 40_000

Shard = list[Surveyed]
"""The episodes of one shard, in order."""


@dataclass(frozen=True)
class Sharding:
    """How the episodes of a dataset with this spec, these extras and this codec fill shards."""

    spec: DatasetSpec
    extras: Extras
    codec: Codec

    @cached_property
    def observation_bytes(self) -> int:
        """About what one observation takes: its frames, and its step's share of the columns."""
        frame_bytes = sum(map(self.codec.estimate, self.spec.cameras.values()))
        return frame_bytes + _column_bytes(self.spec, self.extras)

    def estimate(self, *, observations: int, shards: int) -> int:
        """Return about how many bytes so many observations take in so many shards."""
        return observations * self.observation_bytes + shards * _FILE_OVERHEAD_BYTES

    def divide(self, episodes: list[Surveyed], shard_size: int | None) -> list[Shard]:
        """Fill shards with whole episodes, in order. One that is too large gets its own."""
        frame_skip = self.spec.recipe.frame_skip
        # The capacity of a shard is counted in observations.
        if shard_size:
            largest = shard_size / self.observation_bytes
            capacity = largest
        else:
            largest = min(
                _MAX_DEFAULT_SHARD_BYTES / self.observation_bytes,
                _MAX_DEFAULT_COLUMN_BYTES / _column_bytes(self.spec, self.extras),
            )
            capacity = min(count_observations(episodes, frame_skip) / _DEFAULT_SHARD_COUNT, largest)

        # Each shard that has a piece of a video decodes all of it, so its pieces stay together.
        bundles = []
        for neighbours in grouped_by_video(episodes):
            bundles += self._packed([[episode] for episode in neighbours], capacity=largest)
        return self._packed(bundles, capacity=capacity)

    def _packed(self, parts: list[Shard], *, capacity: float) -> list[Shard]:
        """Join neighbouring parts for as long as they have at most `capacity` observations."""
        packs: list[Shard] = []
        used = 0
        for part in parts:
            count = count_observations(part, self.spec.recipe.frame_skip)
            if not packs or used + count > capacity:
                packs.append([])
                used = 0
            packs[-1] += part
            used += count
        return packs


def grouped_by_video(episodes: Iterable[Surveyed]) -> Iterator[list[Surveyed]]:
    """Yield the episodes in order, in lists of the neighbours that share a video."""

    def video_key(episode: Surveyed) -> object:
        videos = episode.recording.shared_videos()
        return {camera: video.key for camera, video in videos.items()} or object()

    for _, neighbours in groupby(episodes, key=video_key):
        yield list(neighbours)


def _column_bytes(spec: DatasetSpec, extras: Extras) -> int:
    """Return the most that one step takes in the small columns, with its ticks and its rows."""
    recipe = spec.recipe
    action_bytes = _field_bytes(spec.schema.actions)
    control_bytes = _field_bytes(spec.controls)
    state_bytes = _field_bytes(spec.schema.observations)

    tick_bytes = action_bytes + state_bytes + _FIXED_TICK_BYTES
    # A step's fields are stored twice: as columns of their own, and packed side by side.
    step_bytes = 2 * (control_bytes + state_bytes) + _FIXED_STEP_BYTES
    row_bytes = _FIXED_ROW_BYTES + _ROW_BYTES_PER_STACKED_FRAME * recipe.frame_stack
    # In "augment" mode a row of every length can start at one step.
    rows = len(spec.macro_rule.lengths) if recipe.macros.mode == "augment" else 1
    # Without a frame skip, a step's extras are its tick's, and are stored once.
    extra_copies = 1 if recipe.frame_skip == 1 else recipe.frame_skip + 1
    extra_bytes = extra_copies * _field_bytes(extras)
    return recipe.frame_skip * tick_bytes + step_bytes + rows * row_bytes + extra_bytes


def _field_bytes(fields: Fields | Extras) -> int:
    """Return the bytes that one value of each of these fields takes, all together."""
    return sum(field.stored.itemsize * math.prod(field.shape) for field in fields.values())
