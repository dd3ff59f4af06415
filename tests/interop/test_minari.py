"""Exports, loaded with Minari itself."""

import json
import shutil

import gymnasium
import h5py
import minari
import numpy as np
import pytest
from exporting.arms import SIZES, arm, convert_arms, frames_of
from gymnasium import spaces
from helpers import cli, flip_bit, numbered, vpt_line, write_vpt
from minari_helpers import FLOATS, GRAY, IDS, RGB, collect

import demoprep
from demoprep import Recipe

# Minari asks for an author, a description and the like.
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

TORQUE = spaces.Box(-2, 2, (1,), np.float32)
ACTIONS = [[0, 1, 2, 0, 1], [-1, 0, 1, -1], [2]]


@pytest.fixture
def export(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "new/store"))

    def export(dataset):
        result = cli("export", dataset.path, tmp_path / "new/store/chop-v0", "--format", "minari")
        assert result.status == 0 and list(minari.list_local_datasets()) == ["chop-v0"]
        return minari.load_dataset("chop-v0"), result.out

    return export


@pytest.fixture
def minari_source(tmp_path, monkeypatch):
    """Write a Minari dataset into `tmp_path / "sources"`, and return its folder and episodes."""

    def minari_source(*spaces, name="toy-v0", **options):
        with monkeypatch.context() as patch:
            patch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "sources"))
            return tmp_path / "sources" / name, collect(*spaces, name=name, count=2, **options)

    return minari_source


@pytest.fixture
def pendulum(minari_source):
    env = gymnasium.make("Pendulum-v1")
    return minari_source(env.observation_space, env.action_space, env=env)


def assert_same_tree(values, expected):
    np.testing.assert_equal(values, expected)
    if isinstance(expected, np.ndarray):
        assert (values.dtype, values.shape) == (expected.dtype, expected.shape)


@pytest.mark.parametrize(
    ("mode", "said", "steps", "actions"),
    [
        (
            "augment",
            "is a step",
            [range(6), range(5), range(2)],
            [[0, 1, 2, 0, 1], [3, 0, 1, 3], [2]],
        ),
        (
            "segment",
            "is a transition",
            [[0, 2, 3, 5], [0, 1, 3, 4], [0, 1]],
            [[3, 2, 3], [4, 3, 4], [2]],
        ),
    ],
)
def test_every_step(export, out, mode, said, steps, actions):
    sources = [numbered(n, ids, truncated=n == 1) for n, ids in enumerate(ACTIONS)]
    recipe = Recipe(macros={"mode": mode, "define": {"m": [0, 1]}}, reward={"steps": ["scale:2"]})
    loaded, text = export(demoprep.convert(sources, out, recipe))
    assert said in text and "Unlabelled steps" in text
    assert (loaded.total_episodes, loaded.total_steps) == (3, sum(map(len, actions)))
    for episode, source, ticks, ids in zip(loaded, sources, map(list, steps), actions, strict=True):
        assert episode.actions.tolist() == ids and all(a in loaded.action_space for a in ids)
        for name, values in (source.observations | {"pov": source.frames}).items():
            assert np.array_equal(episode.observations[name], values[ticks])
        assert {
            k: np.array(v[0]) for k, v in episode.observations.items()
        } in loaded.observation_space
        assert np.array_equal(episode.rewards, 2 * np.add.reduceat(source.rewards, ticks[:-1]))
        assert np.array_equal(episode.infos["duration"][1:], np.diff(ticks))
        last = np.arange(len(ids)) == len(ids) - 1
        assert np.array_equal(episode.terminations, last & (not source.truncated))
        assert np.array_equal(episode.truncations, last & source.truncated)


@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_full_frames_are_lossless_across_blocks(export, out, compression):
    frames = np.random.default_rng(0).integers(256, size=(401, 64, 64, 3), dtype=np.uint8)
    trajectory = demoprep.Trajectory("t", [0] * 400, [0] * 400, frames)
    loaded, _ = export(demoprep.convert(trajectory, out, compression=compression))
    assert np.array_equal(loaded[0].observations["pov"], frames)


def test_both_vpt_heads(export, tmp_path, out):
    log = write_vpt(tmp_path / "run", [vpt_line(), vpt_line(["space"], dx=999)])
    assert export(demoprep.convert(log, out, "vpt"))[0][0].actions.tolist() == [[0, 60], [3, 65]]


def test_wrong_targets(out, tmp_path):
    demoprep.convert(numbered(0, [0]), out)
    assert "like chop-v0" in cli("export", out, tmp_path / "chop").err
    assert cli("export", out, tmp_path / "chop-v0").status == 0
    assert "already exists" in cli("export", out, tmp_path / "chop-v0").err


def test_any_name_is_exported(export, out):
    runs = [numbered(0, [0]).replace(name=name) for name in ("a\0b", "c\udcffd", "é/<'>")]
    loaded, _ = export(demoprep.convert(runs, out))
    names = [metadata["name"] for metadata in loaded.storage.get_episode_metadata(range(3))]
    assert names == ["a\\x00b", "c\\udcffd", "é/<'>"]


def test_a_damaged_shard_is_not_exported(out, tmp_path):
    demoprep.convert(numbered(0, [0]), out)
    shard = out / "shard-00000.h5"
    flip_bit(shard, shard.stat().st_size // 2)
    result = cli("export", out, tmp_path / "chop-v0")
    assert result.status == 1 and "is damaged" in result.err
    assert list(tmp_path.iterdir()) == [out]


def test_video_shards_export_the_pixels_that_batches_have(export, source, out):
    dataset = demoprep.convert(source, out, compression="h264")
    loaded, _ = export(dataset)
    frames = np.concatenate([episode.observations["pov"][:-1] for episode in loaded])
    assert np.array_equal(frames, dataset[:].obs["pov"][:, -1])


def test_extras_are_infos_and_come_back(export, tmp_path, out):
    extras = {"latent": np.arange(10, dtype=np.float16).reshape(5, 2), "odd": np.arange(5) % 2 == 1}
    run = numbered(0, [0, 1, 0, 0, 1], extras=extras)
    exported, _ = export(demoprep.convert(run, out, Recipe(frame_skip=2)))
    assert exported[0].infos["extras"]["latent"].tolist() == [[0, 0], [0, 1], [4, 5], [8, 9]]

    back = demoprep.convert(tmp_path / "new/store", tmp_path / "back")[:].extras
    for name, values in extras.items():
        assert back[f"info.extras.{name}"].dtype == values.dtype
        assert np.array_equal(back[f"info.extras.{name}"], values[::2])


@pytest.mark.parametrize("recipe", [Recipe(), Recipe(frame_skip=2), "raw", "vpt"])
def test_controls_are_infos(export, out, recipe):
    actions = {"forward": [1, 0, 1, 1], "camera": [[0, 7.25], [0, 3], [-4.5, 0], [1, 1]]}
    dataset = demoprep.convert(demoprep.Trajectory("a", actions, [0] * 4), out, recipe)
    infos = export(dataset)[0][0].infos["controls"]
    controls = dataset[:].controls
    assert infos.keys() == controls.keys()
    for name, values in controls.items():
        assert np.array_equal(infos[name][1:], values) and not infos[name][0].any()


# Robots, subsets and fields


def loaded_export(dataset, tmp_path):
    return minari.MinariDataset(demoprep.export(dataset, tmp_path / "arm-v0", "minari") / "data")


def test_cameras_and_no_made_up_observation(out, tmp_path):
    """The first episode loses a step, the second has no other, and the third is terminated."""
    loaded = loaded_export(convert_arms(out), tmp_path)
    assert (loaded.total_episodes, loaded.total_steps) == (2, 8 + 14)
    for episode, number, ticks in zip(loaded, [0, 2], [range(9), [*range(14), 13]], strict=True):
        source = arm(number)
        steps = len(ticks) - 1
        for camera in SIZES:
            assert np.array_equal(episode.observations[camera], frames_of(camera, number, ticks))
        assert np.array_equal(episode.observations["state"], source.observations["state"][ticks])
        assert np.array_equal(episode.actions["vector"], source.actions["vector"][:steps])
        assert np.array_equal(episode.rewards, source.rewards[:steps])
        assert (episode.terminations[-1], episode.truncations[-1]) == (number == 2, number == 0)


def test_cameras_come_back_as_cameras(out, tmp_path):
    first = loaded_export(convert_arms(out).subset([2]), tmp_path)
    back = demoprep.convert(tmp_path / "arm-v0", tmp_path / "back", "raw")
    assert back.cameras == tuple(SIZES)
    for camera in SIZES:
        assert np.array_equal(back.column(f"obs/{camera}"), frames_of(camera, 2, range(14)))
    assert loaded_export(back, tmp_path / "again").observation_space == first.observation_space


def test_a_segment_ends_at_the_last_real_observation(out, tmp_path):
    run = demoprep.Trajectory("a", [0, 1, 0, 1], observations={"t": range(4)}, truncated=True)
    recipe = Recipe(macros={"mode": "segment", "define": {"m": [0, 1]}})
    (episode,) = loaded_export(demoprep.convert(run, out, recipe), tmp_path)
    assert episode.actions.tolist() == [2, 0]
    assert episode.observations["t"].tolist() == [0, 2, 3]


def test_only_the_chosen_episodes_and_fields(out, tmp_path):
    convert_arms(out)
    dataset = demoprep.open(out, fields=["obs/wrist", "controls/vector"]).subset([2])
    loaded = loaded_export(dataset, tmp_path)
    (episode,) = loaded
    assert list(loaded.observation_space) == list(episode.observations) == ["wrist"]
    assert list(loaded.action_space) == list(episode.actions) == ["vector"]
    assert np.array_equal(episode.actions["vector"], arm(2).actions["vector"])
    assert "extras" not in episode.infos


def test_ids_need_no_controls(out, tmp_path):
    log = write_vpt(tmp_path / "run", [vpt_line(), vpt_line(["space"], dx=999)])
    demoprep.convert(log, out, "vpt")
    (episode,) = loaded_export(demoprep.open(out, fields=["obs/pov"]), tmp_path)
    assert episode.actions.tolist() == [[0, 60], [3, 65]]


def test_what_minari_cannot_hold_is_refused(out, tmp_path):
    dataset = convert_arms(out)
    with pytest.raises(demoprep.UsageError, match="needs actions"):
        loaded_export(demoprep.open(out, fields=["obs/*"]), tmp_path)
    with pytest.raises(demoprep.UsageError, match="no step has an observation after it"):
        loaded_export(dataset.subset([1]), tmp_path)
    assert "Minari stores no rate" in cli("export", out, tmp_path / "arm-v0", "--fps", 30).err
    assert list(tmp_path.iterdir()) == [out]


# The id


@pytest.mark.parametrize("variable", ["MINARI_DATASETS_PATH", "HOME"])
def test_folders_inside_minaris_own_are_namespaces(out, tmp_path, monkeypatch, variable):
    monkeypatch.delenv("MINARI_DATASETS_PATH", raising=False)
    root = tmp_path / ".minari/datasets"
    monkeypatch.setenv(variable, str(tmp_path if variable == "HOME" else root))
    minari.namespace.create_namespace("lab", description="ours")
    demoprep.convert(numbered(0, [0]), out)
    result = cli("export", out, root / "lab/team/chop-v0")
    assert f"={root} and minari.load_dataset('lab/team/chop-v0')" in result.out
    assert list(minari.list_local_datasets()) == ["lab/team/chop-v0"]
    assert minari.namespace.list_local_namespaces() == ["lab", "lab/team"]
    assert minari.namespace.get_namespace_metadata("lab") == {"description": "ours"}


def test_a_namespace_is_known_by_its_file(out, tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "store"))
    minari.namespace.create_namespace("team")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "elsewhere"))
    demoprep.convert(numbered(0, [0]), out)
    assert "load_dataset('team/chop-v0')" in cli("export", out, tmp_path / "store/team/chop-v0").out


@pytest.mark.parametrize("namespace", ["my team", "x", "team/data"])
def test_a_namespace_that_minari_cannot_list_is_refused(out, tmp_path, monkeypatch, namespace):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "store"))
    demoprep.convert(numbered(0, [0]), out)
    result = cli("export", out, tmp_path / "store" / namespace / "chop-v0")
    assert "no Minari namespace" in result.err and not (tmp_path / "store").exists()


# What a Minari source declares


@pytest.mark.parametrize(
    ("observation_space", "action_space", "recipe"),
    [
        (FLOATS, TORQUE, "raw"),
        (spaces.Box(-np.inf, np.inf, (3,), np.float64), spaces.Box(-1, 1, (), np.float32), "raw"),
        (RGB, spaces.Discrete(60), None),
        (GRAY, spaces.Discrete(60), "raw"),
        (IDS, spaces.Discrete(3, start=-1), None),
        (spaces.Box(0, 9, (2,), np.uint8), spaces.Discrete(3, start=2), None),
        (spaces.MultiBinary(3), spaces.MultiDiscrete([3, 40]), None),
        (
            spaces.Dict([("view", RGB), ("arm", spaces.Tuple([FLOATS, IDS]))]),
            spaces.Dict(forward=TORQUE, say=spaces.Text(4, charset="ab"), id=IDS),
            None,
        ),
    ],
)
def test_a_source_comes_back(export, minari_source, out, observation_space, action_space, recipe):
    folder, episodes = minari_source(observation_space, action_space)
    loaded, _ = export(demoprep.convert(folder, out, recipe))
    declared = minari.MinariDataset(folder / "data")
    serialize = minari.serialization.serialize_space
    assert serialize(loaded.observation_space) == serialize(declared.observation_space)
    assert serialize(loaded.action_space) == serialize(declared.action_space)
    for episode, expected in zip(loaded, episodes, strict=True):
        assert_same_tree(episode.observations, expected.observations)
        assert_same_tree(episode.actions, expected.actions)


def reshaped(folder, out):
    first = demoprep.convert(folder, out.with_name("first"), "raw")
    return demoprep.convert(first.path, out, first.recipe.replace(frame_stack=2))


def appended(folder, out):
    first, *others = demoprep.trajectories(folder)
    demoprep.convert(first, out, "raw").close()
    return demoprep.convert(others, out, append=True)


def in_pieces(folder, out):
    first = demoprep.convert(folder, out.with_name("first"), "raw")
    shutil.rmtree(folder)
    return demoprep.convert((run[1:] for run in demoprep.trajectories(first.path)), out)


@pytest.mark.parametrize("make", [reshaped, appended, in_pieces])
def test_the_environment_survives(export, pendulum, out, make):
    """d3rlpy's `get_minari` makes the environment, and takes the observations for its Box."""
    loaded, _ = export(make(pendulum[0], out))
    env = loaded.recover_environment()
    assert (env.spec.id, env.spec.max_episode_steps) == ("Pendulum-v1", 200)
    assert loaded.observation_space == env.observation_space
    assert loaded.action_space == env.action_space == TORQUE
    assert all(row in env.observation_space for episode in loaded for row in episode.observations)


@pytest.mark.parametrize(
    "recipe",
    [None, Recipe(frame_skip=2, actions={"kind": "raw", "aggregate": {"vector": "first"}})],
    ids=["k-means ids", "frame skip"],
)
def test_no_environment_is_named_that_plays_otherwise(export, pendulum, out, recipe):
    loaded, _ = export(demoprep.convert(pendulum[0], out, recipe))
    assert loaded.env_spec is None and isinstance(loaded.observation_space, spaces.Box)


@pytest.mark.parametrize(("mode", "id_count"), [("augment", 2), ("segment", 3)])
def test_ids_keep_the_environment_unless_macros_join(export, minari_source, out, mode, id_count):
    env = gymnasium.make("CartPole-v1")
    folder, _ = minari_source(env.observation_space, env.action_space, env=env)
    recipe = Recipe(macros={"mode": mode, "define": {"m": [0, 1]}})
    loaded, _ = export(demoprep.convert(folder, out, recipe))
    assert loaded.action_space == spaces.Discrete(id_count)
    assert (loaded.env_spec is not None) == (mode == "augment")


def test_resized_frames_have_their_new_space(export, minari_source, out):
    folder, _ = minari_source(RGB, IDS)
    loaded, _ = export(demoprep.convert(folder, out, Recipe(images={"size": (8, 10)})))
    assert loaded.observation_space == spaces.Box(0, 255, (8, 10, 3), np.uint8)
    assert loaded[0].observations.shape == (4, 8, 10, 3)


@pytest.mark.parametrize("append", [False, True])
def test_sources_keep_only_what_they_agree_on(export, minari_source, pendulum, out, append):
    env = gymnasium.make("Pendulum-v1", g=3.0)
    strong = spaces.Box(-9, 9, (1,), np.float32)
    other, _ = minari_source(env.observation_space, strong, name="other-v0", env=env)
    if append:
        demoprep.convert(pendulum[0], out, "raw").close()
    loaded, _ = export(demoprep.convert([pendulum[0], other], out, "raw", append=append))
    assert loaded.env_spec is None and loaded.observation_space == env.observation_space
    assert loaded.action_space.high > 1e38


@pytest.mark.parametrize(("torque", "keeps_bounds"), [(1.5, True), (5, False)])
@pytest.mark.parametrize("is_edit", [False, True])
def test_own_values_keep_the_bounds_if_within(export, pendulum, out, torque, keeps_bounds, is_edit):
    run, *others = demoprep.trajectories(pendulum[0])
    own = run.replace(actions=np.full((len(run), 1), torque, np.float32))
    if not is_edit:
        own = demoprep.Trajectory(**vars(own))
    loaded, _ = export(demoprep.convert([own, *others], out, "raw"))
    assert (loaded.action_space == TORQUE) == keeps_bounds
    assert (loaded.env_spec is not None) == (keeps_bounds and is_edit)
    assert all(action in loaded.action_space for episode in loaded for action in episode.actions)


def test_a_source_that_strays_from_its_bounds_keeps_them(export, pendulum, out):
    with h5py.File(pendulum[0] / "data/main_data.hdf5", "a") as file:
        file["episode_0/actions"][0] = 2.5
    loaded, _ = export(demoprep.convert(pendulum[0], out, "raw"))
    assert loaded.action_space == TORQUE and loaded[0].actions[0] == 2.5


def test_an_added_observation_makes_a_dict(export, pendulum, out):
    runs = [
        run.replace(observations=run.observations | {"clock": np.arange(len(run) + 1)})
        for run in demoprep.trajectories(pendulum[0])
    ]
    loaded, _ = export(demoprep.convert(runs, out, "raw"))
    assert loaded.env_spec is None and loaded.action_space == TORQUE
    assert loaded.observation_space["state"].high.tolist() == [1, 1, 8]
    assert loaded[0].observations["clock"].tolist() == [0, 1, 2, 3]


def test_the_manifest_has_no_bounds_for_each_pixel(minari_source, out):
    demoprep.convert(minari_source(RGB, IDS)[0], out)
    manifest = json.dumps(json.loads((out / "manifest.json").read_text()))
    assert "255, 255" not in manifest


def test_the_spaces_that_the_manual_says_torchrl_refuses(export, out):
    """TorchRL 0.15 reads no Box without an axis, and no MultiDiscrete. Minari reads both."""
    actions = {"forward": [1, 0], "camera": [[0, 0], [0, 0]]}
    run = demoprep.Trajectory("a", actions, [0, 1], observations={"inventory.log": [0, 0, 1]})
    loaded, _ = export(demoprep.convert(run, out, "vpt"))
    assert isinstance(loaded.action_space, spaces.MultiDiscrete)
    assert loaded.observation_space["inventory.log"].shape == ()
    assert loaded[0].observations["inventory.log"].tolist() == [0, 0, 1]


def test_an_episode_keeps_only_its_own_declaration(export, pendulum, minari_source, out):
    env = gymnasium.make("Pendulum-v1")
    other, _ = minari_source(env.observation_space, spaces.Box(-1, 1, (1,)), name="other-v0")
    merged = demoprep.convert([pendulum[0], other], out.with_name("merged"), "raw")
    loaded, _ = export(demoprep.convert(merged.path, out, Recipe(episodes={"exclude": ["other*"]})))
    assert loaded.action_space == TORQUE
    assert loaded.env_spec.id == "Pendulum-v1"


def test_a_new_fit_has_only_the_ids_that_its_episodes_declare(minari_source, out):
    small, _ = minari_source(FLOATS, spaces.Discrete(2))
    large, _ = minari_source(FLOATS, spaces.Discrete(6), name="large-v0")
    merged = demoprep.convert([small, large], out.with_name("merged"))
    without_large = Recipe(episodes={"exclude": ["large*"]})
    assert demoprep.convert(merged.path, out, without_large, refit=True).action_names == ["0", "1"]


def test_sums_lie_in_the_exported_space(export, minari_source, out):
    folder, _ = minari_source(FLOATS, spaces.Box(1, 1.5, (1,)))
    recipe = Recipe(frame_skip=2, actions={"kind": "raw", "aggregate": {"vector": "sum"}})
    loaded, _ = export(demoprep.convert(folder, out, recipe))
    assert loaded[0].actions[0] >= 2
    assert all(action in loaded.action_space for episode in loaded for action in episode.actions)


@pytest.mark.parametrize(("turn", "control"), [(0.1, "action.camera"), (0.5, "camera")])
def test_a_camera_that_is_stored_as_float64_comes_back(export, minari_source, out, turn, control):
    folder, _ = minari_source(FLOATS, spaces.Dict(camera=spaces.Box(-180, 180, (2,))))
    with h5py.File(folder / "data/main_data.hdf5", "a") as file:
        actions = file["episode_1/actions"]
        turns = np.full(actions.pop("camera").shape, turn)
        actions["camera"] = turns
    dataset = demoprep.convert(folder, out, "raw")
    assert dataset.subset([1])[:].controls[control].tolist() == turns.tolist()
    loaded, _ = export(dataset)
    assert loaded[1].actions["camera"].tolist() == turns.tolist()
