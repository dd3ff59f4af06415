"""The HDF5 files of robomimic, Isaac Lab, LIBERO and ALOHA, synthetic and real."""

import io
import json
import shutil
import subprocess
import tracemalloc

import h5py
import numpy as np
import pytest
from helpers import (
    COMMAND,
    assert_same_dataset,
    cli,
    pack,
    painted,
    read_paint,
    stamps,
    video_bytes,
)
from PIL import Image

import demoprep

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n"


def film(episode, ticks, size=(32, 32)):
    return np.stack([painted(episode, tick, size) for tick in ticks])


def numbers(episode, ticks, width=3):
    """(N, width) float64 values that float32 would round."""
    return 100.1 * episode + np.add.outer(ticks, np.arange(width) / 7)


def observed(episode, ticks):
    return {
        "eef_pos": numbers(episode, ticks),
        "front_image": film(episode, ticks),
        "wrist_image": film(episode + 1, ticks, (16, 24)),
    }


def demo(episode, steps=6, *, has_next=True):
    """A robomimic demo's datasets by path."""
    ticks = np.arange(steps)
    datasets = {
        "actions": -numbers(episode, ticks, 7),
        "rewards": 100.0 * episode + ticks,
        "dones": np.uint8(ticks >= steps - 2),
        "states": numbers(episode, ticks, 5),
    }
    datasets |= {f"obs/{key}": values for key, values in observed(episode, ticks).items()}
    if has_next:
        following = observed(episode, ticks + 1)
        datasets |= {f"next_obs/{key}": values for key, values in following.items()}
    return datasets


def write_demos(path, demos, **attributes):
    """Add demos by their numbers. A dataset that is None is left out."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "a") as file:
        data = file.require_group("data")
        data.attrs.update({name: json.dumps(value) for name, value in attributes.items()})
        for number, datasets in demos.items():
            for key, values in datasets.items():
                if values is not None:
                    data[f"demo_{number}/{key}"] = values
    return path


def jpeg(frame):
    """Encode as ALOHA does, whose encoder takes RGB for BGR."""
    stream = io.BytesIO()
    Image.fromarray(frame[..., ::-1]).save(stream, "JPEG", quality=50)
    return stream.getvalue()


def padded(jpegs):
    width = max(map(len, jpegs)) + 9
    return np.stack([np.frombuffer(one.ljust(width, b"\0"), np.uint8) for one in jpegs])


def write_aloha(folder, episode, steps=5, store=None):
    """`store` makes a dataset of the JPEGs. Without it the pixels are stored."""
    folder.mkdir(exist_ok=True)
    ticks = np.arange(steps)
    frames = film(episode, ticks, (64, 128))
    with h5py.File(folder / f"episode_{episode}.hdf5", "w") as file:
        file["action"] = -numbers(episode, ticks, 14).astype(np.float32)
        file["base_action"] = numbers(episode, ticks, 2).astype(np.float32)
        file["observations/qpos"] = numbers(episode, ticks, 14).astype(np.float32)
        file["observations/images/top"] = store(list(map(jpeg, frames))) if store else frames
        file["compress_len"] = np.ones((steps, steps), np.float32)
    return folder


def ragged(jpegs):
    return np.array([np.frombuffer(one, np.uint8) for one in jpegs], h5py.vlen_dtype(np.uint8))


def names(dataset):
    return [episode.name for episode in dataset.episodes]


def steps_of(dataset):
    """Every step, without the axis of the window."""
    batch = dataset.windows()[:]
    groups = {"obs": batch.obs, "controls": batch.controls, "extras": batch.extras}
    return {
        f"{group}/{name}": values[:, 0]
        for group, columns in groups.items()
        for name, values in columns.items()
    }


def assert_exact(actual, expected):
    assert actual.dtype == expected.dtype
    np.testing.assert_array_equal(actual, expected)


def test_robomimic(tmp_path, out):
    demos = {10: demo(10, 4), 2: demo(2, 7), 0: demo(0)}
    demos[2]["dones"][:] = 0
    path = write_demos(tmp_path / "lift.hdf5", demos, env_args={"env_kwargs": {"control_freq": 20}})
    with h5py.File(path, "a") as file:
        file["data/demo_2"].attrs["ep_meta"] = json.dumps({"lang": "lift it"})
    dataset = demoprep.convert(path, out)

    assert names(dataset) == ["lift/demo_0", "lift/demo_2", "lift/demo_10"]
    assert (dataset.cameras, dataset.fps) == (("front_image", "wrist_image"), 20)
    assert [episode.text for episode in dataset.episodes] == ["", "lift it", ""]

    def joined(key):
        return np.concatenate([demos[number][key] for number in (0, 2, 10)])

    rows = dataset[:]
    for group, seen in [("obs", rows.obs), ("next_obs", rows.next_obs)]:
        assert_exact(seen["eef_pos"], joined(f"{group}/eef_pos"))
        for camera in dataset.cameras:
            assert_exact(seen[camera][:, -1], joined(f"{group}/{camera}"))
    assert_exact(rows.controls["vector"], joined("actions"))
    assert rows.extras.keys() == {"dones", "states"}
    assert_exact(rows.extras["states"], joined("states"))
    assert_exact(rows.extras["dones"], joined("dones"))
    assert rows.reward.tolist() == joined("rewards").tolist()
    assert np.flatnonzero(rows.terminated).tolist() == [5, 16]
    assert np.flatnonzero(rows.truncated).tolist() == [12]


def test_a_steady_increment_is_not_idle(tmp_path, out):
    increments = np.array([[0, 0], [0.5, 0], [0.5, 0], [0.5, 0], [0.2, 0.1], [0.2, 0.1]])
    write_demos(tmp_path / "lift.hdf5", {0: demo(0) | {"actions": increments}})
    recipe = demoprep.Recipe(episodes={"trim_idle": True})
    dataset = demoprep.convert(tmp_path / "lift.hdf5", out, recipe)
    assert_exact(dataset.column("controls/vector"), increments[1:])


def test_isaac_lab(tmp_path, out):
    ticks = np.arange(5)
    datasets = {
        "actions": numbers(0, ticks),
        "obs/actions": numbers(0, ticks - 1),
        "obs/arm/joints": numbers(1, ticks),
        "states/robot/pose": numbers(2, ticks),
        "initial_state/robot/pose": numbers(2, [0]),
    }
    env_args = {"sim_args": {"dt": 1 / 90, "decimation": 3}}
    path = write_demos(tmp_path / "stack.h5", {0: datasets, 1: datasets}, env_args=env_args)
    with h5py.File(path, "a") as file:
        file["data/demo_0"].attrs["success"] = True
        file["data/demo_1"].attrs["success"] = False
    assert [run.success for run in demoprep.trajectories(path)] == [True, False]

    dataset = demoprep.convert(path, out)
    steps = steps_of(dataset)
    assert dataset.fps == 30
    assert len(dataset) == 8  # A last step has no next observation, and is no end.
    assert steps.keys() == {
        "controls/vector",
        "obs/actions",
        "obs/arm.joints",
        "extras/states.robot.pose",
    }
    assert_exact(steps["obs/arm.joints"][:5], datasets["obs/arm/joints"])


def test_a_libero_suite_converts_as_stored_though_its_scenes_differ(tmp_path, out):
    for number, task in enumerate(["open the drawer", "shut the door"]):
        datasets = demo(number, has_next=False) | {"states": np.ones((6, 40 + number))}
        path = tmp_path / f"suite/{task[:4]}_demo.hdf5"
        write_demos(path, {0: datasets}, problem_info={"language_instruction": task})
    result = cli("convert", tmp_path / "suite", out, "--strict")
    assert "states; an extra needs one shape" in result.err

    dataset = demoprep.open(out)
    assert [one.text for one in dataset.episodes] == ["open the drawer", "shut the door"]
    assert dataset.fps is None
    expected = np.concatenate([film(0, range(6)), film(1, range(6))])
    assert_exact(steps_of(dataset)["obs/front_image"], expected)


@pytest.mark.parametrize("store", [None, padded, np.array, ragged])
def test_aloha(store, tmp_path, out):
    for episode in (10, 9):
        folder = write_aloha(tmp_path / "cups", episode, store=store)
    (folder / "episode_9_video.mp4").write_bytes(video_bytes(0, 2))
    dataset = demoprep.convert(folder, out, strict=True)

    assert names(dataset) == ["episode_9", "episode_10"]
    assert (dataset.cameras, dataset.fps) == (("images.top",), None)
    steps = steps_of(dataset)
    assert steps.keys() == {"controls/vector", "obs/qpos", "obs/images.top", "extras/base_action"}
    expected = np.concatenate([film(episode, range(5), (64, 128)) for episode in (9, 10)])
    error = np.abs(steps["obs/images.top"] - expected.astype(int)).mean()
    assert error < 3 if store else error == 0
    assert_exact(steps["controls/vector"][5:], -numbers(10, range(5), 14).astype(np.float32))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:-30], "row 3 of observations/images/top is no whole JPEG"),
        (lambda data: b"", "row 3 of observations/images/top is no whole JPEG"),
        (lambda data: data[:-40] + data[-2:], "row 3 of observations/images/top is no whole JPEG"),
        (lambda data: b"\x89PNG" + data, "row 3 of observations/images/top is neither pixels nor"),
        (lambda data: jpeg(painted(0, 0)), "is 64x64, and those before it are 64x128"),
    ],
)
def test_a_bad_jpeg_costs_its_episode(damage, message, tmp_path, out):
    def store(jpegs):
        jpegs[3] = damage(jpegs[3])
        return padded(jpegs)

    write_aloha(tmp_path / "cups", 0, store=store)
    result = cli("convert", write_aloha(tmp_path / "cups", 1, store=padded), out)
    assert "episode_0" in result.err
    assert message in result.err
    assert names(demoprep.open(out)) == ["episode_1"]


@pytest.mark.parametrize(
    ("rows", "closing", "warning"),
    [
        ([1, 2, 3, 4], 4, ""),
        ([0, 1, 2, 3, 4], 4, ""),
        ([1, 2, 3, 4, 5], 4, ""),
        ([9, 9, 9, 8], 8, "only its last row is used"),
        ([9, 9, 9, 9, 8], None, "nothing shows which"),
    ],
)
def test_the_closing_observation(rows, closing, warning, tmp_path, out):
    following = {f"next_obs/{key}": values for key, values in observed(0, rows).items()}
    datasets = demo(0, 4) | following | {"dones": None}
    result = cli("convert", write_demos(tmp_path / "a.hdf5", {0: datasets}), out)
    assert warning in result.err
    assert ("next_obs" in result.err) == bool(warning)

    seen = demoprep.open(out)[:].next_obs
    ticks = [1, 2, 3] + ([closing] if closing else [])
    assert read_paint(seen["front_image"])[1][:, -1].tolist() == ticks
    assert seen["eef_pos"][:, 0].tolist() == ticks


def test_a_row_too_many_is_not_guessed_from_a_state_that_stands_still(tmp_path, out):
    following = {f"next_obs/{key}": values for key, values in observed(0, range(1, 6)).items()}
    still = {"obs/eef_pos": np.ones((4, 3)), "next_obs/eef_pos": np.ones((5, 3)), "dones": None}
    path = write_demos(tmp_path / "a.hdf5", {0: demo(0, 4) | following | still})
    assert "nothing shows which" in cli("convert", path, out).err
    _, ticks = read_paint(demoprep.open(out)[:].next_obs["front_image"])
    assert ticks[:, -1].tolist() == [1, 2, 3]


def test_a_table_without_columns_is_no_field(tmp_path, out):
    nothing = dict.fromkeys(["obs/object", "next_obs/object", "states"], np.zeros((6, 0)))
    path = write_demos(tmp_path / "a.hdf5", {0: demo(0) | nothing})
    rows = demoprep.convert(path, out, strict=True)[:]
    assert rows.obs.keys() == {"eef_pos", "front_image", "wrist_image"}
    assert rows.extras.keys() == {"dones"}


@pytest.mark.parametrize("dtype", [">f4", "f2", "?"])
def test_values_of_other_types(dtype, tmp_path):
    values = numbers(0, range(6)).astype(dtype)
    path = write_demos(tmp_path / "a.hdf5", {0: demo(0) | {"states": values}})
    (run,) = demoprep.trajectories(path)
    assert run.extras["states"].tolist() == values.tolist()


@pytest.mark.parametrize("stored", ['"open it"', ["open", " it"]])
def test_liberos_instruction_is_read_as_its_tools_do(stored, tmp_path):
    problem_info = {"language_instruction": stored}
    path = write_demos(tmp_path / "a.hdf5", {0: demo(0)}, problem_info=problem_info)
    assert [run.text for run in demoprep.trajectories(path)] == ["open it"]


def test_jpegs_are_decoded_as_by_libjpeg(tmp_path, out):
    blocks = np.random.default_rng(0).integers(0, 256, (8, 16, 3), np.uint8)
    stored = jpeg(blocks.repeat(7, axis=0).repeat(7, axis=1))
    folder = write_aloha(tmp_path / "cups", 0, store=lambda jpegs: padded([stored] * len(jpegs)))
    frames = steps_of(demoprep.convert(folder, out))["obs/images.top"]
    expected = np.array(Image.open(io.BytesIO(stored)), int)[..., ::-1]
    assert np.abs(frames - expected).max() <= 5


@pytest.mark.parametrize("groups", [[], ["data"], ["observations/images"]])
def test_an_empty_file_is_named(groups, tmp_path, out):
    folder = write_aloha(tmp_path / "cups", 0)
    with h5py.File(folder / "episode_1.hdf5", "w") as file:
        for group in groups:
            file.create_group(group)
    assert "episode_1.hdf5: it is empty" in cli("convert", folder, out).err
    assert names(demoprep.open(out)) == ["episode_0"]


def test_a_partial_next_obs_is_left_out(tmp_path, out):
    datasets = demo(0) | {"next_obs/wrist_image": None, "dones": None}
    result = cli("convert", write_demos(tmp_path / "a.hdf5", {0: datasets}), out)
    assert "next_obs has no match for wrist_image" in result.err
    assert len(demoprep.open(out)) == 5


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"actions": np.where(np.eye(6, 7, -4), np.nan, 0)}, "NaN or infinite at tick 4"),
        ({"actions": None}, "no rows of 'actions'"),
        ({key: values[:0] for key, values in demo(1).items()}, "no rows of 'actions'"),
        ({"actions": None, "actions/left": np.ones((6, 7))}, "its 'actions' is a group"),
        ({"obs/front_image": film(1, range(5))}, "obs/front_image has 5 rows, but actions has 6"),
        ({"obs/eef_pos": np.ones((7, 3))}, "obs/eef_pos has 7 rows, but actions has 6"),
        ({"obs/eef_pos": 1.0}, "obs/eef_pos has 0 rows, but actions has 6"),
        ({"next_obs/eef_pos": np.ones((2, 3))}, "next_obs/eef_pos has 2 rows"),
        ({"rewards": np.ones(1)}, "rewards has 1 row, but actions has 6"),
        ({"states": np.ones((4, 5))}, "states has 4 rows, but actions has 6"),
        ({"states": h5py.SoftLink("/gone")}, "damaged"),
        ({"obs/a/b": np.ones(6), "obs/a.b": np.ones(6)}, "would be named 'a.b'"),
    ],
)
def test_a_bad_demo_is_named_and_the_others_convert(change, message, tmp_path, out):
    path = write_demos(tmp_path / "a.hdf5", {0: demo(0), 1: demo(1) | change, 2: demo(2)})
    (line,) = [one for one in cli("convert", path, out).err.splitlines() if "a/demo_1" in one]
    assert message in line
    assert names(demoprep.open(out)) == ["a/demo_0", "a/demo_2"]


@pytest.mark.parametrize(
    ("damage", "message"),
    [(lambda data: data[:5000], "cut short"), (lambda data: LFS_POINTER, "Git LFS pointer")],
)
def test_a_file_that_does_not_open(damage, message, tmp_path, source, out):
    bad = write_demos(tmp_path / "robots/can/image.hdf5", {0: demo(0)})
    bad.write_bytes(damage(bad.read_bytes()))
    for given in (bad, tmp_path / "robots"):
        result = cli("convert", given, out)
        assert result.status
        assert message in result.err

    write_demos(tmp_path / "robots/lift/image.hdf5", {0: demo(0)})
    assert "can/image.hdf5" in cli("convert", tmp_path / "robots", out).err
    assert names(demoprep.open(out)) == ["image/demo_0"]

    shutil.copy(bad, source / "weights.hdf5")
    assert cli("convert", source, tmp_path / "other", "--strict").status == 0


def test_a_file_in_an_archive_is_named(tmp_path, out):
    folder = write_aloha(tmp_path / "cups", 0)
    assert "unpack the archive" in cli("convert", pack(folder, tmp_path / "cups.zip"), out).err


def test_other_hdf5_files_are_passed_over_or_refused(tmp_path, out):
    folder = write_aloha(tmp_path / "cups", 0)
    with h5py.File(folder / "d4rl.hdf5", "w") as file:
        file["observations"] = file["actions"] = file["data/x"] = np.ones((3, 2))
    demoprep.convert(folder, folder / "earlier")
    (folder / "earlier/shard-99999.h5").write_bytes(b"cut")
    assert names(demoprep.convert(folder, out, strict=True)) == ["episode_0"]

    for given in (folder / "d4rl.hdf5", min(out.glob("shard-*.h5"))):
        with pytest.raises(demoprep.UsageError, match="has neither robomimic's"):
            demoprep.convert(given, tmp_path / "other")


def test_an_append_takes_what_a_file_has_gained(tmp_path, out):
    path = write_demos(tmp_path / "a.hdf5", {0: demo(0), 1: demo(1)})
    demoprep.convert(path, out)
    before = stamps(out)
    write_demos(path, {2: demo(2)})
    appended = demoprep.convert(path, out, append=True)
    assert before.items() < stamps(out).items()
    assert names(appended) == ["a/demo_0", "a/demo_1", "a/demo_2"]
    assert_exact(steps_of(appended)["obs/front_image"][12:], film(2, range(6)))

    for key in ("next_obs/wrist_image", "states"):
        changed = shutil.copy(path, tmp_path / "kept")
        with h5py.File(path, "a") as file:
            file[f"data/demo_1/{key}"][-1] = 0
        with pytest.raises(demoprep.DatasetError, match="a/demo_1, made from other content"):
            demoprep.convert(path, out, append=True)
        shutil.copy(changed, path)


def test_jobs_and_trajectories_give_the_same_dataset(tmp_path, out):
    path = write_demos(tmp_path / "a.hdf5", {0: demo(0), 1: demo(1, has_next=False)})
    direct = demoprep.convert(path, out, jobs=2, shard_size=1000)
    assert_same_dataset(direct, demoprep.convert(demoprep.trajectories(path), tmp_path / "again"))


def test_a_frame_skip_over_compressed_chunks(tmp_path, out):
    path = write_demos(tmp_path / "a.hdf5", {0: demo(0, 20) | {"obs/front_image": None}})
    with h5py.File(path, "a") as file:
        options = {"chunks": (7, 8, 8, 1), "compression": "gzip"}
        file.create_dataset("data/demo_0/obs/front_image", data=film(0, range(20)), **options)
    assert cli("convert", path, out, "--frame-skip", 3, "--aggregate", "vector=last").status == 0
    _, ticks = read_paint(demoprep.open(out)[:].next_obs["front_image"])
    assert ticks[:, -1].tolist() == [3, 6, 9, 12, 15, 18, 20]


def test_frames_are_read_a_few_at_a_time(tmp_path, out):
    with h5py.File(tmp_path / "long.hdf5", "w") as file:
        file["action"] = np.ones((200, 2))
        file.create_dataset("observations/images/top", (200, 240, 320, 3), np.uint8)
    tracemalloc.start()
    result = cli("convert", tmp_path / "long.hdf5", out, "--size", "8x8")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert result.status == 0
    assert peak < 200 * 240 * 320 * 3 / 2


@pytest.mark.parametrize("name", ["franka_reach", "lift_states"])
def test_real_robomimic_files(name, real, out):
    path = real / f"robots/robomimic/{name}.hdf5"
    dataset = demoprep.convert(path, out, strict=True)
    steps = steps_of(dataset)
    with h5py.File(path) as file:
        demos = [file[f"data/demo_{number}"] for number in range(len(file["data"]))]

        def joined(key):
            return np.concatenate([one[key][()] for one in demos])

        assert names(dataset) == [f"{name}/demo_{number}" for number in range(len(demos))]
        assert_exact(steps.pop("controls/vector"), joined("actions"))
        assert_exact(steps.pop("extras/dones"), joined("dones"))
        assert_exact(dataset.windows()[:].reward[:, 0], joined("rewards").astype(np.float32))
        if name == "franka_reach":
            assert_exact(steps.pop("obs/eef_pos"), joined("obs/eef_pos"))
            assert_exact(dataset[:].next_obs["eef_pos"], joined("next_obs/eef_pos"))
            assert dataset[:].terminated.tolist() == joined("dones").tolist()
        else:
            assert_exact(steps.pop("extras/states"), joined("states"))
    assert not steps


def test_states_that_are_a_dummy_in_one_file_are_left_out_of_all(tmp_path, out):
    write_demos(tmp_path / "files/a.hdf5", {0: demo(0) | {"states": np.zeros(1)}})
    write_demos(tmp_path / "files/b.hdf5", {0: demo(1), 1: demo(2)})
    result = cli("convert", tmp_path / "files", out, "--strict")
    assert "states; an extra needs numbers for each step" in result.err
    assert demoprep.open(out)[:].extras.keys() == {"dones"}


def test_a_file_that_is_being_recorded_is_skipped(tmp_path, out):
    folder = write_aloha(tmp_path / "cups", 0)
    with h5py.File(folder / "episode_1.hdf5", "w"):
        result = subprocess.run([*COMMAND, "convert", folder, out], capture_output=True, text=True)
    assert "episode_1.hdf5 is in use" in result.stderr
    assert names(demoprep.open(out)) == ["episode_0"]
