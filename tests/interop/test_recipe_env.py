"""The wrapper gives what the reader gives."""

import itertools
import tempfile
from types import SimpleNamespace

import numpy as np
import oracle
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env
from helpers import BUTTONS, SAMPLE_DATA, assert_same, numbered, play, vpt_line, write_vpt
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import demoprep
from demoprep import Recipe, Trajectory, UsageError
from demoprep.interop.gymnasium import RecipeEnv, SyntheticTreechop
from demoprep.replay import Replay

RULES = [*oracle.RULES[:3], {"name": "other"}]


class Playback:
    """A recording as an environment. It notes the actions, and draws into one buffer."""

    def __init__(self, trajectory, is_old=False):
        self.trajectory, self.is_old = trajectory, is_old
        self.screen = None if trajectory.frames is None else trajectory.frames[0].copy()

    def observe(self):
        obs = {
            name: values[len(self.sent)] for name, values in self.trajectory.observations.items()
        }
        if self.screen is not None:
            self.screen[:] = self.trajectory.frames[len(self.sent)]
            obs["pov"] = self.screen
        return obs

    def reset(self):
        self.sent = []
        return self.observe() if self.is_old else (self.observe(), {})

    def step(self, action):
        self.sent.append(action)
        reward, done = (
            self.trajectory.rewards[len(self.sent) - 1],
            len(self.sent) == len(self.trajectory),
        )
        timed_out = done and self.trajectory.truncated
        if self.is_old:
            return self.observe(), reward, done, {"TimeLimit.truncated": timed_out}
        return self.observe(), reward, done and not timed_out, timed_out, {}


def with_noise(trajectory, seed=0):
    frames = np.random.default_rng(seed).integers(
        256, size=(len(trajectory) + 1, 6, 8, 3), dtype=np.uint8
    )
    return Trajectory(**vars(trajectory) | {"frames": frames})


def assert_playback_equals_reader(trajectory, dataset, is_old):
    replay = Replay(dataset, capacity=99)
    env, rows = RecipeEnv(Playback(trajectory, is_old), dataset, replay=replay), dataset[:]
    obs, step = env.reset()[0], 0
    while step < dataset.episodes[0].steps:
        row = dataset[max(np.flatnonzero(rows.step == step), key=lambda n: rows.duration[n])]
        assert_same(obs, {name: values[0] for name, values in row.obs.items()})
        obs, reward, terminated, truncated, info = env.step(row.action[0])
        assert_same(obs, {name: values[0] for name, values in row.next_obs.items()})
        assert (reward, terminated, truncated) == (
            row.reward[0],
            row.terminated[0],
            row.truncated[0],
        )
        assert all(
            info[key] == getattr(row, key)[0] for key in ("duration", "discount", "raw_reward")
        )
        step += info["duration"]
    played = replay[replay.indices()[len(dataset) :]]
    assert_same(
        played, rows, ["index", "episode", "is_demo", *(f"controls/{c}" for c in rows.controls)]
    )


@settings(max_examples=settings().max_examples // 2)
@given(oracle.trajectories(), oracle.recipes(live=True), st.booleans())
def test_playback_equals_the_reader(trajectories, chosen, is_old):
    recipe = Recipe(**chosen | {"actions": {"rules": RULES}})
    # A live episode at its goal cannot know that a recording of it would have been broken off.
    assume(not (trajectories[0].truncated and recipe.episodes.cut == "goal"))
    with tempfile.TemporaryDirectory() as folder:
        assert_playback_equals_reader(
            trajectories[0], demoprep.convert(trajectories[0], folder, recipe), is_old
        )


@pytest.mark.parametrize(
    ("skip", "padding", "images", "mode"),
    [
        (1, "repeat", {"gray": True}, "augment"),
        (1, "zeros", {"size": [4, 5]}, "segment"),
        (4, "zeros", {"gray": True}, "segment"),
        (4, "repeat", {"size": [4, 5]}, "augment"),
    ],
)
def test_playback_with_shaped_images(out, skip, padding, images, mode):
    trajectory = with_noise(numbered(0, play(90)))
    recipe = Recipe(
        frame_skip=skip,
        padding=padding,
        images=images,
        actions={"count": 2},
        macros={"mode": mode, "discover": 2},
    )
    dataset = demoprep.convert(trajectory, out, recipe)
    assert dataset[:].duration.max() > 1
    assert_playback_equals_reader(trajectory, dataset, is_old=True)


@pytest.mark.parametrize("skip", [1, 4])
def test_later_frames_never_change_an_observation(tmp_path, skip):
    trajectory, recipe = with_noise(numbered(0, play(5 * skip))), Recipe(frame_skip=skip)

    def observations(frames, name):
        changed = Trajectory(**vars(trajectory) | {"frames": frames})
        dataset = demoprep.convert(changed, tmp_path / name, recipe)
        env = RecipeEnv(Playback(changed), dataset)
        live = [env.reset()[0]["pov"], *(env.step(0)[0]["pov"] for _ in range(len(dataset) - 1))]
        return np.stack([dataset[:].obs["pov"], live], 1)

    original = observations(trajectory.frames, "original")
    for step in range(len(original) - 1):
        frames = trajectory.frames.copy()
        frames[step * skip + 1 :] ^= 255
        changed = observations(frames, str(step))
        assert np.array_equal(changed[: step + 1], original[: step + 1])
        assert not np.array_equal(changed[step + 1], original[step + 1])


@pytest.fixture
def crafting(out):
    actions = play(9) | {"use": [0] * 9, "craft": ["none"] * 9}
    trajectory = Trajectory(
        "t",
        actions,
        np.ones(9),
        observations={
            "inventory.log": range(10),
            "compass.angle": np.ones(10),
            "held": ["air"] * 10,
        },
    )
    rules = [
        {"name": "all", "play": {"forward": 1, "use": 1, "craft": "stick", "yaw": 3}},
        {"name": "idle", "when": {"jump": 0}},
    ]
    recipe = Recipe(
        frame_skip=4,
        actions={"rules": rules},
        macros={"define": {"long": [1, 0, 1, 0]}},
        reward={"macro_bonus": 0.5},
    )
    return trajectory, demoprep.convert(trajectory, out, recipe)


def test_an_id_is_played_as_complete_dicts(crafting):
    game = Playback(crafting[0])
    members = {name: spaces.Discrete(2) for name in [*BUTTONS, "use", "drop"] if name != "sneak"}
    enum = SimpleNamespace(values=["none", "stick"], shape=())
    game.action_space = members | {
        "camera": spaces.Box(-180, 180, (2,)),
        "craft": enum,
        "place": enum,
    }
    env = RecipeEnv(game, crafting[1])
    env.reset()
    env.step(0)
    assert [(a["forward"], a["use"], a["craft"], *a["camera"]) for a in game.sent] == [
        (1, 1, "stick", 0, 3),
        *[(1, 0, "none", 0, 3)] * 3,
    ]
    assert all(
        a.keys() == game.action_space.keys() and (a["drop"], a["place"]) == (0, "none")
        for a in game.sent
    )
    assert not np.shares_memory(game.sent[0]["camera"], game.sent[1]["camera"])


def test_a_macro_stops_when_the_episode_ends(crafting, tmp_path):
    crafting[1].recipe.save(tmp_path / "recipe.toml")
    env = RecipeEnv(Playback(crafting[0]), tmp_path / "recipe.toml")
    env.reset()
    _, reward, terminated, _, info = env.step(2)
    assert (terminated, info["duration"], info["discount"], len(env.env.sent)) == (True, 3, 0, 9)
    assert reward == pytest.approx(9 + 0.5 * np.sqrt(2) * 9)
    with pytest.raises(UsageError, match="reset"):
        env.step(0)


def test_minerls_nested_observations(crafting):
    game = Playback(crafting[0], is_old=True)
    game.observe = lambda: {
        "inventory": {"log": np.array(3), "dirt": 1},
        "compassAngle": np.array([9.0]),
        "held": "air",
    }
    env = RecipeEnv(game, crafting[1].path)
    obs, _ = env.reset(seed=1)
    assert (
        obs == {"inventory.log": 3, "compass.angle": 9, "held": 1} and obs in env.observation_space
    )
    with pytest.raises(UsageError, match="not in Discrete"):
        env.step(3)


def test_the_old_gyms_nested_spaces_are_no_mappings(crafting):
    game = Playback(crafting[0], is_old=True)
    scalar = SimpleNamespace(shape=())
    inventory = SimpleNamespace(spaces={"log": scalar}, shape=None)
    members = {"inventory": inventory, "compassAngle": scalar, "held": scalar}
    game.observation_space = SimpleNamespace(spaces=members, shape=None)
    assert RecipeEnv(game, crafting[1]).reset()[0]["inventory.log"] == 0
    inventory.spaces = {"dirt": scalar}
    with pytest.raises(UsageError, match=r"lacks inventory\.log"):
        RecipeEnv(game, crafting[1])


def test_a_recipe_that_does_not_fit_names_the_fields(crafting, tmp_path):
    with pytest.raises(
        UsageError, match="no action craft.*no action use.*compass.angle, held, inventory.log"
    ):
        RecipeEnv(SyntheticTreechop(), crafting[1])
    small = demoprep.convert(numbered(0, play(3)), tmp_path / "small")
    frames_alone = numbered(0, play(3)).replace(observations={})
    with pytest.raises(UsageError, match=r"'pov'.* \(2, 2, 3\) .* not .* \(64, 64, 3\)"):
        RecipeEnv(SyntheticTreechop(), demoprep.convert(frames_alone, tmp_path / "frames"))
    with pytest.raises(UsageError, match="not fitted"):
        RecipeEnv(SyntheticTreechop(), "dqfd")
    with pytest.raises(UsageError, match="another recipe"):
        RecipeEnv(Playback(crafting[0]), crafting[1], replay=Replay(small, capacity=9))
    with pytest.raises(UsageError, match="lacks pov, place, tick"):
        RecipeEnv(Playback(crafting[0]), small).reset()


@pytest.mark.filterwarnings("ignore:.*(symmetric and normalized|not having a spec)")
@pytest.mark.parametrize("preset", ["dqfd", "vpt"])
def test_gymnasiums_own_check(out, preset):
    recipe = Recipe.load(preset).replace(macros={"discover": 2 * (preset == "dqfd")})
    dataset = demoprep.convert(next(SAMPLE_DATA.glob("*/*")), out, recipe)
    check_env(SyntheticTreechop("rgb_array"))
    check_env(env := RecipeEnv(SyntheticTreechop(), dataset, replay=Replay(dataset, capacity=50)))
    expected = spaces.MultiDiscrete([8641, 121]) if preset == "vpt" else spaces.Discrete(14)
    assert env.action_space == expected


def relabel(dataset, actions, folder):
    """Play each action through the wrapper, and convert what the environment was sent."""
    ticks = len(actions) * dataset.recipe.frame_skip
    game = Playback(
        Trajectory("t", [0] * ticks, [0] * ticks, np.zeros((ticks + 1, 2, 2, 3), np.uint8))
    )
    env = RecipeEnv(game, dataset)
    env.reset()
    for action in actions:
        env.step(action)
    sent = {name: [action[name] for action in game.sent] for name in game.sent[0]}
    return demoprep.convert(Trajectory("sent", sent, [0] * ticks), folder, dataset.recipe)[:]


@pytest.mark.parametrize("recipe", ["intro-bc", "dqfd", "kmeans", None, Recipe(frame_skip=3)])
def test_what_an_id_plays_is_labelled_with_that_id(tmp_path, out, recipe):
    rng = np.random.default_rng(0)
    actions = play(600) | {
        "craft": rng.choice(["none"] * 30 + ["stick"], 600),
        "use": rng.random(600) < 0.3,
    }
    actions = rng.uniform(-1, 1, (600, 64)) if recipe == "kmeans" else actions
    dataset = demoprep.convert(Trajectory("t", actions, np.zeros(600)), out, recipe)
    ids = list(range(len(dataset.action_names)))
    assert relabel(dataset, ids, tmp_path / "again").action.tolist() == ids


def test_what_a_vpt_action_plays_is_labelled_with_it(tmp_path, out):
    recipe = Recipe.load("vpt").replace(images={"size": [2, 2]})
    dataset = demoprep.convert(write_vpt(tmp_path / "run", [vpt_line(["w"])]), out, recipe)
    # The stride shares no factor with a button group's base, so every digit takes every value.
    classes = [*range(0, 8640, 7), 8640]
    moves = itertools.cycle(set(range(121)) - {60})
    actions = [(buttons, next(moves) if buttons % 2 else 60) for buttons in classes]
    batch = relabel(dataset, actions, tmp_path / "again")
    assert list(zip(batch.action, batch.controls["camera_class"], strict=True)) == actions[1:]


def test_plain_spaces_get_codes_and_are_checked_for_range(crafting):
    game = Playback(crafting[0], is_old=True)
    members = {name: spaces.Discrete(2) for name in ("forward", "use")} | {
        "craft": spaces.Discrete(5)
    }
    game.action_space = spaces.Dict(members | {"camera": spaces.Box(-1, 1, (2,))})
    with pytest.raises(UsageError, match="camera has a narrower range"):
        RecipeEnv(game, crafting[1])
    game.action_space["camera"] = spaces.Box(-9, 9, (2,))
    env = RecipeEnv(game, crafting[1])
    env.reset(options={})
    env.step(0)
    assert game.sent[0]["craft"] == 2 and all(action in game.action_space for action in game.sent)


def test_after_a_failed_step_a_reset_goes_on_cleanly(crafting):
    replay = Replay(crafting[1], capacity=9)
    env = RecipeEnv(Playback(crafting[0]), crafting[1], replay=replay)
    env.reset()
    env.step(0, {"log_prob": -1.0})
    for extras, message in ({"typo": 1}, "extras must have"), ({"log_prob": 0}, "call reset"):
        with pytest.raises(UsageError, match=message):
            env.step(0, extras)
    env.reset()
    env.step(1, {"log_prob": -2.0})
    batch = replay[replay.indices()[-2:]]
    assert (batch.truncated.tolist(), batch.extras["log_prob"].tolist()) == (
        [True, False],
        [-1, -2],
    )


def test_wrong_objects_are_named(out):
    run = Trajectory("run", {"forward": [1, 0]}, [0, 0], np.zeros((3, 64, 64, 3), np.uint8))
    dataset = demoprep.convert(run, out)
    for env in "MineRLTreechop-v0", SyntheticTreechop, dataset:
        with pytest.raises(UsageError, match="env must be an environment"):
            RecipeEnv(env, dataset)
    with pytest.raises(UsageError, match="source must be"):
        RecipeEnv(SyntheticTreechop(), None)
    env = RecipeEnv(SyntheticTreechop(), dataset)
    env.reset()
    with pytest.raises(UsageError, match="position in action_names"):
        env.step("forward")
