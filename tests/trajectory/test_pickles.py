"""Pickled trajectories whose frames are still in their files, and what today's pickles hold.

The release f349451 wrote the fixture from the synthetic files beside it. Each trajectory is a
pickle of its own, with the plain values that it gave then. Its paths start from `FOLDER`.
"""

import gzip
import pickle
import pickletools
from pathlib import Path

import numpy as np
import pytest
from released import assert_gives

import demoprep

FOLDER = Path(__file__).parent.parent / "data/f349451-sources"
SAVED = pickle.loads(gzip.decompress((FOLDER / "trajectories.pickle.gz").read_bytes()))


def members(value, expected):
    return {name: getattr(value, name) for name in {path.partition("/")[0] for path in expected}}


@pytest.mark.parametrize("name", SAVED)
def test_a_trajectory_of_f349451(name, out, monkeypatch):
    monkeypatch.chdir(FOLDER)
    pickled, expected = SAVED[name]
    loaded = pickle.loads(pickled)
    copy = pickle.loads(pickle.dumps(loaded))
    for run in loaded, copy:
        assert_gives(members(run, expected["fields"]), expected["fields"])
        images = np.array([] if run.frames is None else list(run.images()), int)
        # FFmpeg's way from YUV to RGB rounds differently on different processors.
        np.testing.assert_allclose(images, expected["images"], atol=0 if "minari" in name else 3)

    dataset = demoprep.convert(copy, out, strict=True)
    assert_gives(members(dataset[:], expected["rows"]), expected["rows"])
    assert dataset.episodes[0].task == expected["task"]
    assert dataset.recipe.fingerprint == expected["fingerprint"]


def test_a_pickle_of_arrays_names_no_internal_class():
    frames = np.zeros((6, 2, 2, 3), np.uint8)
    run = demoprep.Trajectory("run", [0] * 5, [1] * 5, frames, {"inventory.log": range(6)})
    piece = run[[0, 3]].replace(success=True)
    pickled = pickle.dumps([run, piece], protocol=3)
    names = {name for code, name, _ in pickletools.genops(pickled) if code.name == "GLOBAL"}
    own_names = {name.split()[1] for name in names if name.startswith("demoprep")}
    assert own_names == {"Trajectory", "_unpickled"}
    assert pickle.loads(pickled)[1].events.name.tolist() == ["gain:log", "reward"] * 2
