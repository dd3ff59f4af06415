"""The two sides of most rows about reading: demoprep's shuffled batches, and cpprb's buffers."""

from collections.abc import Mapping
from itertools import cycle
from pathlib import Path

import cpprb
import numpy as np

import demoprep
from benchmarks.timing import Work
from demoprep.reader.recycler import Recycler

_STACKS = "cpprb, whole stacks"
_FRAMES = "cpprb, each frame once"


def shuffled_reader(path: Path, batch_size: int, **open_options: object) -> Work:
    """Return a function that gives the next shuffled batch, for ever, from a warm cache."""
    dataset = demoprep.open(path, **open_options)
    for _ in dataset.batches(256):
        pass  # reading every row once warms the cache
    return dataset.batches(batch_size, shuffle="transitions", epochs=None).__next__


def frames_alone(path: Path, batch_size: int) -> Work:
    """Return a function that copies just the frames of random rows, from RAM to reused memory."""
    dataset = demoprep.open(path)
    _batch, stack, *frame_shape = dataset[0].obs["pov"].shape
    frames = np.ones((len(dataset), *frame_shape), np.uint8)
    memory = Recycler()
    rng = np.random.default_rng(0)

    # These are the frames of a row, counted from its first. For a stack of 4:
    #     obs       0 1 2 3
    #     next_obs  1 2 3 4
    offsets = np.array([np.arange(stack), np.arange(stack) + 1])
    draws = cycle(rng.integers(len(frames), size=(1000, batch_size, 1, 1)) + offsets)

    def take() -> np.ndarray:
        out = memory.empty((batch_size, 2, stack, *frame_shape))
        # In its default mode, `take` would copy through a buffer of its own.
        return frames.take(next(draws), axis=0, out=out, mode="clip")

    return take


def cpprb_buffers(
    path: Path, buffer_class: type = cpprb.ReplayBuffer
) -> dict[str, cpprb.ReplayBuffer]:
    """Load a dataset's rows into RAM in both of cpprb's layouts, and name each buffer.

    One layout stores `obs` and `next_obs` as whole stacks. The other stores each frame once, and
    needs the stack as the last axis.
    """
    dataset = demoprep.open(path)
    _batch, stack, *frame_shape = dataset[0].obs["pov"].shape
    stack_first = {"shape": (stack, *frame_shape), "dtype": np.uint8}
    stack_last = {"shape": (*frame_shape, stack), "dtype": np.uint8}
    scalars = {"act": {}, "rew": {}, "done": {}}

    stacks = buffer_class(len(dataset), {"obs": stack_first, "next_obs": stack_first, **scalars})
    frames = buffer_class(
        len(dataset), {"obs": stack_last, **scalars}, next_of="obs", stack_compress="obs"
    )
    for episode in range(len(dataset.episodes)):
        for batch in dataset.subset([episode]).batches(1024):
            _add(stacks, batch, stack_axis=1)
            _add(frames, batch, stack_axis=-1)
        frames.on_episode_end()
    return {_STACKS: stacks, _FRAMES: frames}


def cpprb_rate(rates: Mapping[str, float]) -> float:
    """Pick the baseline from rates named as in `cpprb_buffers`: the faster of the two layouts."""
    return max(rates[_STACKS], rates[_FRAMES])


def _add(buffer: cpprb.ReplayBuffer, batch: demoprep.Batch, *, stack_axis: int) -> None:
    obs, action, reward, next_obs, done = batch.sarsd()
    buffer.add(
        obs=np.moveaxis(obs["pov"], 1, stack_axis),
        next_obs=np.moveaxis(next_obs["pov"], 1, stack_axis),
        act=action,
        rew=reward,
        done=done,
    )
