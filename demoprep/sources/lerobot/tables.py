"""Reads some rows of a Parquet file, with little more than those in memory.

A row group can only be read from its start, and one may hold hundreds of episodes. So a reading
that stops inside a group leaves a *cursor* there, from which that of a later episode goes on.

Nothing here starts a thread, or keeps a file open: a process that has either cannot safely fork.
"""

import io
import math
import os
from collections import deque
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from demoprep.base.arrays import Array
from demoprep.errors import MissingExtraError, TrajectoryError
from demoprep.media.blobs import DOWNLOAD_AGAIN, Blob

try:
    import pyarrow as pa
    import pyarrow.parquet as pq
except ImportError:
    raise MissingExtraError("lerobot") from None

_BUFFER_BYTES = 1 << 18
_BATCH_BYTES = 1 << 20
_FEWEST_BATCH_ROWS = 8
_MOST_BATCH_ROWS = 1024
# A conversion passes over the numbers and over each camera's images twice, side by side.
_MOST_CURSORS = 12


@dataclass(frozen=True)
class Rows:
    """The rows of a file from `start` to before `stop`."""

    file: Blob
    start: int
    stop: int

    def __len__(self) -> int:
        return self.stop - self.start

    def table(self, columns: Sequence[str]) -> Any:
        """Return these columns as a `pyarrow.Table`."""
        return pa.Table.from_batches(list(self.batches(columns)))

    def batches(self, columns: Sequence[str]) -> Iterator[Any]:
        """Yield these columns in small `pyarrow.RecordBatch`es."""
        row = self.start
        with _reading(self.file):
            while row < self.stop:
                cursor = _cursor_for(self.file, tuple(columns), row)
                while row < min(self.stop, cursor.end):
                    batch = cursor.batch_at(row).slice(0, self.stop - row)
                    row += len(batch)
                    yield batch
                if row < cursor.end:
                    _cursors.append(cursor)


def schema_of(file: Blob) -> Any:
    """Return the file's `pyarrow.Schema`."""
    with _reading(file):
        return _parquet(file).schema_arrow


def whole_columns(file: Blob, columns: Sequence[str]) -> Iterator[Any]:
    """Yield some small columns of the whole file, in `pyarrow.RecordBatch`es."""
    with _reading(file):
        for batch in _parquet(file).iter_batches(columns=list(columns), use_threads=False):
            batch.validate(full=True)  # Damaged text would otherwise fail wherever it is used.
            yield batch


def state_of(file: Blob) -> Hashable:
    """Return what tells a file from any other, and from itself after a change."""
    if file.path is None or not file.path.is_file():
        return file
    status = os.stat(file.path)
    return file, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def holds_numbers(kind: Any) -> bool:
    """Whether a column of this Arrow type has numbers or booleans, in lists of any depth."""
    kind = getattr(kind, "storage_type", kind)
    if pa.types.is_dictionary(kind) or _is_list(kind):
        return holds_numbers(kind.value_type)
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or kind == pa.bool_())


def holds_one_integer(kind: Any) -> bool:
    return bool(pa.types.is_integer(kind) or kind == pa.bool_())


def holds_text(kind: Any) -> bool:
    if pa.types.is_dictionary(kind):
        return holds_text(kind.value_type)
    return kind in (pa.string(), pa.large_string())


def holds_bytes(kind: Any) -> bool:
    return kind in (pa.binary(), pa.large_binary())


def holds_files(kind: Any) -> bool:
    """Whether this is the type of LeRobot's images, `struct<bytes, path>`."""
    return bool(pa.types.is_struct(kind) and kind.get_field_index("bytes") >= 0)


def to_array(name: str, column: Any) -> Array:
    """Return a column of text or numbers as (rows, ...), in its own dtype. A null float is NaN."""
    values = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    if holds_text(values.type):
        return np.array([text or "" for text in values.to_pylist()], str)

    shape = [len(values)]
    while _is_list((values := _plain(values)).type):
        lengths = _list_lengths(values)
        if len(odd := np.flatnonzero((lengths != lengths[0]) | (lengths == 0))):
            raise _uneven(name, "an empty list or one of another length", odd[0], shape)
        shape.append(int(lengths[0]))
        values = values.flatten()
    if values.null_count and not pa.types.is_floating(values.type):
        raise _uneven(name, "no value", values.to_pylist().index(None), shape)
    numbers: Array = values.to_numpy(zero_copy_only=False)
    return numbers.reshape(shape)


def is_blank(column: Any) -> bool:
    """Whether a column has nothing but nulls, NaN and empty lists."""
    values = column.combine_chunks()
    while _is_list((values := _plain(values)).type):
        values = values.flatten()
    if pa.types.is_floating(values.type):
        return bool(np.isnan(values.to_numpy(zero_copy_only=False)).all())
    return bool(values.null_count == len(values))


def _plain(values: Any) -> Any:
    if isinstance(values, pa.ExtensionArray):
        return values.storage
    return values.dictionary_decode() if isinstance(values, pa.DictionaryArray) else values


def _is_list(kind: Any) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def _list_lengths(lists: Any) -> Array:
    """A null counts as an empty list."""
    if lists.null_count:
        return np.array([len(one or ()) for one in lists.to_pylist()])
    if isinstance(lists.type, pa.FixedSizeListType):
        return np.full(len(lists), lists.type.list_size)
    return np.diff(np.asarray(lists.offsets))


def _uneven(name: str, what: str, position: int, shape: list[int]) -> TrajectoryError:
    row = position // math.prod(shape[1:])
    return TrajectoryError(
        f"its column {name!r} has {what} in row {row:,} of {shape[0]:,}; mend or remove it"
    )


class _Cursor:
    """Goes forward through some columns of the row group that holds a row.

    Attributes:
        start, end: The group's first row, and the row after its last.
        row: The first row that it can still give.
    """

    def __init__(self, file: Blob, columns: tuple[str, ...], row: int) -> None:
        self.state = state_of(file)
        self.columns = columns
        parquet = _parquet(file)
        self.end = 0
        for number in range(parquet.num_row_groups):
            group = parquet.metadata.row_group(number)
            self.start, self.end = self.end, self.end + group.num_rows
            if row < self.end:
                break
        else:
            raise ValueError(f"it has only {self.end:,} rows")
        if missing := set(columns) - set(parquet.schema_arrow.names):
            raise TrajectoryError(f"{file.name} has no column {min(missing)!r}; {DOWNLOAD_AGAIN}")

        fitting_rows = _BATCH_BYTES * group.num_rows // max(group.total_byte_size, 1)
        batch_rows = min(max(fitting_rows, _FEWEST_BATCH_ROWS), _MOST_BATCH_ROWS)
        self._batches = parquet.iter_batches(batch_rows, [number], columns, use_threads=False)
        self._batch: Any = ()
        self.row = self.start

    def batch_at(self, row: int) -> Any:
        """Return a batch that starts with this row."""
        while row >= self.row + len(self._batch):
            self.row += len(self._batch)
            self._batch = next(self._batches, None)
            if self._batch is None:
                raise ValueError(f"its rows end at {self.row:,} of {self.end:,}")
            self._batch.validate(full=True)
        return self._batch.slice(row - self.row).select(self.columns)


_cursors: deque[_Cursor] = deque(maxlen=_MOST_CURSORS)


def _cursor_for(file: Blob, columns: tuple[str, ...], row: int) -> _Cursor:
    """Take a cursor that can reach the row, or make one. Those of other groups are dropped."""
    state = state_of(file)
    for _ in range(len(_cursors)):
        try:
            cursor = _cursors.pop()  # A cursor that is out of the list is this thread's alone.
        except IndexError:
            break
        if cursor.state == state and cursor.start <= row < cursor.end:
            if cursor.columns == columns and cursor.row <= row:
                return cursor
            _cursors.appendleft(cursor)
    return _Cursor(file, columns, row)


def _parquet(file: Blob) -> Any:
    with file.open():  # This refuses a file that is missing, empty or a Git LFS pointer.
        return pq.ParquetFile(_Unopened(file), buffer_size=_BUFFER_BYTES, pre_buffer=False)


@contextmanager
def _reading(file: Blob) -> Iterator[None]:
    try:
        yield
    except TrajectoryError:
        raise
    except (pa.ArrowException, OSError, ValueError) as error:
        cause = str(error).partition(". ")[0].strip()
        raise TrajectoryError(
            f"{file.name} is damaged or cut short at {file.size():,} bytes ({cause}); "
            f"{DOWNLOAD_AGAIN}"
        ) from None


class _Unopened(io.RawIOBase):
    """A file that is open only during each read."""

    def __init__(self, file: Blob) -> None:
        self._file = file
        self._position = 0

    def readable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        starts = {io.SEEK_SET: 0, io.SEEK_CUR: self._position}
        self._position = offset + (starts[whence] if whence in starts else self._file.size())
        return self._position

    def read(self, size: int = -1) -> bytes:
        with self._file.open() as stream:
            stream.seek(self._position)
            data = stream.read(size)
        self._position += len(data)
        return data
