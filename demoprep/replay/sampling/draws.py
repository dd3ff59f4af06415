"""What a buffer asks of a sampler.

A sampler, such as `Prioritized()`, is only settings, so one can serve several buffers. Each buffer
gets a `Draws` object of its own, which holds the state and does the drawing.

A `Draws` knows nothing of rows or sequences. It chooses among numbered slots in two parts. Every
slot of the demonstrations is full and stays so. The agent's slots fill and empty as steps come
and go.

To add a sampler, subclass `Sampler` and `Draws`, and export the first from `demoprep.replay`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np

from demoprep.base.arrays import Array

# The two parts. The numbers are positions in whatever has an item for each part.
DEMOS = 0
AGENT = 1

ByPart = tuple[Array, Array]
"""Some slots or ids of the demonstrations, and some of the agent. Both are int64."""

NO_SLOTS = np.zeros(0, np.int64)


class Draws(ABC):
    """The state of one sampler in one buffer. The defaults suit a sampler without priorities."""

    @abstractmethod
    def add(self, slots: Array, actions: Array, errors: Array) -> None:
        """Fill empty slots of the agent. All arrays are (N,); NaN is an error not given."""

    @abstractmethod
    def remove(self, slots: Array) -> None:
        """Empty full slots of the agent."""

    @abstractmethod
    def can_draw(self, part: int) -> bool:
        """Say whether the part has a slot that may be drawn."""

    @abstractmethod
    def draw(self, count: int, rng: np.random.Generator, parts: tuple[int, ...]) -> ByPart:
        """Draw `count` slots with replacement from these parts, taken as one set.

        `rng` is the only source of chance, so that a saved state gives the same draws.
        """

    def update(self, part: int, slots: Array, errors: Array) -> None:
        """Take a learner's errors for some full slots. Of repeated slots, the last wins."""
        return

    def weigh(
        self, slots: ByPart, demo_share: float | None, batch_number: int, beta: float | None
    ) -> tuple[Array, Array] | None:
        """Return the slots' (B,) importance weights, and their float32 chances in one draw.

        Args:
            demo_share: The share of draws that go to the demonstrations, if one is set.
            batch_number: How many batches came before, for settings that follow a schedule.
            beta: Replaces the sampler's own for this batch.
        """
        return None

    def metrics(self, batch_number: int) -> dict[str, float]:
        """Return the sampler's own figures for `Replay.metrics`."""
        return {}

    @abstractmethod
    def state_dict(self) -> dict[str, Any]:
        """Return a copy of the state, as NumPy arrays and plain values."""

    @abstractmethod
    def load_state_dict(self, state: dict[str, Any]) -> None: ...


@dataclass(frozen=True)
class Sampler(ABC):
    """A sampler's settings, each with a default. It pickles as its arguments."""

    @abstractmethod
    def start(self, demos: int, agent: int, demo_actions: Callable[[], Array]) -> Draws:
        """Make the state with which one buffer draws, given how many slots each part has.

        `demo_actions` reads the (demos,) action ids, which takes a pass over the dataset.
        """

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), astuple(self)


def sampler_settings(sampler: Sampler) -> dict[str, Any]:
    """Describe it for a saved state. Without the defaults, a new setting refuses no old state."""
    kind = type(sampler)
    defaults = vars(kind())
    changed = {key: value for key, value in vars(sampler).items() if value != defaults[key]}
    return {"sampler": kind.__name__, **changed}
