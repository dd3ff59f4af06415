"""Reads a Minari dataset's metadata and arrays as they lie on disk, in HDF5, Arrow or Parquet.

Minari's own reader gives only what the spaces declare, and decodes by what the metadata says.
Either can differ from what is stored. Here an array is named by its path in the episode:

    observations/arm/0    actions    rewards    infos/success    costs

Text is Unicode, and rows of different lengths, such as JPEGs, are an array of objects.
"""

import errno
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from demoprep.base.arrays import Array, Columns
from demoprep.errors import DemoprepError, TrajectoryError
from demoprep.media.blobs import DOWNLOAD_AGAIN, Blob
from demoprep.media.text import read_json_object

METADATA_FILE = "metadata.json"
MAIN_FILE = "main_data.hdf5"
HDF5 = "hdf5"

OBSERVATIONS = "observations"
ACTIONS = "actions"
INFOS = "infos"
REWARDS = "rewards"
END_FLAGS = ("terminations", "truncations")

TUPLE_PREFIX = "_index_"
"""In HDF5, a member of a `Tuple` has this in front of its position."""

_STEP_COUNT = "total_steps"
_ERRNOS_WITHOUT_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)
_IN_USE = re.compile("unable to lock file|already open for write")


def read_metadata(folder: Path) -> dict[str, Any]:
    """Return the metadata of a dataset's `data` folder, with a sound format and episode count."""
    path = folder / METADATA_FILE
    metadata = {}
    if not path.exists() and (folder / MAIN_FILE).exists():
        metadata = _hdf5_attributes(folder)  # Minari 0.4 kept it there.
    if "total_episodes" not in metadata:
        metadata = read_json_object(Blob(METADATA_FILE, path))

    data_format = metadata.setdefault("data_format", HDF5)
    if data_format not in (HDF5, "arrow", "parquet"):
        raise TrajectoryError(
            f"its data_format is {data_format!r:.40}, which demoprep does not know; "
            "save it with Minari as hdf5, arrow or parquet"
        )
    if data_format == HDF5:
        _hdf5_attributes(folder)  # A ruined file is named once, and not for each episode.

    count = metadata.get("total_episodes")
    # Each episode takes more than a byte, so a larger count is damage, and would fill the memory.
    if not isinstance(count, int | np.integer) or not 0 <= count <= bytes_in(folder):
        raise TrajectoryError(
            f"its metadata gives {count!r:.40} as total_episodes; {DOWNLOAD_AGAIN}"
        )
    if count == 0:
        raise TrajectoryError("it has no episodes; there is nothing to learn from, so remove it")
    return metadata


def read_episode(
    folder: Path, data_format: str, number: int, only: Sequence[str] | None = None
) -> Columns:
    """Return an episode's arrays by path. `only` names the members to read, such as "actions"."""
    if data_format == HDF5:
        arrays, counted_steps = _read_hdf5(folder / MAIN_FILE, number, only)
    else:
        arrays, counted_steps = _read_arrow(folder / str(number), data_format, only)
    if REWARDS in arrays and (steps := len(arrays[REWARDS])) < counted_steps:
        raise TrajectoryError(
            f"it has only {steps:,} of its {counted_steps:,} steps; {DOWNLOAD_AGAIN}"
        )
    return arrays


def main_file(folder: Path) -> Blob:
    return Blob(MAIN_FILE, folder / MAIN_FILE)


def bytes_in(folder: Path) -> int:
    """Return the size of all the files below a folder."""
    return sum(Blob(path.name, path).size() for path in folder.rglob("*") if path.is_file())


def _hdf5_attributes(folder: Path) -> dict[str, Any]:
    with main_file(folder).open() as opened:
        try:
            with h5py.File(opened, "r") as file:
                return dict(file.attrs)
        except (KeyError, RuntimeError, ValueError, OverflowError) as error:
            raise OSError(str(error)) from None  # The blob explains this as damage.


def _read_hdf5(path: Path, number: int, only: Sequence[str] | None) -> tuple[Columns, int]:
    with open_hdf5(path) as file:
        episode = file[f"episode_{number}"]
        stored = _hdf5_arrays(episode, keys=only or episode)
        arrays = {_without_tuple_prefix(name): values for name, values in stored}
        return arrays, int(episode.attrs.get(_STEP_COUNT, 0))


def open_hdf5(path: Path) -> h5py.File:
    """Open a file that no other program is writing, for HDF5 is whole only between writes."""
    try:
        return h5py.File(path, "r")
    except OSError as error:
        if error.errno in _ERRNOS_WITHOUT_LOCKS:
            return h5py.File(path, "r", locking=False)
        if _IN_USE.search(str(error)):
            # Nothing is wrong with the episodes, so this stops the run and skips none.
            raise DemoprepError(
                f"{path} is in use: another program has it open for writing; let that one "
                "finish or close the file, and try again"
            ) from None
        raise


def _hdf5_arrays(
    group: h5py.Group, keys: Iterable[str], prefix: str = ""
) -> Iterator[tuple[str, Array]]:
    for key in keys:
        member = group[key]
        if isinstance(member, h5py.Group):
            yield from _hdf5_arrays(member, keys=member, prefix=f"{prefix}{key}/")
        elif h5py.check_string_dtype(member.dtype):
            yield prefix + key, np.array(member.asstr("utf-8", "surrogateescape")[()], str)
        else:
            yield prefix + key, np.asarray(member[()])


def _without_tuple_prefix(path: str) -> str:
    """Give the members of a `Tuple` space the paths that they have in Arrow."""
    if path.partition("/")[0] not in (OBSERVATIONS, ACTIONS):
        return path
    return re.sub(rf"/{TUPLE_PREFIX}(?=\d+(/|$))", "/", path)


def _read_arrow(folder: Path, data_format: str, only: Sequence[str] | None) -> tuple[Columns, int]:
    try:
        import pyarrow.dataset
    except ImportError:
        raise DemoprepError(
            f"a Minari dataset stored as {data_format} needs PyArrow; run pip install pyarrow"
        ) from None

    ignored = ["_", ".", METADATA_FILE]
    files = pyarrow.dataset.dataset(folder, format=data_format, ignore_prefixes=ignored)
    table = files.to_table(columns=only and list(only), use_threads=False)
    arrays: Columns = {}
    for field, column in zip(table.schema, table.columns, strict=True):
        if field.name in (OBSERVATIONS, INFOS):
            arrays.update(_arrow_arrays(field.name, field, column))
        elif field.name in (ACTIONS, REWARDS, *END_FLAGS):
            # The table has a row for each observation, so these end in a row of padding.
            arrays.update(_arrow_arrays(field.name, field, column[:-1]))
        else:
            # Minari writes no other column, so nothing says which of its rows is the padding.
            arrays[field.name] = np.empty(0)
    metadata = read_json_object(Blob(METADATA_FILE, folder / METADATA_FILE))
    return arrays, int(metadata.get(_STEP_COUNT, 0))


def _arrow_arrays(path: str, field: Any, column: Any) -> Iterator[tuple[str, Array]]:
    """Yield the arrays in a column. A list's values are flat, unless its field has their shape."""
    from pyarrow import types

    if types.is_struct(field.type):
        for member, values in zip(field.type, column.flatten(), strict=True):
            yield from _arrow_arrays(f"{path}/{member.name}", member, values)
        return

    values = column.to_numpy()
    if types.is_string(field.type):
        values = values.astype(str)
    elif types.is_nested(field.type) and len({np.shape(row) for row in values}) == 1:
        values = np.stack(values)
    if field.metadata and b"shape" in field.metadata:
        sides = [int(side) for side in field.metadata[b"shape"].split(b",") if side]
        values = values.reshape(len(values), *sides)
    yield path, values
