"""The batches that a learner gets, from a dataset or from a replay buffer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, is_dataclass
from operator import itemgetter
from typing import Any, TypeVar

import numpy as np

from demoprep.base.arrays import Array, Columns

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class NStep:
    """The n-step target of each row: `reward + discount * value(next_obs)`.

    Attributes:
        reward: (B,) float32, the discounted sum of the row's reward and up to n - 1 further ones.
        next_obs: The observation after them, in the shapes of `Batch.obs`.
        discount: (B,) float32; 0 if the episode terminated on the way, else gamma ** duration.
        duration: (B,) int64, the steps from `Batch.obs` to this `next_obs`.
    """

    reward: Array
    next_obs: Columns
    discount: Array
    duration: Array


@dataclass(frozen=True, eq=False, repr=False)
class Batch:
    """B transitions as NumPy arrays. They are the caller's own: writing to one changes no other.

    Attributes:
        obs, next_obs: A camera is (B, K, H, W, C) uint8, oldest frame first. Other fields hold
            their newest value, as int64 or in its own float type. `next_obs` is empty if the
            reader leaves it out.
        action: (B,) int64, a position in `action_names`.
        reward, raw_reward: (B,) float32, shaped and unshaped.
        discount: (B,) float32; 0 if terminated, else gamma ** duration.
        terminated, truncated, done: (B,) bool.
        duration: (B,) int64, in steps.
        episode, step, index: (B,) int64; `step` is where the transition starts.
        controls: The aggregated original action of the row's first step.
        n_step: The n-step target, or None.
        weight, is_demo: (B,) float32 and bool; 1 and true unless a replay buffer says otherwise.
        extras: The values that came with the trajectory, at the row's first tick, or that an agent
            added to a replay buffer. There, a row that lacks one has zeros.
        probability: (B,) float32, the chance that one draw gives this row. It is None unless the
            batch comes from a buffer with a `Prioritized` sampler.
        source: (B,) int64, each row's part if the batch is from a mix, and else None.
    """

    obs: Columns
    next_obs: Columns
    action: Array
    reward: Array
    raw_reward: Array
    discount: Array
    terminated: Array
    truncated: Array
    done: Array
    duration: Array
    episode: Array
    step: Array
    index: Array
    controls: Columns
    n_step: NStep | None
    weight: Array
    is_demo: Array
    extras: Columns
    probability: Array | None = field(default=None, kw_only=True)
    source: Array | None = field(default=None, kw_only=True)

    def __len__(self) -> int:
        return len(self.action)

    def __repr__(self) -> str:
        return describe_batch(self)

    def sarsd(self) -> tuple[Columns, Array, Array, Columns, Array]:
        """Return (obs, action, reward, next_obs, done)."""
        return self.obs, self.action, self.reward, self.next_obs, self.done


@dataclass(frozen=True, eq=False, repr=False)
class ClipBatch:
    """B clips or windows as NumPy arrays. They are the caller's own.

    Each has O observations and A actions. In a clip, both are its length.

    Attributes:
        obs: What was seen before each step. A camera is (B, O, H, W, C) uint8, and the other
            fields are (B, O, ...).
        action: (B, A) int64 primitive ids. An unlabelled step has -1, but VPT's null action
            has its class.
        controls: The aggregated original actions, each field (B, A, ...).
        extras: The values that came with the trajectories, each (B, A, ...).
        reward, raw_reward: (B, A) float32, shaped and unshaped.
        terminated, truncated: (B, A) bool. Only an episode's last step has one of them set.
        episode: (B,) int64, a position in `Dataset.episodes`.
        step: (B,) int64, the step at offset 0, where a clip starts.
        index: (B,) int64, the item's number.
        source: (B,) int64, each item's part if the batch is from a mix, and else None.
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
    source: Array | None = field(default=None, kw_only=True)

    def __len__(self) -> int:
        return len(self.index)

    def __repr__(self) -> str:
        return describe_batch(self)


@dataclass(frozen=True, eq=False, repr=False)
class WindowBatch(ClipBatch):
    """A `ClipBatch` with masks. Where one is false, the values are those of the nearest step.

    Attributes:
        obs_valid: (B, O) bool, the offsets of `obs` that lie inside the episode.
        action_valid: (B, A) bool, those of `actions`.
    """

    obs_valid: Array
    action_valid: Array


def describe_batch(batch: Any) -> str:
    """Show a batch's types and shapes. Its values would fill many screens."""
    lines = [f"  {name}: {_describe(value)}\n" for name, value in vars(batch).items()]
    return f"{type(batch).__name__}(\n{''.join(lines)})"


def _describe(value: Any) -> str:
    """Spell an array as `int64[32]`, and a dict or dataclass as its members in braces."""
    if value is None:
        return "None"
    if is_dataclass(value):
        value = vars(value)
    if isinstance(value, dict):
        members = [f"{name}: {_describe(member)}" for name, member in value.items()]
        return "{" + ", ".join(members) + "}"
    return f"{value.dtype}{list(value.shape)}"


def map_arrays(function: Callable[..., Any], first: T, *others: T) -> T:
    """Return a batch like `first`, with each array replaced by what `function` makes of it.

    Batches are trees of dataclasses and dicts. With `others` of the same structure, `function`
    gets the corresponding array of each of them too.
    """
    mapped: T = _map_tree(function, first, *others)
    return mapped


def _map_tree(function: Callable[..., Any], first: Any, *others: Any) -> Any:
    if first is None:
        return None
    if is_dataclass(first):
        members = _map_tree(function, vars(first), *[vars(other) for other in others])
        batch_class: Any = type(first)
        return batch_class(**members)
    if isinstance(first, dict):
        return {
            name: _map_tree(function, member, *[other[name] for other in others])
            for name, member in first.items()
        }
    return function(first, *others)


def join_batches(batches: Sequence[T]) -> T:
    """Return one batch that has the items of all, in order."""
    return map_arrays(lambda *arrays: np.concatenate(arrays), *batches)


def slice_batch(batch: T, items: slice) -> T:
    """Return some items of a batch as views."""
    return rebuild_batch(batch, itemgetter(items))


def rebuild_batch(batch: T, function: Callable[[Any], Array]) -> T:
    """Do what `map_arrays` does, for one batch. Without `__init__`, it is several times as fast."""
    rebuilt = object.__new__(type(batch))
    members = vars(rebuilt)
    for name, member in vars(batch).items():
        if member is None:
            members[name] = None
        elif type(member) is dict:
            members[name] = {key: function(values) for key, values in member.items()}
        elif type(member) is NStep:
            members[name] = rebuild_batch(member, function)
        else:
            members[name] = function(member)
    return rebuilt
