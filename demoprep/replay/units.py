"""The table of what a buffer can draw. A *unit* is a row, a sequence or an episode.

The demonstrations' units have the ids from 0 on, and are never evicted. An added unit's id comes
from the number of its first step, so no id is ever used twice, and it is evicted with that step.
Its slot in the sampler is its id modulo the number of slots. Users see both parts as one `index`.
With 3 demonstrations, a capacity of 2 steps and 2 ids to a step, after 4 steps:

             demonstrations   step 0   step 1   step 2   step 3
    id          0  1  2        0  1     2  3     4  5     6  7
    slot        0  1  2           evicted        0  1     2  3
    index       0  1  2        3  4     5  6     7  8     9 10

Not every id is a unit: a step may start no macro or no sequence, or have no label.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from demoprep.base import checks
from demoprep.base.arrays import Array, Columns
from demoprep.replay.sampling.draws import AGENT, DEMOS, NO_SLOTS, ByPart, Sampler

DemoFraction = float | Callable[[int], float] | None
"""The demonstrations' share of a batch, or a schedule that gives it from the batch's number."""

Weights = tuple[Array, Array] | None
"""The (B,) weights and probabilities of some units, or None if the sampler has no priorities."""

_ONCE = np.uint32(1)
"""It has the counts' own type, for `np.add.at` takes a slow path with any other."""


@dataclass(slots=True)
class NewUnits:
    """U units that added steps have completed. Every array is (U,).

    Attributes:
        ids: `step * ids_per_step + variant`, where `step` is the number of the unit's first. The
            variant tells apart the rows of different durations that start at one step.
        actions: Each unit's action id, for a sampler that needs them.
        errors: Its first priority, or NaN where none was given.
        columns: What to keep for each unit. "duration" is its steps, if it has that.
    """

    ids: Array
    actions: Array
    errors: Array
    columns: Columns


class Units:
    """Knows which units are held, draws among them with a sampler, and counts the draws.

    Attributes:
        capacity: A unit is held while its first step is among this many newest ones.
        demos: How many units the demonstrations have.
        steps: How many steps have been added in all.
    """

    def __init__(
        self,
        sampler: Sampler,
        capacity: int,
        *,
        ids_per_step: int = 1,
        demos: int = 0,
        demo_actions: Callable[[], Array] = NO_SLOTS.copy,
        demo_fraction: DemoFraction = None,
    ) -> None:
        self.capacity = capacity
        self.ids_per_step = ids_per_step
        self.demos = demos
        self.demo_fraction = demo_fraction
        if demo_fraction is not None:
            self._fraction_at(0)  # A wrong one is refused now, and not in the middle of a run.
        self.steps = 0

        slots = capacity * ids_per_step
        self._slot_count = max(slots, 1)  # Ids are divided by it even where there are none.
        self._is_full = np.zeros(slots, bool)
        self._full_slots = 0
        self._columns: Columns = {}
        self._draws = sampler.start(demos, slots, demo_actions)
        self._times_drawn = [np.zeros(demos, np.uint32), np.zeros(slots, np.uint32)]
        self._units_drawn = [0, 0]
        self._batches = 0

    def __len__(self) -> int:
        return self.demos + self._full_slots

    # Adding

    @property
    def oldest_step(self) -> int:
        """The number of the oldest step at which a unit may still start."""
        return max(self.steps - self.capacity, 0)

    def add(self, steps: int, new: NewUnits) -> None:
        """Evict the units that so many more steps push out, and let the new ones be drawn."""
        first_id = self._oldest_id()
        id_limit = self.steps * self.ids_per_step
        self.steps += steps
        oldest_id = self._oldest_id()

        slots = np.arange(first_id, min(oldest_id, id_limit)) % self._slot_count
        slots = slots[self._is_full[slots]]
        if len(slots):
            self._is_full[slots] = False
            self._full_slots -= len(slots)
            self._times_drawn[AGENT][slots] = 0
            self._draws.remove(slots)

        # More steps than the capacity, added at once, push out their own first units.
        kept = new.ids >= oldest_id
        slots = new.ids[kept] % self._slot_count
        for name, values in new.columns.items():
            if name not in self._columns:
                self._columns[name] = np.zeros(self._slot_count, values.dtype)
            self._columns[name][slots] = values[kept]
        if len(slots):
            self._is_full[slots] = True
            self._full_slots += len(slots)
            self._draws.add(slots, new.actions[kept], new.errors[kept])

    # Finding

    def indices(self) -> Array:
        """Return the index of all units. Added ones are by their end, and then shortest first."""
        ids = np.sort(self._ids_in(np.flatnonzero(self._is_full)))
        if "duration" in self._columns:
            duration = self.columns(ids)["duration"]
            ids = ids[np.lexsort((duration, ids // self.ids_per_step + duration))]
        return np.concatenate([np.arange(self.demos), self.demos + ids])

    def check(self, index: ArrayLike) -> Array:
        """Return a user's index as (B,) int64. One that could never have been given raises."""
        return checks.positions("index", index, self.demos + self.steps * self.ids_per_step)

    def holds(self, ids: Array) -> Array:
        """Say which of these ids of added units are held. A negative one is not."""
        is_held: Array = ids >= self._oldest_id()
        is_held[is_held] = self._is_full[ids[is_held] % self._slot_count]
        return is_held

    def find(self, index: ArrayLike) -> tuple[ByPart, Array]:
        """Return the ids of a user's index, and what puts their values back in its order."""
        index = self.check(index)
        ids = index - self.demos
        is_agent = ids >= 0
        absent = index[is_agent & ~self.holds(ids)]
        if len(absent):
            raise IndexError(f"index: {absent[0]} is evicted or not complete; see indices()")
        return (index[~is_agent], ids[is_agent]), is_agent.argsort(kind="stable").argsort()

    def columns(self, ids: Array) -> Columns:
        """Return what was kept for the added units with these ids, which must be held."""
        slots = ids % self._slot_count
        return {name: values.take(slots) for name, values in self._columns.items()}

    # Drawing

    def can_draw(self) -> bool:
        """Say whether there is a unit that the sampler may draw."""
        return self._draws.can_draw(DEMOS) or self._draws.can_draw(AGENT)

    def draw(
        self, count: int, rng: np.random.Generator, beta: float | None
    ) -> tuple[ByPart, Weights]:
        """Draw the ids of the next batch. `beta` replaces the sampler's own."""
        share = self._demo_share()
        if share is None:
            slots = self._draws.draw(count, rng, (DEMOS, AGENT))
        else:
            # It rounds at random, so that the share holds on average in small batches too.
            demo_count = min(int(share * count + rng.random()), count)
            demo_slots, _ = self._draws.draw(demo_count, rng, (DEMOS,))
            _, agent_slots = self._draws.draw(count - demo_count, rng, (AGENT,))
            slots = demo_slots, agent_slots
        weights = self._draws.weigh(slots, share, self._batches, beta)

        self._batches += 1
        for part, drawn in enumerate(slots):
            if len(drawn):
                np.add.at(self._times_drawn[part], drawn, _ONCE)
                self._units_drawn[part] += len(drawn)
        return (slots[DEMOS], self._ids_in(slots[AGENT])), weights

    def weights(self, ids: ByPart) -> Weights:
        """Return the weights and probabilities that these units would have in the next batch."""
        slots = ids[DEMOS], ids[AGENT] % self._slot_count
        return self._draws.weigh(slots, self._demo_share(), self._batches, beta=None)

    def update(self, index: Array, errors: Array) -> None:
        """Pass a learner's (B,) errors on to the sampler, but not those of evicted units."""
        if not self.steps:
            # With demonstrations alone no masks are needed, which saves most of the NumPy calls.
            self._draws.update(DEMOS, index, errors)
            return
        ids = index - self.demos
        if self.demos:
            is_demo = ids < 0
            self._draws.update(DEMOS, index[is_demo], errors[is_demo])
        is_held = self.holds(ids)
        self._draws.update(AGENT, ids[is_held] % self._slot_count, errors[is_held])

    def times_drawn(self, ids: ByPart) -> Array:
        """Return how often each unit was drawn, as int64."""
        demos, agent = self._times_drawn
        counts = [demos[ids[DEMOS]], agent[ids[AGENT] % self._slot_count]]
        return np.concatenate(counts, dtype=np.int64)

    def metrics(self) -> dict[str, float]:
        """Return the figures of `Replay.metrics`."""
        draws_of_held = sum(int(counts.sum()) for counts in self._times_drawn)
        return {
            "batches": self._batches,
            "demo_rows": self.demos,
            "agent_rows": self._full_slots,
            "demo_share": self._units_drawn[DEMOS] / max(sum(self._units_drawn), 1),
            "mean_times_drawn": draws_of_held / max(len(self), 1),
            "max_times_drawn": max(int(counts.max(initial=0)) for counts in self._times_drawn),
            **self._draws.metrics(self._batches),
        }

    # Saving

    def state_dict(self) -> dict[str, Any]:
        return {
            "steps": self.steps,
            "is_full": self._is_full.copy(),
            "columns": {name: values.copy() for name, values in self._columns.items()},
            "draws": self._draws.state_dict(),
            "times_drawn": [counts.copy() for counts in self._times_drawn],
            "units_drawn": list(self._units_drawn),
            "batches": self._batches,
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.steps = state["steps"]
        self._is_full = state["is_full"].copy()
        self._full_slots = int(self._is_full.sum())
        self._columns = {name: values.copy() for name, values in state["columns"].items()}
        self._draws.load_state_dict(state["draws"])
        self._times_drawn = [counts.copy() for counts in state["times_drawn"]]
        self._units_drawn = list(state["units_drawn"])
        self._batches = state["batches"]

    def _oldest_id(self) -> int:
        return self.oldest_step * self.ids_per_step

    def _ids_in(self, slots: Array) -> Array:
        """Of the ids that share a slot, only one is not evicted."""
        if not len(slots):
            return slots
        oldest_id = self._oldest_id()
        ids: Array = oldest_id + (slots - oldest_id) % self._slot_count
        return ids

    def _demo_share(self) -> float | None:
        """Return the demonstrations' share of the next batch, or None if the parts count as one."""
        if self.demo_fraction is None:
            return None
        if not (self._draws.can_draw(DEMOS) and self._draws.can_draw(AGENT)):
            return None
        return self._fraction_at(self._batches)

    def _fraction_at(self, batch_number: int) -> float:
        fraction = self.demo_fraction
        if callable(fraction):
            fraction = fraction(batch_number)
        return checks.number("demo_fraction", fraction, 0, 1)
