import numpy as np
import pytest
from helpers import inspect, numbered, play

import demoprep
from demoprep import Recipe, Trajectory, UsageError
from demoprep.shaping.actions import vpt


def convert(out, actions, recipe=None):
    ticks = len(next(iter(actions.values())) if isinstance(actions, dict) else actions)
    return demoprep.convert([Trajectory("t", actions, np.zeros(ticks))], out, recipe)


def names_of(dataset):
    return [dataset.action_names[action] for action in dataset[:].action]


def test_auto_names_combinations_and_sends_the_rest_to_the_nearest(out):
    actions = {
        "forward": [1, 1, 1, 0, 0, 1, 0, 0],
        "jump": [1, 1, 1, 0, 0, 1, 0, 0],
        "attack": [0, 0, 0, 0, 0, 1, 0, 0],
        "camera": [[0, 0]] * 3 + [[0, -4], [1, -8]] + [[0, 0]] * 3,
        "craft": ["none"] * 6 + ["stick", "none"],
        "equip": ["none"] * 7 + ["snowball"],
    }
    dataset = convert(out, actions, Recipe(actions={"count": 2}))
    assert dataset.action_names == ["forward+jump", "turn_left", "craft:stick", "equip:snowball"]
    assert dataset[:].action.tolist() == [0, 0, 0, 1, 1, 0, 2, 3]
    assert dataset.recipe.fitted.actions[1].play == {"camera": [0.5, -6]}
    assert inspect(out)["matched_exactly"] == 7 / 8


def test_auto_keeps_64_combinations(out):
    assert len(convert(out, play(5000)).action_names) == 64


def test_a_one_tick_craft_survives_skip_4(out):
    actions = {"forward": [1] * 8, "craft": ["none"] * 6 + ["planks", "none"]}
    assert names_of(convert(out, actions, Recipe(frame_skip=4))) == ["forward", "craft:planks"]


def test_aggregate(out):
    expected = {"half": [0, 1], "any": [1, 1], "first": [0, 1], "mean": [0.25, 0.5], "sum": [1, 1]}
    recipe = Recipe(frame_skip=4, actions={"aggregate": {how: how for how in expected}})
    controls = convert(out, dict.fromkeys(expected, (0, 1, 0, 0, 1, 0)), recipe)[:].controls
    assert {how: values.tolist() for how, values in controls.items()} == expected


def test_a_summed_camera_is_played_per_tick(out):
    recipe = Recipe(frame_skip=4, actions={"aggregate": {"camera": "sum"}})
    dataset = convert(out, {"camera": [[0, 5]] * 4}, recipe)
    assert dataset[:].controls["camera"].tolist() == [[0, 20]]
    assert dataset.recipe.fitted.actions[0].play == {"camera": [0, 5]}


def test_kmeans_finds_clusters_and_is_seeded(tmp_path):
    rng = np.random.default_rng(0)
    truth = rng.integers(5, size=20_000)
    vectors = rng.uniform(-1, 1, (5, 4))[truth] + rng.normal(0, 0.01, (20_000, 4))
    recipe = Recipe(actions={"count": 5})
    one, other = (convert(tmp_path / name, vectors, recipe) for name in "ab")
    assert len(set(zip(truth, one[:].action, strict=True))) == 5
    assert one.recipe == other.recipe
    centres = np.array([rule.play["vector"] for rule in one.recipe.fitted.actions])
    assert np.abs(centres[one[:].action] - vectors).max() < 0.1


def test_kmeans_with_fewer_vectors_than_centres(out):
    dataset = convert(out, np.eye(3)[[0, 1, 1, 2, 2, 2]], "kmeans")
    assert dataset[:].action.tolist() == [2, 1, 1, 0, 0, 0]


def test_ids_with_names_and_unlabelled_steps(out):
    dataset = convert(out, [1, -1, 0], Recipe(actions={"kind": "ids", "names": ["a", "b", "c"]}))
    assert (dataset.action_names, dataset[:].step.tolist()) == (["a", "b", "c"], [0, 2])


def test_rules_with_ranges_enums_and_shared_ids(out):
    rules = [
        {"id": 1, "name": "slow", "when": {"yaw": ["> 0", "<= 5"]}},
        {"id": 0, "name": "busy", "when": {"craft": "!= none"}, "play": {"craft": "torch"}},
        {"id": 0, "name": "busy", "when": {"hotbar": {"1": True}}},
    ]
    actions = {
        "camera": [[0, 5], [0, 5.01], [0, 0], [0, 0]],
        "craft": ["stick", "stick", "none", "none"],
        "hotbar.1": [0, 0, 1, 0],
    }
    dataset = convert(out, actions, Recipe(actions={"rules": rules}))
    assert names_of(dataset) == ["slow", "busy", "busy"]
    assert inspect(out)["unlabelled"] == {"steps": 1, "reward": 0, "episode_ends": 1}


@pytest.mark.parametrize(
    ("actions", "message"),
    [
        ({"rules": [{"name": "a", "when": {"forwrd": 1}}]}, "did you mean 'forward'"),
        ({"rules": [{"name": "a", "when": {"camera": 1}}]}, "test pitch or yaw"),
        ({"rules": [{"name": "a", "when": {"craft": "plank"}}]}, "did you mean 'planks'"),
        ({"rules": [{"name": "a", "when": {"jump": "yes"}}]}, "is a number"),
        ({"rules": [{"name": "a", "play": {"camera": 3}}]}, r"shape \(2,\)"),
        ({"rules": [{"name": "a", "play": {"jump": 2}}]}, "a button is 0 or 1"),
        ({"aggregate": {"jmp": "any"}}, "did you mean 'jump'"),
        ({"aggregate": {"craft": "mean"}}, "choose from first"),
        ({"kind": "kmeans"}, 'field "vector"'),
        ({"kind": "ids"}, "one integer per tick"),
    ],
)
def test_a_recipe_that_does_not_fit_the_data(out, actions, message):
    with pytest.raises(UsageError, match=message):
        convert(out, play(5) | {"craft": ["none"] * 5}, Recipe(actions=actions))


def intro_baseline(tick):
    pitch, yaw = tick["camera"]
    table = [
        (pitch < -5, 3),
        (pitch > 5, 4),
        (yaw > 5, 5),
        (yaw < -5, 6),
        (tick["forward"] and tick["jump"], 2),
        (tick["forward"], 1),
        (tick["attack"], 0),
    ]
    return next((action for matches, action in table if matches), -1)


def test_intro_bc_labels_as_the_baseline_does(out):
    actions = play(3000)
    actions["camera"][::3] = np.random.default_rng(1).choice([-5.5, -5, 0, 5, 5.5], (1000, 2))
    batch = convert(out, actions, "intro-bc")[:]
    expected = [intro_baseline({k: v[t] for k, v in actions.items()}) for t in range(3000)]
    labelled = {t: action for t, action in enumerate(expected) if action >= 0}
    assert dict(zip(batch.step.tolist(), batch.action.tolist(), strict=True)) == labelled
    assert set(expected) == set(range(-1, 7))


def test_mu_law_bins():
    edges = np.array([0.2710, 1.0531, 2.3166, 4.3577, 7.6547])
    assert vpt.camera_bins(edges - 1e-3).tolist() == [5, 6, 7, 8, 9]
    assert vpt.camera_bins(-edges - 1e-3).tolist() == [4, 3, 2, 1, 0]
    assert vpt.camera_bins(np.arange(11)).tolist() == [5, 6, 7, 8, 8, 9, 9, 9, 10, 10, 10]
    centres = [vpt.camera_degrees(number)[1] for number in range(5, 11)]
    assert centres == pytest.approx([0, 0.6154, 1.6095, 3.2154, 5.8095, 10], abs=1e-4)


def test_vpt_heads(out):
    steps = [
        ([], [0, 0.2], 0, 60),
        ([], [-500, 3], 1, 8),
        (["jump", "attack"], [0, 0], 2 + 4, 60),
        (["drop", "use"], [0, 0], 8 + 16, 60),
        (["sprint", "sneak"], [0, 0], 2 * 32, 60),
        (["right", "forward"], [0, 0], 2 * 96 + 288, 60),
        (["left", "right", "back", "forward", "ESC"], [0, 0], 0, 60),
        (["hotbar.2", "hotbar.9"], [0, 0], 9 * 864, 60),
        (["inventory", "attack"], [9, 9], 8640, 60),
    ]
    pressed, cameras, ids, camera_classes = map(list, zip(*steps, strict=True))
    buttons = {name: [name in step for step in pressed] for name in set().union(*pressed)}
    dataset = convert(out, buttons | {"camera": cameras}, Recipe(actions={"kind": "vpt"}))
    assert len(dataset.action_names) == 8641
    assert dataset[:].action.tolist() == ids
    assert dataset[:].controls["camera_class"].tolist() == camera_classes


def test_the_vpt_preset_leaves_out_null_actions(out):
    actions = {"jump": [0, 1, 0], "camera": [[0, 0.1], [0, 0], [0, 1]]}
    assert convert(out, actions, "vpt")[:].step.tolist() == [1, 2]


@pytest.mark.parametrize("actions", [{"action": [1, 1, 1, 0]}, np.array([[1], [1], [1], [0]])])
def test_ids_that_are_all_0_or_1_stay_as_they_are(out, actions):
    assert convert(out, actions)[:].action.tolist() == [1, 1, 1, 0]


def test_rules_that_cannot_do_what_they_say_get_a_warning(out, caplog):
    rules = [
        {"name": "left", "when": {"yaw": "< -5"}},
        {"name": "right", "when": {"yaw": "> 5"}, "play": {"yaw": 10}},
        {"name": "still", "when": {"yaw": ["> -5", "< 5"], "jump": 1}},
        {"name": "dash", "when": {"forward": 1, "sprint": 1}},
        {"name": "go", "when": {"forward": 1}},
        {"name": "hop", "when": {"forward": 1, "jump": 1}},
    ]
    demoprep.convert(numbered(0, play(60)), out, Recipe(actions={"rules": rules}))
    unplayed, hidden = caplog.messages
    assert "'left' tests yaw, but" in unplayed
    assert "'hop' never matches, because 'go'" in hidden


@pytest.mark.parametrize("preset", ["intro-bc", "dqfd"])
def test_the_presets_rules_get_none(out, caplog, preset):
    demoprep.convert(numbered(0, play(60)), out, preset)
    assert not caplog.text
