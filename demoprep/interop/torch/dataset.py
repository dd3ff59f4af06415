"""The dataset that a `DataLoader` takes, and how it is divided among ranks and workers."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.utils.data import IterableDataset, get_worker_info

from demoprep.base import checks
from demoprep.errors import UsageError
from demoprep.interop.torch import callers
from demoprep.interop.torch.epochs import Epochs
from demoprep.interop.torch.prepared import Part, part_for
from demoprep.reader.dataset import view_of
from demoprep.reader.items import Items
from demoprep.reader.schedule import Schedule, Shuffle
from demoprep.reader.tensor_batches import with_tensors


class TorchDataset(IterableDataset[Any]):
    """Whole batches for `DataLoader(TorchDataset(dataset, 32), batch_size=None, num_workers=2)`.

    It yields the batches of `Dataset.batches` or `Clips.batches`, in the same order with any number
    of workers. Only with `shuffle="blocks"` does each worker mix its own part of the epoch. The
    arrays are CPU tensors in the reader's layout, so they leave a worker through shared memory.

    Each pass is the next epoch, unless `set_epoch` chooses one. `rank` and `world_size` default to
    those of `torch.distributed`, even if its process group starts later. A loader from
    `accelerator.prepare` divides the rows among Accelerate's processes.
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
    ) -> None:
        self._schedule_for = functools.partial(
            Schedule, view_of(dataset), batch_size, shuffle, seed
        )
        self._world_size = world_size
        self._own_part = _part_in_group(rank, world_size)
        self._schedules: dict[Part, Schedule[Any]] = {}
        self._schedule(self._own_part)  # This checks the arguments.
        self._awaits_group = rank is None and not _is_distributed()
        self._epochs = Epochs()

    def __getstate__(self) -> dict[str, Any]:
        """A spawned worker sees neither the process group nor the loader, so decide for it."""
        if callers.worker_start() is None:
            return vars(self)
        return vars(self) | {"_own_part": self._current_part(), "_awaits_group": False}

    def set_epoch(self, epoch: int) -> None:
        """Choose the order of all passes until the next call. Call it on every rank."""
        epoch = checks.integer("epoch", epoch, 0)
        # Every process of a prepared loader calls this first, so all set it up, or get its error.
        self._current_part()
        if self._epochs.chosen is None and callers.is_accelerate_iterating():
            # Accelerate does not count a pass that was left early, and would repeat its order.
            self._epochs.skip_to(epoch)
        else:
            self._epochs.choose(epoch)

    def __len__(self) -> int:
        part = self._current_part()
        return self._schedule(part).share.batch_count * part.copies

    def __iter__(self) -> Iterator[Any]:
        part = self._current_part()
        worker = get_worker_info()
        worker_id, worker_count = (worker.id, worker.num_workers) if worker else (0, 1)
        arrays = self._schedule(part).one_pass(self._epoch_of_pass(), worker_id, worker_count)
        # Unlike a generator, a `map` can be shared by threads, and hands out each batch once.
        batches = map(with_tensors, arrays)
        if part.copies == 1:
            return batches
        return itertools.chain.from_iterable([batch] * part.copies for batch in batches)

    def _epoch_of_pass(self) -> Callable[[], int]:
        """Return what gives the epoch of a pass that begins now, once it wants its first batch."""
        worker = get_worker_info()
        epoch = self._epochs.take_in_worker(worker.id) if worker else self._epochs.chosen
        if epoch is None:
            if not callers.is_accelerate_iterating():
                # Lightning makes iterators that it never uses, and those must not cost an epoch.
                return self._epochs.take
            # Only the first process may take batches, but all must count the pass.
            epoch = self._epochs.take()
        return lambda: epoch

    def _schedule(self, part: Part) -> Schedule[Any]:
        if part not in self._schedules:
            self._schedules[part] = self._schedule_for(rank=part.rank, world_size=part.world_size)
        return self._schedules[part]

    def _current_part(self) -> Part:
        """Return what this process reads. Lightning starts its process group only in `fit`."""
        loader = callers.prepared_loader()
        if loader is not None and _process_count() > 1:
            self._check_world_size_for_accelerate()
            has_own_iterator = type(self).__iter__ is not TorchDataset.__iter__
            return part_for(loader, batches=None if has_own_iterator else self)
        if self._awaits_group and _is_distributed():
            return _part_in_group(rank=None, world_size=self._world_size)
        return self._own_part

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
