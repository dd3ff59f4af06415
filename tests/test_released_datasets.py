"""The datasets of formats 1 and 2 in data/f349451 keep their rows, splits and orders."""

import hashlib

import pytest
from helpers import cli
from released import FOLDER, STORED, arrays_of, assert_gives, contents, rows

import demoprep


@pytest.fixture(params=STORED)
def stored(request):
    return STORED[request.param]


def test_the_files_are_those_of_the_release():
    """Writing them again would hide the very break that they are there to show."""
    lines = FOLDER.with_suffix(".sha256").read_text().splitlines()
    released = {name: digest for digest, name in map(str.split, lines)}
    present = {
        path.relative_to(FOLDER.parent).as_posix(): hashlib.sha256(path.read_bytes()).hexdigest()
        for path in FOLDER.rglob("*")
        if path.is_file()
    }
    assert present == released


def test_rows_splits_orders_and_fingerprint(stored):
    assert_gives(contents(stored.path), stored.expected())


def test_it_is_whole(stored):
    assert cli("verify", stored.path).status == 0
    assert cli("inspect", stored.path).status == 0


@pytest.mark.parametrize("name", ["format-1", "format-1-reward", "format-2"])
def test_the_same_call_gives_the_same_rows_today(name, out):
    stored = STORED[name]
    stored.convert(out)
    expected = {path: one for path, one in stored.expected().items() if path.startswith("rows/")}
    assert_gives(arrays_of(rows(out), "rows"), expected)


def test_the_same_call_leaves_the_dataset_as_it_is(stored, out):
    stored.copy_to(out)
    if len(stored.parts) == 1:
        stored.convert(out)
    else:
        stored.append(out, part=-1)
    assert_gives(contents(out), stored.expected())


def test_a_saved_recipe():
    recipe = demoprep.Recipe.load(FOLDER / "recipe.toml")
    assert recipe.fingerprint == STORED["grown"].expected()["fingerprint"]
