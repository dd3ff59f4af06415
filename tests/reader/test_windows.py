import json
import pickle
import zlib
from unittest import mock

import numpy as np
import pytest
from helpers import assert_same, flatten, id_episodes, numbered, painted, play, read_paint
from hypothesis import given
from hypothesis import strategies as st

import demoprep
from demoprep import Recipe, Trajectory, UsageError

LENGTHS = [19, 3, 1, 40, 12]
LONG = [0, 3, 4]
OFFSETS = st.one_of(
    st.lists(st.integers(-14, 14), min_size=1, max_size=12),
    st.builds(range, st.integers(-6, 0), st.integers(4, 12)),
)


def filmed(number, ticks):
    """It has fields of every way that the reader gathers."""
    steps = 100 * number + np.arange(ticks + 1)
    return Trajectory(
        f"run-{number}",
        play(ticks, number),
        rewards=steps[:-1],
        frames=np.array([painted(number, tick, (16, 16)) for tick in range(ticks + 1)]),
        observations={"tick": steps, "joints": steps[:, None] + np.arange(7) / 8},
        extras={"wide": (steps[:-1, None, None] + np.ones((30, 20))).astype(np.float32)},
        truncated=number % 2 == 1,
    )


@pytest.fixture(scope="module", params=["none", "gzip", "h264"])
def dataset(request, tmp_path_factory):
    runs = [filmed(number, ticks) for number, ticks in enumerate(LENGTHS)]
    recipe = Recipe(macros={"discover": 2}, reward={"steps": ["log"]}, frame_stack=1)
    out = tmp_path_factory.mktemp("windows")
    demoprep.convert(runs, out, recipe, compression=request.param, shard_size=60_000, jobs=1)
    return demoprep.open(out, macros=False)


def by_loop(dataset, obs, actions, stride, pad):
    """Each window's arrays by their paths, from the dataset's rows."""
    rows = flatten(dataset[:])
    first = 0
    for episode, length in enumerate(episode.steps for episode in dataset.episodes):
        for step in range(0, length, stride):
            window = {"episode": episode, "step": step}
            for name, offsets in [("obs", obs), ("action", actions)]:
                window[f"{name}_valid"] = [0 <= step + offset < length for offset in offsets]
                nearest = [first + min(max(step + offset, 0), length - 1) for offset in offsets]
                for path, values in rows.items():
                    if path == "obs/pov" and name == "obs":
                        window[path] = values[nearest, 0]
                    elif path.startswith("obs/") == (name == "obs"):
                        window.setdefault(path, values[nearest])
            if pad or all(window["obs_valid"] + window["action_valid"]):
                yield window
        first += length


@given(
    obs=OFFSETS, actions=OFFSETS, stride=st.integers(1, 5), pad=st.booleans(), long=st.booleans()
)
def test_windows_equal_a_plain_loop(dataset, obs, actions, stride, pad, long):
    dataset = dataset.subset(LONG) if long else dataset
    expected = list(by_loop(dataset, obs, actions, stride, pad))
    windows = dataset.windows(obs=obs, actions=actions, stride=stride, pad=pad)
    assert len(windows) == len(expected)
    found = flatten(windows[:])
    assert found.pop("index").tolist() == list(range(len(expected)))
    for path, values in found.items() if expected else ():
        wanted = np.array([window[path] for window in expected])
        assert values.dtype == wanted.dtype, path
        assert np.array_equal(values, wanted), path


def test_a_worked_example(dataset):
    batch = dataset.windows(obs=[-1, 0], actions=range(3))[[19, 21]]
    assert (batch.episode.tolist(), batch.step.tolist()) == ([1, 1], [0, 2])
    assert read_paint(batch.obs["pov"])[1].tolist() == [[0, 0], [1, 2]]
    assert batch.obs_valid.tolist() == [[False, True], [True, True]]
    assert batch.raw_reward.tolist() == [[100, 101, 102], [102, 102, 102]]
    assert batch.action_valid.tolist() == [[True, True, True], [True, False, False]]
    assert batch.truncated.tolist() == [[False, False, True], [True, True, True]]


def test_the_default_is_each_step_by_itself(dataset):
    batch = dataset.windows()[:]
    assert batch.obs["pov"].shape == (sum(LENGTHS), 1, 16, 16, 3)
    assert batch.action[:, 0].tolist() == dataset[:].action.tolist()


def test_clips_are_windows(dataset):
    windows = dataset.windows(obs=range(9), actions=range(9), stride=2, pad=False)
    assert_same(dataset.clips(9, stride=2)[:], windows[:])


@pytest.mark.parametrize("shuffle", [None, True, "transitions", "episodes", "blocks"])
@pytest.mark.parametrize("obs", [[-2, 0], [5, -30], [3]])
def test_ranks_give_every_window_once_and_resume(dataset, shuffle, obs):
    train, _ = dataset.split(0.2)
    windows = train.windows(obs=obs, actions=range(8))
    seen = []
    for rank in range(2):
        options = {"shuffle": shuffle, "seed": 3, "rank": rank, "world_size": 2}
        batches = windows.batches(7, **options)
        first = next(batches)
        resumed = pickle.loads(pickle.dumps(windows)).batches(7, **options)
        resumed.load_state_dict(json.loads(json.dumps(batches.state_dict())))
        for batch, same in zip(batches, resumed, strict=True):
            assert_same(batch, same)
            assert_same(batch, windows[batch.index])
            seen += batch.index.tolist()
        seen += first.index.tolist()
    assert sorted(seen) == list(range(len(windows)))


def test_a_state_of_other_offsets_is_refused(dataset):
    state = dataset.windows(actions=range(4)).batches(2).state_dict()
    with pytest.raises(UsageError, match=r"saved with actions = 'range\(0, 4\)'"):
        dataset.windows(actions=range(5)).batches(2).load_state_dict(state)
    with pytest.raises(UsageError, match="saved with pad = True"):
        dataset.windows(actions=range(4), pad=False).batches(2).load_state_dict(state)


def test_only_the_frames_that_obs_names_are_read(out):
    dataset = demoprep.convert(numbered(0, play(50)), out, compression="gzip")
    with mock.patch("zlib.decompress", wraps=zlib.decompress) as decompress:
        dataset.windows(obs=[-10, 0], actions=range(30))[20]
    assert decompress.call_count == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"actions": 16}, "actions must be a list or a range, not 16"),
        ({"obs": "01"}, "obs must be a list"),
        ({"obs": {-1, 0}}, "obs must be a list"),
        ({"obs": np.array(3)}, "obs must be a list"),
        ({"obs": []}, "obs has no offset"),
        ({"obs": [0, 0.5]}, "each offset of obs must be a whole number .* not 0.5"),
        ({"actions": [True]}, "each offset of actions .* not True"),
        ({"actions": [10**30]}, "each offset of actions"),
        ({"actions": range(10**12)}, "actions has more than 2,000,000"),
        ({"stride": 0}, "stride must be"),
        ({"pad": "edge"}, "pad must be true or false"),
        ({"obs": [-30], "actions": [10], "pad": False}, "41 steps is longer than every episode"),
    ],
)
def test_wrong_arguments_are_named(tmp_path, options, message):
    dataset = demoprep.convert(id_episodes([40]), tmp_path / "out")
    with pytest.raises(UsageError, match=message):
        dataset.windows(**options)


@pytest.mark.parametrize("shuffle", [False, True, "blocks"])
@pytest.mark.parametrize("world_size", [1, 2, 4])
def test_drop_last_gives_only_full_batches(dataset, shuffle, world_size):
    count = sum(LENGTHS) // world_size // 8
    for view in (dataset, dataset.windows(actions=range(3))):
        seen = []
        for rank in range(world_size):
            options = {"shuffle": shuffle, "rank": rank, "world_size": world_size}
            batches = view.batches(8, epochs=2, drop_last=True, **options)
            assert len(batches) == 2 * count
            indices = [batch.index.tolist() for batch in batches]
            assert [len(batch) for batch in indices] == [8] * 2 * count
            seen += [index for batch in indices[:count] for index in batch]
        assert len(set(seen)) == len(seen)


def test_drop_last_can_leave_no_batch(dataset):
    assert list(dataset.batches(100, drop_last=True)) == []
    with pytest.raises(UsageError, match="use smaller batches"):
        dataset.batches(100, drop_last=True, epochs=None)


def test_true_is_the_shuffle_of_all_rows(dataset):
    named = dataset.batches(9, shuffle="transitions")
    batches = dataset.batches(9, shuffle=True)
    batches.load_state_dict(named.state_dict())
    assert [batch.index.tolist() for batch in batches] == [batch.index.tolist() for batch in named]
