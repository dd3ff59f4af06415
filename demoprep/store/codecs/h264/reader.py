"""Reads frames from video shards. A call decodes each run once, and only as far as it must."""

from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from demoprep.base.arrays import Array
from demoprep.base.frames import FrameShape
from demoprep.store.codecs.h264.decoder import DecoderCache
from demoprep.store.codecs.h264.runs import RunIndex
from demoprep.store.codecs.protocol import FrameReader
from demoprep.store.frames import Threads
from demoprep.store.shard_bytes import ShardBytes


@dataclass(frozen=True)
class _Wanted:
    """What a call wants of one run.

    Attributes:
        frames: The frames' numbers in the shard. They never fall, and may repeat.
        places: For each of those, its [m, b, k] in the batch.
    """

    shard: int
    run: int
    frames: list[int]
    places: list[list[int]]


class VideoReader(FrameReader):
    """Its threads take one run after the other."""

    def __init__(self, data: ShardBytes, camera: str, frame: FrameShape, threads: Threads) -> None:
        self._index = RunIndex(data, camera)
        self._decoders = DecoderCache(frame)
        self._threads = threads

    def read(self, shards: Array, numbers: Array, out: Array) -> None:
        if numbers.size:
            self._threads.share(partial(self._fill, out), self._by_run(shards, numbers))

    def _by_run(self, shards: Array, numbers: Array) -> list[_Wanted]:
        """Sort the (M, B, K) frames into stored order, and divide them where the run changes."""
        frame_shards = np.broadcast_to(shards[:, None], numbers.shape).ravel()
        order = np.lexsort((numbers.ravel(), frame_shards))
        frame_shards = frame_shards[order]
        frames = numbers.ravel()[order]
        places = np.column_stack(np.unravel_index(order, numbers.shape))
        runs = self._index.run_numbers(frame_shards, frames)

        is_new_run = (np.diff(frame_shards) != 0) | (np.diff(runs) != 0)
        later_starts = np.flatnonzero(is_new_run) + 1
        edges = [0, *later_starts.tolist(), len(frames)]
        return [
            _Wanted(
                shard=int(frame_shards[start]),
                run=int(runs[start]),
                frames=frames[start:stop].tolist(),
                places=places[start:stop].tolist(),
            )
            for start, stop in pairwise(edges)
        ]

    def _fill(self, out: Array, wanted: _Wanted) -> None:
        span = range(wanted.frames[0], wanted.frames[-1] + 1)
        run = self._index.run(wanted.shard, wanted.run, wanted=span)
        with self._decoders.decoder_of(run) as decoder:
            previous_frame = None
            for frame, (stack, row, depth) in zip(wanted.frames, wanted.places, strict=True):
                if frame != previous_frame:
                    image = decoder.image(run, position=frame - run.first_frame)
                    previous_frame = frame
                out[stack, row, depth] = image
