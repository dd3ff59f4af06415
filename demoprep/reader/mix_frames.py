"""The frames of a mix, whose items come from several sources in any order.

A call for each run of items from one source would take half as long again as one `take`. So where
all the frames are in memory, that is viewed as one array, from the lowest source to the highest.
Its elements are *units* that fit every source's frames. What lies between sources is never read:

    memory    | source 1: f0    f1    f2 |   . . .   | source 0: f0    f1 |
    units                 0  1  2  3  4  5   . . .               90 91 92 93
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from demoprep.base.arrays import Array
from demoprep.base.frames import Cameras
from demoprep.reader.store import DatasetFrames, FrameSource
from demoprep.store.frames import FoundFrames, Threads, copy_frames

_SMALLEST_UNIT_BYTES = 64  # Such units still beat copying the frames twice, by a quarter.


def mixed_frames(
    sources: Sequence[DatasetFrames], parts: Array, location: Array, stacks: Array, threads: Threads
) -> tuple[FrameSource, Array]:
    """Return one source for items from the (B,) `parts`, and their location in it.

    `location` is (slots, B), each item's in its own source. `stacks` is (M, B, K).
    """
    cameras = sources[0].cameras
    places = {part: np.flatnonzero(parts == part) for part in np.unique(parts).tolist()}
    steps = np.maximum(stacks, 0)  # Padding with zeros reads an episode's first frame.
    memories = {}
    for camera, frame in cameras.items():
        found = [
            sources[part].find_frames(camera, location[:, own], steps[:, own])
            for part, own in places.items()
        ]
        in_memory = [one for one in found if one]
        memory = None
        if found and len(in_memory) == len(found):
            memory = _as_one_array(in_memory, list(places.values()), steps, math.prod(frame))
        if memory is None:
            return _InTurn(sources), np.vstack([location, parts])
        memories[camera] = memory
    return _AtOnce(cameras, memories, threads), np.arange(len(parts))[None]


class _Memory(NamedTuple):
    """One camera's frames in all sources.

    Attributes:
        units: (N, bytes of a unit) uint8.
        frame_zero: (B,) int64, the unit at which each item's episode would have its frame 0.
        owners: The sources' own arrays, which must live as long as `units`.
    """

    units: Array
    frame_zero: Array
    owners: list[Array]


def _as_one_array(
    found: list[FoundFrames], places: list[Array], steps: Array, frame_bytes: int
) -> _Memory | None:
    owners = [one.frames for one in found]
    pointers = np.array([frames.ctypes.data for frames in owners])
    distances = (pointers - pointers.min()).tolist()
    unit = math.gcd(frame_bytes, *distances)
    if unit < _SMALLEST_UNIT_BYTES:
        return None
    frame_zero = np.empty(steps.shape[1], np.int64)
    end = 0
    for (frames, indices), own, distance in zip(found, places, distances, strict=True):
        frame_zero[own] = (distance + (indices[0, :, 0] - steps[0, own, 0]) * frame_bytes) // unit
        end = max(end, distance + frames.nbytes)
    lowest = owners[distances.index(0)]
    units = as_strided(lowest, (end // unit, unit), strides=(unit, 1), writeable=False)
    return _Memory(units, frame_zero, owners)


class _AtOnce:
    """Gathers from `_Memory`. An item's location is its position there."""

    def __init__(self, cameras: Cameras, memories: dict[str, _Memory], threads: Threads) -> None:
        self.cameras = cameras
        self._memories = memories
        self._threads = threads

    def frames(self, camera: str, location: Array, steps: Array, out: Array) -> None:
        units, frame_zero, _ = self._memories[camera]
        unit = units.shape[1]
        frame_units = math.prod(self.cameras[camera]) // unit
        first_units = frame_zero[location[0], None] + steps * frame_units
        indices = np.add.outer(first_units, np.arange(frame_units)).reshape(*steps.shape[:2], -1)
        copy_frames(units, indices, out.reshape(*indices.shape, unit), self._threads)


class _InTurn:
    """Reads each source's items, and then copies them. A location ends with the item's part."""

    def __init__(self, sources: Sequence[FrameSource]) -> None:
        self.cameras = sources[0].cameras
        self._sources = sources

    def frames(self, camera: str, location: Array, steps: Array, out: Array) -> None:
        for part in np.unique(location[-1]).tolist():
            own = np.flatnonzero(location[-1] == part)
            frames = np.empty((len(out), len(own), *out.shape[2:]), np.uint8)
            self._sources[part].frames(camera, location[:, own], steps[:, own], frames)
            out[:, own] = frames
