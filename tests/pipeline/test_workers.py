"""Workers start from any script and under any start method, and Ctrl-C stops them at any time."""

import os
import resource
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest
from helpers import hashes, id_episodes, write_minerl

import demoprep

PRELUDE = """
import multiprocessing, os, signal, sys
from concurrent.futures import ProcessPoolExecutor
import demoprep

multiprocessing.set_start_method(sys.argv[1], force=True)
signal.signal(signal.SIGINT, signal.default_int_handler)
out = sys.argv[2]
runs = [demoprep.Trajectory(name, [0, 1], [1, 2]) for name in "ab"]
recipe = demoprep.Recipe(macros={"define": {"both": [0, 1]}})

def tenfold(reward, length):
    return 10 * reward
"""
CONVERT = "demoprep.convert(runs, out, recipe, overwrite=True, {})\n"


def run_script(body, method, out, as_file=True):
    """The output is read to its end, so a worker that is left behind runs into the timeout."""
    script = out.with_name("script.py")
    script.write_text(PRELUDE + body)
    program = [script] if as_file else ["-c", PRELUDE + body]
    command = [sys.executable, *program, method, out]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def test_an_unguarded_executor_names_the_guard_and_costs_no_dataset(out):
    before = hashes(demoprep.convert(id_episodes([3]), out).path)
    result = run_script(CONVERT.format("executor=ProcessPoolExecutor(1)"), "spawn", out)
    assert '__name__ == "__main__"' in result.stderr.splitlines()[-1]
    assert "memory" not in result.stderr and "another conversion" not in result.stderr
    assert hashes(out) == before


def test_an_unguarded_script_runs_in_no_worker_and_a_later_process_does_not_overwrite(out):
    body = "print('ran')\n" + CONVERT.format("jobs=2, macro_reward=tenfold")
    body += (
        "print(os.stat(out + '/manifest.json').st_mtime_ns)\n"
        "print('converted', file=sys.stderr)\n"
        "child = multiprocessing.Process(target=int)\n"
        "child.start()\n"
        "child.join()\n"
    )
    result = run_script(body, "spawn", out)
    written_at = (out / "manifest.json").stat().st_mtime_ns
    assert (result.returncode, result.stdout) == (0, f"ran\n{written_at}\nran\n")
    assert result.stderr.startswith("converted\n") and '__name__ == "__main__"' in result.stderr
    assert sorted(demoprep.open(out)[:].reward) == [1, 1, 2, 2, 30, 30]


def test_a_later_process_of_an_unguarded_script_opens_the_dataset(out):
    body = (
        "print(len(demoprep.convert(runs, out)), len(demoprep.convert(runs, out + __name__)))\n"
        "if __name__ == '__main__':\n"
        "    multiprocessing.Process(target=int).start()\n"
    )
    result = run_script(body, "spawn", out)
    assert (result.returncode, result.stdout, result.stderr) == (0, "4 4\n4 4\n", "")


def test_without_a_file_jobs_run_a_reward_that_an_executor_cannot_import(out):
    body = CONVERT.format("jobs=2, macro_reward=tenfold")
    body += CONVERT.format("executor=ProcessPoolExecutor(1), macro_reward=tenfold")
    message = run_script(body, "forkserver", out, as_file=False).stderr.splitlines()[-1]
    assert sorted(demoprep.open(out)[:].reward) == [1, 1, 2, 2, 30, 30]
    assert "cannot import macro_reward" in message and "tenfold" in message


def test_a_reward_that_cannot_be_pickled_for_an_executor_is_explained(source, out):
    recipe = demoprep.Recipe(actions={"count": 1}, macros={"discover": 1})
    with (
        ProcessPoolExecutor(1) as executor,
        pytest.raises(demoprep.UsageError, match="cannot import macro_reward"),
    ):
        demoprep.convert(source, out, recipe, macro_reward=lambda r, n: r, executor=executor)


@pytest.mark.parametrize(("method", "worker"), [("fork", 2), ("spawn", 1)])
def test_ctrl_c_while_a_worker_starts(out, method, worker):
    body = f"""
class Interrupt:
    def __del__(self):  # where Python drops an exception, as it does in a fork's hooks
        signal.raise_signal(signal.SIGINT)

from multiprocessing.process import BaseProcess
start, started = BaseProcess.start, []

def interrupted_start(process):
    start(process)
    started.append(process)
    if len(started) == {worker}:
        Interrupt()

BaseProcess.start = interrupted_start
try:
    demoprep.convert(runs, out, jobs=2)
except KeyboardInterrupt:
    print("stopped", multiprocessing.active_children())
"""
    result = run_script(body, method, out)
    assert (result.stdout, result.stderr) == ("stopped []\n", "")
    assert not out.exists()


def test_a_program_with_threads_is_not_forked(source, out, monkeypatch):
    monkeypatch.delattr(os, "fork")
    before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
    with ThreadPoolExecutor(1) as thread:
        assert len(thread.submit(demoprep.convert, source, out, jobs=2).result()) == 60
    assert resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime > before


def test_windows_gets_no_more_workers_than_it_allows(tmp_path, out, monkeypatch):
    def refuse(pool, workers, *args, **options):
        raise NotImplementedError(workers)

    for number in range(62):
        write_minerl(tmp_path / f"src/run-{number}", 1, number=number)
    demoprep.convert(id_episodes([1]), tmp_path / "first")  # Libraries load as on this system.
    monkeypatch.setattr(ProcessPoolExecutor, "__init__", refuse)
    monkeypatch.setattr(sys, "platform", "win32")
    with pytest.raises(NotImplementedError, match="^61$"):
        demoprep.convert(tmp_path / "src", out, jobs=128)
