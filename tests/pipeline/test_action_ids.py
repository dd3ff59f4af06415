"""A conversion keeps the ids that it starts from, unless the user asks for others."""

import re
import shutil
from itertools import product

import numpy as np
import pytest
from helpers import cli, flip_bit, hashes, write_minerl

import demoprep
from demoprep import Recipe, Trajectory, UsageError
from demoprep.interop.gymnasium import RecipeEnv, SyntheticTreechop

WITHOUT_A = {"exclude": ["a"]}


def pressing(name, **steps):
    """A trajectory that presses each button alone, for so many steps."""
    pressed = [button for button, count in steps.items() for _ in range(count)]
    buttons = {"attack", "forward", "jump", *steps}
    actions = {button: [int(one == button) for one in pressed] for button in sorted(buttons)}
    return Trajectory(name, actions, np.zeros(len(pressed)))


A = pressing("a", attack=20, forward=2, jump=1)
B = pressing("b", attack=3, forward=9, jump=1)
C = pressing("c", jump=50)


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    """Its ids are attack, forward and jump. Without `a`, the first two swap."""
    return demoprep.convert([A, B], tmp_path_factory.mktemp("ids") / "base")


def names_of_rows(dataset):
    return [dataset.action_names[action] for action in dataset[:].action]


def edited_file(base, tmp_path, *, with_note=True):
    lines = base.recipe.to_toml().replace("exclude = []", 'exclude = ["a"]').splitlines()
    kept = [line for line in lines if with_note or not line.startswith("made_with")]
    (tmp_path / "edited.toml").write_text("\n".join(kept))
    return tmp_path / "edited.toml"


def arguments(way, base, tmp_path):
    """The ways to leave out `a`, starting from the fit of `base`."""
    if way == "source":
        return {"sources": base.path, "recipe": Recipe(episodes=WITHOUT_A)}
    if way == "overwrite":
        shutil.copytree(base.path, tmp_path / "out")
        return {"sources": [B], "overwrite": True}
    recipes = {
        "replace": lambda: base.recipe.replace(episodes=WITHOUT_A).replace(gamma=0.5),
        "file": lambda: edited_file(base, tmp_path),
        "first release's file": lambda: edited_file(base, tmp_path, with_note=False),
    }
    return {"sources": [A, B], "recipe": recipes[way]()}


@pytest.mark.parametrize("way", ["source", "replace", "first release's file"])
def test_a_filter_keeps_the_ids_unless_a_refit_is_asked_for(way, base, tmp_path, out, caplog):
    given = arguments(way, base, tmp_path)
    assert demoprep.convert(out=out, **given).action_names == base.action_names
    anew = demoprep.convert(out=tmp_path / "anew", refit=True, **given)
    assert list(anew.action_names) == ["forward", "attack", "jump"]
    assert not caplog.messages


def test_an_overwrite_from_recordings_counts_the_ids_that_change(base, tmp_path, out, caplog):
    dataset = demoprep.convert(out=out, **arguments("overwrite", base, tmp_path))
    assert list(dataset.action_names) == ["forward", "attack", "jump"]
    (message,) = caplog.messages
    assert re.search("2 of 3 action ids.*id 0 from 'attack' to 'forward'", message)


def test_a_file_that_has_lost_its_settings_needs_a_refit(tmp_path, out):
    first = demoprep.convert([A, B], tmp_path / "first", Recipe(frame_skip=3))
    file = edited_file(first, tmp_path, with_note=False)
    file.write_text(file.read_text().replace("frame_skip = 3", "frame_skip = 2"))
    with pytest.raises(UsageError, match="no longer tells.*--refit"):
        demoprep.convert([A, B], out, file)
    assert demoprep.convert([A, B], out, file, refit=True).recipe.frame_skip == 2


@pytest.mark.parametrize("way", ["source", "overwrite", "file"])
def test_kept_ids_label_the_rows_and_resume(way, base, tmp_path, out, caplog):
    given = arguments(way, base, tmp_path) | {"out": out, "keep_ids": True}
    with demoprep.convert(**given) as dataset:
        assert dataset[:].action.tolist() == [0] * 3 + [1] * 9 + [2]
        assert dataset.action_names == base.action_names
        dataset.recipe.save(tmp_path / "kept.toml")
        assert Recipe.load(tmp_path / "kept.toml") == dataset.recipe
    before = hashes(out)
    flip_bit(out / "shard-00000.h5", 900)
    demoprep.convert(**given | {"overwrite": False})
    assert hashes(out) == before
    assert not caplog.messages


def test_the_command_keeps_the_ids_and_the_wrapper_plays_the_kept_ids(tmp_path, out):
    source = write_minerl(tmp_path / "run", 80, size=(16, 16))
    first = demoprep.convert(
        source, tmp_path / "first", Recipe(macros={"discover": 2}, images={"size": [16, 16]})
    )
    command = ["convert", source, tmp_path / "anew", "--recipe", first.path, "--frame-skip", 2]
    assert cli(*command).err.count(f"of {len(first.action_names)} action ids") == 1
    result = cli("convert", first.path, out, "--top", 2, "--cut-ticks", 50, "-q")
    assert (result.status, result.err) == (0, "")
    env = RecipeEnv(SyntheticTreechop(), out)
    assert list(env.action_names) == list(first.action_names)


def test_merging_and_adding_keep_the_fit_unasked(base, tmp_path, caplog):
    other = demoprep.convert(C, tmp_path / "other", base.recipe)
    for name, added in (("merged", other.path), ("added", C)):
        dataset = demoprep.convert([base.path, added], tmp_path / name)
        assert dataset.action_names == base.action_names
        assert names_of_rows(dataset) == names_of_rows(base) + ["jump"] * 50
    assert not caplog.messages


def test_different_fits_merge_only_with_a_refit_or_a_chosen_one(base, tmp_path, out, caplog):
    both = [base.path, demoprep.convert(C, tmp_path / "other").path]
    for keep_ids in (False, True):
        with pytest.raises(UsageError, match="different fits.*--recipe.*--refit"):
            demoprep.convert(both, out, keep_ids=keep_ids)
    assert not out.exists()
    chosen = demoprep.convert(both, out, base.path)
    assert names_of_rows(chosen) == names_of_rows(base) + ["jump"] * 50
    assert chosen.action_names == base.action_names
    assert demoprep.convert(both, tmp_path / "anew", refit=True).action_names[0] == "jump"
    assert not caplog.messages


@pytest.mark.parametrize(
    ("settings", "cause"),
    [({"frame_skip": 2}, "another frame_skip"), ({"actions": {"count": 2}}, "actions.count")],
)
def test_a_fit_for_other_settings_is_not_kept(base, out, settings, cause):
    for recipe in (Recipe(**settings), base.recipe.replace(**settings)):
        with pytest.raises(UsageError, match=f"{cause}.*leave out --keep-ids"):
            demoprep.convert(base.path, out, recipe, keep_ids=True)
    assert not out.exists()


def test_there_must_be_ids_to_keep(out):
    with pytest.raises(UsageError, match="no ids to keep"):
        demoprep.convert(A, out, keep_ids=True)
    assert not out.exists()


def test_a_filter_moves_no_centre(tmp_path, out):
    runs = [
        Trajectory(name, {"vector": np.full((ticks, 2), value)}, np.zeros(ticks))
        for name, ticks, value in (("a", 5, 1.0), ("b", 5, 2.0), ("c", 20, 50.0))
    ]
    first = demoprep.convert(runs, tmp_path / "first", Recipe(actions={"count": 2}))
    second = demoprep.convert(first.path, out, Recipe(episodes=WITHOUT_A))
    assert second.recipe.fitted.actions == first.recipe.fitted.actions


def test_macro_ids_that_shift_are_counted_and_added_ones_are_not(base, tmp_path, out, caplog):
    chop, hop = {"chop": ["attack", "attack"]}, {"hop": ["forward", "jump"]}
    first = demoprep.convert(base.path, tmp_path / "first", Recipe(macros={"define": chop}))
    longer = Recipe(macros={"define": chop | hop})
    demoprep.convert(first.path, tmp_path / "longer", longer, keep_ids=True)
    assert not caplog.messages
    text = first.recipe.to_toml().replace("\nchop = ", '\nhop = ["forward", "jump"]\nchop = ')
    (tmp_path / "shifted.toml").write_text(text)
    with pytest.raises(UsageError, match="cannot keep the macros' ids"):
        demoprep.convert([A, B], out, tmp_path / "shifted.toml", keep_ids=True)
    demoprep.convert([A, B], out, tmp_path / "shifted.toml")
    assert re.search("1 of 4 action ids.*'chop' to 'hop'", caplog.text)


def test_a_filter_keeps_the_discovered_macros(tmp_path, out):
    runs = [
        Trajectory("a", [0, 1] * 20, np.zeros(40)),
        Trajectory("b", [2, 1] * 5, np.zeros(10)),
    ]
    settings = Recipe(macros={"discover": 1, "max_length": 2})
    first = demoprep.convert(runs, tmp_path / "first", settings)
    kept = demoprep.convert(first.path, out, Recipe(episodes=WITHOUT_A))
    assert kept.macros == first.macros == {"0>1": (0, 1)}
    anew = demoprep.convert(first.path, tmp_path / "anew", Recipe(episodes=WITHOUT_A), refit=True)
    assert anew.macros == {"2>1": (2, 1)}


def test_enum_codes_are_kept_like_ids(tmp_path, out):
    runs = [
        Trajectory(name, [0], [0], observations={"biome": [biome, biome]})
        for name, biome in (("a", "desert"), ("b", "forest"))
    ]
    first = demoprep.convert(runs, tmp_path / "first")
    assert demoprep.convert(first.path, out, Recipe(episodes=WITHOUT_A)).enums == first.enums
    apart = [demoprep.convert(run, tmp_path / run.name).path for run in runs]
    with pytest.raises(UsageError, match="1 of 2 codes of biome.*--refit"):
        demoprep.convert(apart, tmp_path / "merged")


def doing(name, **given):
    """Three ticks that attack, walk and stand, and also do what is given."""
    actions = {"attack": [1, 0, 0], "forward": [0, 1, 0], "jump": [0] * 3}
    actions |= {"craft": ["none"] * 3, "camera": np.zeros((3, 2))}
    return Trajectory(name, actions | given, [0, 0, 0])


@pytest.mark.parametrize(
    ("way", "count"),
    [("append", 2), ("merge", None), ("recipe", 2)],  # Two ids leave the table no room.
)
def test_what_the_fit_never_saw_gets_no_other_id(tmp_path, out, count, way):
    turning = doing("a", camera=[[0, 0], [0, 0], [0, 9]])
    first = demoprep.convert(turning, tmp_path / "first", Recipe(actions={"count": count}))
    first.recipe.save(tmp_path / "first.toml")
    before = hashes(first.path)

    def add(run, **options):
        if way == "append":
            return demoprep.convert(run, first.path, append=True)
        if way == "merge":
            return demoprep.convert([first.path, run], out, overwrite=True, **options)
        return demoprep.convert(run, out, tmp_path / "first.toml", overwrite=True, **options)

    for unseen, named in [
        ({"jump": [1, 1, 1]}, r"jump \(3 steps\)"),
        ({"craft": ["none", "none", "stick"]}, r"craft:stick \(1 step\)"),
        ({"camera": [[0, -9], [0, 9], [0, 9]]}, r"turn_left \(1 step\)"),
    ]:
        with pytest.raises(UsageError, match=f"never seen {named}, in b;.*--refit"):
            add(doing("b", **unseen))
    assert hashes(first.path) == before
    assert not out.exists()
    assert add(turning.replace(name="c")).action_names == first.action_names
    if way != "append":
        assert add(doing("b", **unseen), refit=True).episodes[-1].name == "b"


def test_an_idle_step_does_not_get_the_id_of_a_press(base, tmp_path, out):
    idle = A.replace(name="idle", actions={button: [0] * len(A) for button in A.actions})
    grown = shutil.copytree(base.path, tmp_path / "grown")
    for arguments, options in [
        ((idle, grown), {"append": True}),
        (([base.path, idle], out), {}),
        ((idle, out, base.recipe), {}),
    ]:
        with pytest.raises(UsageError, match=r"never seen noop \(23 steps\), in idle;.*--refit"):
            demoprep.convert(*arguments, **options)
    assert hashes(grown) == hashes(base.path)
    assert names_of_rows(demoprep.convert([base.path, idle], out, refit=True))[-1] == "noop"


def test_a_full_table_without_noop_takes_the_data_that_it_was_fitted_to(tmp_path, out):
    run = Trajectory("a", {"attack": [1, 1, 0]}, [0, 0, 0])
    first = demoprep.convert(run, tmp_path / "first", Recipe(actions={"count": 1}))
    assert hashes(demoprep.convert(run, out, first.recipe).path) == hashes(first.path)


def test_ids_with_other_names_are_other_ids(tmp_path, out):
    def named(name, names):
        recipe = Recipe(actions={"kind": "ids", "names": names})
        return demoprep.convert(Trajectory(name, [0, 1], [0, 0]), tmp_path / name, recipe).path

    first = named("first", ["left", "fire"])
    other = named("other", ["fire", "left"])
    for options, sources in product(
        [{"append": True}, {"refit": True}, {}], [[other], [first, other]]
    ):
        target, recipe = (first, None) if "append" in options else (out, first)
        with pytest.raises(UsageError, match="id 0 is '.*' in one .* and '.*' in another"):
            demoprep.convert(sources, target, recipe, **options)
    renamed = demoprep.convert(
        first, out, Recipe(actions={"kind": "ids", "names": ["west", "shoot"]})
    )
    assert names_of_rows(renamed) == ["west", "shoot"]


def test_data_that_the_fit_cannot_label(base, tmp_path, out):
    first = demoprep.convert(Trajectory("a", [0, 1], [0, 0]), tmp_path / "first")
    sources = [first.path, Trajectory("b", [3], [0])]
    with pytest.raises(UsageError, match="b has the action id 3"):
        demoprep.convert(sources, out, keep_ids=True)
    with pytest.raises(UsageError, match="cannot be combined"):
        demoprep.convert(sources[1], out, base.recipe, keep_ids=True)
    assert demoprep.convert(sources, out)[:].action.tolist() == [0, 1, 3]


def test_a_higher_id_may_not_take_that_of_a_macro(tmp_path, out):
    recipe = Recipe(macros={"define": {"pair": [0, 1]}})
    base = demoprep.convert(Trajectory("a", [0, 1], [0, 0]), tmp_path / "base", recipe)
    with pytest.raises(UsageError, match="cannot be kept, because b has the action id 2"):
        demoprep.convert([base.path, Trajectory("b", [0, 2], [0, 0])], out)
