"""A frame skip joins floats only in a way that is known, or that the user has chosen."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import cli, minerl_arrays, write_minerl

import demoprep
from demoprep import Recipe, Trajectory, UsageError
from demoprep.recipe.fitted import action_inputs

VALUES = np.array([[1.0], [2.0], [4.0], [8.0], [16.0]])
ARM = Trajectory("arm", {"move": VALUES, "target": VALUES}, np.zeros(5))


def skipping(kind="raw", **methods):
    return Recipe(frame_skip=2, actions={"kind": kind, "aggregate": methods})


@pytest.mark.parametrize(
    ("method", "expected"),
    [("first", [1, 4, 16]), ("last", [2, 8, 16]), ("sum", [3, 12, 16]), ("mean", [1.5, 6, 16])],
)
def test_floats_are_joined_as_the_recipe_says(method, expected, out):
    rows = demoprep.convert(ARM, out, skipping(move="sum", target=method))[:]
    assert rows.controls["target"][:, 0].tolist() == expected


def test_last_suits_every_kind_and_sums_are_exact(out):
    actions = {
        "use": [0, 1, 1, 0],
        "say": ["a", "b", "c", "none"],
        "count": [2**60, 1, 2, 3],
        "half": np.float16([60_000, 60_000, 1, 2]),
    }
    recipe = skipping(use="last", say="last", count="sum", half="sum")
    dataset = demoprep.convert(Trajectory("run", actions, np.zeros(4)), out, recipe)
    controls = dataset[:].controls
    assert controls["use"].tolist() == [1, 0]
    assert [dataset.enums["say"][code] for code in controls["say"]] == ["b", "c"]
    assert controls["count"].tolist() == [2**60 + 1, 5]
    assert controls["half"].tolist() == [120_000, 3]


@pytest.mark.parametrize(
    ("run", "recipe", "name"),
    [
        (ARM, skipping(move="sum"), "target"),
        (Trajectory("bare", VALUES, np.zeros(5)), skipping("auto"), "vector"),
    ],
)
def test_floats_of_unknown_meaning_are_refused(run, recipe, name, out):
    with pytest.raises(UsageError, match=f"--aggregate {name}=METHOD"):
        demoprep.convert(run, out, recipe)


def test_minerls_vector_is_averaged_unasked(tmp_path):
    arrays = dict.fromkeys(minerl_arrays(5)) | {"reward": np.zeros(5), "action$vector": VALUES}
    source = write_minerl(tmp_path / "MineRLTreechopVectorObf-v0/v3_run", 5, arrays=arrays)
    dataset = demoprep.convert(source, tmp_path / "ticks")
    sources = [source, dataset.path, [run[:4] for run in demoprep.trajectories(source)]]
    for number, given in enumerate(sources):
        rows = demoprep.convert(given, tmp_path / str(number), Recipe(frame_skip=2))[:]
        assert rows.controls["vector"][:2, 0].tolist() == [1.5, 6]


def test_the_flag_adds_to_the_methods_that_are_there(tmp_path, out):
    ticks = demoprep.convert(ARM, tmp_path / "ticks", "raw").path
    refused = cli("convert", ticks, out, "--frame-skip", 2)
    assert refused.status != 0
    assert "--aggregate move=METHOD" in refused.err
    flags = ["--aggregate", "move=sum", "--aggregate", "target=first"]
    assert cli("convert", ticks, out, "--frame-skip", 2, *flags).status == 0
    assert cli("convert", out, tmp_path / "last", "--aggregate", "target=last").status == 0
    controls = demoprep.open(tmp_path / "last")[:].controls
    assert controls["move"][:, 0].tolist() == [3, 12, 16]
    assert controls["target"][:, 0].tolist() == [2, 8, 16]


@pytest.mark.parametrize("text", ["move", "=sum", "move=median", "mvoe=sum"])
def test_a_wrong_flag_is_refused(text, tmp_path, out):
    ticks = demoprep.convert(ARM, tmp_path / "ticks", "raw").path
    result = cli("convert", ticks, out, "--aggregate", text)
    assert result.status != 0
    assert "aggregate" in result.err


def test_a_fit_that_averaged_unasked_goes_on_doing_so(tmp_path, out):
    fit = demoprep.convert(ARM, tmp_path / "ticks", "raw").recipe.fitted
    earlier = skipping().replace(fitted=replace(fit, actions_from=action_inputs(skipping())))
    assert demoprep.convert(ARM, out, earlier)[:].controls["target"][:, 0].tolist() == [1.5, 6, 16]

    with_grip = ARM.replace(actions=ARM.actions | {"grip": VALUES})
    with pytest.raises(UsageError, match="--aggregate grip=METHOD"):
        demoprep.convert(with_grip, tmp_path / "grip", earlier)


@pytest.mark.parametrize("value", [2**62, -(2**62) - 1])
def test_a_sum_that_int64_cannot_hold_is_refused(value, out):
    run = Trajectory("run", {"count": [value, value], "use": [0, 1]}, np.zeros(2))
    with pytest.raises(UsageError, match="'count' over 2 ticks is too large for int64"):
        demoprep.convert(run, out, skipping(count="sum"))


def test_the_extreme_sums_of_int64_are_kept(out):
    counts = [2**62, 2**62 - 1, -(2**62), -(2**62)]
    run = Trajectory("run", {"count": counts, "use": [0, 1, 0, 1]}, np.zeros(4))
    sums = demoprep.convert(run, out, skipping(count="sum"))[:].controls["count"]
    assert sums.tolist() == [2**63 - 1, -(2**63)]
