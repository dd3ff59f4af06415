"""Measures video shards at the default quality: their size, and reading and writing them."""

import importlib.util
import math
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import VideoReformatter

import demoprep
from benchmarks.bench import Bench, folder_bytes
from benchmarks.timing import Work, calls_per_second, in_turns
from benchmarks.vpt_recordings import write_vpt_recordings
from demoprep.store.codecs import DEFAULT_QUALITY
from demoprep.store.codecs.h264.encoder import open_x264

_FRAME_360P = (360, 640, 3)
_TO_VIDEO_360P = ("--size", "360x640", "--compression", "h264")
_CLIP_LENGTH = 32
_BATCH_SIZE = 8
_LONG_REPEATS = 5
_RECORDINGS = 2
_RECORDING_REPEATS = 10  # A 30-second video then lasts as long as a VPT recording.


def run(bench: Bench) -> None:
    small = demoprep.convert(bench.dataset, bench.scratch / "video64", compression="h264", jobs=2)
    _size(bench, "64x64", plain=bench.dataset, video=small.path, times=8, decibels=32)
    if bench.video360 is None:
        print("  give --video360 to measure the rest")
        return

    short = bench.scratch / "vpt-short"
    write_vpt_recordings(short, video=bench.video360, count=1)
    full_size = demoprep.Recipe(images={"size": _FRAME_360P[:2]})
    plain = demoprep.convert(short, bench.scratch / "plain360", full_size).path
    video = demoprep.convert(short, bench.scratch / "video360", full_size, compression="h264").path
    _size(bench, "360p", plain=plain, video=video, times=30, decibels=36)

    long = bench.scratch / "vpt-long"
    write_vpt_recordings(long, video=bench.video360, count=1, repeats=_LONG_REPEATS)
    _memory(bench, short)
    _memory(bench, long)
    # In the long recording's dataset, random clips hardly ever meet in a run or in the cache.
    _clips(bench, bench.output, source_video=long / "0.mp4")
    _threads(bench, bench.output)
    _converting(bench)


def _size(
    bench: Bench, label: str, *, plain: Path, video: Path, times: float, decibels: float
) -> None:
    bench.show(
        f"{label}: size of plain shards / of video shards",
        folder_bytes(plain) / folder_bytes(video),
        detail=f"{folder_bytes(video) / len(demoprep.open(video)):,.0f} bytes a step",
        at_least=times,
    )
    bench.show(f"{label}: PSNR in dB", _psnr(plain, video), at_least=decibels)


def _psnr(plain: Path, video: Path) -> float:
    """Return the PSNR of the mean squared error in RGB, over clips that lie end to end."""
    exact_clips = demoprep.open(plain).clips(_CLIP_LENGTH, stride=_CLIP_LENGTH)
    lossy_clips = demoprep.open(video).clips(_CLIP_LENGTH, stride=_CLIP_LENGTH)
    errors = []
    for exact, lossy in zip(exact_clips.batches(1), lossy_clips.batches(1), strict=True):
        difference = np.subtract(exact.obs["pov"], lossy.obs["pov"], dtype=np.float32)
        errors.append(float(np.square(difference, out=difference).mean()))
    return 10 * math.log10(255**2 / np.mean(errors))


def _at_random(read: Callable[[list[int]], object], *, count: int, batch_size: int) -> Work:
    """Return work that reads a batch of random clips. Every rival gets the same ones."""
    rng = np.random.default_rng(0)
    return lambda: read(rng.integers(count, size=batch_size).tolist())


def _frames_per_second(works: dict[str, Work], *, batch_size: int) -> dict[str, float]:
    turns = {name: partial(calls_per_second, work, seconds=0.4) for name, work in works.items()}
    calls = in_turns(turns, rounds=7)
    return {name: rate * batch_size * _CLIP_LENGTH for name, rate in calls.items()}


def _clips(bench: Bench, video: Path, *, source_video: Path) -> None:
    clips = demoprep.open(video).clips(_CLIP_LENGTH)
    with av.open(str(source_video)) as container:
        rivals = {"PyAV": _Seeker(container).read}
        if importlib.util.find_spec("decord"):
            rivals["decord"] = _decord_reader(source_video)
        works = {
            name: _at_random(read, count=len(clips), batch_size=1)
            for name, read in {"shards": clips.__getitem__, **rivals}.items()
        }
        rate = _frames_per_second(works, batch_size=1)
    for name in rivals:
        bench.show(
            f"random 360p clips of 32 / seeking with {name}",
            rate["shards"] / rate[name],
            detail=f"{rate['shards']:,.0f} and {rate[name]:,.0f} frames/s",
            at_least=2.2 if name == "PyAV" else None,
        )


class _Seeker:
    """Reads clips from a source video as fast as PyAV can on one core.

    The file stays open. On the way from the key frame to the clip, no frame is converted, and
    those that no other depends on are not even decoded.
    """

    def __init__(self, container: av.container.InputContainer) -> None:
        self._container = container
        self._stream = container.streams.video[0]
        self._stream.codec_context.thread_count = 1
        self._stamps = sorted(packet.pts for packet in container.demux(self._stream) if packet.size)
        self._reformatter = VideoReformatter()
        self._clip = np.empty((_CLIP_LENGTH, *_FRAME_360P), np.uint8)

    def read(self, starts: list[int]) -> np.ndarray:
        (start,) = starts
        first_stamp = self._stamps[start]
        self._container.seek(first_stamp, stream=self._stream)
        filled = 0
        for packet in self._container.demux(self._stream):
            is_early = packet.size and packet.pts < first_stamp
            self._stream.codec_context.skip_frame = "NONREF" if is_early else "DEFAULT"
            for frame in packet.decode():
                if frame.pts >= first_stamp:
                    rgb = self._reformatter.reformat(frame, format="rgb24", threads=1)
                    self._clip[filled] = rgb.to_ndarray()
                    filled += 1
                if filled == _CLIP_LENGTH:
                    return self._clip
        raise AssertionError(f"the video has no clip at frame {start}")


def _decord_reader(video: Path) -> Callable[[list[int]], object]:
    import decord

    reader = decord.VideoReader(str(video), num_threads=1)
    return lambda starts: reader.get_batch(range(starts[0], starts[0] + _CLIP_LENGTH))


def _threads(bench: Bench, video: Path) -> None:
    works = {}
    for name, threads in {"one": 1, "two": 2}.items():
        clips = demoprep.open(video, threads=threads).clips(_CLIP_LENGTH)
        works[name] = _at_random(clips.__getitem__, count=len(clips), batch_size=_BATCH_SIZE)
    rate = _frames_per_second(works, batch_size=_BATCH_SIZE)
    bench.show(
        "batches of 8 such clips, threads=2 / one thread",
        rate["two"] / rate["one"],
        detail=f"{rate['two']:,.0f} and {rate['one']:,.0f} frames/s",
        at_least=1.5,
    )


def _transcode(video: Path) -> None:
    """Give the decoder's pictures straight to the encoder: no RGB, no checksum and no file.

    The decoding is that of `benchmarks.decoding`.
    """
    encoder = open_x264(_FRAME_360P, DEFAULT_QUALITY)
    with av.open(str(video)) as container:
        container.streams.video[0].codec_context.thread_count = 1
        for number, frame in enumerate(container.decode(video=0)):
            frame.pts = number
            frame.time_base = encoder.time_base
            frame.pict_type = av.video.frame.PictureType.NONE  # The source's would be obeyed.
            encoder.encode(frame)
    encoder.encode(None)


def _bare_seconds(videos: list[Path]) -> float:
    started = time.perf_counter()
    with ProcessPoolExecutor(max_workers=2) as pool:
        list(pool.map(_transcode, videos))
    return time.perf_counter() - started


def _converting(bench: Bench) -> None:
    source = bench.scratch / "vpt-video"
    steps = write_vpt_recordings(
        source, video=bench.video360, count=_RECORDINGS, repeats=_RECORDING_REPEATS
    )
    measurements = {
        "bare": partial(_bare_seconds, list(source.glob("*.mp4"))),
        "converting": lambda: bench.convert(source, *_TO_VIDEO_360P, "--jobs", "2").seconds,
    }
    seconds = in_turns(measurements, rounds=2)
    bench.show(
        "360p to h264, --jobs 2 / bare decoding and encoding",
        seconds["bare"] / seconds["converting"],
        detail=f"{steps / seconds['converting']:,.0f} steps/s",
        at_least=0.75,
    )


def _memory(bench: Bench, source: Path) -> None:
    # With one job all the work is in the main process, whose peak is the one that is read.
    peak_mb = bench.convert(source, *_TO_VIDEO_360P, "--jobs", "1").peak_mb
    steps = len(demoprep.open(bench.output))
    bench.show(f"peak MB of a job, 360p to h264, {steps:,} steps", peak_mb, at_most=300)
