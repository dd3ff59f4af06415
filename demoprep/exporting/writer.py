"""What every format's writer offers, and what they share."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

from demoprep.base.arrays import Array
from demoprep.reader.reader import Reader
from demoprep.reader.stored import StoredEpisodes
from demoprep.store.frames import block_frames

_FEWEST_BLOCK_FRAMES = 8  # With fewer, a video shard's runs would be decoded several times.


@dataclass(frozen=True)
class Written:
    """What an export holds.

    Attributes:
        notes: Sentences on what the user could not have guessed.
        how_to_load: A sentence with the other library's call.
    """

    episodes: int
    rows: int
    notes: list[str]
    how_to_load: str


class Writer(Protocol):
    """Writes one dataset. What it refuses, it refuses when it is made."""

    def write(self, folder: Path, episodes: Iterable[int]) -> Written:
        """Fill an empty folder. `episodes` counts through all of the reader's, from 0."""


def with_every_field(reader: Reader) -> StoredEpisodes:
    """Return the reader's episodes, with the fields that `fields=` has left out too."""
    return StoredEpisodes(reader.stored.shards, reader.chosen, replace(reader.options, fields=None))


def frame_blocks(
    stored: StoredEpisodes, camera: str, episode: int, steps: Array
) -> Iterator[Array]:
    """Yield the frames of (N,) observations a few at a time, so that memory stays flat."""
    size = max(block_frames(stored.cameras[camera]), _FEWEST_BLOCK_FRAMES)
    for start in range(0, len(steps), size):
        yield stored.read_frames(camera, episode, steps[start : start + size])
        stored.shards.data.release()


def storable(text: str) -> str:
    """Write a NUL and a lone surrogate as escapes, since HDF5 or Parquet cannot hold them."""
    return text.replace("\0", "\\x00").encode(errors="backslashreplace").decode()
