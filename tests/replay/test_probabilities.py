"""A prioritized batch says how likely each of its rows was, and takes a beta of its own."""

import dataclasses

import numpy as np
import pytest
from helpers import assert_same, id_episodes

import demoprep
from demoprep import UsageError
from demoprep.replay import Prioritized, Replay, SequenceReplay


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return demoprep.convert(id_episodes([2]), tmp_path_factory.mktemp("p") / "out", jobs=1)


@pytest.fixture(params=[(Replay, {}), (SequenceReplay, {"length": 1})], ids=["rows", "sequences"])
def make(request, dataset):
    """Makes a buffer with two demonstrations and two steps, of priorities 1, 3, 2 and 10."""
    kind, shape = request.param

    def filled(**options):
        sampler = Prioritized(alpha=1, beta=0.5, epsilon=0)
        replay = kind(dataset, capacity=4, sampler=sampler, **shape, **options)
        obs = {"pov": np.ones((2, 2, 3), np.uint8), "tick": 0, "place": [0.0, 0.0]}
        for priority in 2, 10:
            replay.add(obs, 0, 0.0, obs, priority=priority)
        replay.update_priorities([0, 1], [1, 3])
        return replay

    return filled


@pytest.mark.parametrize(
    ("share", "expected"),
    [
        (None, [1 / 16, 3 / 16, 2 / 16, 10 / 16]),
        (0.4, [0.1, 0.3, 0.1, 0.5]),
        (1, [0.25, 0.75, 0, 0]),
    ],
)
def test_the_probability_is_how_often_a_row_comes(make, share, expected):
    replay = make(demo_fraction=share)
    batch = replay.sample(2000)
    assert batch.probability == pytest.approx(np.take(expected, batch.index))
    assert np.bincount(batch.index, minlength=4) / 2000 == pytest.approx(expected, abs=0.002)
    assert replay[[3, 2, 1, 0]].probability == pytest.approx(expected[::-1])


def test_beta_holds_for_one_call(make):
    replay, priorities = make(), np.array([1, 3, 2, 10])
    for given, beta in (1, 1), (None, 0.5), (0, 0):
        batch = replay.sample(16, beta=given)
        assert batch.weight == pytest.approx((1 / priorities[batch.index]) ** beta)
    with pytest.raises(UsageError, match="beta must be"):
        replay.sample(1, beta=2)
    assert replay.metrics()["batches"] == 3


def test_a_batch_can_be_made_by_position_without_a_probability(make, dataset):
    batch = make().sample(2)
    names = [field.name for field in dataclasses.fields(batch)]
    names = [name for name in names if name not in ("probability", "source")]
    rebuilt = type(batch)(*(getattr(batch, name) for name in names))
    assert_same(rebuilt, dataclasses.replace(batch, probability=None))
    assert Replay(dataset).sample(2, beta=1).probability is None


def test_errors_may_be_in_jaxs_bfloat16():
    bfloat16 = pytest.importorskip("ml_dtypes").bfloat16
    sampler = Prioritized(alpha=1, epsilon=0)
    replay = SequenceReplay(length=1, capacity=4, sampler=sampler)
    replay.extend({"x": [0, 1]}, [0, 0], [0, 0], {"x": [1, 2]})
    replay.update_priorities([0, 1], np.array([1, -3], bfloat16))
    assert replay[[0, 1]].probability.tolist() == [0.25, 0.75]
    replay.update_priorities([0, 1], np.array([[3], [-1]], bfloat16))
    assert replay[[0, 1]].probability.tolist() == [0.75, 0.25]
