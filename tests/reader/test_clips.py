import itertools
import pickle
import tracemalloc

import numpy as np
import pytest
from helpers import assert_same, flatten, id_episodes, numbered, play

import demoprep
from demoprep import Recipe, Trajectory, UsageError

LENGTHS = [9, 3, 4, 21]


@pytest.fixture(scope="module", params=["none", "gzip"])
def dataset(request, tmp_path_factory):
    out = tmp_path_factory.mktemp("clips")
    runs = [
        numbered(number, play(ticks, number), truncated=number % 2 == 1)
        for number, ticks in enumerate(LENGTHS)
    ]
    recipe = Recipe(macros={"discover": 2}, reward={"steps": ["log"]})
    return demoprep.convert(runs, out, recipe, compression=request.param, shard_size=500)


def starts_by_loop(lengths, length, stride):
    return [
        (episode, start)
        for episode, steps in enumerate(lengths)
        for start in range(0, steps - length + 1, stride)
    ]


@pytest.mark.parametrize(("length", "stride"), [(1, 1), (4, 1), (4, 3), (3, 7), (21, 1)])
def test_a_clip_is_its_steps_one_after_the_other(dataset, length, stride):
    clips = dataset.clips(length, stride=stride)
    batch = clips[:]
    expected = starts_by_loop(LENGTHS, length, stride)
    assert list(zip(batch.episode, batch.step, strict=True)) == expected
    assert len(clips) == len(batch) == len(expected)
    assert batch.index.tolist() == list(range(len(expected)))

    steps = demoprep.open(dataset.path, macros=False, frame_stack=1)
    found = flatten(batch)
    for clip, (episode, start) in enumerate(expected):
        first = sum(LENGTHS[:episode]) + start
        rows = flatten(steps[first : first + length])
        rows["obs/pov"] = rows["obs/pov"][:, 0]
        for path in found.keys() - {"episode", "step", "index", "obs_valid", "action_valid"}:
            assert found[path].dtype == rows[path].dtype, path
            np.testing.assert_array_equal(found[path][clip], rows[path], path)
    assert np.array_equal(batch.obs["pov"][:, :, 0, 0, 2], batch.step[:, None] + np.arange(length))


def test_unlabelled_steps_stay_in(out):
    run = numbered(0, play(40))
    dataset = demoprep.convert(run, out, Recipe.load("intro-bc"))
    clip = dataset.clips(40)[0]
    assert len(dataset) < 40
    assert np.flatnonzero(clip.action[0] >= 0).tolist() == dataset[:].step.tolist()
    assert set(clip.action[0][clip.action[0] < 0]) == {-1}
    assert clip.obs["tick"][0].tolist() == list(range(40))


def test_any_order_with_repeats_and_none_at_all(dataset):
    clips = dataset.clips(4)
    picked = clips[[7, 3, 7]]
    assert_same(picked.obs, {name: values[[7, 3, 7]] for name, values in clips[:].obs.items()})
    assert clips[[]].obs["pov"].shape == (0, 4, 2, 2, 3)
    with pytest.raises(IndexError, match="clips: 99 is out of range"):
        clips[99]


def test_a_subset_has_the_clips_of_its_episodes(dataset):
    batch = dataset.subset([2, 3]).clips(4, stride=4)[:]
    assert batch.episode.tolist() == [0, 1, 1, 1, 1, 1]
    assert (batch.obs["pov"][:, 0, 0, 0, 0] - 1).tolist() == [2, 3, 3, 3, 3, 3]


def test_data_without_images_has_clips(out):
    run = Trajectory("a", [0, 1, 0], [1, 2, 3], observations={"x": np.arange(4.0)})
    batch = demoprep.convert(run, out).clips(2)[:]
    assert {name: values.tolist() for name, values in batch.obs.items()} == {"x": [[0, 1], [1, 2]]}


def test_ranks_share_each_shuffled_epoch(dataset):
    clips = dataset.clips(2)
    ranks = [
        [batch.index for batch in clips.batches(4, shuffle=True, epochs=2, rank=rank, world_size=2)]
        for rank in range(2)
    ]
    half = len(ranks[0]) // 2
    first = np.concatenate(ranks[0][:half] + ranks[1][:half]).tolist()
    second = np.concatenate(ranks[0][half:] + ranks[1][half:]).tolist()
    assert sorted(first) == sorted(second) == list(range(len(clips)))
    assert sorted(first) != first != second
    assert next(clips.batches(4)).index.tolist() == [0, 1, 2, 3]


def test_a_saved_position_and_a_pickle_go_on(dataset):
    batches = dataset.clips(3).batches(4, shuffle=True, seed=5, epochs=None, prefetch=2)
    list(itertools.islice(batches, 9))
    resumed = dataset.clips(3).batches(4, shuffle=True, seed=5, epochs=None)
    resumed.load_state_dict(batches.state_dict())
    copied = pickle.loads(pickle.dumps(batches))
    expected = next(batches)
    assert_same(next(resumed), expected)
    assert_same(next(copied), expected)
    with pytest.raises(UsageError, match="length = 3, and here it is 4"):
        dataset.clips(4).batches(4, shuffle=True, seed=5).load_state_dict(batches.state_dict())


def test_clips_take_no_memory_each(out):
    dataset = demoprep.convert(Trajectory("a", np.zeros(300_000, int), np.zeros(300_000)), out)
    tracemalloc.start()
    clips = dataset.clips(32)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(clips) == 299_969
    assert peak < 20_000


@pytest.fixture(scope="module")
def short(tmp_path_factory):
    return demoprep.convert(id_episodes([5, 3]), tmp_path_factory.mktemp("short"))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda d: d.clips(6), "longer than every episode.*the longest has 5 steps.*up to 5"),
        (lambda d: d.clips(0), "length must be a whole number"),
        (lambda d: d.clips(2.5), "length must be a whole number"),
        (lambda d: d.clips(2, stride=0), "stride must be a whole number"),
        (lambda d: d.subset([]).clips(2), "no episodes"),
        (lambda d: d.clips(2).batches(2, shuffle="clips"), "must be True, False"),
    ],
)
def test_bad_arguments(short, call, message):
    with pytest.raises(UsageError, match=message):
        call(short)


def test_a_null_step_of_the_vpt_preset_has_its_class(tmp_path):
    run = numbered(0, {"forward": [0, 1, 0, 0], "camera": np.zeros((4, 2))})
    dataset = demoprep.convert(run, tmp_path / "vpt", "vpt")
    (labels,) = dataset.clips(4)[:].action
    assert [dataset.action_names[label] for label in labels] == ["noop", "forward", "noop", "noop"]
    assert len(dataset) == 1
