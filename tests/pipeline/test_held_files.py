"""Files that cannot be written, renamed or removed, as on Windows and on network disks."""

import errno
import os
import shutil
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import COMMAND, flip_bit, hashes, id_episodes

import demoprep
from demoprep import DatasetError, Recipe

EPISODES = id_episodes([5, 5])


def refuse(monkeypatch, calls, is_held):
    """These functions of `os` fail for the paths that `is_held` picks."""

    def refusing(function):
        def call(path, *args, **kwargs):
            if is_held(str(path)):
                raise PermissionError(errno.EACCES, "Sharing violation", str(path))
            return function(path, *args, **kwargs)

        return call

    for name in calls:
        monkeypatch.setattr(os, name, refusing(getattr(os, name)))


@pytest.fixture(scope="module")
def fresh(tmp_path_factory):
    return demoprep.convert(EPISODES, tmp_path_factory.mktemp("fresh")).path


@pytest.mark.parametrize("held", ["manifest.json", "shard-00000.h5", "shard-00001.h5"])
def test_an_overwrite_of_a_held_dataset_changes_nothing(fresh, out, monkeypatch, held):
    before = hashes(shutil.copytree(fresh, out))
    with monkeypatch.context() as patch:
        refuse(patch, ["unlink", "replace"], lambda path: path.endswith(held))
        with pytest.raises(DatasetError, match=f"{held} cannot be replaced.*close every"):
            demoprep.convert(EPISODES, out, Recipe(frame_stack=2), overwrite=True)
    assert hashes(out) == before


def test_a_repair_of_a_held_shard_changes_nothing(fresh, out, monkeypatch):
    expected = hashes(shutil.copytree(fresh, out))
    flip_bit(out / "shard-00001.h5", 4100)
    before = hashes(out)
    with monkeypatch.context() as patch:
        refuse(patch, ["unlink", "replace"], lambda path: path.endswith("shard-00001.h5"))
        with pytest.raises(DatasetError, match="shard-00001.h5 cannot be replaced"):
            demoprep.convert(EPISODES, out)
    assert hashes(out) == before
    assert hashes(demoprep.convert(EPISODES, out).path) == expected


def test_an_old_shard_that_cannot_be_removed_fails_nothing(fresh, tmp_path, out, monkeypatch):
    expected = hashes(demoprep.convert(EPISODES[:1], tmp_path / "fresh").path)
    shutil.copytree(fresh, out)
    with monkeypatch.context() as patch:
        refuse(patch, ["unlink"], lambda path: "shard-00001.h5" in path)
        demoprep.convert(EPISODES[:1], out, overwrite=True)
    assert expected.items() < hashes(out).items()
    assert hashes(demoprep.convert(EPISODES[:1], out, overwrite=True).path) == expected


@pytest.mark.parametrize("call", ["open", "unlink"])
def test_a_refused_progress_file_fails_nothing(fresh, out, monkeypatch, call):
    expected = hashes(fresh)
    refuse(monkeypatch, [call], lambda path: path.endswith(".progress.tmp"))
    with ThreadPoolExecutor(2) as executor:
        demoprep.convert(EPISODES, out, executor=executor, progress=True)
    assert expected.items() <= hashes(out).items()


def test_a_broken_standard_error_fails_nothing(source, out):
    (source / "MineRLTreechop-v0/v3_run-1/rendered.npz").write_text("this gives a warning")
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "wb") as broken:
        result = subprocess.run([*COMMAND, "convert", source, out, "--jobs", "2"], stderr=broken)
    assert result.returncode == 0
    assert len(demoprep.open(out).episodes) == 2


def fail_to_flush_folders(monkeypatch, number):
    fsync = os.fsync

    def files_only(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(number, os.strerror(number))
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", files_only)


@pytest.mark.parametrize("number", [errno.EINVAL, errno.ENOTSUP, errno.EBADF, errno.EACCES])
def test_a_file_system_that_does_not_flush_folders(out, monkeypatch, number):
    fail_to_flush_folders(monkeypatch, number)
    assert len(demoprep.convert(EPISODES[0], out)) == 5


def test_a_failed_flush_of_a_folder_is_reported(out, monkeypatch):
    fail_to_flush_folders(monkeypatch, errno.EIO)
    with pytest.raises(DatasetError, match=os.strerror(errno.EIO)):
        demoprep.convert(EPISODES, out)
