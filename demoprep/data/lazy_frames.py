"""`LazyFrames`: what the user's code gets for frames that are still in their video."""

import logging
from collections.abc import Hashable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from demoprep.base.arrays import Array
from demoprep.data.frames import Selection, read_part
from demoprep.data.names import DEFAULT_CAMERA
from demoprep.data.notices import guesses_among, on_evidence
from demoprep.errors import TrajectoryError

log = logging.getLogger("demoprep")


class FrameSource(Protocol):
    """The files behind lazy frames: a recording that was loaded, or the user's own video."""

    @property
    def name(self) -> str:
        """What messages call the whole trajectory."""

    @property
    def key(self) -> Hashable:
        """What is equal for two objects that read the same frames from the same place."""

    @property
    def signature(self) -> str:
        """A digest of what decides the frames, apart from the video. It reads nothing."""

    @property
    def digest(self) -> str:
        """A digest of the whole video, which is read for this only once."""

    def size(self) -> int:
        """Return the number of bytes on disk."""

    def check_unchanged(self, *, thoroughly: bool = False) -> None:
        """Raise if the files have changed. Only a thorough check is sure to hash the video."""


@dataclass(frozen=True, eq=False, repr=False)
class LazyFrames(Selection):
    """Some frames of a video, which stand for an (N, H, W, C) uint8 array.

    `len`, `shape` and slices decode nothing. Iteration decodes the frames one at a time, and
    `np.asarray` decodes all of them. A single frame can cost as much as all of them.
    """

    source: FrameSource
    is_accepted: bool = False
    """Whether they are taken even if pairing them with the ticks is a guess."""
    camera: str = DEFAULT_CAMERA
    """Which camera of the source they are, whatever a trajectory calls them."""

    dtype = np.dtype(np.uint8)
    ndim = 4

    @property
    def shape(self) -> tuple[int, int, int, int]:
        return (len(self), *self.frame)

    def __len__(self) -> int:
        return len(self.ticks)

    def __repr__(self) -> str:
        return f"<{len(self):,} frames of {self.source.name!r}, not yet decoded>"

    def __iter__(self) -> Iterator[Array]:
        self.source.check_unchanged()
        warn = on_evidence(self._log, accept_unchecked=self.is_accepted)
        try:
            with closing(read_part(self.whole, self.ticks, warn)) as frames:
                for frame in frames:
                    yield frame.copy()  # The decoder's own buffer is padded, and may be used again.
        except TrajectoryError as error:
            raise TrajectoryError(f"{self.source.name}: {error}") from None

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
        ticks = np.array(self.ticks[index])
        if not ticks.size:
            return np.empty((*ticks.shape, *self.frame), self.dtype)
        if ticks.ndim == 1 and np.all(np.diff(ticks) > 0):
            return replace(self, ticks=ticks)
        distinct = np.unique(ticks)
        decoded = np.asarray(replace(self, ticks=distinct))
        return decoded[np.searchsorted(distinct, ticks)]

    def accepted_guesses(self) -> list[str]:
        """Return the guesses about the pairing that iteration lets pass. This decodes the video."""
        warnings: list[str] = []
        if self.is_accepted:
            warn = on_evidence(warnings.append, accept_unchecked=True)
            with suppress(TrajectoryError):  # Then the user has had no frames either.
                list(read_part(self.whole, np.array([0]), warn))
        return guesses_among(warnings)

    def _log(self, warning: str) -> None:
        log.warning("warning: %s: %s", self.source.name, warning)
