"""`Trajectory`: one run of play in memory, as every source hands it to a conversion.

It has T ticks of actions and rewards, and one observation more. Observation t is what the player
saw before action t:

    observations, frames   0     1     2     3
    actions, rewards          0     1     2

`inputs` checks the constructor's arguments, and `on_disk` watches the parts that are not copied.
`selection` says which ticks a piece has, and `history` what else it takes along.
"""

import dataclasses
import os
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from demoprep.base.arrays import Array, Columns, first_rows
from demoprep.base.hashing import arrays_hash
from demoprep.data import inputs, on_disk
from demoprep.data.events import NOTHING_RECORDED, RecordedEvents, TickEvents, all_events
from demoprep.data.frames import FrameReader, LazyFrames
from demoprep.data.history import History
from demoprep.data.selection import has_gaps, kept_observations, kept_ticks
from demoprep.data.signature import identity_of, signature_of
from demoprep.data.ties import recording_ties
from demoprep.errors import TrajectoryError, UsageError, suggest

_FILE_STATES = "_file_states"
_HISTORY = "_history"
_NO_HISTORY = History()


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

    # The history and the states of the files on disk have slots of their own. That keeps them out
    # of `vars`, which thus gives just the constructor's arguments.
    __slots__ = ("__dict__", "__weakref__", _FILE_STATES, _HISTORY)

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
        inputs.check_name(name)
        with self._naming_errors(name):
            inputs.check_first_frame(first_frame, frames)
            inputs.check_flag("truncated", truncated)
            inputs.check_flag("success", success)
            inputs.check_group(group)

            # The rewards set the length that every other array must have.
            rewards = inputs.checked_rewards(rewards)
            ticks = len(rewards)

            # The class is frozen, so its fields cannot be assigned in the usual way.
            vars(self).update(
                name=name,
                actions=inputs.checked_actions(actions, ticks),
                rewards=rewards,
                frames=inputs.checked_frames(frames, ticks),
                observations=inputs.checked_observations(observations, ticks),
                first_frame=int(first_frame),
                truncated=bool(truncated),
                success=None if success is None else bool(success),
                extras=inputs.checked_extras(extras, ticks),
                group=group,
            )
        self._protect_values()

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
        with _errors_named(self.name):
            ticks = kept_ticks(index, len(self))
        if len(ticks) == len(self):
            return self.replace()

        observed = kept_observations(ticks)
        history = _passed_on(self).of_piece(ticks, name=self.name, observations=self.observations)
        if not self.group:
            history = dataclasses.replace(history, is_group_implied=True)
        assert history.place
        piece = Trajectory(
            name=history.place.piece_name,
            actions=_rows(self.actions, ticks),
            rewards=self.rewards[ticks],
            frames=_frames_at(self, observed),
            observations=_rows(self.observations, observed),
            truncated=self.truncated or bool(observed[-1] < len(self)),
            success=self.success,
            extras=_rows(self.extras, ticks),
            group=self.group or self.name,
        )
        set_history(piece, history)
        return piece

    def replace(self, **fields: Any) -> "Trajectory":
        """Return a copy with other values for some of the constructor's arguments.

        A dict, such as `extras`, is replaced whole. Frames that are not yet decoded stay so, and
        the source's events stay at their ticks.
        """
        arguments = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        for name in fields:
            if name not in arguments:
                raise UsageError(
                    f"{self.name}: a Trajectory has no field {name!r}; {suggest(name, arguments)}"
                )
        arguments |= fields
        has_video = isinstance(arguments["frames"], str | os.PathLike)
        if not has_video and "first_frame" not in fields:
            arguments["first_frame"] = 0

        copy = Trajectory.__new__(Trajectory)
        if has_video and "frames" not in fields:
            # The video is then not read again, and a change to it is still noticed.
            object.__setattr__(copy, _FILE_STATES, _video_states(self))
        Trajectory.__init__(copy, **arguments)
        with _errors_named(self.name):
            history = _history_after_replacing(self, copy)
        if "group" in fields:
            history = dataclasses.replace(history, is_group_implied=False)
        set_history(copy, history)
        return copy

    def images(self) -> Iterator[Array]:
        """Yield the T + 1 frames one at a time, as (H, W, C) uint8.

        Some faults of a video show only at its end, and then raise `TrajectoryError`. So does a
        pairing that is only a guess. Run the iterator out before trusting its frames.
        """
        frames = lazy_frames(self) if isinstance(self.frames, Path) else self.frames
        if frames is None:
            raise UsageError(f"{self.name} has no frames, so it has no images")
        return iter(frames)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        """Be one object to NumPy, which would take a trajectory for a sequence of ticks."""
        holder = np.empty(1, object)
        holder[0] = self
        return holder.reshape(())

    def __repr__(self) -> str:
        return f"<Trajectory {self.name!r}: {len(self):,} ticks>"

    def __getstate__(self) -> dict[str, Any]:
        """Return the fields and the states of the files, so that a pickled copy is watched too."""
        return vars(self) | {_FILE_STATES: _file_states(self), _HISTORY: history_of(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A pickle of the first release lacks these two fields.
        vars(self).update(extras={}, group=None)
        # Pickle's own way to fill a slot is an assignment, which a frozen class refuses.
        for key, value in state.items():
            object.__setattr__(self, key, value)

    def _naming_errors(self, name: str) -> AbstractContextManager[None]:
        return _errors_named(name)

    def _protect_values(self) -> None:
        """Guard against the caller's later changes: copy the arrays, or note their files' state."""
        frames = self.frames
        if isinstance(frames, np.ndarray):
            frames = on_disk.copy_unless_mapped(frames)
        vars(self).update(
            actions=_copied_columns(self.actions),
            rewards=on_disk.copy_unless_large_and_mapped(self.rewards),
            frames=frames,
            observations=_copied_columns(self.observations),
            extras=_copied_columns(self.extras),
        )
        known = _file_states(self)
        states = {
            label: known.get(label) or on_disk.state_of(part)
            for label, part in _parts_on_disk(self).items()
        }
        object.__setattr__(self, _FILE_STATES, states)


class LoadedTrajectory(Trajectory):
    """A trajectory of arrays that nobody will change, as a source reads them. It copies nothing.

    It takes the arguments of `Trajectory`, and the events that the source has `recorded`.
    """

    def __init__(
        self, *arguments: Any, recorded: RecordedEvents = NOTHING_RECORDED, **fields: Any
    ) -> None:
        super().__init__(*arguments, **fields)
        set_history(self, History(recorded))

    def _naming_errors(self, name: str) -> AbstractContextManager[None]:
        return nullcontext()  # A conversion names the recording when it skips it.

    def _protect_values(self) -> None:
        pass


def head(trajectory: Trajectory, ticks: int) -> Trajectory:
    """Return the first `ticks` ticks, without frames. The arrays are views, not copies."""
    is_cut_short = ticks < len(trajectory)
    return LoadedTrajectory(
        name=trajectory.name,
        actions=first_rows(trajectory.actions, ticks),
        rewards=trajectory.rewards[:ticks],
        observations=first_rows(trajectory.observations, ticks + 1),
        truncated=trajectory.truncated or is_cut_short,
        success=trajectory.success,
        extras=first_rows(trajectory.extras, ticks),
        group=trajectory.group,
        recorded=recorded_events(trajectory).at(np.arange(ticks)),
    )


def recorded_events(trajectory: Trajectory) -> RecordedEvents:
    """Return the events that the trajectory's own arrays do not show."""
    return history_of(trajectory).recorded


def history_of(trajectory: Trajectory) -> History:
    """Return what the trajectory carries besides its fields."""
    return getattr(trajectory, _HISTORY, _NO_HISTORY)


def set_history(trajectory: Trajectory, history: History) -> None:
    """Give a trajectory that has just been made its history."""
    object.__setattr__(trajectory, _HISTORY, history)


def lazy_frames(trajectory: Trajectory) -> LazyFrames | None:
    """Return the frames if they are still in a video, be it a recording's or the user's own."""
    frames = trajectory.frames
    if isinstance(frames, LazyFrames):
        return frames
    if not isinstance(frames, Path):
        return None
    return LazyFrames(_own_video(trajectory, frames), np.arange(len(trajectory) + 1))


def content_signature(trajectory: Trajectory) -> str:
    """Return a digest of all but the trajectory's name and its pixels."""
    return signature_of(trajectory, recorded_events(trajectory), trajectory.group)


def stated_group(trajectory: Trajectory) -> str | None:
    """Return the group, unless it is only the name of what the trajectory was made from."""
    return None if history_of(trajectory).is_group_implied else trajectory.group


def own_ties(trajectory: Trajectory, frames_digest: str | None = None) -> tuple[str, ...]:
    """Return the ties of the user's own trajectory that this one is, or was made from.

    A caller that has the digest of its frames gives it, which spares hashing them again.
    """
    inherited = history_of(trajectory).ties
    if inherited is not None:
        return inherited
    if frames_digest is None:
        frames_digest = _frames_digest(trajectory)
    signature = signature_of(trajectory, recorded_events(trajectory), group=None)
    return recording_ties(identity_of(signature, frames_digest), trajectory.name)


def check_mapped_files_unchanged(trajectory: Trajectory) -> None:
    """Refuse a trajectory whose memory-mapped arrays no longer hold what it was given."""
    states = _file_states(trajectory)
    for label, part in _parts_on_disk(trajectory).items():
        before = states.get(label)
        if before and not isinstance(part, Path) and on_disk.has_changed(part, before):
            raise on_disk.changed_error(trajectory.name, label)


@contextmanager
def _errors_named(name: str) -> Iterator[None]:
    """Put a trajectory's name in front of the message of a `TrajectoryError`."""
    try:
        yield
    except TrajectoryError as error:
        raise TrajectoryError(f"{name}: {error}") from None


def _passed_on(trajectory: Trajectory) -> History:
    """Return the history for a piece or a copy. Only the first of them has the whole hashed."""
    history = history_of(trajectory)
    if history.ties is None:
        history = dataclasses.replace(history, ties=own_ties(trajectory))
        set_history(trajectory, history)
    return history


def _frames_digest(trajectory: Trajectory) -> str:
    """Return the digest of the frames, or of their whole video. Files were hashed on arrival."""
    frames = trajectory.frames
    if frames is None:
        return ""
    if isinstance(frames, LazyFrames):
        return frames.video.digest
    label = _video_label(frames) if isinstance(frames, Path) else _mapped_label("frames")
    if state := _file_states(trajectory).get(label):
        return state.digest
    return "" if isinstance(frames, Path) else arrays_hash([frames])


def _own_video(trajectory: Trajectory, path: Path) -> FrameReader:
    # This is the one import against the order of the packages. A reader must not load PyAV.
    from demoprep.sources.videos import VideoFile

    return VideoFile(
        name=trajectory.name,
        length=len(trajectory),
        is_accepted=history_of(trajectory).is_accepted,
        path=path,
        first_frame=trajectory.first_frame,
        state=_file_states(trajectory).get(_video_label(path)),
    )


def _rows(columns: Columns, numbers: Array) -> Columns:
    index = _as_index(numbers)
    return {name: values[index] for name, values in columns.items()}


def _frames_at(trajectory: Trajectory, numbers: Array) -> Array | LazyFrames | None:
    frames = trajectory.frames
    if isinstance(frames, np.ndarray):
        return frames[_as_index(numbers)]
    if isinstance(frames, Path):
        return LazyFrames(_own_video(trajectory, frames), numbers)
    if frames is None:
        return None
    return LazyFrames(frames.video, frames.ticks[numbers])


def _as_index(numbers: Array) -> slice | Array:
    """Return rising numbers as a slice where that can be, for then a mapped array stays on disk."""
    if has_gaps(numbers):
        return numbers
    return slice(numbers[0], numbers[-1] + 1)


def _history_after_replacing(original: Trajectory, copy: Trajectory) -> History:
    history = _passed_on(original)
    lazy = lazy_frames(original)
    if lazy and not _has_same_frames(original, copy):
        history = dataclasses.replace(history, replaced_video=lazy.video)
    if len(copy) != len(original):
        return history.with_other_length(len(original), len(copy))
    if copy.name != original.name:
        history = dataclasses.replace(history, place=None)
    return history.with_other_observations(original.observations, copy.observations)


def _has_same_frames(original: Trajectory, copy: Trajectory) -> bool:
    """Compare with an original whose frames are in a video."""
    return type(copy.frames) is type(original.frames) and copy.frames == original.frames


def _video_states(trajectory: Trajectory) -> dict[str, on_disk.FileState | None]:
    assert isinstance(trajectory.frames, Path)
    label = _video_label(trajectory.frames)
    return {label: _file_states(trajectory).get(label)}


def _video_label(path: Path) -> str:
    return f"its video {path}"


def _mapped_label(array_label: str) -> str:
    return f"the memory-mapped file of its {array_label}"


def _copied_columns(columns: Columns) -> Columns:
    return {name: on_disk.copy_unless_large_and_mapped(values) for name, values in columns.items()}


def _file_states(trajectory: Trajectory) -> dict[str, on_disk.FileState | None]:
    """Return the state of each part on disk when the trajectory was made, by the part's label.

    This is no method, because every method of `Trajectory` that others can call is public for
    good. A `LoadedTrajectory` notes no states, so its slot is empty.
    """
    return getattr(trajectory, _FILE_STATES, {})


def _parts_on_disk(trajectory: Trajectory) -> dict[str, on_disk.Part]:
    """Return the memory-mapped arrays and the video, by the label that a message gives them."""
    arrays = {}
    for name, values in trajectory.actions.items():
        arrays[f"action {name!r}"] = values
    for name, values in trajectory.observations.items():
        arrays[f"observation {name!r}"] = values
    for name, values in trajectory.extras.items():
        arrays[f"extra {name!r}"] = values
    if isinstance(trajectory.frames, np.ndarray):
        arrays["frames"] = trajectory.frames

    parts: dict[str, on_disk.Part] = {}
    for label, values in arrays.items():
        if on_disk.is_mapped(values):
            parts[_mapped_label(label)] = values
    if isinstance(trajectory.frames, Path):
        parts[_video_label(trajectory.frames)] = trajectory.frames
    return parts
