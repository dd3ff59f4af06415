"""Seeded shuffles of the numbers 0 to N - 1, for any N.

A short shuffle is a list. A long one is computed for each position that is asked for, so it takes
no memory. Saved positions depend on the exact result, so none of the constants here may change.
"""

from collections.abc import Callable

import numpy as np

from demoprep.base.arrays import Array

Permutation = Callable[[Array], Array]
"""Maps (N,) int64 positions to the (N,) int64 numbers that stand there."""

Seed = int | tuple[int, int]
"""The user's seed, or that and a number for one part of a mix."""

_LONGEST_LIST = 1 << 18  # 2 MB as int64
_FEISTEL_ROUNDS = 3

# Odd multipliers with well-mixed bits, as integer hash functions use them.
_FIRST_MULTIPLIER = np.uint32(0x9E3779B1)
_SECOND_MULTIPLIER = np.uint32(0x85EBCA6B)


def epoch_rng(seed: Seed, epoch: int) -> np.random.Generator:
    """Return one epoch's generator. Unlike with `seed + epoch`, no two seeds share an epoch."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(epoch,)))


def permutation(count: int, rng: np.random.Generator) -> Permutation:
    """Return a shuffle of the numbers 0 to `count` - 1."""
    if count <= _LONGEST_LIST:
        return rng.permutation(count).take
    keys = rng.integers(1 << 32, size=(_FEISTEL_ROUNDS, 2), dtype=np.uint32)

    def numbers_at(positions: Array) -> Array:
        numbers = _feistel(positions, count, keys)
        # The grid has a few cells more than `count`. A number that lands on one of them is
        # shuffled again until it lands inside, which is known as cycle walking.
        outside = np.flatnonzero(numbers >= count)
        while len(outside):
            numbers[outside] = _feistel(numbers[outside], count, keys)
            outside = outside[numbers[outside] >= count]
        return numbers

    return numbers_at


def _feistel(numbers: Array, count: int, keys: Array) -> Array:
    """Shuffle (N,) numbers with a Feistel network, whose (rounds, 2) `keys` choose the shuffle.

    A number is a cell of a nearly square grid: its high bits are the row, its low bits the column.

                 column 0   1   2   3
        row 0           0   1   2   3       With count = 10, the cells 10 and 11 are spare.
        row 1           4   5   6   7
        row 2           8   9  10  11

    Each round moves a cell within its row by a hash of the row, and then within its column by a
    hash of the column. Either move can be undone, so no two numbers ever meet in one cell.
    """
    column_bits = count.bit_length() // 2
    column_mask = (1 << column_bits) - 1
    row_count = np.uint32((count >> column_bits) + 1)
    row = (numbers >> column_bits).astype(np.uint32)
    column = (numbers & column_mask).astype(np.uint32)
    for row_key, column_key in keys:
        column ^= _hash(row, row_key) >> (32 - column_bits)
        # A 32-bit hash times `row_count`, over 2 ** 32, is a shift from 0 to `row_count` - 1.
        shift = _hash(column, column_key).astype(np.uint64) * row_count >> 32
        row += shift.astype(np.uint32)
        # This is `row %= row_count` without a division: an unsigned result below 0 is huge.
        np.minimum(row, row - row_count, out=row)
    cells: Array = (row.astype(np.int64) << column_bits) | column
    return cells


def _hash(values: Array, key: np.uint32) -> Array:
    """Hash uint32 values. The high bits of the result are the well-mixed ones."""
    mixed: Array = (values + key) * _FIRST_MULTIPLIER
    mixed ^= mixed >> 16
    mixed *= _SECOND_MULTIPLIER
    return mixed
