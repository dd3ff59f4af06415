"""Reads a dataset's episodes, and gives their arrays the names of demoprep's fields.

`minari.load_dataset` is not used. It looks for an id and not for a path, refuses the versions that
it does not list, and makes the environment if the metadata lacks a space.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from demoprep.base.arrays import Array, Columns, survives_cast
from demoprep.data.extras import INFO
from demoprep.data.minecraft import CAMERA
from demoprep.errors import DemoprepError, MissingExtraError, TrajectoryError, listing
from demoprep.media.blobs import DOWNLOAD_AGAIN, Blob, check_resources
from demoprep.sources.minari.files import (
    ACTIONS,
    END_FLAGS,
    INFOS,
    OBSERVATIONS,
    OUTCOMES,
    read_episode,
)
from demoprep.sources.minari.metadata import HDF5, MAIN_FILE, Metadata, bytes_in

try:
    from gymnasium import spaces
    from minari.serialization import deserialize_space, serialize_space

    from demoprep.sources.minari import jpeg, values
    from demoprep.sources.minari.declaration import declaration_of
    from demoprep.sources.minari.layout import (
        Keys,
        Layout,
        Leaf,
        action_leaves,
        check_unique,
        needs_axis,
        undeclared_action,
        undeclared_observation,
        with_member,
    )
except ImportError:
    raise MissingExtraError("minari") from None

Span = tuple[int, int]
"""The first tick of a piece of an episode, and the one after its last."""


@dataclass(frozen=True, kw_only=True)
class StoredEpisode:
    """An episode of T ticks, with its values in the types in which they are stored.

    Attributes:
        actions, extras: (T, ...) by name.
        observations: (T+1, ...) by name, without the frames.
        rewards, terminations, truncations: (T,).
        stored_frames: The T + 1 frames as they lie on disk, each pixels or the bytes of a JPEG.
            It is empty for a dataset with no images.
        left_out: The names of the infos and columns that hold no numbers for each step.
    """

    actions: Columns
    observations: Columns
    extras: Columns
    rewards: Array
    terminations: Array
    truncations: Array
    stored_frames: Array
    left_out: list[str]

    def piece(self, start: int, stop: int) -> "StoredEpisode":
        """Return the ticks from `start` to before `stop`, and the observations around them."""
        ticks = slice(start, stop)
        observed = slice(start, stop + 1)
        return StoredEpisode(
            actions={name: column[ticks] for name, column in self.actions.items()},
            observations={name: column[observed] for name, column in self.observations.items()},
            extras={name: column[ticks] for name, column in self.extras.items()},
            rewards=self.rewards[ticks],
            terminations=self.terminations[ticks],
            truncations=self.truncations[ticks],
            stored_frames=self.stored_frames[observed],
            left_out=self.left_out,
        )


class Storage:
    """One dataset's `data` folder. It holds no file open, so it can be sent to a worker.

    It reads a whole episode at a time. What cannot be read raises `TrajectoryError`.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.metadata = Metadata.read(folder)
        with _reading("its spaces"):
            observation_space = deserialize_space(self.metadata.observation_space)
            action_space = deserialize_space(self.metadata.action_space)
        wider_space = self._space_for_exact_camera(action_space)
        if wider_space is not None:
            action_space = wider_space
            self.metadata = replace(self.metadata, action_space=str(serialize_space(wider_space)))
        self.layout = Layout(observation_space, action_space)
        self.declaration = declaration_of(self.metadata, self.layout.actions)

    def __setstate__(self, state: dict[str, Any]) -> None:
        # The pickle of a trajectory from version 0.1 has Minari's readers, and no declaration.
        is_current = "declaration" in state
        vars(self).update(state if is_current else vars(Storage(state["_folder"])))

    def notes(self) -> list[str]:
        """Return what a user may not expect of the fields, judging by the first episode."""
        notes = self.layout.notes()
        try:
            left_out = self.episode(0).left_out
        except TrajectoryError:
            return notes  # The survey names the episode.
        if left_out:
            notes.append(f"only numbers for each step become extras, so not {listing(left_out)}")
        return notes

    def episode(self, number: int) -> StoredEpisode:
        """Read an episode without decoding its frames."""
        with _reading("it"):
            arrays, counted_ticks = read_episode(self._folder, self.metadata.data_format, number)
            # Each array is taken out in its turn, and those that are left become the extras.
            rewards, terminations, truncations = (arrays.pop(name) for name in OUTCOMES)
            _check_whole(len(rewards), counted_ticks)
            image = self.layout.image
            frames = _take_frames(arrays, image) if image else np.empty(0)
            observations = self._take_observations(arrays)
            actions = self._take_actions(arrays)
            extras, left_out = _extras(arrays, ticks=len(rewards))
        return StoredEpisode(
            actions=actions,
            observations=observations,
            extras=extras,
            rewards=rewards,
            terminations=terminations,
            truncations=truncations,
            stored_frames=frames,
            left_out=left_out,
        )

    def spans(self, number: int) -> list[Span | None]:
        """Return the span of each piece that an episode's end flags cut it into.

        That is one None if the episode stays whole, or if it cannot be read.
        """
        try:
            with _reading("it"):
                flags, _ = read_episode(self._folder, self.metadata.data_format, number, END_FLAGS)
                is_end = np.logical_or(*flags.values()).reshape(-1)  # (T,)
        except TrajectoryError:
            return [None]
        cuts = (np.flatnonzero(is_end[:-1]) + 1).tolist()
        return list(pairwise([0, *cuts, len(is_end)])) if cuts else [None]

    def frame(self, stored: Array | bytes) -> Array:
        """Return one of an episode's `stored_frames` as (H, W, C) uint8."""
        assert self.layout.image and self.layout.frame_shape
        with _reading("its images"):
            is_pixels = isinstance(stored, np.ndarray) and stored.ndim > 1
            pixels = np.asarray(stored) if is_pixels else jpeg.decode(stored)
            (frame,) = values.checked(self.layout.image, pixels[np.newaxis])
        # A view would keep all these frames in memory while the next episode's are read.
        return np.array(frame.reshape(self.layout.frame_shape), np.uint8)

    def episode_bytes(self, number: int) -> int:
        """Return an episode's size on disk. In one HDF5 file, each counts for an equal share."""
        if self.metadata.data_format != HDF5:
            return bytes_in(self._folder / str(number))
        return Blob(MAIN_FILE, self._folder / MAIN_FILE).size() // self.metadata.episode_count

    def _space_for_exact_camera(self, space: spaces.Space[Any]) -> spaces.Space[Any] | None:
        """Return the action space with a float64 `camera`, if float32 would round a stored one.

        Minari stores what the agent gave, whatever the space says. demoprep's `camera` is float32,
        and one of float64 gets another name.
        """
        camera = next((leaf for leaf in action_leaves(space) if leaf.name == CAMERA), None)
        numbers = range(self.metadata.episode_count)
        if camera is None or all(self._fits_float32(camera, number) for number in numbers):
            return None
        assert isinstance(camera.space, spaces.Box)
        low, high = np.array([camera.space.low, camera.space.high], np.float64)
        wider = spaces.Box(low, high, dtype=np.float64)
        return with_member(space, camera.keys, wider)

    def _fits_float32(self, action: Leaf, number: int) -> bool:
        try:
            with _reading("it"):
                arrays, _ = read_episode(self._folder, self.metadata.data_format, number, [ACTIONS])
                stored = _take(arrays, ACTIONS, action)
                return bool(survives_cast(stored[np.isfinite(stored)], np.float32).all())
        except TrajectoryError:
            return True  # The survey skips the episode.

    def _take_observations(self, arrays: Columns) -> Columns:
        leaves = _all_leaves(arrays, OBSERVATIONS, self.layout.observations, undeclared_observation)
        return {
            leaf.name: values.decoded(leaf, _take(arrays, OBSERVATIONS, leaf)) for leaf in leaves
        }

    def _take_actions(self, arrays: Columns) -> Columns:
        actions = {}
        for leaf in _all_leaves(arrays, ACTIONS, self.layout.actions, undeclared_action):
            column = values.decoded(leaf, _take(arrays, ACTIONS, leaf))
            lacks_axis = needs_axis(leaf) and column.ndim == 1
            actions[leaf.name] = column[:, np.newaxis] if lacks_axis else column
        return actions


def _all_leaves(
    arrays: Columns, root: str, declared: list[Leaf], undeclared: Callable[[Keys], Leaf]
) -> list[Leaf]:
    """Return the declared leaves, and one for each other array below the path `root`."""
    declared_paths = {leaf.path(root) for leaf in declared}
    leaves = list(declared)
    for path in arrays:
        first, *keys = path.split("/")
        if first == root and path not in declared_paths:
            leaves.append(undeclared(tuple(int(key) if key.isdecimal() else key for key in keys)))
    check_unique(leaf.name for leaf in leaves)
    return leaves


def _take(arrays: Columns, root: str, leaf: Leaf) -> Array:
    path = leaf.path(root)
    if path not in arrays:
        raise TrajectoryError(
            f"it has no array {path!r}, which its space declares; mend the space in the dataset's "
            f"metadata, or {DOWNLOAD_AGAIN}"
        )
    return arrays.pop(path)


def _take_frames(arrays: Columns, image: Leaf) -> Array:
    frames = values.checked(image, _take(arrays, OBSERVATIONS, image))
    if frames.dtype not in (np.uint8, object):
        raise TrajectoryError(
            f"its images are stored as {frames.dtype}, but their space declares uint8; mend the "
            "space in the dataset's metadata"
        )
    return frames


def _extras(arrays: Columns, ticks: int) -> tuple[Columns, list[str]]:
    """Return the (T, ...) extras among the infos and columns, and the names of the others."""
    names = [_extra_name(path) for path in arrays]
    check_unique(names)
    extras = {}
    left_out = []
    for name, stored in zip(names, arrays.values(), strict=True):
        column = values.step_values(stored, ticks)
        if column is None:
            left_out.append(name)
        else:
            extras[name] = column
    return extras, left_out


def _extra_name(path: str) -> str:
    first, *keys = path.split("/")
    return ".".join([INFO if first == INFOS else first, *keys])


def _check_whole(ticks: int, counted_ticks: int) -> None:
    if ticks < counted_ticks:
        raise TrajectoryError(
            f"it has only {ticks:,} of its {counted_ticks:,} steps; {DOWNLOAD_AGAIN}"
        )


@contextmanager
def _reading(what: str) -> Iterator[None]:
    """Explain a failure to read `what`."""
    try:
        yield
    except (DemoprepError, MemoryError):
        raise
    except Exception as error:
        # Damage shows as any error of h5py, PyArrow or Pillow, or as a failed assert.
        check_resources(error)
        cause = f"{type(error).__name__}: {error!s:.120}".partition("\n")[0].removesuffix(": ")
        raise TrajectoryError(f"Minari cannot read {what} ({cause}); {DOWNLOAD_AGAIN}") from None
