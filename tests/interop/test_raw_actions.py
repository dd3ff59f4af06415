"""Raw actions and bare observations, from the converter through the wrapper to the buffers."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env
from helpers import cli

import demoprep
from demoprep import Recipe, Trajectory, UsageError
from demoprep.interop.gymnasium import RecipeEnv
from demoprep.replay import Replay, SequenceReplay

RAW = Recipe.load("raw")
AVERAGING = RAW.replace(actions={"aggregate": {"arm.torque": "mean"}})


def random_play(name, seed=0):
    """Return one episode of a Gymnasium environment, under random actions."""
    game = gymnasium.make(name)
    game.action_space.seed(seed)
    states = [game.reset(seed=seed)[0]]
    actions = []
    rewards = []
    terminated = truncated = False
    while not (terminated or truncated):
        actions.append(game.action_space.sample())
        state, reward, terminated, truncated, _ = game.step(actions[-1])
        states.append(state)
        rewards.append(reward)
    return Trajectory(
        f"{name}-{seed}", actions, rewards, observations={"state": states}, truncated=truncated
    )


class Arm(gymnasium.Env):
    """A game with nested actions of several shapes. It keeps what it is sent."""

    observation_space = spaces.Box(0, 100, (2,))

    def __init__(self):
        joints = spaces.Dict({"torque": spaces.Box(-1, 1, (2, 3)), "gear": spaces.Discrete(300)})
        self.action_space = spaces.Dict({"arm": joints, "craft": spaces.Discrete(5)}, seed=0)
        self.sent = []

    def reset(self, *, seed=None, options=None):
        return np.zeros(2, np.float32), {}

    def step(self, action):
        self.sent.append(action)
        return np.full(2, len(self.sent), np.float32), 1.0, False, False, {}


def arm_run():
    actions = {
        "arm.torque": np.linspace(-1, 1, 24, dtype=np.float32).reshape(4, 2, 3),
        "arm.gear": [0, 1, 1, 0],
        "craft": ["none", "torch", "none", "none"],
    }
    return Trajectory("arm", actions, np.ones(4), observations={"state": np.zeros((5, 2))})


def test_controls_come_back_value_for_value(out):
    run = arm_run()
    dataset = demoprep.convert(run, out, "raw")
    rows = dataset[:]
    assert list(dataset.action_names) == ["raw"]
    assert rows.action.tolist() == [0, 0, 0, 0]
    assert np.array_equal(rows.controls["arm.torque"], run.actions["arm.torque"])
    assert rows.controls["arm.gear"].tolist() == [0, 1, 1, 0]
    assert rows.controls["craft"].tolist() == [0, 1, 0, 0]


def test_inspect_says_where_the_actions_are(out):
    demoprep.convert(arm_run(), out, "raw")
    printed = cli("inspect", out).out
    assert "  raw: " in printed
    assert "controls/arm.torque  (2, 3)  float32  -1 to 1" in printed


def test_a_skip_aggregates_recorded_ticks(out):
    run = arm_run()
    controls = demoprep.convert(run, out, AVERAGING.replace(frame_skip=2))[:].controls
    torque = run.actions["arm.torque"]
    assert np.allclose(controls["arm.torque"], (torque[::2] + torque[1::2]) / 2)
    assert controls["arm.gear"].tolist() == [0, 1]
    assert controls["craft"].tolist() == [1, 0]


def test_an_aggregation_that_cannot_be_played_is_refused(out):
    with pytest.raises(UsageError, match="no action that can be played"):
        demoprep.convert(arm_run(), out, RAW.replace(actions={"aggregate": {"arm.gear": "mean"}}))

    summing = RAW.replace(frame_skip=2, actions={"aggregate": {"arm.torque": "sum"}})
    dataset = demoprep.convert(arm_run(), out, summing)
    with pytest.raises(UsageError, match="no action that can be played"):
        RecipeEnv(Arm(), dataset)


@pytest.mark.parametrize("macros", [{"discover": 1}, {"define": {"twice": [0, 0]}}])
def test_macros_are_refused(macros):
    with pytest.raises(UsageError, match='"raw" takes no macros'):
        RAW.replace(macros=macros)


@pytest.mark.filterwarnings("ignore::UserWarning")  # the checker's advice on the games' bounds
@pytest.mark.parametrize(("name", "field"), [("CartPole-v1", "id"), ("Pendulum-v1", "vector")])
def test_a_real_environment_played_back_gives_the_dataset(out, name, field):
    dataset = demoprep.convert(random_play(name), out, "raw")
    check_env(RecipeEnv(gymnasium.make(name), dataset), skip_render_check=True)

    game = gymnasium.make(name)
    replay = Replay(dataset, capacity=500)
    env = RecipeEnv(game, dataset, replay=replay)
    assert env.action_space is game.action_space
    rows = dataset[:]
    env.reset(seed=0)
    for row, action in enumerate(rows.controls[field]):
        obs, reward, _, _, info = env.step(action)
        assert np.array_equal(obs["state"], rows.next_obs["state"][row])
        assert reward == rows.reward[row]
        assert info["discount"] == rows.discount[row]

    played = replay[replay.indices()[len(dataset) :]]
    assert np.array_equal(played.controls[field], rows.controls[field])
    assert np.array_equal(played.action, rows.action)


def test_the_wrapper_repeats_an_action_but_crafts_once(out):
    dataset = demoprep.convert(arm_run(), out, AVERAGING.replace(frame_skip=3))
    game = Arm()
    replay = Replay(dataset, capacity=10)
    env = RecipeEnv(game, dataset, replay=replay)
    torque = game.action_space["arm"]["torque"].sample()
    env.reset()
    env.step({"arm": {"torque": torque, "gear": 299}, "craft": 2})

    assert [sent["craft"] for sent in game.sent] == [2, 0, 0]
    assert [sent["arm"]["gear"] for sent in game.sent] == [299, 299, 299]
    assert all(np.array_equal(sent["arm"]["torque"], torque) for sent in game.sent)
    controls = replay[replay.indices()[-1:]].controls
    assert np.array_equal(controls["arm.torque"], [torque])
    assert controls["arm.gear"].tolist() == [299]
    assert controls["craft"].tolist() == [2]


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (0, "must be a dict of"),
        ({"craft": 0}, "must have the fields arm.gear, arm.torque"),
        ({"craft": 0, "arm": {"gear": 0, "torque": np.zeros(6)}}, r"of shape \(2, 3\)"),
        ({"craft": 0, "arm": {"gear": 0.5, "torque": np.zeros((2, 3))}}, "is 0.5"),
    ],
)
def test_a_wrong_action_is_refused_before_it_is_played(out, action, message):
    dataset = demoprep.convert(arm_run(), out, "raw")
    env = RecipeEnv(Arm(), dataset)
    env.reset()
    with pytest.raises(UsageError, match=message):
        env.step(action)
    assert env.env.sent == []
    with pytest.raises(UsageError, match=message):
        Replay(dataset, capacity=5).add(np.zeros(2), action, 0, np.zeros(2))


def test_a_game_with_other_actions_is_refused(out):
    dataset = demoprep.convert(random_play("CartPole-v1"), out, "raw")
    with pytest.raises(UsageError, match="its action id holds floats"):
        RecipeEnv(gymnasium.make("Pendulum-v1"), dataset)
    with pytest.raises(UsageError, match=r"the action arm\.gear, which the data lacks"):
        RecipeEnv(Arm(), dataset)


@pytest.mark.parametrize("as_dict", [False, True])
def test_buffers_without_a_dataset_learn_the_fields(out, as_dict):
    run = random_play("Pendulum-v1")
    states = run.observations["state"]
    torques = run.actions["vector"]
    actions = {"vector": torques} if as_dict else torques
    ends = np.arange(len(run)) == len(run) - 1
    replay = Replay(capacity=300, recipe=RAW)
    sequences = SequenceReplay(length=len(run), capacity=300, recipe=RAW)
    for buffer in (replay, sequences):
        buffer.extend(states[:-1], actions, run.rewards, states[1:], truncated=ends)

    assert np.array_equal(sequences.sample(1).controls["vector"][0], torques)
    restored = Replay(capacity=300, recipe=RAW)
    restored.load_state_dict(replay.state_dict())
    dataset = demoprep.convert(restored.trajectories(), out)
    for rows in (replay[replay.indices()], dataset[:]):
        assert list(rows.controls) == ["vector"]
        assert np.array_equal(rows.controls["vector"], torques)
        assert np.array_equal(rows.obs["state"], states[:-1])


@pytest.mark.parametrize(
    ("shape", "dtype", "field"),
    [
        ((4, 4, 3), "u1", "pov"),
        ((4, 4, 4), "u1", "pov"),
        ((4, 4, 3), "f4", "state"),
        ((32, 40), "u1", "pov"),
        ((8, 8), "u1", "state"),
    ],
)
def test_a_buffer_names_a_bare_observation(shape, dtype, field):
    replay = Replay(capacity=5)
    replay.add(np.zeros(shape, dtype), 1, 0, np.ones(shape, dtype))
    assert list(replay.sample(1).obs) == [field]


@pytest.mark.parametrize("name", ["CartPole-v1", "Pendulum-v1", "arm"])
def test_the_minari_export_writes_the_actions(tmp_path, name):
    minari = pytest.importorskip("minari")
    run = arm_run() if name == "arm" else random_play(name)
    controls = demoprep.convert(run, tmp_path / "raw", "raw")[:].controls
    assert cli("export", tmp_path / "raw", tmp_path / "raw-v0", "--format", "minari").status == 0
    exported = minari.MinariDataset(tmp_path / "raw-v0" / "data")
    actions = exported[0].actions
    if name == "arm":
        np.testing.assert_equal(actions, controls)
        assert {key: values[1] for key, values in actions.items()} in exported.action_space
    else:
        np.testing.assert_equal([actions], list(controls.values()))
        assert all(action in exported.action_space for action in actions)
    if name == "CartPole-v1":
        assert exported.action_space == spaces.Discrete(2)


class GrayGame(gymnasium.Env):
    """Its observation is a bare (H, W) image, whose pixels are ten times the tick."""

    observation_space = spaces.Box(0, 255, (32, 40), np.uint8)
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.tick = 0
        return np.zeros((32, 40), np.uint8), {}

    def step(self, action):
        self.tick += 1
        return np.full((32, 40), 10 * self.tick, np.uint8), 0.0, self.tick == 2, False, {}


@pytest.mark.parametrize("size", [None, [16, 16]])
def test_a_gray_image_without_a_channel_axis_is_the_frame(out, size):
    shown = Trajectory("shown", [0, 1], [0, 0], np.zeros((3, 32, 40, 1), np.uint8))
    dataset = demoprep.convert(shown, out, RAW.replace(images={"size": size}))
    runs = []
    env = RecipeEnv(GrayGame(), dataset, replay=Replay(dataset, capacity=5), record=runs.append)
    env.reset()
    seen = [env.step(1)[0]["pov"] for _ in range(2)]

    played = demoprep.convert(runs, out, append=True).subset([1])[:]
    assert np.array_equal(played.next_obs["pov"], seen)
    assert seen[1][-1].shape == (*(size or (32, 40)), 1) and (seen[1][-1] == 20).all()


def test_an_image_that_the_data_has_as_its_state_stays_the_state(out):
    states = np.zeros((3, 32, 40), np.uint8)
    shown = Trajectory("shown", [0, 1], [0, 0], observations={"state": states})
    env = RecipeEnv(GrayGame(), demoprep.convert(shown, out, RAW))
    assert env.reset()[0]["state"].shape == (32, 40)
