"""Finds out, from the call stack, which loader is using a dataset.

A `DataLoader` does not tell its dataset that it starts workers, and Accelerate does not tell it
that it divides the batches among processes. Both change which rows the dataset must give, and
neither library has a hook for it:

- `get_worker_info` and `worker_init_fn` act in a worker, which may start late or never. They do
  not tell two passes with one seed apart, and the workers of a pass must agree on its epoch.
- A prepared loader calls only `set_epoch`, `__len__` and `__iter__`, as any program may. Yet it
  needs all the rows where a plain loader in the same process needs that rank's.

No other module reads the stack.
"""

import inspect
from collections.abc import Iterator
from dataclasses import dataclass
from types import FrameType
from typing import Any

from torch.utils.data import DataLoader, IterableDataset


@dataclass(frozen=True)
class WorkerStart:
    """A loader that is starting its workers, and the iterator that they will all serve."""

    loader: DataLoader[Any]
    iterator: object


def worker_start() -> WorkerStart | None:
    """Return the start of workers that led to this call. A forked worker still sees its own."""
    for frame in _frames():
        if frame.f_code.co_name != "__init__" or "loader" not in frame.f_code.co_varnames:
            continue
        loader = frame.f_locals.get("loader")
        iterator = frame.f_locals.get("self")
        if isinstance(loader, DataLoader) and loader.num_workers and isinstance(iterator, Iterator):
            return WorkerStart(loader=loader, iterator=iterator)
    return None


def prepared_loader() -> DataLoader[Any] | None:
    """Return the loader from `accelerator.prepare` that led to this call, if one did."""
    for frame in _accelerate_frames():
        caller = frame.f_locals.get("self")
        if isinstance(caller, DataLoader):
            return caller
    return None


def is_accelerate_iterating() -> bool:
    """Say whether this call comes from a pass of a prepared loader, and not from the program."""
    return any(frame.f_code.co_name == "__iter__" for frame in _accelerate_frames())


def datasets_in(root: object) -> list[IterableDataset[Any]]:
    """Return an iterable dataset, and those that it wraps or chains at any depth."""
    found: dict[int, IterableDataset[Any]] = {}
    waiting = [root]
    while waiting:
        dataset = waiting.pop()
        if not isinstance(dataset, IterableDataset) or id(dataset) in found:
            continue
        found[id(dataset)] = dataset
        for attribute in vars(dataset).values():
            if isinstance(attribute, dict):
                waiting.extend(attribute.values())
            elif isinstance(attribute, list | tuple):
                waiting.extend(attribute)
            else:
                waiting.append(attribute)
    return list(found.values())


def _accelerate_frames() -> Iterator[FrameType]:
    for frame in _frames():
        # Any module of the package counts, for a loader that went unnoticed would lose rows.
        if frame.f_globals.get("__name__", "").startswith("accelerate."):
            yield frame


def _frames() -> Iterator[FrameType]:
    frame = inspect.currentframe()
    while frame is not None:
        yield frame
        frame = frame.f_back
