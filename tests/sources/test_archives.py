"""Files as people really have them give the same dataset as clean ones."""

import gzip
import os
import shutil
import tarfile
import zipfile
from functools import partial

import pytest
from helpers import assert_same, assert_same_dataset, cli, pack, write_minerl

import demoprep

convert = partial(demoprep.convert, shard_size="1GB")  # One shard is quicker to write than several.


@pytest.fixture(scope="module")
def converted(tmp_path_factory):
    return {"folder": tmp_path_factory.mktemp("clean")}


@pytest.fixture
def clean(source, converted):
    """The dataset of `source`, which is the same in every test."""
    if "dataset" not in converted:
        converted["dataset"] = convert(source, converted["folder"])
    return converted["dataset"]


@pytest.mark.filterwarnings("ignore:Duplicate name")
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("data.tar", {"prefix": "wrap/per/"}),
        ("data.tar", {"prefix": "../../", "times": 2}),
        ("data.zip", {"prefix": "../../", "times": 2}),
        ("data.zip", {"method": zipfile.ZIP_STORED}),
    ],
)
def test_archives_are_read_in_place(source, clean, tmp_path, out, name, options):
    archive = pack(source, tmp_path / name, **options)
    before = set(tmp_path.rglob("*"))
    assert_same_dataset(convert(archive, out, strict=True), clean)
    assert set(tmp_path.rglob("*")) - before == {out, *out.iterdir()}


def test_archive_members_go_to_other_processes(source, clean, tmp_path, out):
    assert_same_dataset(demoprep.convert(pack(source, tmp_path / "a.zip"), out, jobs=2), clean)


def test_hard_links_in_a_tar(source, tmp_path, out):
    task = source / "MineRLTreechop-v0"
    shutil.copytree(task / "v3_run-1", task / "v3_run-9", copy_function=os.link)
    dataset = convert(pack(source, tmp_path / "a.tar"), out, strict=True)
    assert_same(dataset.subset([1])[:], dataset.subset([3])[:])


def test_a_copy_beside_its_archive_counts_once(source, clean, tmp_path, out):
    archive = pack(source, tmp_path / "a.tar")
    (source / "download/v4").mkdir(parents=True)
    (source / "download/v4/half.tar").write_bytes(archive.read_bytes()[:3000])
    shutil.move(archive, source)
    assert_same_dataset(convert(source, out, strict=True), clean)


def test_different_recordings_of_one_name_are_both_kept(tmp_path, out):
    archive = pack(write_minerl(tmp_path / "x/run", 9, 1).parent, tmp_path / "data.tar")
    write_minerl(tmp_path / "data/run", 21, 2)
    dataset = convert([archive, tmp_path / "data"], out)
    assert sorted(e.steps for e in dataset.episodes) == [9, 21]
    assert len({e.name for e in dataset.episodes}) == 2


def test_several_sources_in_any_order(source, clean, out):
    runs = sorted(source.glob("*/*"))
    assert_same_dataset(convert([runs[2], runs[0], runs[1], runs[0]], out), clean)


def test_minerl_data_root(source, clean, out, monkeypatch):
    assert cli("convert", out).status == 2
    monkeypatch.setenv("MINERL_DATA_ROOT", str(source))
    assert cli("convert", out).status == 0
    assert_same_dataset(out, clean)


@pytest.mark.parametrize("name", ["data.tar.gz", "data.tgz", "really-gzip.tar"])
def test_a_compressed_tar_gets_one_line(source, tmp_path, out, name):
    (tmp_path / name).write_bytes(gzip.compress(pack(source, tmp_path / "a.tar").read_bytes()))
    result = cli("convert", tmp_path / name, out)
    assert result.status == 2 and "tar -xf" in result.err and result.err.count("\n") == 1


@pytest.mark.parametrize("into_member", [0, 100, 700])
def test_a_half_downloaded_tar_gives_what_is_whole(source, tmp_path, out, into_member):
    archive = pack(source, tmp_path / "a.tar")
    with tarfile.open(archive) as tar:
        start = tar.getmember("MineRLTreechop-v0/v3_run-2/metadata.json").offset
    os.truncate(archive, start + into_member)
    dataset = convert(archive, out)
    assert [episode.name for episode in dataset.episodes] == ["v3_run-0", "v3_run-1"]
    assert dataset.skipped[0].name == "a.tar" and "cut short" in dataset.skipped[0].reason


def test_a_cut_zip_beside_good_data(source, tmp_path, out):
    (source / "more.zip").write_bytes(pack(source, tmp_path / "a.zip").read_bytes()[:5000])
    assert [one.name for one in convert(source, out).skipped] == ["more.zip"]


def test_litter_links_and_odd_names(source, clean, tmp_path, out):
    task = source / "MineRLTreechop-v0"
    for litter in (
        "._v3_run-0",
        "v3_run-0/._recording.mp4",
        "__MACOSX/v3_x/rendered.npz",
        "notes.mp4",
    ):
        (task / litter).parent.mkdir(parents=True, exist_ok=True)
        (task / litter).write_bytes(b"\0\5\26\7")
    shutil.move(task / "v3_run-1", tmp_path / "elsewhere")
    (task / "v3_run-1").symlink_to(tmp_path / "elsewhere")
    (task / "loop").symlink_to("..")
    moved = source.rename(tmp_path / "mes données [2] 木")
    for path in [moved, *moved.rglob("*")]:
        path.chmod(0o555)
    assert_same_dataset(convert(moved, out, strict=True), clean)


@pytest.mark.parametrize("name", ["café 木 [1]", os.fsdecode(b"caf\xe9")])
def test_any_trajectory_name(tmp_path, out, name):
    write_minerl(tmp_path / "src" / name, 9, 1)
    assert cli("convert", tmp_path / "src", out).status == 0
    assert "caf" in cli("inspect", out).out


@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1252", "utf-16", None])
def test_metadata_as_saved_or_missing(source, clean, out, encoding):
    path = source / "MineRLTreechop-v0/v3_run-1/metadata.json"
    text = '\r\n{"stream_name": "café",\r\n\r\n' + path.read_text()[1:] + "\r\n"
    path.write_bytes(text.encode(encoding)) if encoding else path.unlink()
    assert_same(convert(source, out, strict=True)[:], clean[:])


@pytest.mark.parametrize("hole", [4096, 10**6])
def test_a_hole_of_zeros_is_not_a_tars_end(source, tmp_path, out, hole):
    archive = pack(source, tmp_path / "a.tar")
    with tarfile.open(archive) as tar:
        start = tar.getmember("MineRLTreechop-v0/v3_run-1/metadata.json").offset
    with archive.open("r+b") as file:
        file.seek(start)
        file.write(bytes(hole))
    assert [one.name for one in convert(archive, out).skipped] == ["a.tar"]
