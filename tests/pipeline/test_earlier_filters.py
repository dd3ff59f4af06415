"""What becomes of a dataset's filters and cuts when it is appended to, reshaped or merged."""

import pickle
import shlex
import shutil
from functools import partial

import numpy as np
import pytest
from helpers import cli, hashes, inspect, numbered, write_minerl
from released import STORED, bonus, run

import demoprep
from demoprep import Recipe, UsageError

convert = partial(demoprep.convert, shard_size="1GB")  # One shard is quicker to write than several.

OLD = [numbered(0, [0] * 9, success=True), numbered(1, [0] * 8, success=True)]
NEW = numbered(2, [0] * 30, rewards=[0] * 30)
FILTERS = [
    {"min_return": 1},
    {"top": 2},
    {"max_ticks": 10},
    {"success": True},
    {"include": ["run-00[01]"]},
]
UNSET = {"include": ["*"], "exclude": []}


def names(dataset):
    return [episode.name for episode in dataset.episodes]


def add(way, dataset, sources, out, episodes=None):
    recipe = Recipe(episodes=episodes) if episodes else None
    if way == "append":
        return convert(sources, dataset, recipe, append=True)
    return convert([dataset, *sources], out, recipe, overwrite=True)


@pytest.mark.parametrize("way", ["append", "merge"])
@pytest.mark.parametrize("episodes", FILTERS, ids=str)
def test_a_filter_drops_a_new_recording_only_if_it_is_repeated(tmp_path, out, way, episodes):
    first = convert(OLD, tmp_path / "a", Recipe(episodes=episodes)).path
    second = shutil.copytree(first, tmp_path / "b")
    before = hashes(first)
    with pytest.raises(UsageError, match=r"leave out 1 new recording \(run-002\).*again.*none"):
        add(way, first, [NEW], out)
    assert hashes(first) == before
    assert names(add(way, first, [NEW], out, episodes)) == ["run-000", "run-001"]
    unset = {key: UNSET.get(key) for key in episodes}
    assert names(add(way, second, [NEW], out, unset)) == ["run-000", "run-001", "run-002"]


@pytest.mark.parametrize(
    "flags", ["--min-return 1", "--top 3", "--exclude '*-2' --exclude '*-3'", "--include '*-[01]'"]
)
def test_both_ways_that_the_refusal_offers_work(source, tmp_path, flags):
    assert cli("convert", source, tmp_path / "a", "--append", *shlex.split(flags)).status == 0
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    old_names = names(demoprep.open(tmp_path / "a"))
    write_minerl(source / "MineRLTreechop-v0/v3_run-3", 30, 0, arrays={"reward": np.zeros(30)})
    refusal = cli("convert", source, tmp_path / "a", "--append").err
    repeated, _, lifted = refusal.partition("that, give ")[2].partition(
        " again, and otherwise give "
    )
    for name, offered, added in (("a", repeated, []), ("b", lifted, ["v3_run-3"])):
        assert (
            cli("convert", source, tmp_path / name, "--append", *shlex.split(offered)).status == 0
        )
        assert names(demoprep.open(tmp_path / name)) == old_names + added


def test_an_append_that_lifts_a_filter_changes_the_recipe_and_no_id(tmp_path, out):
    old = convert(OLD, out, Recipe(episodes={"min_return": 1}))
    pickled = pickle.dumps(old)
    grown = add("append", out, [NEW], out, {"min_return": None})
    assert grown.recipe.fitted.actions == old.recipe.fitted.actions
    assert names(convert(out, tmp_path / "again", grown.recipe)) == names(grown)
    assert pickle.loads(pickled).recipe == old.recipe


def test_a_reshape_drops_no_episode_unasked(tmp_path, out):
    convert(OLD, out, Recipe(episodes={"top": 2}))
    grown = convert(numbered(3, [0] * 20), out, append=True)
    assert len(grown.episodes) == 3
    assert names(convert(out, tmp_path / "new", Recipe(gamma=0.5))) == names(grown)


@pytest.mark.parametrize("flags", [["--exclude", "*-0"], ["--min-return", 1000]])
def test_what_was_left_out_stays_out(source, tmp_path, flags):
    first, second, merged = (tmp_path / name for name in ("first", "second", "merged"))
    cli("convert", source, first, "--recipe", "raw", *flags)
    cli("convert", first, second, "--exclude", "*-1", "--min-return", "none")
    assert (
        "2 recordings that an earlier filter left out" in cli("convert", second, source, merged).out
    )
    assert cli("convert", source, second, "--append").status == 0
    assert names(demoprep.open(merged)) == names(demoprep.open(second)) == ["v3_run-2"]


@pytest.mark.parametrize("in_files", [False, True])
def test_a_namesake_of_what_was_left_out_is_new(tmp_path, out, in_files):
    def recording(name, number, total):
        if not in_files:
            return numbered(number, [0] * 30, [total] + [0] * 29).replace(name=name)
        rewards = {"reward": np.eye(30)[0] * total}
        return write_minerl(tmp_path / f"day-{number}" / name, 30, 0, arrays=rewards)

    first = [recording("good", 0, 9), recording("run", 1, 0)]
    convert(first, out, Recipe(episodes={"min_return": 1}))
    assert names(convert(recording("run", 2, 5), out, append=True)) == ["good", "run"]


def test_datasets_with_other_filters_merge(tmp_path, out):
    first = convert([*OLD, NEW], tmp_path / "first", Recipe(episodes={"exclude": ["*2"]}))
    second = convert(numbered(3, [0] * 4), tmp_path / "second")
    merged = convert([first.path, second.path, NEW], out)
    assert names(merged) == ["run-000", "run-001", "run-003"]


@pytest.mark.parametrize(
    ("episodes", "refusal"),
    [
        ({"cut_ticks": 5}, r"--cut-ticks 5, which would cut 1 new recording \(run-002\)"),
        ({"goal_return": 3}, r"--goal-return 3.0, which would mark as truncated 1 new recording"),
    ],
)
def test_a_merge_cuts_a_recording_only_if_the_cut_is_repeated(tmp_path, out, episodes, refusal):
    first = convert(OLD, tmp_path / "first", Recipe(episodes=episodes))
    with pytest.raises(UsageError, match=refusal):
        convert([first.path, NEW], out)
    assert len(add("merge", first.path, [NEW], out, episodes).episodes) == 3
    assert names(convert(first.path, tmp_path / "alone")) == names(first)


def test_a_new_glob_must_match(source, tmp_path, out):
    first = tmp_path / "first"
    cli("convert", source, first, "--exclude", "*-0")
    assert cli("convert", first, tmp_path / "same", "--recipe", first, "-q").err == ""
    result = cli("convert", first, out, "--exclude", "*-0", "--exclude", "typo")
    assert "the glob 'typo' of --exclude matches no trajectory" in result.err
    assert not out.exists()


def test_what_a_dataset_has_left_out_does_not_return_through_another(tmp_path, out):
    whole = convert([*OLD, NEW], tmp_path / "whole").path
    clean = convert(whole, tmp_path / "clean", Recipe(episodes={"exclude": ["*0"]})).path
    cleaner = convert(clean, tmp_path / "cleaner", Recipe(episodes={"exclude": ["*1"]}))
    assert names(convert(whole, clean, append=True)) == ["run-001", "run-002"]
    for recipe in (None, Recipe(episodes={"exclude": ["*2"]})):
        with pytest.raises(UsageError, match="has run-000, which a filter left.*--exclude none"):
            convert([clean, whole], out, recipe)
    assert cli("convert", cleaner.path, whole, out, "--exclude", "none").status == 0
    assert sorted(names(demoprep.open(out))) == ["run-000", "run-001", "run-002"]
    assert inspect(out)["excluded"] == []


def test_an_exclusion_survives_a_move_and_a_text_file_that_is_saved_again(source, tmp_path, out):
    cli("convert", source, out, "--recipe", "raw", "--exclude", "*-0")
    cli("convert", out, out, "--overwrite", "--exclude", "*-1")
    moved = (source / "MineRLTreechop-v0").rename(tmp_path / "elsewhere")
    for path in moved.glob("*/metadata.json"):
        path.write_bytes(path.read_bytes() + b"\r\n")
    assert names(convert(moved, out, append=True)) == ["v3_run-2"]


def test_an_exclusion_outlives_a_namesake(out):
    poor = NEW.replace(name="run")
    convert([*OLD, poor], out, Recipe(episodes={"min_return": 1}))
    convert(numbered(3, [0] * 4).replace(name="run"), out, append=True)
    convert(numbered(4, [0] * 4), out, append=True)
    grown = convert(poor, out, append=True)
    assert names(grown) == ["run-000", "run-001", "run", "run-004"]
    assert len(convert(out, out.with_name("again"))) == len(grown)


def test_an_include_takes_back_what_it_names(source, out):
    cli("convert", source, out, "--recipe", "raw", "--include", "*-[01]", "--exclude", "*-1")
    lifted = ["--append", "--exclude", "none"]
    for include, last in (("*", "0"), ("*-[12]", "2"), ("v3_run-1", "1")):
        assert cli("convert", source, out, *lifted, "--include", include).status == 0
        assert names(demoprep.open(out))[-1] == f"v3_run-{last}"
    assert inspect(out)["excluded"] == []


def test_a_name_that_an_earlier_release_left_out_drops_no_other_recording(out):
    stored = STORED["grown"]
    stored.copy_to(out)
    namesake = run(3, extras=True).replace(name="run-04")
    assert names(convert(namesake, out, append=True, macro_reward=bonus))[-1] == "run-04"
