"""Clips: runs of consecutive steps that start anywhere, for world models and sequence policies.

An episode of S steps has (S - L) // stride + 1 clips of L steps. With S = 9, L = 4 and stride 2:

    step     0 1 2 3 4 5 6 7 8
    clip 0   -------
    clip 1       -------
    clip 2           -------
"""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from demoprep.base import checks, limits
from demoprep.base.arrays import Array, Columns
from demoprep.base.wording import counted
from demoprep.errors import UsageError
from demoprep.reader.batch import describe_batch
from demoprep.reader.events import steps_containing
from demoprep.reader.items import Items
from demoprep.reader.reader import Reader
from demoprep.reader.recycler import Recycler
from demoprep.reader.store import LENGTH, TERMINATED
from demoprep.reader.views import Draft, Origins, Spans, View
from demoprep.reader.windows import Starts
from demoprep.shaping.macros import UNLABELLED


@dataclass(frozen=True, eq=False, repr=False)
class ClipBatch:
    """B clips of L steps as NumPy arrays. They are the caller's own.

    Attributes:
        obs: What the player saw before each action. A camera is (B, L, H, W, C) uint8, and the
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


class ClipView(View[ClipBatch]):
    """A dataset's clips: windows with the offsets 0 to L - 1 that need no padding."""

    noun = "clips"

    def __init__(self, reader: Reader, length: int, stride: int, containing: str | None) -> None:
        length = checks.integer("length", length, 1, limits.TICKS)
        stride = checks.integer("stride", stride, 1, limits.TICKS)
        _check_fits(reader, length)
        self._starts = Starts(np.maximum((reader.episode_steps - length) // stride + 1, 0), stride)
        if containing is not None:
            self._starts = self._starts.containing(*steps_containing(reader, containing), length)
        self._offsets = np.arange(length)
        self._memory: dict[str, Recycler] = defaultdict(Recycler)  # by camera
        self.reader = reader
        self.counts = self._starts.counts
        self.settings = {"length": length, "stride": stride, "containing": containing}
        self.width = length
        self.reach = length - 1
        self.lookback = length - 1

    def draft(self, index: Array) -> Draft[ClipBatch]:
        stored = self.reader.stored
        episode, start = self._starts.find(index)
        location = stored.locate(episode)
        for_each_step = location[..., None]
        steps = start[:, None] + self._offsets  # (B, L)
        values = stored.take("steps", for_each_step, steps)
        done = steps + 1 == for_each_step[LENGTH]
        terminated = np.logical_and(done, for_each_step[TERMINATED])
        # VPT leaves only null actions unlabelled, to give them no row. A clip has every step.
        null_id = self.reader.spec.primitives.null_id
        batch = ClipBatch(
            obs=stored.take("obs", for_each_step, steps),
            action=np.where(values["action"] == UNLABELLED, null_id, values["action"]),
            controls=stored.take("controls", for_each_step, steps),
            extras=stored.take("extras", for_each_step, steps),
            reward=values["reward"],
            raw_reward=values["raw_reward"],
            terminated=terminated,
            truncated=done ^ terminated,
            episode=episode,
            step=start,
            index=index,
        )
        return Draft(batch, location, stacks=steps[None])  # To a store, a clip is one long stack.

    def add_frames(self, batch: ClipBatch, stacks: Array, origins: Origins) -> ClipBatch:
        ((source, location),) = origins
        for camera, frame in source.cameras.items():
            frames = self._memory[camera].empty(stacks.shape + frame)
            source.frames(camera, location, stacks, frames)
            batch.obs[camera] = frames[0]
        return batch

    def spans(self, index: Array) -> Spans:
        episode, start = self._starts.find(index)
        last_step = start + self._offsets[-1]
        return Spans(episode=episode, last_step=last_step, oldest=start, newest=last_step)

    def checked_shuffle(self, shuffle: Any) -> Any:
        return shuffle is not None and checks.flag("shuffle, for clips,", shuffle)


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


class Clips(Items[ClipBatch]):
    """The clips of a dataset, ordered by episode and then by start. Get it from `Dataset.clips`.

    It takes no memory for each clip, and can be pickled and forked like its dataset.
    """

    def __init__(self, reader: Reader, length: int, stride: int, containing: str | None) -> None:
        super().__init__(ClipView(reader, length, stride, containing))

    def __reduce__(self) -> tuple[Any, ...]:
        return Clips, (self._view.reader, *self._view.settings.values())

    def __repr__(self) -> str:
        clips = counted(len(self), "clip")
        steps = counted(self._view.settings["length"], "step")
        pattern = self._view.settings["containing"]
        containing = "" if pattern is None else f", containing {pattern!r}"
        return f"<Clips of {self._view.reader.folder}: {clips} of {steps}{containing}>"
