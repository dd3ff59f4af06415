"""The file object that h5py writes through."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

HUGE_PAGE = 2 << 20


class Sink(io.RawIOBase):
    """A new file that hides write errors, and gathers writes into large ones.

    HDF5 cannot even close a file after a failed write. So the first error is only noted, later
    writes are dropped, and `checked` raises the error once HDF5 is out of the way.

    Writes at the end of the file wait in a window that ends on a multiple of 2 MiB. Linux can then
    cache the frames as huge pages, which makes reading 6% faster, and the small columns take one
    system call.

        |    in the file    |    held    |    never written    |
        0             _window_start     + _held        a multiple of 2 MiB

    A write before the window goes straight to the file. A write past it moves the window on.
    """

    def __init__(self, path: Path | None) -> None:
        """Without a `path`, the bytes stay in memory."""
        self._path = path
        self._file = io.FileIO(path, "w+") if path else io.BytesIO()
        self._failure: OSError | None = None
        self._position = 0
        self._window = np.empty(HUGE_PAGE, np.uint8).data
        self._window_start = 0
        self._held = 0

    @contextmanager
    def checked(self) -> Iterator[None]:
        """Raise a hidden error at the end, in place of whatever HDF5 made of its effects."""
        try:
            yield
        finally:
            if self._failure:
                raise OSError(self._failure.errno, self._failure.strerror, str(self._path))

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if whence == io.SEEK_END:
            self.flush()
            self._position = self._file.seek(0, io.SEEK_END) + offset
        elif whence == io.SEEK_CUR:
            self._position += offset
        else:
            self._position = offset
        return self._position

    def readinto(self, buffer: Any) -> int:
        self.flush()
        self._file.seek(self._position)
        count = self._file.readinto(buffer)
        self._position += count
        return count

    def write(self, data: Any) -> int:
        unwritten = memoryview(data).cast("B")
        size = len(unwritten)
        while unwritten:
            if self._position < self._window_start:
                bytes_before_window = self._window_start - self._position
                part = unwritten[:bytes_before_window]
                self._write_to_file(self._position, part)
            else:
                bytes_to_boundary = HUGE_PAGE - self._position % HUGE_PAGE
                part = unwritten[:bytes_to_boundary]
                self._hold(part)
            self._position += len(part)
            unwritten = unwritten[len(part) :]
        return size

    def flush(self) -> None:
        self._write_to_file(self._window_start, self._window[: self._held])
        self._window_start += self._held
        self._held = 0

    def truncate(self, size: int | None = None) -> int:
        self.flush()
        try:
            return self._file.truncate(size)
        except OSError as error:
            self._failure = self._failure or error
            return 0

    def close(self) -> None:
        if not self.closed:
            self.flush()
            self._file.close()
            super().close()

    def _hold(self, part: memoryview) -> None:
        """Put bytes into the window at the current position. They cross no multiple of 2 MiB."""
        is_past_window = self._position // HUGE_PAGE > self._window_start // HUGE_PAGE
        if is_past_window:
            self.flush()
            self._window_start = self._position - self._position % HUGE_PAGE
        start = self._position - self._window_start
        stop = start + len(part)
        if start > self._held:  # As in any file, bytes that were skipped are zero.
            self._window[self._held : start] = bytes(start - self._held)
        self._window[start:stop] = part
        self._held = max(self._held, stop)

    def _write_to_file(self, position: int, unwritten: memoryview) -> None:
        try:
            if unwritten:
                self._file.seek(position)
            while unwritten and not self._failure:
                count = self._file.write(unwritten)
                unwritten = unwritten[count:]
        except OSError as error:
            self._failure = error
