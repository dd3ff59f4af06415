"""`--scheduler` against a real cluster of this test's own, on loopback."""

import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import dask
import pytest
from crashes import staged_shards
from distributed import Client, LocalCluster
from helpers import COMMAND, cli, hashes, numbered, stamps, wait_for

import demoprep

LOOPBACK = {
    "host": "127.0.0.1",
    "protocol": "tcp",
    "dashboard_address": "127.0.0.1:0",
    "worker_dashboard_address": None,
    "scheduler_kwargs": {"dashboard": False},
}
REWARD = """
import os, time

def wait_in_the_last_shard(total, length):
    while total == 1554.5 and os.path.exists({gate!r}):
        time.sleep(0.005)
    return total
"""


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(n_workers=1, threads_per_worker=1, **LOOPBACK) as cluster:
        yield cluster


@pytest.fixture
def job(tmp_path, out):
    """A conversion into three shards, which waits in the last for as long as `gate` exists."""
    runs = [numbered(0, [0, 0, 1, 0]), numbered(1, [1, 0, 0]), numbered(2, [0, 0], [777.25] * 2)]
    demoprep.convert(runs, tmp_path / "source")
    gate = tmp_path / "gate"
    (tmp_path / "reward.py").write_text(REWARD.format(gate=str(gate)))
    reward = f"{tmp_path / 'reward.py'}:wait_in_the_last_shard"
    arguments = ["convert", "--macro", "m=0,0", "--macro-reward", reward, tmp_path / "source"]
    assert cli(*arguments, tmp_path / "unbroken").status == 0
    gate.touch()
    yield SimpleNamespace(
        arguments=[*arguments, out], gate=gate, hashes=hashes(tmp_path / "unbroken")
    )
    gate.unlink(missing_ok=True)


def test_a_worker_dies_in_mid_shard(cluster, job, out):
    arguments = [*job.arguments, "--scheduler", cluster.scheduler_address]

    def kill_the_worker():
        try:
            wait_for(lambda: len(staged_shards(out)) == 2)
            os.kill(cluster.workers[0].pid, signal.SIGKILL)
        finally:
            job.gate.unlink()

    with ThreadPoolExecutor() as thread:
        killed = thread.submit(kill_the_worker)
        result = cli(*arguments)
        killed.result()
    assert result.status == 0 and "12.0/12.0" in result.err, result.err
    assert hashes(out) == job.hashes
    (out / "shard-00001.h5").unlink()
    assert "keeping 2 finished shards" in cli(*arguments).out
    assert hashes(out) == job.hashes


def test_a_cluster_that_goes_away_and_then_cannot_be_reached(job, out, source, tmp_path):
    with LocalCluster(n_workers=1, threads_per_worker=1, processes=False, **LOOPBACK) as cluster:
        address = cluster.scheduler_address
        command = [*COMMAND, *job.arguments, "--scheduler", address]
        impatient = os.environ | {"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "2s"}
        process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=impatient)
        wait_for(lambda: len(staged_shards(out)) == 2 or process.poll() is not None)
        cluster.sync(cluster.workers[0].close, executor_wait=False)
    job.gate.unlink()
    with dask.config.set({"distributed.comm.timeouts.connect": "0.1s"}):
        result = cli("convert", source, tmp_path / "other", "--scheduler", address)
    assert result.status == 1
    assert result.err.startswith(f"error: no Dask scheduler answers at {address}")
    errors = process.communicate(timeout=120)[1]
    assert process.returncode == 1 and "same command again" in errors and "Traceback" not in errors
    assert cli(*job.arguments).status == 0
    assert hashes(out) == job.hashes


def test_an_address_that_is_none(source, out):
    result = cli("convert", source, out, "--scheduler", "tcp://127.0.0.1:port")
    assert result.status == 2 and "write it like tcp://HOST:8786" in result.err


def test_a_worker_that_cannot_see_the_files(cluster, source, out, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # so /proc/self/cwd is another folder for each worker
    for paths in ("/proc/self/cwd/src", out), (source, "/proc/self/cwd/out"):
        result = cli("convert", *paths, "--scheduler", cluster.scheduler_address)
        assert result.status == 1 and "cannot see /proc/self/cwd/" in result.err
        assert not out.exists()
    with Client(cluster) as client:
        dataset = demoprep.convert(source, out, executor=client.get_executor())
    assert hashes(dataset.path) == hashes(demoprep.convert(source, tmp_path / "local").path)


def test_video_shards_are_the_same_as_on_one_machine(cluster, source, out, tmp_path):
    address = cluster.scheduler_address
    assert cli("convert", source, out, "--compression", "h264", "--scheduler", address).status == 0
    assert cli("convert", out, tmp_path / "copy", "--scheduler", address).status == 0
    local = demoprep.convert(source, tmp_path / "local", compression="h264")
    assert hashes(out) == hashes(local.path)
    assert stamps(tmp_path / "copy").keys() == stamps(out).keys()
