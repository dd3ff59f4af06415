"""`demoprep.mix`: the items of several views as one view."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from demoprep.base import checks
from demoprep.base.arrays import Array
from demoprep.base.wording import counted
from demoprep.errors import UsageError
from demoprep.reader.batch import map_arrays
from demoprep.reader.dataset import view_of
from demoprep.reader.items import Items
from demoprep.reader.mix_checks import check_alike
from demoprep.reader.mix_frames import mixed_frames
from demoprep.reader.store import DatasetFrames
from demoprep.reader.views import DatasetView, Draft, Origin, Origins, View

T = TypeVar("T")

_MOST_PARTS = 10_000


def mix(parts: Iterable[Items[T]], weights: Iterable[float] | None = None) -> "Mix[T]":
    """Read several datasets, or windows of several, as one. No file is written.

    `batch.source` is each item's position in `parts`, and `index` and `episode` count within that
    part. An epoch has as many items as all parts together. Indexing counts through the parts, one
    after the other, and knows no weights. `threads` and `share_frames` are the first part's.

    With `shuffle="blocks"`, the parts divide the memory for pools by weight. With large frames, a
    part of little weight may then hold only a block or two, and is mixed less.

    Args:
        parts: Views of one kind, with the same fields and the same meanings of their ids.
        weights: How often each part is drawn, in any unit. A part goes through its own epochs at
            its own pace. Without weights, every item comes once in an epoch.
    """
    if isinstance(parts, Items):
        raise UsageError("parts must be a list, as in mix([a, b])")
    return Mix(checks.ordered_items("parts", parts, _MOST_PARTS), weights)


class Mix(Items[T]):
    """The items of several views, one part after the other. Get it from `demoprep.mix`."""

    def __init__(self, parts: list[Items[T]], weights: Iterable[float] | None) -> None:
        if not parts:
            raise UsageError("parts is empty; give at least one dataset, or its windows")
        views = [_view_of_part(position, part) for position, part in enumerate(parts)]
        check_alike(views)
        self._parts = parts
        numbers = None if weights is None else _checked_weights(weights, parts)
        super().__init__(MixView(views, numbers))

    def __reduce__(self) -> tuple[Any, ...]:
        return Mix, (self._parts, self._view.weights)

    def __repr__(self) -> str:
        weights = f", by the weights {self._view.weights}" if self._view.weights else ""
        return f"<Mix of {counted(len(self._parts), 'part')}: {len(self):,} items{weights}>"


def _view_of_part(position: int, part: object) -> DatasetView[Any]:
    view = view_of(part, f"parts[{position}]")
    if not isinstance(view, DatasetView):
        raise UsageError(f"parts[{position}] is a mix; list its parts in this one")
    return view


def _checked_weights(weights: Iterable[float], parts: list[Items[T]]) -> list[float]:
    given = checks.ordered_items("weights", weights, _MOST_PARTS)
    if len(given) != len(parts):
        raise UsageError(
            f"weights has {counted(len(given), 'number')} for {counted(len(parts), 'part')}; "
            "give one for each"
        )
    numbers = [checks.number(f"weights[{at}]", weight, 0) for at, weight in enumerate(given)]
    if not any(numbers):
        raise UsageError("weights are all 0; give at least one part a weight above 0")
    for position, part in enumerate(parts):
        if numbers[position] and not len(part):
            raise UsageError(f"weights[{position}] is not 0, but its part is empty; leave it out")
    return numbers


class MixView(View[T]):
    """Drafts each part's items with the part, and puts them in their places."""

    def __init__(self, parts: Sequence[DatasetView[T]], weights: list[float] | None) -> None:
        self._parts = parts
        sizes = [part.counts.sum() for part in parts]
        self._ends = np.cumsum(sizes)
        self._first_items = self._ends - sizes
        self.noun = parts[0].noun
        self.counts = np.concatenate([part.counts for part in parts])
        self.weights = weights
        self.settings = {"parts": [part.settings for part in parts], "weights": weights}
        self.item_bytes = parts[0].item_bytes

    @property
    def parts(self) -> Sequence[DatasetView[T]]:
        return self._parts

    def split(self, index: Array) -> list[tuple[Array, Array]]:
        source = self._ends.searchsorted(index, "right")
        places = [np.flatnonzero(source == part) for part in range(len(self._parts))]
        return [(own, index[own] - self._first_items[part]) for part, own in enumerate(places)]

    def draft(self, index: Array) -> Draft[T]:
        pieces = [
            (places, part.draft(own))
            for part, (places, own) in zip(self._parts, self.split(index), strict=True)
            if len(own) or not len(index)
        ]
        drafts = [draft for _, draft in pieces]
        interleaved = partial(_interleaved, [places for places, _ in pieces])
        batch: Any = map_arrays(interleaved, *[draft.batch for draft in drafts])
        stacks = interleaved(*[draft.stacks.swapaxes(0, 1) for draft in drafts]).swapaxes(0, 1)
        # The parts' stores may have more or fewer slots, and none looks past its own.
        slot_count = max(len(draft.location) for draft in drafts)
        location = np.zeros((slot_count, len(index)), np.int64)
        for places, draft in pieces:
            location[: len(draft.location), places] = draft.location
        source = self._ends.searchsorted(index, "right")
        return Draft(replace(batch, source=source), location, stacks)

    def origin(self, draft: Draft[T], sources: Sequence[DatasetFrames]) -> Origin:
        batch: Any = draft.batch
        threads = self._parts[0].reader.stored.threads
        return mixed_frames(sources, batch.source, draft.location, draft.stacks, threads)

    def add_frames(self, batch: T, stacks: Array, origins: Origins) -> T:
        return self._parts[0].add_frames(batch, stacks, origins)


def _interleaved(places: list[Array], *arrays: Array) -> Array:
    """Return one array that has the items of each of `arrays` at its own (N,) places."""
    first = arrays[0]
    joined = np.empty((sum(map(len, places)), *first.shape[1:]), first.dtype)
    # NumPy moves an item faster if it is one value, of as many bytes.
    item = np.dtype(f"V{math.prod(first.shape[1:]) * first.itemsize}")
    for own, values in zip(places, arrays, strict=True):
        joined.reshape(-1).view(item)[own] = values.ravel().view(item)
    return joined
