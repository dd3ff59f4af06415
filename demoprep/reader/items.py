"""What a user can do with the items of any view: count them, index them and iterate over them."""

from typing import Generic, TypeVar

from numpy.typing import ArrayLike

from demoprep.base import checks
from demoprep.reader.iterator import Batches
from demoprep.reader.schedule import Schedule, Shuffle
from demoprep.reader.views import View

T = TypeVar("T")


class Items(Generic[T]):
    """The base of `Dataset` and `Clips`. It keeps the view's own members out of the public API."""

    def __init__(self, view: View[T]) -> None:
        self._view = view
        self._count = int(view.counts.sum())

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, indices: ArrayLike | slice) -> T:
        """These items, in this order. Repeats are allowed, and one index gives a batch of one."""
        view = self._view
        batch, location, stacks = view.draft(checks.selection(view.noun, indices, self._count))
        return view.add_frames(batch, stacks, [(view.reader.stored, location)])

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
    ) -> Batches[T]:
        """Every row or clip once per epoch. An epoch's last batch may be short.

        Args:
            batch_size: Items per batch, on each rank.
            shuffle: None for stored order; "episodes" for a new order of episodes in each epoch,
                each episode in order; "transitions" for a new order of all rows; "blocks" for
                a new order that reads each frame about once, which suits data that is compressed
                or larger than memory. For clips it is true or false.
            seed: With the epoch's number it fixes the order. Give every rank the same.
            epochs: None goes on for ever.
            rank, world_size: This process's share. All ranks yield equally many batches.
            prefetch: How many batches a thread reads ahead.

        Returns:
            An iterator with `state_dict()` and `load_state_dict()`.
        """
        schedule = Schedule(self._view, batch_size, shuffle, seed, rank, world_size)
        return schedule.batches(epochs, prefetch)
