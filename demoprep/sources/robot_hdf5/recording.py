"""Presents an episode of a robot's HDF5 file as a recording."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import h5py

from demoprep.base.hashing import arrays_hash, digest
from demoprep.data.notices import Warn
from demoprep.data.trajectory import Trajectory
from demoprep.errors import TrajectoryError
from demoprep.media.blobs import UNREADABLE, Blob
from demoprep.sources.recording import Recording
from demoprep.sources.robot_hdf5.episode import Episode
from demoprep.sources.robot_hdf5.files import Stored, opened
from demoprep.sources.robot_hdf5.layouts import Layout

WHOLE_FILE = "/"


@dataclass(frozen=True, kw_only=True)
class Hdf5Recording(Recording):
    """One episode. Its digests are of its own values, so they stay the same when its file grows.

    Attributes:
        file: The file that holds it.
        group: Its path there, or `WHOLE_FILE`.
        layout: That of the file.
        episodes_in_file: How many share the file's size.
        extras: The paths of its datasets that become extras.
    """

    file: Blob
    group: str
    layout: Layout
    episodes_in_file: int = 1
    extras: tuple[str, ...] = ()

    def load(self, warn: Warn) -> Trajectory:
        with self._episode() as (_, episode):
            return episode.trajectory(self.origin.name, self.extras, warn)

    def signature(self) -> str:
        try:
            with self._episode() as (_, episode):
                frames = episode.camera_paths()
                described = {
                    path: _described(dataset, with_values=path not in frames)
                    for path, dataset in episode.datasets.items()
                }
                return digest([described, episode.stated()])
        except TrajectoryError:
            return UNREADABLE

    def image_digest(self) -> str:
        try:
            with self._episode() as (file, episode):
                hashes = []
                for _, camera in sorted(episode.cameras().items()):
                    frame_count = episode.steps + bool(camera.closing)
                    hashes.append(arrays_hash(camera.rows(file, range(frame_count))))
                return digest(hashes) if hashes else ""
        except TrajectoryError:
            return UNREADABLE

    def files(self) -> list[Blob]:
        # An append remembers one pair of digests for a list of files, so a shared file is no use.
        return [self.file] if self.group == WHOLE_FILE else []

    def size(self) -> int:
        return self.file.size() // self.episodes_in_file

    @contextmanager
    def _episode(self) -> Iterator[tuple[h5py.File, Episode]]:
        """Open its file, and give that and the episode."""
        with opened(self.file) as file:
            yield file, Episode(self.file, file[self.group], self.layout)


def _described(dataset: Stored, *, with_values: bool) -> list[object]:
    """Return a dataset's type, its shape and the hash of its values. Objects are never used."""
    description: list[object] = [dataset.dtype.str, dataset.shape]
    if with_values and dataset.rows and not dataset.values.dtype.hasobject:
        description.append(arrays_hash([dataset.values]))
    return description
