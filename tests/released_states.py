"""The iterators and buffers whose states f349451 saved, and what is done with them afterwards."""

import numpy as np
from released import bonus

from demoprep.replay import (
    ActionBalanced,
    MixInBuffer,
    Prioritized,
    Replay,
    RingBuffer,
    SequenceReplay,
    lanes,
)

ITERATORS = {
    "stored": lambda dataset: dataset.batches(16, epochs=2),
    "episodes": lambda dataset: dataset.batches(16, shuffle="episodes", seed=1, epochs=2),
    "transitions": lambda dataset: dataset.batches(16, shuffle="transitions", seed=1, epochs=2),
    "blocks": lambda dataset: dataset.batches(16, shuffle="blocks", seed=1, epochs=2),
    "rank": lambda dataset: dataset.batches(8, shuffle="transitions", rank=1, world_size=2),
    "split": lambda dataset: dataset.split(0.25)[0].batches(8, shuffle="transitions"),
    "clips": lambda dataset: dataset.clips(3).batches(8, shuffle=True, seed=1, epochs=2),
    "lanes": lambda dataset: lanes(dataset, 3, 4, seed=1, epochs=2),
}


def rest_of(iterator):
    """Enough of each remaining batch to tell its rows."""
    return {
        str(number): {"episode": batch.episode, "step": batch.step, "reward": batch.reward}
        for number, batch in enumerate(iterator)
    }


REPLAYS = {
    "uniform": lambda dataset: Replay(dataset, seed=1),
    "balanced": lambda dataset: Replay(dataset, sampler=ActionBalanced(), seed=1),
    "prioritized": lambda dataset: Replay(
        dataset,
        sampler=Prioritized(beta_batches=10),
        capacity=8,
        n_step=2,
        demo_fraction=0.5,
        macro_reward=bonus if dataset.recipe.reward.macro_function else None,
    ),
    "sequences": lambda dataset: SequenceReplay(
        dataset, length=3, burn_in=1, sampler=Prioritized(), capacity=8, demo_fraction=0.5
    ),
}


def _observation(step):
    frame = np.full((2, 2, 3), step, np.uint8)
    return {"pov": frame, "compass": np.float32(step / 2), "inventory.log": step}


def use_replay(name, replay, steps):
    """Play these steps if the buffer takes any, and return the batches that are drawn meanwhile."""
    batches = {}
    for step in steps:
        if name in ("prioritized", "sequences"):
            before, after = _observation(step), _observation(step + 1)
            replay.add(before, 1 + step // 3 % 2, step / 4, after, terminated=step % 7 == 6)
        batch = replay.sample(4)
        replay.update_priorities(batch.index, np.abs(batch.reward))
        batches[str(step)] = batch
    return batches


def new_stores():
    return {
        "mix-in": MixInBuffer(8, 0.5, sampler=Prioritized()),
        "mix-in-episodes": MixInBuffer(8, 0.5, unit="episodes"),
        "ring": RingBuffer(["x", "done"], 5),
    }


def use_store(store, steps):
    """Add an episode of two rows for each step, and return the batches that are drawn meanwhile."""
    batches = {}
    for step in steps:
        columns = {"x": np.array([step, step + 0.5]), "done": np.array([False, True])}
        if isinstance(store, RingBuffer):
            store.extend(columns)
            batches[str(step)] = store.sample(2)[1]
        else:
            store.add(columns)
            batches[str(step)] = store.sample()
    return batches
