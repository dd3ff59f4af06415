"""Clips: runs of consecutive steps that start anywhere, for world models and sequence policies.

An episode of S steps has (S - L) // stride + 1 clips of L steps. With S = 9, L = 4 and stride 2:

    step     0 1 2 3 4 5 6 7 8
    clip 0   -------
    clip 1       -------
    clip 2           -------
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from demoprep.base import checks, limits
from demoprep.base.arrays import Array, Columns
from demoprep.base.wording import counted
from demoprep.data.minecraft import POV
from demoprep.errors import UsageError
from demoprep.reader.batch import describe_batch, slice_columns
from demoprep.reader.clip_choice import ClipChoice
from demoprep.reader.events import steps_containing
from demoprep.reader.iterator import Batches
from demoprep.reader.order import Order
from demoprep.reader.reader import Reader
from demoprep.reader.recycler import Recycler
from demoprep.reader.schedule import OrderedSchedule, Schedule, iterate, order_settings
from demoprep.reader.share import Share
from demoprep.shaping.actions.vpt import NULL_CLASS, VptHeads
from demoprep.shaping.macros import UNLABELLED


@dataclass(frozen=True, eq=False, repr=False)
class ClipBatch:
    """B clips of L steps as NumPy arrays. They are the caller's own.

    Attributes:
        obs: What the player saw before each action. `"pov"` is (B, L, H, W, C) uint8, and the
            other fields are (B, L, ...).
        action: (B, L) int64 primitive ids. An unlabelled step has -1, but VPT's null action
            has its class.
        controls: The aggregated original actions, each field (B, L, ...).
        extras: The values that came with the trajectories, each (B, L, ...).
        reward, raw_reward: (B, L) float32, shaped and unshaped.
        terminated, truncated: (B, L) bool. Only an episode's last step has one of them set.
        episode: (B,) int64, a position in `Dataset.episodes`.
        step: (B,) int64, the step at which the clip starts.
        index: (B,) int64, the clip's number.
    """

    obs: Columns
    action: Array
    controls: Columns
    extras: Columns
    reward: Array
    raw_reward: Array
    terminated: Array
    truncated: Array
    episode: Array
    step: Array
    index: Array

    def __len__(self) -> int:
        return len(self.index)

    def __repr__(self) -> str:
        return describe_batch(self)


class ClipReader:
    """Numbers the clips of a dataset, and builds their batches. The public `Clips` wraps it.

    Attributes:
        count: How many clips there are.
    """

    def __init__(
        self, reader: Reader, length: int, stride: int, containing: str | None = None
    ) -> None:
        self.reader = reader
        self.containing = containing
        self.length = checks.integer("length", length, 1, limits.TICKS)
        self.stride = checks.integer("stride", stride, 1, limits.TICKS)
        _check_fits(reader, self.length)
        last_starts = reader.episode_steps - self.length
        self._counts = np.maximum(last_starts // self.stride + 1, 0)
        self._ends = np.cumsum(self._counts)
        self._firsts = self._ends - self._counts
        self.count = int(self._counts.sum())
        self._choice: ClipChoice | None = None
        if containing is not None:
            episode, step = steps_containing(reader, containing)
            self._choice = ClipChoice(
                episode, step, clip_counts=self._counts, length=self.length, stride=self.stride
            )
            self.count = self._choice.count
        self._memory = Recycler()

    def __reduce__(self) -> tuple[Any, ...]:
        return ClipReader, (self.reader, self.length, self.stride, self.containing)

    def schedule(
        self, *, batch_size: int, shuffle: bool, seed: int, rank: int, world_size: int
    ) -> Schedule[ClipBatch]:
        """Check the arguments that `Clips.batches` describes, and return their schedule."""
        shuffle = checks.flag("shuffle, for clips,", shuffle)
        seed = checks.integer("seed", seed, 0)
        share = Share(self.count, batch_size=batch_size, rank=rank, world_size=world_size)
        settings = order_settings(self.reader.identity, share, shuffle, seed)
        settings |= {"length": self.length, "stride": self.stride, "containing": self.containing}
        # Clips are never shuffled by episode, so to the order they are all one.
        order = Order(
            np.array([self.count]), share, shuffle="transitions" if shuffle else None, seed=seed
        )
        return OrderedSchedule(
            source=self,
            order=order,
            share=share,
            settings=settings,
        )

    def batch(self, index: Array) -> ClipBatch:
        """Build the clips with these (B,) int64 numbers, which must exist."""
        (finish,) = self.prepare(index, batches=[slice(None)])
        return finish()

    @property
    def item_bytes(self) -> int:
        return self.reader.stored.row_bytes * self.length

    def prepare(self, index: Array, batches: Sequence[slice]) -> list[Callable[[], ClipBatch]]:
        """Prepare several batches at once, as `grouped.BatchSource` describes."""
        stored = self.reader.stored
        numbers = self._choice.among_all(index) if self._choice else index
        episode = self._ends.searchsorted(numbers, side="right")
        start = (numbers - self._firsts[episode]) * self.stride
        steps = start[:, None] + np.arange(self.length)  # (B, L)

        # Every step is read as a row of its own, and the B * L rows are folded to (B, L).
        rows = stored.step_rows(
            index=index.repeat(self.length),
            episode=episode.repeat(self.length),
            step=steps.ravel(),
        )
        is_last = rows.step + 1 == rows.episode_steps
        observations = stored.observations(rows.location, rows.step[None])
        obs = {name: values[0] for name, values in observations.items()}
        batch = ClipBatch(
            obs=_fold(obs, steps.shape),
            action=self._labels(rows.action).reshape(steps.shape),
            controls=_fold(stored.controls(rows.location, rows.step), steps.shape),
            extras=_fold(stored.extras(rows.location, rows.step), steps.shape),
            reward=rows.reward.reshape(steps.shape),
            raw_reward=rows.raw_reward.reshape(steps.shape),
            terminated=(is_last & rows.episode_terminated).reshape(steps.shape),
            truncated=(is_last & ~rows.episode_terminated).reshape(steps.shape),
            episode=episode,
            step=start,
            index=index,
        )
        location = rows.location[:, :: self.length]  # That of each clip's first step.
        return [
            partial(self._add_frames, _slice_clips(batch, own), location[:, own], steps[own])
            for own in batches
        ]

    def _labels(self, actions: Array) -> Array:
        """VPT leaves only null actions unlabelled, to give them no row. A clip has every step."""
        if isinstance(self.reader.spec.primitives, VptHeads):
            return np.where(actions == UNLABELLED, NULL_CLASS, actions)
        return actions

    def _add_frames(self, batch: ClipBatch, location: Array, steps: Array) -> ClipBatch:
        """Read the frames of the (B, L) steps into the batch, and return it."""
        stored = self.reader.stored
        frame = self.reader.spec.frame
        if frame:
            # To the storage, a clip is one stack of L frames.
            frames = self._memory.empty(steps.shape + frame)
            stored.frames(location, steps[None], frames[None])
            batch.obs[POV] = frames
        return batch


def _fold(columns: Columns, shape: tuple[int, ...]) -> Columns:
    """Fold (B * L, ...) columns to (B, L, ...). `shape` is (B, L)."""
    return {name: values.reshape(shape + values.shape[1:]) for name, values in columns.items()}


def _slice_clips(batch: ClipBatch, clips: slice) -> ClipBatch:
    """Return some clips of a batch, as views."""
    return ClipBatch(
        obs=slice_columns(batch.obs, clips),
        action=batch.action[clips],
        controls=slice_columns(batch.controls, clips),
        extras=slice_columns(batch.extras, clips),
        reward=batch.reward[clips],
        raw_reward=batch.raw_reward[clips],
        terminated=batch.terminated[clips],
        truncated=batch.truncated[clips],
        episode=batch.episode[clips],
        step=batch.step[clips],
        index=batch.index[clips],
    )


def _check_fits(reader: Reader, length: int) -> None:
    """Refuse a length that no episode has room for."""
    if len(reader.episode_steps) == 0:
        raise UsageError("there are no episodes to cut clips from; choose at least one")
    longest = int(reader.episode_steps.max())
    if length > longest:
        raise UsageError(
            f"a clip of {length:,} steps is longer than every episode of {reader.folder}, where "
            f"the longest has {counted(longest, 'step')}; ask for a length up to {longest:,}"
        )


class Clips:
    """The clips of a dataset, ordered by episode and then by start. Get it from `Dataset.clips`.

    It takes no memory for each clip, and can be pickled and forked like its dataset.
    """

    def __init__(self, reader: ClipReader) -> None:
        self._reader = reader

    def __len__(self) -> int:
        return self._reader.count

    def __getitem__(self, indices: ArrayLike | slice) -> ClipBatch:
        """These clips, in this order. Repeats are allowed, and one index gives a batch of one."""
        return self._reader.batch(checks.selection("clips", indices, len(self)))

    def batches(
        self,
        batch_size: int,
        *,
        shuffle: bool = False,
        seed: int = 0,
        epochs: int | None = 1,
        rank: int = 0,
        world_size: int = 1,
        prefetch: int = 0,
    ) -> Batches[ClipBatch]:
        """Every clip once per epoch, and with `shuffle` in a new order each time.

        The other arguments, and the iterator, are those of `Dataset.batches`.
        """
        schedule = self._reader.schedule(
            batch_size=batch_size,
            shuffle=shuffle,
            seed=seed,
            rank=rank,
            world_size=world_size,
        )
        return iterate(schedule, epochs=epochs, prefetch=prefetch)

    def __repr__(self) -> str:
        clips = counted(len(self), "clip")
        steps = counted(self._reader.length, "step")
        pattern = self._reader.containing
        containing = "" if pattern is None else f", containing {pattern!r}"
        return f"<Clips of {self._reader.reader.folder}: {clips} of {steps}{containing}>"
