"""Files are found and paired whatever their letter case, container or folder."""

import json
import shutil
from functools import partial

import av
import numpy as np
import pytest
from by_hand import edited_manifest
from helpers import (
    assert_same_dataset,
    inspect,
    painted,
    read_paint,
    video_bytes,
    vpt_line,
    write_minerl,
    write_vpt,
)

import demoprep

convert = partial(demoprep.convert, shard_size="1GB")  # One shard is quicker to write than several.

SMALL = demoprep.Recipe(images={"size": [16, 16]})


def write_files(root, names):
    """Video n is painted as episode n. Log n turns by a pitch of n and a yaw of 3, in a GUI."""
    for number, name in enumerate(names.split()):
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if name.lower().endswith(".jsonl"):
            line = vpt_line(dx=20, dy=number / 0.15, gui=True, x=-999)
            path.write_text(f"{json.dumps(line)}\n" * 3)
        else:
            path.write_bytes(video_bytes(number, 4, 0, (16, 16)))
    return root


def packed(folder, kind):
    if kind == "folder":
        return folder
    archive = shutil.make_archive(folder, kind, folder)
    return shutil.move(archive, folder.with_suffix(f".{kind.upper()}"))


def pairs_in(sources, names, out):
    """The task and the two files of each episode, and what is skipped."""
    sound = write_files(out.with_name("zz") / "one/two", "z.mp4 z.jsonl")
    dataset = convert([*sources, sound], out, SMALL, overwrite=True)
    files = names.split()
    pairs = []
    for number, episode in enumerate(dataset.episodes[:-1]):
        row = dataset.subset([number])[0]
        video, _ = read_paint(row.obs["pov"][0, -1])
        pitch, yaw = row.controls["camera"][0]
        pairs.append(f"{episode.task}: {files[video]} {files[round(3 * pitch / yaw)]}")
    return pairs, dataset.skipped


def found_in(source):
    """The names of a source's recordings, sound or not."""
    summary = inspect(source)
    return sorted(one["name"] for one in summary["episode_list"] + summary["skipped"])


@pytest.mark.parametrize("kind", ["folder", "zip", "tar"])
def test_minerl_files_in_capitals(source, tmp_path, out, kind):
    clean = convert(source, tmp_path / "clean")
    for path in list(source.glob("*/*/*")):
        path.rename(path.with_name(path.name.upper()))
    write_files(source, "__macosx/x/rendered.npz $Recycle.Bin/x/rendered.npz")
    assert_same_dataset(convert(packed(source, kind), out, strict=True), clean)


@pytest.mark.parametrize("name", ["RECORDING.MP4", "Rendered.NPZ", "METADATA.JSON"])
def test_one_minerl_file_in_capitals_as_the_source(tmp_path, out, name):
    folder = write_minerl(tmp_path / "run", 9)
    path = (folder / name.lower()).rename(folder / name)
    assert convert(path, out, strict=True)[:].reward.tolist() == list(range(9))


def test_the_download_cache_and_hollow_folders_in_capitals(source):
    write_files(source, "Download/V4/half.tar")
    (source / "MINERLNAVIGATE-V0/hollow").mkdir(parents=True)
    assert found_in(source) == ["hollow", "v3_run-0", "v3_run-1", "v3_run-2"]


@pytest.mark.parametrize("given", ["", "a.Mp4", "A.JSONL"])
def test_vpt_files_in_capitals(tmp_path, out, given):
    root = write_files(tmp_path / "src", "a.Mp4 A.JSONL A.ZIP")
    dataset = convert(root / given, out, strict=True)
    assert [(episode.name, episode.steps) for episode in dataset.episodes] == [("a", 3)]


def test_an_archive_is_not_taken_for_the_saved_world_of_a_stray_video(source, tmp_path):
    root = write_files(tmp_path / "root", "data.mkv")
    shutil.make_archive(root / "data", "zip", source)
    assert found_in(root) == ["v3_run-0", "v3_run-1", "v3_run-2"]


def test_minerl_files_that_differ_only_in_case(source, out):
    first, second, _ = sorted(source.glob("*/*"))
    (first / "RECORDING.MP4").write_bytes(video_bytes(7, 36))
    shutil.copy((second / "rendered.npz").rename(second / "Rendered.npz"), second / "RENDERED.NPZ")
    dataset = convert(source, out)
    assert set(read_paint(dataset[:].obs["pov"][:, -1])[0]) == {0, 2}
    assert sorted(one.name for one in dataset.skipped) == ["RECORDING.MP4", "v3_run-1"]
    assert all("only in letter case" in one.reason for one in dataset.skipped)


@pytest.mark.parametrize(
    ("names", "pairs", "clashes"),
    [
        ("a.mp4 a.jsonl A.mp4 A.jsonl", ["src: A.mp4 A.jsonl", "src: a.mp4 a.jsonl"], []),
        ("a.mp4 a.jsonl a.MP4", ["src: a.mp4 a.jsonl"], ["a.MP4"]),
        ("a.mp4 a.jsonl A.JSONL", ["src: a.mp4 a.jsonl"], ["A"]),
        ("a.Mp4 a.MP4 a.jsonl", [], ["a"]),
        ("ab.mp4 AB.mp4 Ab.jsonl", [], ["AB"]),
    ],
)
def test_vpt_files_that_differ_only_in_case(tmp_path, out, names, pairs, clashes):
    root = write_files(tmp_path / "src", names)
    found, skipped = pairs_in([root], names, out)
    assert found == pairs
    assert [one.name for one in skipped] == clashes
    assert all("only in letter case" in one.reason for one in skipped)


@pytest.mark.parametrize(
    ("given", "pairs"),
    [("a.mp4", []), ("b.mkv", ["src: b.mkv b.jsonl"]), ("b.jsonl", ["src: b.mp4 b.jsonl"])],
)
def test_a_single_file_does_not_take_the_partner_of_another(tmp_path, out, given, pairs):
    names = "a.mp4 A.mp4 A.jsonl b.mp4 b.mkv b.jsonl"
    assert pairs_in([write_files(tmp_path / "src", names) / given], names, out)[0] == pairs


@pytest.mark.parametrize(
    ("suffix", "codec"),
    [(".mkv", "libx264"), (".AVI", "mpeg4"), (".mov", "libx264"), (".webm", "libvpx-vp9")],
)
@pytest.mark.parametrize("layout", ["minerl", "vpt"])
def test_other_containers(tmp_path, out, layout, suffix, codec):
    folder = tmp_path / "src"
    if layout == "minerl":
        write_minerl(folder, 9, lead=0)
    else:
        write_vpt(folder / "recording", [vpt_line()] * 9)
    (folder / "recording.mp4").unlink()
    with av.open(str(folder / f"recording{suffix}"), "w") as container:
        stream = container.add_stream(codec, 20)
        stream.codec_context.width = stream.codec_context.height = 64
        stream.codec_context.pix_fmt = "yuv420p"
        for tick in range(10):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(painted(0, tick), "rgb24")))
        container.mux(stream.encode())
    batch = convert(folder, out, strict=True)[:]
    assert read_paint(batch.obs["pov"][:, -1])[1].tolist() == list(range(9))


@pytest.mark.parametrize(
    ("names", "kind"),
    [
        ("6.8/videos/a.mp4 6.8/actions/a.jsonl", "folder"),
        ("films/6.8/a.mp4 keys/6.8/A.JSONL", "zip"),
        ("6.8/a.mp4 6.8/actions/a.jsonl", "tar"),
        ("6.8/videos/a.mp4 6.8/a.jsonl", "folder"),
    ],
)
def test_neighbouring_folders_keep_the_recorders_version(tmp_path, out, names, kind):
    dataset = convert(packed(write_files(tmp_path / "src", names), kind), out, strict=True)
    assert [episode.name for episode in dataset.episodes] == ["a"]
    assert dataset[:].controls["camera"][:, 1].tolist() == [6] * 3


def test_videos_and_logs_as_two_sources_or_two_archives(tmp_path, out):
    names = "videos/a.mp4 actions/a.jsonl"
    root = write_files(tmp_path / "6.8", names)
    expected = ([f"6.8: {names}"], [])
    assert pairs_in([root / "videos", root / "actions"], names, out) == expected
    assert pairs_in([root / name for name in names.split()], names, out) == expected
    for name in ("videos", "actions"):
        shutil.make_archive(root / name, "zip", root, name)
        shutil.rmtree(root / name)
    assert pairs_in([root], names, out) == expected


def test_neighbouring_folders_beside_their_archive_count_once(tmp_path, out):
    folder = write_files(tmp_path / "data", "videos/a.mp4 actions/a.jsonl")
    assert len(convert([folder, packed(folder, "zip")], out, strict=True).episodes) == 1


@pytest.mark.parametrize(
    ("names", "pairs"),
    [
        (
            "x/v/a.mp4 x/k/a.jsonl y/v/a.mp4 y/k/a.jsonl",
            ["x: x/v/a.mp4 x/k/a.jsonl", "y: y/v/a.mp4 y/k/a.jsonl"],
        ),
        ("v/x/a.mp4 v/y/a.mp4 k/y/a.jsonl", ["y: v/y/a.mp4 k/y/a.jsonl"]),
        ("x/v/a.mp4 y/k/a.jsonl", []),
        ("6.8/a.mp4 7.0/a.jsonl", []),
        ("find-cave/a.mp4 mine/a.jsonl", []),
        ("x/a.mp4 x/b.jsonl y/a.jsonl y/b.mp4", []),
        ("x/a.mp4 y/a.jsonl z/a.mp4 z/a.jsonl", ["z: z/a.mp4 z/a.jsonl"]),
        ("x/a.mp4 x/a.jsonl y/a.jsonl", ["x: x/a.mp4 x/a.jsonl"]),
    ],
)
def test_one_stem_under_two_tasks_is_not_mixed_up(tmp_path, out, names, pairs):
    root = write_files(tmp_path / "src", names)
    found, skipped = pairs_in([root], names, out)
    assert found == pairs
    assert len(skipped) == len(names.split()) - 2 * len(pairs)


@pytest.mark.parametrize("names", ["x/a.mp4 y/a.mp4 k/a.jsonl", "v/a.mp4 x/a.jsonl y/a.jsonl"])
def test_several_possible_partners_are_named(tmp_path, out, names):
    with pytest.raises(demoprep.DemoprepError, match="ambiguous") as refusal:
        convert(write_files(tmp_path / "src", names), out)
    assert all(name in str(refusal.value) for name in names.split())


def test_a_preview_does_not_rename_its_recording(tmp_path):
    root = write_files(tmp_path / "src", "6.8/a.mp4 6.8/a.jsonl previews/a.webm")
    assert found_in(root) == ["a", "src/previews/a.webm"]


def test_nothing_beside_minerl_data_is_left_out_unnamed(source, out):
    write_files(
        source, "MineRLTreechop-v0/v3_run-0/inner.mp4 MineRLTreechop-v0/v3_run-0/inner.jsonl"
    )
    log = write_files(source, "logs/wide.jsonl") / "logs/wide.jsonl"
    log.write_bytes(log.read_text().encode("utf-16"))
    dataset = convert(source, out, SMALL)
    assert {"inner", "wide"} < {one.name for one in [*dataset.episodes, *dataset.skipped]}


def test_namesakes_in_datasets_that_store_no_identity_are_no_copies(tmp_path, out):
    sources = [tmp_path / "0", tmp_path / "1"]
    for reward, folder in enumerate(sources):
        convert(demoprep.Trajectory("run", [0, 1], [0, reward]), folder)
        with edited_manifest(folder) as manifest:
            manifest["episodes"][0]["source"] = ""
    assert [one.name for one in convert(sources, out).episodes] == ["0/run", "1/run"]


def test_a_trajectory_is_recognised_by_the_signature_of_its_floats_as_float32(out):
    """The first release stored every float so."""
    for dtype in np.float32, np.float64:
        run = demoprep.Trajectory("run", [0], [0], None, {"speed": np.array([0.1, 0.2], dtype)})
        assert len(convert(run, out, append=True).episodes) == 1
