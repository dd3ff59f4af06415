"""A *view* numbers some items, such as a dataset's rows or its windows, and builds batches of any
of them. An order says which numbers come when, and `schedule.py` joins the two.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from demoprep.base.arrays import Array
from demoprep.reader.reader import Reader
from demoprep.reader.store import DatasetFrames, FrameSource

T = TypeVar("T")

Origin = tuple[FrameSource, Array]
"""The source of some items' frames, and their (slots, items) location there."""
Origins = list[Origin]
"""One for each stretch of a batch."""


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
        weights: How often to draw from each part, or None for every item once an epoch.
        settings: What a saved state must agree with, beside the order.
        item_bytes: About how much memory an item takes in a draft.
    """

    noun: str
    counts: Array
    weights: list[float] | None = None
    settings: dict[str, Any]
    item_bytes: int

    @property
    @abstractmethod
    def parts(self) -> "Sequence[DatasetView[T]]":
        """The views of single datasets, whose items are numbered one part after the other."""

    @abstractmethod
    def split(self, index: Array) -> list[tuple[Array, Array]]:
        """For each part, return where its items are among these (B,), and their numbers there."""

    @abstractmethod
    def draft(self, index: Array) -> Draft[T]:
        """Read all but the frames of the items with these (B,) int64 numbers, which must exist."""

    @abstractmethod
    def origin(self, draft: Draft[T], sources: Sequence[DatasetFrames]) -> Origin:
        """Return where a draft's frames are, given the source of each part's."""

    @abstractmethod
    def add_frames(self, batch: T, stacks: Array, origins: Origins) -> T:
        """Put every camera's frames of the (M, B, K) `stacks` into the batch, and return it."""


class DatasetView(View[T]):
    """A view of one dataset.

    Attributes:
        form: The user's options that give its batches their shapes and meanings, by name.
        reach: At most how many frames an item needs beside that of its last step.
        lookback: How many of those come before it. It fixes the order "blocks", so it must not
            depend on options that leave the items the same.
    """

    reader: Reader
    form: dict[str, Any]
    reach: int
    lookback: int

    @property
    def parts(self) -> "Sequence[DatasetView[T]]":
        return [self]

    def split(self, index: Array) -> list[tuple[Array, Array]]:
        return [(np.arange(len(index)), index)]

    def origin(self, draft: Draft[T], sources: Sequence[DatasetFrames]) -> Origin:
        return sources[0], draft.location

    @abstractmethod
    def spans(self, index: Array) -> Spans:
        """Return where the (B,) items lie."""
