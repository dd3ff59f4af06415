"""`verify` notices extras, events and groups that were written wrongly, under a right hash."""

import shutil

import h5py
import numpy as np
import pytest
from by_hand import vouch_for
from helpers import cli, numbered

import demoprep


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    out = tmp_path_factory.mktemp("whole") / "out"
    extras = {"z": [np.nan, 1, 2, 3]}
    runs = [numbered(n, [0, 1, 0, 1], extras=extras, group="a") for n in range(2)]
    demoprep.convert(runs, out, demoprep.Recipe(frame_skip=2), shard_size="1GB").close()
    assert cli("verify", out).status == 0
    return out


@pytest.mark.parametrize(
    ("column", "value"),
    [
        ("extras/z", 9),
        ("events/episode", 0),
        ("events/step", 7),
        ("events/name", 1),
        ("events/amount", 0),
        ("events/names", b"rewarm"),
        ("episodes/group", b"b"),
    ],
)
def test_a_wrong_value_is_named(column, value, whole, out):
    shutil.copytree(whole, out)
    with h5py.File(out / "shard-00000.h5", "r+") as hdf:
        hdf[column][-1] = value
    vouch_for(out / "shard-00000.h5")
    assert f"{column} disagrees" in cli("verify", out).err
