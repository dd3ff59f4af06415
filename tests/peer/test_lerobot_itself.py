"""lerobot itself reads what we read, and what we write. Choose these tests with `-m peer`.

DEMOPREP_LEROBOT_PYTHON names the Python of an environment with lerobot 0.7.1, and
DEMOPREP_LEROBOT_V21 a folder with lerobot 0.3.3 for its PYTHONPATH. Each is started once.
"""

import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from exporting.arms import FORMATS, convert_arms, listed, meta, psnr, table_of
from helpers import SAMPLE_DATA, painted

import demoprep
from demoprep import Recipe, Trajectory

pytestmark = pytest.mark.peer

SCRIPT = Path(__file__).with_name("read_with_lerobot.py")
G1 = {"lerobot": "g1/v30", "lerobot-v2.1": "g1/v21"}
LEROBOT_SETS = [*G1.values(), "internvla_v21", "gr00t_v20", "droid_v30"]
EXPORTS = [*LEROBOT_SETS, "g1 at full size", "robomimic", "minecraft", "arms", "no rate"]
OBS_OFFSETS = [-3, 0, 2]
ACTION_OFFSETS = range(-1, 16)
OWN_KEYS = {"timestamp", "frame_index", "episode_index", "index", "task_index"}


@pytest.fixture(scope="module")
def lerobot():
    names = ("DEMOPREP_LEROBOT_PYTHON", "DEMOPREP_LEROBOT_V21")
    if missing := [name for name in names if not os.environ.get(name)]:
        pytest.skip(f"{missing[0]} is not set")
    python, old_release = (os.environ[name] for name in names)

    def lerobot(format, jobs, folder):
        """Run the release that reads this format, and return the arrays of each job by its name."""
        outs = {name: folder / f"{number}.npz" for number, name in enumerate(jobs)}
        listing = folder / "jobs.json"
        listing.write_text(json.dumps([jobs[n] | {"out": outs[n]} for n in jobs], default=str))
        settings = {
            "HF_HUB_OFFLINE": "1",
            "HF_HOME": str(folder / "cache"),
            "PYTHONPATH": "" if format == "lerobot" else old_release,
        }
        subprocess.run([python, SCRIPT, listing], env=os.environ | settings, check=True)
        return {name: dict(np.load(out)) for name, out in outs.items()}

    return lerobot


@pytest.fixture(scope="module")
def datasets(lerobot, real, tmp_path_factory):
    folder = tmp_path_factory.mktemp("datasets")
    robots = real / "robots"
    small = Recipe(images={"size": (48, 64)})
    datasets = {
        name: demoprep.convert(robots / name, folder / name, small) for name in LEROBOT_SETS
    }
    yield datasets | {
        "g1": (g1 := demoprep.convert(robots / "g1/v30", folder / "full")),
        "g1 at full size": g1.subset([1]),
        "robomimic": demoprep.convert(robots / "robomimic/franka_reach.hdf5", folder / "reach"),
        # 20 / 3 steps a second are no whole number.
        "minecraft": demoprep.convert(SAMPLE_DATA, folder / "minecraft", Recipe(frame_skip=3)),
        "arms": convert_arms(folder / "arms"),
        "no rate": demoprep.convert([long_run(n) for n in range(5)], folder / "long", "raw"),
    }
    shutil.rmtree(folder)  # The full frames take 700 MB.


@pytest.fixture(scope="module", params=FORMATS)
def read(request, lerobot, datasets, real, tmp_path_factory):
    """Gives what one release of lerobot has read of g1 itself, or of an export."""
    format = request.param
    folder = tmp_path_factory.mktemp("exports")
    offsets = {"observation.images.cam_high": OBS_OFFSETS, "observation.state": OBS_OFFSETS}
    offsets["action"] = ACTION_OFFSETS
    jobs = {
        "g1": {
            "root": shutil.copytree(real / "robots" / G1[format], folder / "original"),
            "rows": some_rows(datasets["g1"]),
            "delta_timestamps": {key: [step / 30 for step in offsets[key]] for key in offsets},
        }
    }
    for name in EXPORTS:
        root = demoprep.export(datasets[name], folder / name, format)
        jobs[name] = {"root": root, "rows": some_rows(datasets[name])}
    results = lerobot(format, jobs, folder)

    def read(name):
        assert "error" not in results[name], results[name]["error"]
        return results[name]

    return read


def long_run(episode):
    """It has no rate, so three of them fill a file of v3.0."""
    frames = np.array([painted(episode, tick, (32, 32)) for tick in range(200)])
    return Trajectory(f"run-{episode}", np.full((200, 2), episode / 2), frames=frames)


def some_rows(dataset):
    """Each episode's first and last step, and two between."""
    rows = []
    start = 0
    for episode in dataset.episodes:
        last = episode.steps - 1
        rows += sorted({start + step for step in (0, last // 2, max(last - 5, 0), last)})
        start += episode.steps
    return rows


def test_our_windows_are_its_samples(read, datasets):
    theirs = read("g1")
    g1 = datasets["g1"]
    windows = g1.windows(obs=OBS_OFFSETS, actions=ACTION_OFFSETS)
    ours = windows[some_rows(g1)]
    assert (len(windows), g1.fps) == (theirs["length"], theirs["fps"])
    assert not ours.obs_valid.all() and not ours.action_valid.all()
    for key, values in {
        "observation.state": ours.obs["state"],
        "action": ours.controls["vector"],
        "observation.state_is_pad": ~ours.obs_valid,
        "observation.images.cam_high_is_pad": ~ours.obs_valid,
        "action_is_pad": ~ours.action_valid,
        "episode_index": ours.episode,
        "frame_index": ours.step,
    }.items():
        np.testing.assert_array_equal(theirs[f"sample/{key}"], values, key, strict=True)
    assert theirs["sample/task"].tolist() == [g1.episodes[number].text for number in ours.episode]

    frames = theirs["sample/observation.images.cam_high"].astype(np.int16)
    assert np.abs(frames - ours.obs["images.cam_high"]).max() <= 3


@pytest.mark.parametrize("name", LEROBOT_SETS)
def test_it_gets_the_numbers_and_the_tasks_of_the_source(read, real, name):
    theirs = read(name)
    source = real / "robots" / name
    table = table_of(source)
    for key in table.keys() - OWN_KEYS:
        if not isinstance(table[key][0], bytes):
            values = np.array(table[key], "float32" if key == "next.reward" else None)
            assert np.array_equal(theirs[f"column/{key}"].squeeze(), values.squeeze()), key
            # Only a row's values pass through PyTorch's float32.
            sampled = values[theirs["sample/index"]].astype(theirs[f"sample/{key}"].dtype)
            assert np.array_equal(theirs[f"sample/{key}"].squeeze(), sampled.squeeze()), key

    tasks = {row.pop("task_index"): row.popitem()[1] for row in listed(source, "tasks")}
    expected = [tasks[table["task_index"][row]] for row in theirs["sample/index"]]
    assert theirs["sample/task"].tolist() == expected
    assert theirs["fps"] == meta(source, "info")["fps"]


@pytest.mark.parametrize("name", EXPORTS)
def test_it_gets_what_the_dataset_holds(read, datasets, name):
    theirs = read(name)
    dataset = datasets[name]
    windows = dataset.windows()
    ours = windows[some_rows(dataset)]
    assert (theirs["length"], theirs["episodes"]) == (len(windows), len(dataset.episodes))
    assert theirs["fps"] == (dataset.fps or 1)
    assert np.array_equal(theirs["sample/episode_index"], ours.episode)
    assert np.array_equal(theirs["sample/frame_index"], ours.step)
    assert np.array_equal(theirs["column/next.reward"], dataset.column("reward"))

    texts = [dataset.episodes[number].text for number in ours.episode]
    if "text" in ours.obs:
        texts = [dataset.enums["text"][code] for code in ours.obs["text"][:, 0]]
    assert theirs["sample/task"].tolist() == texts

    for field in ours.obs.keys() - {"text"}:
        key = field if f"sample/{field}" in theirs else f"observation.{field}"
        if field in dataset.cameras:
            assert psnr(theirs[f"sample/{key}"], ours.obs[field][:, 0]) > 36, field
            assert theirs[f"stats/{key}/mean"].shape == (3, 1, 1)
        else:
            assert_column(theirs, key, dataset.column(f"obs/{field}"))
    for field in ours.controls.keys() - dataset.enums.keys():
        key = "action" if field == "vector" else f"action.{field}"
        assert_column(theirs, key, dataset.column(f"controls/{field}"))
    for field in ours.extras:
        assert_column(theirs, field, dataset.column(f"extras/{field}"))


def assert_column(theirs, key, values):
    column = theirs[f"column/{key}"]
    assert np.array_equal(column.squeeze(), values.squeeze()), key
    assert column.dtype == values.dtype or values.dtype == np.int64, key
    if "image" not in key:
        mean = values.astype(float).mean(axis=0)
        np.testing.assert_allclose(theirs[f"stats/{key}/mean"].squeeze(), mean.squeeze(), atol=1e-9)


def test_a_policy_sees_minecraft_as_a_picture_and_a_vector(read):
    theirs = read("minecraft")
    assert theirs["policy/observation.pov"].tolist() == [3, 64, 64]
    assert theirs["policy/action"].tolist() == [10]
    assert np.array_equal(theirs["column/action"][:, 2:4], theirs["column/action.camera"])
