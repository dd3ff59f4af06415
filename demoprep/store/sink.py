"""The file under a shard's HDF5 writer."""

import io
from pathlib import Path
from typing import Any

HUGE_PAGE = 2 << 20


class Sink(io.RawIOBase):
    """Hides write errors from HDF5, which cannot even close after one; see `failure`.

    It also passes long runs on in aligned pieces of 2 MiB. Linux can then cache them as huge pages,
    from which a reader copies faster.
    """

    def __init__(self, path: Path) -> None:
        self.failure: OSError | None = None
        self._file = io.FileIO(path, "w+")
        self._buffer = memoryview(bytearray(HUGE_PAGE))
        self._position = self._start = self._held = 0  # the bytes held belong at `_start`

    def seek(self, offset: int, whence: int = 0) -> int:
        if whence == io.SEEK_END:
            self.flush()
            offset += self._file.seek(0, io.SEEK_END)
        self._position = offset + self._position * (whence == io.SEEK_CUR)
        return self._position

    def readinto(self, buffer: Any) -> int:
        self.flush()
        self._file.seek(self._position)
        count = self._file.readinto(buffer)
        self._position += count
        return count

    def write(self, data: Any) -> int:
        if self._position != self._start + self._held:
            self.flush()
            self._start = self._position
        rest = memoryview(data).cast("B")
        size = len(rest)
        while rest:
            part = rest[: HUGE_PAGE - self._position % HUGE_PAGE]
            self._buffer[self._held : self._held + len(part)] = part
            self._held, self._position = self._held + len(part), self._position + len(part)
            rest = rest[len(part) :]
            if self._position % HUGE_PAGE == 0:
                self.flush()
        return size

    def flush(self) -> None:
        rest = self._buffer[: self._held]
        try:
            if rest:
                self._file.seek(self._start)
            while rest and not self.failure:
                rest = rest[self._file.write(rest) :]
        except OSError as error:
            self.failure = error
        self._start, self._held = self._start + self._held, 0

    def truncate(self, size: int | None = None) -> int:
        self.flush()
        try:
            return self._file.truncate(size)
        except OSError as error:
            self.failure = self.failure or error
            return 0

    def close(self) -> None:
        if not self.closed:
            self.flush()
            self._file.close()
            super().close()
