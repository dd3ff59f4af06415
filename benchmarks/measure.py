"""Timing and printing. Rivals take turns, so that noise on the machine hits them alike."""

import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from statistics import median

import demoprep

# The peak is read inside the process: the one that the system reports includes its parent's.
_WITH_PEAK = """
import atexit, re, sys
status = lambda: open("/proc/self/status").read()
atexit.register(lambda: print(re.search(r"VmHWM:\\s*(\\d+)", status())[1]))
from demoprep.cli import main
main()
"""


@dataclass
class Bench:
    source: Path
    scratch: Path
    video360: Path | None
    missed: list[str] = field(default_factory=list)

    @cached_property
    def dataset(self) -> Path:
        return demoprep.convert(self.source, self.scratch / "dataset", jobs=2).path

    @cached_property
    def videos(self) -> list[Path]:
        return sorted(self.source.rglob("recording.mp4"))

    def show(
        self,
        what: str,
        value: float,
        detail: str = "",
        least: float | None = None,
        most: float | None = None,
    ) -> None:
        target = "" if least is None else f"at least {least:g}"
        target = target if most is None else f"at most {most:g}"
        if (least is not None and value < least) or (most is not None and value > most):
            self.missed.append(what)
            target += " MISSED"
        print(f"  {what:<58}{value:>9.2f}  {target:<14}  {detail}", flush=True)

    def convert(self, source: Path, *flags: str) -> tuple[float, float]:
        """Seconds and peak resident megabytes of the whole command, into `scratch/out`."""
        shutil.rmtree(self.scratch / "out", ignore_errors=True)
        seconds, printed = run_python(_WITH_PEAK, "convert", source, self.scratch / "out", *flags)
        return seconds, int(printed.split()[-1]) * 1.024e-3


def run_python(script: str, *arguments: object) -> tuple[float, str]:
    started = time.perf_counter()
    command = [sys.executable, "-c", script, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        raise RuntimeError(result.stderr)
    return time.perf_counter() - started, result.stdout


def in_turns(rounds: int, *measurements: Callable[[], float]) -> list[float]:
    """The median of each."""
    results = [[measure() for measure in measurements] for _ in range(rounds)]
    return [median(column) for column in zip(*results, strict=True)]


def rates(*works: Callable[[], object], seconds: float = 0.15, rounds: int = 15) -> list[float]:
    """Calls per second of each. As in a training loop, a result lives until the next one comes."""

    def rate(work: Callable[[], object]) -> float:
        calls, started, _held = 0, time.perf_counter(), None
        while (elapsed := time.perf_counter() - started) < seconds:
            _held, calls = work(), calls + 1
        return calls / elapsed

    return in_turns(rounds, *(lambda work=work: rate(work) for work in works))


def folder_bytes(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
