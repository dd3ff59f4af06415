"""A video's frames are those that PyAV decodes, whatever its header and other tracks say."""

import struct

import av
import numpy as np
import pytest
from helpers import painted, pyav_frames, read_paint, write_minerl

import demoprep
from demoprep import Trajectory
from demoprep.media import h264
from demoprep.media.blobs import Blob
from demoprep.media.video import scan_frames, scan_packets


def write_with_sound(path, codec, size, **options):
    with av.open(str(path), "w") as container:
        sound = container.add_stream("aac", 8000, layout="mono")
        video = container.add_stream(codec, 20, options)
        video.codec_context.height, video.codec_context.width = size
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 4096), "f4"), "fltp", "mono")
        silence.sample_rate = 8000
        container.mux([*sound.encode(silence), *sound.encode()])
        for tick in range(12):
            container.mux(video.encode(av.VideoFrame.from_ndarray(painted(0, tick, size), "rgb24")))
        container.mux(video.encode())
    return path


def claim_size(path, side):
    data = bytearray(path.read_bytes())
    entry = data.index(b"stsd") + 16
    data[entry + 28 : entry + 32] = struct.pack(">HH", side, side)
    path.write_bytes(data)


@pytest.mark.parametrize(
    ("codec", "options"),
    [("mpeg4", {}), ("libx264", {}), ("libx264", {"x264-params": "crop-rect=2,2,4,6"})],
)
def test_sound_and_cropping(tmp_path, out, codec, options):
    path = write_with_sound(tmp_path / "v.mp4", codec, (48, 80), **options)
    expected = pyav_frames(path)
    dataset = demoprep.convert(Trajectory("t", [0] * 11, [0] * 11, path), out)
    assert np.array_equal(dataset[:].next_obs["pov"][:, -1], expected[1:])


def test_a_header_with_another_size_changes_nothing(source, out):
    claim_size(source / "MineRLTreechop-v0/v3_run-1/recording.mp4", 96)
    batch = demoprep.convert(source, out, strict=True)[:]
    episode, tick = read_paint(batch.obs["pov"][:, -1])
    assert np.array_equal(1000 * episode + tick, batch.reward) and len(batch) == 60


def test_a_header_that_falsely_gives_minerls_size_skips_the_recording(source, out):
    odd = write_minerl(source / "MineRLTreechop-v0/odd", 9, size=(32, 32))
    claim_size(odd / "recording.mp4", 64)
    dataset = demoprep.convert(source, out)
    assert len(dataset) == 60 and "its frames are 32x32" in dataset.skipped[0].reason


def test_the_packets_of_real_videos_are_counted_without_decoding(real):
    paths = sorted(real.glob("video64/*"))
    counts = [scan_packets(Blob(path.name, path), tick_rate=20).count for path in paths]
    assert counts == [359, 1045, 1096, 202, 201, 1162, 201, 201]


def encoded_stream(size, count):
    codec = av.CodecContext.create("libx264", "w")
    codec.height, codec.width = size
    codec.pix_fmt = "yuv420p"
    frames = [av.VideoFrame.from_ndarray(painted(0, tick, size), "rgb24") for tick in range(count)]
    for tick, frame in enumerate(frames):
        frame.pts = tick
    return b"".join(bytes(packet) for frame in [*frames, None] for packet in codec.encode(frame))


def test_frames_that_grow_do_not_pile_up_in_memory(tmp_path, monkeypatch):
    path = tmp_path / "v.h264"
    path.write_bytes(encoded_stream((64, 64), 130) + encoded_stream((128, 128), 40))
    heights = []
    decode = h264.decode

    def noting_decode(stream, packet):
        frames = decode(stream, packet)
        heights.extend(frame.height for frame in frames)
        return frames

    monkeypatch.setattr(h264, "decode", noting_decode)
    with pytest.raises(demoprep.DemoprepError, match="changes its frame size at frame 130"):
        scan_frames(Blob(path.name, path), tick_rate=20)
    assert heights == [64] * 130 + [128]
