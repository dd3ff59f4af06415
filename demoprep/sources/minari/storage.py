"""Reads a dataset's episodes, and gives their arrays the names of demoprep's fields.

`minari.load_dataset` is not used. It looks for an id and not for a path, refuses the versions that
it does not list, and makes the environment if the metadata lacks a space. The metadata's `env_spec`
names code, and is never run here.

An episode's seed and reset options are not kept. Minari stores no checksums, so a value that has
changed on disk goes unseen.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Self

import numpy as np

from demoprep.base.arrays import Array, Columns, survives_cast
from demoprep.data.declared import Declaration
from demoprep.data.names import CAMERA
from demoprep.errors import DemoprepError, MissingExtraError, TrajectoryError, listing
from demoprep.media.blobs import DOWNLOAD_AGAIN, check_resources
from demoprep.sources.minari import files
from demoprep.sources.minari.files import ACTIONS, END_FLAGS, INFOS, OBSERVATIONS, REWARDS

try:
    from demoprep.sources.minari import values
    from demoprep.sources.minari.declaration import (
        declaration_of,
        layout_of,
        named_cameras,
        with_wide_camera,
    )
    from demoprep.sources.minari.layout import Layout, Leaf, check_unique, needs_axis
except ImportError:
    raise MissingExtraError("minari") from None

_INFO = "info"  # The names of the extras that come from infos begin with this.

Span = tuple[int, int]
"""The first tick of a piece of an episode, and the one after its last."""


@dataclass(frozen=True, kw_only=True)
class StoredEpisode:
    """An episode of T ticks, with its values in the types in which they are stored.

    Attributes:
        rewards: (T,).
        actions, extras, end_flags: (T, ...) by name.
        observations: (T+1, ...) by name, without the frames.
        cameras: The T + 1 frames of each as they lie on disk, as pixels or the bytes of JPEGs.
        left_out: The names of the infos and columns that hold no numbers for each step.
    """

    rewards: Array
    actions: Columns
    extras: Columns
    end_flags: Columns
    observations: Columns
    cameras: Columns
    left_out: list[str]

    def piece(self, start: int, stop: int) -> Self:
        """Return the ticks from `start` to before `stop`, and the observations around them."""

        def cut(columns: Columns, end: int) -> Columns:
            return {name: column[start:end] for name, column in columns.items()}

        return replace(
            self,
            rewards=self.rewards[start:stop],
            actions=cut(self.actions, stop),
            extras=cut(self.extras, stop),
            end_flags=cut(self.end_flags, stop),
            observations=cut(self.observations, stop + 1),
            cameras=cut(self.cameras, stop + 1),
        )


@dataclass(frozen=True)
class Storage:
    """One dataset's `data` folder. It reads a whole episode at a time, and holds no file open.

    Attributes:
        dataset_id: Such as "D4RL/door/human-v2", or "" if there is none.
        data_format: "hdf5", "arrow" or "parquet".
        episode_count: The episodes are numbered from 0 to one less than this.
        cameras: The images that an export has named as cameras.
    """

    folder: Path
    dataset_id: str
    data_format: str
    episode_count: int
    declaration: Declaration
    cameras: tuple[str, ...] = ()

    @classmethod
    def open(cls, folder: Path) -> Self:
        """Read a dataset's metadata. Here and later, a fault raises `TrajectoryError`."""
        metadata = files.read_metadata(folder)
        with _reading("its spaces"):
            declaration = declaration_of(metadata)
        storage = cls(
            folder=folder,
            dataset_id=str(metadata.get("dataset_id") or ""),
            data_format=metadata["data_format"],
            episode_count=int(metadata["total_episodes"]),
            declaration=declaration,
            cameras=named_cameras(metadata),
        )
        if storage._would_round_camera():
            return replace(storage, declaration=declaration_of(with_wide_camera(metadata)))
        return storage

    @property
    def layout(self) -> Layout:
        declared = self.declaration
        return layout_of(declared.observation_space, declared.action_space, self.cameras)

    def notes(self) -> list[str]:
        """Return what a user may not expect of the fields, judging by the first episode."""
        notes = self.layout.notes()
        with suppress(TrajectoryError):  # The survey names the episode.
            if names := listing(self.episode(0).left_out):
                notes.append(f"only numbers for each step become extras, so not {names}")
        return notes

    def episode(self, number: int) -> StoredEpisode:
        """Read an episode without decoding its frames."""
        with self._arrays(number) as arrays:
            # Each array is taken out in its turn, and those that are left become the extras.
            rewards = arrays.pop(REWARDS)
            ticks = len(rewards)
            end_flags = {name: arrays.pop(name) for name in END_FLAGS}
            if any(flags.shape != (ticks,) for flags in end_flags.values()):
                raise TrajectoryError(
                    f"its terminations and truncations are not one for each of its {ticks:,} "
                    f"steps; {DOWNLOAD_AGAIN}"
                )
            cameras = {
                leaf.name: values.frames(leaf, _take(arrays, OBSERVATIONS, leaf), ticks)
                for leaf in self.layout.cameras.values()
            }
            observations = {
                leaf.name: values.decoded(leaf, _take(arrays, OBSERVATIONS, leaf))
                for leaf in self.layout.leaves_below(OBSERVATIONS, arrays)
            }
            actions = {
                leaf.name: _action(leaf, _take(arrays, ACTIONS, leaf))
                for leaf in self.layout.leaves_below(ACTIONS, arrays)
            }
            check_unique(map(_extra_name, arrays))
            rest = {_extra_name(path): values.step_values(arrays[path], ticks) for path in arrays}
        return StoredEpisode(
            rewards=rewards,
            actions=actions,
            extras={name: column for name, column in rest.items() if column is not None},
            end_flags=end_flags,
            observations=observations,
            cameras=cameras,
            left_out=[name for name, column in rest.items() if column is None],
        )

    def frame(self, camera: str, row: Array | bytes) -> Array:
        """Return one of the rows that an episode has for a camera as (H, W, C) uint8."""
        layout = self.layout
        with _reading("its images"):
            return values.frame(layout.cameras[camera], row).reshape(layout.frame_shapes[camera])

    def spans(self, number: int) -> list[Span | None]:
        """Return the pieces that an episode's end flags cut it into, or None for the whole."""
        with suppress(TrajectoryError), self._arrays(number, only=END_FLAGS) as flags:
            is_end = np.logical_or(*flags.values()).reshape(-1)  # (T,)
            if cuts := (np.flatnonzero(is_end[:-1]) + 1).tolist():
                return list(pairwise([0, *cuts, len(is_end)]))
        return [None]

    def episode_bytes(self, number: int) -> int:
        """Return an episode's size on disk. In one HDF5 file, each counts for an equal share."""
        if self.data_format == files.HDF5:
            return files.main_file(self.folder).size() // self.episode_count
        return files.bytes_in(self.folder / str(number))

    def _would_round_camera(self) -> bool:
        """Whether float32 would round the action `camera`. Minari stores what the agent gave."""
        camera = next((leaf for leaf in self.layout.actions if leaf.name == CAMERA), None)
        if camera is None:
            return False
        for number in range(self.episode_count):
            # The survey skips an episode that cannot be read.
            with suppress(TrajectoryError), self._arrays(number, only=[ACTIONS]) as arrays:
                turns = _take(arrays, ACTIONS, camera)
                if not survives_cast(turns[np.isfinite(turns)], np.float32).all():
                    return True
        return False

    @contextmanager
    def _arrays(self, number: int, only: Sequence[str] | None = None) -> Iterator[Columns]:
        with _reading("it"):
            yield files.read_episode(self.folder, self.data_format, number, only)


def _take(arrays: Columns, root: str, leaf: Leaf) -> Array:
    path = leaf.path(root)
    if path not in arrays:
        raise TrajectoryError(
            f"it has no array {path!r}, which its space declares; mend the space in the dataset's "
            f"metadata, or {DOWNLOAD_AGAIN}"
        )
    return arrays.pop(path)


def _action(leaf: Leaf, stored: Array) -> Array:
    column = values.decoded(leaf, stored)
    return column[:, np.newaxis] if needs_axis(leaf) and column.ndim == 1 else column


def _extra_name(path: str) -> str:
    first, *keys = path.split("/")
    return ".".join([_INFO if first == INFOS else first, *keys])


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
