"""The `Store`, which every batch is read from: a dataset's shards, or an agent's ring in memory.

The axes have the same names throughout the reader:

    B   the items of a batch
    M   the stacks of one item. A row has `obs`, then `next_obs`, then the n-step `next_obs`.
    K   the frames of one stack, oldest first

Steps and observations count from the start of their episode. An episode of S steps has S + 1
observations, and observation t is what the player saw before step t.
"""

from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np

from demoprep.base.arrays import Array, Columns
from demoprep.base.frames import Cameras
from demoprep.store.frames import FoundFrames

# The slots that every store's location begins with. The others are the store's own.
ROWS_END = 0
"""The observation at which the episode's rows end, or `RUNNING`. See `data.closing`."""
TERMINATED = 1
"""1 if the episode ends as `terminated`, and else 0."""

LENGTH = 2
"""In a dataset's location, the episode's number of steps, whether they are in rows or not."""

RUNNING = 2**31 - 1
"""The length of an episode that has not ended, so that no step is taken for its last."""

Group = Literal["obs", "controls", "extras", "steps", "reward"]
"""In "steps" are `action`, `reward` and `raw_reward`. In "obs" are all but the cameras."""


class FrameSource(Protocol):
    """Gives frames by camera."""

    @property
    def cameras(self) -> Cameras: ...

    def frames(self, camera: str, location: Array, steps: Array, out: Array) -> None:
        """Copy the frames of the (M, B, K) observations into the (M, B, K, H, W, C) `out`."""


class DatasetFrames(FrameSource, Protocol):
    """A `FrameSource` that can share a batch with others, item by item, as in a mix."""

    def find_frames(self, camera: str, location: Array, steps: Array) -> FoundFrames | None:
        """Say where the frames of the (M, B, K) observations are, if they are in memory."""


class Store(FrameSource, Protocol):
    """Gives the values of episodes. A batch locates its episodes once, and then reads by step."""

    is_demo: bool
    """Whether the episodes are demonstrations, and not an agent's own play."""

    def locate(self, episode: Array) -> Array:
        """Return the (slots, B) int64 *location* of (B,) episodes."""

    def take(self, group: Group, location: Array, steps: Array) -> Columns:
        """Return each field of a group as a new (*steps.shape, ...) array, in a batch's dtype.

        `location[slot]` broadcasts against `steps`: (B,) against (M, B), or (B, 1) against (B, T).
        """


@dataclass(slots=True)
class Rows:
    """B transitions, without their observations. The arrays are new, so a batch may keep them.

    Attributes:
        location: (slots, B) int64, where each row's episode lies in `store`.
        index: (B,) int64, the number by which the user knows the row.
        episode: (B,) int64, the number by which the user knows its episode.
        step: (B,) int64, the step at which the row starts.
        duration: (B,) int64, the steps that the row covers: 1, or more for a macro.
        action: (B,) int64, the action id.
        reward, raw_reward: (B,) float32, shaped and as recorded.
    """

    store: Store
    location: Array
    index: Array
    episode: Array
    step: Array
    duration: Array
    action: Array
    reward: Array
    raw_reward: Array


def step_rows(store: Store, index: Array, episode: Array, step: Array) -> Rows:
    """Return each of the (B,) steps as a row of its own, whether it has a label or not."""
    location = store.locate(episode)
    return Rows(
        store=store,
        location=location,
        index=index,
        episode=episode,
        step=step,
        duration=np.ones_like(step),
        **store.take("steps", location, step),
    )
