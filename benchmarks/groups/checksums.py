"""Measures the first epoch of an opened dataset, which checks every block, from a warm cache."""

import time
from pathlib import Path
from statistics import median
from unittest import mock

import demoprep
from benchmarks.bench import Bench
from demoprep.reader.schedule import Shuffle
from demoprep.store.shard_bytes import CheckedItems

_ROUNDS = 15
_ORDERS: dict[str, Shuffle] = {"shuffled": "transitions", "sequential": None}


def run(bench: Bench) -> None:
    for order, shuffle in _ORDERS.items():
        for batch_size in (32, 256):
            checked = []
            unchecked = []
            for _ in range(_ROUNDS):
                checked.append(_two_epochs(bench.dataset, batch_size, shuffle))
                with mock.patch.object(CheckedItems, "check", lambda *_: None):
                    unchecked.append(_two_epochs(bench.dataset, batch_size, shuffle))
            first_rates, later_rates = zip(*checked, strict=True)
            bench.show(
                f"{order} {batch_size}, first epoch / later epoch",
                median(first / later for first, later in checked),
                detail=f"{median(first_rates):,.0f} against {median(later_rates):,.0f} rows/s",
                at_least=0.7,
            )
            # A first epoch also maps every page, which no check has a part in.
            ceiling = median(first / later for first, later in unchecked)
            bench.show("the same with no checks", ceiling)


def _two_epochs(folder: Path, batch_size: int, shuffle: Shuffle) -> list[float]:
    """Open the dataset, and return the rows per second of its first and its second epoch."""
    rates = []
    with demoprep.open(folder) as dataset:
        for seed in range(2):
            started = time.perf_counter()
            rows = sum(map(len, dataset.batches(batch_size, shuffle=shuffle, seed=seed)))
            rates.append(rows / (time.perf_counter() - started))
    return rates
