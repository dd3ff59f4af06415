"""A generator's trajectories wait inside OUT, and nothing of them stays."""

import errno
import os
import shutil
import traceback
import weakref

import numpy as np
import pytest
from helpers import hashes, id_episodes, numbered, stamps

import demoprep
from demoprep import DatasetError, UsageError

LENGTHS = [5, 3]


def waiting(out):
    return list(out.glob(".demoprep.waiting/*"))


def test_a_generator_gives_the_files_that_a_list_gives(tmp_path, out):
    demoprep.convert(id_episodes(LENGTHS), tmp_path / "list")
    demoprep.convert(iter(id_episodes(LENGTHS)), out, jobs=2)
    assert hashes(out) == hashes(tmp_path / "list")


def test_each_item_is_let_go_before_the_next_is_asked_for(out):
    def runs():
        for number in range(3):
            run = numbered(number, [0, 1])
            references = [weakref.ref(part) for part in (run, run.frames, run.rewards)]
            yield run
            del run
            assert [reference() for reference in references] == [None] * 3

    assert len(demoprep.convert(runs(), out)) == 6


@pytest.mark.parametrize(("wrap", "expected"), [(iter, [2, 1]), (list, [0, 0])])
def test_files_go_with_each_shard_and_a_list_needs_none(wrap, expected, out, monkeypatch):
    counts = []
    replace = os.replace

    def counting(source, target):
        if str(source).endswith(".tmp") and str(target).endswith(".h5"):
            counts.append(len(waiting(out)))
        replace(source, target)

    monkeypatch.setattr(os, "replace", counting)
    demoprep.convert(wrap(id_episodes(LENGTHS)), out)
    assert counts == expected


@pytest.mark.parametrize(
    "error", [OSError(errno.ENOSPC, "mine"), demoprep.TrajectoryError("mine"), KeyboardInterrupt()]
)
def test_the_generators_exception_arrives_as_it_is(error, tmp_path, out):
    def failing():
        yield from id_episodes([2, 2])
        raise error

    demoprep.convert(id_episodes(LENGTHS), out)
    before = hashes(out)
    for folder in (out, tmp_path / "new/deeper"):
        with pytest.raises(type(error)) as raised:
            demoprep.convert(failing(), folder, overwrite=True)
        assert raised.value is error
        assert traceback.extract_tb(raised.tb)[-1].name == "failing"
    assert hashes(out) == before
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize("wrap", [iter, list])
def test_the_next_run_removes_what_a_killed_one_left(wrap, tmp_path, out):
    def runs():
        yield numbered(9, [0])
        shutil.copytree(tmp_path / "running", out)  # A kill would leave just this.

    demoprep.convert(runs(), tmp_path / "running")
    assert waiting(out)
    demoprep.convert(wrap(id_episodes(LENGTHS)), out)
    assert not list(out.glob(".*"))


def test_resuming_goes_by_content(out):
    demoprep.convert(iter(id_episodes(LENGTHS)), out).close()
    before = hashes(out)
    (out / "shard-00001.h5").unlink()
    kept = stamps(out)
    demoprep.convert((run for run in id_episodes(LENGTHS)), out)
    assert hashes(out) == before
    assert kept.items() < stamps(out).items()

    brighter = (run.replace(frames=run.frames + np.uint8(1)) for run in id_episodes(LENGTHS))
    with pytest.raises(DatasetError, match="another video for run-000"):
        demoprep.convert(brighter, out)


def test_two_pieces_under_one_name_are_refused(out):
    run = numbered(0, [0, 1, 0])
    with pytest.raises(UsageError, match="two trajectories are named 'run-000@0-2'"):
        demoprep.convert(iter([run[:2], run[:-1]]), out)
    assert not out.exists()


@pytest.mark.parametrize("wrong", [{"jobs": 0}, {"shard_size": "big"}, {"compression": "zip"}])
def test_a_wrong_argument_is_refused_before_the_generator_runs(wrong, out):
    runs = iter(id_episodes(LENGTHS))
    with pytest.raises(UsageError):
        demoprep.convert(runs, out, **wrong)
    assert len(list(runs)) == len(LENGTHS)


def test_a_generator_may_append_pieces_of_the_dataset_itself(source, out):
    first = demoprep.convert(source, out, shard_size="1GB")[:]
    pieces = (run[2:5] for run in demoprep.trajectories(out))
    rows = demoprep.convert(pieces, out, append=True)[:]
    is_in_piece = (first.step >= 2) & (first.step < 5)
    added = slice(len(first), None)
    np.testing.assert_array_equal(rows.obs["pov"][added, -1], first.obs["pov"][is_in_piece, -1])
    assert rows.action[added].tolist() == first.action[is_in_piece].tolist()
    assert not list(out.glob(".*"))


def test_appending_untouched_trajectories_finds_them_there_already(source, out):
    demoprep.convert(source, out, shard_size="1GB")
    before = hashes(out)
    demoprep.convert(demoprep.trajectories(source), out, append=True)
    assert hashes(out) == before
