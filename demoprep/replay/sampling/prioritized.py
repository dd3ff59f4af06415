"""Prioritized replay: slots with large errors are drawn more often.

A slot's *mass* is (|error| + epsilon) ** alpha, and its chance is its share of the total mass.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from demoprep.base import checks
from demoprep.base.arrays import Array
from demoprep.replay.sampling.draws import AGENT, DEMOS, NO_SLOTS, ByPart, Draws, Sampler
from demoprep.replay.sampling.sum_tree import TINY_MASS, SumTree, multiples

_HUGE_MASS = 1e200
"""No mass is larger, so that no sum of masses overflows float64."""
_FIRST_MASS = 1.0
"""The mass of every slot before any error is known."""


@dataclass(frozen=True)
class Prioritized(Sampler):
    """Rows in proportion to (|error| + epsilon) ** alpha (Schaul et al. 2016).

    Args:
        alpha: 0 is uniform.
        beta: How much of the bias `Batch.weight` undoes.
        beta_batches: Raise beta linearly to 1 over this many batches.
        epsilon: Keeps a row with no error in play.
        demo_epsilon: The same for demonstrations; DQfD's bonus is 1.0. By default `epsilon`.
        normalize: Divide weights by the largest possible in the "buffer", or in the "batch".
    """

    alpha: float = 0.6
    beta: float = 0.4
    beta_batches: int | None = None
    epsilon: float = 1e-6
    demo_epsilon: float | None = None
    normalize: str = "buffer"

    def __post_init__(self) -> None:
        checked = vars(self)
        checked["alpha"] = checks.number("alpha", self.alpha, 0)
        checked["beta"] = checks.number("beta", self.beta, 0, 1)
        checked["epsilon"] = checks.number("epsilon", self.epsilon, 0)
        checks.choice("normalize", self.normalize, ("buffer", "batch"))
        if self.demo_epsilon is not None:
            checked["demo_epsilon"] = checks.number("demo_epsilon", self.demo_epsilon, 0)
        if self.beta_batches is not None:
            checked["beta_batches"] = checks.integer("beta_batches", self.beta_batches)

    def start(self, demos: int, agent: int, demo_actions: Callable[[], Array]) -> Draws:
        return PriorityDraws(self, demos, agent)


class PriorityDraws(Draws):
    """Keeps the masses of each part's slots, `demos` and `agent` of them, in a sum tree."""

    def __init__(self, settings: Prioritized, demos: int, agent: int) -> None:
        self._settings = settings
        demo_epsilon = settings.epsilon if settings.demo_epsilon is None else settings.demo_epsilon

        # These lists have an item for each part, at DEMOS and AGENT.
        self._trees = [SumTree(demos), SumTree(agent)]
        self._full_slots = [demos, 0]
        self._epsilons = [demo_epsilon, settings.epsilon]
        # Epsilon usually keeps every mass above TINY_MASS, which saves each update a NumPy call.
        self._is_never_tiny = [
            min(epsilon, 1) ** settings.alpha > TINY_MASS for epsilon in self._epsilons
        ]

        self._trees[DEMOS].fill(_FIRST_MASS)
        self._largest_mass = _FIRST_MASS
        self._priority_limit = _HUGE_MASS ** (1 / max(settings.alpha, 1))

    def add(self, slots: Array, actions: Array, errors: Array) -> None:
        """Fill slots. Those with no error get the largest mass so far, so they are drawn soon."""
        masses = np.full(len(slots), self._largest_mass)
        has_error = ~np.isnan(errors)
        if has_error.any():
            masses[has_error] = self._masses_for(AGENT, errors[has_error])
        self._trees[AGENT].set(slots, masses)
        self._full_slots[AGENT] += len(slots)

    def remove(self, slots: Array) -> None:
        self._trees[AGENT].set(slots, 0.0)
        self._full_slots[AGENT] -= len(slots)

    def update(self, part: int, slots: Array, errors: Array) -> None:
        if len(slots):
            self._trees[part].set(slots, self._masses_for(part, errors))

    def can_draw(self, part: int) -> bool:
        return self._full_slots[part] > 0

    def draw(self, count: int, rng: np.random.Generator, parts: tuple[int, ...]) -> ByPart:
        """Lay the parts' masses end to end, and draw once from each of `count` equal slices."""
        demos, agent = self._trees
        demo_total = demos.total if DEMOS in parts else 0.0
        agent_total = agent.total if AGENT in parts else 0.0
        points = rng.random(count)
        points += multiples(count, 1.0)
        points *= (demo_total + agent_total) / max(count, 1)

        demo_count = points.searchsorted(demo_total) if agent_total else count
        demo_slots = agent_slots = NO_SLOTS
        if demo_count > 0:
            demo_slots = demos.find(points[:demo_count])
        if demo_count < count:
            agent_slots = agent.find(points[demo_count:] - demo_total)
        return demo_slots, agent_slots

    def weigh(
        self, slots: ByPart, demo_share: float | None, batch_number: int, beta: float | None
    ) -> tuple[Array, Array]:
        """The weight (N * P) ** -beta, divided by the largest, is (least mass / mass) ** beta."""
        demos, agent = self._trees
        if demo_share is None:
            masses = demos.masses(slots[DEMOS])
            if len(slots[AGENT]):
                masses = np.concatenate([masses, agent.masses(slots[AGENT])])
            chances = masses / (demos.total + agent.total)
            least_mass = min(demos.least, agent.least)
        else:
            masses, chances, least_mass = self._within_parts(slots, demo_share)
        if self._settings.normalize == "batch":
            least_mass = masses.min(initial=np.inf)

        if least_mass == np.inf:  # Every mass is tiny, so all slots are equally likely.
            weights = np.ones(len(masses))
        else:
            weights = least_mass / np.maximum(masses, least_mass)
            weights **= self._beta_at(batch_number) if beta is None else beta
        return weights, chances.astype(np.float32)

    def metrics(self, batch_number: int) -> dict[str, float]:
        return {"beta": self._beta_at(batch_number)}

    def state_dict(self) -> dict[str, Any]:
        return {
            "masses": [tree.leaves.copy() for tree in self._trees],
            "largest": self._largest_mass,
            "sizes": list(self._full_slots),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for tree, masses in zip(self._trees, state["masses"], strict=True):
            tree.fill(masses)
        self._largest_mass = state["largest"]
        self._full_slots = list(state["sizes"])

    def _masses_for(self, part: int, errors: Array) -> Array:
        """Turn (N,) float64 errors into masses, and remember the largest mass so far."""
        alpha = self._settings.alpha
        priorities: Array = np.abs(errors)
        priorities += self._epsilons[part]
        # Faster than `max()` on few values: with those in the tree, 3% of a batch of 32.
        highest = priorities.item(priorities.argmax())
        if highest > self._priority_limit:
            highest = self._priority_limit
            priorities = priorities.clip(max=highest)
        self._largest_mass = max(self._largest_mass, highest**alpha)
        masses: Array = priorities**alpha
        if self._is_never_tiny[part]:
            return masses
        return masses.clip(min=TINY_MASS)

    def _within_parts(self, slots: ByPart, demo_share: float) -> tuple[Array, Array, float]:
        """Return the slots' masses, their chances and the least mass, for a set share.

        Weights undo the priorities within each part, and not the share. So each part's masses are
        scaled to a mean of 1. A part with a share of 0 has no bearing on the least mass.
        """
        masses = []
        chances = []
        least_mass = np.inf
        for part, share in (DEMOS, demo_share), (AGENT, 1 - demo_share):
            tree = self._trees[part]
            scale = self._full_slots[part] / tree.total
            unscaled = tree.masses(slots[part])
            masses.append(unscaled * scale)
            chances.append(unscaled / tree.total * share)
            if share:
                least_mass = min(least_mass, tree.least * scale)
        return np.concatenate(masses), np.concatenate(chances), least_mass

    def _beta_at(self, batch_number: int) -> float:
        settings = self._settings
        if settings.beta_batches is None:
            return settings.beta
        progress = min(batch_number / settings.beta_batches, 1)
        return settings.beta + (1 - settings.beta) * progress
