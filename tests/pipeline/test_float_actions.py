"""Ids for synthetic actions that are several fields of floats, as some robots record them."""

import numpy as np
import pytest

import demoprep
from demoprep import Recipe, Trajectory
from demoprep.errors import UsageError

POSES = {
    "left.joints": np.float32([[0, 1], [4, 5], [0, 1]]),
    "grip": np.array([0.1, 0.1, 1 / 3]),
    "wrists": np.arange(12, dtype=np.float16).reshape(3, 2, 2) % 8,
}
"""The first and the last differ only in `grip`."""
POSE_OF_STEP = np.tile([0, 0, 0, 1, 1, 2], 5)


def run(name="run", ticks_per_step=1):
    poses = POSE_OF_STEP.repeat(ticks_per_step)
    return Trajectory(name, {field: values[poses] for field, values in POSES.items()})


@pytest.mark.parametrize("frame_skip", [1, 2])
def test_they_are_clustered_side_by_side(tmp_path, out, frame_skip):
    methods = {"left.joints": "sum", "grip": "last", "wrists": "mean"}
    recipe = Recipe(frame_skip=frame_skip, actions={"aggregate": methods})
    dataset = demoprep.convert(run(ticks_per_step=frame_skip), out, recipe)
    assert np.array_equal(dataset[:].action, POSE_OF_STEP)
    for pose, centre in enumerate(dataset.recipe.fitted.actions):
        for field, values in POSES.items():
            assert np.allclose(centre.play[field], values[pose], rtol=1e-12, atol=1e-12)

    dataset.recipe.save(tmp_path / "recipe.toml")
    other = run("other", frame_skip)
    other = other.replace(actions=dict(reversed(other.actions.items())))
    again = demoprep.convert(other, tmp_path / "again", Recipe.load(tmp_path / "recipe.toml"))
    assert np.array_equal(again[:].action, POSE_OF_STEP)


def test_macros_are_discovered(out):
    dataset = demoprep.convert(run(), out, Recipe(macros={"discover": 2}))
    assert len(dataset.action_names) == 3 + 2


def test_a_field_that_would_go_unlabelled_is_refused(out):
    geared = run().replace(actions=run().actions | {"gear": POSE_OF_STEP})
    with pytest.raises(UsageError, match=r"'gear' \(integers\).*astype\(float\)"):
        demoprep.convert(geared, out, "kmeans")


def test_a_lone_truncated_step_is_not_blamed_on_rules(out, caplog):
    step = Trajectory("step", np.ones((1, 2)), observations={"state": [0.5]}, truncated=True)
    assert len(demoprep.convert(step, out, "raw")) == 0
    assert "no next observation, so the dataset has no transition" in caplog.text
