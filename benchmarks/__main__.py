"""python -m benchmarks MINERL_FOLDER [--only NAME...] [--video360 FILE]"""

import argparse
import compileall
import os
import platform
import sys
import tempfile
from pathlib import Path

import demoprep
from benchmarks import converting, reading, sampling, scale
from benchmarks.measure import Bench

PARTS = {
    "convert": converting.speed,
    "memory": converting.memory,
    "growth": converting.growth,
    "vpt": converting.vpt,
    "read": reading.speed,
    "profile": sampling.profile,
    "others": reading.other_formats,
    "cold": reading.cold,
    "prefetch": reading.prefetch,
    "replay": sampling.speed,
    "agent": sampling.agent,
    "scale": scale.rows,
    "report": scale.report,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="a MineRL folder of about 43,000 steps")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--video360", type=Path, help="a 640x360 video, for the VPT figures")
    arguments = parser.parse_args()
    print(f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    compileall.compile_dir(Path(demoprep.__file__).parent, quiet=1)  # as installing does
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(arguments.source, Path(scratch), arguments.video360)
        for name in arguments.only:
            print(f"\n{name}")
            PARTS[name](bench)
    print(f"\nMissed: {'; '.join(bench.missed)}" if bench.missed else "\nEvery target holds")
    sys.exit(bool(bench.missed))
