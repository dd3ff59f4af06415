"""python -m benchmarks MINERL_FOLDER [--only NAME...] [--video360 FILE] [--lerobot DIR]"""

import argparse
import compileall
import importlib
import os
import platform
import sys
import tempfile
from pathlib import Path

import demoprep
from benchmarks.bench import Bench
from benchmarks.groups import GROUPS


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="a MineRL folder of about 43,000 steps")
    parser.add_argument("--only", nargs="+", choices=GROUPS, default=GROUPS)
    parser.add_argument("--video360", type=Path, help="a 640x360 video, for the VPT figures")
    parser.add_argument("--lerobot", type=Path, help="a LeRobot v3.0 dataset of 480x640 video")
    parser.add_argument("--lerobot-python", type=Path, help="a Python that has lerobot 0.7.1")
    return parser.parse_args()


def main() -> int:
    """Run the chosen groups, and return the exit status: 1 if a target was missed."""
    arguments = parse_arguments()
    # All are imported first, so that a missing library shows before minutes of measuring.
    groups = {name: importlib.import_module(f"benchmarks.groups.{name}") for name in arguments.only}

    print(f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    # Installing compiles the package, so a user's command does not spend its time on that.
    compileall.compile_dir(Path(demoprep.__file__).parent, quiet=1)

    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(
            source=arguments.source,
            scratch=Path(scratch),
            video360=arguments.video360,
            lerobot=arguments.lerobot,
            lerobot_python=arguments.lerobot_python,
        )
        for name, group in groups.items():
            print(f"\n{name}")
            group.run(bench)

    if bench.missed:
        print(f"\nMissed: {'; '.join(bench.missed)}")
        return 1
    print("\nEvery target holds")
    return 0


if __name__ == "__main__":
    sys.exit(main())
