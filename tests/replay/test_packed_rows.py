"""A buffer gives the dataset's rows, whether it has room to pack them or not."""

import pickle
import tracemalloc

import numpy as np
import pytest
from helpers import assert_same, flatten, numbered

import demoprep
from demoprep.reader import whole_columns
from demoprep.replay import Replay, demo_drafts

OPTIONS = [
    {},
    {"n_step": 3, "frame_stack": 2},
    {"next_obs": False, "macros": False},
    {"share_frames": True, "macros": False},
    {"fields": ["extras/*"]},
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    rng = np.random.default_rng(0)
    episodes = [
        numbered(episode, rng.integers(3, size=ticks), rng.random(ticks)).replace(
            extras={"grid": rng.random((ticks, 2, 3)).astype(np.float16)}
        )
        for episode, ticks in enumerate([700, 1, 300])
    ]
    recipe = demoprep.Recipe(actions={"count": 3}, macros={"define": {"twice": [1, 1]}})
    return demoprep.convert(episodes, tmp_path_factory.mktemp("packed") / "out", recipe).path


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize("room", [0, 1 << 20])
def test_rows_are_the_datasets(folder, monkeypatch, options, room):
    monkeypatch.setattr(demo_drafts, "_MOST_PACKED_BYTES", room)
    monkeypatch.setattr(whole_columns, "_PART_BYTES", 10_000)
    dataset = demoprep.open(folder, **options).subset([1, 2])
    replay = Replay(dataset)
    assert_same(replay[replay.indices()], dataset[:])
    batch = replay.sample(64)
    assert_same(batch, dataset[batch.index])


def test_writing_to_a_batch_changes_no_later_one(folder):
    dataset = demoprep.open(folder, n_step=2).subset([1])
    replay = Replay(dataset)
    for values in flatten(replay.sample(1)).values():
        if values is not None:
            values[...] = 7
    assert_same(replay.sample(1), dataset[0])


def test_long_targets_are_packed_in_bounded_memory(folder):
    replay = Replay(demoprep.open(folder), n_step=1000)
    tracemalloc.start()
    batch = replay.sample(8)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 10_000_000
    assert_same(batch, demoprep.open(folder, n_step=1000)[batch.index])


def test_a_pickle_holds_no_rows(folder):
    replay = Replay(demoprep.open(folder))
    before = len(pickle.dumps(replay))
    replay.sample(1)
    assert len(pickle.dumps(replay)) < before + 1000
    assert_same(pickle.loads(pickle.dumps(replay)).sample(32), replay.sample(32))
