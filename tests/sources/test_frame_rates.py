"""A resampled video is skipped, and one that is only labelled so converts."""

import shutil

import pytest
from films import accepted, film, minerl_video, seen, shown, vpt_video

import demoprep
from demoprep import DemoprepError, Trajectory

RATES = [15, 25, 60]


def resampled(path, frames, rate, **options):
    ticks = [number * 20 // rate for number in range(frames * rate // 20)]
    return film(path, ticks, range(len(ticks)), rate=rate, **options)


@pytest.mark.parametrize(
    ("rate", "container"), [*((rate, "mp4") for rate in RATES), (30, "matroska"), (15, "avi")]
)
def test_resampled_vpt_is_refused(tmp_path, out, rate, container):
    resampled(vpt_video(tmp_path / "src", 40), 41, rate, container=container)
    with pytest.raises(DemoprepError, match=f"{rate} fps.* it was resampled"):
        demoprep.convert(tmp_path / "src", out)


@pytest.mark.parametrize(("rate", "count"), [*((rate, 51) for rate in RATES), (10, None)])
def test_resampled_minerl_is_refused_where_the_counts_show_it(tmp_path, out, rate, count):
    resampled(minerl_video(tmp_path / "src", 30, count), 51, rate)
    with pytest.raises(DemoprepError, match=f"{rate} fps"):
        demoprep.convert(tmp_path / "src", out)


@pytest.mark.parametrize("rate", [15, 25])
def test_minerl_without_a_count_is_a_guess(tmp_path, out, caplog, rate):
    resampled(minerl_video(tmp_path / "src", 30), 51, rate)
    assert len(accepted(tmp_path / "src", out, f"{rate} fps")) == 30
    assert f"{rate} fps" in caplog.text


def test_vpt_that_fits_neither_reading_is_a_guess(tmp_path, out, caplog):
    film(vpt_video(tmp_path / "src", 60), range(30), rate=30)
    assert shown(accepted(tmp_path / "src", out, "30 fps")) == [*range(30), 29]
    caplog.clear()
    demoprep.convert(tmp_path / "src", tmp_path / "again", accept_unchecked=True)
    assert caplog.text.count("30 fps") == 1


@pytest.mark.parametrize("rate", RATES)
def test_a_label_alone_changes_nothing(tmp_path, caplog, rate):
    video = film(vpt_video(tmp_path / "vpt", 40), range(41), rate=rate)
    assert seen(tmp_path / "vpt") == [*range(41)]
    shutil.copy(video, minerl_video(tmp_path / "minerl", 10, count=41))
    assert seen(tmp_path / "minerl") == [*range(30, 40), 39]
    own = Trajectory("own", [0] * 40, [0] * 40, video)
    assert seen(own) == [*range(41)]
    assert not caplog.text


def test_a_minerl_video_too_brief_to_be_resampled_is_silent(tmp_path, caplog):
    film(minerl_video(tmp_path / "src", 35), range(41), rate=30)
    assert seen(tmp_path / "src") == [*range(5, 40), 39]
    assert not caplog.text


def test_the_real_video_that_is_labelled_30_fps(real, tmp_path, out, caplog):
    shutil.copyfile(real / "video360/episode_1.mp4", vpt_video(tmp_path / "src", 595))
    assert len(demoprep.convert(tmp_path / "src", out)) == 595
    assert not caplog.text
