"""`Trajectory`: one run of play, as every source hands it to a conversion.

It has T ticks of actions and rewards, and one observation more. Observation t is what the player
saw before action t:

    observations, frames   0     1     2     3
    actions, rewards          0     1     2

Besides its public fields it has `Frames` by camera, and a `History`. Functions give those, because
every member of the class is public for good. The field `frames` is the default camera.
"""

import dataclasses
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from demoprep.base.arrays import Array, Columns, first_rows
from demoprep.base.frames import Cameras
from demoprep.data import inputs, on_disk
from demoprep.data.events import NOTHING_RECORDED, RecordedEvents, TickEvents, all_events
from demoprep.data.frames import ArrayFrames, Frames
from demoprep.data.history import History
from demoprep.data.lazy_frames import LazyFrames
from demoprep.data.names import DEFAULT_CAMERA
from demoprep.data.selection import has_gaps, kept_observations, kept_ticks
from demoprep.data.signature import Framing, identity_of, signature_of
from demoprep.data.ties import recording_ties
from demoprep.data.video_file import VideoFile
from demoprep.errors import TrajectoryError, UsageError, suggest

_CAMERAS = "_cameras"
_HISTORY = "_history"


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Trajectory:
    """T ticks of play in any format, as a source for `demoprep.convert`.

    It copies the arrays, so they can be refilled for the next episode. A video, memory-mapped
    frames and other memory-mapped fields of 1 KiB or more per tick stay on disk, and `convert`
    refuses them if they have changed since.

    `run[a:b]` and `run[ticks]` give pieces, and `replace` gives a copy with other fields.

    Args:
        name: Unique among the trajectories of one conversion.
        actions: Arrays of length T by field name: buttons (0 or 1), `camera` (T, 2) in degrees,
            enums as strings, or `vector`. A bare array of integers is the field `id`, and a bare
            (T, D) array the field `vector`.
        rewards: (T,).
        frames: (T+1, H, W, 3) uint8 RGB, (T+1, H, W, 1) gray, the path of a video, the
            `frames` of another trajectory, or None. Frame t is what the player saw *before*
            action t.
        observations: Other arrays of length T+1 by field name.
        first_frame: How many frames of the video precede the first observation. The video must
            hold exactly `first_frame` + T + 1 frames.
        truncated: The recording stops although the episode had not ended.
        success: What the recording says of itself, for the `success` filter.
        extras: Arrays of length T by name, such as a latent or an expert's label. They ride along
            and keep their dtype. A row's `batch.extras` has the value at its first tick.
        group: Names what belongs together in a split. Pieces and copies stay together anyway.
    """

    # The slots keep these two out of `vars`, which thus gives just the constructor's arguments.
    __slots__ = ("__dict__", "__weakref__", _CAMERAS, _HISTORY)

    # Python takes anything with `__getitem__` for a sequence, unless it is told otherwise.
    __iter__ = None
    __reversed__ = None

    name: str
    actions: Columns
    rewards: Array
    frames: Array | LazyFrames | Path | None
    observations: Columns
    first_frame: int
    truncated: bool
    success: bool | None
    extras: Columns
    group: str | None

    def __init__(
        self,
        name: str,
        actions: Mapping[str, ArrayLike] | ArrayLike,
        rewards: ArrayLike,
        frames: ArrayLike | os.PathLike[str] | None = None,
        observations: Mapping[str, ArrayLike] | None = None,
        *,
        first_frame: int = 0,
        truncated: bool = False,
        success: bool | None = None,
        extras: Mapping[str, ArrayLike] | None = None,
        group: str | None = None,
    ) -> None:
        given = {
            "name": name,
            "actions": actions,
            "rewards": rewards,
            "frames": frames,
            "observations": observations,
            "first_frame": first_frame,
            "truncated": truncated,
            "success": success,
            "extras": extras,
            "group": group,
        }
        _take(self, given, {}, History())

    def __len__(self) -> int:
        """The number of ticks."""
        return len(self.rewards)

    @property
    def events(self) -> TickEvents:
        """The rewards, the gains in the inventory and the source's other events, by tick."""
        return all_events(self.rewards, self.observations, recorded_events(self))

    def __getitem__(self, index: slice | ArrayLike) -> "Trajectory":
        """Return the piece that a slice, rising tick numbers or a (T,) mask keeps.

        It has the observation before each kept tick, and the one after the last. Nothing is
        summed, and no frame is decoded. A piece that stops before the end is `truncated`. Its name
        tells it from the other pieces, and its group is the whole trajectory's.
        """
        with errors_named(self.name):
            ticks = kept_ticks(index, len(self))
        if len(ticks) == len(self):
            return self.replace()

        observed = kept_observations(ticks)
        history = _passed_on(self).of_piece(ticks, name=self.name, observations=self.observations)
        if not self.group:
            history = dataclasses.replace(history, is_group_implied=True)
        assert history.place
        cameras = _rows(lazy_cameras(self), observed)
        frames = cameras.get(DEFAULT_CAMERA)
        if isinstance(self.frames, np.ndarray):
            frames = self.frames[_as_index(observed)]
        piece = {
            "name": history.place.piece_name,
            "actions": _rows(self.actions, ticks),
            "rewards": self.rewards[ticks],
            "frames": frames,
            "observations": _rows(self.observations, observed),
            "first_frame": 0,
            "truncated": self.truncated or bool(observed[-1] < len(self)),
            "extras": _rows(self.extras, ticks),
            "group": self.group or self.name,
        }
        return new_trajectory(vars(self) | piece, cameras, history)

    def replace(self, **fields: Any) -> "Trajectory":
        """Return a copy with other values for some of the constructor's arguments.

        A dict, such as `extras`, is replaced whole. Frames that are not yet decoded stay so, and
        the source's events stay at their ticks.
        """
        for name in fields:
            if name not in vars(self):
                raise UsageError(
                    f"{self.name}: a Trajectory has no field {name!r}; {suggest(name, vars(self))}"
                )
        given = vars(self) | fields
        if not isinstance(given["frames"], str | os.PathLike) and "first_frame" not in fields:
            given["first_frame"] = 0

        history = _passed_on(self)
        cameras = lazy_cameras(self)
        if "frames" in fields and DEFAULT_CAMERA in cameras:
            replaced = {**history.replaced, DEFAULT_CAMERA: cameras.pop(DEFAULT_CAMERA)}
            history = dataclasses.replace(history, replaced=replaced)
        if "group" in fields:
            history = dataclasses.replace(history, is_group_implied=False)
        copy = new_trajectory(given, cameras, history)
        with errors_named(self.name):
            set_history(copy, _history_after_replacing(self, copy))
        return copy

    def images(self) -> Iterator[Array]:
        """Yield the T + 1 frames one at a time, as (H, W, C) uint8.

        Some faults of a video show only at its end, and then raise `TrajectoryError`. So does a
        pairing that is only a guess. Run the iterator out before trusting its frames.
        """
        if isinstance(self.frames, np.ndarray):
            return iter(self.frames)
        if self.frames is None:
            raise UsageError(f"{self.name} has no frames, so it has no images")
        return iter(lazy_cameras(self)[DEFAULT_CAMERA])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        """Be one object to NumPy, which would take a trajectory for a sequence of ticks."""
        holder = np.empty(1, object)
        holder[0] = self
        return holder.reshape(())

    def __repr__(self) -> str:
        return f"<Trajectory {self.name!r}: {len(self):,} ticks>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (type(self), vars(self), cameras_of(self), vars(history_of(self)))


def new_trajectory(
    given: Mapping[str, Any], cameras: Mapping[str, LazyFrames], history: History
) -> Trajectory:
    """Return a trajectory for the user's code. `given` has all the constructor's arguments."""
    return _take(Trajectory.__new__(Trajectory), given, cameras, history)


def loaded_trajectory(
    name: str,
    actions: Mapping[str, ArrayLike],
    rewards: ArrayLike,
    *,
    cameras: Mapping[str, Frames] | None = None,
    recorded: RecordedEvents = NOTHING_RECORDED,
    **others: Any,
) -> Trajectory:
    """Return a trajectory as a source reads it: checked, but with no array copied.

    `others` are further arguments of `Trajectory`. Only `cameras_of` gives its frames. An error
    does not name it, because a conversion does that when it skips the recording.
    """
    given = {"name": name, "actions": actions, "rewards": rewards}
    defaults = dict.fromkeys(["frames", "observations", "truncated", "success", "extras", "group"])
    fields = inputs.checked_fields(defaults | given | others | {"first_frame": 0})
    return fill(Trajectory.__new__(Trajectory), fields, cameras or {}, History(recorded))


def head(trajectory: Trajectory, ticks: int) -> Trajectory:
    """Return the first `ticks` ticks as a `loaded_trajectory`. Its arrays are views."""
    return loaded_trajectory(
        trajectory.name,
        first_rows(trajectory.actions, ticks),
        trajectory.rewards[:ticks],
        cameras={name: frames.head(ticks) for name, frames in cameras_of(trajectory).items()},
        recorded=recorded_events(trajectory).at(np.arange(ticks)),
        observations=first_rows(trajectory.observations, ticks + 1),
        truncated=trajectory.truncated or ticks < len(trajectory),
        success=trajectory.success,
        extras=first_rows(trajectory.extras, ticks),
        group=trajectory.group,
    )


def with_cameras(trajectory: Trajectory, cameras: Mapping[str, Frames]) -> Trajectory:
    """Return a trajectory of the same arrays, whose frames are read from elsewhere."""
    return fill(Trajectory.__new__(Trajectory), vars(trajectory), cameras, history_of(trajectory))


def fill(
    empty: Trajectory, fields: Mapping[str, Any], cameras: Mapping[str, Frames], history: History
) -> Trajectory:
    """Give a new object its parts as they are, and return it."""
    # The class is frozen, so nothing can be assigned in the usual way.
    vars(empty).update(fields)
    object.__setattr__(empty, _CAMERAS, cameras)
    set_history(empty, history)
    return empty


def cameras_of(trajectory: Trajectory) -> Mapping[str, Frames]:
    """Return the frames of each camera, by its name."""
    cameras: Mapping[str, Frames] = getattr(trajectory, _CAMERAS)
    return cameras


def recorded_shapes(trajectory: Trajectory) -> Cameras:
    """Return the shape of each camera's frames as recorded. This opens the videos."""
    return {name: frames.recorded_frame for name, frames in cameras_of(trajectory).items()}


def lazy_cameras(trajectory: Trajectory) -> dict[str, LazyFrames]:
    """Return the cameras of a user's trajectory that are still in a video, by name."""
    cameras = cameras_of(trajectory)
    return {name: frames for name, frames in cameras.items() if isinstance(frames, LazyFrames)}


def history_of(trajectory: Trajectory) -> History:
    """Return what the trajectory carries besides its fields and its cameras."""
    history: History = getattr(trajectory, _HISTORY)
    return history


def set_history(trajectory: Trajectory, history: History) -> None:
    """Give a trajectory that has just been made its history."""
    object.__setattr__(trajectory, _HISTORY, history)


def recorded_events(trajectory: Trajectory) -> RecordedEvents:
    """Return the events that the trajectory's own arrays do not show."""
    return history_of(trajectory).recorded


def stated_group(trajectory: Trajectory) -> str | None:
    """Return the group, unless it is only the name of what the trajectory was made from."""
    return None if history_of(trajectory).is_group_implied else trajectory.group


def content_signature(trajectory: Trajectory, **other_fields: Any) -> str:
    """Return a digest of all but the trajectory's name and its pixels, had it these fields."""
    fields = vars(trajectory) | other_fields
    framing = Framing.of(fields, cameras_of(trajectory))
    return signature_of(fields, recorded_events(trajectory), framing)


def pixels_digest(trajectory: Trajectory) -> str:
    """Return the digest of its array of frames and of its whole videos, or "" if it has none."""
    digests = [frames.source.digest for frames in lazy_cameras(trajectory).values()]
    if isinstance(trajectory.frames, np.ndarray):
        digests.append(on_disk.frames_hash(trajectory.frames, history_of(trajectory).file_states))
    return "".join(dict.fromkeys(digests))


def own_ties(trajectory: Trajectory, pixels: str | None = None) -> tuple[str, ...]:
    """Return the ties of the user's own trajectory that this one is, or was made from.

    A caller that has its `pixels_digest` gives it, which spares hashing the frames again.
    """
    inherited = history_of(trajectory).ties
    if inherited is not None:
        return inherited
    signature = content_signature(trajectory, group=None)
    identity = identity_of(signature, pixels or pixels_digest(trajectory))
    return recording_ties(identity, trajectory.name)


@contextmanager
def errors_named(name: str) -> Iterator[None]:
    """Put a trajectory's name in front of the message of a `TrajectoryError`."""
    try:
        yield
    except TrajectoryError as error:
        raise TrajectoryError(f"{name}: {error}") from None


def _take(
    empty: Trajectory, given: Mapping[str, Any], kept: Mapping[str, LazyFrames], history: History
) -> Trajectory:
    """Check the user's values and guard them against later changes. `kept` are earlier cameras."""
    inputs.check_name(given["name"])
    with errors_named(given["name"]):
        fields = on_disk.protected(inputs.checked_fields(given))
        cameras: dict[str, Frames] = dict(kept)
        if fields["frames"] is not None:
            cameras[DEFAULT_CAMERA] = _default_camera(fields, kept.get(DEFAULT_CAMERA))
        for camera in kept.keys() - {DEFAULT_CAMERA}:
            inputs.checked_frames(kept[camera], len(fields["rewards"]))
    states = on_disk.mapped_states(fields)
    if states != history.file_states:
        history = dataclasses.replace(history, file_states=states)
    return fill(empty, fields, cameras, history)


def _default_camera(fields: Mapping[str, Any], kept: LazyFrames | None) -> Frames:
    """A video that is `kept` is not read again, so that a change to it is still noticed."""
    frames = fields["frames"]
    if isinstance(frames, LazyFrames):
        return frames
    if not isinstance(frames, Path):
        return ArrayFrames(frames)
    earlier = kept.whole if kept else None
    video = VideoFile(
        name=fields["name"],
        length=len(fields["rewards"]),
        path=frames,
        first_frame=fields["first_frame"],
        state=earlier.state if isinstance(earlier, VideoFile) else on_disk.state_of_file(frames),
    )
    return dataclasses.replace(video.lazy(), is_accepted=bool(kept and kept.is_accepted))


def _unpickled(
    kind: type[Trajectory],
    fields: dict[str, Any],
    cameras: dict[str, Frames],
    history: dict[str, Any],
) -> Trajectory:
    return fill(kind.__new__(kind), fields, cameras, History(**history))


def _passed_on(trajectory: Trajectory) -> History:
    """Return the history for a piece or a copy. Only the first of them has the whole hashed."""
    history = history_of(trajectory)
    if history.ties is None:
        history = dataclasses.replace(history, ties=own_ties(trajectory))
        set_history(trajectory, history)
    return history


def _history_after_replacing(original: Trajectory, copy: Trajectory) -> History:
    history = history_of(copy)
    if len(copy) != len(original):
        return history.with_other_length(len(original), len(copy))
    if copy.name != original.name:
        history = dataclasses.replace(history, place=None)
    return history.with_other_observations(original.observations, copy.observations)


def _rows(columns: Mapping[str, Any], numbers: Array) -> dict[str, Any]:
    index = _as_index(numbers)
    return {name: values[index] for name, values in columns.items()}


def _as_index(numbers: Array) -> slice | Array:
    """Return rising numbers as a slice where that can be, for then a mapped array stays on disk."""
    if has_gaps(numbers):
        return numbers
    return slice(numbers[0], numbers[-1] + 1)
