"""An .npz gives the values that were saved, or is refused, be it small or large."""

import io
import zipfile

import numpy as np
import pytest
from helpers import minerl_arrays, write_minerl

import demoprep
from demoprep import DemoprepError


def test_arrays_one_byte_past_the_limit(tmp_path, out):
    folder = write_minerl(tmp_path / "run", 3)
    header = io.BytesIO()
    described = {"descr": "|u1", "fortran_order": False, "shape": (1, 2**30 + 1)}
    np.lib.format.write_array_header_1_0(header, described)
    with zipfile.ZipFile(folder / "rendered.npz", "w") as archive:
        archive.writestr("observation$big.npy", header.getvalue())
    with pytest.raises(DemoprepError, match=r"1 GiB \(1,073,741,824 bytes\) by 1 byte;"):
        demoprep.convert(folder, out)


def saved_with(method):
    def save(path, **arrays):
        with zipfile.ZipFile(path, "w", method) as archive:
            for name, values in arrays.items():
                with archive.open(f"{name}.npy", "w") as member:
                    np.save(member, values)

    return save


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed, saved_with(zipfile.ZIP_BZIP2)])
@pytest.mark.parametrize("width", [2, 100_000])
def test_values_however_they_are_packed(tmp_path, save, width):
    folder = write_minerl(tmp_path / "run", 3)
    state = np.arange(4 * width).reshape(4, width)
    arrays = minerl_arrays(3) | {"observation$state": state}
    save(folder / "rendered.npz", **arrays)
    (run,) = demoprep.trajectories(folder)
    np.testing.assert_array_equal(run.observations["state"], state)
    np.testing.assert_array_equal(run.actions["camera"], arrays["action$camera"])


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_no_damaged_byte_changes_a_value(tmp_path, save):
    folder = write_minerl(tmp_path / "run", 3)
    file = folder / "rendered.npz"
    save(file, **{"action$jump": [0, 1, 0], "action$back": [1, 1, 0], "reward": [1.0, 2.0, 3.0]})
    sound = file.read_bytes()
    refusals = 0
    for position in range(len(sound)):
        damaged = bytearray(sound)
        damaged[position] ^= 1
        file.write_bytes(damaged)
        runs = list(demoprep.trajectories(folder))
        refusals += not runs
        for run in runs:
            actions = {name: values.tolist() for name, values in run.actions.items()}
            assert actions == {"jump": [0, 1, 0], "back": [1, 1, 0]}, position
            assert run.rewards.tolist() == [1, 2, 3], position
    assert 0 < refusals < len(sound)  # Nothing reads a byte such as that of a date.
