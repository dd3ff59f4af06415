"""What `MixInBuffer.add` takes: priorities, nested columns, a `Batch` and incomplete episodes."""

import pickle

import numpy as np
import pytest
from helpers import assert_same, id_episodes, numbered

import demoprep
from demoprep import Recipe, UsageError
from demoprep.replay import MixInBuffer, Prioritized, lanes

PROPORTIONAL = Prioritized(alpha=1, epsilon=0)


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return demoprep.convert(id_episodes([4, 3, 5]), tmp_path_factory.mktemp("m") / "out", jobs=1)


def rows(start, stop, ends=(), **columns):
    numbers = np.arange(start, stop)
    return {"n": numbers, "done": np.isin(numbers, ends), **columns}


def chances(batch):
    return dict(zip(batch["index"].tolist(), batch["probability"].tolist(), strict=True))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, {0: 1 / 16, 1: 3 / 16, 2: 6 / 16, 3: 6 / 16}),
        ({"unit": "episodes"}, {0: 0.25, 2: 0.75}),
        ({"unit": "sequences", "length": 2, "burn_in": 1}, {0: 0.25, 2: 0.75}),
    ],
)
def test_a_unit_starts_with_the_mean_size_of_its_priorities(options, expected):
    buffer = MixInBuffer(9, 1, sampler=PROPORTIONAL, **options)
    buffer.add(rows(0, 2, [1]), priority=[1, -3])
    buffer.add(rows(2, 4, [3]), priority=6)
    assert chances(buffer.sample(64)) == expected


@pytest.mark.parametrize(("mode", "first"), [("independent", 0.25), ("lockstep", 0.5)])
def test_priorities_by_policy(mode, first):
    buffer = MixInBuffer(9, 1, sampler=PROPORTIONAL, mode=mode)
    buffer.add({"a": rows(0, 2), "b": rows(0, 2)}, priority={"a": [1, 3], "b": [3, 1]})
    batch = buffer.sample(8)
    assert (chances(batch["a"])[0], chances(batch["b"])[1]) == (first, first)


def test_columns_named_weights_and_probability_are_the_users_own():
    buffer = MixInBuffer(9, 1, sampler=PROPORTIONAL)
    buffer.add({"weights": [1, 99], "probability": [7, 7]})
    batch = buffer.sample(4)
    assert (batch["weights"].tolist(), batch["probability"].tolist()) == ([1, 1, 99, 99], [7] * 4)


def test_new_rows_are_certain_and_beta_holds_for_one_call():
    buffer = MixInBuffer(9, 0.8, sampler=Prioritized(alpha=1, beta=0, epsilon=0))
    buffer.add(rows(0, 2), priority=[1, 3])
    batch = buffer.sample(beta=1)
    assert batch["probability"].tolist() == [1, 1] + [0.25] * 2 + [0.75] * 6
    assert batch["weight"] == pytest.approx([1] * 4 + [1 / 3] * 6)
    buffer.add(rows(2, 3))
    assert buffer.sample()["weight"].tolist() == [1] * 5


def test_nested_columns_come_back_nested_also_from_a_state():
    given = {"obs": {"pov": np.ones((2, 3)), "bag": {"log": [4, 5]}}, "info": {}, "a/b": [1, 2]}
    buffer, restored = MixInBuffer(9, 0), MixInBuffer(9, 0)
    buffer.add(given)
    restored.load_state_dict(pickle.loads(pickle.dumps(buffer.state_dict())))
    for batch in buffer.sample(), restored.sample():
        assert batch["obs"]["bag"]["log"].tolist() == [4, 5]
        assert batch.keys() == {*given, "index", "weight"}


def test_zero_state_names_a_dict_or_a_path():
    buffer = MixInBuffer(9, 0, unit="sequences", length=2, zero_state=["state", "obs/h"])
    buffer.add({"p": rows(0, 2, state={"h": [1, 1]}, obs={"h": [1, 1], "x": [1, 1]})})
    batch = buffer.sample()["p"]
    assert (batch["state"]["h"].sum(), batch["obs"]["h"].sum(), batch["obs"]["x"].sum()) == (
        0,
        0,
        2,
    )


def test_a_readers_batch_alone_and_by_policy(dataset):
    given = demoprep.open(dataset.path, n_step=2)[[7, 2, 3]]
    plain, by_policy = MixInBuffer(9, 0), MixInBuffer(9, 0)
    plain.add(given)
    by_policy.add({"a": given, "b": rows(0, 1)})
    assert_same(plain.sample(), given, ignore=["index"])
    assert_same(by_policy.sample()["a"], given, ignore=["index"])


@pytest.mark.parametrize(
    ("calls", "kept"),
    [
        ([rows(0, 5, [2]), rows(5, 7), rows(7, 11, [8, 10])], [0, 1, 2, 9, 10]),
        ([rows(0, 2, t=[0, 1]), rows(2, 4, [3], t=[0, 1])], [2, 3]),
        ([rows(0, 2, t=[0, 1]), rows(2, 5, [3, 4], t=[0, 1, 2])], [4]),
        ([rows(0, 4, [1, 3], t=[8, 9, 0, 1])], [2, 3]),
        ([rows(0, 4, [3], eps_id=[7, 7, 8, 8])], [2, 3]),
        (
            [rows(0, 1, eps_id=[7]), rows(1, 2, [1], eps_id=[8]), rows(2, 3, [2], eps_id=[7])],
            [1],
        ),
        ([rows(0, 5, [1, 4], eps_id=[7, 7, 7, 8, 8])], [0, 1, 3, 4]),
        ([rows(0, 4, [1, 3], t=[0, 1, 0, 1]), rows(4, 6, [5], t=[8, 9])], [0, 1, 2, 3]),
    ],
    ids=[
        "flags",
        "restart",
        "counter of a call",
        "late start",
        "new id",
        "two environments",
        "id of an environment",
        "late start in a later call",
    ],
)
def test_only_whole_episodes_are_kept(calls, kept, caplog):
    buffer = MixInBuffer(99, 0, unit="episodes")
    for call in calls:
        buffer.add(call)
        buffer.load_state_dict(buffer.state_dict())
    assert buffer.sample()["n"].tolist() == kept
    assert caplog.text.count("incomplete episode") == 1


@pytest.mark.parametrize("episode", [[0, 1, 1, 2], [np.nan, 5.0, np.nan, 7.0]])
def test_a_column_named_episode_that_is_no_id_cuts_nothing(episode, caplog):
    buffer = MixInBuffer(99, 0, unit="episodes")
    buffer.add(rows(0, 4, [1, 3], episode=episode))
    assert buffer.sample()["index"].tolist() == [0, 0, 2, 2]
    assert not caplog.records


def test_a_readers_episodes_are_whole_only_within_one_call(dataset):
    buffer = MixInBuffer(99, 0, unit="episodes")
    for chosen in slice(1, 5), slice(5, 12), [0, 2, 3]:
        buffer.add(dataset[chosen])
    batch = buffer.sample()
    assert (batch["episode"].tolist(), batch["step"].tolist()) == ([2] * 5, [0, 1, 2, 3, 4])


def test_a_sequence_never_joins_the_parts_of_a_mix(dataset):
    buffer = MixInBuffer(99, 0, unit="sequences", length=3)
    buffer.add(demoprep.mix([dataset, dataset])[[0, 1, len(dataset) + 2]])
    batch = buffer.sample()
    assert batch["reward"].tolist() == [[1, 2, 0], [3, 0, 0]]
    assert batch["source"][:, 0].tolist() == [0, 1]


def test_a_sequence_never_joins_rows_that_lie_apart(dataset):
    buffer = MixInBuffer(99, 0, unit="sequences", length=3, burn_in=1)
    for chosen in [0, 1, 8], [9], [2]:
        buffer.add(dataset[chosen])
    rewards = [[0, 1, 2, 0], [0, 2, 0, 0], [2, 3, 0, 0], [0, 3, 0, 0]]
    assert buffer.sample()["reward"].tolist() == rewards


def test_overlapping_macro_rows_are_no_episode(out):
    recipe = Recipe(macros={"define": {"twice": [0, 0]}})
    macros = demoprep.convert([numbered(0, np.array([0, 0, 1]))], out, recipe, jobs=1)
    with pytest.raises(UsageError, match="macros=False"):
        MixInBuffer(9, unit="episodes").add(macros[:])


def test_a_wrong_call_changes_nothing(dataset):
    buffer = MixInBuffer(9)
    for batch, priority, message in [
        (rows(0, 2), [1], r"priority must have shape \(2,\)"),
        (rows(0, 2), np.nan, "NaN"),
        ({"a": rows(0, 2)}, {"b": 1}, "the policy 'b'"),
        ({"a/b": [1], "a": {"b": [1]}}, None, "rename one"),
        ({"a": [[1], [1, 2]]}, None, "rows of different shapes"),
        ({"a": dataset[0], "b": [1]}, None, "Batch among columns"),
        (next(lanes(dataset, 1, 2)), None, "time axis"),
    ]:
        with pytest.raises(UsageError, match=message):
            buffer.add(batch, priority=priority)
    assert len(buffer) == 0
