"""One camera of one episode: a stretch of a video, or a column of images."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import lru_cache

import av
import numpy as np

from demoprep.base.arrays import Array
from demoprep.base.frames import FrameShape
from demoprep.base.hashing import arrays_hash
from demoprep.data.frames import Frames, FrameStream
from demoprep.data.notices import Warn
from demoprep.errors import TrajectoryError
from demoprep.media.blobs import Blob
from demoprep.media.picture import Pictures
from demoprep.media.still import decode_still
from demoprep.media.stretch import Stretch
from demoprep.media.video import first_frame
from demoprep.sources.lerobot.tables import Rows, state_of

_REMEMBERED_FILES = 32


class DepthError(TrajectoryError):
    """A camera's pixels are measurements, which 8-bit RGB would spoil."""


@dataclass(frozen=True, eq=False)
class VideoFrames(Frames):
    """Row t has the frame `numbers[t]` of a stretch, whose scan found these `stamps`."""

    stretch: Stretch
    stamps: Array
    numbers: Array

    @property
    def frame(self) -> FrameShape:
        return video_shape(self.stretch.video)

    def read(self, ticks: Array, warn: Warn) -> FrameStream:
        return self.stretch.frames(self.stamps, self.numbers[ticks])


@dataclass(frozen=True, eq=False)
class ImageFrames(Frames):
    """The image files in the column `key`, one for each row."""

    rows: Rows
    key: str

    @property
    def frame(self) -> FrameShape:
        return _shape(self._name(0), decode_still(self._first_file(), self._name(0)))

    def read(self, ticks: Array, warn: Warn) -> FrameStream:
        uses = np.bincount(ticks, minlength=len(self.rows))
        pictures = None
        for row, data in enumerate(self._files(self.rows)):
            if not uses[row]:
                continue
            image = decode_still(data, self._name(row))
            pictures = pictures or Pictures(self._name(row), image)
            if _shape(self._name(row), image) != pictures.shape():
                raise TrajectoryError(f"{self._name(row)} has another size than those before it")
            yield from [pictures.of(image)] * uses[row]

    def digest(self) -> str:
        return arrays_hash(np.frombuffer(data, np.uint8) for data in self._files(self.rows))

    def _first_file(self) -> bytes:
        (data,) = self._files(Rows(self.rows.file, self.rows.start, self.rows.start + 1))
        return data

    def _files(self, rows: Rows) -> Iterator[bytes]:
        for batch in rows.batches([self.key]):
            for cell in batch[self.key]:
                value = cell.as_py()
                yield (value["bytes"] if isinstance(value, dict) else value) or b""

    def _name(self, row: int) -> str:
        return f"row {row:,} of {self.key!r} in {self.rows.file.name}"


@dataclass(frozen=True, eq=False)
class BrokenFrames(Frames):
    """A camera that cannot be read. It costs the episode only if it is among those wanted."""

    reason: str

    @property
    def frame(self) -> FrameShape:
        raise TrajectoryError(self.reason)

    def read(self, ticks: Array, warn: Warn) -> FrameStream:
        raise TrajectoryError(self.reason)


Camera = Stretch | ImageFrames | BrokenFrames


def video_shape(video: Blob) -> FrameShape:
    """Return the shape of a video's frames. Its first is decoded once for all of its episodes."""
    return _video_shape(video, state_of(video))


@lru_cache(maxsize=_REMEMBERED_FILES)
def _video_shape(video: Blob, state: Hashable) -> FrameShape:
    return _shape(video.name, first_frame(video, may_be_cut=True))


def _shape(name: str, frame: av.VideoFrame) -> FrameShape:
    """Colour of 10 or 12 bits is still a picture. Anything else of more than 8 is refused."""
    components = frame.format.components
    if components[0].bits > (8 if len(components) == 1 else 12):
        raise DepthError(f"{name} holds {frame.format.name}, which is depth and no 8-bit picture")
    return Pictures(name, frame).shape()
