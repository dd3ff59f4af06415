"""Opens an HDF5 file and reads its parts, so that any fault is a `TrajectoryError`."""

import json
from collections.abc import Container, Iterator
from contextlib import contextmanager
from typing import Any

import h5py
import numpy as np

from demoprep.base.arrays import Array
from demoprep.errors import DemoprepError, TrajectoryError
from demoprep.media.blobs import Blob
from demoprep.sources.minari.files import _open_hdf5

Datasets = dict[str, h5py.Dataset]
"""Datasets by their paths below a group, such as `obs/eef_pos`."""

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
            file = _open_hdf5(blob.path)
        except DemoprepError as in_use:  # A recorder may be at work beside finished files.
            raise TrajectoryError(str(in_use)) from None
        with file:
            try:
                yield file
            except DemoprepError:
                raise
            except _DAMAGE as error:
                raise OSError(str(error)) from None


def datasets_below(group: h5py.Group, without: Container[str] = ()) -> Datasets:
    """Return the datasets below a group, but for some of its members. Links are followed."""
    datasets = {}
    for key in group:
        member = None if key in without else group[key]
        if isinstance(member, h5py.Group):
            datasets.update({f"{key}/{path}": one for path, one in datasets_below(member).items()})
        elif isinstance(member, h5py.Dataset):
            datasets[key] = member
    return datasets


def row_count(dataset: h5py.Dataset) -> int:
    """Return the length of the first axis, or 0 if there is none."""
    return len(dataset) if dataset.shape else 0


def values_of(dataset: h5py.Dataset) -> Array:
    """Return a whole dataset in its own dtype. Text is Unicode."""
    if h5py.check_string_dtype(dataset.dtype):
        return np.array(dataset.asstr("utf-8", "surrogateescape")[()], str)
    return np.asarray(dataset[()])


def json_value(group: h5py.Group, attribute: str, *keys: str) -> Any:
    """Return what lies under these nested keys in an attribute of JSON, or None."""
    try:
        value = json.loads(group.attrs[attribute])
        for key in keys:
            value = value[key]
    except (KeyError, TypeError, ValueError):
        return None
    return value
