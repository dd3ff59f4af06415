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
        self._position = self._start = 0
        self._pending = bytearray()  # belongs at `_start`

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
        if self._position != self._start + len(self._pending):
            self.flush()
            self._start = self._position
        self._pending += memoryview(data)
        before, self._position = self._position, self._start + len(self._pending)
        self._pass_on(self._position // HUGE_PAGE * HUGE_PAGE - self._start)
        return self._position - before

    def flush(self) -> None:
        self._pass_on(len(self._pending))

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

    def _pass_on(self, count: int) -> None:
        if count <= 0:
            return
        done = 0
        try:
            self._file.seek(self._start)
            while done < count and not self.failure:
                with memoryview(self._pending)[done:count] as rest:
                    done += self._file.write(rest)
        except OSError as error:
            self.failure = error
        del self._pending[:count]
        self._start += count
