"""`Trajectory`: one run of play, as every source hands it to a conversion.

It has T ticks of actions and rewards, and one observation more. Observation t is what the player
saw before action t:

    observations, frames   0     1     2     3
    actions, rewards          0     1     2

The last observation may be missing; see `closing`.

Besides its public fields it has frames by camera, and a `History`. Functions give those, because
every member of the class is public for good. The field `frames` shows the cameras to the user.
"""

import dataclasses
import os
from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from demoprep.base.arrays import Array, Columns, first_rows, snapshot
from demoprep.base.frames import Cameras
from demoprep.data import input_cameras, inputs, on_disk
from demoprep.data.events import NOTHING_RECORDED, RecordedEvents, TickEvents, coded_events
from demoprep.data.frames import ArrayFrames, Closed, Frames
from demoprep.data.history import History
from demoprep.data.lazy_frames import LazyFrames
from demoprep.data.names import DEFAULT_CAMERA
from demoprep.data.rates import recording_rate
from demoprep.data.selection import has_gaps, kept_observations, kept_ticks
from demoprep.data.signature import Framing, identity_of, signature_of
from demoprep.data.ties import recording_ties
from demoprep.errors import TrajectoryError, UsageError, listing, suggest

_CAMERAS = "_cameras"
_HISTORY = "_history"
_COLUMN_GROUPS = ("actions", "observations", "extras")

_GivenFrames = ArrayLike | os.PathLike[str]
_ShownFrames = Array | LazyFrames | Path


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
        rewards: (T,), or None for zeros.
        frames: (T+1, H, W, 3) uint8 RGB, (T+1, H, W, 1) gray, the path of a video, the
            `frames` of another trajectory, or None. Frame t is what the player saw *before*
            action t. A dict has one of these for each camera, and a bare one is the camera `pov`.
        observations: Other arrays of length T+1 by field name. They and the frames may all have
            length T instead. The last step is then a transition only if it ends the task.
        first_frame: How many frames of each video precede the first observation. After those it
            must hold exactly one frame for each observation.
        truncated: The recording stops although the episode had not ended.
        success: What the recording says of itself, for the `success` filter.
        extras: Arrays of length T by name, such as a latent or an expert's label. They ride along
            and keep their dtype. A row's `batch.extras` has the value at its first tick.
        group: Names what belongs together in a split. Pieces and copies stay together anyway.
        fps: The ticks in a second, if that is known.
        text: The instruction. T strings that are not all equal become the observation `text`.
    """

    # The slots keep these two out of `vars`, which thus gives just the constructor's arguments.
    __slots__ = ("__dict__", "__weakref__", _CAMERAS, _HISTORY)

    # Python takes anything with `__getitem__` for a sequence, unless it is told otherwise.
    __iter__ = None
    __reversed__ = None

    name: str
    actions: Columns
    rewards: Array
    frames: _ShownFrames | dict[str, _ShownFrames] | None
    observations: Columns
    first_frame: int
    truncated: bool
    success: bool | None
    extras: Columns
    group: str | None
    fps: float | None
    text: str

    def __init__(
        self,
        name: str,
        actions: Mapping[str, ArrayLike] | ArrayLike,
        rewards: ArrayLike | None = None,
        frames: _GivenFrames | Mapping[str, _GivenFrames] | None = None,
        observations: Mapping[str, ArrayLike] | None = None,
        *,
        first_frame: int = 0,
        truncated: bool = False,
        success: bool | None = None,
        extras: Mapping[str, ArrayLike] | None = None,
        group: str | None = None,
        fps: float | None = None,
        text: str | Sequence[str] | Array = "",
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
            "fps": fps,
            "text": text,
        }
        _take(self, given, input_cameras.by_camera(frames), History())

    def __len__(self) -> int:
        """The number of ticks."""
        return len(self.rewards)

    @property
    def events(self) -> TickEvents:
        """The rewards, the gains in the inventory and the source's other events, by tick.

        An event's tick is the one whose action comes just before it. In a piece, a rise in the
        inventory across dropped ticks is no gain.
        """
        recorded = recorded_events(self)
        return coded_events(self.rewards, self.observations, recorded, len(self)).decoded()

    def __getitem__(self, index: slice | ArrayLike) -> "Trajectory":
        """Return the piece that a slice, rising tick numbers or a (T,) mask keeps.

        It has the observation before each kept tick, and the one after the last. Nothing is
        summed, and no frame is decoded. A piece that stops before the end is `truncated`. Its name
        tells it from the other pieces, and its group is the whole trajectory's. A slice's step
        divides its `fps`, or its game's rate. Tick numbers or a mask leave the rate as it is.

        Give `convert` the pieces of a recording one after the other. They then share a shard, as
        far as its size allows, and their video is decoded once for that shard.
        """
        with errors_named(self.name):
            ticks = kept_ticks(index, len(self))
        if len(ticks) == len(self):
            return self.replace()

        if not history_of(self).is_cut:  # To read a whole file for each piece would be quadratic.
            check_unchanged(self)
            history_of(self).is_cut = True
        history = _passed_on(self).of_piece(ticks, name=self.name, observations=self.observations)
        history.is_group_implied |= not self.group
        stops_early = bool(ticks[-1] + 1 < len(self))
        history.has_closing |= stops_early
        observed = kept_observations(ticks) if history.has_closing else ticks
        stride = index.indices(len(self))[2] if isinstance(index, slice) else 1
        piece = {
            "name": history.piece_name,
            "actions": _rows(self.actions, ticks),
            "rewards": self.rewards[ticks],
            "frames": {} if isinstance(self.frames, dict) else None,
            "observations": _rows(self.observations, observed),
            "first_frame": 0,
            "truncated": self.truncated or stops_early,
            "extras": _rows(self.extras, ticks),
            "group": self.group or self.name,
            "fps": self.fps if stride == 1 else _divided_rate(self, stride),
        }
        return new_trajectory(vars(self) | piece, _rows(_held(self), observed), history)

    def replace(self, **fields: Any) -> "Trajectory":
        """Return a copy with other values for some of the constructor's arguments.

        A dict, such as `extras`, is replaced whole. Frames that are not yet decoded stay so, and
        the source's events stay at their ticks. A new `text` replaces an observed one too.

        New frames count as made from those that they replace. If those were lossy, or were
        accepted unchecked, the episode stays marked so.
        """
        for name in fields:
            if name not in vars(self):
                raise UsageError(
                    f"{self.name}: a Trajectory has no field {name!r}; {suggest(name, vars(self))}"
                )
        given = vars(self) | fields
        if not input_cameras.video_paths(given["frames"]) and "first_frame" not in fields:
            given["first_frame"] = 0
        if "text" in fields and "observations" not in fields:
            given["observations"] = inputs.without_text(self.observations)

        check_unchanged(self, but_for=fields)
        history = dataclasses.replace(_passed_on(self))
        history.is_group_implied &= "group" not in fields
        cameras = _held(self)
        if "frames" in fields:
            history.replaced = {**history.replaced, **lazy_cameras(self)}
            cameras = input_cameras.by_camera(fields["frames"])
        copy = new_trajectory(given, cameras, history)
        with errors_named(self.name):
            _check_closing_is_kept(self, copy)
            return fill(copy, vars(copy), _held(copy), history.of_copy(vars(self), vars(copy)))

    def images(self, camera: str | None = None) -> Iterator[Array]:
        """Yield a camera's frames one at a time, as (H, W, C) uint8. A lone one needs no name.

        Some faults of a video show only at its end, and then raise `TrajectoryError`. So does a
        pairing that is only a guess. Run the iterator out before trusting its frames.
        """
        cameras = _held(self)
        if not cameras:
            raise UsageError(f"{self.name} has no frames, so it has no images")
        if camera is None and len(cameras) == 1:
            (camera,) = cameras
        if camera is None or camera not in cameras:
            raise UsageError(
                f"{self.name} has the cameras {listing(cameras)}; name one of them, as in "
                f"images({next(iter(cameras))!r})"
            )
        frames: Array | LazyFrames = cameras[camera]
        return iter(frames)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        """Be one object to NumPy, which would take a trajectory for a sequence of ticks."""
        holder = np.empty(1, object)
        holder[0] = self
        return holder.reshape(())

    def __repr__(self) -> str:
        return f"<Trajectory {self.name!r}: {len(self):,} ticks>"

    def __reduce__(self) -> tuple[Any, ...]:
        check_unchanged(self)
        return _unpickled, (type(self), vars(self), _held(self), history_of(self).to_table())


def new_trajectory(
    given: Mapping[str, Any], cameras: Mapping[str, Any], history: History
) -> Trajectory:
    """Return a trajectory for the user's code, which takes over the `history`.

    `given` has all the constructor's arguments, but its `frames` count only if they are paths.
    `cameras` has arrays or lazy frames.
    """
    return _take(Trajectory.__new__(Trajectory), given, cameras, history)


def loaded_trajectory(
    name: str,
    actions: Mapping[str, ArrayLike],
    rewards: ArrayLike | None = None,
    *,
    cameras: Mapping[str, Frames] | None = None,
    recorded: RecordedEvents = NOTHING_RECORDED,
    has_closing: bool = True,
    **others: Any,
) -> Trajectory:
    """Return a trajectory as a source reads it: checked, but with no array copied.

    `others` are further arguments of `Trajectory`. An error does not name it, because a
    conversion does that when it skips the recording. Unless it `has_closing`, the observations
    have T rows, and the cameras are asked only for the ticks 0 to T - 1.
    """
    given = {"name": name, "actions": actions, "rewards": rewards, "text": ""}
    optional = ["frames", "observations", "truncated", "success", "extras", "group", "fps"]
    fields = inputs.checked_fields(dict.fromkeys(optional) | given | others | {"first_frame": 0})
    inputs.check_observation_count(fields, has_closing=has_closing)
    fields = inputs.with_text_observed(fields, has_closing=has_closing)
    cameras = cameras or {}
    input_cameras.check_camera_names(cameras, fields["observations"])
    history = History(recorded=recorded, has_closing=has_closing)
    return fill(Trajectory.__new__(Trajectory), fields, cameras, history)


def head(trajectory: Trajectory, ticks: int) -> Trajectory:
    """Return the first `ticks` ticks as a `loaded_trajectory`. Its arrays are views."""
    stops_early = ticks < len(trajectory)
    is_closed = has_closing(trajectory) or stops_early
    cameras = _real_cameras(trajectory)
    return loaded_trajectory(
        trajectory.name,
        first_rows(trajectory.actions, ticks),
        trajectory.rewards[:ticks],
        cameras={name: one.head(ticks) for name, one in cameras.items()} if is_closed else cameras,
        recorded=recorded_events(trajectory).at(np.arange(ticks)),
        has_closing=is_closed,
        observations=first_rows(trajectory.observations, ticks + 1),
        truncated=trajectory.truncated or stops_early,
        success=trajectory.success,
        extras=first_rows(trajectory.extras, ticks),
        group=trajectory.group,
        fps=trajectory.fps,
        text=trajectory.text,
    )


def has_closing(trajectory: Trajectory) -> bool:
    """Return whether it has T + 1 observations, and not T."""
    return history_of(trajectory).has_closing


def with_cameras(trajectory: Trajectory, cameras: Mapping[str, Frames]) -> Trajectory:
    """Return a trajectory of the same arrays, with these cameras added or read from elsewhere."""
    empty = Trajectory.__new__(Trajectory)
    return fill(empty, vars(trajectory), {**_held(trajectory), **cameras}, history_of(trajectory))


def cameras_of(trajectory: Trajectory) -> dict[str, Frames]:
    """Return the T + 1 frames of each camera, by its name. A missing last one is made up."""
    cameras = _real_cameras(trajectory)
    if has_closing(trajectory):
        return cameras
    return {name: Closed(frames, len(trajectory)) for name, frames in cameras.items()}


def recorded_shapes(trajectory: Trajectory) -> Cameras:
    """Return the shape of each camera's frames as recorded. This opens the videos."""
    return {name: frames.recorded_frame for name, frames in cameras_of(trajectory).items()}


def lazy_cameras(trajectory: Trajectory) -> dict[str, LazyFrames]:
    """Return the cameras of a user's trajectory that are still in a video, by name."""
    return {name: one for name, one in _held(trajectory).items() if isinstance(one, LazyFrames)}


def history_of(trajectory: Trajectory) -> History:
    """Return what the trajectory carries besides its fields and its cameras."""
    history: History = getattr(trajectory, _HISTORY)
    return history


def recorded_events(trajectory: Trajectory) -> RecordedEvents:
    """Return the events that the trajectory's own arrays do not show."""
    return history_of(trajectory).recorded


def check_unchanged(trajectory: Trajectory, but_for: Container[str] = ()) -> None:
    """Refuse memory-mapped arrays that have changed since it was made, but for some fields.

    Refuse a dict of cameras that was edited in place too, since the edit would have no effect.
    """
    if "frames" not in but_for and not _shows_its_cameras(trajectory):
        raise UsageError(
            f"{trajectory.name}: its dict `frames` was changed in place; give the new cameras to "
            "replace(frames=...)"
        )
    groups = _groups(vars(trajectory), _held(trajectory))
    checked = {group: columns for group, columns in groups.items() if group not in but_for}
    on_disk.check_unchanged(trajectory.name, checked, history_of(trajectory).mapped)


def framing_of(trajectory: Trajectory) -> Framing:
    return Framing.of(vars(trajectory), _held(trajectory))


def content_signature(trajectory: Trajectory, **other_fields: Any) -> str:
    """Return a digest of all but the trajectory's name and its pixels, had it these fields."""
    fields = vars(trajectory) | other_fields
    return signature_of(fields, recorded_events(trajectory), framing_of(trajectory))


def pixels_digest(trajectory: Trajectory) -> str:
    """Return the digest of its whole videos and its arrays of frames, or "" if it has none."""
    digests = [frames.source.digest for frames in lazy_cameras(trajectory).values()]
    digests += on_disk.frames_hashes(_held(trajectory), history_of(trajectory).mapped)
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
    empty: Trajectory, given: Mapping[str, Any], cameras: Mapping[str, Any], history: History
) -> Trajectory:
    """Check the user's values, and guard them against later changes."""
    inputs.check_name(given["name"])
    with errors_named(given["name"]):
        fields = inputs.checked_fields(given)
        cameras, history.has_closing = input_cameras.checked_cameras(
            fields, cameras, history.has_closing
        )
        fields = inputs.with_text_observed(fields, has_closing=history.has_closing)
        input_cameras.check_camera_names(cameras, fields["observations"])
    groups = {
        group: {name: on_disk.protected(group, values) for name, values in columns.items()}
        for group, columns in _groups(fields, cameras).items()
    }
    history.mapped = on_disk.mapped_states(groups)
    history.is_cut = False
    cameras = groups.pop("frames")
    return fill(empty, fields | groups | {"rewards": snapshot(fields["rewards"])}, cameras, history)


def fill(
    empty: Trajectory, fields: Mapping[str, Any], cameras: Mapping[str, Any], history: History
) -> Trajectory:
    """Give an object its parts as they are. It is frozen, so they cannot be assigned as usual."""
    cameras = dict(sorted(cameras.items()))
    shown = cameras | input_cameras.video_paths(fields["frames"])
    stays_a_dict = bool(shown) and isinstance(fields["frames"], dict)
    is_bare = shown.keys() <= {DEFAULT_CAMERA} and not stays_a_dict
    vars(empty).update(fields, frames=shown.get(DEFAULT_CAMERA) if is_bare else shown)
    object.__setattr__(empty, _CAMERAS, cameras)
    object.__setattr__(empty, _HISTORY, history)
    return empty


def _unpickled(
    kind: type[Trajectory], fields: dict[str, Any], cameras: dict[str, Any], history: dict[str, Any]
) -> Trajectory:
    return fill(kind.__new__(kind), fields, cameras, History.from_table(history))


def _held(trajectory: Trajectory) -> Mapping[str, Any]:
    """Return the cameras as it holds them: each an array, or `Frames`. A user's can be indexed."""
    cameras: Mapping[str, Any] = getattr(trajectory, _CAMERAS)
    return cameras


def _check_closing_is_kept(old: Trajectory, new: Trajectory) -> None:
    """Refuse a copy with an observation too few, which may as well be the first as the last."""
    if has_closing(old) and not has_closing(new) and (_held(old) or old.observations):
        raise TrajectoryError(
            f"it has an observation after its last action, so {len(new):,} ticks need "
            f"{len(new) + 1:,} frames and observations, not {len(new):,}; to leave out the last "
            "one, make a new Trajectory"
        )


def _shows_its_cameras(trajectory: Trajectory) -> bool:
    shown = trajectory.frames
    if not isinstance(shown, dict):
        return True
    held = _held(trajectory)
    is_held = [input_cameras.stands_for(frames, held.get(name)) for name, frames in shown.items()]
    return len(shown) == len(held) and all(is_held)


def _real_cameras(trajectory: Trajectory) -> dict[str, Frames]:
    return {
        name: frames if isinstance(frames, Frames) else ArrayFrames(frames)
        for name, frames in _held(trajectory).items()
    }


def _groups(fields: Mapping[str, Any], cameras: Mapping[str, Any]) -> on_disk.Groups:
    return {group: fields[group] for group in _COLUMN_GROUPS} | {"frames": cameras}


def _passed_on(trajectory: Trajectory) -> History:
    """Return the history for a piece or a copy. Only the first of them has the whole hashed."""
    history = history_of(trajectory)
    history.ties = own_ties(trajectory)
    return history


def _divided_rate(trajectory: Trajectory, stride: int) -> float | None:
    """Return the `fps` of every `stride`th tick. Unstated, it would be taken for the game's."""
    if trajectory.fps:
        return trajectory.fps / stride
    history = history_of(trajectory)
    rate = recording_rate(None, history.origin, trajectory.actions)
    frame_skip = history.stored_steps.frame_skip if history.stored_steps else 1
    return rate and rate / (frame_skip * stride)


def _rows(columns: Mapping[str, Any], numbers: Array) -> dict[str, Any]:
    """Return some rising rows. They are sliced if they can be, so a mapped array stays on disk."""
    index = numbers if has_gaps(numbers) else slice(numbers[0], numbers[-1] + 1)
    return {name: values[index] for name, values in columns.items()}
