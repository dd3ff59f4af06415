"""Extras and groups, from a trajectory to a batch."""

import numpy as np
import pytest
from helpers import assert_same, cli, numbered

import demoprep
from demoprep import Recipe, UsageError
from demoprep.replay import Replay, SequenceReplay, lanes

TYPES = ["bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
TYPES += ["float16", "float32", "float64"]
SHAPES = [(), (3,), (2, 4), (3, 200)]
LENGTHS = [13, 1, 8, 22]


def random_extras(episode, ticks):
    """Random bits in every type and shape, so the floats hold NaNs and infinities too."""
    rng = np.random.default_rng(episode)
    extras = {}
    for name in TYPES:
        for shape in SHAPES:
            size = ticks * int(np.prod(shape)) * np.dtype(name).itemsize
            data = rng.integers(2 if name == "bool" else 256, size=size, dtype=np.uint8)
            extras[f"{name}.{len(shape)}.{sum(shape)}"] = data.view(name).reshape(ticks, *shape)
    return extras


@pytest.fixture(scope="module")
def runs():
    return [
        numbered(n, np.arange(ticks) // 4 % 2, extras=random_extras(n, ticks))
        for n, ticks in enumerate(LENGTHS)
    ]


@pytest.fixture(scope="module")
def dataset(runs, tmp_path_factory):
    return demoprep.convert(runs, tmp_path_factory.mktemp("extras") / "out")


def assert_extras(extras, runs, episodes, ticks):
    assert extras.keys() == runs[0].extras.keys()
    for name, values in extras.items():
        pairs = zip(episodes, ticks, strict=True)
        expected = np.array([runs[episode].extras[name][tick] for episode, tick in pairs])
        assert (values.dtype, values.shape) == (expected.dtype, expected.shape), name
        assert values.tobytes() == expected.tobytes(), name


@pytest.mark.parametrize("compression", ["none", "gzip", "h264"])
def test_a_row_has_the_value_at_its_first_tick(runs, out, compression):
    recipe = Recipe(frame_skip=2, episodes={"cut_ticks": 15}, macros={"define": {"m": [0, 0]}})
    dataset = demoprep.convert(runs, out, recipe, shard_size="1GB", compression=compression)
    rows = dataset[:]
    assert rows.duration.max() == 2
    assert_extras(rows.extras, runs, rows.episode, rows.step * 2)
    assert cli("verify", out).status == 0


@pytest.mark.parametrize("shuffle", ["transitions", "blocks"])
def test_shuffled_batches_have_them(dataset, runs, shuffle):
    for batch in dataset.batches(16, shuffle=shuffle):
        assert_extras(batch.extras, runs, batch.episode, batch.step)


def test_clips_sequences_and_lanes_have_them(dataset, runs):
    clips = dataset.clips(3, stride=2)[:]
    for offset in range(3):
        extras = {name: values[:, offset] for name, values in clips.extras.items()}
        assert_extras(extras, runs, clips.episode, clips.step + offset)
    for batch in [SequenceReplay(dataset, length=5).sample(9), *lanes(dataset, 2, 9)]:
        extras = {name: values[batch.valid] for name, values in batch.extras.items()}
        episodes = batch.episode.repeat(batch.valid.sum(axis=1))
        assert_extras(extras, runs, episodes, batch.step[batch.valid])


def test_a_merge_with_another_skip_picks_from_the_ticks(runs, tmp_path):
    first = demoprep.convert(runs[:2], tmp_path / "first", Recipe(frame_skip=2), shard_size="1GB")
    second = demoprep.convert(runs[2:], tmp_path / "second", Recipe(frame_skip=2))
    rows = demoprep.convert([first.path, second.path], tmp_path / "both", Recipe(frame_skip=4))[:]
    assert_extras(rows.extras, runs, rows.episode, rows.step * 4)


def test_statistics_cover_them(out):
    values = np.arange(20, dtype=">f2").reshape(10, 2)
    run = numbered(0, [0] * 10, extras={"z": values})
    found = demoprep.convert(run, out, Recipe(frame_skip=2)).statistics()["extras/z"]
    assert found.mean.tolist() == [8, 9]
    assert found.max.tolist() == [16, 17]


def test_they_are_no_part_of_the_recipe(dataset, runs, tmp_path):
    bare = [numbered(n, run.actions["id"]) for n, run in enumerate(runs)]
    assert demoprep.convert(bare, tmp_path / "bare").recipe == dataset.recipe
    again = demoprep.convert(bare, tmp_path / "again", dataset.recipe)
    assert again.recipe == dataset.recipe
    assert again[:].extras == {}


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ({}, "'z' of run-000 is missing in 1 trajectory .run-001."),
        ({"z": [1, 2], "y": [1, 2]}, "'y' of run-001 is missing in 1 trajectory .run-000."),
        ({"z": [[1], [2]]}, r"'z' is int64 of shape \(1,\) in run-001"),
    ],
)
def test_extras_that_differ_are_refused_by_name(second, message, out):
    runs = [numbered(0, [0, 1], extras={"z": [1, 2]}), numbered(1, [0, 1], extras=second)]
    with pytest.raises(UsageError, match=message):
        demoprep.convert(runs, out)


def test_a_group_survives_a_reshape_and_stays_on_one_side(tmp_path):
    groups = ["anna", "ben", None, "anna", "cléo", "ben", None, "anna"]
    runs = [numbered(n, [0, 1], group=group) for n, group in enumerate(groups)]
    first = demoprep.convert(runs, tmp_path / "first")
    dataset = demoprep.convert(first.path, tmp_path / "second", Recipe(frame_skip=2))
    assert [episode.group for episode in dataset.episodes] == groups
    for seed in range(10):
        sides = dataset.split(0.4, seed=seed)
        train, validation = ({episode.group for episode in side.episodes} for side in sides)
        assert train & validation <= {None}


def add_step(replay, **extras):
    obs = {"pov": np.zeros((2, 2, 3), np.uint8), "tick": 0, "place": [0, 0]}
    replay.add(obs, 0, 0.0, obs, terminated=True, extras=extras)


@pytest.fixture
def labelled(out):
    extras = {"label": np.uint8([3, 4]), "z": np.float16([[1, 2], [3, 4]])}
    return demoprep.convert(numbered(0, [0, 1], extras=extras), out)


def test_a_buffer_gives_the_extras_of_both_halves_in_every_batch(labelled):
    replay = Replay(labelled, capacity=9, extras={"label": 0})
    add_step(replay, label=7, value=0.5)
    expected = {
        "label": np.uint8([3, 4, 7]),
        "z": np.float16([[1, 2], [3, 4], [0, 0]]),
        "value": np.float64([0, 0, 0.5]),
    }
    for index in [0, 1, 2], [2], [1], [2, 0]:
        assert_same(replay[index].extras, {name: row[index] for name, row in expected.items()})


@pytest.mark.parametrize(
    ("extras", "message"),
    [
        ({"label": 256}, "'label' is 256, which the demonstrations' uint8 cannot hold"),
        ({"label": 0.5}, "'label' is 0.5"),
        ({"z": [1e9, 0]}, "float16 cannot hold"),
        ({"z": 1.0}, r"'z' is float64 of shape \(\), and float16 of shape \(2,\)"),
    ],
)
def test_a_buffer_refuses_what_the_demonstrations_type_cannot_hold(labelled, extras, message):
    replay = Replay(labelled, capacity=9)
    with pytest.raises(UsageError, match=message):
        add_step(replay, **extras)
    assert len(replay) == 2
