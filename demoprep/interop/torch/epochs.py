"""Decides which epoch each pass over a `TorchDataset` is.

Workers start at any time, and some are stopped before they have run. If they counted the passes,
they could disagree with each other or with another rank's. So the process that owns the loader
counts, and gives them the epoch before they exist. Persistent workers count on from there, which
is safe because the loader sends each of them through every pass.

A `StatefulDataLoader` gives a saved state only to its workers. So they report their count, and the
process that owns the loader goes on from it.

Lightning's checkpoints carry the count too. The callback that keeps it is the trainer to `follow`.
"""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch.utils.data import get_worker_info

from demoprep.interop.torch.callers import WorkerStart, datasets_in, worker_start

_NOT_CHOSEN = -1

# The places in the memory that a dataset shares with all its workers.
_CHOSEN = 0
_IS_IN_WORKERS = 1


@dataclass(frozen=True)
class Start:
    """What a trainer says of a pass that is being made.

    Attributes:
        upcoming: The epoch of the next pass that has batches.
        is_empty: Whether this pass has none, and only ends the epoch before.
    """

    upcoming: int
    is_empty: bool


Trainer = Callable[["Epochs"], Start | None]

_trainer: Trainer | None = None


def follow(trainer: Trainer | None) -> None:
    """Let all datasets of this process ask a trainer before each pass, or stop that."""
    global _trainer
    _trainer = trainer


@dataclass(frozen=True)
class _Assignment:
    """What the workers of one iterator are told.

    Attributes:
        epoch: That of their first pass.
        progress: Where the first of them reports the epoch after its latest pass.
        is_persistent: Whether they stay for further passes.
        is_empty: Whether their first pass has no batches.
    """

    epoch: int
    progress: torch.Tensor
    is_persistent: bool
    is_empty: bool


class Epochs:
    """The epoch that the program chose, or else a count of the passes."""

    def __init__(self) -> None:
        self._shared = _in_shared_memory([_NOT_CHOSEN, False])
        self._next = 0
        self._has_counted = False
        self._progress: torch.Tensor | None = None
        self._assignments: WeakKeyDictionary[object, _Assignment] = WeakKeyDictionary()
        # These two have a meaning only in a worker.
        self._own_assignment: _Assignment | None = None
        self._has_own_count = False

    def __getstate__(self) -> dict[str, Any]:
        """A worker that is spawned gets its assignment with its copy."""
        start = worker_start()
        assignment = self.assign(start) if start else None
        return vars(self) | {
            "_own_assignment": assignment,
            "_assignments": None,
            "_progress": None,
            "_next": self._counted(),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._assignments = WeakKeyDictionary()
        if not self._shared.is_shared():  # type: ignore[no-untyped-call]
            # This is a copy, which will have workers of its own.
            self._shared = _in_shared_memory([int(self._shared[_CHOSEN]), False])

    @property
    def chosen(self) -> int | None:
        epoch = int(self._shared[_CHOSEN])
        return None if epoch == _NOT_CHOSEN else epoch

    @property
    def upcoming(self) -> int:
        """The epoch of the next pass."""
        assignment = self._find_own_assignment()
        if assignment is not None and not self._has_own_count:
            return assignment.epoch
        chosen = self.chosen
        return self._counted() if chosen is None else chosen

    @property
    def is_in_workers(self) -> bool:
        """Whether workers made the latest pass."""
        return bool(self._shared[_IS_IN_WORKERS])

    @is_in_workers.setter
    def is_in_workers(self, value: bool) -> None:
        self._shared[_IS_IN_WORKERS] = value

    @property
    def has_persistent_workers(self) -> bool:
        """Whether this process has any, or is one."""
        own = self._find_own_assignment()
        assignments = [own] if own else self._assignments.values()
        return any(assignment.is_persistent for assignment in assignments)

    def choose(self, epoch: int) -> None:
        """Give every later pass this epoch."""
        self._shared[_CHOSEN] = epoch

    def suggest(self, epoch: int) -> None:
        """Take a loader's count of the passes, as long as there is no other."""
        if not self._has_counted:
            self._next = max(self._next, epoch)

    def prepare_pass(self) -> bool:
        """Take the count of a trainer that has one. Return whether the pass must be empty."""
        if get_worker_info():
            assignment = self._find_own_assignment()
            return assignment is not None and assignment.is_empty and not self._has_own_count
        start = _trainer(self) if _trainer else None
        if start is None:
            return False
        self.count_from(start.upcoming)
        return start.is_empty

    def count_from(self, epoch: int) -> None:
        """Make this the epoch of the next pass, even if the count is past it."""
        self._next = epoch
        self._has_counted = True
        self._progress = None
        worker = get_worker_info()
        if worker is None:
            return
        self._has_own_count = True
        assignment = self._find_own_assignment()
        if worker.id == 0 and assignment is not None:
            assignment.progress.fill_(epoch)

    def take(self) -> int:
        """Count a pass, in the process that owns the loader, and return its epoch."""
        epoch = self._counted()
        self._next = epoch + 1
        self._has_counted = True
        return epoch

    def assign(self, start: WorkerStart) -> _Assignment:
        """Count one pass for all the workers of an iterator, however often it is called."""
        if start.iterator not in self._assignments:
            is_empty = self.prepare_pass()
            epoch = self.upcoming - 1 if is_empty else self.upcoming
            # The count moves into shared memory, where a worker that resumes can also lower it.
            self.count_from(0)
            self._progress = _in_shared_memory(epoch + 1)
            self.is_in_workers = True
            self._assignments[start.iterator] = _Assignment(
                epoch=epoch,
                progress=self._progress,
                is_persistent=start.loader.persistent_workers,
                is_empty=is_empty,
            )
        return self._assignments[start.iterator]

    def take_in_worker(self) -> int:
        """Count a pass of this worker, and return its epoch."""
        epoch = self.upcoming
        self.count_from(epoch + 1)
        return epoch

    def _find_own_assignment(self) -> _Assignment | None:
        """A worker has none if the dataset was made in it, or if a wrapper hides the dataset."""
        if self._own_assignment is None and get_worker_info() and (start := worker_start()):
            self._own_assignment = self._assignments.get(start.iterator)
        return self._own_assignment

    def _counted(self) -> int:
        if self._progress is None:
            return self._next
        return max(self._next, int(self._progress))


def epochs_in(root: object) -> list[Epochs]:
    """Return the epochs of each `TorchDataset` that a loader's dataset is or wraps."""
    return [
        attribute
        for dataset in datasets_in(root)
        for attribute in vars(dataset).values()
        if isinstance(attribute, Epochs)
    ]


def _in_shared_memory(integers: int | list[int]) -> torch.Tensor:
    tensor = torch.tensor(integers, dtype=torch.int64, device="cpu")
    tensor.share_memory_()  # type: ignore[no-untyped-call]
    return tensor


def _assign_before_fork() -> None:
    """Nothing is pickled for a forked worker, so its assignment must be in memory beforehand."""
    start = worker_start()
    if start is None:
        return
    for epochs in epochs_in(start.loader.dataset):
        epochs.assign(start)


if hasattr(os, "register_at_fork"):  # Windows cannot fork
    os.register_at_fork(before=_assign_before_fork)
