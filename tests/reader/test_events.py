"""A dataset's events, and the clips that contain one, against plain loops."""

import pickle
from fnmatch import fnmatchcase

import numpy as np
import pytest
from helpers import FIRST_RELEASE, assert_same, cli, inspect

import demoprep
from demoprep import Recipe, UsageError
from demoprep.store import mapping

LENGTHS = [40, 1, 7, 33, 3, 26]


def sparse_run(number, ticks):
    rng = np.random.default_rng(number)
    changes = rng.choice([0, 1, 2, -1], size=(2, ticks + 1), p=[0.85, 0.05, 0.05, 0.05])
    log, dirt = (changes.cumsum(axis=1) + 20).astype(np.uint8)
    rewards = rng.choice([0, 0.1, -2], size=ticks, p=[0.8, 0.1, 0.1])
    observations = {"inventory.log": log, "inventory.dirt": dirt}
    return demoprep.Trajectory(
        f"run-{number}", rng.integers(3, size=ticks), rewards, None, observations
    )


RUNS = [sparse_run(number, ticks) for number, ticks in enumerate(LENGTHS)]


def plain_events(runs, pattern="*", skip=1, cut=1000):
    events = []
    for episode, run in enumerate(runs):
        for tick in range(min(len(run), cut)):
            for item in "dirt", "log":
                before, after = run.observations[f"inventory.{item}"][tick : tick + 2].tolist()
                if after > before:
                    events.append((episode, tick // skip, f"gain:{item}", after - before))
            if run.rewards[tick]:
                events.append((episode, tick // skip, "reward", run.rewards[tick]))
    return [event for event in events if fnmatchcase(event[2], pattern)]


def rows_of(events):
    return list(zip(*(values.tolist() for values in dict(events).values()), strict=True))


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return demoprep.convert(RUNS, tmp_path_factory.mktemp("events") / "out", shard_size="12kB")


@pytest.mark.parametrize("pattern", ["*", "gain:*", "reward", "*:l?g", "nothing"])
def test_the_pattern_is_a_glob_on_the_name(dataset, pattern):
    events = dataset.events(pattern)
    assert rows_of(events) == plain_events(RUNS, pattern)
    assert [values.dtype.kind for values in dict(events).values()] == ["i", "i", "U", "f"]


@pytest.mark.parametrize("chosen", [[0, 3], [2, 4, 5], [1], []])
def test_a_subset_numbers_its_episodes_afresh(dataset, chosen):
    assert rows_of(dataset.subset(chosen).events()) == plain_events([RUNS[n] for n in chosen])


@pytest.mark.parametrize("is_format_1", [False, True])
def test_a_skip_a_cut_and_a_reshape(is_format_1, tmp_path):
    recipe = Recipe(frame_skip=3, episodes={"cut_ticks": 20})
    if is_format_1:
        cut = demoprep.open(FIRST_RELEASE / "events")
    else:
        cut = demoprep.convert(RUNS, tmp_path / "cut", recipe, shard_size="8kB")
    expected = plain_events(RUNS, skip=3, cut=20)
    assert rows_of(cut.events()) == expected

    summary = inspect(cut.path)
    assert summary["format_version"] == (1 if is_format_1 else 3)
    names = [name for _, _, name, _ in expected]
    assert summary["events"] == [{"name": n, "count": names.count(n)} for n in sorted(set(names))]
    assert cli("verify", cut.path).status == 0

    longer = Recipe(frame_skip=2, episodes={"cut_ticks": 35})
    reshaped = demoprep.convert(cut.path, tmp_path / "reshaped", longer)
    assert rows_of(reshaped.events()) == plain_events(RUNS, skip=2, cut=35)


def test_shards_that_are_mapped_one_by_one_give_the_same(dataset, monkeypatch):
    monkeypatch.setattr(mapping, "JoinedMapping", mapping.SeparateMappings)
    assert rows_of(demoprep.open(dataset.path).events()) == plain_events(RUNS)


@pytest.mark.parametrize(("length", "stride"), [(1, 1), (5, 1), (4, 3), (2, 5), (30, 2), (40, 1)])
@pytest.mark.parametrize("pattern", ["*", "gain:log"])
def test_clips_containing_an_event(dataset, length, stride, pattern):
    steps = {(episode, step) for episode, step, _, _ in plain_events(RUNS, pattern)}
    every_clip = dataset.clips(length, stride=stride)[:]
    numbers = [
        number
        for number, episode, start in zip(
            every_clip.index, every_clip.episode, every_clip.step, strict=True
        )
        if any((episode, step) in steps for step in range(start, start + length))
    ]
    clips = dataset.clips(length, stride=stride, containing=pattern)
    assert_same(clips[:], dataset.clips(length, stride=stride)[numbers], ignore=["index"])
    assert clips[:].index.tolist() == list(range(len(numbers)))


def test_chosen_clips_are_shuffled_resumed_and_pickled(dataset):
    clips = dataset.clips(4, containing="gain:log")
    batches = clips.batches(5, shuffle=True)
    first = next(batches)
    state = batches.state_dict()
    rest = list(batches)
    assert sorted(np.concatenate([batch.index for batch in [first, *rest]])) == [*range(len(clips))]

    resumed = pickle.loads(pickle.dumps(clips)).batches(5, shuffle=True)
    resumed.load_state_dict(state)
    for batch, expected in zip(resumed, rest, strict=True):
        assert_same(batch, expected)
        assert_same(batch, clips[batch.index])
    for other in None, "reward":
        with pytest.raises(UsageError, match="containing"):
            dataset.clips(4, containing=other).batches(5, shuffle=True).load_state_dict(state)


def test_a_torch_dataset_has_the_chosen_clips(dataset):
    pytest.importorskip("torch")
    from demoprep.interop.torch import TorchDataset

    clips = dataset.clips(4, containing="reward")
    copy = pickle.loads(pickle.dumps(TorchDataset(clips, batch_size=7)))
    assert [step for batch in copy for step in batch.step.tolist()] == clips[:].step.tolist()


def test_a_pattern_that_matches_nothing_is_refused_with_a_near_name(dataset):
    with pytest.raises(UsageError, match="matches 'gain:logs'; did you mean 'gain:log'"):
        dataset.clips(4, containing="gain:logs")
    with pytest.raises(UsageError, match="containing must be a glob"):
        dataset.clips(4, containing=["reward"])


def test_a_subset_without_the_event_has_no_clip(dataset):
    assert not plain_events([RUNS[1]], "gain:log")
    clips = dataset.subset([1]).clips(1, containing="gain:log")
    assert len(clips) == len(clips[:]) == 0
    assert list(clips.batches(4, shuffle=True)) == []
