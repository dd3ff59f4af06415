"""A value comes back as it went in, whatever its dtype and whichever way it takes."""

import json
import pickle

import h5py
import numpy as np
import pytest
from helpers import cli, hashes, inspect, write_minerl

import demoprep
from demoprep import DemoprepError, Recipe, Trajectory, TrajectoryError, UsageError
from demoprep.interop.gymnasium import RecipeEnv
from demoprep.replay import MixInBuffer, Replay, RingBuffer, SequenceReplay

TICKS = 4
STAMPS = 1_700_000_000 + 0.05 * np.arange(TICKS + 1)
FLOATS = ["float16", "float32", "float64", ">f8"]


def with_value(name, values, role="obs"):
    """A trajectory of two ticks, whose field `x` begins with these two values."""
    values = np.asarray(values)
    actions = {"id": [0, 1]} | ({"x": values} if role == "controls" else {})
    observations = {"x": values[[0, 1, 1]]} if role == "obs" else None
    extras = {"x": values} if role == "extras" else None
    return Trajectory(name, actions, [0, len(name)], observations=observations, extras=extras)


def floats_of(dtype):
    """Scalars, small arrays and large arrays, which the reader reads in three ways."""
    rng = np.random.default_rng(0)
    shapes = {"scalar": (), "pair": (2,), "triple": (3,), "large": (600,)}
    fields = {name: rng.random((TICKS + 1, *shape)).astype(dtype) for name, shape in shapes.items()}
    fields["count"] = np.arange(TICKS + 1) + 2**60  # It shares a packed column with float64.
    fields["small"] = np.arange(TICKS + 1, dtype=np.int16)  # And this one with float16.
    actions = {name: values[:-1] for name, values in fields.items()}
    return Trajectory("run", actions, np.zeros(TICKS), observations=fields)


def assert_exact(found, given, rows):
    for name, values in given.items():
        dtype = values.dtype.name if values.dtype.kind == "f" else "int64"
        assert found[name].dtype.name == dtype, name
        assert found[name].tolist() == values[rows].tolist(), name


@pytest.mark.parametrize("dtype", FLOATS)
def test_floats_keep_their_dtype_in_every_view(dtype, tmp_path):
    run = floats_of(dtype)
    first = demoprep.convert(run, tmp_path / "first", "raw")
    reshaped = demoprep.convert(first.path, tmp_path / "reshaped", Recipe(gamma=0.5))
    for dataset in (first, reshaped):
        for batch in (dataset[:], Replay(dataset).sample(8)):
            assert_exact(batch.obs, run.observations, batch.step)
            assert_exact(batch.next_obs, run.observations, batch.step + 1)
            assert_exact(batch.controls, run.actions, batch.step)
    clips = first.clips(2)[:]
    assert_exact(clips.obs, run.observations, clips.step[:, None] + np.arange(2))
    sequences = SequenceReplay(first, length=TICKS).sample(1)
    assert_exact(sequences.controls, run.actions, sequences.step)
    (back,) = demoprep.trajectories(first.path)
    assert_exact(back.actions, {"pair": run.actions["pair"]}, slice(None))
    assert first.statistics()["obs/scalar"].max == run.observations["scalar"].max()
    with h5py.File(first.path / "shard-00000.h5") as shard:
        for group in ("obs", "controls", "ticks/obs", "ticks/actions"):
            assert shard[f"{group}/scalar"].dtype.name == np.dtype(dtype).name
    fields = {field["name"]: field["dtype"] for field in inspect(first.path)["fields"]}
    assert fields["obs/scalar"] == np.dtype(dtype).name
    assert cli("verify", first.path).status == 0
    assert cli("inspect", first.path, "--html", tmp_path / "page.html").status == 0


def test_the_dtype_is_part_of_a_fit_and_float32_goes_unsaid(tmp_path):
    wide = demoprep.convert(with_value("a", [0.1, 1e300]), tmp_path / "wide").recipe
    narrow = demoprep.convert(with_value("a", np.float32([0, 1])), tmp_path / "narrow").recipe
    wide.save(tmp_path / "wide.toml")
    assert Recipe.load(tmp_path / "wide.toml") == pickle.loads(pickle.dumps(wide)) == wide != narrow
    assert "dtype" not in narrow.to_toml()
    later = demoprep.convert(with_value("b", STAMPS[:2]), tmp_path / "later", narrow)
    assert later[:].obs["x"].tolist() == STAMPS[:2].tolist()


def test_the_manifest_lists_an_extra_by_dtype_and_shape(out):
    demoprep.convert(with_value("a", np.uint8([1, 2]), "extras"), out)
    plan = json.loads((out / "manifest.json").read_text())["plan"]
    assert plan["extras"] == {"x": {"dtype": "uint8", "shape": []}}


def test_minerl_floats_stay_float32(tmp_path, out):
    arrays = {"observation$compassAngle": np.full(4, 0.1), "action$camera": np.full((3, 2), 0.1)}
    batch = demoprep.convert(write_minerl(tmp_path / "v3_run", 3, arrays=arrays), out)[:]
    assert batch.obs["compass.angle"].dtype == batch.controls["camera"].dtype == np.float32


@pytest.mark.parametrize("role", ["obs", "controls", "extras"])
@pytest.mark.parametrize(
    ("one", "other", "dtype"),
    [
        (np.float16([0.1, 2]), np.float32([0.1, 3]), "float32"),
        (np.float32([0.1, 2]), STAMPS[:2], "float64"),
        (np.float32([0.1, 2]), np.int64([0, 7]), "float32"),
        (np.float32([0.1, 2]), np.int64([2**24 + 1, 7]), "float64"),
        (np.float16([0.1, 2]), np.uint16([2049, 7]), "float64"),
        (np.array([False, True]), np.int64([2, -1]), "int64"),
        (np.uint32([2**32 - 1, 0]), np.int8([-1, 0]), "int64"),
    ],
)
def test_a_merge_holds_every_value_in_either_order(one, other, dtype, role, tmp_path):
    for folder, parts in {"forth": (one, other), "back": (other, one)}.items():
        runs = [with_value("ab"[: n + 1], values, role) for n, values in enumerate(parts)]
        dataset = demoprep.convert(runs, tmp_path / folder, "raw", shard_size="1GB")
        found = getattr(dataset[:], role)["x"]
        assert found.dtype == dtype
        assert found.tolist() == parts[0].tolist() + parts[1].tolist()


@pytest.mark.parametrize(
    ("one", "other", "role"),
    [
        ([0.5, 1], [2**53 + 1, 0], "obs"),
        (np.float32([0.5, 1]), [2**53 + 1, 0], "controls"),
        ([-1, 0], np.uint64([2**64 - 1, 0]), "extras"),
    ],
)
def test_a_merge_that_no_dtype_holds_is_refused(one, other, role, out):
    with pytest.raises(UsageError, match=f"'x' is {other[0]} in bb, and no dtype holds"):
        demoprep.convert([with_value("a", one, role), with_value("bb", other, role)], out, "raw")


@pytest.mark.parametrize("role", ["obs", "controls", "extras"])
@pytest.mark.parametrize(
    ("old", "fitting", "changing"),
    [
        (np.float32([0.1, 1]), [0.5, 2.0], [0.1, 2.0]),
        (np.float32([0.1, 1]), [2**24, 0], [2**24 + 1, 0]),
        ([0.1, 1.0], [2**53, 0], [2**53 + 1, 0]),
        (np.float16([0.1, 1]), np.float32([0.5, 2]), np.float32([1e5, 2])),
        ([3, 4], [5.0, 6.0], [5.5, 6.0]),
    ],
)
def test_an_append_takes_another_dtype_only_if_no_value_changes(old, fitting, changing, role, out):
    demoprep.convert(with_value("a", old, role), out, "raw")
    before = hashes(out)
    with pytest.raises(UsageError, match="bb cannot be appended: its field 'x'"):
        demoprep.convert(with_value("bb", changing, role), out, append=True)
    assert hashes(out) == before
    grown = demoprep.convert(with_value("bb", fitting, role), out, append=True)
    found = getattr(grown[:], role)["x"]
    assert found.dtype == np.asarray(old).dtype
    assert found[2:].tolist() == list(fitting)


def test_a_button_takes_no_2(tmp_path, out):
    def geared(name, gear):
        return Trajectory(name, {"gear": gear, "jump": [0, 1]}, [0, 0])

    rules = Recipe(frame_skip=2, actions={"rules": [{"name": "any"}]})
    old = demoprep.convert(geared("old", [0, 1]), out, rules)
    with pytest.raises(UsageError, match=r"'gear' .* as 0 or 1"):
        demoprep.convert(geared("new", [0, 2]), out, append=True)
    with pytest.raises(UsageError, match=r"'gear' is integer .* --refit"):
        demoprep.convert(geared("new", [0, 2]), tmp_path / "other", old.recipe)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([2**53 + 1, 0.5], "9007199254740993 in row 0"),
        ([[0, 1], [-1, 2**63 + 1]], "9223372036854775809 in row 1"),
        (["a", 1], "both text and numbers"),
        (np.uint64([2**63, 0]), "give it as an extra"),
        (np.float16([np.inf, 0]), "infinite at tick 0"),
    ],
)
def test_values_that_would_change_are_refused_at_once(values, message):
    with pytest.raises(TrajectoryError, match=message):
        Trajectory("run", [0], [0], observations={"x": values})


def test_bytes_that_are_not_utf8_stay_apart(out):
    words = [b"caf\xe9", b"caf\xe8"]
    dataset = demoprep.convert(with_value("a", words), out)
    names = [dataset.enums["x"][code] for code in dataset[:].obs["x"]]
    assert [name.encode("utf-8", "surrogateescape") for name in names] == words


@pytest.mark.parametrize("role", ["actions", "observations", "extras"])
def test_a_field_name_must_be_valid_unicode(role):
    given = {"actions": [0], role: {"caf\udce9": [0, 0] if role == "observations" else [0]}}
    with pytest.raises(TrajectoryError, match="needs another name"):
        Trajectory("run", rewards=[0], **given)


def test_other_text_may_hold_a_lone_surrogate(tmp_path, out):
    text = "caf\udce9"
    run = Trajectory(text, {"say": [text, "none"]}, [0, 1], None, {"x": [text] * 3}, group=text)
    demoprep.convert(run, out)
    dataset = demoprep.convert(out, tmp_path / "reshaped", Recipe(gamma=0.5))
    assert (dataset.episodes[0].name, dataset.episodes[0].group) == (text, text)
    assert dataset.enums["x"] == dataset.enums["say"] == ("none", text)
    assert cli("verify", out).status == cli("inspect", out).status == 0
    assert cli("inspect", out, "--html", tmp_path / "page.html").status == 0


def chatting(name, count):
    chat = [f"{name} says {number}" for number in range(count)]
    return Trajectory(name, [0] * (count - 1), [0] * (count - 1), observations={"chat": chat})


def test_an_enum_grows_up_to_its_limit_and_can_then_be_reshaped(tmp_path, out):
    demoprep.convert(chatting("ann", 4094), out)
    demoprep.convert(chatting("bob", 2), out, append=True)
    before = hashes(out)
    with pytest.raises(DemoprepError, match="chat has more than the limit of 4,096"):
        demoprep.convert(chatting("cyd", 2), out, append=True)
    assert hashes(out) == before
    reshaped = demoprep.convert(out, tmp_path / "reshaped", Recipe(gamma=0.5))
    assert reshaped.enums == demoprep.open(out).enums


class Clock:
    """A game whose observation is a time stamp."""

    def reset(self):
        self.tick = 0
        return {"x": STAMPS[0]}, {}

    def step(self, action):
        self.tick += 1
        return {"x": STAMPS[self.tick]}, 0.0, self.tick == TICKS, False, {}


def test_the_wrapper_the_buffer_and_the_recorder_keep_float64(out):
    dataset = demoprep.convert(with_value("a", [0.1, 0.2]), out)
    replay = Replay(recipe=dataset.recipe, capacity=TICKS)
    runs = []
    env = RecipeEnv(Clock(), dataset, replay=replay, record=runs.append)
    seen = [env.reset()[0], *(env.step(0)[0] for _ in range(TICKS))]
    assert all(obs in env.observation_space for obs in [*seen, env.observation_space.sample()])
    assert [obs["x"].item() for obs in seen] == STAMPS.tolist()
    for run in (runs[0], replay.trajectories()[0]):
        assert run.observations["x"].tolist() == STAMPS.tolist()


def test_a_buffer_without_a_dataset_learns_the_dtype():
    replay = Replay(capacity=1)
    replay.add({"x": STAMPS[1]}, 0, 0.0, {"x": STAMPS[2]}, terminated=True)
    assert replay.sample(1).next_obs["x"].tolist() == [STAMPS[2]]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (np.float32([0, 1]), 2**24 + 1, "16777217, which is no value"),
        (["other", "sword"], "axe", "'axe', which is not among"),
    ],
)
def test_an_agents_value_never_becomes_another(old, new, message, out):
    replay = Replay(demoprep.convert(with_value("a", old), out), capacity=1)
    with pytest.raises(UsageError, match=message):
        replay.add({"x": new}, 0, 0.0, {"x": new})


def test_a_plain_buffer_widens_for_floats_and_rounds_nothing():
    mix_in = MixInBuffer(capacity=4, replay_ratio=0)
    mix_in.add({"x": np.float32([0.5])})
    mix_in.add({"x": STAMPS[1:2]})
    assert mix_in.sample()["x"].tolist() == [0.5, STAMPS[1]]
    ring = RingBuffer(["x"], capacity=4)
    ring.append({"x": 2**53 + 1})
    with pytest.raises(UsageError, match="the buffer holds int64"):
        ring.append({"x": 0.5})
