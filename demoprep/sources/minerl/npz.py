"""Reads an .npz without pickle, and without trusting the sizes that it claims.

An .npz is a zip archive with one .npy member for each array. `np.load` would allocate whatever a
damaged header asks for, so the members are read here, within the limits of `base.limits`.
"""

import io
import math
import struct
import tokenize
import zipfile
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import IO, Any, NamedTuple

import numpy as np

from demoprep.base import limits
from demoprep.base.arrays import Array, Columns
from demoprep.base.sizes import format_limit, format_size
from demoprep.base.wording import counted
from demoprep.data.inputs import check_length
from demoprep.errors import TrajectoryError
from demoprep.media.blobs import DOWNLOAD_AGAIN, Blob
from demoprep.sources.minerl.small_zip import unpack_small

_WANTED = ("reward", "action", "observation")  # The names of the wanted arrays begin so.
# An array is read in blocks, so that its float64 form is never in memory as a whole.
_BLOCK_BYTES = 1 << 18
# NumPy parses a header as Python source, so a damaged one can raise any of these.
_DAMAGE_ERRORS = (ValueError, SyntaxError, TypeError, RuntimeError, tokenize.TokenError)

# An .npy starts with b"\x93NUMPY", a major and a minor version, and the length of its header.
_MAGIC_BYTES = 8
_MAJOR_VERSION = slice(6, 7)
_MOST_HEADER_BYTES = 1 << 16

# A zip with no comment ends in a record of 22 bytes, which counts the members.
_END_RECORD = struct.Struct("<4s6xH10x")
_END_RECORD_MAGIC = b"PK\x05\x06"
_COUNT_IS_ELSEWHERE = 0xFFFF  # ZIP64 keeps the real count in another record.

_Member = tuple[zipfile.ZipInfo, IO[bytes]]


class _Header(NamedTuple):
    """What an .npy member says about its array."""

    shape: tuple[int, ...]
    is_fortran_order: bool
    dtype: np.dtype[Any]


def read_npz(file: Blob, *, narrow: bool) -> Columns:
    """Read the rewards, actions and observations. `narrow` makes the last two's floats float32."""
    # A value too large for float32 becomes infinite, and the trajectory then refuses it by name.
    with file.open() as stream, np.errstate(over="ignore", invalid="ignore"):
        try:
            with zipfile.ZipFile(stream) as archive:
                arrays = _read_members(_opened_members(archive, stream), file.name, narrow=narrow)
        except TrajectoryError:
            raise  # It is a ValueError too, and already says what is wrong.
        except _DAMAGE_ERRORS as error:
            raise TrajectoryError(
                f"{file.name} is damaged ({error!s:.80}); {DOWNLOAD_AGAIN}"
            ) from None
        _check_member_count(file, stream, listed_count=len(archive.infolist()))
    return arrays


def _opened_members(archive: zipfile.ZipFile, file: IO[bytes]) -> Iterator[_Member]:
    """Open each member in its turn. `file` is the one that the archive reads."""
    members = archive.infolist()
    contents = unpack_small(file, members)
    streams = map(io.BytesIO, contents) if contents else map(archive.open, members)
    return zip(members, streams, strict=True)


def _read_members(members: Iterable[_Member], file_name: str, *, narrow: bool) -> Columns:
    arrays: Columns = {}
    for member, stream in members:
        name = member.filename.removesuffix(".npy")
        # Opening a member checks its name against a second copy. So even an unwanted member is
        # opened, in case it is a wanted one with a damaged name.
        with stream:
            if not name.startswith(_WANTED):
                continue
            label = f"{name} in {file_name}"
            is_reward = name.startswith("reward")
            header = _read_header(stream)
            bytes_so_far = sum(array.nbytes for array in arrays.values())
            _check_header(header, label=label, is_reward=is_reward, bytes_so_far=bytes_so_far)

            dtype = header.dtype
            if narrow and dtype.kind == "f" and not is_reward:
                dtype = np.dtype(np.float32)
            arrays[name] = _read_values(stream, header, dtype=dtype, label=label)
    return arrays


def _read_header(stream: IO[bytes]) -> _Header:
    magic = stream.read(_MAGIC_BYTES)
    is_version_1 = magic[_MAJOR_VERSION] == b"\1"
    length_field = stream.read(2 if is_version_1 else 4)
    length = int.from_bytes(length_field, "little")
    text = stream.read(min(length, _MOST_HEADER_BYTES))
    return _parse_header(magic + length_field + text)


# Parsing a header takes longer than reading a short array, and a file's arrays share a few.
@lru_cache(maxsize=16)
def _parse_header(data: bytes) -> _Header:
    stream = io.BytesIO(data)
    if np.lib.format.read_magic(stream) == (1, 0):
        return _Header(*np.lib.format.read_array_header_1_0(stream))
    return _Header(*np.lib.format.read_array_header_2_0(stream))


def _check_header(header: _Header, *, label: str, is_reward: bool, bytes_so_far: int) -> None:
    """Refuse an array that is pickled or too large, before any memory is set aside for it."""
    if header.dtype.hasobject:
        raise TrajectoryError(
            f"{label} is pickled, and unpickling could run code; save it as numbers or strings"
        )
    rows = header.shape[0] if header.shape else 0
    if rows > 1:
        # T ticks have T rewards, and other arrays can have T + 1 rows.
        check_length(rows if is_reward else rows - 1)

    total_bytes = bytes_so_far + math.prod(header.shape) * header.dtype.itemsize
    excess = total_bytes - limits.ARRAY_BYTES
    if excess > 0:
        raise TrajectoryError(
            f"with {label}, the file unpacks to {format_size(total_bytes)}, past "
            f"the limit of {format_limit(limits.ARRAY_BYTES)} by {counted(excess, 'byte')}; "
            "split the trajectory"
        )


def _read_values(stream: IO[bytes], header: _Header, *, dtype: np.dtype[Any], label: str) -> Array:
    """Read the values that follow a header, into an array of the header's shape and of `dtype`."""
    values = np.empty(math.prod(header.shape), dtype)
    item_bytes = header.dtype.itemsize  # This is 0 for an array of empty strings.
    block_items = max(_BLOCK_BYTES // max(item_bytes, 1), 1)
    for start in range(0, len(values), block_items):
        block = values[start : start + block_items]
        data = stream.read(len(block) * item_bytes)
        block[:] = np.frombuffer(data, header.dtype, count=len(block))
    if stream.read(1):
        raise ValueError(f"{label} is longer than its header says")
    return values.reshape(header.shape, order="F" if header.is_fortran_order else "C")


def _check_member_count(file: Blob, stream: IO[bytes], listed_count: int) -> None:
    """A damaged directory can hide arrays, and zipfile does not compare it with its own count."""
    stream.seek(max(file.size() - _END_RECORD.size, 0))
    magic, count = _END_RECORD.unpack(stream.read(_END_RECORD.size))
    if magic == _END_RECORD_MAGIC and count not in (listed_count, _COUNT_IS_ELSEWHERE):
        raise TrajectoryError(
            f"{file.name} is damaged (its list of arrays is incomplete); {DOWNLOAD_AGAIN}"
        )
