"""The defaults of robot data, on a synthetic file in robomimic's layout."""

import json

import h5py
import numpy as np
import pytest
from helpers import assert_same_dataset, cli, hashes, painted

import demoprep
from demoprep import Recipe


def write_demos(path, numbers):
    with h5py.File(path, "w") as file:
        data = file.create_group("data")
        data.attrs["env_args"] = json.dumps({"env_kwargs": {"control_freq": 20}})
        for number in numbers:
            demo = data.create_group(f"demo_{number}")
            demo["actions"] = np.tile(np.eye(3).repeat(2, axis=0), (4, 1)) + number / 100
            demo["obs/wrist_image"] = [painted(number, tick, (32, 32)) for tick in range(24)]
    return path


@pytest.fixture
def demos(tmp_path):
    return write_demos(tmp_path / "lift.hdf5", [0, 1])


def settings(dataset):
    return dataset.recipe.actions.kind, dataset.recipe.frame_stack


def test_raw_actions_and_a_stack_of_one_by_every_way(demos, tmp_path, out):
    dataset = demoprep.convert(demos, out)
    before = hashes(out)
    demoprep.convert(demos, out)
    assert settings(dataset) == ("raw", 1) and hashes(out) == before

    assert_same_dataset(demoprep.convert(demoprep.trajectories(demos), tmp_path / "same"), dataset)
    pieces = (run[2:] for run in demoprep.trajectories(demos))
    assert settings(demoprep.convert(pieces, tmp_path / "pieces")) == ("raw", 1)
    grown = demoprep.convert(write_demos(tmp_path / "more.hdf5", [2]), out, append=True)
    assert (grown.recipe, len(grown.episodes)) == (dataset.recipe, 3)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"frame_stack": 4}, ("raw", 4)),
        ({"actions": {"kind": "auto"}}, ("auto", 1)),
        ({"actions": {"kind": "kmeans", "count": 3}}, ("kmeans", 1)),
        ({"actions": {"count": 3}, "macros": {"discover": 1}}, ("auto", 1)),
    ],
)
def test_what_is_given_wins_and_a_reshape_keeps_it(demos, tmp_path, out, given, expected):
    dataset = demoprep.convert(demos, out, Recipe(**given))
    assert settings(dataset) == expected
    assert len(dataset.macros) == ("macros" in given)
    assert settings(demoprep.convert(out, tmp_path / "refitted", refit=True)) == expected


def test_ids_from_the_users_code_stay_ids(demos, out):
    runs = demoprep.trajectories(demos)
    numbered = (run.replace(actions=run.actions["vector"].argmax(axis=1)) for run in runs)
    assert demoprep.convert(numbered, out)[:6].action.tolist() == [0, 0, 1, 1, 2, 2]


def test_a_frame_skip_needs_a_method(demos, out):
    assert "--aggregate vector=METHOD" in cli("convert", demos, out, "--frame-skip", 3).err
    assert cli("convert", demos, out, "--frame-skip", 3, "--aggregate", "vector=last").status == 0
    dataset = demoprep.open(out)
    assert settings(dataset) == ("raw", 1)
    assert dataset[:2].controls["vector"].tolist() == [[0, 1, 0], [0, 0, 1]]


def test_the_summary_suits_a_robot(demos, out):
    result = cli("convert", demos, out)
    assert "wrist_image" in result.out and "20 steps a second" in result.out
    assert "warning" not in (result.out + result.err).replace(str(out), "")
