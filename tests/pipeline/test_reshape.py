"""A dataset as a source gives what its recordings would, without decoding."""

import shutil
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import oracle
import pytest
from helpers import assert_same_dataset, cli, flip_bit, hashes, id_episodes, write_minerl
from hypothesis import given, settings
from hypothesis import strategies as st
from minerl_generations import obtain_arrays

import demoprep
from demoprep import DatasetError, Recipe, Trajectory, UsageError

AGAIN = ["--refit", "--shard-size", "1GB"]
convert = partial(demoprep.convert, shard_size="1GB")  # One shard is quicker to write than several.


# Each example is three conversions.
@settings(max_examples=settings.default.max_examples // 4)
@given(oracle.trajectories(), oracle.recipes(), st.sampled_from(["none", "gzip"]))
def test_any_recipe_from_a_full_dataset(trajectories, keys, compression):
    with tempfile.TemporaryDirectory() as folder:
        full = convert(trajectories, Path(folder, "full"), compression=compression)
        direct = convert(trajectories, Path(folder, "direct"), Recipe(**keys))
        reshaped = convert(full.path, Path(folder, "reshaped"), Recipe(**keys), refit=True)
        assert_same_dataset(reshaped, direct)
        assert reshaped.recipe == direct.recipe


@pytest.mark.parametrize(
    ("first", "then"),
    [
        ([], ["--frame-skip", 4, "--gray", "--size", "32x48", "--discover-macros", 2]),
        (["--frame-skip", 2, "--size", 16], ["--frame-skip", 6, "--gray"]),
        (["--recipe", "dqfd"], ["--macro", "m=turn_left,turn_right", "--macro-bonus", 0.5]),
        (["--cut-ticks", 10, "--frame-stack", 2], ["--min-return", 10000]),
        (["--frame-skip", 2], ["--cut-ticks", 8]),
        ([], ["--include", "*Treechop*"]),
    ],
)
def test_settings_not_given_come_from_the_dataset(source, tmp_path, monkeypatch, first, then):
    write_minerl(source / "MineRLObtainDiamond-v0/v3_run-1", 40, arrays=obtain_arrays(4, 40))
    first = [*first, "--shard-size", "1GB"]
    assert cli("convert", source, tmp_path / "first", *first).status == 0
    assert cli("convert", source, tmp_path / "direct", *first, *then).status == 0
    shutil.rmtree(source)
    monkeypatch.delattr("av.open")
    assert cli("convert", tmp_path / "first", tmp_path / "then", *then, *AGAIN).status == 0
    reshaped, direct = (demoprep.open(tmp_path / name) for name in ("then", "direct"))
    assert_same_dataset(reshaped, direct)
    assert reshaped.recipe == direct.recipe


def test_a_default_that_is_given_counts_as_given(source, tmp_path, out):
    convert(source, out, Recipe(frame_stack=2, gamma=0.5))
    recipe = convert(out, tmp_path / "new", Recipe(frame_stack=4)).recipe
    assert (recipe.frame_stack, recipe.gamma) == (4, 0.5)


def test_a_fitted_part_is_fitted_again_only_when_its_inputs_change(source, tmp_path, out):
    write_minerl(source / "long", 400, 3)
    first = convert(source, out, Recipe(macros={"discover": 1}, actions={"count": 4}))
    # A new fit of so few ticks would have other actions, and other macros.
    few = {"cut_ticks": 1}
    second = convert(out, tmp_path / "a", Recipe(macros={"mode": "segment"}, episodes=few))
    assert second.action_names == first.action_names
    third = convert(out, tmp_path / "b", Recipe(macros={"discover": 0}, episodes=few))
    assert third.action_names == first.action_names[:-1]
    assert len(convert(out, tmp_path / "c", Recipe(macros={"discover": 3})).macros) == 3


@pytest.mark.parametrize(
    ("first", "then", "reason"),
    [
        ({"frame_skip": 2}, {"frame_skip": 3}, "no multiple of its frame skip 2"),
        ({"frame_skip": 4}, {"episodes": {"cut_ticks": 6}}, "tick 6 is inside a step"),
        ({"episodes": {"cut_ticks": 6}}, {"episodes": {"cut_ticks": "none"}}, "was cut at tick 6"),
        ({"images": {"size": [32, 32]}}, {"images": {"size": [16, 16]}}, "already resized"),
        ({"images": {"size": [32, 32]}}, {"images": {"size": "none"}}, "already resized"),
        ({"images": {"gray": True}}, {"images": {"size": [16, 16]}}, "already gray"),
        ({"images": {"gray": True}}, {"images": {"gray": False}}, "colour cannot be had"),
    ],
)
def test_what_the_frames_cannot_give_is_refused(tmp_path, out, first, then, reason):
    convert(
        Trajectory("run", [0] * 9, [0] * 9, np.zeros((10, 64, 64, 3), np.uint8)),
        out,
        Recipe(**first),
    )
    with pytest.raises(UsageError, match=f"{reason}.*convert the recordings"):
        convert(out, tmp_path / "new", Recipe(**then))
    assert not (tmp_path / "new").exists()


def test_a_dataset_is_its_own_output_only_with_overwrite(source, tmp_path, out):
    before = hashes(convert(source, out).path)
    assert cli("convert", out, out, "--frame-stack", 2).status == 2
    assert hashes(out) == before
    flags = ["--shard-size", "1GB", "--frame-stack", 2, "--exclude", "*-0"]
    assert cli("convert", out, tmp_path / "beside", *flags).status == 0
    assert cli("convert", out, out, "--overwrite", *flags).status == 0
    assert hashes(out) == hashes(tmp_path / "beside")
    assert cli("convert", source, source, "--overwrite").status == 2


def test_damage_does_not_pass_into_a_new_dataset(source, tmp_path, out):
    flip_bit(demoprep.convert(source, out).path / "shard-00002.h5", 9000)
    with pytest.raises(DatasetError, match="shard-00002.h5 is damaged"):
        convert(out, tmp_path / "new")


def test_two_datasets_become_one(source, tmp_path, out):
    runs = sorted(source.glob("*/*"))
    parts = [
        convert(runs[:2], tmp_path / "a").path,
        convert(runs[2], tmp_path / "b").path,
    ]
    merged = convert(parts, out, refit=True)
    assert_same_dataset(merged, convert(source, tmp_path / "all"))
    convert(runs[2], tmp_path / "b", Recipe(gamma=0.5), overwrite=True)
    with pytest.raises(UsageError, match="differ in gamma"):
        convert(parts, tmp_path / "mixed")


def test_an_episode_that_is_in_two_sources_counts_once(source, tmp_path, out):
    first = demoprep.convert(source, tmp_path / "a")
    second = convert(first.path, tmp_path / "b")
    assert_same_dataset(convert([first.path, second.path, source], out), first)


def test_a_merge_skips_no_episode_of_a_dataset(source, tmp_path, out):
    before = hashes(convert(source, out, "raw").path)
    for number in range(4):
        write_minerl(tmp_path / f"small/run-{number}", 9, number, size=(32, 32))
    with pytest.raises(UsageError, match="v3_run-0 of the dataset .* 64x64.*--size"):
        convert([out, tmp_path / "small"], out, overwrite=True)
    assert hashes(out) == before


def test_an_episode_counts_once_wherever_its_recording_has_moved(tmp_path, out):
    for number in range(2):
        write_minerl(tmp_path / f"monday/run-{number}", 9, number)
    first = convert(tmp_path / "monday", tmp_path / "first", "raw").path
    moved = (tmp_path / "monday").rename(tmp_path / "week")
    write_minerl(moved / "run-2", 9, 2)
    assert len(convert([first, moved], out).episodes) == 3


def test_an_episode_counts_once_under_a_name_that_a_merge_gave_it(tmp_path, out):
    alice, bob = (
        convert([run.replace(name=f"run-{n}") for n, run in enumerate(runs)], tmp_path / name).path
        for name, runs in (("alice", id_episodes([5, 6])), ("bob", id_episodes([7, 8], 1)))
    )
    both = convert([alice, bob], tmp_path / "both").path
    assert len(convert([alice, both], out).episodes) == 4
    assert len(convert(alice, both, append=True).episodes) == 4
    assert len(convert([alice, bob], alice, append=True).episodes) == 4
