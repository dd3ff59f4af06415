"""An export of any format appears whole or not at all, and loses nothing that is in its way."""

import os
import subprocess
import sys

import pytest
from crashes import files_of_at_most
from exporting.arms import FORMATS, convert_arms, meta
from helpers import cli, flip_bit

import demoprep

KILLED_AFTER_AN_EPISODE = """
import os, sys, demoprep, pyarrow.parquet
pyarrow.parquet.ParquetWriter.close = lambda writer: os._exit(9)
demoprep.export(sys.argv[1], sys.argv[2], "lerobot-v2.1")
"""


@pytest.fixture(scope="module")
def arms(tmp_path_factory):
    return convert_arms(tmp_path_factory.mktemp("arms")).path


def test_a_killed_export_is_no_dataset_and_the_next_one_clears_it(arms, out, tmp_path):
    killed = subprocess.run([sys.executable, "-c", KILLED_AFTER_AN_EPISODE, arms, out])
    assert killed.returncode == 9 and list(tmp_path.rglob("*.mp4"))
    assert not out.exists() and not list(tmp_path.rglob("info.json"))

    demoprep.export(arms, out, "lerobot")
    assert list(tmp_path.iterdir()) == [out]
    assert sorted(path.name for path in out.iterdir()) == ["data", "meta", "videos"]
    assert not list(out.rglob("episode_*"))


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("limit", [50, 2000, 9000])
def test_a_refused_write_is_explained_and_leaves_nothing(arms, out, tmp_path, format, limit):
    with files_of_at_most(limit):
        result = cli("export", arms, out / "arms", "--format", format)
    assert f"error: cannot write {out}/arms: File too large" in result.err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("format", [*FORMATS, "minari"])
@pytest.mark.parametrize("mine", ["arm-v0", "arm-v0/.notes"])
def test_nothing_is_overwritten(arms, tmp_path, format, mine):
    path = tmp_path / mine
    path.parent.mkdir(exist_ok=True)
    path.write_text("mine")
    assert "already exists" in cli("export", arms, tmp_path / "arm-v0", "--format", format).err
    assert path.read_text() == "mine" and len(list(tmp_path.iterdir())) == 1


def test_what_comes_in_the_way_meanwhile_stays(arms, out, tmp_path, monkeypatch):
    out.mkdir()
    monkeypatch.setattr(os, "fsync", lambda descriptor: (out / "notes").write_text("mine"))
    with pytest.raises(demoprep.DemoprepError, match="already exists"):
        demoprep.export(arms, out, "lerobot")
    assert list(tmp_path.rglob("*")) == [out, out / "notes"]


def test_a_second_export_to_the_same_place_does_not_disturb_the_first(arms, out, monkeypatch):
    others = []

    def start_another(descriptor):
        if not others:
            others.append(cli("export", arms, out, "--format", "lerobot-v2.1"))

    monkeypatch.setattr(os, "fsync", start_another)
    demoprep.export(arms, out, "lerobot")
    assert others[0].status == 1 and f"another export to {out} is running" in others[0].err
    assert meta(out, "info")["codebase_version"] == "v3.0"


def test_a_link_to_an_empty_folder_is_followed(arms, out, tmp_path):
    (tmp_path / "disk").mkdir()
    out.symlink_to(tmp_path / "disk")
    demoprep.export(arms, out, "lerobot")
    assert out.is_symlink() and (tmp_path / "disk/meta/info.json").exists()


def test_the_current_folder_is_not_replaced(arms, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "name a new folder inside it" in cli("export", arms, ".", "--format", "lerobot").err


def test_only_damage_to_the_chosen_shards_stops_an_export(out, tmp_path):
    convert_arms(out, shard_size=1)
    shard = out / "shard-00000.h5"
    flip_bit(shard, shard.stat().st_size // 2)
    with pytest.raises(demoprep.DatasetError, match="is damaged"):
        demoprep.export(out, tmp_path / "all", "lerobot")
    demoprep.export(demoprep.open(out).subset([2]), tmp_path / "last", "lerobot")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["last", "out"]


def test_wrong_arguments(arms, out):
    dataset = demoprep.open(arms)
    for given, format, message in [
        (dataset, "lerobot-v3", "format"),
        (dataset.windows(), "lerobot", "what demoprep.open returns"),
        (dataset.subset([]), "lerobot", "no episodes"),
    ]:
        with pytest.raises(demoprep.UsageError, match=message):
            demoprep.export(given, out, format)
    assert not out.exists()
