"""Opens an HDF5 file and reads its parts, so that any fault is a `TrajectoryError`."""

import json
from collections.abc import Container, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import h5py
import numpy as np

from demoprep.base.arrays import Array
from demoprep.errors import DemoprepError, TrajectoryError
from demoprep.media.blobs import Blob
from demoprep.sources.minari.files import open_hdf5

# What h5py raises besides an OSError, as when a dataset stands where a group should.
_DAMAGE = (AttributeError, KeyError, OverflowError, RuntimeError, TypeError, ValueError)


@contextmanager
def opened(blob: Blob) -> Iterator[h5py.File]:
    """Open a file. Damage that shows inside the block is explained too."""
    if blob.span or blob.member:
        raise TrajectoryError("HDF5 cannot be read inside an archive; unpack the archive first")
    with blob.open():  # It names a missing file, an LFS pointer, and an OSError as damage.
        assert blob.path
        try:
            file = open_hdf5(blob.path)
        except DemoprepError as in_use:  # A recorder may be at work beside finished files.
            raise TrajectoryError(str(in_use)) from None
        with file:
            try:
                yield file
            except DemoprepError:
                raise
            except _DAMAGE as error:
                raise OSError(str(error)) from None


class Stored:
    """A dataset whose type and values are read once.

    A file may hold thousands of tiny ones, and `h5py.Dataset` costs more than reading them does.

    Attributes:
        rows: The length of the first axis, or 0 if there is none.
    """

    def __init__(self, dataset: h5py.h5d.DatasetID) -> None:
        self._dataset = dataset
        self.shape: tuple[int, ...] = dataset.shape or ()
        self.dtype: np.dtype[Any] = dataset.dtype
        self.rows = self.shape[0] if self.shape else 0
        self.has_numbers = self.dtype.kind in "biuf"

    @cached_property
    def values(self) -> Array:
        """All of them, in their own dtype. Text is Unicode."""
        if self.has_numbers:
            values = np.zeros(self.shape, self.dtype)
            self._dataset.read(h5py.h5s.ALL, h5py.h5s.ALL, values)
            return values
        dataset = h5py.Dataset(self._dataset)
        if h5py.check_string_dtype(self.dtype):
            return np.array(dataset.asstr("utf-8", "surrogateescape")[()], str)
        return np.asarray(dataset[()])


Datasets = dict[str, Stored]
"""Datasets by their paths below a group, such as `obs/eef_pos`."""


def datasets_below(group: h5py.Group, without: Container[str] = ()) -> Datasets:
    """Return the datasets below a group, but for some of its members. Links are followed.

    A table without columns, such as the `object` of a scene that has none, holds nothing to keep.
    """
    datasets = {}
    for key in group:
        member = None if key in without else h5py.h5o.open(group.id, key.encode())
        if isinstance(member, h5py.h5g.GroupID):
            below = datasets_below(h5py.Group(member))
            datasets.update({f"{key}/{path}": dataset for path, dataset in below.items()})
        elif isinstance(member, h5py.h5d.DatasetID):
            datasets[key] = Stored(member)
    return {path: dataset for path, dataset in datasets.items() if 0 not in dataset.shape[1:]}


def json_value(group: h5py.Group, attribute: str, *keys: str) -> Any:
    """Return what lies under these nested keys in an attribute of JSON, or None."""
    try:
        value = json.loads(group.attrs[attribute])
        for key in keys:
            value = value[key]
    except (KeyError, TypeError, ValueError):
        return None
    return value
