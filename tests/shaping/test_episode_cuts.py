"""The cuts of [episodes] end a trajectory early."""

import numpy as np
import pytest
from helpers import read_paint, write_minerl

import demoprep
from demoprep import Recipe

REWARDS = np.zeros(214)
REWARDS[[10, 50, 80]] = 60, 4, 1


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    run = tmp_path_factory.mktemp("cuts") / "run"
    return write_minerl(run, len(REWARDS), arrays={"reward": REWARDS}, size=(16, 16))


@pytest.mark.parametrize(
    ("episodes", "ticks", "terminated"),
    [
        ({"cut": "goal", "goal_return": 64}, 51, True),
        ({"cut": "last_reward"}, 81, True),
        ({"cut": "goal", "goal_return": 99}, 214, False),
        ({"cut_ticks": 100}, 100, False),
        ({"cut_ticks": 214}, 214, True),
    ],
)
def test_a_cut_keeps_the_true_next_frame(folder, out, episodes, ticks, terminated):
    batch = demoprep.convert(folder, out, Recipe(episodes=episodes, frame_skip=4))[:]
    assert read_paint(batch.next_obs["pov"][-1, -1])[1] == min(ticks, 213)
    assert (batch.terminated[-1], batch.truncated[-1]) == (terminated, not terminated)
    assert batch.reward.sum() == REWARDS[:ticks].sum()
