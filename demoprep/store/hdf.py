"""A new HDF5 file, written so that a reader can go straight to each column's bytes."""

import io
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import h5py
import numpy as np
from numpy.typing import DTypeLike

from demoprep.base.arrays import Array, as_bytes
from demoprep.store import layout
from demoprep.store.checksums import CHECKSUMS, ENTRY_BYTES, ENTRY_TYPE, block_count
from demoprep.store.sink import Sink

_METADATA_BYTES = 4096  # With this much room for HDF5's own data, the frames start on a page.


class ColumnFile:
    """An HDF5 file that is being written. Columns are named by paths such as `steps/action`.

    It holds no timestamps, so the same columns always give the same bytes. A failed write shows
    only at the end of a `checked` block, so write inside one.

    It uses h5py's low-level calls. `create_dataset` takes three times as long and a shard has
    dozens of columns, so that saves about 5% of a small reshape.

    Attributes:
        offsets: The byte at which each contiguous column starts. It is 0 for an empty one.
    """

    def __init__(self, path: Path | None) -> None:
        """Without a `path` the file stays in memory, which tells how large it would be."""
        self._group_settings = h5py.h5p.create(h5py.h5p.GROUP_CREATE)
        self._group_settings.set_obj_track_times(False)
        self._column_settings = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        self._column_settings.set_obj_track_times(False)
        # A column gets its offset at once, and is not filled with zeros before it is written.
        self._column_settings.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
        self._column_settings.set_fill_time(h5py.h5d.FILL_TIME_NEVER)
        self._scratch_files: list[IO[bytes]] = []
        self._open(path)

    def _open(self, path: Path | None) -> None:
        self.path = path
        self.offsets: dict[str, int] = {}
        self._sink = Sink(path)
        self._hdf = h5py.File(
            self._sink, "w", alignment_interval=layout.ALIGNMENT, meta_block_size=_METADATA_BYTES
        )
        self._groups: dict[str, Any] = {"": self._hdf.id}

    def create(self, path: str, shape: tuple[int, ...], dtype: DTypeLike) -> None:
        """Add a contiguous column, to be filled by `write`."""
        hdf_type = h5py.h5t.py_create(np.dtype(dtype), logical=True)
        hdf_shape = h5py.h5s.create_simple(shape)
        group, name = self._group_and_name(path)
        column = h5py.h5d.create(group, name, hdf_type, hdf_shape, dcpl=self._column_settings)
        self.offsets[path] = column.get_offset() or 0

    def create_gzip(self, path: str, shape: tuple[int, ...], level: int) -> Any:
        """Add a uint8 column with a deflated chunk for each row, and return h5py's `DatasetID`."""
        group, name = self._group_and_name(path)
        dataset = h5py.Group(group).create_dataset(
            name,
            shape,
            np.uint8,
            chunks=(1, *shape[1:]),
            compression="gzip",
            compression_opts=level,
        )
        return dataset.id

    def link(self, path: str, existing: str) -> None:
        """Give the column at `existing` a second path."""
        group, name = self._group_and_name(path)
        existing_group, existing_name = self._group_and_name(existing)
        group.links.create_hard(name, existing_group, existing_name)
        self.offsets[path] = self.offsets[existing]

    def write(self, path: str, start: int, values: Array) -> None:
        """Write a contiguous column's rows from `start` on, straight to the file."""
        if values.size:
            row_bytes = values.nbytes // len(values)
            self._sink.seek(self.offsets[path] + start * row_bytes)
            self._sink.write(as_bytes(values))

    def reserve_checksums(self) -> None:
        """Add the table of checksums, as zeros after all other columns."""
        end = self._hdf.id.get_filesize()
        length = block_count(end) + 1  # HDF5 may put more of its own data in between.
        self.create(CHECKSUMS, (length,), ENTRY_TYPE)
        while self.offsets[CHECKSUMS] + length * ENTRY_BYTES <= end:
            # HDF5 has put it into a gap. A longer one will not fit there.
            del self._hdf[CHECKSUMS]
            length *= 2
            self.create(CHECKSUMS, (length,), ENTRY_TYPE)
        self.write(CHECKSUMS, 0, np.zeros(length, ENTRY_TYPE))

    def set_attributes(self, **attributes: object) -> None:
        self._hdf.attrs.update(attributes)

    def raise_attribute(self, name: str, least: int) -> None:
        """Set a number that several columns share, unless it is higher already."""
        self._hdf.attrs[name] = max(self._hdf.attrs.get(name, least), least)

    def scratch_file(self) -> IO[bytes]:
        """Open a file on the same disk. It is gone once this one is closed, or the process ends."""
        if not self.path:
            return io.BytesIO()
        scratch = tempfile.TemporaryFile(prefix=".", dir=self.path.parent)  # noqa: SIM115
        self._scratch_files.append(scratch)
        return scratch

    def checked(self) -> AbstractContextManager[None]:
        """Raise `OSError` at the end of the block if any write has failed."""
        return self._sink.checked()

    @contextmanager
    def start_over(self) -> Iterator[Any]:
        """Go on in a new, empty file with another `path`.

        The block is given the old file as an `h5py.File` to copy from. Then that is removed.
        """
        assert self.path
        old_path = self.path
        old_sink = self._sink
        old_hdf = self._hdf
        try:
            self._open(old_path.with_suffix(".short.tmp"))
            # Reading the old file flushes it. If that fails, what is read is not what was written.
            with old_sink.checked(), self.checked():
                yield old_hdf
        finally:
            _close(old_hdf, old_sink)
            old_path.unlink()

    def close(self) -> int:
        """Close the file, and return its size in bytes."""
        for scratch in self._scratch_files:
            with suppress(OSError):  # What it has not written yet is no longer needed.
                scratch.close()
        return _close(self._hdf, self._sink)

    def _group_and_name(self, path: str) -> tuple[Any, bytes]:
        """Split a path into its group, which is created if need be, and its last part."""
        group_path, _, name = path.rpartition("/")
        if group_path not in self._groups:
            parent, group_name = self._group_and_name(group_path)
            group = h5py.h5g.create(parent, group_name, gcpl=self._group_settings)
            self._groups[group_path] = group
        return self._groups[group_path], name.encode()


def _close(hdf: Any, sink: Sink) -> int:
    with sink:
        hdf.close()
        return sink.seek(0, io.SEEK_END)
