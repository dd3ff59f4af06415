import dataclasses
import pickle
import tomllib

import numpy as np
import oracle
import pytest
from helpers import assert_same_dataset, cli, play
from hypothesis import example, given
from hypothesis import strategies as st

import demoprep
from demoprep import Recipe, Trajectory, UsageError


@given(oracle.recipes())
def test_toml_and_pickle_round_trip(settings):
    recipe = Recipe(**settings)
    assert Recipe(**tomllib.loads(recipe.to_toml())) == recipe == pickle.loads(pickle.dumps(recipe))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"frame_stak": 2}, "did you mean 'frame_stack'"),
        ({"macros": {"dicover": 2}}, "did you mean 'discover'"),
        ({"gray": True}, r"belongs in \[images\]"),
        ({"reward": {"gamma": 0.5}}, "belongs above all sections"),
        ({"frame_skip": 0}, "frame_skip must be"),
        ({"frame_stack": True}, "frame_stack must be"),
        ({"frame_stack": 10**6}, "from 1 to 256"),
        ({"gamma": float("nan")}, "gamma must be"),
        ({"padding": "zero"}, "did you mean 'zeros'"),
        ({"macros": 3}, "must be a table"),
        ({"macros": {"discover": 10**6}}, "from 0 to 256"),
        ({"images": {"size": [64]}}, r"\[height, width\]"),
        ({"images": {"size": [64, 10**5]}}, "from 1 to 4,096"),
        ({"episodes": {"cut": "goal"}}, "needs a goal"),
        ({"reward": {"steps": ["clip"]}}, "needs a number"),
        ({"reward": {"steps": ["clip:-1"]}}, "from 0 to"),
        ({"reward": {"steps": ["sing"]}}, "did you mean 'sign'"),
        ({"actions": {"kind": "rules"}}, "needs rules"),
        ({"actions": {"kind": "auto", "rules": [{"name": "a"}]}}, "does nothing"),
        ({"actions": {"kind": "vpt"}, "macros": {"discover": 1}}, "takes no macros"),
        ({"actions": {"rules": [{"name": "a", "id": 0}, {"name": "b"}]}}, "only some"),
        ({"actions": {"rules": [{"name": "a", "id": 1}]}}, "has id 0"),
        ({"actions": {"rules": [{"name": "a"}, {"name": "a"}]}}, "share the name 'a'"),
        ({"actions": {"rules": [{"name": "a", "when": {"yaw": "=> 5"}}]}}, "a comparison"),
    ],
)
def test_wrong_settings(settings, message):
    with pytest.raises(UsageError, match=message):
        Recipe(**settings)


def test_the_fingerprint_follows_content_and_not_spelling():
    two = {"a": [0, 1], "b": [1, 0]}
    changes = [
        *({}, {"frame_skip": 2}, {"frame_stack": 2}, {"padding": "zeros"}, {"gamma": 0.9}),
        *({"episodes": {"top": 1}}, {"images": {"gray": True}}, {"actions": {"seed": 1}}),
        *({"macros": {"define": two}}, {"macros": {"define": dict(reversed(two.items()))}}),
        *({"reward": {"steps": ["sign", "log"]}}, {"reward": {"steps": ["log", "sign"]}}),
    ]
    assert len({Recipe(**change).fingerprint for change in changes}) == len(changes)
    assert Recipe(frame_stack=4, gamma=1, reward={"steps": "clip:1.0"}) == Recipe(
        gamma=1.0, reward={"steps": ["clip:1"]}
    )


def test_replace_changes_a_section_key_by_key():
    recipe = Recipe(episodes={"top": 2, "min_return": 1}).replace(episodes={"top": None})
    assert (recipe.episodes.top, recipe.episodes.min_return) == (None, 1)
    assert dataclasses.replace(recipe, gamma=0.5) == recipe.replace(gamma=0.5)
    assert repr(recipe) == "Recipe(episodes={'min_return': 1.0})"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1252", "utf-16"])
def test_a_recipe_as_windows_saves_it(tmp_path, encoding):
    (tmp_path / "r.toml").write_bytes("# café\r\n\r\nframe_skip =\xa03".encode(encoding))
    assert Recipe.load(tmp_path / "r.toml") == Recipe(frame_skip=3)


def test_a_saved_recipe_gives_new_data_the_same_ids(tmp_path):
    def trajectory(seed, item):
        return Trajectory("t", play(400, seed) | {"equip": [item] + ["none"] * 399}, np.zeros(400))

    first = demoprep.convert(trajectory(0, "wheat"), tmp_path / "a", Recipe(macros={"discover": 1}))
    first.recipe.save(tmp_path / "r.toml")
    loaded = Recipe.load(tmp_path / "r.toml")
    assert loaded.fingerprint == first.recipe.fingerprint
    with pytest.raises(UsageError, match="never seen equip:carrot"):
        demoprep.convert(trajectory(1, "carrot"), tmp_path / "b", loaded)
    second = demoprep.convert(trajectory(1, "wheat"), tmp_path / "b", loaded)
    fresh = demoprep.convert(trajectory(1, "wheat"), tmp_path / "c")
    assert (
        second.action_names == first.action_names
        and fresh.action_names[:64] != first.action_names[:64]
    )
    assert second.enums["equip"] == first.enums["equip"]
    assert loaded.replace(frame_stack=2).fitted == loaded.fitted
    assert loaded.replace(frame_skip=2).fitted is None
    assert loaded.replace(macros={"discover": 2}).fitted.macros == ()


def test_the_printed_recipe_makes_the_same_dataset(source, tmp_path, out):
    source /= "MineRLTreechop-v0/v3_run-1"
    cli("convert", source, out, "--frame-skip", 2, "--macro", "m=0,1", "--reward", "log", "--gray")
    (tmp_path / "r.toml").write_text(cli("recipe", out).out)
    for number, recipe in enumerate([tmp_path / "r.toml", out]):
        assert cli("convert", source, tmp_path / str(number), "--recipe", recipe).status == 0
        assert_same_dataset(out, tmp_path / str(number))


@pytest.mark.parametrize("name", ["dqfd", "intro-bc", "kmeans", "vpt"])
def test_presets_print_with_their_comments(tmp_path, name):
    (tmp_path / "r.toml").write_text(text := cli("recipe", name).out)
    assert "Follows" in text and "Differs" in text
    assert Recipe.load(tmp_path / "r.toml") == Recipe.load(name) != Recipe()


def test_a_printed_list_or_rule_takes_one_line():
    text = Recipe.load("intro-bc").replace(images={"size": [8, 9]}).to_toml()
    assert "\nsize = [8, 9]\n" in text
    assert '\nwhen = { yaw = "< -5" }\nplay = { camera = [0, -10] }\n' in text


def test_a_rule_can_be_added_to_a_printed_recipe():
    text = Recipe(actions={"rules": [{"name": "hop", "when": {"jump": 1}}]}).to_toml()
    longer = Recipe(**tomllib.loads(text + '[[actions.rules]]\nname = "other"\n'))
    assert [rule.name for rule in longer.actions.rules] == ["hop", "other"]


def test_a_printed_field_takes_one_line(out):
    recipe = demoprep.convert(Trajectory("a", {"jump": [0, 1]}, [0, 0]), out).recipe
    assert '\n[fitted.controls]\njump = { kind = "button" }\n' in recipe.to_toml()


@given(st.text(st.characters() | st.sampled_from('[]{},"\\ \n\xa0\udcff')))
@example('",\n    ]\n\n[actions.rules.play]\nx = 1\n')
def test_any_text_survives_printing(text):
    rule = {"name": f"a{text}" + " " * 99, "when": {"chat": [text, text]}, "play": {"chat": text}}
    recipe = Recipe(episodes={"exclude": [f"a{text}"]}, actions={"rules": [rule]})
    assert Recipe(**tomllib.loads(recipe.to_toml().encode().decode())) == recipe


def test_a_macro_name_that_toml_cannot_hold_is_not_saved(tmp_path):
    with pytest.raises(UsageError, match="cannot hold the name 'caf.*rename"):
        Recipe(macros={"define": {"caf\udce9": [0, 1]}}).save(tmp_path / "r.toml")
    assert not (tmp_path / "r.toml").exists()


def test_an_empty_recipe_is_the_default_with_a_warning(tmp_path, caplog):
    (tmp_path / "r.toml").touch()
    assert Recipe.load(tmp_path / "r.toml") == Recipe() and "is empty" in caplog.text
