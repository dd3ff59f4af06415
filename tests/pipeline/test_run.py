"""A whole run: the same files from any workers, and real processes that are stopped."""

import os
import signal
import subprocess
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import psutil
import pytest
from crashes import finished_shards, staged_shards
from helpers import (
    COMMAND,
    assert_same_dataset,
    cli,
    hashes,
    wait_for,
    write_minerl,
)

import demoprep


def test_the_files_do_not_depend_on_who_wrote_them(source, tmp_path):
    expected = hashes(demoprep.convert(source, tmp_path / "one").path)
    assert sorted(expected) == ["manifest.json", *(f"shard-0000{n}.h5" for n in range(3))]
    assert hashes(demoprep.convert(source, tmp_path / "four", jobs=4).path) == expected
    for kind in ThreadPoolExecutor, ProcessPoolExecutor:
        with kind(2) as executor:
            assert (
                hashes(demoprep.convert(source, tmp_path / kind.__name__, executor=executor).path)
                == expected
            )


def test_the_python_call_starts_no_process(source, out, monkeypatch):
    monkeypatch.delattr(os, "fork")
    monkeypatch.delattr(subprocess, "Popen")
    assert len(demoprep.convert(source, out)) == 60


def start_converting(source, out, *flags):
    command = [*COMMAND, "convert", source, out, "--size", "16", *flags]
    process = subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )
    wait_for(lambda: list(out.glob(".demoprep.work/*.json")) or process.poll() is not None)
    return process


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(
    ("fault", "status", "message"),
    [("ctrl-c", 130, "interrupted"), ("kill", -9, ""), ("worker", 1, "a worker died")],
)
def test_a_real_process_is_stopped_and_resumed(corpus, out, fault, status, message):
    source, expected = corpus
    process = start_converting(source, out, "--jobs", "2")
    workers = psutil.Process(process.pid).children(recursive=True)
    assert len(workers) >= 2
    if fault == "ctrl-c":
        os.killpg(process.pid, signal.SIGINT)
    else:
        os.kill(process.pid if fault == "kill" else workers[-1].pid, signal.SIGKILL)
    errors = process.communicate(timeout=60)[1]
    assert process.returncode == status and message in errors and "Traceback" not in errors
    wait_for(lambda: all(map(is_gone, workers)))
    assert "again to finish it" in cli("inspect", out).err
    finished = staged_shards(out)
    result = cli("convert", source, out, "--size", "16", "--jobs", "3")
    assert f"keeping {len(finished)} finished shard" in result.out
    assert hashes(out) == expected and finished <= finished_shards(out)


def test_a_second_conversion_is_refused_while_the_first_runs(corpus, out):
    source, expected = corpus
    process = start_converting(source, out, "--jobs", "2")
    os.killpg(process.pid, signal.SIGSTOP)
    second = cli("convert", source, out, "--overwrite")
    os.killpg(process.pid, signal.SIGCONT)
    process.communicate(timeout=60)
    assert second.status == 1 and "another conversion is running" in second.err
    assert process.returncode == 0 and hashes(out) == expected


def test_a_source_that_changes_during_the_run(source, out, monkeypatch):
    def change(*args):
        write_minerl(source / "MineRLTreechop-v0/v3_run-1", 9, 3)

    monkeypatch.setattr("demoprep.pipeline.run.check_space", change)
    with pytest.raises(demoprep.DemoprepError, match="v3_run-1 changed during"):
        demoprep.convert(source, out)


def test_gzip_gives_the_same_batches_in_less_space(source, tmp_path):
    plain, packed = (
        demoprep.convert(source, tmp_path / c, compression=c) for c in ("none", "gzip")
    )
    assert_same_dataset(plain, packed)
    assert (packed.path / "shard-00000.h5").stat().st_size < (
        plain.path / "shard-00000.h5"
    ).stat().st_size / 2
