"""The picture in docs/concepts.md shows what a dataset really serves."""

import numpy as np
import pytest

import demoprep

NAMES = ["walk", "turn", "jump", "chop"]
STEPS = ["walk", "walk", "turn", "walk", "jump", "chop"]


@pytest.fixture
def pictured(out):
    """The episode of the picture. A pixel holds the tick that its frame comes before."""
    ids = np.repeat([NAMES.index(name) for name in STEPS], 2)
    frames = np.arange(13, dtype=np.uint8).repeat(3).reshape(13, 1, 1, 3)
    recipe = demoprep.Recipe(
        frame_skip=2,
        frame_stack=3,
        actions={"kind": "ids", "names": NAMES},
        macros={"define": {"hop": ["walk", "jump"]}},
    )
    return demoprep.convert(demoprep.Trajectory("run", ids, frames=frames), out, recipe)


def frame_numbers(obs):
    return (obs["pov"][0, :, 0, 0, 0] / 2).tolist()


@pytest.mark.parametrize(
    ("action", "step", "stack", "next_stack"),
    [("turn", 2, [0, 1, 2], [1, 2, 3]), ("hop", 3, [1, 2, 3], [3, 4, 5])],
)
def test_the_rows(pictured, action, step, stack, next_stack):
    row = pictured[np.flatnonzero(pictured[:].action == pictured.action_names.index(action))]
    assert row.step.tolist() == [step]
    assert frame_numbers(row.obs) == stack
    assert frame_numbers(row.next_obs) == next_stack


def test_the_window(pictured):
    window = pictured.windows(obs=[-1, 0], actions=[0, 1, 2])[[4]]
    assert frame_numbers(window.obs) == [3, 4]
    assert [NAMES[action] for action in window.action[0]] == ["jump", "chop", "chop"]
    assert window.action_valid.tolist() == [[True, True, False]]
