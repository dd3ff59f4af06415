"""A result that cannot be written is explained, and leaves nothing in the way of another try."""

import errno
import os
import subprocess

import pytest
from crashes import files_of_at_most
from helpers import COMMAND, cli, hashes, write_minerl

import demoprep


def run_with_small_files(limit, *arguments):
    with files_of_at_most(limit):
        return cli(*arguments)


def assert_explained(result, path):
    assert result.status == 1
    assert f"error: cannot write {path}: File too large; raise the limit" in result.err


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dataset")
    return demoprep.convert(write_minerl(folder / "v3_run", 45), folder / "out").path


def test_a_page_keeps_the_old_one(dataset, tmp_path):
    page = tmp_path / "pages/page.html"
    assert cli("inspect", dataset, "--html", page).status == 0
    before = hashes(page.parent)
    assert_explained(run_with_small_files(2000, "inspect", dataset, "--html", page), page)
    assert hashes(page.parent) == before


def test_a_page_is_written_through_a_link(dataset, tmp_path):
    link = tmp_path / "link.html"
    link.symlink_to(tmp_path / "page.html")
    assert cli("inspect", dataset, "--html", link).status == 0
    assert link.is_symlink() and (tmp_path / "page.html").read_text().startswith("<!doctype")


@pytest.mark.parametrize("limit", [50, 3000, 500_000])
def test_an_export_leaves_nothing(dataset, tmp_path, limit):
    export = tmp_path / "minari/chop-v0"
    assert_explained(run_with_small_files(limit, "export", dataset, export), export)
    assert not export.parent.exists()


@pytest.mark.parametrize("limit", [0, 5000])
def test_a_sample_leaves_nothing(out, limit):
    assert_explained(run_with_small_files(limit, "sample", out, "--episodes", "1"), out)
    assert not out.exists()


def test_a_full_disk_is_named_and_an_empty_folder_stays(out, monkeypatch):
    def full(*args, **kwargs):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    out.mkdir()
    monkeypatch.setattr("numpy.savez_compressed", full)
    message = cli("sample", out, "--episodes", 1).err
    assert f"{out}: the disk is full" in message and "make room" in message
    assert not list(out.iterdir())


@pytest.mark.parametrize("arguments", [["recipe", "dqfd"], ["--help"]])
def test_a_full_standard_output(arguments, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    with open("/dev/full", "wb") as full:
        result = subprocess.run(
            [*COMMAND, *arguments], stdout=full, stderr=subprocess.PIPE, text=True
        )
    assert result.returncode == 1 and len(result.stderr.splitlines()) == 1
    assert "cannot write standard output: the disk is full" in result.stderr
