"""Batches from the reader, against the other ways to get them."""

import itertools
import os
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import cpprb
import h5py
import numpy as np

import demoprep
from benchmarks.measure import Bench, in_turns, rates


def shuffled(path: Path, size: int, **options: object) -> Callable[[], demoprep.Batch]:
    """Warm: every row has been read once."""
    dataset = demoprep.open(path, **options)
    for _ in dataset.batches(256):
        pass
    return dataset.batches(size, shuffle="transitions", epochs=None).__next__


def rivals(path: Path, kind: type = cpprb.ReplayBuffer) -> list[cpprb.ReplayBuffer]:
    """The same rows in RAM, in cpprb's two layouts. The faster in a run is the baseline."""
    dataset, others = demoprep.open(path), {"act": {}, "rew": {}, "done": {}}
    depth, *frame = dataset[0].obs["pov"].shape[1:]
    whole, once = (
        {"shape": shape, "dtype": np.uint8} for shape in ((depth, *frame), (*frame, depth))
    )
    stacks = kind(len(dataset), {"obs": whole, "next_obs": whole} | others)
    frames = kind(len(dataset), {"obs": once} | others, next_of="obs", stack_compress="obs")
    for episode in range(len(dataset.episodes)):
        for batch in dataset.subset([episode]).batches(1024):
            obs, act, rew, next_obs, done = batch.sarsd()
            for buffer, axis in (stacks, 1), (frames, -1):
                now, then = (np.moveaxis(one["pov"], 1, axis) for one in (obs, next_obs))
                buffer.add(obs=now, next_obs=then, act=act, rew=rew, done=done)
        frames.on_episode_end()
    return [stacks, frames]


def speed(bench: Bench) -> None:
    path, buffers = bench.dataset, rivals(bench.dataset)
    for size, least in (32, 0.8), (256, 0.9):
        variants = {
            "": {},
            ", threads=2": {"threads": 2},
            ", share_frames=True": {"share_frames": True},
            ", next_obs=False": {"next_obs": False},
            ", n_step=10": {"n_step": 10},
        }
        readers = [shuffled(path, size, **options) for options in variants.values()]
        one, other, *ours = rates(*(partial(buffer.sample, size) for buffer in buffers), *readers)
        theirs = max(one, other)
        for label, rate in zip(variants, ours, strict=True):
            detail = f"{rate * size:,.0f} against {theirs * size:,.0f} rows/s"
            bench.show(
                f"shuffled {size}{label} / cpprb", rate / theirs, detail, None if label else least
            )
    batch = demoprep.open(path)[:256]
    source = np.stack([batch.obs["pov"], batch.next_obs["pov"]])
    target = np.empty_like(source)
    in_order = demoprep.open(path).batches(256, epochs=None).__next__
    copy, ours = rates(lambda: np.copyto(target, source), in_order)
    detail = f"{ours * source.nbytes / 1e9:.1f} against {copy * source.nbytes / 1e9:.1f} GB/s"
    bench.show("sequential 256 / one NumPy copy of as many bytes", ours / copy, detail, least=0.6)
    # The bound for any reader that gives the caller whole stacks of its own.
    frames = np.ones((len(demoprep.open(path)), *source.shape[3:]), np.uint8)
    out, rng = np.empty((32, 2, *source.shape[2:]), np.uint8), np.random.default_rng(0)
    offsets = np.arange(2)[:, None] + np.arange(4)
    *both, bare = rates(
        *(partial(buffer.sample, 32) for buffer in buffers),
        lambda: frames.take(rng.integers(len(frames), size=(32, 1, 1)) + offsets, 0, out, "clip"),
    )
    bench.show("the frames of 32 rows alone, one take from RAM / cpprb", bare / max(both))


def other_formats(bench: Bench) -> None:
    dataset, rng = demoprep.open(bench.dataset), np.random.default_rng(0)
    some = dataset[: min(len(dataset), 2000)]
    with h5py.File(bench.scratch / "usual.h5", "w") as file:
        for name, obs in ("obs", some.obs), ("next_obs", some.next_obs):
            file.create_dataset(
                name, data=obs["pov"], chunks=(1, *obs["pov"].shape[1:]), compression="gzip"
            )
    packed = demoprep.convert(
        bench.dataset, bench.scratch / "gzip", compression="gzip", jobs=2
    ).path
    with h5py.File(bench.scratch / "usual.h5") as file:

        def usual() -> list[np.ndarray]:
            rows = rng.integers(len(some), size=32)
            return [np.stack([column[row] for row in rows]) for column in file.values()]

        readers = (
            shuffled(bench.dataset, 32),
            shuffled(packed, 32),
            shuffled(packed, 32, threads=2),
        )
        theirs, ours, *unpacking = rates(usual, *readers)
    bench.show(
        "shuffled 32 / stacks in gzip chunks through h5py",
        ours / theirs,
        f"{theirs * 32:,.0f} rows/s",
        least=20,
    )
    for label, rate in zip(("", ", threads=2"), unpacking, strict=True):
        bench.show(
            f"shuffled 32 from gzip shards{label} / plain", rate / ours, f"{rate * 32:,.0f} rows/s"
        )
    _minari(bench)


def _minari(bench: Bench) -> None:
    import minari

    folder = bench.scratch / "minari/bench-v0"
    subprocess.run(
        [sys.executable, "-m", "demoprep", "export", bench.dataset, folder],
        check=True,
        capture_output=True,
    )
    theirs = minari.MinariDataset(folder / "data")
    ours = demoprep.open(bench.dataset, frame_stack=1, next_obs=False)
    ends = np.cumsum([0, *(episode.transitions for episode in ours.episodes)])
    by_minari, by_us = rates(
        lambda: sum(len(episode) for episode in theirs.iterate_episodes()),
        lambda: sum(len(ours[start:stop]) for start, stop in itertools.pairwise(ends)),
    )
    detail = f"{by_us * len(ours):,.0f} against {by_minari * len(ours):,.0f} steps/s"
    bench.show("whole episodes, single frames / Minari", by_us / by_minari, detail)


def cold(bench: Bench) -> None:
    """The first batches after the shards are dropped from the page cache."""
    folder = demoprep.convert(bench.dataset, bench.scratch / "cold").path
    seeds = itertools.count()

    def drop_from_cache() -> None:
        for path in folder.glob("*.h5"):
            with path.open("rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    def first_rows(size: int, **options: object) -> float:
        drop_from_cache()
        with demoprep.open(folder, **options) as dataset:
            batches, started = (
                dataset.batches(size, shuffle="transitions", seed=next(seeds)),
                time.perf_counter(),
            )
            rows = sum(map(len, itertools.islice(batches, 1024 // size)))
            return rows / (time.perf_counter() - started)

    cases = {"32": (32, {}), "256": (256, {}), "256, n_step=10": (256, {"n_step": 10})}
    results = in_turns(5, *(lambda c=case: first_rows(c[0], **c[1]) for case in cases.values()))
    for label, rate in zip(cases, results, strict=True):
        bench.show(f"cold cache, shuffled {label}: 1,000 rows/s", rate / 1000)
    # Reading fills the cache with smaller pages than writing does.
    drop_from_cache()
    for _ in demoprep.open(folder).batches(256, shuffle="transitions"):
        pass
    for size in 32, 256:
        written, read = rates(shuffled(bench.dataset, size), shuffled(folder, size))
        bench.show(f"shuffled {size}, cached by an epoch / cached by convert", read / written)


def prefetch(bench: Bench) -> None:
    """A step that sleeps for 10 ms, as a loop does while it waits for a GPU."""
    dataset = demoprep.open(bench.dataset)

    def waiting(ahead: int) -> float:
        batches = dataset.batches(256, shuffle="transitions", epochs=None, prefetch=ahead)
        waited, started = 0.0, time.perf_counter()
        for _ in range(150):
            asked = time.perf_counter()
            _batch = next(batches)
            waited += time.perf_counter() - asked
            time.sleep(0.01)
        return 100 * waited / (time.perf_counter() - started)

    without, ahead = in_turns(3, lambda: waiting(0), lambda: waiting(2))
    bench.show("% of a 10 ms loop spent waiting, batches of 256", without)
    bench.show("the same with prefetch=2", ahead, most=5)
