"""No way of reading serves a damaged byte, and a block is checked only once."""

import multiprocessing
import shutil

import h5py
import numpy as np
import pytest
from by_hand import (
    BLOCK_BYTES,
    block_checksums,
    bytes_of,
    edited_manifest,
    note_hash,
    overwrite,
    read_manifest,
)
from fixed_mappings import without_fixed_mappings
from helpers import assert_same, cli, file_hash, flip_bit

import demoprep
from demoprep.replay import Replay, SequenceReplay
from demoprep.store import shard_bytes
from demoprep.store.hdf import ColumnFile

DAMAGED = r"shard-00001.h5 is damaged.*again to repair"


def noise(name, seed, ticks, side):
    rng = np.random.default_rng(seed)
    return demoprep.Trajectory(
        name,
        {"forward": rng.integers(2, size=ticks), "camera": rng.normal(0, 5, (ticks, 2))},
        rng.random(ticks),
        rng.integers(256, size=(ticks + 1, side, side, 3), dtype=np.uint8),
        {"health": rng.integers(20, size=ticks + 1), "place": rng.random((ticks + 1, 3), "f4")},
        extras={"depth": rng.random((ticks, 600), "f4"), "value": rng.random(ticks, "f4")},
    )


def convert(folder, *, ticks=(100, 100), side=32, **options):
    """Write two shards of one episode each, and return the second one's path."""
    episodes = [noise(name, seed, ticks[seed], side) for seed, name in enumerate("ab")]
    demoprep.convert(episodes, folder, shard_size=1, jobs=1, **options).close()
    return folder / "shard-00001.h5"


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return convert(tmp_path_factory.mktemp("whole") / "out").parent


@pytest.fixture
def path(whole, out):
    """The second shard of a dataset in `out`."""
    return shutil.copytree(whole, out) / "shard-00001.h5"


def flip_middle(path, column):
    places = bytes_of(path, column)
    flip_bit(path, places[len(places) // 2])


def read_all(dataset):
    return dataset[:]


def test_the_table_is_as_the_manual_says(out, path):
    expected = block_checksums(path)
    with h5py.File(path) as shard:
        assert shard.attrs["format_version"] == 3
        assert shard["checksums"][: len(expected)].tolist() == expected
    assert read_manifest(out)["shards"][1]["xxh128"] == file_hash(path)


@pytest.mark.parametrize("compression", ["none", "gzip", "h264"])
def test_the_table_comes_after_every_other_column(out, compression):
    convert(out, ticks=(1, 100), side=2, compression=compression)
    offsets = {}

    def note(name, node):
        if isinstance(node, h5py.Dataset):
            offsets[name] = node.id.get_offset() or 0

    for path in out.glob("*.h5"):
        with h5py.File(path) as shard:
            shard.visititems(note)
            assert set(block_checksums(path)) <= set(shard["checksums"][:].tolist())
        assert max(offsets, key=offsets.get) == "checksums"


@pytest.mark.parametrize(
    ("compression", "side", "is_joined"),
    [
        ("none", 2, True),
        ("none", 21, False),
        ("none", 64, True),
        ("gzip", 21, True),
        ("h264", 22, False),
    ],
)
def test_a_flip_gives_the_right_values_or_an_error(out, monkeypatch, compression, side, is_joined):
    """Small blocks put edges into every column. The rows are read in turn, in a random order."""
    monkeypatch.setattr("demoprep.store.checksums.BLOCK_BYTES", 4096)
    monkeypatch.setattr(shard_bytes, "BLOCK_BYTES", 4096)
    if not is_joined:
        without_fixed_mappings(monkeypatch)
    path = convert(out, ticks=(1, 8 if side > 50 else 30), side=side, compression=compression)

    def read():
        with demoprep.open(out, n_step=3) as dataset:
            yield from dataset.batches(12, shuffle="transitions")
            yield dataset.clips(4, stride=4)[:]
            yield dataset.events()

    expected = list(read())
    offsets = read_manifest(out)["shards"][1]["offsets"]
    size = path.stat().st_size
    own_columns = ("obs/", "chunks/", "video/")
    is_every_column = side == 2  # The other columns are the same in each case.
    starts = [at for name, at in offsets.items() if is_every_column or name.startswith(own_columns)]
    places = {*starts, *range(4095, size, size // 4096 // 6 * 4096)}
    refusals = 0
    for place in places:
        flip_bit(path, place)
        try:
            for found, right in zip(read(), expected, strict=True):
                assert_same(found, right)
        except demoprep.DatasetError as error:
            assert "shard-00001.h5 is damaged" in str(error)
            refusals += 1
        flip_bit(path, place)
    assert refusals > len(places) // 2


WAYS_TO_READ = {
    "rows": ("obs/pov", read_all),
    "shuffled": ("obs/pov", lambda dataset: list(dataset.batches(8, shuffle="transitions"))),
    "blocks": ("obs/pov", lambda dataset: list(dataset.batches(8, shuffle="blocks"))),
    "prefetched": ("obs/pov", lambda dataset: list(dataset.batches(8, prefetch=2))),
    "subset": ("obs/pov", lambda dataset: dataset.subset([1])[:]),
    "clips": ("steps/reward", lambda dataset: dataset.clips(4)[:]),
    "events": ("events/amount", lambda dataset: dataset.events()),
    "statistics": ("obs/place", lambda dataset: dataset.statistics()),
    "small extra": ("extras/value", read_all),
    "large extra": ("extras/depth", read_all),
    "replay": ("obs/pov", lambda dataset: Replay(dataset, seed=0).sample(500)),
    "sequences": ("obs/pov", lambda dataset: SequenceReplay(dataset, length=5, seed=0).sample(200)),
}


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("way", WAYS_TO_READ)
def test_every_way_of_reading_refuses_each_time(out, path, way, threads):
    column, read = WAYS_TO_READ[way]
    flip_middle(path, column)
    with demoprep.open(out, threads=threads) as dataset:
        for _ in range(2):
            with pytest.raises(demoprep.DatasetError, match=DAMAGED):
                read(dataset)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_worker_refuses(out, path, method):
    flip_middle(path, "obs/pov")
    with (
        demoprep.open(out) as dataset,
        multiprocessing.get_context(method).Pool(1) as pool,
        pytest.raises(demoprep.DatasetError, match=DAMAGED),
    ):
        pool.apply(read_all, [dataset])


def test_the_report_refuses(out, path, tmp_path):
    flip_middle(path, "steps/reward")
    result = cli("inspect", out, "--html", tmp_path / "page.html")
    assert result.status != 0
    assert "shard-00001.h5 is damaged" in result.err


def test_frames_that_are_damaged_after_their_source_was_loaded_are_refused(out, path, tmp_path):
    loaded = list(demoprep.trajectories(out))
    flip_middle(path, "obs/pov")
    with pytest.raises(demoprep.DatasetError, match=DAMAGED):
        demoprep.convert(loaded, tmp_path / "copy", jobs=1)


@pytest.mark.parametrize("zeroes_frames", [False, True])
def test_a_zeroed_table_vouches_for_nothing(out, path, zeroes_frames):
    for column in ["checksums", "obs/pov"] if zeroes_frames else ["checksums"]:
        places = bytes_of(path, column)
        overwrite(path, places.start, bytes(len(places)))
    with pytest.raises(demoprep.DatasetError, match=DAMAGED):
        demoprep.open(out)[:]


@pytest.mark.parametrize(("origin", "number"), [("shard-00000.h5", 1), ("shard-00001.h5", 2)])
def test_a_block_that_came_with_its_entry_from_elsewhere_is_refused(out, path, origin, number):
    content = (out / origin).read_bytes()
    entry = content[bytes_of(out / origin, "checksums").start + 8 * number :][:8]
    overwrite(path, BLOCK_BYTES, content[number * BLOCK_BYTES :][:BLOCK_BYTES])
    overwrite(path, bytes_of(path, "checksums").start + 8, entry)
    with pytest.raises(demoprep.DatasetError, match=DAMAGED):
        demoprep.open(out)[:]


def test_verify_finds_a_wrong_table_under_a_right_hash(out, path):
    flip_bit(path, bytes_of(path, "checksums").start)
    note_hash(path)
    assert "shard-00001.h5 is damaged: the block at byte 0 fails" in cli("verify", out).err


@pytest.mark.parametrize("is_joined", [True, False])
def test_only_blocks_that_are_read_are_hashed_and_each_once(whole, monkeypatch, is_joined):
    if not is_joined:
        without_fixed_mappings(monkeypatch)
    hashed = []
    checksum = shard_bytes.checksum

    def counting(block, number, key):
        hashed.append((key, number))
        return checksum(block, number, key)

    monkeypatch.setattr(shard_bytes, "checksum", counting)
    dataset = demoprep.open(whole)
    assert not hashed
    dataset.events()
    assert len(hashed) <= 4
    for view in dataset, dataset.subset([1]), dataset:
        list(view.batches(8, shuffle="transitions"))
    assert len(hashed) == len(set(hashed)) > 4


def test_rows_away_from_the_damage_are_served(out, path):
    with demoprep.open(out) as dataset:
        expected = dataset[:105]
    flip_middle(path, "obs/pov")
    assert_same(demoprep.open(out)[:105], expected)


def test_a_shard_without_a_table_is_read_beside_one_that_is_checked(whole, tmp_path):
    expected = demoprep.open(whole)[:]
    mixed = shutil.copytree(whole, tmp_path / "mixed")
    with edited_manifest(mixed) as manifest:
        overwrite(
            mixed / "shard-00000.h5", manifest["shards"][0]["offsets"].pop("checksums"), bytes(8)
        )
    assert_same(demoprep.open(mixed)[:], expected)
    flip_middle(mixed / "shard-00001.h5", "obs/pov")
    with pytest.raises(demoprep.DatasetError, match=DAMAGED):
        demoprep.open(mixed)[:]


def test_the_table_stays_out_of_a_gap_that_hdf5_has_left(tmp_path):
    file = ColumnFile(tmp_path / "shard.tmp")
    file.create("gap", (9000,), np.dtype(np.uint8))
    file.create("last", (90_000,), np.dtype(np.uint8))
    del file._hdf["gap"]
    file.reserve_checksums()
    file.close()
    offset = file.offsets["checksums"]
    assert offset >= file.offsets["last"] + 90_000
    assert bytes_of(file.path, "checksums").start == offset
