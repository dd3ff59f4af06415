"""Small integer observations keep their size on disk, and are int64 in batches."""

import h5py
import numpy as np
import pytest
from helpers import assert_same, assert_same_dataset, cli

import demoprep
from demoprep import Recipe, Trajectory
from demoprep.replay import Replay

TYPES = {"bool": "uint8", "uint8": "uint8", "int8": "int8", ">u2": "uint16", "int16": "int16"}
SHAPES = [(), (2,), (3,), (13, 15, 3)]


def observed(name, **observations):
    ticks = len(next(iter(observations.values()))) - 1
    return Trajectory(name, np.arange(ticks) % 2, np.zeros(ticks), observations=observations)


def every_type(episode):
    rng = np.random.default_rng(episode)
    fields = {"biome": np.array(["plains", "desert"] * 3)}
    for shape in SHAPES:
        for dtype in [*TYPES, "int32"]:
            values = rng.integers(2 if dtype == "bool" else 2**16, size=(6, *shape))
            fields[f"{dtype} {shape}"] = values.astype(dtype)
    return observed(f"run-{episode}", **fields)


def stored_types(dataset, name):
    with h5py.File(dataset.path / "shard-00000.h5") as shard:
        return {shard[f"{group}/{name}"].dtype.name for group in ("obs", "ticks/obs")}


@pytest.mark.parametrize("shard_size", [1, "1GB"])
def test_batches_equal_those_of_int64_data(shard_size, tmp_path):
    given = [every_type(episode) for episode in range(3)]
    wide = []
    for one in given:
        numbers = {k: v.astype(np.int64) for k, v in one.observations.items() if k != "biome"}
        wide.append(observed(one.name, **one.observations | numbers))
    compact = demoprep.convert(given, tmp_path / "compact", shard_size=shard_size)
    plain = demoprep.convert(wide, tmp_path / "wide", shard_size="1GB")
    rows = compact[:]
    assert_same(rows, plain[:])
    for name in given[0].observations.keys() - {"biome"}:
        expected = np.concatenate([one.observations[name][1:] for one in wide])
        assert_same(rows.next_obs[name], expected)
    assert cli("verify", compact.path).status == 0


def test_a_reshape_stays_compact(tmp_path):
    first = demoprep.convert(every_type(0), tmp_path / "first")
    second = demoprep.convert(first.path, tmp_path / "second", Recipe(frame_skip=2))
    direct = demoprep.convert(every_type(0), tmp_path / "direct", Recipe(frame_skip=2))
    assert_same_dataset(second, direct)
    for given, stored in (TYPES | {"int32": "int64"}).items():
        for shape in SHAPES:
            assert stored_types(second, f"{given} {shape}") == {stored}


@pytest.mark.parametrize(
    ("dtype", "value", "stored"),
    [("int8", -5, "int16"), ("int64", 70_000, "int64"), ("float32", 0.5, "float32")],
)
def test_wider_data_widens_the_field(dtype, value, stored, tmp_path):
    narrow = observed("narrow", x=np.full(2, 255, np.uint8))
    wide = observed("wide", x=np.full(2, value, dtype))
    mixed = demoprep.convert([narrow, wide], tmp_path / "mixed")
    assert mixed[:].obs["x"].tolist() == [255, value]
    assert stored_types(mixed, "x") == {stored}
    demoprep.convert(narrow, tmp_path / "narrow").recipe.save(tmp_path / "recipe.toml")
    later = demoprep.convert(wide, tmp_path / "later", tmp_path / "recipe.toml")
    assert later[:].obs["x"].tolist() == [value]


def test_a_recipe_fitted_as_int64_stays_as_it_is(tmp_path):
    recipe = demoprep.convert(observed("a", x=[1, 2]), tmp_path / "wide").recipe
    later = demoprep.convert(observed("a", x=np.uint8([1, 2])), tmp_path / "later", recipe)
    assert later.recipe == recipe


def test_an_agent_may_add_values_past_the_stored_type(out):
    dataset = demoprep.convert(observed("a", x=np.uint8([1, 2])), out)
    replay = Replay(recipe=dataset.recipe, capacity=8)
    replay.add(obs={"x": np.uint8(7)}, action=0, reward=0, next_obs={"x": np.uint8(8)})
    replay.add(obs={"x": 8}, action=0, reward=0, next_obs={"x": -300}, terminated=True)
    assert set(replay.sample(64).next_obs["x"].tolist()) == {8, -300}
