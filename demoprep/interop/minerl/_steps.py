"""Reads a recording step by step, and arranges steps as MineRL's iterators yield them.

That is the list [obs, action, reward, next_obs, done], with the keys and types of the recording's
own file. The observations and the action are dicts with sorted keys, nested where the file's key
has a `$`. So the array `observation$inventory$log` is found as `obs["inventory"]["log"]`.
"""

import logging
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import cache, partial
from itertools import islice, pairwise
from typing import Any, NamedTuple

import numpy as np

from demoprep.base.arrays import Array, Columns
from demoprep.data.frames import Frames
from demoprep.data.minecraft import POV
from demoprep.data.notices import Warn, ignore, on_evidence
from demoprep.data.trajectory import cameras_of
from demoprep.errors import TrajectoryError
from demoprep.sources.minerl.recording import MineRLRecording

log = logging.getLogger("demoprep")


class Step(NamedTuple):
    """One step of a recording. It copies nothing, so a buffer of steps holds each frame once.

    Attributes:
        arrays: All the arrays of the recording, from `file_arrays`.
        tick: The step's position in them.
        frames: The (H, W, 3) uint8 frames before and after the step's action.
    """

    arrays: Columns
    tick: int
    frames: tuple[Array, Array]


def file_arrays(recording: MineRLRecording) -> Columns:
    """Read a recording's arrays, under keys such as `action$forward` and `reward`.

    For T ticks, an action or the reward has T rows and an observation has T + 1.
    """
    arrays = recording.read_arrays(narrow=False)
    rewards = {"reward": arrays["reward"].astype(np.float32)}
    if any("$" in key for key in arrays):
        return arrays | rewards

    # Data of generation 1 gets the keys and types of the oldest that programs know.
    trajectory = recording.load(ignore)
    arrays = {f"action${name}": values for name, values in trajectory.actions.items()}
    for name, values in trajectory.observations.items():
        key = name.replace("inventory.", "inventory$").replace("compass.angle", "compassAngle")
        arrays[f"observation${key}"] = values
    narrowed = [key for key, values in arrays.items() if values.dtype == np.int8]
    return arrays | {key: arrays[key].astype(np.int64) for key in narrowed} | rewards


def checked_video(recording: MineRLRecording) -> Frames:
    """Return a recording's frames, once it is known that they can be paired with its steps."""
    video = cameras_of(recording.load(ignore))[POV]
    video.check(_refusing_guesses(ignore))
    return video


def _refusing_guesses(warn: Warn) -> Warn:
    """Make a guessed pairing an error. MineRL's interface has no option that could accept it."""
    return on_evidence(warn, accept_unchecked=False, way_out="convert it with --accept-unchecked")


def read_steps(
    recording: MineRLRecording, video: Frames, part: slice = slice(None)
) -> Iterator[Step]:
    """Yield a part of the steps, and decode the frames of its `checked_video` as they are needed.

    Errors and warnings name the recording.
    """
    name = recording.origin.name
    warn = _refusing_guesses(partial(log.warning, "warning: %s: %s", name))
    try:
        arrays = file_arrays(recording)
        length = len(arrays["reward"])
        start, stop, _ = part.indices(length)
        observed = np.arange(start, stop + 1)  # The last step also needs the frame after it.
        with closing(video.read(observed, warn)) as decoded:
            # Asked for one more frame, the decoder goes on to check the end of the video. That is
            # left to the reader that takes the recording's last step.
            wanted = islice(decoded, len(observed) if stop < length else None)
            # A copy lets go of the decoder's larger buffer.
            for tick, frames in enumerate(pairwise(frame.copy() for frame in wanted), start):
                yield Step(arrays, tick, frames)
    except TrajectoryError as error:
        raise TrajectoryError(f"{name}: {error}") from None


def sarsd(
    steps: Sequence[Step], shape: tuple[int, ...], dict_class: type[dict[str, Any]] = dict
) -> list[Any]:
    """Stack steps that have the same keys, with `shape` as the leading axes of every array.

    A single step has the shape (). The values share no memory with any other step's.
    """
    first = steps[0]

    def stacked(values: list[Array]) -> Array:
        return np.array(values).reshape(shape + values[0].shape)

    def column(key: str, ahead: int = 0) -> Any:
        if not shape:
            return first.arrays[key][first.tick + ahead].copy()
        return stacked([step.arrays[key][step.tick + ahead] for step in steps])

    def fields(prefix: str, ahead: int) -> dict[str, Any]:
        keys = [key for key in first.arrays if key.startswith(prefix)]
        return {key.removeprefix(prefix): column(key, ahead) for key in keys}

    def observation(ahead: int) -> dict[str, Any]:
        pov = stacked([step.frames[ahead] for step in steps])
        return _nested(fields("observation$", ahead) | {POV: pov}, dict_class)

    action = _nested(fields("action$", ahead=0), dict_class)
    are_last = [step.tick + 1 == len(step.arrays["reward"]) for step in steps]
    done = np.reshape(are_last, shape) if shape else are_last[0]
    return [observation(0), action, column("reward"), observation(1), done]


def _nested(flat: dict[str, Any], dict_class: type[dict[str, Any]]) -> dict[str, Any]:
    """Turn `{"a$b": 1}` into `{"a": {"b": 1}}`, with sorted keys at every level."""
    nested = dict_class()
    for (*outer_keys, inner_key), key in _sorted_paths(tuple(flat)):
        member = nested
        for outer_key in outer_keys:
            member = member.setdefault(outer_key, dict_class())
        member[inner_key] = flat[key]
    return nested


@cache
def _sorted_paths(keys: tuple[str, ...]) -> list[tuple[list[str], str]]:
    return sorted((key.split("$"), key) for key in keys)
