"""A recorded episode, converted, must give what the wrapper returned while it was played."""

import re

import gymnasium
import numpy as np
import pytest

import demoprep
from demoprep import Recipe, Trajectory, UsageError
from demoprep.interop.gymnasium import RecipeEnv
from demoprep.replay import Replay

HELD = "equipped_items.mainhand.type"
RULES = [
    {"name": "craft", "when": {"craft": "torch"}},
    {"name": "attack", "when": {"attack": 1}},
    {"name": "turn", "when": {"yaw": "> 1"}, "play": {"yaw": 5}},
]
BY_RULES = Recipe(actions={"kind": "rules", "rules": RULES})


class Game:
    """It draws every observation into the same memory, and spoils the action that it gets."""

    def __init__(self, length=23, crashes_at=None, raises_at=None):
        self.length = length
        self.crashes_at = crashes_at
        self.raises_at = raises_at
        self.frame = np.zeros((8, 8, 3), np.uint8)
        self.logs = np.zeros((), np.int64)

    def reset(self):
        self.tick = 0
        return self.observe(), {}

    def observe(self):
        self.frame[:] = frame_at(self.tick)
        self.logs[...] = self.tick // 3
        held = "iron_axe" if self.tick % 2 else "air"
        return {"pov": self.frame, "inventory": {"log": self.logs}, HELD: held, "unused": 0}

    def step(self, action):
        self.tick += 1
        action["camera"] += 100
        if self.tick == self.raises_at:
            raise ConnectionError
        if self.tick == self.crashes_at:
            return self.observe(), 99.0, True, False, {"error": "died"}
        return self.observe(), self.tick % 3 * 0.7, self.tick == self.length, False, {}


def frame_at(tick):
    return np.random.default_rng(tick).integers(256, size=(8, 8, 3), dtype=np.uint8)


def demonstration():
    ticks = np.arange(48)
    actions = {
        "attack": ticks // 12 == 1,
        "camera": np.outer(ticks // 12 == 2, [0.0, 5.0]),
        "craft": np.where(ticks < 12, "torch", "none"),
    }
    observations = {"inventory.log": np.zeros(49, np.int16), HELD: ["air"] * 49}
    return Trajectory("demo", actions, np.ones(48), np.zeros((49, 8, 8, 3), "u1"), observations)


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recording") / "demo"
    recipe = BY_RULES.replace(frame_skip=2, macros={"define": {"chop": ["attack", "attack"]}})
    return demoprep.convert(demonstration(), folder, recipe)


def assert_recording_equals_play(game, source, out):
    runs = []
    env = RecipeEnv(game, source, record=runs.append)
    env.action_space.seed(0)
    played = []
    obs, _ = env.reset()
    step = 0
    done = False
    while not done:
        action = env.action_space.sample()
        next_obs, reward, terminated, truncated, info = env.step(action)
        played.append((step, obs, action, reward, next_obs, terminated, truncated, info))
        obs = next_obs
        step += info["duration"]
        done = terminated or truncated

    converted = demoprep.convert(runs, out, source.recipe)
    assert converted.recipe.fingerprint == source.recipe.fingerprint
    assert converted.episodes[0].steps == step
    rows = converted[:]
    for step, obs, action, reward, next_obs, terminated, truncated, info in played:
        (row,) = np.flatnonzero((rows.step == step) & (rows.duration == info["duration"]))
        np.testing.assert_equal({name: rows.obs[name][row] for name in rows.obs}, obs)
        np.testing.assert_equal({name: rows.next_obs[name][row] for name in rows.obs}, next_obs)
        if source.recipe.actions.kind == "raw":
            np.testing.assert_equal([values[row] for values in rows.controls.values()], [action])
        else:
            assert rows.action[row] == action
        assert rows.reward[row] == reward
        assert rows.raw_reward[row] == info["raw_reward"]
        assert rows.discount[row] == info["discount"]
        assert rows.terminated[row] == terminated
        assert rows.truncated[row] == truncated
    return runs[0]


@pytest.mark.parametrize(
    "recipe",
    [
        Recipe(),
        Recipe(frame_skip=4, padding="zeros", images={"size": [5, 6], "gray": True}),
        BY_RULES.replace(frame_skip=3, reward={"steps": ["log"]}, episodes={"cut_ticks": 10}),
        BY_RULES.replace(episodes={"cut": "goal", "goal_return": 7}),
        BY_RULES.replace(episodes={"goal_return": 40}),
        BY_RULES.replace(
            macros={"define": {"chop": ["attack", "turn"]}},
            reward={"macro_bonus": 0.5, "macro_sum": "discounted"},
        ),
    ],
)
def test_converting_gives_what_the_wrapper_returned(tmp_path, recipe):
    source = demoprep.convert(demonstration(), tmp_path / "demo", recipe)
    assert_recording_equals_play(Game(), source, tmp_path / "played")


@pytest.mark.parametrize("skip", [1, 3])
def test_so_it_does_with_raw_actions(tmp_path, skip):
    swing = Trajectory("swing", [[0.5]], [0], observations={"state": np.zeros((2, 3))})
    recipe = Recipe(frame_skip=skip, actions={"kind": "raw", "aggregate": {"vector": "mean"}})
    source = demoprep.convert(swing, tmp_path / "demo", recipe)
    assert_recording_equals_play(gymnasium.make("Pendulum-v1"), source, tmp_path / "played")


def test_so_it_does_with_so_many_frames_that_they_move_to_a_file(tmp_path):
    class Large(Game):
        def observe(self):
            obs = super().observe()
            return obs | {"pov": np.tile(obs["pov"], (128, 128, 1))}

    recipe = Recipe(frame_skip=8, images={"size": [8, 8]})
    large = demonstration()[:2].replace(frames=np.zeros((3, 1024, 1024, 3), np.uint8))
    source = demoprep.convert(large, tmp_path / "demo", recipe)
    run = assert_recording_equals_play(Large(), source, tmp_path / "played")
    assert run.frames.nbytes > 64 * 2**20


def test_ticks_and_extras(dataset):
    runs = []
    game = Game()
    replay = Replay(dataset, capacity=10, extras={"label": 0})
    env = RecipeEnv(game, dataset, replay=replay, record=runs.append)
    env.reset()
    env.step(2, extras={"label": np.int16(70)})
    env.step(3, extras=lambda: {"label": np.int16(game.tick)})
    with pytest.raises(UsageError, match="give the same ones with every step"):
        env.step(0)
    env.step(0, extras={"label": np.int16(80)})
    assert runs == []
    env.close()

    (run,) = runs
    assert run.extras["label"].tolist() == [70, 70, 2, 3, 4, 5, 80, 80]
    assert run.extras["label"].dtype == np.int16
    assert run.actions["camera"][:, 1].tolist() == [5, 5, 0, 0, 0, 0, 0, 0]
    assert run.actions["craft"].tolist() == ["none"] * 6 + ["torch", "none"]
    assert np.array_equal(run.frames, [frame_at(tick) for tick in range(9)])
    assert run.truncated
    rows = replay[replay.indices()[len(dataset) :]]
    assert rows.extras["label"][rows.duration == 1].tolist() == [70, 2, 4, 80]


def test_early_resets_crashes_and_exceptions_keep_the_real_ticks(dataset):
    runs = []
    env = RecipeEnv(Game(crashes_at=4), dataset, record=runs.append)
    env.reset()
    env.reset()
    env.step(1)
    env.reset()
    env.step(3)
    env = RecipeEnv(Game(raises_at=2), dataset, record=runs.append)
    env.reset()
    with pytest.raises(ConnectionError):
        env.step(1)
    env.close()
    env.close()

    assert [len(run) for run in runs] == [2, 3, 1]
    assert all(run.truncated and run.rewards.max() < 99 for run in runs)
    assert len({run.name for run in runs}) == 3


def test_an_id_that_will_be_labelled_otherwise_warns_once(out, caplog):
    rules = [{"name": "idle", "when": {"attack": 0}}, {"name": "other"}]
    source = demoprep.convert(
        demonstration(), out, Recipe(actions={"kind": "rules", "rules": rules})
    )
    env = RecipeEnv(Game(), source, record=[].append)
    env.reset()
    for action in (0, 1, 1):
        env.step(action)
    env.close()
    assert caplog.text.count("the action 'other' played as 'idle'") == 1


@pytest.mark.parametrize("compression", ["none", "h264"])
def test_play_joins_the_demonstrations(out, compression):
    recipe = BY_RULES.replace(frame_skip=2)
    before = demoprep.convert(demonstration(), out, recipe, compression=compression)
    env = RecipeEnv(Game(), before, record=lambda run: demoprep.convert(run, out, append=True))
    for actions in ([2, 0, 1], [1, 2]):
        env.reset()
        for action in actions:
            env.step(action)
    env.close()

    after = demoprep.open(out)
    assert after.recipe.fingerprint == before.recipe.fingerprint
    assert after[:].action.tolist() == [*before[:].action, 2, 0, 1, 1, 2]


def test_labelled_play_joins_once_the_user_does_what_the_error_says(tmp_path, out):
    dataset = demoprep.convert(demonstration(), out, BY_RULES.replace(frame_skip=2))
    runs = []
    env = RecipeEnv(Game(), dataset, record=runs.append)
    env.reset()
    env.step(0, extras={"expert": 2})
    env.close()
    advice = "run.replace(extras=run.extras | {'expert': np.full((len(run),), VALUE, 'int64')})"
    with pytest.raises(UsageError, match=re.escape(advice)):
        demoprep.convert(runs, out, append=True)

    labelled = (
        run.replace(extras=run.extras | {"expert": np.full((len(run),), -1, "int64")})
        for run in demoprep.trajectories(demonstration())
    )
    demoprep.convert(labelled, tmp_path / "labelled", recipe=dataset.recipe)
    rows = demoprep.convert(runs, tmp_path / "labelled", append=True)[:]
    assert rows.action.tolist() == [*dataset[:].action, 0]
    assert rows.extras["expert"].tolist() == [-1] * len(dataset) + [2]


def test_record_must_be_a_function(dataset):
    with pytest.raises(UsageError, match="such as a list's append"):
        RecipeEnv(Game(), dataset, record=True)
