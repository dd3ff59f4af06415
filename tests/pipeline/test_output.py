"""The output folder: crashes, full disks, and what an overwrite may remove."""

import errno
import os
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from crashes import (
    Crash,
    files_of_at_most,
    finished_shards,
    staged_shards,
    stopped_copies,
    stopping_before_the_manifest,
)
from helpers import COMMAND, assert_same_dataset, cli, flip_bit, hashes, id_episodes, write_minerl

import demoprep
from demoprep import DatasetError, Recipe

FULL_DISK = OSError(errno.ENOSPC, "No space left on device")


@pytest.mark.parametrize("before", ["nothing", "another dataset", "a damaged shard", "a part"])
def test_a_stop_at_every_file_operation(tmp_path, before):
    episodes = id_episodes([5] if before == "another dataset" else [5, 3])
    options = {"overwrite": before == "another dataset", "append": before == "a part"}
    start = tmp_path / "start"
    start.mkdir()
    old = {"another dataset": id_episodes([4, 4], 1), "a part": episodes[:1]}
    if before != "nothing":
        old = demoprep.convert(old.get(before, episodes), start)
    if before == "a damaged shard":
        flip_bit(start / "shard-00001.h5", 4100)

    def command(out):
        return demoprep.convert(episodes, out, **options)

    unbroken = command(shutil.copytree(start, tmp_path / "unbroken"))
    expected = hashes(unbroken.path)
    for out in stopped_copies(
        start, command, [Crash, FULL_DISK] if before == "a part" else [Crash]
    ):
        manifest = hashes(out).get("manifest.json")
        if manifest is None:
            assert before == "nothing"
            with pytest.raises(DatasetError, match="`demoprep convert`"):
                demoprep.open(out)
        elif before != "a damaged shard":
            assert_same_dataset(out, unbroken if manifest == expected["manifest.json"] else old)
            assert cli("verify", out).status == 0
        finished = staged_shards(out)
        command(out).close()
        assert hashes(out) == expected
        assert sorted(path.name for path in out.iterdir()) == sorted(expected)
        assert finished <= finished_shards(out)


@pytest.mark.parametrize("compression", ["none", "gzip", "h264"])
def test_a_write_that_the_system_refuses(source, tmp_path, out, compression):
    source = source / "MineRLTreechop-v0/v3_run-0"
    whole = demoprep.convert(source, tmp_path / "whole", compression=compression).path
    for share in (0.1, 0.6, 0.99):
        with files_of_at_most(int(share * (whole / "shard-00000.h5").stat().st_size)):
            result = cli("convert", source, out, "--compression", compression)
        assert result.status == 1
        assert "File too large" in result.err and not list(out.rglob("*.tmp"))
    assert hashes(demoprep.convert(source, out, compression=compression).path) == hashes(whole)


def test_a_refused_write_in_a_worker_ends_the_process_quietly(source, out):
    with files_of_at_most(100_000):
        command = [*COMMAND, "convert", source, out, "--jobs", "2", "-q"]
        result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "File too large" in result.stderr and not list(out.rglob("*.tmp"))


def test_a_full_disk_says_so(out, monkeypatch):
    def full(*args):
        raise FULL_DISK

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(DatasetError, match="disk is full.*same command again"):
        demoprep.convert(id_episodes([3]), out)


def test_too_little_disk_is_reported_before_writing(source, out, monkeypatch):
    size = sum(path.stat().st_size for path in demoprep.convert(source, out).path.glob("*.h5"))
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=size - 1))
    with pytest.raises(DatasetError, match=r"need about 9\d\d\.\d kB"):
        demoprep.convert(source, out.with_name("second"))
    assert not out.with_name("second").exists()


def test_a_new_output_folder_among_the_recordings_is_none_of_them(source):
    assert not demoprep.convert(source, source / "MineRLTreechop-v0/out", strict=True).skipped


def test_overwrite_removes_only_what_demoprep_wrote(source, out):
    out.mkdir()
    (out / "notes.txt").write_text("mine")
    assert "is not empty" in cli("convert", source, out).err
    assert cli("convert", source, out, "--overwrite").status == 0
    (out / "shard-00077.h5").write_text("mine too")
    assert cli("convert", source, out, "--overwrite", "--shard-size", "1GB").status == 0
    assert sorted(hashes(out)) == ["manifest.json", "notes.txt", "shard-00000.h5", "shard-00077.h5"]


@pytest.mark.parametrize("name", ["manifest.json", "shard-00000.h5"])
def test_anothers_file_of_our_name_is_never_overwritten(source, out, name):
    out.mkdir()
    (out / name).write_text('{"name": "mine"}')
    assert cli("convert", source, out, "--overwrite").status == 1
    assert [path.read_text() for path in out.iterdir()] == ['{"name": "mine"}']


@pytest.mark.parametrize("flags", [["--macro", "m=no,such"], ["--min-return", "1e9"], ["--strict"]])
def test_a_failed_overwrite_leaves_the_old_dataset(source, out, flags):
    before = hashes(demoprep.convert(source, out).path)
    (source / "MineRLTreechop-v0/v3_run-1/rendered.npz").unlink()
    assert cli("convert", source, out, "--overwrite", *flags).status != 0
    assert hashes(out) == before


def test_a_failing_reward_function_costs_no_dataset(source, tmp_path, out):
    before, recipe = (
        hashes(demoprep.convert(source, out).path),
        Recipe(actions={"count": 1}, macros={"discover": 1}),
    )
    for folder in out, tmp_path / "new":
        with pytest.raises(demoprep.UsageError, match="failed"):
            demoprep.convert(
                source, folder, recipe, macro_reward=lambda r, n: r / 0, overwrite=True
            )
    assert hashes(out) == before
    assert len(demoprep.convert(source, tmp_path / "new", recipe, macro_reward=max)) > 60


def test_an_overwrite_whose_videos_all_fail_late_leaves_the_old_dataset(source, tmp_path, out):
    before = hashes(demoprep.convert(source, out).path)
    write_minerl(tmp_path / "new/broken", 30, true_video_frame_count=50)
    with pytest.raises(demoprep.DemoprepError, match="no usable trajectory"):
        demoprep.convert(tmp_path / "new", out, overwrite=True)
    assert hashes(out) == before
    write_minerl(tmp_path / "new/good", 9, 1)
    fresh = demoprep.convert(tmp_path / "new", tmp_path / "fresh").path
    assert hashes(demoprep.convert(tmp_path / "new", out, overwrite=True).path) == hashes(fresh)


def test_an_overwrite_needs_room_for_both_datasets(out, monkeypatch):
    source = id_episodes([5])
    before = hashes(demoprep.convert(source, out).path)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=1000))
    with pytest.raises(DatasetError, match="unless you delete it first"):
        demoprep.convert(source, out, overwrite=True)
    assert hashes(out) == before


@pytest.mark.parametrize("number", [errno.ENOLCK, errno.EINVAL, errno.ENOSYS, 524])
def test_a_file_system_without_locks(out, monkeypatch, number):
    def refuse(*args):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr("fcntl.flock", refuse)
    assert len(demoprep.convert(id_episodes([5, 3]), out)) == 8


@pytest.mark.parametrize("url", ["s3://bucket/x", "GS://bucket", Path("hdfs://host/x")])
def test_a_url_is_no_place_for_output(source, tmp_path, monkeypatch, url):
    dataset = demoprep.convert(source, tmp_path / "dataset").path
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    for command in (
        ["convert", source, url],
        ["sample", url],
        ["export", dataset, url, "--format", "minari"],
        ["inspect", dataset, "--html", url],
    ):
        result = cli(*command)
        assert (result.status, "is a URL" in result.err) == (2, True)
    assert not os.listdir()


def test_an_overwrite_whose_finished_shard_is_removed_leaves_the_old_dataset(out, monkeypatch):
    before = hashes(demoprep.convert(id_episodes([4, 4], 1), out).path)
    fsync = os.fsync

    def clean_up(descriptor):
        for shard in out.glob(".demoprep.work/*.h5"):
            shard.unlink()
        fsync(descriptor)

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", clean_up)
        with pytest.raises(DatasetError, match="removed the new shard-00000.h5.*same command"):
            demoprep.convert(id_episodes([5, 3]), out, overwrite=True)
    assert hashes(out) == before
    assert len(demoprep.convert(id_episodes([5, 3]), out, overwrite=True)) == 8


def test_without_locks_an_overtaken_run_removes_nothing(out, monkeypatch):
    monkeypatch.setattr("fcntl.flock", Mock(side_effect=OSError(errno.ENOLCK, "No locks")))
    early, late = id_episodes([5, 3])

    def overtaken():
        with stopping_before_the_manifest():
            demoprep.convert(late, out)
        yield early

    with pytest.raises(DatasetError, match="another conversion has taken"):
        demoprep.convert(overtaken(), out)
    assert "run-001" in next(out.glob(".demoprep.work/*.json")).read_text()
    assert len(staged_shards(out)) == 1
