"""What every group is given: the data, a scratch folder, and a way to print its rows."""

import shutil
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import demoprep
from benchmarks.processes import CommandCost, command_cost


@dataclass
class Bench:
    """One run of the benchmark.

    Attributes:
        source: A folder of MineRL recordings.
        scratch: A folder that all groups share, and that is removed after the run.
        video360: A 640x360 video, if the user gave one.
        lerobot: A LeRobot v3.0 dataset of 480x640 video, if the user gave one.
        lerobot_python: The Python of an environment that has lerobot.
        missed: The labels of the rows that have missed their targets so far.
    """

    source: Path
    scratch: Path
    video360: Path | None
    lerobot: Path | None = None
    lerobot_python: Path | None = None
    missed: list[str] = field(default_factory=list)

    @cached_property
    def dataset(self) -> Path:
        """The folder of the source's dataset, which is converted once with the default recipe."""
        return demoprep.convert(self.source, self.scratch / "dataset", jobs=2).path

    @cached_property
    def videos(self) -> list[Path]:
        return sorted(self.source.rglob("recording.mp4"))

    @property
    def output(self) -> Path:
        """The folder that the newest call of `convert` wrote."""
        return self.scratch / "out"

    def convert(self, source: Path, *flags: str) -> CommandCost:
        """Run `demoprep convert` into a new `output`, and measure the whole command."""
        shutil.rmtree(self.output, ignore_errors=True)
        return command_cost("convert", source, self.output, *flags)

    def show(
        self,
        label: str,
        value: float,
        *,
        detail: str = "",
        at_least: float | None = None,
        at_most: float | None = None,
    ) -> None:
        """Print one row. If it has a target and misses it, the run fails at its end."""
        target = ""
        is_missed = False
        if at_least is not None:
            target = f"at least {at_least:g}"
            is_missed |= value < at_least
        if at_most is not None:
            target = f"at most {at_most:g}"
            is_missed |= value > at_most
        if is_missed:
            self.missed.append(label)
            target += " MISSED"
        print(f"  {label:<58}{value:>9.2f}  {target:<14}  {detail}", flush=True)


def folder_bytes(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
