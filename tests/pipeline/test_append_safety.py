"""`--append` beside kills, full disks, damage, other appends and open readers."""

import copy
import json
import multiprocessing
import operator
import os
import pickle
import shutil
from concurrent.futures import ProcessPoolExecutor
from types import SimpleNamespace

import pytest
from crashes import finished_shards, staged_shards, stopped_copies, stopping_before_the_manifest
from helpers import (
    assert_same,
    assert_same_dataset,
    cli,
    flip_bit,
    hashes,
    id_episodes,
    stamps,
    write_minerl,
)

import demoprep
from demoprep import DatasetError, Recipe

EPISODES = id_episodes([9, 6, 7, 8, 5])


def append(sources, out, **options):
    return demoprep.convert(sources, out, append=True, **options)


@pytest.mark.parametrize(
    ("before", "afterwards"), [(1, [3, 2, 1]), (1, [4]), (0, [0, 1, 2, 3])], ids=str
)
def test_an_interrupted_append_goes_on_with_other_sources(tmp_path, out, before, afterwards):
    if before:
        append(EPISODES[:before], out).close()
    with stopping_before_the_manifest():
        append(EPISODES[:3], out)
    finished = staged_shards(out)
    sources = [EPISODES[number] for number in afterwards]
    grown = append(sources, out)
    assert_same_dataset(grown, demoprep.convert(EPISODES[:before] + sources, tmp_path / "whole"))
    assert len(list(out.iterdir())) == len(grown.episodes) + 1
    assert len(finished & finished_shards(out)) == len({0, 1, 2} & set(afterwards))


def test_a_first_run_that_was_stopped_anywhere_takes_more_sources(tmp_path):
    (tmp_path / "start").mkdir()
    expected = demoprep.convert(EPISODES[:2], tmp_path / "whole")
    for out in stopped_copies(tmp_path / "start", lambda out: append(EPISODES[0], out)):
        finished = staged_shards(out)
        assert_same_dataset(append(EPISODES[:2], out), expected)
        assert finished <= finished_shards(out)
        assert len(list(out.iterdir())) == 3


def test_a_finished_shard_of_a_changed_recording_is_not_kept(out):
    append(EPISODES[:1], out)
    with stopping_before_the_manifest():
        append(EPISODES[1], out)
    changed = EPISODES[1].replace(frames=EPISODES[1].frames * 0)
    assert not append(changed, out).subset([1])[:].obs["pov"].any()


def test_other_commands_after_an_interrupted_append(out):
    first = hashes(demoprep.convert(EPISODES[:1], out).path)
    with stopping_before_the_manifest():
        append(EPISODES[:3], out)
    finished = staged_shards(out)
    assert len(demoprep.convert(EPISODES[:1], out).episodes) == 1
    assert len(append(EPISODES[:1], out).episodes) == 1
    assert cli("inspect", out).status == 0
    assert len(finished) == 2
    assert staged_shards(out) == finished
    demoprep.convert(EPISODES[:1], out, overwrite=True)
    assert hashes(out) == first


def test_too_little_room_is_refused_before_writing(out, monkeypatch):
    before = hashes(append(EPISODES[:1], out).path)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=1000))
    with pytest.raises(DatasetError, match="make room, or append less"):
        append(EPISODES, out)
    assert hashes(out) == before


def test_a_second_append_is_refused_while_the_first_waits_for_its_sources(out):
    append(EPISODES[:1], out)

    def sources():
        with pytest.raises(DatasetError, match="another conversion"):
            append(EPISODES[1], out)
        yield EPISODES[2]

    assert [episode.name for episode in append(sources(), out).episodes] == ["run-000", "run-002"]


def test_anothers_file_is_not_replaced(out):
    append(EPISODES[:1], out)
    (out / "shard-00001.h5").write_text("mine")
    with pytest.raises(DatasetError, match="shard-00001.h5 that demoprep did not write"):
        append(EPISODES, out)


@pytest.mark.parametrize(
    ("number", "damage"), [(0, "flipped"), (1, "flipped long ago"), (2, "lost")]
)
def test_any_shard_is_repaired_from_its_own_recordings(out, number, damage):
    for episode in EPISODES[:3]:
        append(episode, out).close()
    before = hashes(out)
    shard = out / f"shard-{number:05d}.h5"
    if damage == "lost":
        shard.unlink()
    else:
        flip_bit(shard, shard.stat().st_size - 1)
    if damage == "flipped long ago":
        os.utime(shard, (0, 0))
    assert "with --append" in cli("verify", out).err
    with pytest.raises(DatasetError, match=f"--append` with sources that hold run-00{number}"):
        append(EPISODES[number - 1 if number else 1], out)
    append(EPISODES[number], out)
    assert hashes(out) == before


def test_one_run_repairs_and_adds(source, out):
    (source / "MineRLTreechop-v0/v3_run-1/recording.mp4").write_bytes(
        (write_minerl(out.with_name("short"), 2) / "recording.mp4").read_bytes()
    )
    old = append(source, out, shard_size="1GB")
    old_rows = old[:]
    old.close()
    flip_bit(out / "shard-00000.h5", 9000)
    write_minerl(source / "MineRLTreechop-v0/v3_run-1", 9, 1)
    write_minerl(source / "MineRLTreechop-v0/v3_run-3", 9, 3)
    assert (
        "repair        shard-00000.h5" in cli("convert", source, out, "--append", "--dry-run").out
    )
    grown = append(source, out)
    assert [episode.name[-1] for episode in grown.episodes] == ["0", "2", "1", "3"]
    assert_same(grown[: len(old_rows.action)], old_rows)
    assert len(stamps(out)) == 2
    assert cli("verify", out).status == 0


def test_a_dataset_without_the_frames_repairs_nothing(source, tmp_path, out):
    append(source, out).close()
    coarse = demoprep.convert(source, tmp_path / "coarse", Recipe(frame_skip=2)).path
    (out / "shard-00000.h5").unlink()
    with pytest.raises(demoprep.UsageError, match="no multiple"):
        append(coarse, out)


def test_a_reader_keeps_its_rows_in_a_process_that_starts_later(out):
    readers = [append(EPISODES[:count], out) for count in (2, 3)]
    readers.append(readers[1].subset([1, 2]))
    batches = readers[0].batches(4, shuffle="transitions")
    next(batches)
    state = batches.state_dict()
    append(EPISODES, out)

    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
        for reader in readers:
            assert_same(pool.submit(operator.getitem, reader, slice(None)).result(), reader[:])
    for twin in (pickle.loads(pickle.dumps(readers[0])), copy.copy(readers[0])):
        resumed = pickle.loads(pickle.dumps(twin)).batches(4, shuffle="transitions")
        resumed.load_state_dict(state)
        assert len(list(resumed)) == 3


def test_an_append_after_a_restored_manifest_replaces_no_shard(out):
    append(EPISODES[0], out).close()
    older = (out / "manifest.json").read_bytes()
    second = append(EPISODES[1], out)
    newer = (out / "manifest.json").read_bytes()
    (out / "manifest.json").write_bytes(older)
    assert [episode.name for episode in append(EPISODES[2], out).episodes] == ["run-000", "run-002"]
    (out / "manifest.json").write_bytes(newer)
    assert_same_dataset(out, second)


def test_a_manifest_from_before_an_overwrite_has_no_newer_shard_replaced(out):
    append(EPISODES[0], out).close()
    older = (out / "manifest.json").read_bytes()
    demoprep.convert(EPISODES[1], out, overwrite=True).close()
    (out / "manifest.json").write_bytes(older)
    before = hashes(out)
    with pytest.raises(DatasetError, match="whole shard of another dataset"):
        append(EPISODES[0], out)
    assert hashes(out) == before


def test_a_damaged_id_is_repaired(out):
    before = hashes(append(EPISODES[0], out).path)
    (shard,) = json.loads((out / "manifest.json").read_text())["shards"]
    flip_bit(out / shard["file"], shard["offsets"]["id"] + 12)
    assert hashes(append(EPISODES[0], out).path) == before
