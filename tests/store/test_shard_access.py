"""Only the manifest's own shards open, and they are not opened more often than needed."""

import errno
import mmap
import resource
import shutil
import weakref
from pathlib import Path

import h5py
import numpy as np
import psutil
import pytest
from by_hand import read_manifest
from fixed_mappings import without_fixed_mappings
from helpers import ROOT, assert_same, assert_same_dataset, cli, flip_bit, id_episodes

import demoprep


@pytest.mark.parametrize("tick", [0, 3])
def test_a_shard_that_differs_in_one_pixel_is_foreign(tmp_path, tick):
    for name in "ours", "theirs":
        frames = np.zeros((7, 2, 2, 3), np.uint8)
        frames[tick, 0, 0, 0] = len(name)
        demoprep.convert(demoprep.Trajectory("a", [0] * 6, [0] * 6, frames), tmp_path / name)
    shutil.copy(tmp_path / "theirs/shard-00000.h5", tmp_path / "ours")
    with pytest.raises(demoprep.DatasetError, match="another dataset"):
        demoprep.open(tmp_path / "ours")


class CountedMaps:
    """Stands in for `mmap.mmap`, and refuses more than `limit` maps at a time."""

    def __init__(self, limit):
        self._map = mmap.mmap
        self._limit = limit
        self.alive = weakref.WeakSet()
        self.made = 0

    def __call__(self, *args, **kwargs):
        if len(self.alive) >= self._limit:
            raise OSError(errno.ENOMEM, "Cannot allocate memory")
        mapped = self._map(*args, **kwargs)
        self.alive.add(mapped)
        self.made += 1
        return mapped


@pytest.fixture(scope="module")
def twelve_shards(tmp_path_factory):
    out = tmp_path_factory.mktemp("twelve") / "out"
    return demoprep.convert(id_episodes([3] * 12), out, shard_size=1)


def read_shard_by_shard(joined, monkeypatch, limit=1000):
    """Read the shards twice as Windows does. Return the dataset and its maps."""
    expected = joined[:]
    maps = CountedMaps(limit)
    without_fixed_mappings(monkeypatch)
    monkeypatch.setattr(mmap, "mmap", maps)
    dataset = demoprep.open(joined.path)
    for _ in range(2):
        assert_same(dataset[:], expected)
    return dataset, maps


def test_each_shard_is_mapped_once_until_the_dataset_is_closed(twelve_shards, monkeypatch):
    dataset, maps = read_shard_by_shard(twelve_shards, monkeypatch)
    assert maps.made == 12
    dataset.close()
    assert not maps.alive


def test_most_open_files_are_left_to_the_program(twelve_shards, monkeypatch):
    limits = {resource.RLIMIT_NOFILE: 20, resource.RLIMIT_AS: resource.RLIM_INFINITY}
    monkeypatch.setattr(resource, "getrlimit", lambda kind: (limits[kind], limits[kind]))
    _dataset, maps = read_shard_by_shard(twelve_shards, monkeypatch)
    assert len(maps.alive) == 5


def test_a_refused_map_makes_the_reader_keep_fewer(twelve_shards, monkeypatch):
    _dataset, maps = read_shard_by_shard(twelve_shards, monkeypatch, limit=8)
    assert len(maps.alive) == 4


@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_a_reshape_asks_h5py_once_for_each_shard(tmp_path, out, monkeypatch, compression):
    episodes = id_episodes([3] * 3)
    first = demoprep.convert(episodes, out, shard_size="1GB", compression=compression)
    modes = []
    open_hdf = h5py.File.__init__

    def counting(file, name, mode="r", **options):
        if not isinstance(name, h5py.h5f.FileID | h5py.h5g.GroupID):  # these are open already
            modes.append(mode)
        open_hdf(file, name, mode, **options)

    monkeypatch.setattr(h5py.File, "__init__", counting)
    assert_same_dataset(demoprep.convert(out, tmp_path / "new", shard_size=1), first)
    assert modes.count("r") == 1
    assert not [file for file in psutil.Process().open_files() if str(tmp_path) in file.path]


def test_a_reshape_of_a_replaced_dataset_reads_the_new_one(tmp_path, out):
    for lengths in [3], [40]:
        first = demoprep.convert(id_episodes(lengths), out, overwrite=True)
        assert_same_dataset(demoprep.convert(out, tmp_path / "new", overwrite=True), first)


def stage(folder, shard):
    """Move a shard to where it waits for its name, and return that path."""
    staged = folder / ".demoprep.work" / f"{shard['xxh128']}.h5"
    staged.parent.mkdir(exist_ok=True)
    return (folder / shard["file"]).rename(staged)


@pytest.mark.parametrize("name", ["format-1/none", "format-1/gzip", "format-2/h264"])
def test_a_shard_is_read_where_it_waits_for_its_name(tmp_path, out, name):
    released = ROOT / "tests/data" / name
    shutil.copytree(released, out)
    for shard in read_manifest(out)["shards"]:
        stage(out, shard)
        (out / shard["file"]).write_text("the shard that is being replaced")
    assert_same_dataset(out, released)
    assert_same(demoprep.open(out).events(), demoprep.open(released).events())
    assert cli("verify", out).status == cli("inspect", out).status == 0
    assert_same_dataset(demoprep.convert(out, tmp_path / "copy", shard_size="1GB"), released)


def test_a_shard_that_gets_its_name_meanwhile_is_found(out, monkeypatch):
    expected = demoprep.convert(id_episodes([3]), out)[:]
    [shard] = read_manifest(out)["shards"]
    staged = stage(out, shard)
    open_path = Path.open

    def rename_first(path, *arguments, **options):
        if path == staged and staged.exists():
            staged.rename(out / shard["file"])
        return open_path(path, *arguments, **options)

    monkeypatch.setattr(Path, "open", rename_first)
    assert_same(demoprep.open(out)[:], expected)


def test_damage_in_a_waiting_shard_is_told_by_its_name(out):
    demoprep.convert(id_episodes([3]), out).close()
    [shard] = read_manifest(out)["shards"]
    flip_bit(stage(out, shard), shard["offsets"]["obs/pov"])
    with pytest.raises(demoprep.DatasetError, match="out.shard-00000.h5 is damaged"):
        demoprep.open(out)[:]
    assert f"{out / shard['file']} is damaged" in cli("verify", out).err
