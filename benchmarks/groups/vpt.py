"""Measures the conversion of 360p VPT recordings, whose frames must be resized."""

from benchmarks.bench import Bench, folder_bytes
from benchmarks.decoding import bare_decoding_seconds
from benchmarks.timing import in_turns
from benchmarks.vpt_recordings import write_vpt_recordings

_RECORDINGS = 16


def run(bench: Bench) -> None:
    if bench.video360 is None:
        print("  give --video360 to measure this")
        return
    source = bench.scratch / "vpt"
    steps = write_vpt_recordings(source, video=bench.video360, count=_RECORDINGS)
    videos = list(source.glob("*.mp4"))

    measurements = {
        "decoding": lambda: bare_decoding_seconds(videos),
        "converting": lambda: bench.convert(source, "--jobs", "2").seconds,
    }
    seconds = in_turns(measurements, rounds=3)

    steps_per_second = steps / seconds["converting"]
    bytes_per_step = folder_bytes(bench.output) / steps
    bench.show(
        "360p VPT to 128x128, --jobs 2 / bare decoding",
        seconds["decoding"] / seconds["converting"],
        detail=f"{steps_per_second:,.0f} steps/s, {bytes_per_step:,.0f} bytes a step",
        at_least=0.65,
    )
