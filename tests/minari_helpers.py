"""Writes synthetic Minari datasets with Minari itself, into the folder MINARI_DATASETS_PATH."""

import minari
import numpy as np
from gymnasium import spaces
from minari.data_collector import EpisodeBuffer

RGB = spaces.Box(0, 255, (32, 40, 3), np.uint8)
GRAY = spaces.Box(0, 255, (32, 40), np.uint8)
FLOATS = spaces.Box(-1, 1, (2,), np.float32)
IDS = spaces.Discrete(3)


def samples(space, count):
    """Return `count` values in the form that Minari's collector gives them to its storage."""
    if isinstance(space, spaces.Dict):
        return {key: samples(member, count) for key, member in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(samples(member, count) for member in space)
    return [space.sample() for _ in range(count)]


def collect(observation_space=RGB, action_space=IDS, *, name="toy-v0", count=3, ticks=3, **options):
    """Write random play with Minari, and return the episodes as Minari reads them.

    Episode n lasts `ticks` + n ticks. The even ones terminate, and the odd are truncated.
    `DataCollector` has the same writer behind it, but needs JAX.
    """
    observation_space.seed(0)
    action_space.seed(1)
    buffers = []
    for number in range(count):
        length = ticks + number
        is_last = np.arange(length) == length - 1
        buffer = EpisodeBuffer(
            observations=samples(observation_space, length + 1),
            actions=samples(action_space, length),
            rewards=list(np.arange(length) / 4),
            terminations=list(is_last & (number % 2 == 0)),
            truncations=list(is_last & (number % 2 == 1)),
            infos={"clock": list(np.arange(length + 1) / 3), "mood": ["calm"] * (length + 1)},
        )
        buffers.append(buffer)
    dataset = minari.create_dataset_from_buffers(
        name, buffers, observation_space=observation_space, action_space=action_space, **options
    )
    return list(dataset)
