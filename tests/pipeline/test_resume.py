"""Resume and repair: damage is noticed and mended, and other work is never mixed in."""

import json
import os
import shutil
from contextlib import nullcontext

import pytest
from by_hand import bytes_of, edited_manifest, note_hash, overwrite
from crashes import stopping_before_the_manifest
from helpers import (
    cli,
    flip_bit,
    hashes,
    id_episodes,
    stamps,
    write_minerl,
)

import demoprep
from demoprep import DatasetError, Recipe


@pytest.mark.parametrize("is_whole", [True, False])
def test_other_work_is_never_mixed_in(source, tmp_path, out, is_whole):
    with nullcontext() if is_whole else stopping_before_the_manifest():
        demoprep.convert(source, out).close()
    before = hashes(out)

    def assert_refused(message, **options):
        with pytest.raises(DatasetError, match=f"{message}.*--overwrite"):
            demoprep.convert(source, out, **options)
        assert hashes(out) == before

    assert_refused("another recipe", recipe=Recipe(frame_stack=2))
    assert_refused("another compression", compression="gzip")
    assert_refused("another shard size", shard_size="1GB")
    run = source / "MineRLTreechop-v0/v3_run-0"
    shutil.rmtree(run)
    assert_refused("changed sources")
    write_minerl(run, 30, 0, arrays={"reward": range(1, 31)})
    assert_refused("changed sources")
    flip_bit(write_minerl(run, 30, 0) / "recording.mp4", 200)
    assert_refused("another video for v3_run-0")
    fresh = demoprep.convert(source, tmp_path / "fresh").path
    assert hashes(demoprep.convert(source, out, overwrite=True).path) == hashes(fresh)


@pytest.mark.parametrize("is_whole", [True, False])
@pytest.mark.parametrize("was_accepted", [True, False])
def test_a_guess_is_kept_only_as_the_command_would_take_it(source, out, is_whole, was_accepted):
    write_minerl(source / "MineRLTreechop-v0/v3_run-1", 9, 1, true_video_frame_count=16)
    with nullcontext() if is_whole else stopping_before_the_manifest():
        demoprep.convert(source, out, accept_unchecked=was_accepted).close()
    with pytest.raises(DatasetError, match="v3_run-1.*--overwrite"):
        demoprep.convert(source, out, accept_unchecked=not was_accepted)
    dataset = demoprep.convert(source, out, accept_unchecked=not was_accepted, overwrite=True)
    assert len(dataset.episodes) == (2 if was_accepted else 3)


def test_moved_sources_are_the_same_sources(source, tmp_path, out):
    before = stamps(demoprep.convert(source, out).path)
    moved = shutil.copytree(source, tmp_path / "moved", copy_function=shutil.copyfile)
    assert stamps(demoprep.convert(moved, out).path) == before


def test_verify_names_a_flipped_bit_and_convert_repairs_it(source, out):
    expected = hashes(demoprep.convert(source, out).path)
    for offset in (3, 900, 50_000, -1):
        before = stamps(out)
        flip_bit(out / "shard-00001.h5", offset)
        result = cli("verify", out)
        assert (result.status, result.err.count("shard-")) == (1, 1)
        assert "shard-00001.h5" in result.err
        demoprep.convert(source, out).close()
        assert hashes(out) == expected
        assert [name for name, _ in stamps(out).items() - before.items()] == ["shard-00001.h5"]


@pytest.mark.parametrize(
    "column", ["transitions/obs_index", "transitions/step", "transitions/terminated"]
)
def test_verify_checks_indices_behind_a_right_hash(out, column):
    shard = demoprep.convert(id_episodes([9]), out).path / "shard-00000.h5"
    overwrite(shard, bytes_of(shard, column).start, b"\1")
    note_hash(shard)
    assert f"shard-00000.h5 is inconsistent: {column}" in cli("verify", out).err


def with_an_unknown_key(out):
    with edited_manifest(out) as manifest:
        manifest["shards"][0]["md5"] = ""


def edit_manifest(out, **changes):
    table = json.loads((out / "manifest.json").read_text())
    (out / "manifest.json").write_text(json.dumps(table | changes))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda out: (out / "shard-00001.h5").unlink(), "shard-00001.h5 is missing"),
        (lambda out: os.truncate(out / "shard-00001.h5", 999), "shard-00001.h5 is cut short"),
        (
            lambda out: shutil.copy(out / "shard-00000.h5", out / "shard-00001.h5"),
            "another dataset",
        ),
        (lambda out: edit_manifest(out, format_version=4), "format version 4.*upgrade"),
        (lambda out: edit_manifest(out, episodes=[]), "damaged, edited"),
        (lambda out: os.truncate(out / "manifest.json", 10), "damaged, edited"),
        (with_an_unknown_key, "not laid out.*--overwrite"),
    ],
)
def test_opening_notices(out, damage, message):
    episodes = id_episodes([5, 5])
    expected = hashes(demoprep.convert(episodes, out).path)
    damage(out)
    with pytest.raises(DatasetError, match=message):
        demoprep.open(out)
    assert cli("inspect", out).status == cli("verify", out).status == 1
    assert hashes(demoprep.convert(episodes, out, overwrite=True).path) == expected


@pytest.mark.parametrize("harm", [os.unlink, lambda path: os.truncate(path, 10)])
def test_a_lost_manifest_comes_back_with_the_same_command_alone(source, out, harm):
    expected = hashes(demoprep.convert(source, out).path)
    harm(out / "manifest.json")
    assert "same `demoprep convert` command again" in cli("inspect", out).err
    assert "another conversion" in cli("convert", source, out, "--frame-stack", 2).err
    assert hashes(demoprep.convert(source, out).path) == expected


def test_a_video_that_is_downloaded_again_is_noticed(source, out):
    video = source / "MineRLTreechop-v0/v3_run-1/recording.mp4"
    whole = video.read_bytes()
    video.write_bytes(whole[:200].ljust(len(whole), b"\0"))
    assert len(demoprep.convert(source, out).skipped) == 1
    video.write_bytes(whole)
    assert "changed sources (v3_run-1)" in cli("convert", source, out).err


def test_strict_knows_the_blacklisted_recording_whatever_reason_is_stored(source, out):
    write_minerl(source / "MineRLTreechop-v0/v3_tempting_capers_shapeshifter-14_0-9", 9)
    demoprep.convert(source, out)
    with edited_manifest(out) as manifest:
        for skipped in manifest["skipped"] + manifest["plan"]["skipped"]:
            skipped["reason"] = "in other words"
    resumed = demoprep.convert(source, out, strict=True)
    assert [skipped.reason for skipped in resumed.skipped] == ["in other words"]


def test_shards_without_a_manifest_are_not_replaced_by_other_content(out):
    episodes = id_episodes([5, 5])
    demoprep.convert(episodes, out).close()
    (out / "manifest.json").unlink()
    before = hashes(out)
    darker = [run.replace(frames=run.frames * 0) for run in episodes]
    for options in ({}, {"append": True}):
        with pytest.raises(DatasetError, match="another conversion, without their manifest"):
            demoprep.convert(darker, out, **options)
        assert hashes(out) == before


@pytest.mark.parametrize("first", [{"compression": "none"}, {"refit": True}])
def test_a_rerun_keeps_only_what_an_empty_folder_would_get(source, tmp_path, out, first):
    runs = sorted(source.glob("*/*"))
    one = demoprep.convert(
        runs[0], tmp_path / "one", Recipe(actions={"count": 4}), compression="gzip"
    )
    other = demoprep.convert(runs[1:], tmp_path / "other", one.recipe, compression="gzip")
    parts = [one.path, other.path]
    before = hashes(demoprep.convert(parts, out, **first).path)
    assert hashes(demoprep.convert(parts, out, **first).path) == before
    with pytest.raises(DatasetError, match="another compression|other action ids"):
        demoprep.convert(parts, out)
    assert hashes(out) == before


def test_a_rerun_keeps_no_other_sides(out):
    first, second, third = id_episodes([5, 6, 7])
    demoprep.convert([first, second, third], out).close()
    copy = first.replace(**vars(second))
    with pytest.raises(DatasetError, match="another split"):
        demoprep.convert([first, copy, third], out)
