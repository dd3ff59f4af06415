"""A *view* numbers the items of a dataset, such as its rows or its clips, and builds batches of
any of them. An order says which numbers come when, and `schedule.py` joins the two.
"""

from abc import ABC, abstractmethod
from typing import Any, Generic, NamedTuple, TypeVar

from demoprep.base.arrays import Array
from demoprep.reader.reader import Reader
from demoprep.reader.store import FrameSource

T = TypeVar("T")

Origins = list[tuple[FrameSource, Array]]
"""For each part of a batch, the source of its frames and its (slots, items) location there."""


class Draft(NamedTuple, Generic[T]):
    """A batch of B items that lacks only its frames.

    Attributes:
        location: (slots, B) int64, where the items' episodes lie in the store.
        stacks: (M, B, K) int64, the observations whose frames it lacks.
    """

    batch: T
    location: Array
    stacks: Array


class Spans(NamedTuple):
    """Where B items lie in their episodes. Each array is (B,) int64.

    Attributes:
        last_step: The item's last step. It never falls from one item of an episode to the next.
        oldest, newest: The first and the last observation whose frame the item needs.
    """

    episode: Array
    last_step: Array
    oldest: Array
    newest: Array


class View(ABC, Generic[T]):
    """Items that are numbered by episode. It can be pickled, and threads may share it.

    Attributes:
        noun: What messages call the items.
        counts: (E,) int64, the items of each episode.
        settings: What a saved state must agree with, beside the dataset and the order.
        width: About how many steps' values an item has.
        reach: At most how many frames an item needs beside that of its last step.
        lookback: How many of those come before it. It fixes the order "blocks", so it must not
            depend on options that leave the items the same.
    """

    noun: str
    reader: Reader
    counts: Array
    settings: dict[str, Any]
    width: int
    reach: int
    lookback: int

    @abstractmethod
    def draft(self, index: Array) -> Draft[T]:
        """Read all but the frames of the items with these (B,) int64 numbers, which must exist."""

    @abstractmethod
    def add_frames(self, batch: T, stacks: Array, origins: Origins) -> T:
        """Read the frames of a draft, or of a slice of one, into its batch, and return that."""

    @abstractmethod
    def spans(self, index: Array) -> Spans:
        """Return where the (B,) items lie."""

    @abstractmethod
    def checked_shuffle(self, shuffle: Any) -> Any:
        """Return a user's `shuffle` as a saved state records it, or refuse it."""
