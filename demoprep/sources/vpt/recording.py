"""Reads one VPT contractor or BASALT 2022 recording: a video, and a log with a line per frame."""

from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

import numpy as np

from demoprep.base.arrays import Array
from demoprep.base.frames import FrameShape
from demoprep.base.hashing import digest
from demoprep.data.events import RecordedEvents
from demoprep.data.frames import Frames, FrameStream
from demoprep.data.minecraft import GUI_OPEN, POSE, POV, TICK_RATE
from demoprep.data.notices import Warn, ignore
from demoprep.data.trajectory import Trajectory, loaded_trajectory
from demoprep.media import video
from demoprep.media.blobs import Blob
from demoprep.media.text import earlier_digests, text_digest
from demoprep.sources.recording import Recording
from demoprep.sources.vpt.alignment import LineNumbers, StartAlignment
from demoprep.sources.vpt.cursor import with_cursor
from demoprep.sources.vpt.game_state import GameState
from demoprep.sources.vpt.log import GUI_SCALES, Log, read_log

VPT_MODEL_SIZE = (128, 128)  # VPT's models take frames of this height and width.


@dataclass(frozen=True)
class VptRecording(Recording):
    """A recording's two files. One that is not there is a `Blob` with no path.

    Its task, which is its folder's name, is the only record of the recorder's version.
    """

    video: Blob
    log: Blob

    def load(self, warn: Warn) -> Trajectory:
        state = GameState(self.log.name, warn)
        log = read_log(self.log, recorder=self.origin.task, warn=warn, state=state)
        extras = {GUI_OPEN: log.is_gui_open}
        poses = state.poses()
        if poses is not None:
            extras[POSE] = poses
        return loaded_trajectory(
            name=self.origin.name,
            actions=log.actions,
            rewards=np.zeros(log.line_count),
            cameras={POV: VptFrames(self.video, self.log, self.origin.task, log.line_count)},
            # A session is cut into files of five minutes, so a file's end is not the episode's.
            truncated=True,
            extras=extras,
            recorded=RecordedEvents(state.events()),
        )

    def files(self) -> list[Blob]:
        return [self.video, self.log]

    def signature(self) -> str:
        return self._signature(text_digest(self.log))

    def earlier_signatures(self) -> list[str]:
        return [self._signature(earlier) for earlier in earlier_digests(self.log)]

    def _signature(self, log_digest: str) -> str:
        return digest([log_digest, self.video.size(), GUI_SCALES.get(self.origin.task)])

    def image_digest(self) -> str:
        return self.video.digest()


@dataclass(frozen=True, eq=False)
class VptFrames(Frames):
    """The frames of the first `length` lines of a log, and one more."""

    video: Blob
    log: Blob
    recorder: str
    length: int

    @cached_property
    def frame(self) -> FrameShape:
        return video.frame_shape(self.video)

    def head(self, ticks: int) -> Frames:
        return replace(self, length=ticks)

    def read(self, ticks: Array, warn: Warn) -> FrameStream:
        """Yield frame t for tick t. If frame `length` is not there, the one before stands in."""
        log = read_log(self.log, recorder=self.recorder, warn=ignore)
        earlier_ticks = ticks[:-1]
        last_tick = int(ticks[-1])
        stand_in_tick = min(last_tick, self.length - 1)

        # Only the whole video shows whether the last tick gets its own frame. So that frame and
        # its stand-in are both decoded, and held back until the video has been judged.
        decoder = video.Decoder(self.video, TICK_RATE)
        with closing(decoder.frames(chain(earlier_ticks, [stand_in_tick, last_tick]))) as decoded:
            for tick, frame in zip(earlier_ticks, decoded, strict=False):
                yield _as_seen(frame, log, tick)
            held_back = list(decoded)

        timeline = decoder.timeline()
        alignment = StartAlignment(
            timeline=timeline,
            line_count=log.line_count,
            line_numbers=LineNumbers.of(log.ticks),
            video_name=self.video.name,
            log_name=self.log.name,
        )
        alignment.check(length=self.length, last_needed_frame=stand_in_tick, warn=warn)

        if last_tick < timeline.intact_until:
            own_frame = held_back[1]
            yield _as_seen(own_frame, log, last_tick)
        else:
            stand_in = held_back[0]
            yield _as_seen(stand_in, log, stand_in_tick)


def _as_seen(frame: Array, log: Log, tick: int) -> Array:
    """Return the frame as the player saw it, which is with the cursor while a GUI is open."""
    line = min(tick, log.line_count - 1)  # The last observation has no line of its own.
    if not log.is_gui_open[line]:
        return frame
    x, y = log.cursor[line]
    return with_cursor(frame, x=x, y=y)
