"""Many rows, shards and episodes, with synthetic data."""

from pathlib import Path

import numpy as np

import demoprep
from benchmarks.measure import Bench, in_turns, rates, run_python
from benchmarks.reading import shuffled

_READ = """
import re, sys, time
started = time.perf_counter()
import demoprep
status = lambda: open("/proc/self/status").read()
private = lambda: int(re.search(r"RssAnon:\\s*(\\d+)", status())[1]) * 1.024e-3
dataset = demoprep.open(sys.argv[1])
next(dataset.batches(256, shuffle="transitions"))
print(time.perf_counter() - started, private())
for epoch in range(int(sys.argv[2])):
    for batch in dataset.batches(256, shuffle="transitions", seed=epoch):
        pass
    print(private())
"""
_COMMAND = "from demoprep.cli import main; main()"


def _synthetic(folder: Path, episodes: int, ticks: int, side: int, **options: object) -> Path:
    rng = np.random.default_rng(0)
    keys = ("attack", "back", "forward", "jump", "left", "right", "sneak", "sprint")
    actions = {key: rng.integers(2, size=ticks, dtype=np.int8) for key in keys}
    actions["camera"] = rng.normal(0, 4, (ticks, 2)).astype(np.float32)
    frames = rng.integers(256, size=(ticks + 1, side, side, 3), dtype=np.uint8)
    rewards = rng.random(ticks)
    runs = [demoprep.Trajectory(f"run-{n}", actions, rewards, frames) for n in range(episodes)]
    return demoprep.convert(runs, folder, **options).path


def rows(bench: Bench) -> None:
    large, small = (
        _synthetic(bench.scratch / str(n), n, 10_000, 2, shard_size=1) for n in (1000, 10)
    )
    opened = [run_python(_READ, large, 0)[1].split() for _ in range(3)]
    seconds, private = np.median(np.array(opened, float), axis=0)
    bench.show("10M rows, 1,000 shards: s to import, open and read a batch", seconds, most=2)
    bench.show("private MB by then", private, most=200)
    bench.show("s to inspect it", run_python(_COMMAND, "inspect", large)[0])
    for size in 32, 256:
        few, many = rates(shuffled(small, size), shuffled(large, size))
        detail = f"{1e6 / size / many:.2f} against {1e6 / size / few:.2f} µs, 2x2 frames"
        bench.show(
            f"cost of a row / at a hundredth the size, batches of {size}",
            few / many,
            detail,
            most=2,
        )
    _, _, first, *_, last = map(float, run_python(_READ, bench.dataset, 50)[1].split())
    bench.show(
        "more private MB after 50 epochs than after one", last - first, f"{last:.0f} MB", most=5
    )
    bench.show(
        "s for demoprep --help", *in_turns(5, lambda: run_python(_COMMAND, "--help")[0]), most=0.3
    )


def report(bench: Bench) -> None:
    dataset, page = _synthetic(bench.scratch / "many", 5000, 20, 64), bench.scratch / "report.html"
    bench.show(
        "s for the report of 5,000 episodes",
        run_python(_COMMAND, "inspect", dataset, "--html", page)[0],
        most=10,
    )
    bench.show("its MB", page.stat().st_size / 1e6, most=10)
    source = bench.scratch / "many-recordings"
    source.mkdir()
    for number in range(5000):
        (source / f"run-{number}").symlink_to(
            bench.videos[number % len(bench.videos)].parent.absolute()
        )
    bench.show(
        "s for the report of a source of 5,000",
        *in_turns(3, lambda: run_python(_COMMAND, "inspect", source, "--html", page)[0]),
        most=10,
    )
