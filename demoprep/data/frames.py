"""`LazyFrames`: frames that stay in their video until someone asks for them."""

import logging
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from demoprep.base.arrays import Array
from demoprep.errors import TrajectoryError

log = logging.getLogger("demoprep")


class FrameReader(Protocol):
    """Reads the frames of one whole recording. `sources.videos` implements it."""

    @property
    def name(self) -> str:
        """What messages call the recording."""

    @property
    def frame(self) -> tuple[int, int, int]:
        """The height, width and channels of the frames that `images` yields."""

    @property
    def digest(self) -> str:
        """A digest of the whole video, which is read for this only once."""

    def signature(self) -> str:
        """Return a digest of what decides the frames, apart from the video."""

    def images(self, ticks: Array, warn: Callable[[str], None]) -> Generator[Array, None, None]:
        """Yield the frame that the player saw before each of the recording's (N,) rising ticks.

        A pairing that is only a guess raises `TrajectoryError`, unless it has been accepted.
        """

    def check_unchanged(self) -> None:
        """Raise `UsageError` if the files no longer hold what the trajectory was made of."""


@dataclass(frozen=True, eq=False, repr=False)
class LazyFrames:
    """Some frames of a recording, which stand for an (N, H, W, C) uint8 array.

    `len`, `shape` and slices decode nothing. Iteration decodes the frames one at a time, and
    `np.asarray` decodes all of them. A single frame can cost as much as all of them.
    """

    video: FrameReader
    ticks: Array
    """(N,) rising. For each frame, the recording's tick before which it was seen."""

    dtype = np.dtype(np.uint8)
    ndim = 4

    @property
    def shape(self) -> tuple[int, int, int, int]:
        return (len(self), *self.video.frame)

    def __len__(self) -> int:
        return len(self.ticks)

    def __repr__(self) -> str:
        return f"<{len(self):,} frames of {self.video.name!r}, not yet decoded>"

    def __iter__(self) -> Iterator[Array]:
        self.video.check_unchanged()
        try:
            with closing(self.video.images(self.ticks, self._warn)) as frames:
                for frame in frames:
                    yield frame.copy()  # The decoder's own buffer is padded, and may be used again.
        except TrajectoryError as error:
            raise TrajectoryError(f"{self.video.name}: {error}") from None

    def __reversed__(self) -> Iterator[Array]:
        # Python's own way is to ask for each frame by itself.
        return iter(np.asarray(self)[::-1])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        frames = np.empty(self.shape, dtype or self.dtype)
        for number, frame in enumerate(self):
            frames[number] = frame
        return frames

    def __getitem__(self, index: Any) -> Any:
        """Index as in NumPy. Rising frames stay lazy, and anything else is decoded."""
        if isinstance(index, tuple) or index is None:
            return np.asarray(self)[index]
        ticks = np.asarray(self.ticks[index])
        if not ticks.size:
            return np.empty((*ticks.shape, *self.video.frame), self.dtype)
        if ticks.ndim == 1 and np.all(np.diff(ticks) > 0):
            return LazyFrames(self.video, ticks)
        distinct = np.unique(ticks)
        decoded = np.asarray(LazyFrames(self.video, distinct))
        return decoded[np.searchsorted(distinct, ticks)]

    def _warn(self, warning: str) -> None:
        log.warning("warning: %s: %s", self.video.name, warning)
