"""Objects that users put into checkpoints, as the releases pickled them.

The fixtures hold synthetic data. Their arrays name `numpy.core`, which every NumPy can load.
"""

import functools
import gzip
import json
import pickle
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pytest
from helpers import assert_same, hashes, id_episodes
from released import FOLDER, STORED, assert_gives, bonus, run
from released_states import ITERATORS, REPLAYS, new_stores, rest_of, use_replay, use_store

import demoprep
from demoprep import Recipe, Trajectory
from demoprep.replay import ActionBalanced, Prioritized, Uniform

DATA = Path(__file__).parent / "data"


@pytest.fixture
def released():
    return pickle.loads(gzip.decompress((DATA / "objects-1.pickle.gz").read_bytes()))


def test_a_fitted_recipe(released):
    recipe = released["fitted_recipe"]
    expected = Recipe(**tomllib.loads(released["fitted_toml"]))
    assert expected.fitted.actions and expected.fitted.macros
    assert recipe.fingerprint == released["fingerprint"]
    assert recipe == expected
    assert recipe.fitted == expected.fitted
    assert recipe.to_toml() == expected.to_toml()
    assert recipe.replace(frame_stack=7) == expected.replace(frame_stack=7)


def test_a_recipe_keeps_its_patch(released, tmp_path):
    given = {"gamma": 0.5, "images": {"gray": True}}
    source = demoprep.convert(id_episodes([3]), tmp_path / "source", Recipe(frame_stack=7))
    reshaped = demoprep.convert(source.path, tmp_path / "out", released["recipe"]).recipe
    assert (reshaped.gamma, reshaped.images.gray, reshaped.frame_stack) == (0.5, True, 7)
    assert released["recipe"].replace(frame_skip=2) == Recipe(frame_skip=2, **given)


def test_a_trajectory(released, tmp_path):
    frames = np.arange(48, dtype=np.uint8).reshape(4, 2, 2, 3)
    expected = Trajectory("run", {"attack": [1, 0, 1]}, [0, 1, 2], frames, {"health": [4, 3, 2, 1]})
    old = demoprep.convert([released["trajectory"]], tmp_path / "old")
    new = demoprep.convert([expected], tmp_path / "new")
    assert hashes(old.path) == hashes(new.path)


def test_a_batch(released):
    expected = demoprep.open(DATA / "format-1/none", frame_stack=1, n_step=2)[:2]
    assert_same(released["batch"], expected)
    assert released["batch"].probability is None


@pytest.fixture
def released_dataset():
    """The pickle of one episode of a dataset, which it looks for in ./dataset."""
    return gzip.decompress((DATA / "dataset-1.pickle.gz").read_bytes())


def test_a_dataset(released_dataset, tmp_path, monkeypatch):
    shutil.copytree(DATA / "format-1/none", tmp_path / "dataset")
    monkeypatch.chdir(tmp_path)
    loaded = pickle.loads(released_dataset)
    expected = demoprep.open("dataset", frame_stack=3, n_step=2, gamma=0.5).subset([1])
    assert isinstance(loaded, demoprep.Dataset)
    assert loaded.episodes == expected.episodes
    assert_same(loaded[:], expected[:])


def test_a_dataset_whose_folder_holds_other_rows(released_dataset, tmp_path, monkeypatch):
    demoprep.convert(id_episodes([3, 4]), tmp_path / "dataset")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(demoprep.DatasetError, match="converted anew"):
        pickle.loads(released_dataset)


def test_samplers(released):
    assert released["samplers"] == [Uniform(), ActionBalanced([0, 2]), Prioritized(alpha=0.5)]


# The release f349451. Each object is a pickle of its own, beside plain values that it must give.


@functools.cache
def saved(file):
    return pickle.loads(gzip.decompress((FOLDER / f"{file}.pickle.gz").read_bytes()))


@pytest.fixture
def load(monkeypatch):
    """Gives an object and its expected values. The paths in the pickles start from `FOLDER`."""
    monkeypatch.chdir(FOLDER)

    def load(kind, name):
        pickled, expected = saved("objects")[kind][name]
        return pickle.loads(pickled), expected

    return load


def with_copy(value):
    """What an old checkpoint gave goes into the next checkpoint."""
    return value, pickle.loads(pickle.dumps(value))


@pytest.mark.parametrize("name", saved("objects")["recipe"])
def test_recipes_of_f349451(load, name):
    loaded, expected = load("recipe", name)
    for recipe in with_copy(loaded):
        assert recipe.fingerprint == expected["fingerprint"]
        assert recipe == Recipe(**tomllib.loads(expected["toml"]))
        assert recipe == Recipe(**tomllib.loads(recipe.to_toml()))
        assert recipe.replace(frame_skip=1).fingerprint == expected["skip 1"]


@pytest.mark.parametrize("name", saved("objects")["trajectory"])
def test_trajectories_of_f349451(load, name, tmp_path):
    loaded, expected = load("trajectory", name)
    # FFmpeg's way from YUV to RGB rounds differently on different processors.
    tolerance = 3 if "recording" in name else 0
    for number, trajectory in enumerate(with_copy(loaded)):
        fields = {path.partition("/")[0] for path in expected["fields"]}
        assert_gives({field: getattr(trajectory, field) for field in fields}, expected["fields"])
        images = np.array(list(trajectory.images()))
        assert np.abs(images.astype(int) - expected["images"]).max() <= tolerance
        dataset = demoprep.convert(trajectory, tmp_path / str(number), macro_reward=bonus)
        rows = demoprep.open(dataset.path, frame_stack=1, macros=False)[:]
        assert rows.raw_reward.tolist() == expected["fields"]["rewards"].tolist()
        assert np.array_equal(rows.obs["pov"][:, 0], images[:-1])


def test_a_piece_of_f349451_knows_its_place_in_the_whole(load):
    piece, _ = load("trajectory", "piece")
    assert piece[1:3].name == run(5, extras=True)[3:5].name


@pytest.mark.parametrize("name", saved("objects")["batch"])
def test_batches_of_f349451(load, name):
    loaded, expected = load("batch", name)
    for batch in with_copy(loaded):
        assert_gives(batch, expected)


@pytest.mark.parametrize("name", saved("objects")["view"])
def test_datasets_and_clips_of_f349451(load, name):
    loaded, expected = load("view", name)
    for view in with_copy(loaded):
        assert_gives(view[:], expected)


def test_samplers_of_f349451(load):
    prioritized = Prioritized(alpha=0.5, beta_batches=9, demo_epsilon=1.0, normalize="batch")
    assert load("sampler", "prioritized")[0] == prioritized
    assert load("sampler", "balanced")[0] == ActionBalanced([0, 2])
    assert load("sampler", "uniform")[0] == Uniform()


@pytest.mark.parametrize(("dataset", "name"), saved("states")["iterator"])
def test_an_iterator_goes_on_from_a_state_of_f349451(dataset, name):
    state, expected = saved("states")["iterator"][dataset, name]
    iterator = ITERATORS[name](demoprep.open(STORED[dataset].path))
    iterator.load_state_dict(json.loads(state))
    rest = rest_of(iterator)
    assert rest.keys() == {path.partition("/")[0] for path in expected}
    assert_gives(rest, expected)


@pytest.mark.parametrize(("dataset", "name"), saved("states")["replay"])
def test_a_replay_goes_on_from_a_state_of_f349451(dataset, name):
    state, expected = saved("states")["replay"][dataset, name]
    replay = REPLAYS[name](demoprep.open(STORED[dataset].path))
    replay.load_state_dict(pickle.loads(state))
    assert_gives(use_replay(name, replay, steps=range(10, 15)), expected)


@pytest.mark.parametrize("name", saved("states")["store"])
def test_a_store_goes_on_from_a_state_of_f349451(name):
    state, expected = saved("states")["store"][name]
    store = new_stores()[name]
    store.load_state_dict(pickle.loads(state))
    assert_gives(use_store(store, steps=range(6, 9)), expected)
