"""A seed gives the released order of rows, with every version of NumPy."""

import numpy as np
import pytest

import demoprep
from demoprep.reader.permutation import epoch_rng, permutation


@pytest.mark.parametrize(
    ("rows", "first_batch"),
    [
        (10, [4, 2, 1, 8]),
        (2**18, [224556, 141590, 214087, 187980]),
        (2**18 + 1, [57376, 240614, 113644, 204233]),
        (3_000_001, [1622843, 1269434, 1157787, 919195]),
        (2**32 + 5, [4205899037, 2299590446, 3302937751, 1561047460]),
    ],
)
def test_listed_and_computed_shuffles(rows, first_batch):
    assert permutation(rows, epoch_rng(7, 0))(np.arange(4)).tolist() == first_batch


def test_a_dataset_has_that_order(out):
    dataset = demoprep.convert(demoprep.Trajectory("t", [0] * 10, [0] * 10), out)
    assert next(dataset.batches(4, shuffle="transitions", seed=7)).index.tolist() == [4, 2, 1, 8]


@pytest.mark.parametrize("count", [2**18 + 1, 2**19, 700_001])
def test_a_long_shuffle_is_a_permutation_without_pattern(count):
    shuffled = permutation(count, epoch_rng(0, 0))(np.arange(count))
    assert np.array_equal(np.sort(shuffled), np.arange(count))
    assert abs(np.corrcoef(shuffled, np.arange(count))[0, 1]) < 0.01
    assert abs(np.corrcoef(shuffled[1:], shuffled[:-1])[0, 1]) < 0.01
