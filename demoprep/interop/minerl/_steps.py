"""Reads a recording step by step, with the keys and types that its own file has."""

import logging
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from demoprep.base.arrays import Array, Columns
from demoprep.errors import TrajectoryError
from demoprep.sources.minerl.recording import MineRLRecording
from demoprep.sources.notices import Warn, on_evidence
from demoprep.sources.recording import ignore

log = logging.getLogger("demoprep")


class Step(NamedTuple):
    """One step of a recording. It copies nothing, so a buffer of steps holds each frame once.

    Attributes:
        arrays: All the arrays of the recording, from `file_arrays`.
        tick: The step's position in them.
        frame, next_frame: The (H, W, 3) uint8 frames before and after the step's action.
    """

    arrays: Columns
    tick: int
    frame: Array
    next_frame: Array

    @property
    def is_last(self) -> bool:
        return self.tick == len(self.arrays["reward"]) - 1


def file_arrays(recording: MineRLRecording) -> Columns:
    """Read a recording's arrays, under keys such as `action$forward` and `reward`.

    For T ticks, an action or the reward has T rows and an observation has T + 1.
    """
    arrays = recording.read_arrays(narrow=False)
    is_generation_1 = not any("$" in key for key in arrays)
    if is_generation_1:
        arrays = _in_generation_3_spelling(recording)
    return arrays | {"reward": arrays["reward"].astype(np.float32)}


def _in_generation_3_spelling(recording: MineRLRecording) -> Columns:
    """Give data of generation 1 the keys and types of the oldest that programs know."""
    trajectory = recording.load(ignore)
    arrays = {}
    for name, values in trajectory.actions.items():
        arrays[f"action${name}"] = _widened(values)
    for name, values in trajectory.observations.items():
        key = name.replace("inventory.", "inventory$").replace("compass.angle", "compassAngle")
        arrays[f"observation${key}"] = _widened(values)
    arrays["reward"] = trajectory.rewards
    return arrays


def _widened(values: Array) -> Array:
    """Undo the narrowing of small integers that loading a trajectory does."""
    return values.astype(np.int64) if values.dtype == np.int8 else values


def refusing_guesses(warn: Warn) -> Warn:
    """Make a guessed pairing an error. MineRL's interface has no option that could accept it."""
    return on_evidence(warn, accept_unchecked=False, way_out="convert it with --accept-unchecked")


def read_steps(
    recording: MineRLRecording, *, start: int = 0, stop: int | None = None
) -> Iterator[Step]:
    """Yield the steps from `start` up to `stop`, or to the end, decoding frames as they are needed.

    Errors and warnings name the recording.
    """
    try:
        yield from _decoded_steps(recording, start, stop)
    except TrajectoryError as error:
        raise TrajectoryError(f"{recording.origin.name}: {error}") from None


def _decoded_steps(recording: MineRLRecording, start: int, stop: int | None) -> Iterator[Step]:
    arrays = file_arrays(recording)
    length = len(arrays["reward"])
    if stop is None:
        stop = length
    observed_ticks = np.arange(start, stop + 1)  # the last step also needs the frame after it
    warn = refusing_guesses(partial(log.warning, "warning: %s: %s", recording.origin.name))

    with closing(recording.frames(length, observed_ticks, warn)) as decoded:
        # A copy lets go of the decoder's larger buffer.
        frames = (frame.copy() for frame in decoded)
        for tick, (frame, next_frame) in enumerate(pairwise(frames), start):
            yield Step(arrays=arrays, tick=tick, frame=frame, next_frame=next_frame)
            # Asked for one more frame, the decoder would go on to check the end of the video. That
            # is left to the reader that takes the recording's last step.
            if tick + 1 == stop and stop < length:
                return
