"""A cover picture or a meaningless colour tag changes no frame of a synthetic video."""

import struct

import av
import cv2
import numpy as np
import pytest
from films import film, minerl_video, seen, vpt_video
from helpers import painted

import demoprep
from demoprep import DemoprepError, Trajectory


def box(kind, content):
    return struct.pack(">I", 8 + len(content)) + kind + content


def put_cover_first(path, suffix):
    """Put a picture before an MP4's tracks. The index is last in the file, so no offset moves."""
    _, picture = cv2.imencode(suffix, np.zeros((48, 32, 3), np.uint8))
    data = box(b"data", struct.pack(">II", {".jpg": 13, ".png": 14}[suffix], 0) + picture.tobytes())
    handler = box(b"hdlr", bytes(8) + b"mdirappl" + bytes(9))
    cover = box(b"udta", box(b"meta", bytes(4) + handler + box(b"ilst", box(b"covr", data))))
    content = path.read_bytes()
    start = content.rindex(b"moov") - 4
    path.write_bytes(content[:start] + box(b"moov", cover + content[start + 8 :]))
    with av.open(str(path)) as file:
        assert [stream.codec_context.name for stream in file.streams.video][1:] == ["h264"]
    return path


@pytest.mark.parametrize("suffix", [".jpg", ".png"])
def test_a_cover_is_passed_over(tmp_path, caplog, suffix):
    video = put_cover_first(film(vpt_video(tmp_path / "vpt", 20), range(21)), suffix)
    assert seen(tmp_path / "vpt") == [*range(21)]
    minerl_video(tmp_path / "minerl", 5, count=21).write_bytes(video.read_bytes())
    assert seen(tmp_path / "minerl") == [*range(15, 20), 19]
    own = Trajectory("own", [0] * 20, [0] * 20, video)
    assert seen(own) == [*range(21)]
    assert not caplog.text


def test_a_cover_does_not_hide_a_lost_start(tmp_path, out):
    put_cover_first(
        film(vpt_video(tmp_path / "src", 20), range(3, 21), np.arange(3, 21) + 0.3), ".png"
    )
    with pytest.raises(DemoprepError, match="3 frames lost at its start"):
        demoprep.convert(tmp_path / "src", out)


def tagged(path, codec, matrix):
    with av.open(str(path), "w") as file:
        stream = file.add_stream(codec, 20, width=64, height=64)
        stream.codec_context.colorspace = matrix
        for tick in range(4):
            file.mux(stream.encode(av.VideoFrame.from_ndarray(painted(0, tick), "rgb24")))
        file.mux(stream.encode())
    return Trajectory("t", [0] * 3, [0] * 3, path)


def test_a_reserved_matrix_counts_as_none(tmp_path):
    reserved = tagged(tmp_path / "reserved.webm", "libvpx-vp9", 3)
    unspecified = tagged(tmp_path / "unspecified.webm", "libvpx-vp9", 2)
    assert np.array_equal([*reserved.images()], [*unspecified.images()])


@pytest.mark.parametrize(("matrix", "name"), [(8, "YCgCo"), (11, "SMPTE 2085"), (14, "ICtCp")])
def test_a_matrix_that_cannot_be_converted_is_named(tmp_path, out, matrix, name):
    with pytest.raises(DemoprepError, match=f"colour matrix {matrix} .{name}.*encode it again"):
        demoprep.convert(tagged(tmp_path / "v.mp4", "libx264", matrix), out)
