"""A whole run: the same files from any workers, and real processes that are stopped."""

import os
import shutil
import signal
import subprocess
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace

import psutil
import pytest
from crashes import finished_shards, staged_shards
from helpers import COMMAND, assert_same_dataset, cli, hashes, numbered, wait_for, write_minerl

import demoprep

REWARD = """
import os, time

def wait_in_the_last_shard(total, length):
    while total == 1554.5 and os.path.exists(os.environ.get("CLOSED_GATE", "")):
        time.sleep(0.005)
    return total
"""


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


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """The arguments of a conversion into three shards, and the hashes of an unbroken run."""
    folder = tmp_path_factory.mktemp("job")
    runs = [numbered(0, [0, 0, 1, 0]), numbered(1, [1, 0, 0]), numbered(2, [0, 0], [777.25] * 2)]
    demoprep.convert(runs, folder / "source")
    (folder / "reward.py").write_text(REWARD)
    reward = f"{folder / 'reward.py'}:wait_in_the_last_shard"
    arguments = ["convert", "--macro", "m=0,0", "--macro-reward", reward, folder / "source"]
    assert cli(*arguments, folder / "out").status == 0
    return SimpleNamespace(arguments=arguments, hashes=hashes(folder / "out"))


@contextmanager
def held_up(arguments, out):
    """The command, once it has finished two shards. A closed gate holds up the third."""
    gate = out.with_name("gate")
    gate.touch()
    with subprocess.Popen(
        [*COMMAND, *arguments, out, "--jobs", "2"],
        env=os.environ | {"CLOSED_GATE": str(gate)},
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        try:
            wait_for(lambda: len(staged_shards(out)) == 2 or process.poll() is not None)
            yield process
        finally:
            gate.unlink()


@pytest.fixture
def process(job, out):
    with held_up(job.arguments, out) as process:
        yield process


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(
    ("fault", "status", "message"),
    [("ctrl-c", 130, "interrupted"), ("kill", -9, ""), ("worker", 1, "a worker died")],
)
def test_a_real_process_is_stopped_and_resumed(job, process, out, fault, status, message):
    workers = psutil.Process(process.pid).children(recursive=True)
    assert len(workers) >= 2
    if fault == "kill":
        second = cli(*job.arguments, out, "--overwrite")
        assert second.status == 1 and "another conversion is running" in second.err
    if fault == "ctrl-c":
        os.killpg(process.pid, signal.SIGINT)
    else:
        os.kill(process.pid if fault == "kill" else workers[-1].pid, signal.SIGKILL)
    errors = process.communicate(timeout=60)[1]
    assert process.returncode == status and message in errors and "Traceback" not in errors
    wait_for(lambda: all(map(is_gone, workers)))
    assert "again to finish it" in cli("inspect", out).err
    finished = staged_shards(out)
    assert "keeping 2 finished shards" in cli(*job.arguments, out).out
    assert hashes(out) == job.hashes and finished <= finished_shards(out)


def test_an_append_is_really_killed_and_resumed(job, tmp_path, out):
    *flags, source = job.arguments
    old = demoprep.convert(numbered(3, [0, 0, 1]), tmp_path / "old").path
    assert cli(*flags, old, out).status == 0
    before = hashes(out)
    arguments = [*flags, "--append", source]
    assert cli(*arguments, shutil.copytree(out, tmp_path / "unbroken")).status == 0

    with held_up(arguments, out) as process:
        process.kill()
        assert process.wait() == -signal.SIGKILL
    assert hashes(out) == before
    assert len(demoprep.open(out).episodes) == 1
    finished = staged_shards(out)
    assert "keeping 2 finished shards" in cli(*arguments, out).out
    assert hashes(out) == hashes(tmp_path / "unbroken") and finished <= finished_shards(out)


def test_a_worker_stops_once_another_run_has_taken_a_folder_without_locks(out):
    class Overtaken(ThreadPoolExecutor):
        def submit(self, call):
            (out / ".demoprep.token.lock").write_text("another run's")
            return super().submit(call)

    with Overtaken(1) as executor, pytest.raises(demoprep.DemoprepError, match="cannot see"):
        demoprep.convert(numbered(0, [0]), out, executor=executor)
    assert not hashes(out)


def test_a_source_that_changes_during_the_run(source, out, monkeypatch):
    def change(path):  # The free space is asked for between the survey and the writing.
        write_minerl(source / "MineRLTreechop-v0/v3_run-1", 9, 3)
        return SimpleNamespace(free=10**12)

    monkeypatch.setattr("shutil.disk_usage", change)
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
