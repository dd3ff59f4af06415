"""Synthetic datasets in each released format, with the batches that they must always give."""

from pathlib import Path

import numpy as np
import pytest
from helpers import assert_same, cli, flatten

import demoprep

DATASETS = sorted(
    path.parent for path in Path(__file__).parent.glob("data/format-*/*/manifest.json")
)


def test_there_are_some():
    assert len(DATASETS) >= 2


@pytest.mark.parametrize("path", DATASETS, ids=lambda path: f"{path.parent.name}-{path.name}")
def test_it_opens_whole(path, out):
    expected = dict(np.load(path.parent / "expected.npz"))
    reshaped = demoprep.convert(path, out).path
    for folder in path, reshaped:
        dataset = demoprep.open(folder, n_step=3)
        views = {"rows": dataset[:], "steps": demoprep.open(folder, macros=False)[:]}
        labels = {"names": dataset.action_names, "fingerprint": dataset.recipe.fingerprint}
        found = flatten(
            views | labels | {"episodes": [episode.name for episode in dataset.episodes]}
        )
        assert_same({key: found[key] for key in expected}, expected)
    assert cli("verify", path).status == cli("inspect", path).status == 0
