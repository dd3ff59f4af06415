"""Records live episodes tick by tick, as trajectories that `convert` takes.

A trajectory has the game's own frames and raw rewards, before any shaping. Its actions are those
that the wrapper sent, without the noise that an inner wrapper may add. Only the running episode is
held, so it is lost if the process is killed.
"""

import logging
import tempfile
import uuid
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from typing import Any

import numpy as np

from demoprep.base import checks
from demoprep.base.arrays import Array, Columns
from demoprep.data.inputs import checked_extras
from demoprep.data.schema import Field
from demoprep.data.trajectory import Trajectory
from demoprep.errors import TrajectoryError, UsageError
from demoprep.replay.agent.export import played_trajectory
from demoprep.shaping.observations import encode_fields
from demoprep.shaping.spec import DatasetSpec

log = logging.getLogger("demoprep")

_FRAME_BYTES_IN_MEMORY = 64 * 2**20
"""A camera with more frames than this in an episode has them in a temporary file."""


class Recorder:
    """Collects the ticks of the running episode, and hands each episode to the user's function."""

    def __init__(
        self, spec: DatasetSpec, record: Callable[[Trajectory], object], fps: float | None
    ) -> None:
        if not callable(record):
            raise UsageError(
                "record must be a function that takes a Trajectory, such as a list's append, "
                f"not {record!r:.60}"
            )
        self._spec = spec
        self._record = record
        self._fps = fps
        self._relabelled_ids: set[int] = set()
        self._frames: dict[str, _FrameFile] = {}
        self._forget_episode()

    def begin(self, first_fields: Columns) -> None:
        """Start an episode with the fields of the observation that `reset` gave."""
        self._frames = {name: _FrameFile(first_fields[name].shape) for name in self._spec.cameras}
        self._add_observation(first_fields)

    def checked_extras(self, given: Mapping[str, Any] | None) -> Columns:
        """Return a copy of one tick's extras, which must be like those of the ticks before."""
        table = checks.table("extras", {} if given is None else given)
        try:
            columns = checked_extras(checks.with_step_axis("extras", table), ticks=1)
        except TrajectoryError as error:
            raise UsageError(str(error)) from None
        extras = {name: np.array(column[0]) for name, column in columns.items()}
        if self._extras and _shapes(extras) != _shapes(self._extras[0]):
            raise UsageError(
                f"the extras of this episode have the names and shapes {_shapes(self._extras[0])}, "
                f"not {_shapes(extras)}; give the same ones with every step"
            )
        return extras

    def add_tick(
        self, action: Columns, reward: float, next_fields: Columns, extras: Columns
    ) -> None:
        """Add a tick's encoded action, and what followed. `extras` are from `checked_extras`."""
        self._add_observation(next_fields)
        self._actions.append(action)
        self._rewards.append(reward)
        self._extras.append(extras)

    def warn_if_relabelled(self, played_id: int, *, label: int) -> None:
        """Say once for each id if a conversion would give its ticks another one."""
        if label == played_id or played_id in self._relabelled_ids:
            return
        self._relabelled_ids.add(played_id)
        names = self._spec.primitives.names
        log.warning(
            "warning: the recipe labels what the action %r played as %s, and so will a conversion "
            "of this recording; to keep the id that was chosen, give it as an extra",
            names[played_id],
            repr(names[label]) if label >= 0 else "no action",
        )

    def finish(self, *, terminated: bool) -> None:
        """Hand over the running episode, if there is one and it has a tick."""
        try:
            trajectory = self._trajectory(terminated=terminated) if self._rewards else None
        finally:
            for frames in self._frames.values():
                frames.close()
            self._forget_episode()
        if trajectory is not None:
            self._record(trajectory)

    def _forget_episode(self) -> None:
        self._frames = {}
        self._observations: list[Columns] = []
        self._actions: list[Columns] = []
        self._rewards: list[float] = []
        self._extras: list[Columns] = []

    def _add_observation(self, fields: Columns) -> None:
        for camera, frames in self._frames.items():
            frames.append(fields[camera])
        self._observations.append({name: fields[name] for name in self._spec.schema.observations})

    def _trajectory(self, *, terminated: bool) -> Trajectory:
        schema = self._spec.schema
        actions = _stacked(self._actions)
        observations = encode_fields(
            schema.observations,
            label="the environment's observation",
            given=_stacked(self._observations),
            count=len(self._observations),
        )
        return played_trajectory(
            {camera: file.array() for camera, file in self._frames.items()},
            name=_new_name(),
            actions={name: field.decode(actions[name]) for name, field in schema.actions.items()},
            rewards=self._rewards,
            observations={
                name: _as_recorded(field, observations[name])
                for name, field in schema.observations.items()
            },
            extras=_stacked(self._extras),
            truncated=not terminated,
            fps=self._fps,
        )


class _FrameFile:
    """The frames of one episode. They move from memory to a temporary file once they are many."""

    def __init__(self, frame_shape: tuple[int, ...]) -> None:
        self._frame_shape = frame_shape
        self._count = 0
        self._file = tempfile.SpooledTemporaryFile(_FRAME_BYTES_IN_MEMORY)  # noqa: SIM115

    def append(self, frame: Array) -> None:
        if frame.shape != self._frame_shape or frame.dtype != np.uint8:
            raise UsageError(
                f"the frames of a recorded episode must all be uint8 of shape {self._frame_shape}, "
                f"not {frame.dtype} of shape {frame.shape}; resize them inside the environment"
            )
        self._file.write(frame.tobytes())
        self._count += 1

    def array(self) -> Array:
        """Return the (count, H, W, C) frames. A mapping keeps the file alive after `close`."""
        shape = (self._count, *self._frame_shape)
        if self._file.tell() > _FRAME_BYTES_IN_MEMORY:
            self._file.flush()
            return np.memmap(self._file, dtype=np.uint8, mode="r", shape=shape)
        self._file.seek(0)
        return np.ndarray(shape, np.uint8, buffer=self._file.read())

    def close(self) -> None:
        self._file.close()


def _new_name() -> str:
    """Return a name that sorts by time. No seed affects its random end, so none is repeated."""
    return f"play-{datetime.now(UTC):%Y%m%d-%H%M%S-%f}-{uuid.uuid4().hex[:12]}"


def _shapes(values: Columns) -> dict[str, tuple[int, ...]]:
    return {name: value.shape for name, value in values.items()}


def _stacked(rows: list[Columns]) -> Columns:
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def _as_recorded(field: Field, encoded: Array) -> Array:
    """Return enums as text, and integers in the dataset's compact type if that holds them."""
    stored = encoded.astype(field.stored)
    return field.decode(stored if np.array_equal(stored, encoded) else encoded)
