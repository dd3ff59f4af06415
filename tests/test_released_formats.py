"""Synthetic datasets in each released format, with the batches that they must always give."""

import hashlib
from pathlib import Path

import numpy as np
import pytest
from helpers import assert_same, cli, flatten

import demoprep

DATA = Path(__file__).parent / "data"
DATASETS = sorted(path.parent for path in DATA.glob("format-1/*/manifest.json"))


def test_there_are_some():
    assert len(DATASETS) >= 2


@pytest.mark.parametrize("path", DATASETS, ids=lambda path: f"{path.parent.name}-{path.name}")
def test_it_opens_whole(path, out):
    expected = dict(np.load(path.parent / "expected.npz"))
    reshaped = demoprep.convert(path, out).path
    for folder in path, reshaped:
        dataset = demoprep.open(folder, n_step=3)
        views = {"rows": dataset[:], "steps": demoprep.open(folder, macros=False)[:]}
        labels = {"names": dataset.action_names, "fingerprint": dataset.recipe.fingerprint}
        found = flatten(
            views | labels | {"episodes": [episode.name for episode in dataset.episodes]}
        )
        assert_same({key: found[key] for key in expected}, expected)
    assert cli("verify", path).status == cli("inspect", path).status == 0


def format_2_contents(folder):
    dataset = demoprep.open(folder, n_step=3)
    _, validation = dataset.split(0.4, seed=1)
    return flatten(
        {
            "rows": dataset[:],
            "clips": dataset.clips(4, containing="gain:*")[:],
            "events": dataset.events(),
            "names": dataset.action_names,
            "fingerprint": dataset.recipe.fingerprint,
            "episodes": [episode.name for episode in dataset.episodes],
            "validation": [episode.name for episode in validation.episodes],
        }
    )


@pytest.mark.parametrize("name", ["none", "h264"])
def test_format_2_opens_whole(name):
    """Each has extras, groups, events, a compact field and an append."""
    path = DATA / "format-2" / name
    expected = dict(np.load(path.with_suffix(".npz")))
    found = format_2_contents(path)
    # FFmpeg's way from YUV to RGB rounds differently on different processors.
    lossy = [key for key in expected if key.endswith("/pov") and name == "h264"]
    assert_same({key: found[key] for key in expected}, expected, ignore=lossy)
    for key in lossy:
        assert np.abs(found[key].astype(int) - expected[key]).max() <= 3
    assert cli("verify", path).status == cli("inspect", path).status == 0


@pytest.mark.parametrize("listing", sorted(DATA.glob("*.sha256")), ids=lambda p: p.stem)
def test_the_files_are_those_of_the_release(listing):
    """Writing them again would hide the very break that they are there to show."""
    lines = listing.read_text().splitlines()
    released = {name: digest for digest, name in map(str.split, lines)}
    files = [path for path in (DATA / listing.stem).rglob("*") if path.is_file()]
    present = {
        path.relative_to(DATA).as_posix(): hashlib.sha256(path.read_bytes()).hexdigest()
        for path in files
    }
    assert present == released
