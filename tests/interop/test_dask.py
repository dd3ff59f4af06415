"""`--scheduler` against a real cluster of this test's own, on loopback."""

import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from crashes import staged_shards
from distributed import Client, LocalCluster
from helpers import COMMAND, cli, hashes, minerl_arrays, stamps, wait_for, write_minerl

import demoprep

LOOPBACK = {
    "host": "127.0.0.1",
    "protocol": "tcp",
    "dashboard_address": "127.0.0.1:0",
    "worker_dashboard_address": None,
    "scheduler_kwargs": {"dashboard": False},
}
SHARDS = 6


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(n_workers=1, threads_per_worker=1, **LOOPBACK) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """Long enough to be interrupted, with the hashes of an unbroken run."""
    folder = tmp_path_factory.mktemp("corpus")
    for number in range(SHARDS):
        write_minerl(folder / f"src/run-{number}", 1000, arrays=minerl_arrays(1000, number))
    assert cli("convert", folder / "src", folder / "out", "--size", 16).status == 0
    return folder / "src", hashes(folder / "out")


def is_in_mid_shard(out):
    return staged_shards(out) and list(out.rglob("*.progress.tmp"))


def test_a_worker_dies_in_mid_shard(cluster, corpus, out):
    source, expected = corpus
    arguments = ["convert", source, out, "--size", 16, "--scheduler", cluster.scheduler_address]

    def kill_the_worker():
        wait_for(lambda: is_in_mid_shard(out))
        os.kill(cluster.workers[0].pid, signal.SIGKILL)

    with ThreadPoolExecutor() as thread:
        killed = thread.submit(kill_the_worker)
        result = cli(*arguments)
        killed.result()
    assert result.status == 0 and "6.01k/6.01k" in result.err, result.err
    assert hashes(out) == expected
    (out / "shard-00003.h5").unlink()
    result = cli(*arguments)
    assert f"keeping {SHARDS - 1} finished shards" in result.out and hashes(out) == expected


def test_a_cluster_that_goes_away_and_then_cannot_be_reached(corpus, out, tmp_path):
    source, expected = corpus
    with LocalCluster(n_workers=1, threads_per_worker=1, processes=False, **LOOPBACK) as cluster:
        address = cluster.scheduler_address
        command = [*COMMAND, "convert", source, out, "--size", "16", "--scheduler", address]
        process = subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        )
        wait_for(lambda: is_in_mid_shard(out) or process.poll() is not None)
    # Both commands wait for the scheduler for some seconds, so they wait side by side.
    result = cli("convert", source, tmp_path / "other", "--scheduler", address)
    assert result.status == 1 and result.err.startswith(
        f"error: no Dask scheduler answers at {address}"
    )
    errors = process.communicate(timeout=120)[1]
    assert process.returncode == 1 and "same command again" in errors and "Traceback" not in errors
    assert cli("convert", source, out, "--size", 16).status == 0
    assert hashes(out) == expected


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
