"""A video is read by its content, as players show it, and never opens another file."""

import os
import shutil

import av
import cv2
import numpy as np
import pytest
from films import film, minerl_video, seen, vpt_video
from helpers import pyav_frames, vpt_line, write_minerl, write_vpt

import demoprep
from demoprep import DemoprepError, Recipe, Trajectory

CONTAINERS = ["mov", "matroska", "webm", "avi"]


def own_frames(video):
    return np.array(list(Trajectory("t", [0, 0], [0, 0], video).images()))[:2]


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("archive", [None, "zip", "tar"])
def test_any_container_named_mp4(tmp_path, caplog, container, archive):
    source = tmp_path / "src"
    film(minerl_video(source / "run", 10), range(21), container=container)
    if archive:
        source = shutil.make_archive(tmp_path / "packed", archive, source)
    assert seen(source) == [*range(10, 20), 19]
    assert not caplog.text


@pytest.mark.parametrize("container", ["mp4", "matroska", "avi"])
@pytest.mark.parametrize("name", ["take%d.AVI", "take%03d.png", "concat:take", "take"])
def test_a_name_means_nothing(tmp_path, container, name):
    video = film(tmp_path / name, range(3), container=container)
    assert seen(Trajectory("t", [0, 0], [0, 0], video)) == [0, 1, 2]


@pytest.mark.parametrize("name", ["list.mp4", "list.MKV", "list.ffconcat", "list"])
def test_a_playlist_opens_no_other_file(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    film(tmp_path / "other.mp4", range(3))
    (tmp_path / name).write_text("ffconcat version 1.0\nfile other.mp4\n")
    with pytest.raises(DemoprepError, match=f"{name} is damaged"):
        own_frames(tmp_path / name)


def test_a_picture_is_not_taken_for_a_video(tmp_path, out):
    _, picture = cv2.imencode(".png", np.zeros((64, 64, 3), np.uint8))
    vpt_video(tmp_path / "src", 5).write_bytes(picture.tobytes())
    with pytest.raises(DemoprepError, match=r"run\.mp4 is damaged"):
        demoprep.convert(tmp_path / "src", out)


@pytest.mark.parametrize(
    "options",
    [
        {"container": "matroska"},
        {"container": "matroska", "muxer": {"live": "1"}},
        {"container": "avi"},
    ],
)
def test_a_cut_file_is_refused(tmp_path, out, options):
    video = film(minerl_video(tmp_path / "src", 5), range(80), **options)
    assert seen(tmp_path / "src") == [*range(74, 79), 78]
    video.write_bytes(video.read_bytes()[: video.stat().st_size * 4 // 5])
    with pytest.raises(DemoprepError, match=r"its header says .* cut short"):
        demoprep.convert(tmp_path / "src", out)


@pytest.mark.parametrize("container", ["matroska", "avi"])
def test_an_end_of_zeros_is_refused(tmp_path, out, container):
    video = film(minerl_video(tmp_path / "src", 5), range(80), container=container)
    with av.open(str(video)) as opened:
        start = [packet.pos for packet in opened.demux(video=0)][64]
    data = video.read_bytes()
    video.write_bytes(data[: start - 8].ljust(len(data), b"\0"))
    with pytest.raises(DemoprepError, match=r"recording\.mp4 (do not decode|is damaged)"):
        demoprep.convert(tmp_path / "src", out)


@pytest.mark.parametrize(("container", "size"), [("mp4", (32, 48)), ("matroska", (64, 64))])
@pytest.mark.parametrize("degrees", [0, 45, 90, 180, 270])
def test_rotation_is_opencvs(tmp_path, container, size, degrees):
    rotation = {"degrees": degrees}
    video = film(
        tmp_path / "v", [7, 19, 3], range(3), container=container, size=size, rotation=rotation
    )
    frames = own_frames(video)
    turns = degrees // 90
    assert np.array_equal(frames, np.rot90(pyav_frames(video)[:2], turns, axes=(1, 2)))
    capture = cv2.VideoCapture(str(video), cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])
    capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
    expected = capture.read()[1][..., ::-1]
    capture.release()
    assert np.array_equal(frames[0], expected)


@pytest.mark.parametrize("degrees", [0, 90])
@pytest.mark.parametrize(("flip", "axis"), [("hflip", 2), ("vflip", 1)])
def test_a_mirror_follows_the_rotation(tmp_path, degrees, flip, axis):
    rotation = {"degrees": degrees, flip: True}
    video = film(tmp_path / "v.mp4", [7, 19, 3], range(3), size=(32, 48), rotation=rotation)
    turned = np.rot90(pyav_frames(video)[:2], degrees // 90, axes=(1, 2))
    assert np.array_equal(own_frames(video), np.flip(turned, axis))


def test_the_cursor_is_drawn_after_the_rotation(tmp_path, out):
    log = write_vpt(tmp_path / "src/run", [vpt_line(gui=True, x=100, y=200)] * 2)
    film(log.with_suffix(".mp4"), [0] * 3, range(3), size=(128, 72), rotation={"degrees": 90})
    recipe = Recipe(images={"size": [72, 128]})
    image = demoprep.convert(log, out, recipe)[0].obs["pov"][0, -1]
    assert image[20, 10].tolist() == [0, 0, 0] and image[22, 11].tolist() == [255, 255, 255]


def test_metadata_past_the_size_limit(tmp_path, out):
    os.truncate(write_minerl(tmp_path / "src", 5) / "metadata.json", 2**24 + 1)
    with pytest.raises(
        DemoprepError, match=r"metadata\.json has .* past the size limit of 16,777,216"
    ):
        demoprep.convert(tmp_path / "src", out)
