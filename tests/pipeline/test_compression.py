"""Converting to video shards and from them: the flags, resuming, and what a reshape keeps."""

import json
import shutil

import h5py
import pytest
from crashes import stopping_before_the_manifest
from helpers import assert_same, cli, hashes, inspect, read_paint, write_minerl

import demoprep
from demoprep.store.codecs.h264 import encoder

H264 = ("--compression", "h264")
SECOND_LOSS = "lossy already, and encoding them again loses more"


def convert(*arguments):
    result = cli("convert", *arguments)
    assert result.status == 0, result.err
    return result


def storage(folder):
    summary = inspect(folder)
    return summary["compression"], summary["quality"], summary["lossy"], summary["format_version"]


def encoded_bytes(folder):
    parts = []
    for path in sorted(folder.glob("*.h5")):
        with h5py.File(path) as shard:
            parts.append(shard["video/data"][:].tobytes())
    return b"".join(parts)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """Three numbered recordings, which no test changes."""
    folder = tmp_path_factory.mktemp("src")
    for episode, ticks in enumerate([30, 9, 21]):
        write_minerl(folder / "MineRLTreechop-v0" / f"v3_run-{episode}", ticks, episode)
    return folder


@pytest.fixture(scope="module")
def original(source, tmp_path_factory):
    out = tmp_path_factory.mktemp("original") / "out"
    convert(source, out, *H264, "--quality", 25)
    return out


@pytest.fixture
def video(original, tmp_path):
    return shutil.copytree(original, tmp_path / "video")


def test_every_summary_says_that_it_is_lossy(source, out, tmp_path):
    said = "h264 at quality 23, lossy"
    assert said in convert(source, out, *H264).out
    assert said in cli("inspect", out).out
    assert cli("inspect", out, "--html", tmp_path / "page.html").status == 0
    assert said in (tmp_path / "page.html").read_text(encoding="utf-8")
    assert storage(out) == ("h264", 23, True, 3)


def test_an_exact_dataset_has_none_of_the_new_keys(source, out):
    assert "lossy" not in convert(source, out, "--compression", "gzip").out
    assert storage(out) == ("gzip", None, False, 3)
    manifest = json.loads((out / "manifest.json").read_text())
    assert "quality" not in manifest["plan"]
    assert "lossy" not in manifest["episodes"][0]


def test_a_dataset_without_images_is_not_lossy(out, tmp_path):
    demoprep.convert(demoprep.Trajectory("a", [0, 1], [0, 0]), out, compression="h264")
    convert(out, tmp_path / "again")
    assert cli("verify", tmp_path / "again").status == 0
    assert not inspect(tmp_path / "again")["lossy"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--quality", 20], "add --compression h264"),
        (["--compression", "gzip", "--quality", 20], "the compression is gzip"),
        ([*H264, "--quality", 52], "from 0 to 51, not 52"),
        ([*H264, "--quality", -1], "from 0 to 51, not -1"),
    ],
)
def test_a_wrong_quality(source, out, flags, message):
    result = cli("convert", source, out, *flags)
    assert result.status == 2
    assert message in result.err
    assert not out.exists()


@pytest.mark.parametrize("quality", [True, 20.5, "20"])
def test_a_quality_that_is_no_integer(source, out, quality):
    with pytest.raises(demoprep.UsageError, match="quality must be a whole number"):
        demoprep.convert(source, out, compression="h264", quality=quality)


def test_another_quality_is_another_request(source, video):
    before = encoded_bytes(video)
    assert "already whole" in convert(source, video, *H264, "--quality", 25).out
    assert "another quality (25)" in cli("convert", source, video, *H264).err
    convert(source, video, *H264, "--quality", 5, "--overwrite")
    assert len(encoded_bytes(video)) > len(before)


def test_the_bytes_depend_on_neither_jobs_nor_shards(source, video, tmp_path):
    convert(source, tmp_path / "jobs", *H264, "--quality", 25, "--jobs", 2)
    assert hashes(tmp_path / "jobs") == hashes(video)
    convert(source, tmp_path / "joined", *H264, "--quality", 25, "--shard-size", "1GB")
    assert encoded_bytes(tmp_path / "joined") == encoded_bytes(video)


def test_a_video_that_fails_late_leaves_no_bytes(source, video, out, tmp_path):
    source = shutil.copytree(source, tmp_path / "src")
    folder = source / "MineRLTreechop-v0/v3_run-0a"
    write_minerl(folder, 400, 7, lead=-50, true_video_frame_count=401)
    convert(source, out, *H264, "--quality", 25, "--shard-size", "1GB")
    assert encoded_bytes(out) == encoded_bytes(video)
    assert {path.name for path in out.iterdir()} == {"manifest.json", "shard-00000.h5"}
    rows = demoprep.open(out)[:]
    assert_same(read_paint(rows.obs["pov"][:, -1])[1], rows.step)


def test_an_interrupted_conversion_resumes(source, video, out):
    with stopping_before_the_manifest():
        demoprep.convert(source, out, compression="h264", quality=25)
    assert "keeping 3 finished shards" in convert(source, out, *H264, "--quality", 25).out
    assert hashes(out) == hashes(video)


def test_a_repair_by_another_encoder_keeps_saved_positions(source, video, monkeypatch):
    with demoprep.open(video) as dataset:
        batches = dataset.batches(4, shuffle="transitions")
        next(batches)
        position = batches.state_dict()
        expected = [batch.index for batch in batches]
    before = encoded_bytes(video)
    (video / "shard-00001.h5").unlink()
    monkeypatch.setattr(encoder, "_X264_PARAMETERS", (*encoder._X264_PARAMETERS, "cabac=1"))
    convert(source, video, *H264, "--quality", 25)
    assert encoded_bytes(video) != before
    assert cli("verify", video).status == 0
    resumed = demoprep.open(video).batches(4, shuffle="transitions")
    resumed.load_state_dict(position)
    assert [batch.index.tolist() for batch in resumed] == [index.tolist() for index in expected]


def test_exact_frames_are_not_repaired_from_a_lossy_copy(source, out, video):
    convert(source, out)
    (out / "shard-00001.h5").unlink()
    before = hashes(out)
    assert "cannot be repaired" in cli("convert", video, out, "--append").err
    assert hashes(out) == before


def test_lossy_frames_are_not_repaired_from_other_lossy_ones(source, out, video, tmp_path):
    convert(video, out, "--compression", "none")
    convert(source, tmp_path / "coarse", *H264, "--quality", 51)
    whole = hashes(out)
    (out / "shard-00001.h5").unlink()
    assert "cannot be repaired" in cli("convert", tmp_path / "coarse", out, "--append").err
    convert(video, out, "--append")
    assert hashes(out) == whole


@pytest.mark.parametrize(
    "flags", [[], H264, ["--quality", 25], ["--frame-stack", 2, "--shard-size", "1GB"]]
)
def test_a_reshape_copies_the_runs(video, out, monkeypatch, flags):
    monkeypatch.setattr(encoder, "open_x264", None)
    assert SECOND_LOSS not in convert(video, out, *flags).err
    assert storage(out) == ("h264", 25, True, 3)
    assert encoded_bytes(out) == encoded_bytes(video)
    assert_same(demoprep.open(out)[:].obs["pov"][:, -1], demoprep.open(video)[:].obs["pov"][:, -1])


def test_a_cut_copies_the_start_of_a_run(video, out, monkeypatch):
    monkeypatch.setattr(encoder, "open_x264", None)
    cut = demoprep.convert(video, out, demoprep.Recipe(episodes={"cut_ticks": 18}))
    whole = demoprep.open(video)[:]
    assert [episode.steps for episode in cut.episodes] == [18, 9, 18]
    assert_same(cut[:].next_obs["pov"], whole.next_obs["pov"][whole.step < 18])


@pytest.mark.parametrize(
    "flags", [["--quality", 10], ["--frame-skip", 2], ["--size", 32], ["--gray"]]
)
def test_frames_are_encoded_again_only_if_that_is_asked_for(video, out, flags):
    if "--quality" not in flags:
        assert SECOND_LOSS in cli("convert", video, out, *flags).err
        assert not out.exists()
    convert(video, out, *flags, *H264, "--shard-size", "1GB")
    dataset = demoprep.open(out)
    rows = dataset[:]
    episode, tick = read_paint(rows.obs["pov"][:, -1])
    assert_same(episode, rows.episode)
    assert_same(tick, rows.step * dataset.recipe.frame_skip)


def test_lossy_pixels_stay_marked_in_an_exact_dataset(source, video, out, tmp_path):
    result = convert(video, out, "--compression", "none")
    assert "lossy from an earlier encoding" in result.out
    assert SECOND_LOSS not in result.err
    assert storage(out) == ("none", None, True, 3)
    assert_same(demoprep.open(out)[:], demoprep.open(video)[:])
    convert(source / "MineRLTreechop-v0/v3_run-0", tmp_path / "growing", *H264)
    assert SECOND_LOSS in cli("convert", out, tmp_path / "growing", "--append").err

    # Its shards have the size and the recordings of exact ones, and must not pass for them.
    convert(source, tmp_path / "exact")
    shutil.copy(out / "shard-00000.h5", tmp_path / "exact")
    with pytest.raises(demoprep.DatasetError, match="belongs to another dataset"):
        demoprep.open(tmp_path / "exact")


def test_a_reshape_keeps_gzip_unless_told_otherwise(source, out, tmp_path):
    demoprep.convert(source, out, compression="gzip")
    demoprep.convert(out, tmp_path / "kept")
    demoprep.convert(out, tmp_path / "told", compression="none")
    assert storage(tmp_path / "kept")[0] == "gzip"
    assert storage(tmp_path / "told")[0] == "none"
    assert "another compression" in cli("convert", out, tmp_path / "told").err


@pytest.mark.parametrize(
    ("first", "second", "outcome"),
    [
        (["--compression", "gzip"], [], ("none", None, False, 3)),
        ([*H264, "--quality", 30], [*H264, "--quality", 30], ("h264", 30, True, 3)),
        (H264, [], "differ in compression (h264, none); choose one with --compression"),
        (H264, [*H264, "--quality", 30], "differ in quality (23, 30); choose one with --quality"),
    ],
)
def test_merging(source, tmp_path, out, first, second, outcome):
    convert(source / "MineRLTreechop-v0/v3_run-0", tmp_path / "first", *first)
    convert(source / "MineRLTreechop-v0/v3_run-1", tmp_path / "second", *second)
    result = cli("convert", tmp_path / "first", tmp_path / "second", out, "--refit")
    if isinstance(outcome, str):
        assert outcome in result.err
    else:
        assert storage(out) == outcome


def test_only_the_lossy_episodes_of_a_merge_are_marked(source, tmp_path, out):
    convert(source / "MineRLTreechop-v0/v3_run-0", tmp_path / "first", *H264)
    sources = [tmp_path / "first", source / "MineRLTreechop-v0/v3_run-1"]
    demoprep.convert(sources, out, compression="gzip", refit=True)
    episodes = json.loads((out / "manifest.json").read_text())["episodes"]
    marks = {episode["name"][-5:]: episode.get("lossy") for episode in episodes}
    assert marks == {"run-0": True, "run-1": None}
