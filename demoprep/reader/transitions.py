"""Chooses the schedule for batches of transitions."""

import functools
import logging
from pathlib import Path
from typing import Literal

from demoprep.base import checks
from demoprep.errors import UsageError
from demoprep.reader.batch import Batch
from demoprep.reader.blocks.schedule import BlockSchedule
from demoprep.reader.order import Order
from demoprep.reader.reader import Reader
from demoprep.reader.schedule import OrderedSchedule, Schedule, order_settings
from demoprep.reader.share import Share
from demoprep.store.codecs import DEFAULT_CODEC

Shuffle = Literal["episodes", "transitions", "blocks"] | None


def transition_schedule(
    reader: Reader, *, batch_size: int, shuffle: Shuffle, seed: int, rank: int, world_size: int
) -> Schedule[Batch]:
    """Check the arguments that `Dataset.batches` describes, and return their schedule."""
    if shuffle not in (None, "episodes", "transitions", "blocks"):
        raise UsageError(
            f'shuffle must be "transitions", "blocks", "episodes" or None, not {shuffle!r}'
        )
    seed = checks.integer("seed", seed, 0)
    share = Share(reader.row_count, batch_size=batch_size, rank=rank, world_size=world_size)
    if shuffle == "blocks":
        return BlockSchedule(reader, share, seed)
    is_compressed = reader.manifest.compression != DEFAULT_CODEC
    if shuffle == "transitions" and is_compressed and reader.spec.frame:
        _recommend_blocks(reader.folder)
    order = Order(reader.row_counts, share, shuffle=shuffle, seed=seed)
    return OrderedSchedule(
        source=reader,
        order=order,
        share=share,
        settings=order_settings(reader.identity, share, shuffle, seed),
    )


@functools.cache
def _recommend_blocks(folder: Path) -> None:
    """Say it once for each dataset in a process, which is what the cache is for."""
    logging.getLogger("demoprep").warning(
        'note: %s is compressed, so shuffle="transitions" decodes each frame many times; '
        'shuffle="blocks" is faster',
        folder,
    )
