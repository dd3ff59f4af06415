"""Writes the runs of a video shard.

A contiguous column needs its length first, and that is known only at the end. So the runs wait in
a scratch file, and memory holds no more than one of them.
"""

from typing import TYPE_CHECKING

import numpy as np

from demoprep.base.arrays import Array, Columns
from demoprep.base.frames import FrameShape
from demoprep.store.codecs.h264 import runs
from demoprep.store.codecs.h264.encoder import Encoder, run_length
from demoprep.store.codecs.protocol import FrameWriter, Packets

if TYPE_CHECKING:
    from demoprep.store.hdf import ColumnFile

_COPY_BYTES = 1 << 20


class VideoWriter(FrameWriter):
    """Each episode has an encoder of its own, so none affects another's bytes."""

    def __init__(self, file: "ColumnFile", camera: str, frame: FrameShape, quality: int) -> None:
        super().__init__(file, camera, frame, planned=0)
        self._paths = runs.Paths.of(camera)
        self._quality = quality
        self._scratch = file.scratch_file()
        self._encoder: Encoder | None = None
        self._waiting: list[bytes] = []  # These packets do not make a whole run yet.
        self._rows: list[runs.RunRow] = []
        # A small array for each run would lie between the frames' large buffers, and keep glibc
        # from using them again. That cost 60 MB in 3,000 frames of 360p.
        self._packet_sizes: list[int] = []
        self._kept_runs = 0

    def write(self, start: int, block: Array) -> None:
        if self._encoder is None:
            self._encoder = Encoder(self._frame, self._quality)
        for image in block:
            self._take_packets(self._encoder.encode(image))

    def append_run(self, packets: Packets) -> None:
        data = b"".join(packets)
        packet_sizes = np.array([len(packet) for packet in packets], runs.FRAME_TYPE)
        first_frame = self._rows[-1].first_frame + self._rows[-1].frames if self._rows else 0
        row = runs.RunRow(
            first_frame=first_frame,
            frames=len(packets),
            offset=self._scratch.tell(),
            size=len(data),
            checksum=runs.checksum(first_frame, packet_sizes, data),
        )
        self._scratch.write(data)
        self._rows.append(row)
        self._packet_sizes.extend(packet_sizes.tolist())

    def end_episode(self) -> None:
        if self._encoder:
            self._take_packets(self._encoder.flush())
        if self._waiting:
            self.append_run(self._waiting)
        self._encoder = None
        self._waiting = []
        self._kept_runs = len(self._rows)

    def discard_episode(self) -> None:
        self._encoder = None
        self._waiting = []
        if dropped := self._rows[self._kept_runs :]:
            self._scratch.seek(dropped[0].offset)
            self._scratch.truncate()
            del self._packet_sizes[dropped[0].first_frame :]
        del self._rows[self._kept_runs :]

    def finish(self) -> Columns:
        # Runs that were copied from an older dataset may be longer than new ones.
        lengths = [run_length(self._frame), *(row.frames for row in self._rows)]
        self._file.raise_attribute("run_length", max(lengths))
        self._write_data()
        run_numbers = np.arange(len(self._rows), dtype=runs.FRAME_TYPE)
        return {
            self._paths.runs: np.array(self._rows, runs.ROW_TYPE),
            self._paths.run: run_numbers.repeat([row.frames for row in self._rows]),
            self._paths.packet_size: np.array(self._packet_sizes, runs.FRAME_TYPE),
        }

    def _take_packets(self, packets: list[bytes]) -> None:
        for packet in packets:
            self._waiting.append(packet)
            if len(self._waiting) == run_length(self._frame):
                self.append_run(self._waiting)
                self._waiting = []

    def _write_data(self) -> None:
        """Move the scratch file into its column."""
        size = self._scratch.tell()
        self._file.create(self._paths.data, (size,), np.uint8)
        self._scratch.seek(0)
        for start in range(0, size, _COPY_BYTES):
            part = np.frombuffer(self._scratch.read(_COPY_BYTES), np.uint8)
            self._file.write(self._paths.data, start, part)
        self._scratch.close()
