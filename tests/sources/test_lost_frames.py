"""A frame that is lost or extra never shifts a row, and harmless time stamps refuse nothing."""

import shutil

import av
import numpy as np
import pytest
from films import accepted, film, minerl_video, seen, shown, vpt_video, without
from helpers import read_paint

import demoprep
from demoprep import DemoprepError, Recipe, Trajectory
from demoprep.interop import minerl

CONTAINERS = [
    {"container": "mp4"},
    {"container": "matroska"},
    {"container": "matroska", "rate": 30},
    {"container": "webm"},
    {"container": "avi", "codec": ("mpeg4", {})},
]
NO_B_FRAMES = ("libx264", {"x264-params": "keyint=8:scenecut=0:bframes=0"})
MINERL_ROWS = [*range(20, 50), 49]  # of 30 ticks in 51 frames


def blank(number):
    """An edit that leaves only an end of sequence in a packet, which decodes to nothing."""

    def change(packets):
        empty = av.Packet(b"\0\0\0\1\x0a\x80")
        for name in ("stream", "time_base", "pts", "dts"):
            setattr(empty, name, getattr(packets[number], name))
        packets[number] = empty
        return packets

    return {"change": change, "codec": NO_B_FRAMES}


@pytest.mark.parametrize(
    ("options", "lost"),
    [*zip(CONTAINERS, [[17], [17, 18, 19], [17, 30], [38], [17]], strict=True), ({}, [38])],
)
def test_vpt_keeps_the_ticks_before_a_gap(tmp_path, out, caplog, options, lost):
    film(vpt_video(tmp_path / "src", 40), without(41, *lost), **options)
    assert shown(demoprep.convert(tmp_path / "src", out)) == [*range(lost[0])]
    assert f"lost before frame {lost[0]}" in caplog.text


@pytest.mark.parametrize("lost", range(16, 20))
def test_an_avi_with_b_frames_keeps_a_margin(tmp_path, out, lost):
    film(vpt_video(tmp_path / "src", 40), without(45, lost), container="avi")
    ticks = shown(demoprep.convert(tmp_path / "src", out))
    assert ticks == [*range(len(ticks))] and lost - 6 <= len(ticks) <= lost


def test_a_gap_within_a_frame_skip_in_an_archive(tmp_path, out):
    film(vpt_video(tmp_path / "src", 40), without(45, 18))
    packed = shutil.make_archive(tmp_path / "packed", "zip", tmp_path / "src")
    assert shown(demoprep.convert(packed, out, Recipe(frame_skip=4))) == [0, 4, 8, 12, 16, 17]


@pytest.mark.parametrize(("lost", "last"), [(40, 39), (41, 40), (44, 40)])
def test_a_gap_after_the_last_line_harms_nothing(tmp_path, caplog, lost, last):
    film(vpt_video(tmp_path / "src", 40), without(48, lost))
    assert seen(tmp_path / "src") == [*range(40), last]
    assert not caplog.text


@pytest.mark.parametrize("time", [17.01, 17.5])
def test_an_extra_frame(tmp_path, out, caplog, time):
    ticks, times = [*range(18), *range(17, 51)], [*range(18), time, *range(18, 51)]
    film(vpt_video(tmp_path / "vpt", 50), ticks, times)
    assert shown(demoprep.convert(tmp_path / "vpt", out)) == [*range(18)]
    assert "an extra frame" in caplog.text
    film(minerl_video(tmp_path / "minerl", 40), ticks, times)
    with pytest.raises(DemoprepError, match="an extra frame"):
        demoprep.convert(tmp_path / "minerl", out, overwrite=True)


@pytest.mark.parametrize(("container", "lost"), [("mp4", 1), ("mp4", 2), ("matroska", 5)])
def test_vpt_refuses_a_lost_start(tmp_path, out, container, lost):
    film(vpt_video(tmp_path / "src", 40), range(lost, 41), container=container)
    with pytest.raises(DemoprepError, match=f"{lost} frames? lost at its start"):
        demoprep.convert(tmp_path / "src", out)


def test_vpt_refuses_a_start_that_does_not_decode(tmp_path, out):
    film(vpt_video(tmp_path / "src", 40), range(55), **blank(0))
    with pytest.raises(DemoprepError, match="8 frames lost at its start"):
        demoprep.convert(tmp_path / "src", out)


@pytest.mark.parametrize(("late", "frames"), [(1, 41), (2, 45)])
def test_a_late_start_that_no_count_explains_is_a_guess(tmp_path, out, caplog, late, frames):
    film(vpt_video(tmp_path / "src", 40), range(frames), range(late, late + frames))
    assert shown(accepted(tmp_path / "src", out, f"start {late} frame")) == [*range(41)]
    assert f"start {late} frame" in caplog.text


def test_a_short_video_with_a_late_clock_is_a_guess(tmp_path, out):
    film(vpt_video(tmp_path / "src", 40), range(30), range(900, 930))
    assert shown(accepted(tmp_path / "src", out, "start 900 frames late")) == [*range(30), 29]


def stamped_in_decoding_order(packets):
    for packet in packets:
        packet.pts = packet.dts = packet.dts + 200
    return packets


HARMLESS = {
    "jitter": {"times": np.arange(51) + np.random.default_rng(0).uniform(0, 0.7, 51)},
    "jitter at 30 fps": {"times": np.arange(51) + np.arange(51) % 2 * 0.6, "rate": 30},
    "a wall clock": {"times": np.cumsum([0, *np.random.default_rng(0).uniform(0.75, 1.25, 50)])},
    "one late frame": {"times": [*range(30), 30.95, *range(31, 51)]},
    "a grid of 25 fps": {"times": np.round(np.arange(51) * 1.25), "rate": 25},
    "a clock that runs already": {"times": range(900, 951)},
    "no edit list": {"muxer": {"use_editlist": "0"}},
    "fragments": {"muxer": {"movflags": "frag_keyframe+empty_moov"}},
    "decoding order": {"change": stamped_in_decoding_order},
    "milliseconds": {"container": "matroska", "rate": 60},
    "an AVI with B-frames": {"container": "avi"},
    "a transport stream": {"container": "mpegts"},
    "no stamps": {"container": "h264"},
}


@pytest.mark.parametrize("case", HARMLESS)
def test_harmless_stamps_convert_silently(tmp_path, caplog, case):
    video = film(vpt_video(tmp_path / "vpt", 50), range(51), **HARMLESS[case])
    assert seen(tmp_path / "vpt") == [*range(51)]
    shutil.copy(video, minerl_video(tmp_path / "minerl", 30, count=51))
    assert seen(tmp_path / "minerl") == MINERL_ROWS
    own = Trajectory("own", [0] * 30, [0] * 30, video, first_frame=20)
    assert seen(own) == [*range(20, 51)]
    assert not caplog.text


def test_a_gap_is_found_amid_jitter(tmp_path, out):
    ticks = without(51, 25)
    times = ticks + np.random.default_rng(0).uniform(0, 0.4, 50)
    film(vpt_video(tmp_path / "src", 50), ticks, times)
    assert shown(demoprep.convert(tmp_path / "src", out)) == [*range(25)]


@pytest.mark.parametrize(
    ("options", "count", "lost"),
    [
        *(({}, count, lost) for count in (None, 50, 51) for lost in (20, 49)),
        *zip(CONTAINERS[1:], [None, 50, 51, 50], [20, 49, 49, 20], strict=True),
    ],
)
def test_minerl_refuses_a_gap_in_the_episode(tmp_path, out, options, count, lost):
    film(minerl_video(tmp_path / "src", 30, count), without(51, lost), **options)
    with pytest.raises(DemoprepError, match=f"recording.mp4 .* 1 lost before frame {lost}"):
        demoprep.convert(tmp_path / "src", out)


@pytest.mark.parametrize("lost", [[0], [3], [19], [0, 5, 6, 17]])
@pytest.mark.parametrize("counted", ["never", "before", "after"])
def test_minerl_converts_with_a_gap_in_the_lead_in(tmp_path, caplog, lost, counted):
    count = {"never": None, "before": 51, "after": 51 - len(lost)}[counted]
    film(minerl_video(tmp_path / "src", 30, count), without(51, *lost))
    assert seen(tmp_path / "src") == MINERL_ROWS
    assert bool(caplog.text) == (counted == "before")


@pytest.mark.parametrize("number", [18, 50])
@pytest.mark.parametrize("count", [None, 51])
def test_minerl_converts_with_a_blank_packet_outside_the_episode(tmp_path, out, number, count):
    film(minerl_video(tmp_path / "src", 20, count), range(51), **blank(number))
    assert shown(demoprep.convert(tmp_path / "src", out, strict=True)) == [*range(30, 50), 49]


def test_a_blank_last_packet_that_the_metadata_does_not_count_is_a_guess(tmp_path, out):
    film(minerl_video(tmp_path / "src", 20, 50), range(51), **blank(50))
    assert shown(accepted(tmp_path / "src", out, "off by one tick")) == [*range(29, 49), 48]


def losing(tick, is_blanked):
    """Lose the packet of a frame after encoding. Every fourth frame is a P-frame or a key frame."""

    def change(packets):
        (number,) = [n for n, packet in enumerate(packets) if packet.pts == 100 * tick]
        if is_blanked:
            return blank(number)["change"](packets)
        return packets[:number] + packets[number + 1 :]

    settings = "keyint=24:scenecut=0:bframes=3:b-adapt=0"
    return {"change": change, "codec": ("libx264", {"x264-params": settings})}


@pytest.mark.parametrize("is_blanked", [False, True])
def test_vpt_drops_the_b_frames_before_a_lost_reference(tmp_path, out, is_blanked):
    film(vpt_video(tmp_path / "src", 40), range(41), **losing(32, is_blanked))
    assert shown(demoprep.convert(tmp_path / "src", out)) == [*range(29)]


@pytest.mark.parametrize("is_blanked", [False, True])
@pytest.mark.parametrize("count", [None, 51])
def test_minerl_refuses_pictures_predicted_from_a_lost_frame(tmp_path, out, count, is_blanked):
    film(minerl_video(tmp_path / "near", 30, count), range(51), **losing(12, is_blanked))
    with pytest.raises(DemoprepError, match="pictures are predicted"):
        demoprep.convert(tmp_path / "near", out)
    film(minerl_video(tmp_path / "far", 26, count), range(51), **losing(12, is_blanked))
    assert seen(tmp_path / "far") == [*range(24, 50), 49]
    film(minerl_video(tmp_path / "b-frame", 30, count), range(51), **losing(11, is_blanked))
    assert seen(tmp_path / "b-frame") == MINERL_ROWS


@pytest.mark.parametrize(
    ("count", "ticks", "options"),
    [(99, without(100, 70), {}), (None, without(100, 70), {}), (100, range(100), blank(71))],
)
def test_the_drop_in_gives_no_shifted_step(tmp_path, count, ticks, options):
    film(minerl_video(tmp_path / "MineRLTreechop-v0/run", 90, count), ticks, **options)
    seen = []
    with pytest.raises(demoprep.TrajectoryError, match="lost before frame"):
        for step in minerl.data.make("MineRLTreechop-v0", tmp_path).load_data("run"):
            seen.append(int(read_paint(step[0]["pov"])[1]))
    assert seen == [*range(9, 9 + len(seen))]


def test_an_own_video_with_a_gap(tmp_path, out):
    video = film(tmp_path / "own.mp4", without(51, 25))
    after_it = Trajectory("after", [0] * 24, [0] * 24, video, first_frame=25)
    across_it = Trajectory("across", [0] * 30, [0] * 30, video, first_frame=19)
    one_short = Trajectory("short", [0] * 50, [0] * 50, video)
    dataset = demoprep.convert([after_it, across_it, one_short], out)
    assert shown(dataset) == [*range(26, 51)]
    assert ["1 lost before frame 25" in one.reason for one in dataset.skipped] == [True, True]


def test_an_own_video_that_may_only_pause_is_a_guess(tmp_path, out, caplog):
    video = film(tmp_path / "own.mp4", range(21), without(22, 10))
    run = Trajectory("t", [0] * 20, [0] * 20, video)
    assert shown(accepted(run, out, "lost before frame 10")) == [*range(21)]
    assert "lost before frame 10" in caplog.text
