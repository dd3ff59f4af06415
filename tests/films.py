"""Synthetic videos with chosen time stamps and containers, and recordings around them."""

import functools
import json
from fractions import Fraction

import av
import numpy as np
import pytest
from helpers import painted, read_paint, vpt_line, write_minerl

import demoprep

B_FRAMES = {"preset": "veryfast", "x264-params": "keyint=8:scenecut=0:bframes=3:b-adapt=0"}
CODECS = {"webm": ("libvpx-vp9", {"deadline": "realtime"})}


@functools.cache
def _in_yuv(tick, size):
    frame = av.VideoFrame.from_ndarray(painted(0, tick, size), "rgb24")
    return frame.to_ndarray(format="yuv420p", threads=1)


def film(path, ticks, times=None, *, rate=20, container="mp4", change=list, **more):
    """Paint each of `ticks` on a frame. `times` are in frames, and by default equal the ticks.

    `change` edits the list of packets. `more` may hold the `codec` with its options, the frames'
    `size`, a `rotation` as PyAV's arguments, and the `muxer`'s options.
    """
    codec, options = more.get("codec") or CODECS.get(container, ("libx264", B_FRAMES))
    height, width = more.get("size", (64, 64))
    unit = Fraction(1, rate) if container == "avi" else Fraction(1, 100 * rate)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file, av.open(file, "w", container, more.get("muxer")) as output:
        stream = output.add_stream(codec, rate, options, width=width, height=height)
        stream.codec_context.time_base = unit
        stream.codec_context.thread_count = 1
        if "rotation" in more:
            stream.set_display_rotation(**more["rotation"])
        packets = []
        for tick, time in zip(ticks, ticks if times is None else times, strict=True):
            frame = av.VideoFrame.from_ndarray(_in_yuv(tick, (height, width)), "yuv420p")
            frame.pts = round(time / rate / unit)
            frame.time_base = unit
            packets += stream.encode(frame)
        output.mux(change([*packets, *stream.encode()]))
    return path


def vpt_video(folder, lines):
    """Write a log, and give the path at which its video belongs."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "run.jsonl").write_text(f"{json.dumps(vpt_line())}\n" * lines)
    return folder / "run.mp4"


def minerl_video(folder, ticks, count=None):
    """Write arrays and metadata, and give the path at which their video belongs."""
    return write_minerl(folder, ticks, true_video_frame_count=count) / "recording.mp4"


def shown(dataset):
    """The ticks painted on the observations of a dataset's only episode, the last one included."""
    batch = dataset[:]
    before = read_paint(batch.obs["pov"][:, -1])[1]
    after = read_paint(batch.next_obs["pov"][:, -1])[1]
    return [*before.tolist(), int(after[-1])]


def seen(source):
    """The ticks painted on the frames of one trajectory, or of a source's only recording."""
    (run,) = [source] if isinstance(source, demoprep.Trajectory) else demoprep.trajectories(source)
    return read_paint(np.array(list(run.images())))[1].tolist()


def accepted(source, out, reason):
    """Convert a recording whose pairing is a guess, which only `accept_unchecked` allows."""
    with pytest.raises(demoprep.DemoprepError, match=f"{reason}.*--accept-unchecked"):
        demoprep.convert(source, out)
    assert not out.exists()
    with pytest.raises(demoprep.DemoprepError, match="strict"):
        demoprep.convert(source, out.with_name("strict"), accept_unchecked=True, strict=True)
    return demoprep.convert(source, out, accept_unchecked=True)


def without(frames, *lost):
    return [number for number in range(frames) if number not in lost]
