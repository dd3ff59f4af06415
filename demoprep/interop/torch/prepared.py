"""Finds the rows that a process must give to a loader from `accelerator.prepare`.

Accelerate expects a dataset to give all its rows, and divides them in one of two ways. With two
processes, and the batches a, b, c and d:

    dispatching   The first process reads a b c d. It joins a and b, and sends a half to each.
    sharding      Both read a b c d. The first keeps a and c, and the second b and d.

All the rows are therefore a safe answer to any prepared loader. But sharding would then read every
batch in every process, and repeat whole batches at the end. So each process reads only its own
share, and offers each batch once for every process. The first offers a a b b, and keeps a and b.
"""

from dataclasses import dataclass
from typing import Any

from torch.utils.data import DataLoader

from demoprep.errors import UsageError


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
    _refuse_stateful(loader)
    shard: Any = loader.dataset
    if type(shard).__name__ != "IterableDatasetShard":
        _refuse_any_order(loader)
        return ALL_ROWS
    if loader.batch_size is not None:
        return ALL_ROWS
    # Accelerate fails on the None of a loader whose items are whole batches. It means one item.
    shard.batch_size = 1
    if shard.dataset is not batches:
        return ALL_ROWS  # A wrapper may split or drop batches, so copies would not line up.
    return Part(
        rank=shard.process_index, world_size=shard.num_processes, copies=shard.num_processes
    )


def _refuse_stateful(loader: DataLoader[Any]) -> None:
    """On several processes, Accelerate's stateful loader resumes at the wrong batch.

    Dispatching saves a dataset's state after it has read ahead, and every process writes its state
    to one file, although only the first knows the position. Sharding hides the dataset's state, so
    the epoch is lost, and the loader skips too many batches when it resumes for the second time.
    """
    if getattr(loader, "use_stateful_dataloader", False):
        raise UsageError(
            "on several processes, a loader prepared with use_stateful_dataloader=True would lose "
            "rows when it resumes; leave the loader out of prepare, and give a torchdata "
            "StatefulDataLoader to accelerator.register_for_checkpointing"
        )


def _refuse_any_order(loader: DataLoader[Any]) -> None:
    """Dispatching evens out only the last batch. Of an earlier short one, it drops rows."""
    if loader.num_workers > 1 and not getattr(loader, "in_order", True):
        raise UsageError(
            "with in_order=False, accelerator.prepare would lose rows of the epoch's short batch; "
            "leave in_order out, or give Accelerate dispatch_batches=False"
        )
