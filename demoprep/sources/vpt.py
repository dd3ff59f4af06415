"""VPT contractor and BASALT 2022 recordings: a video, and a log with one line per frame."""

from dataclasses import dataclass

import numpy as np

from demoprep.arrays import Array
from demoprep.errors import TrajectoryError
from demoprep.schema import FrameShape
from demoprep.sources import video
from demoprep.sources.blobs import Blob
from demoprep.sources.cursor import with_cursor
from demoprep.sources.recording import Defaults, Frames, Origin, ShortVideo, Warn, ignore
from demoprep.sources.vpt_log import GUI_SCALES, Log, read_log
from demoprep.text import digest
from demoprep.trajectory import Trajectory

_USUAL_SURPLUS = 20  # frames


@dataclass(frozen=True)
class VptRecording(Defaults):
    """`origin.task` is the folder's name, which is the only record of the recorder's version."""

    origin: Origin
    video: Blob
    log: Blob

    @property
    def default_size(self) -> tuple[int, int]:
        return 128, 128

    @property
    def is_recognised(self) -> bool:
        """Whether this is more than a stray video, or a log of something else."""
        try:
            with self.log.open() as file:
                return bool(self.video.path) or b'"mouse"' in file.read(1 << 16)
        except TrajectoryError:
            return bool(self.video.path and self.log.path)

    def size(self) -> int:
        return self.video.size() + self.log.size()

    def signature(self) -> str:
        return digest([self.log.digest(), self.video.size(), GUI_SCALES.get(self.origin.task)])

    def image_digest(self) -> str:
        return self.video.digest()

    def frame_shape(self) -> FrameShape:
        return video.frame_shape(self.video)

    def load(self, warn: Warn) -> Trajectory:
        log = read_log(self.log, self.origin.task, warn)
        # A session is cut into files of five minutes, so a file's end is not the episode's.
        return Trajectory(self.origin.name, log.actions, np.zeros(len(log.cursor)), truncated=True)

    def frames(self, length: int, ticks: Array, warn: Warn) -> Frames:
        """Line i goes with frame i. If frame T is not there, the one before stands in."""
        log = read_log(self.log, self.origin.task, ignore)
        decoder = video.Decoder(self.video)
        for frame, tick in zip(decoder.frames(ticks), ticks, strict=False):
            yield _as_seen(frame, log, tick)
        last = decoder.newest()
        if decoder.count < length:
            raise ShortVideo(
                f"{self.video.name} has {decoder.count} frames but {self.log.name} has {length} "
                f"lines, so only the first {decoder.count} ticks are kept",
                decoder.count,
            )
        if decoder.count > len(log.cursor) + _USUAL_SURPLUS:
            warn(
                f"{self.video.name} has {decoder.count} frames but {self.log.name} only "
                f"{len(log.cursor)} lines; the later frames are ignored"
            )
        if ticks[-1] == decoder.count:
            yield _as_seen(last, log, decoder.count - 1)


def _as_seen(frame: Array, log: Log, tick: int) -> Array:
    line = min(tick, len(log.cursor) - 1)
    return with_cursor(frame, *log.cursor[line]) if log.is_gui_open[line] else frame
