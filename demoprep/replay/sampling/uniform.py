"""The samplers without priorities. Both give each group of slots an equal share of a batch.

`ActionBalanced` has a group for each action, and `Uniform` has a single group. A *pool* is the
list of a group's slots in one part.
"""

from array import array
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from demoprep.base import checks
from demoprep.base.arrays import Array
from demoprep.errors import UsageError
from demoprep.replay.sampling.draws import AGENT, DEMOS, NO_SLOTS, ByPart, Draws, Sampler

_ONLY_GROUP = 0


@dataclass(frozen=True)
class Uniform(Sampler):
    """Every row is equally likely, with replacement."""

    def start(self, demos: int, agent: int, demo_actions: Callable[[], Array]) -> Draws:
        return GroupDraws(demos, agent)


@dataclass(frozen=True)
class ActionBalanced(Sampler):
    """Equally many rows of each action that occurs, or of those among `actions` (ids) that do."""

    actions: Iterable[int] | None = None

    def __post_init__(self) -> None:
        if self.actions is None:
            return
        given = checks.items("actions", self.actions)
        ids = {checks.integer("an action", action, 0) for action in given}
        vars(self)["actions"] = tuple(sorted(ids))

    def start(self, demos: int, agent: int, demo_actions: Callable[[], Array]) -> Draws:
        return GroupDraws(demos, agent, demo_actions(), allowed=self.actions)


def sampler_or_uniform(sampler: object) -> Sampler:
    """Return the user's sampler, or the default for None."""
    if sampler is None:
        return Uniform()
    if not isinstance(sampler, Sampler):
        raise UsageError(
            f"sampler must be Uniform(), ActionBalanced() or Prioritized(), not {sampler!r}"
        )
    return sampler


class GroupDraws(Draws):
    """Gives each group an equal share, and every slot of a group an equal chance.

    Args:
        demos, agent: How many slots each part has.
        demo_actions: The (demos,) action ids if a slot's group is its action, and otherwise None.
        allowed: The only groups to draw from. None allows all.
    """

    def __init__(
        self,
        demos: int,
        agent: int,
        demo_actions: Array | None = None,
        allowed: Iterable[int] | None = None,
    ) -> None:
        self._by_action = demo_actions is not None
        self._allowed = None if allowed is None else set(allowed)
        self._demo_pools = _demo_pools(demos, demo_actions)
        # An `array` grows like a list, but takes only four bytes for a slot. No pool is empty.
        self._agent_pools: dict[int, array[int]] = {}
        self._group_of_slot = np.zeros(agent, np.int32)
        self._position_of_slot = np.zeros(agent, np.int32)

    def add(self, slots: Array, actions: Array, errors: Array) -> None:
        for slot, action in zip(slots.tolist(), actions.tolist(), strict=True):
            self._append(slot, group=action if self._by_action else _ONLY_GROUP)

    def remove(self, slots: Array) -> None:
        """A pool's last slot moves into the gap, so that no other has to move."""
        for slot in slots.tolist():
            group = int(self._group_of_slot[slot])
            position = self._position_of_slot[slot]
            pool = self._agent_pools[group]
            last_slot = pool[-1]
            pool[position] = last_slot
            self._position_of_slot[last_slot] = position
            pool.pop()
            if not pool:
                del self._agent_pools[group]

    def can_draw(self, part: int) -> bool:
        pools = self._demo_pools if part == DEMOS else self._agent_pools
        return bool(pools if self._allowed is None else self._allowed & pools.keys())

    def draw(self, count: int, rng: np.random.Generator, parts: tuple[int, ...]) -> ByPart:
        """Each draw picks a group, and then a position in its two pools laid end to end."""
        if not count:
            return NO_SLOTS, NO_SLOTS
        demos = self._demo_pools if DEMOS in parts else {}
        agent = self._agent_pools if AGENT in parts else {}
        present = demos.keys() | agent.keys()
        if self._allowed is not None:
            present &= self._allowed

        # Repeating one shuffled order gives full rounds of all groups, then distinct random ones.
        order = rng.permutation(sorted(present))[:count].tolist()
        pools = [(demos.get(group, ()), agent.get(group, ())) for group in order]
        sizes = np.array([len(demo_pool) + len(agent_pool) for demo_pool, agent_pool in pools])
        turns = np.arange(count) % len(pools)
        positions = rng.integers(sizes[turns])

        demo_slots = []
        agent_slots = []
        for turn, position in zip(turns.tolist(), positions.tolist(), strict=True):
            demo_pool, agent_pool = pools[turn]
            if position < len(demo_pool):
                demo_slots.append(demo_pool[position])
            else:
                agent_slots.append(agent_pool[position - len(demo_pool)])
        return np.array(demo_slots, np.int64), np.array(agent_slots, np.int64)

    def state_dict(self) -> dict[str, Any]:
        """The next draws depend on the order within each pool."""
        return {"pools": {group: np.array(pool) for group, pool in self._agent_pools.items()}}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._agent_pools = {}
        for group, slots in state["pools"].items():
            for slot in slots.tolist():
                self._append(slot, group)

    def _append(self, slot: int, group: int) -> None:
        pool = self._agent_pools.setdefault(group, array("i"))
        self._group_of_slot[slot] = group
        self._position_of_slot[slot] = len(pool)
        pool.append(slot)


def _demo_pools(size: int, actions: Array | None) -> Mapping[int, "range | array[int]"]:
    """Return the rising slots of each group that has any. A single group takes no memory."""
    if not size:
        return {}
    if actions is None:
        return {_ONLY_GROUP: range(size)}
    slots = np.argsort(actions, kind="stable").astype(np.min_scalar_type(size))
    groups, counts = np.unique(actions, return_counts=True)
    pools = np.split(slots, np.cumsum(counts)[:-1])
    return {
        group: array(pool.dtype.char, pool.tobytes())
        for group, pool in zip(groups.tolist(), pools, strict=True)
    }
