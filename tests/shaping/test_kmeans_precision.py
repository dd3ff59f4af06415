"""K-means tells apart whatever the actions' dtype does."""

import numpy as np
import pytest

from demoprep import Recipe, Trajectory, convert


@pytest.mark.parametrize(
    ("offset", "unit", "dtype", "length"),
    [
        (5e6, 0.01, "f8", 2),
        (1.7e9, 0.1, "f8", 8),  # SciPy has another method for longer vectors.
        (0, 1e200, "f8", 2),
        (0, 1e-200, "f8", 8),
        (0, 1e30, "f4", 8),
    ],
)
def test_each_cluster_gets_its_own_id(offset, unit, dtype, length, out):
    clusters = np.repeat(np.arange(4), [40, 30, 20, 10])  # The most used centre comes first.
    noise = np.random.default_rng(0).normal(0, 0.001, (100, length))
    vectors = (offset + unit * (clusters[:, None] + noise)).astype(dtype)
    run = Trajectory("run", vectors, np.zeros(100))
    dataset = convert(run, out, Recipe(actions={"count": 4}))
    assert dataset[:].action.tolist() == clusters.tolist()
    centres = np.array([action.play["vector"] for action in dataset.recipe.fitted.actions])
    assert np.abs((centres - offset) / unit - np.arange(4)[:, None]).max() < 0.01

    dataset.recipe.save(out.with_name("recipe.toml"))
    assert Recipe.load(out.with_name("recipe.toml")).fingerprint == dataset.recipe.fingerprint
