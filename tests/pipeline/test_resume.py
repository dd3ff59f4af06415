"""Resume and repair: damage is noticed and mended, and other work is never mixed in."""

import json
import os
import shutil
from contextlib import nullcontext

import h5py
import pytest
import xxhash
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
from demoprep.store.json_file import read_table, write_table


@pytest.mark.parametrize("is_whole", [True, False])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda run: {"recipe": Recipe(frame_stack=2)}, "another recipe"),
        (lambda run: {"compression": "gzip"}, "another compression"),
        (lambda run: shutil.rmtree(run), "changed sources"),
        (lambda run: write_minerl(run, 30, 5) and None, "changed sources"),
        (lambda run: flip_bit(run / "recording.mp4", 200), "another video for v3_run-0"),
    ],
)
def test_other_work_is_never_mixed_in(source, tmp_path, out, change, message, is_whole):
    with nullcontext() if is_whole else stopping_before_the_manifest():
        demoprep.convert(source, out).close()
    before = hashes(out)
    options = change(source / "MineRLTreechop-v0/v3_run-0") or {}
    with pytest.raises(DatasetError, match=f"{message}.*--overwrite"):
        demoprep.convert(source, out, **options)
    assert hashes(out) == before
    fresh = demoprep.convert(source, tmp_path / "fresh", **options).path
    assert hashes(demoprep.convert(source, out, overwrite=True, **options).path) == hashes(fresh)


def test_moved_sources_are_the_same_sources(source, tmp_path, out):
    before = stamps(demoprep.convert(source, out).path)
    moved = shutil.copytree(source, tmp_path / "moved", copy_function=shutil.copyfile)
    assert stamps(demoprep.convert(moved, out).path) == before


@pytest.mark.parametrize("offset", [3, 900, 50_000, -1])
def test_verify_names_a_flipped_bit_and_convert_repairs_it(source, out, offset):
    expected, before = hashes(demoprep.convert(source, out).path), stamps(out)
    flip_bit(out / "shard-00001.h5", offset)
    result = cli("verify", out)
    assert result.status == 1 and result.err.count("shard-") == 1 and "shard-00001.h5" in result.err
    assert cli("convert", source, out).status == cli("verify", out).status == 0
    assert hashes(out) == expected
    assert [name for name, stamp in stamps(out).items() if stamp != before[name]] == [
        "shard-00001.h5"
    ]


@pytest.mark.parametrize(
    "column", ["transitions/obs_index", "transitions/step", "transitions/terminated"]
)
def test_verify_checks_indices_behind_a_right_hash(source, out, column):
    demoprep.convert(source, out)
    _, manifest = read_table(out / "manifest.json")
    with h5py.File(out / "shard-00001.h5") as shard:
        offset = shard[column].id.get_offset()
    data = bytearray((out / "shard-00001.h5").read_bytes())
    data[offset] = 1
    (out / "shard-00001.h5").write_bytes(data)
    manifest["shards"][1]["xxh128"] = xxhash.xxh3_128_hexdigest(data)
    write_table(out / "manifest.json", manifest, scratch=out)
    assert f"shard-00001.h5 is inconsistent: {column}" in cli("verify", out).err


def with_an_unknown_key(out):
    _, manifest = read_table(out / "manifest.json")
    manifest["shards"][0]["md5"] = ""
    write_table(out / "manifest.json", manifest, scratch=out)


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


def test_strict_knows_the_blacklisted_recording_whatever_reason_is_stored(source, out, monkeypatch):
    write_minerl(source / "MineRLTreechop-v0/v3_tempting_capers_shapeshifter-14_0-9", 9)
    with monkeypatch.context() as patch:
        patch.setattr("demoprep.sources.minerl.recording.BLACKLISTED", "in other words")
        demoprep.convert(source, out)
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
