"""Finds the rows that a process must give to a loader from `accelerator.prepare`.

Accelerate expects a dataset to give all its rows, and divides them in one of two ways. With two
processes, and the batches a, b, c and d:

    dispatching   The first process reads a b c d. It joins a and b, and sends a half to each.
    sharding      Both read a b c d. The first keeps a and c, and the second b and d.

All the rows are therefore a safe answer to any prepared loader. But sharding would then read every
batch in every process, and repeat whole batches at the end. So each process reads only its own
share, and offers each batch once for every process. The first offers a a b b, and keeps a and b.

Dispatching evens out the last batches by repeating fewer rows than there are processes. Sharding
repeats none, so the last batches may differ in size, and a gather needs `use_gather_object=True`.

A prepared loader resumes with its `set_epoch` and `accelerator.skip_first_batches`, if the program
has saved the epoch and the count. That reads the skipped batches again.
"""

import os
from dataclasses import dataclass
from typing import Any

from torch.utils.data import DataLoader

from demoprep.errors import UsageError
from demoprep.interop.torch.callers import worker_start
from demoprep.interop.torch.epochs import epochs_in


@dataclass(frozen=True)
class Part:
    """The share of the rows that a process reads, and how often it yields each batch."""

    rank: int
    world_size: int
    copies: int = 1


ALL_ROWS = Part(rank=0, world_size=1)


def part_for(loader: DataLoader[Any], *, batches: object) -> Part:
    """Return what a prepared loader needs of a `TorchDataset`, when there are several processes.

    Args:
        loader: The prepared loader.
        batches: The `TorchDataset`, or None if a subclass may change what it yields.
    """
    _refuse_resuming(loader)
    shard: Any = loader.dataset
    if not _is_sharding(loader):
        _refuse_any_order(loader)
        return ALL_ROWS
    if loader.batch_size is not None:
        return ALL_ROWS
    _give_shard_a_batch_size(loader)
    if shard.dataset is not batches:
        return ALL_ROWS  # A wrapper may split or drop batches, so copies would not line up.
    return Part(
        rank=shard.process_index, world_size=shard.num_processes, copies=shard.num_processes
    )


def _is_sharding(loader: DataLoader[Any]) -> bool:
    return type(loader.dataset).__name__ == "IterableDatasetShard"


def _give_shard_a_batch_size(loader: DataLoader[Any]) -> None:
    """Accelerate fails on the None of a loader whose items are whole batches. It means one item."""
    shard: Any = loader.dataset
    if shard.batch_size is None:
        shard.batch_size = 1


def _refuse_resuming(loader: DataLoader[Any]) -> None:
    """On several processes, Accelerate's stateful loader saves too little, whatever the dataset.

    Dispatching saves a dataset's state after it has read ahead, and every process writes its state
    to one file, although only the first knows the position. Sharding hides the dataset's state, so
    the epoch is lost. A loader that is given no state is right in both modes.
    """
    if getattr(loader, "next_iter_state", None) is not None:
        raise UsageError(
            "on several processes, a loader prepared with use_stateful_dataloader=True would lose "
            "rows when it resumes; turn that setting off to load the rest of this checkpoint, and "
            "from then on give a torchdata StatefulDataLoader to "
            "accelerator.register_for_checkpointing, not to prepare"
        )


def _refuse_any_order(loader: DataLoader[Any]) -> None:
    """Dispatching evens out only the last batch. Of an earlier short one, it drops rows."""
    if loader.num_workers > 1 and not getattr(loader, "in_order", True):
        raise UsageError(
            "with in_order=False, accelerator.prepare would lose rows of the epoch's short batch; "
            "leave in_order out, or give Accelerate dispatch_batches=False"
        )


def _mend_shard_before_fork() -> None:
    """A stateful loader starts its workers in `prepare`, before it has called the dataset."""
    start = worker_start()
    if start and _is_sharding(start.loader) and epochs_in(start.loader.dataset):
        _give_shard_a_batch_size(start.loader)


if hasattr(os, "register_at_fork"):  # Windows cannot fork
    os.register_at_fork(before=_mend_shard_before_fork)
