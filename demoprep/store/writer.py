"""Writes one shard: frames as they arrive, the small columns at the end."""

import hashlib
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from demoprep.arrays import Array, Columns
from demoprep.recipe import Recipe
from demoprep.schema import FrameShape
from demoprep.shaping.shaper import ShapedEpisode
from demoprep.store import layout
from demoprep.store.manifest import FORMAT_VERSION
from demoprep.store.sink import Sink

GZIP_LEVEL = 4
_BLOCK_BYTES = 1 << 19


def block_frames(frame: FrameShape) -> int:
    """How many frames are in memory at a time."""
    return min(max(1, _BLOCK_BYTES // int(np.prod(frame))), 1024)


class _File:
    """An HDF5 file whose first column is the frames."""

    def __init__(self, path: Path, frame: FrameShape | None, count: int, gzip: bool) -> None:
        self.path, self.gzip = path, gzip
        self._sink = Sink(path)
        # With this much room for metadata, the frames start on a page.
        self.hdf = h5py.File(
            self._sink, "w", alignment_interval=layout.ALIGNMENT, meta_block_size=4096
        )
        self.frames: Any = None
        if frame:
            packing = {"chunks": (1, *frame), "compression": GZIP_LEVEL} if gzip else {}
            self.frames = self.hdf.create_dataset(layout.FRAMES, (count, *frame), "u1", **packing)

    @contextmanager
    def checked(self) -> Iterator[None]:
        try:
            yield
        finally:
            if failure := self._sink.failure:
                raise OSError(failure.errno, failure.strerror, str(self.path))

    def write_frames(self, start: int, block: Array) -> None:
        with self.checked():
            if not self.gzip:
                self.frames[start : start + len(block)] = block
                return
            for number, frame in enumerate(block, start):
                packed = zlib.compress(frame.data, GZIP_LEVEL)
                self.frames.id.write_direct_chunk((number, 0, 0, 0), packed)

    def close(self) -> None:
        try:
            self.hdf.close()
        finally:
            self._sink.close()


class ShardWriter:
    """Append an episode's frames, then `keep` or `discard` it. `finish` completes the file."""

    def __init__(
        self, path: Path, recipe: Recipe, frame: FrameShape | None, planned: int, compression: str
    ) -> None:
        self._recipe, self._frame = recipe, frame
        self._file = _File(path, frame, planned, compression == "gzip")
        self._names: list[str] = []
        self._episodes: list[ShapedEpisode] = []
        self._kept = self._written = 0
        self._has_leftovers = False
        self._identity = hashlib.sha256(recipe.fingerprint.encode())

    def append_frames(self, block: Array) -> None:
        self._file.write_frames(self._written, block)
        self._written += len(block)

    def keep(self, name: str, episode: ShapedEpisode) -> None:
        if self._frame and self._written - self._kept != len(episode.observed):
            raise AssertionError(f"{name} gave {self._written - self._kept} frames")
        self._names.append(name)
        self._episodes.append(episode)
        self._kept = self._written

    def discard(self) -> None:
        self._has_leftovers |= self._written > self._kept
        self._written = self._kept

    def finish(self) -> tuple[str, dict[str, int]]:
        """The shard's identity, and the file offset of each column that the reader maps."""
        if self._frame and (self._has_leftovers or self._kept != len(self._file.frames)):
            self._rewrite_frames(self._frame)
        with self._file.checked():
            offsets = self._describe_frames() | self._write_columns()
            self._write_derived()
            identity = self._identity.digest()[:16]
            offsets[layout.IDENTITY] = self._write(layout.IDENTITY, np.frombuffer(identity, "u1"))
            self._file.hdf.attrs.update(
                format_version=FORMAT_VERSION, fingerprint=self._recipe.fingerprint
            )
            self._file.close()
        return identity.hex(), offsets

    def abort(self) -> None:
        """Leave no file behind."""
        with suppress(Exception):
            self._file.close()
        self.path.unlink(missing_ok=True)

    def _rewrite_frames(self, frame: FrameShape) -> None:
        """A contiguous column cannot shrink, so the frames that stay move to a new file."""
        old, size = self._file, block_frames(frame)
        self._file = _File(old.path.with_suffix(".short.tmp"), frame, self._kept, old.gzip)
        try:
            for start in range(0, self._kept, size):
                self._file.write_frames(start, old.frames[start : min(start + size, self._kept)])
        finally:
            old.close()
        old.path.unlink()

    @property
    def path(self) -> Path:
        return self._file.path

    def _write(self, path: str, values: Array) -> int:
        self._identity.update(np.ascontiguousarray(values).data if values.size else b"")
        return self._file.hdf.create_dataset(path, data=values).id.get_offset() or 0

    def _describe_frames(self) -> dict[str, int]:
        frames = self._file.frames
        if frames is None:
            return {}
        for number in np.linspace(0, self._kept - 1, 8, dtype=int):
            self._identity.update(frames[number].data)
        if not self._file.gzip:
            return {layout.FRAMES: frames.id.get_offset()}
        chunks = np.zeros((2, self._kept), "<i8")

        def note(chunk: Any) -> None:
            chunks[:, chunk.chunk_offset[0]] = chunk.byte_offset, chunk.size

        frames.id.chunk_iter(note)
        paths = (layout.CHUNK_OFFSETS, layout.CHUNK_SIZES)
        return {path: self._write(path, values) for path, values in zip(paths, chunks, strict=True)}

    def _write_columns(self) -> dict[str, int]:
        episodes = [layout.episode_columns(episode) for episode in self._episodes]
        offsets: dict[str, int] = {}
        for path in episodes[0]:
            twin = layout.twin_of(path)
            if twin and all(_same(columns[path], columns[twin]) for columns in episodes):
                self._file.hdf[path] = self._file.hdf[twin]
                offsets[path] = offsets[twin]
            else:
                offsets[path] = self._write(path, _joined(episodes, path))
        return {path: offset for path, offset in offsets.items() if layout.is_mapped(path)}

    def _write_derived(self) -> None:
        hdf, episodes = self._file.hdf, self._episodes
        counts: dict[str, list[Any]] = {
            "steps": [len(episode.observed) - 1 for episode in episodes],
            "transitions": [len(episode.transitions["step"]) for episode in episodes],
            "terminated": [episode.terminated for episode in episodes],
        }
        ticks = [len(episode.tick_rewards) for episode in episodes]
        for name, values in (counts | {"ticks": ticks}).items():
            self._write(f"episodes/{name}", np.array(values))
        hdf["episodes/name"] = np.array([os.fsencode(name) for name in self._names])
        tables = [episode.transitions for episode in episodes]
        rows = {name: _joined(tables, name) for name in ("step", "duration")}
        for block, columns in layout.DerivedColumns(self._recipe, rows, **counts).blocks():
            for path, column in columns.items():
                shape = (len(rows["step"]), *column.shape[1:])
                hdf.require_dataset(path, shape, column.dtype)[block] = column


def _joined(episodes: list[Columns], path: str) -> Array:
    parts = [columns[path] for columns in episodes]
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _same(one: Array, other: Array) -> bool:
    return one.dtype == other.dtype and np.array_equal(one, other)
