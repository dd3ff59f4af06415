"""What a user can do with the items of any view: count them, index them and iterate over them."""

import sys
from collections.abc import Sequence
from typing import Generic, TypeVar

from numpy.typing import ArrayLike

from demoprep.base import checks
from demoprep.reader.batch import slice_batch
from demoprep.reader.iterator import Batches
from demoprep.reader.orders import Shuffle
from demoprep.reader.schedule import Schedule
from demoprep.reader.views import View

T = TypeVar("T")


class Items(Generic[T]):
    """The base of `Dataset`, `Windows` and `Mix`. It keeps the view out of the public API."""

    def __init__(self, view: View[T]) -> None:
        self._view = view
        self._count = int(view.counts.sum())

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, indices: ArrayLike | slice) -> T:
        """These items, in this order. Repeats are allowed, and one index gives a batch of one."""
        if "torch.utils.data" in sys.modules:
            # A `DataLoader` may be asking, and this tells it how to join batches of one.
            import demoprep.reader.tensor_batches  # noqa: F401

        view = self._view
        draft = view.draft(checks.selection(view.noun, indices, self._count))
        origin = view.origin(draft, [part.reader.stored for part in view.parts])
        return view.add_frames(draft.batch, draft.stacks, [origin])

    def __getitems__(self, indices: Sequence[int]) -> list[T]:
        """A batch of one for each index, all read at once. PyTorch's `DataLoader` calls this."""
        batch = self[indices]
        return [slice_batch(batch, slice(place, place + 1)) for place in range(len(indices))]

    def batches(
        self,
        batch_size: int,
        *,
        shuffle: Shuffle = None,
        seed: int = 0,
        epochs: int | None = 1,
        rank: int = 0,
        world_size: int = 1,
        prefetch: int = 0,
        drop_last: bool = False,
    ) -> Batches[T]:
        """Every item once per epoch, unless this is a mix with weights.

        Args:
            batch_size: Items per batch, on each rank.
            shuffle: False for stored order; True or "transitions" for a new order of all items in
                each epoch; "episodes" for a new order of episodes, each episode in order; "blocks"
                for a new order that reads each frame about once, which suits data that is
                compressed or larger than memory. None is False, but True for a mix with weights.
            seed: With the epoch's number it fixes the order. Give every rank the same.
            epochs: None goes on for ever.
            rank, world_size: This process's share. All ranks yield equally many batches.
            prefetch: How many batches a thread reads ahead.
            drop_last: Leave out the items at the end of an epoch that make no full batch.

        Returns:
            An iterator with `state_dict()` and `load_state_dict()`.
        """
        schedule = Schedule(self._view, batch_size, shuffle, seed, rank, world_size, drop_last)
        return schedule.batches(epochs, prefetch)
