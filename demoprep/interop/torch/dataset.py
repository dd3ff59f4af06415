"""The dataset that a `DataLoader` takes, and how it is divided among ranks and workers."""

import functools
import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch.utils.data import IterableDataset, get_worker_info

from demoprep.base import checks
from demoprep.errors import UsageError
from demoprep.interop.torch import callers
from demoprep.interop.torch.epochs import Epochs
from demoprep.interop.torch.passes import Bookmark, Pass, place_in, state_of
from demoprep.interop.torch.prepared import Part, part_for
from demoprep.reader.dataset import view_of
from demoprep.reader.items import Items
from demoprep.reader.orders import Shuffle
from demoprep.reader.schedule import Schedule


class TorchDataset(IterableDataset[Any]):
    """Whole batches for `DataLoader(TorchDataset(dataset, 32), batch_size=None, num_workers=2)`.

    It yields the batches of `dataset.batches`, in the same order with any number of workers. Only
    with `shuffle="blocks"` does each worker mix its own part of the epoch. The arrays are CPU
    tensors in the reader's layout, so they leave a worker through shared memory.

    Each pass is the next epoch, unless `set_epoch` chooses one. With torchdata's
    `StatefulDataLoader`, a program resumes at the exact batch. A state that was saved after a
    pass's last batch, but inside the loop over it, resumes with an empty pass.

    A dataset that wraps this one must keep it in an attribute, or in a list or dict that is one.
    Otherwise the program must call `set_epoch`. To resume, the wrapper must pass on `state_dict`
    and `load_state_dict`, and hold no rows back.

    `rank` and `world_size` default to those of `torch.distributed`, even if its process group
    starts later. A loader from `accelerator.prepare` divides the rows among Accelerate's processes.
    """

    def __init__(
        self,
        dataset: Items[Any],
        batch_size: int,
        *,
        shuffle: Shuffle = None,
        seed: int = 0,
        rank: int | None = None,
        world_size: int | None = None,
        drop_last: bool = False,
    ) -> None:
        self._schedule_for = functools.partial(
            Schedule, view_of(dataset), batch_size, shuffle, seed, drop_last=drop_last
        )
        self._world_size = world_size
        self._own_part = _part_in_group(rank, world_size)
        self._schedules: dict[Part, Schedule[Any]] = {}
        self._schedule(self._own_part)  # This checks the arguments.
        self._awaits_group = rank is None and not _is_distributed()
        self._epochs = Epochs()
        self._bookmark = Bookmark(self._epochs)

    def __getstate__(self) -> dict[str, Any]:
        """A spawned worker sees neither the process group nor the loader, so decide for it."""
        if callers.worker_start() is None:
            return vars(self)
        return vars(self) | {"_own_part": self._current_part(), "_awaits_group": False}

    def set_epoch(self, epoch: int) -> None:
        """Choose the order of all passes until the next call. Call it on every rank.

        Call it before the pass's iterator is made. Lightning makes its first before
        `on_train_epoch_start`, and Accelerate's stateful loader in `prepare`. With a prepared
        loader, call the loader's `set_epoch` instead.
        """
        epoch = checks.integer("epoch", epoch, 0)
        # Every process of a prepared loader calls this first, so all set it up, or get its error.
        self._current_part()
        if self._epochs.chosen is None and callers.is_accelerate_iterating():
            # Accelerate does not count a pass that was left early, and would repeat its order.
            self._epochs.suggest(epoch)
        else:
            self._epochs.choose(epoch)

    def state_dict(self) -> dict[str, Any]:
        """Return the epoch and the position after the last batch handed out, as plain values.

        Raises:
            UsageError: If workers or Accelerate have read ahead. Their loader has the state then.
        """
        self._check_wrapper_in_worker()
        return state_of(self._bookmark.place(), self._schedule(self._current_part()))

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Let the next pass go on from a state that any rank saved with the same settings."""
        self._bookmark.load(place_in(state, self._schedule(self._current_part())))

    def __len__(self) -> int:
        part = self._current_part()
        return self._schedule(part).share.batch_count * part.copies

    def __iter__(self) -> Iterator[Any]:
        part = self._current_part()
        batches = Pass(self._schedule(part), self._bookmark, self._epochs.chosen)
        if part.copies == 1:
            return batches
        return itertools.chain.from_iterable([batch] * part.copies for batch in batches)

    def _schedule(self, part: Part) -> Schedule[Any]:
        if part not in self._schedules:
            self._schedules[part] = self._schedule_for(rank=part.rank, world_size=part.world_size)
        return self._schedules[part]

    def _current_part(self) -> Part:
        """Return what this process reads. Lightning starts its process group only in `fit`."""
        loader = callers.prepared_loader()
        if loader is not None and _process_count() > 1:
            self._check_world_size_for_accelerate()
            return part_for(loader, batches=None if self._has_own_iterator() else self)
        if self._awaits_group and _is_distributed():
            return _part_in_group(rank=None, world_size=self._world_size)
        return self._own_part

    def _has_own_iterator(self) -> bool:
        return type(self).__iter__ is not TorchDataset.__iter__

    def _check_wrapper_in_worker(self) -> None:
        """A generator opens its pass late, and until then a worker's state is of the one before."""
        worker = get_worker_info()
        if worker is None or not self._epochs.has_persistent_workers:
            return
        if worker.dataset is not self or self._has_own_iterator():
            raise UsageError(
                "persistent workers cannot save the state of a TorchDataset behind another "
                "__iter__; change the batches in a collate_fn, or leave out persistent_workers"
            )

    def _check_world_size_for_accelerate(self) -> None:
        if self._world_size not in (None, 1, _process_count()):
            raise UsageError(
                f"accelerator.prepare divides the rows among {_process_count()} processes, but "
                f"this TorchDataset has world_size={self._world_size}; leave out rank and "
                "world_size, or leave its loader out of prepare"
            )


def _part_in_group(rank: int | None, world_size: int | None) -> Part:
    """Fill in what the program left out from `torch.distributed`."""
    if world_size is None:
        world_size = _process_count()
    if rank is None:
        # With `world_size=1` every process asks for all the rows, whatever its own rank.
        is_split = _is_distributed() and world_size > 1
        rank = torch.distributed.get_rank() if is_split else 0
    return Part(rank=rank, world_size=world_size)


def _is_distributed() -> bool:
    return torch.distributed.is_available() and torch.distributed.is_initialized()


def _process_count() -> int:
    return torch.distributed.get_world_size() if _is_distributed() else 1
