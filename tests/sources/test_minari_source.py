"""Minari datasets as sources. Minari writes them, and its own reader gives the expected values."""

import errno
import functools
import io
import json
import pickle
import shutil
import subprocess
import sys
import tracemalloc

import gymnasium
import h5py
import minari
import minari_helpers
import numpy as np
import pytest
from by_hand import edited_manifest, read_manifest
from gymnasium import spaces
from helpers import assert_same_dataset, cli, flip_bit, hashes, inspect, numbered, pack, stamps
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_storage import MinariStorage
from minari_helpers import FLOATS, GRAY, IDS, RGB
from PIL import Image

import demoprep
from demoprep import Recipe

convert = functools.partial(demoprep.convert, shard_size="1GB")  # One shard is the quickest.

# Minari asks for an author, a description and the like.
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

RAW = Recipe(actions={"kind": "raw"})
collect = functools.partial(minari_helpers.collect, count=2)


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "store"))
    return tmp_path / "store"


def edit_metadata(store, remove=(), **changes):
    path = store / "toy-v0/data/metadata.json"
    metadata = json.loads(path.read_text()) | changes
    path.write_text(json.dumps({key: metadata[key] for key in metadata if key not in remove}))


def edit_file(store):
    return h5py.File(store / "toy-v0/data/main_data.hdf5", "a")


def store_as_jpeg(store, path, values):
    """Store an array of the first episode as Minari 0.5.3 did, and return it as Pillow reads it."""
    files = [io.BytesIO() for _ in values]
    for file, value in zip(files, values, strict=True):
        Image.fromarray(value).save(file, "JPEG")
    rows = [np.frombuffer(file.getvalue(), np.uint8) for file in files]
    dtype = h5py.vlen_dtype(np.uint8) if len(set(map(len, rows))) > 1 else None
    with edit_file(store) as file:
        file["episode_0"].pop(path, None)
        file["episode_0"].create_dataset(path, data=rows, dtype=dtype)
    edit_metadata(store, remove=["jpeg_encoding"], minari_version="0.5.3")
    return np.stack([np.array(Image.open(file)) for file in files])


def recorded_actions(episodes, key):
    return np.concatenate([episode.actions[key] for episode in episodes])


def observed(dataset, number, name):
    """Return the T + 1 values that an episode's rows have for an observation."""
    batch = dataset.subset([number])[:]
    values = np.concatenate([batch.obs[name], batch.next_obs[name][-1:]])
    return values[:, -1] if name == "pov" else values


def assert_images(source, episodes):
    """Check the frames without a conversion."""
    for run, episode in zip(demoprep.trajectories(source), episodes, strict=True):
        assert np.array_equal(list(run.images()), episode.observations)


def assert_frames(dataset, expected_frames):
    assert len(dataset.episodes) == len(expected_frames)
    for number, frames in enumerate(expected_frames):
        assert np.array_equal(observed(dataset, number, "pov"), frames)


@pytest.mark.parametrize("recipe", [None, RAW])
def test_the_published_dataset(real, out, recipe, caplog):
    dataset = convert(real / "minari", out, recipe)
    episodes = list(minari.MinariDataset(real / "minari/D4RL/door/human-v2/data"))
    assert (len(dataset.episodes), len(dataset)) == (25, 6729)
    for number, episode in enumerate(episodes):
        batch = dataset.subset([number])[:]
        assert dataset.episodes[number].name == f"D4RL/door/human-v2/episode_{number}"
        assert np.array_equal(batch.controls["vector"], episode.actions)
        assert np.array_equal(observed(dataset, number, "state"), episode.observations)
        assert np.array_equal(batch.reward, np.float32(episode.rewards))
        assert np.array_equal(batch.terminated, episode.terminations)
        assert np.array_equal(batch.truncated, episode.truncations)
        assert np.array_equal(batch.extras["info.success"], episode.infos["success"][1:])
    assert ("--recipe raw" in caplog.text) == (recipe is None)


@pytest.mark.parametrize(
    ("data_format", "jpeg_encoding", "count"),
    [("hdf5", False, 11), ("hdf5", True, 2), ("arrow", True, 2), ("parquet", False, 2)],
)
def test_every_value(store, out, data_format, jpeg_encoding, count):
    if data_format != "hdf5":
        pytest.importorskip("pyarrow")
    episodes = collect(count=count, data_format=data_format, jpeg_encoding=jpeg_encoding)
    dataset = convert(store, out, strict=True)
    assert [e.name for e in dataset.episodes] == [f"toy-v0/episode_{n}" for n in range(count)]
    assert_frames(dataset, [episode.observations for episode in episodes])
    for number, episode in enumerate(episodes):
        batch = dataset.subset([number])[:]
        assert np.array_equal(batch.action, episode.actions)
        assert list(batch.extras) == ["info.clock"]
        assert np.array_equal(batch.extras["info.clock"], episode.infos["clock"][1:])
        assert np.array_equal(batch.reward, episode.rewards)
        assert np.array_equal(batch.terminated, episode.terminations)
        assert np.array_equal(batch.truncated, episode.truncations)


def test_any_path_to_the_dataset(store):
    collect()
    for path in "", "data", "data/main_data.hdf5", "data/metadata.json":
        names = [run.name for run in demoprep.trajectories(store / "toy-v0" / path)]
        assert names == ["toy-v0/episode_0", "toy-v0/episode_1"]


def test_several_datasets_and_a_collector_at_work(store, out):
    second = collect(name="lab/b-v0", count=1)
    first = collect(name="lab/a-v0", count=2, ticks=5)
    collector = minari.DataCollector(gymnasium.make("CartPole-v1"))
    dataset = convert(store, out, strict=True)
    collector.close()
    assert [episode.task for episode in dataset.episodes] == ["lab/a-v0", "lab/a-v0", "lab/b-v0"]
    assert_frames(dataset, [episode.observations for episode in first + second])


@pytest.mark.parametrize(
    ("space", "shape", "recipe"),
    [
        (FLOATS, (2,), RAW),
        (spaces.Box(-1, 1, (), np.float32), (1,), None),
        (spaces.MultiDiscrete([3, 4]), (2,), None),
        (spaces.MultiBinary(3), (3,), None),
        (spaces.Discrete(3, start=-1), (1,), None),
    ],
)
def test_a_bare_action_is_the_vector(store, out, space, shape, recipe):
    episodes = collect(FLOATS, space, count=1)
    batch = convert(store, out, recipe, strict=True)[:]
    actions = np.concatenate([episode.actions for episode in episodes])
    assert np.array_equal(batch.controls["vector"], actions.reshape(-1, *shape))


def test_nested_spaces(store, out, caplog):
    text = spaces.Text(4, charset="ab")
    cameras = spaces.Dict(front=RGB, wrist=RGB)
    observation_space = spaces.Dict(arm=spaces.Tuple([FLOATS, IDS]), cameras=cameras, order=text)
    action_space = spaces.Tuple([IDS, spaces.Dict(grip=FLOATS, say=text)])
    (episode,) = collect(observation_space, action_space, count=1)
    dataset = convert(store, out)
    assert dataset.recipe.actions.kind == "raw" and "so they are raw" in caplog.text

    observations = episode.observations
    assert np.array_equal(observed(dataset, 0, "pov"), observations["cameras"]["front"])
    assert np.array_equal(observed(dataset, 0, "cameras.wrist"), observations["cameras"]["wrist"])
    assert np.array_equal(observed(dataset, 0, "arm.0"), observations["arm"][0])
    assert np.array_equal(observed(dataset, 0, "arm.1"), observations["arm"][1])
    orders = [dataset.enums["order"][code] for code in observed(dataset, 0, "order")]
    assert orders == observations["order"]

    controls = dataset[:].controls
    assert np.array_equal(controls["action.0"], episode.actions[0])
    assert np.array_equal(controls["action.1.grip"], episode.actions[1]["grip"])
    said = [dataset.enums["action.1.say"][code] for code in controls["action.1.say"]]
    assert said == episode.actions[1]["say"]
    assert "'cameras.front' becomes the frames" in caplog.text
    assert "cameras.wrist will be stored as plain arrays" in caplog.text


def test_gray_images(store, out):
    episodes = collect(GRAY)
    dataset = convert(store, out)
    assert_frames(dataset, [episode.observations[..., None] for episode in episodes])


@pytest.mark.parametrize("channels", [1, 3, 4])
def test_channels_first_may_be_a_stack_and_stays_an_array(store, out, channels, caplog):
    (episode,) = collect(spaces.Box(0, 255, (channels, 32, 40), np.uint8), count=1)
    dataset = convert(store, out)
    assert np.array_equal(observed(dataset, 0, "state"), episode.observations)
    assert "state will be stored as plain arrays" in caplog.text


def test_an_info_that_is_whole_in_one_episode_keeps_every_value(store, out):
    episodes = collect(count=3)
    with edit_file(store) as file:
        del file["episode_1/infos/clock"]
        file["episode_1/infos/clock"] = np.arange(5)
    clocks = [episodes[0].infos["clock"][1:], [1, 2, 3, 4], episodes[2].infos["clock"][1:]]
    extras = convert(store, out, strict=True)[:].extras
    assert np.array_equal(extras["info.clock"], np.concatenate(clocks))


def test_an_info_that_an_episode_lacks_is_refused_by_name(store, out):
    collect()
    with edit_file(store) as file:
        del file["episode_1/infos/clock"]
    with pytest.raises(demoprep.DemoprepError, match=r"info\.clock.*episode_1"):
        convert(store, out)


@pytest.mark.parametrize("flag", ["terminations", "truncations"])
def test_an_end_in_the_middle_ends_an_episode(store, out, flag):
    collect(count=1, ticks=5)
    with edit_file(store) as file:
        file["episode_0"][flag][1] = True
    (episode,) = minari.load_dataset("toy-v0")
    dataset = convert(store, out, strict=True)
    assert [e.name for e in dataset.episodes] == ["toy-v0/episode_0@0-2", "toy-v0/episode_0@2-5"]
    assert_frames(dataset, [episode.observations[:3], episode.observations[2:]])
    batch = dataset[:]
    assert np.array_equal(batch.action, episode.actions)
    assert np.array_equal(batch.reward, episode.rewards)
    assert np.array_equal(batch.terminated, episode.terminations)
    assert np.array_equal(batch.truncated, episode.truncations)
    assert np.array_equal(batch.extras["info.clock"], episode.infos["clock"][1:])


def test_an_end_in_the_middle_is_named(store):
    collect(count=1)
    with h5py.File(store / "toy-v0/data/main_data.hdf5", "a") as file:
        file["episode_0/terminations"][1] = True
    assert "step 1 of its 3 is marked as an end" in cli("inspect", store).out


@pytest.mark.parametrize(
    ("version", "is_jpeg"), [("0.5.2", False), ("0.5.3", True), (">=0.4.0", False), ("0.4.3", True)]
)
def test_versions_that_do_not_say_how_images_are_stored(store, version, is_jpeg):
    episodes = collect(jpeg_encoding=is_jpeg)
    edit_metadata(store, remove=["jpeg_encoding"], minari_version=version)
    assert_images(store, episodes)


def test_version_0_4_has_its_metadata_in_the_hdf5_file(store):
    episodes = collect(jpeg_encoding=False)
    metadata = json.loads((store / "toy-v0/data/metadata.json").read_text())
    (store / "toy-v0/data/metadata.json").unlink()
    with h5py.File(store / "toy-v0/data/main_data.hdf5", "a") as file:
        file.attrs["minari_version"] = "~=0.4.3"
        for key in ("dataset_id", "total_episodes", "observation_space", "action_space"):
            file.attrs[key] = metadata[key]
    assert_images(store, episodes)


@pytest.mark.parametrize("remove", [[], ["action_space"]])
def test_no_environment_is_made(store, out, remove, monkeypatch):
    collect()
    spec = gymnasium.spec("CartPole-v1").to_json()
    edit_metadata(store, remove=remove, env_spec=spec)
    made = []
    monkeypatch.setattr(gymnasium, "make", made.append)
    result = cli("convert", store, out)
    assert made == []
    assert result.status == (1 if remove else 0)
    assert ("its metadata has no action_space" in result.err) == bool(remove)


def test_a_round_trip_through_export(store, out, tmp_path):
    sources = [numbered(0, [0, 1, 2, 0]), numbered(1, [2, 1], truncated=True)]
    original = convert(sources, tmp_path / "original")
    assert cli("export", original.path, store / "toy-v0", "--format", "minari").status == 0
    before = original[:]
    after = convert(store, out)[:]
    for name in ("action", "reward", "terminated", "truncated", "episode", "step"):
        assert np.array_equal(getattr(after, name), getattr(before, name))
    assert after.obs.keys() == before.obs.keys()
    for name in before.obs:
        assert np.array_equal(after.obs[name], before.obs[name])
        assert np.array_equal(after.next_obs[name], before.next_obs[name])


def test_pieces_of_its_trajectories(store, out):
    episodes = collect()
    dataset = convert((run[1:3] for run in demoprep.trajectories(store)), out)
    assert_frames(dataset, [episode.observations[1:4] for episode in episodes])


def test_an_append_takes_only_the_new_episodes(store, out):
    collect(action_space=spaces.MultiDiscrete([3, 4]), count=2)
    convert(store, out, append=True).close()
    shutil.rmtree(store / "toy-v0")
    episodes = collect(action_space=spaces.MultiDiscrete([3, 4]), count=3)
    dataset = convert(store, out, append=True)
    assert_frames(dataset, [episode.observations for episode in episodes])


def test_jobs_resume_and_repair(store, out, tmp_path):
    collect(count=3)
    assert cli("convert", store, out, "--shard-size", "30kB").status == 0
    parallel = tmp_path / "parallel"
    assert cli("convert", store, parallel, "--shard-size", "30kB", "--jobs", 2).status == 0
    expected = hashes(out)
    assert hashes(parallel) == expected

    damaged, missing, intact = sorted(out.glob("*.h5"))
    written_at = stamps(out)[intact.name]
    flip_bit(damaged, damaged.stat().st_size // 2)
    missing.unlink()
    assert cli("convert", store, out, "--shard-size", "30kB").status == 0
    assert hashes(out) == expected
    assert stamps(out)[intact.name] == written_at


def test_a_changed_dataset_is_not_taken_for_the_old_one(store, out):
    collect()
    assert cli("convert", store, out).status == 0
    with h5py.File(store / "toy-v0/data/main_data.hdf5", "a") as file:
        file["episode_1/rewards"][0] = 9
    result = cli("convert", store, out)
    assert result.status != 0 and "--overwrite" in result.err


def test_damaged_episodes_are_skipped_and_named(store, out):
    episodes = collect(count=6)
    with h5py.File(store / "toy-v0/data/main_data.hdf5", "a") as file:
        del file["episode_0"]
        file["episode_1/observations"][2] = np.zeros(9, np.uint8)
        file["episode_2/actions"].resize((1,))
        file["episode_3/terminations"].resize((1,))
        file["episode_4"].attrs["total_steps"] = 99
    dataset = convert(store, out)
    assert_frames(dataset, [episodes[5].observations])
    reasons = {skipped.name: skipped.reason for skipped in dataset.skipped}
    assert "Minari cannot read it (KeyError" in reasons["toy-v0/episode_0"]
    assert "Minari cannot read its images" in reasons["toy-v0/episode_1"]
    assert "action 'id' has shape (1,)" in reasons["toy-v0/episode_2"]
    assert "terminations" in reasons["toy-v0/episode_3"]
    assert "only 7 of its 99 steps" in reasons["toy-v0/episode_4"]


@pytest.mark.parametrize(
    ("file", "kept_bytes", "reason"),
    [
        ("main_data.hdf5", 5000, "main_data.hdf5 is damaged or cut short"),
        ("main_data.hdf5", 0, "main_data.hdf5 is empty"),
        ("main_data.hdf5", None, "main_data.hdf5 is missing"),
        ("metadata.json", 50, "metadata.json is not valid JSON"),
        ("metadata.json", None, "metadata.json is missing"),
    ],
)
def test_a_damaged_dataset_is_skipped_and_named(store, out, file, kept_bytes, reason):
    collect(FLOATS, name="good-v0")
    collect(FLOATS, count=1)
    path = store / "toy-v0/data" / file
    if kept_bytes is None:
        path.unlink()
    else:
        path.write_bytes(path.read_bytes()[:kept_bytes])
    dataset = convert(store, out)
    (skipped,) = dataset.skipped
    assert len(dataset.episodes) == 2
    assert skipped.name == "toy-v0" and reason in skipped.reason


def test_a_dataset_in_an_archive_is_refused(store, out, tmp_path):
    collect()
    result = cli("convert", pack(store, tmp_path / "toy.zip"), out)
    assert result.status == 1 and "unpack toy.zip first" in result.err


def test_a_dataset_beside_recordings_is_passed_over(store, source, out, tmp_path, caplog):
    before = convert(source, tmp_path / "before")
    collect()
    shutil.move(store, source)
    assert_same_dataset(convert(source, out, strict=True), before)
    assert "passed over (toy-v0)" in caplog.text
    assert inspect(source / "store")["episodes"] == 2


def test_a_lone_video_does_not_hide_a_dataset(store, source, out):
    collect()
    shutil.copy(next(source.rglob("recording.mp4")), store / "toy-v0/preview.mp4")
    assert len(convert(store, out).episodes) == 2


def test_only_a_dataset_that_is_read_needs_the_extra(store, source, out):
    collect()
    shutil.copytree(store, source / "store")
    script = (
        "import sys; sys.modules['minari'] = None; import demoprep; from demoprep.cli import main; "
        "print(len(demoprep.convert(sys.argv.pop(), sys.argv.pop(), shard_size='1GB'))); main()"
    )
    arguments = ["convert", store, out, "--jobs", "1", out.with_name("recordings"), source]
    result = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True)
    assert result.stdout.split() == [b"60"]
    assert result.returncode == 1 and b'pip install ".[minari]"' in result.stderr


def test_memory_does_not_grow_with_the_dataset(store, tmp_path):
    image = spaces.Box(0, 255, (96, 96, 3), np.uint8)

    def peak_bytes(name):
        tracemalloc.start()
        demoprep.convert(store / name, tmp_path / name, jobs=1)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return peak

    collect(image, name="few-v0", count=2, ticks=24, jpeg_encoding=False)
    collect(image, name="many-v0", count=6, ticks=20, jpeg_encoding=False)
    episode_bytes = 22 * 96 * 96 * 3
    assert peak_bytes("many-v0") < peak_bytes("few-v0") + 2 * episode_bytes


def test_pieces_get_raw_actions_as_their_whole_does(store, out):
    (episode,) = collect(FLOATS, spaces.Dict(grip=FLOATS, arm=FLOATS), count=1)
    dataset = convert((run[1:] for run in demoprep.trajectories(store)), out)
    assert dataset.recipe.actions.kind == "raw"
    assert np.array_equal(dataset[:].controls["grip"], episode.actions["grip"][1:])


# What is stored decides


@pytest.mark.parametrize("is_jpeg", [True, False])
@pytest.mark.parametrize("data_format", ["hdf5", "arrow"])
def test_metadata_that_is_wrong_about_jpeg(store, data_format, is_jpeg):
    episodes = collect(data_format=data_format, jpeg_encoding=is_jpeg)
    edit_metadata(store, jpeg_encoding=not is_jpeg)
    assert_images(store, episodes)


@pytest.mark.parametrize("highest", [0, 255], ids=["one length", "many lengths"])
def test_small_images_in_jpeg_are_decoded(store, out, highest):
    grid = spaces.Box(0, 255, (7, 7, 3), np.uint8)
    collect(spaces.Dict(a=grid, b=grid), count=1)
    images = np.random.default_rng(0).integers(highest + 1, size=(4, 7, 7, 3), dtype=np.uint8)
    for path in "observations/a", "observations/b", "observations/undeclared", "infos/view":
        expected = store_as_jpeg(store, path, images)
    dataset = convert(store, out, strict=True)
    for name in "pov", "b", "undeclared":
        assert np.array_equal(observed(dataset, 0, name), expected)
    assert np.array_equal(dataset[:].extras["info.view"], expected[1:])


@pytest.mark.parametrize("shape", [(3,), (8, 8)])
@pytest.mark.parametrize(("path", "rows"), [("observations", 4), ("actions", 3)])
def test_other_arrays_in_jpeg_are_refused(store, out, path, rows, shape):
    space = spaces.Box(0, 255, shape, np.uint8)
    collect(space, space, count=1)
    store_as_jpeg(store, path, np.full((rows, *shape), 40, np.uint8))
    with pytest.raises(demoprep.DemoprepError, match="stored it as JPEG"):
        convert(store, out)


def test_a_shape_that_is_not_the_declared_one_is_refused(store, out):
    collect(FLOATS, count=1)
    with edit_file(store) as file:
        del file["episode_0/observations"]
        file["episode_0/observations"] = np.zeros((4, 5), np.float32)
    with pytest.raises(demoprep.DemoprepError, match=r"shape \(5,\), but .* declares \(2,\)"):
        convert(store, out)


@pytest.mark.parametrize("data_format", ["hdf5", "arrow", "parquet"])
def test_undeclared_keys_convert(store, out, data_format):
    both = spaces.Dict(place=FLOATS, wind=FLOATS)
    (episode,) = collect(both, spaces.Dict(go=IDS, id=IDS), count=1, data_format=data_format)
    edit_metadata(
        store,
        observation_space=minari.serialization.serialize_space(spaces.Dict(place=FLOATS)),
        action_space=minari.serialization.serialize_space(spaces.Dict(go=IDS)),
    )
    dataset = convert(store, out, RAW, strict=True)
    assert np.array_equal(observed(dataset, 0, "wind"), episode.observations["wind"])
    assert np.array_equal(dataset[:].controls["action.id"], episode.actions["id"])


def test_columns_beside_the_observations_are_extras(store, out, caplog):
    collect(count=1)
    with edit_file(store) as file:
        file["episode_0/costs"] = [0.1, 0.2, 0.3]
        file["episode_0/state/joints"] = np.arange(8, dtype=np.int16).reshape(4, 2)
        file["episode_0/level"] = 7
    extras = convert(store, out, strict=True)[:].extras
    assert list(extras) == ["costs", "info.clock", "state.joints"]
    assert extras["costs"].tolist() == [0.1, 0.2, 0.3]
    assert extras["state.joints"].tolist() == [[2, 3], [4, 5], [6, 7]]
    assert "so not info.mood, level" in caplog.text


@pytest.mark.parametrize("data_format", ["arrow", "parquet"])
def test_nested_spaces_in_arrow(store, out, data_format):
    text = spaces.Text(4, charset="ab")
    table = spaces.Box(-1, 1, (2, 3), np.float32)
    space = spaces.Dict(arm=spaces.Tuple([table, IDS]), order=text)
    (episode,) = collect(space, space, count=1, data_format=data_format)
    dataset = convert(store, out, strict=True)
    assert np.array_equal(observed(dataset, 0, "arm.0"), episode.observations["arm"][0])
    controls = dataset[:].controls
    assert np.array_equal(controls["arm.0"], episode.actions["arm"][0])
    assert np.array_equal(controls["arm.1"], episode.actions["arm"][1])


def test_a_long_arrow_episode_is_whole(store, out):
    ticks = 40_000
    episode = EpisodeBuffer(
        observations=np.zeros((ticks + 1, 2), np.float32),
        actions=np.zeros(ticks, int),
        rewards=np.ones(ticks),
        terminations=np.zeros(ticks, bool),
        truncations=np.zeros(ticks, bool),
    )
    store.mkdir()
    MinariStorage.new(store / "data", FLOATS, IDS, data_format="arrow").update_episodes([episode])
    assert convert(store, out, strict=True)[:].reward.sum() == ticks


@pytest.mark.parametrize("data_format", ["hdf5", "arrow"])
def test_a_bare_storage_converts_when_its_own_folder_is_given(store, out, data_format):
    episodes = collect(data_format=data_format)
    edit_metadata(store, remove=["minari_version", "dataset_id"])
    folder = (store / "toy-v0/data").rename(store / "my_runs")
    dataset = convert(folder, out, strict=True)
    assert dataset.episodes[0].name == "my_runs/episode_0"
    assert_frames(dataset, [episode.observations for episode in episodes])


def test_a_file_that_is_being_written_stops_the_run(store, out, monkeypatch):
    monkeypatch.delenv("HDF5_USE_FILE_LOCKING", raising=False)
    collect(name="good-v0")
    collect()
    holder = "import h5py, sys; file = h5py.File(sys.argv[1], 'a'); print(flush=True); input()"
    command = [sys.executable, "-c", holder, store / "toy-v0/data/main_data.hdf5"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        result = cli("convert", store, out)
        writer.communicate(b"\n")
    assert result.status == 1 and "is in use" in result.err and "download" not in result.err
    assert len(convert(store, out, strict=True).episodes) == 4


def test_a_disk_without_locks(store, out, monkeypatch):
    collect()
    open_file = h5py.File

    def open_without_locks(name, mode="r", **options):
        if str(name).endswith("main_data.hdf5") and options.get("locking") is not False:
            raise OSError(errno.ENOLCK, "unable to lock file")
        return open_file(name, mode, **options)

    monkeypatch.setattr(h5py, "File", open_without_locks)
    assert len(convert(store, out, strict=True, jobs=1).episodes) == 2


# The declared space decides


def shy_play(store, space=None):
    """Write a dataset that declares six actions, in which only 0 to 2 occur."""
    episodes = collect(FLOATS, spaces.Dict(move=IDS) if space else IDS, count=1, ticks=12)
    declared = space or spaces.Discrete(6)
    edit_metadata(store, action_space=minari.serialization.serialize_space(declared))
    return episodes


@pytest.mark.parametrize(
    ("recipe", "names"),
    [
        (Recipe(), "012345"),
        (Recipe(actions={"kind": "ids"}), "012345"),
        (Recipe(macros={"define": {"m": [0, 5]}}), "012345m"),
        (Recipe(actions={"count": 4}), "0123"),
        (Recipe(actions={"kind": "ids", "names": list("abc")}), "abc"),
    ],
)
def test_a_discrete_action_has_all_its_ids(store, out, recipe, names):
    episodes = shy_play(store)
    dataset = convert(store, out, recipe)
    assert list(dataset.action_names) == list(names)
    assert np.array_equal(dataset[:].action, np.concatenate([e.actions for e in episodes]))


def test_the_ids_survive_pieces_pickles_and_a_new_fit(store, out, tmp_path):
    shy_play(store, spaces.Dict(move=spaces.Discrete(6)))
    pieces = pickle.loads(pickle.dumps([run[1:] for run in demoprep.trajectories(store)]))
    assert len(convert(pieces, out).action_names) == 6
    assert len(convert(out, tmp_path / "skip", Recipe(frame_skip=2)).action_names) == 6


def test_the_largest_of_several_spaces_counts(store, out):
    shy_play(store)
    collect(FLOATS, spaces.Discrete(2), name="small-v0", count=1)
    assert len(convert(store, out).action_names) == 6


def test_a_space_says_nothing_of_actions_that_replace_its_own(store, out):
    collect(FLOATS, spaces.Dict(arm=FLOATS, grip=IDS), count=1)
    runs = [run.replace(actions=[0, 1, 0]) for run in demoprep.trajectories(store)]
    assert convert(runs, out)[:].action.tolist() == [0, 1, 0]


SWITCH = spaces.Discrete(2)
TURNS = spaces.Box(-180, 180, (2,), np.float32)


@pytest.mark.parametrize(
    ("key", "space", "control"),
    [
        ("forward", spaces.Box(-1, 1, (1,), np.float32), "action.forward"),
        ("jump", IDS, "action.jump"),
        ("jump", SWITCH, "jump"),
        ("camera", spaces.Box(-1, 1, (3,), np.float32), "action.camera"),
        ("camera", spaces.Box(-180, 180, (2,), np.float64), "action.camera"),
        ("camera", FLOATS, "action.camera"),
        ("camera", TURNS, "camera"),
        ("id", SWITCH, "action.id"),
        ("vector", FLOATS, "action.vector"),
        ("yaw", SWITCH, "action.yaw"),
    ],
)
def test_a_key_means_nothing_that_its_space_does_not(store, out, key, space, control):
    episodes = collect(FLOATS, spaces.Dict({key: space, "lamp": SWITCH}), count=1, ticks=36)
    dataset = convert(store, out, strict=True)
    batch = dataset[:]
    assert np.array_equal(batch.controls[control], recorded_actions(episodes, key))
    assert np.array_equal(batch.controls["lamp"], recorded_actions(episodes, "lamp"))
    if space == SWITCH:
        rows = set(zip(batch.controls[control], batch.controls["lamp"], batch.action, strict=True))
        assert len(rows) == len(set(batch.action)) == 4
    else:
        assert dataset.recipe.actions.kind == "raw"


def test_actions_that_ids_would_not_tell_apart_are_raw(store, tmp_path):
    many_buttons = spaces.Dict(dict.fromkeys("abcdefg", SWITCH))
    with_text = spaces.Dict(say=spaces.Text(1, charset="ab"), lamp=SWITCH)
    for name, space in {"many-v0": many_buttons, "text-v0": with_text}.items():
        collect(FLOATS, space, name=name, count=1)
        assert convert(store / name, tmp_path / name).recipe.actions.kind == "raw"


def test_a_frame_skip_method_leaves_the_default_raw(store, out):
    (episode,) = collect(FLOATS, spaces.Dict(grip=FLOATS), count=1)
    recipe = Recipe(frame_skip=2, actions={"aggregate": {"grip": "first"}})
    grips = convert(store, out, recipe)[:].controls["grip"]
    assert np.array_equal(grips, episode.actions["grip"][::2])


def test_the_same_command_keeps_a_dataset_that_has_no_declarations(store, out):
    """Formats 1 and 2 stored none."""
    collect()
    convert(store, out)
    with edited_manifest(out) as manifest:
        manifest["plan"]["declared"] = {}
    before = read_manifest(out), stamps(out)
    convert(store, out)
    assert (read_manifest(out), stamps(out)) == before
