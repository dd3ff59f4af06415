"""`demoprep sample --robot`."""

import json

import numpy as np
import pytest
from helpers import cli

import demoprep


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("arm")
    assert cli("sample", folder, "--robot", "--episodes", 2).status == 0
    return folder


def test_it_is_a_lerobot_dataset(folder, out):
    info = json.loads((folder / "meta/info.json").read_text())
    assert info["codebase_version"] == "v3.0"
    assert info["features"]["action"]["names"] == ["shoulder", "elbow", "gripper"]

    dataset = demoprep.convert(folder, out, strict=True)
    assert dataset.fps == 15
    assert [one.text for one in dataset.episodes] == ["grasp the red block", "grasp the blue block"]
    shapes = {name: values.shape[2:] for name, values in dataset.windows()[:1].obs.items()}
    assert shapes == {"images.top": (64, 96, 3), "images.wrist": (64, 64, 3), "state": (3,)}


def test_the_arm_waits_follows_its_targets_and_ends_at_the_right_block(folder, out):
    steps = demoprep.convert(folder, out).windows()[:]
    for episode, brightest_channel in enumerate([0, 2]):
        is_own = steps.episode == episode
        targets = steps.controls["vector"][is_own, 0]
        poses = steps.obs["state"][is_own, 0]
        assert (targets[:5] == targets[0]).all()
        assert (targets[-5:] == targets[-1]).all()
        np.testing.assert_allclose(np.diff(poses, axis=0), 0.6 * (targets - poses)[:-1], atol=1e-6)

        between_fingers = steps.obs["images.wrist"][is_own][-1, 0, 49, 32]
        assert between_fingers.argmax() == brightest_channel
        assert between_fingers[1] < 120  # The table is brighter.


def test_the_seed_decides_the_episodes(folder, tmp_path):
    def rows(root):
        return next(root.glob("data/*/*.parquet")).read_bytes()

    for seed in (0, 1):
        cli("sample", tmp_path / str(seed), "--robot", "--episodes", 2, "--seed", seed)
    assert rows(folder) == rows(tmp_path / "0") != rows(tmp_path / "1")


def test_a_folder_with_files_is_refused(tmp_path):
    (tmp_path / "notes.txt").touch()
    assert "choose another name" in cli("sample", tmp_path, "--robot", "--episodes", 1).err
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]
