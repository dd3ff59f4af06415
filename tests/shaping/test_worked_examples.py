"""The diagrams in the docstrings of the shaping rules show what the rules do."""

import numpy as np
import pytest

from demoprep import Recipe
from demoprep.data.schema import Field
from demoprep.shaping.discover import discover_macros
from demoprep.shaping.ends import find_end
from demoprep.shaping.images import shape_image
from demoprep.shaping.macros import UNLABELLED, MacroRule
from demoprep.shaping.rewards import (
    discounts,
    n_step_returns,
    row_totals,
    shape_rewards,
    with_bonus,
)
from demoprep.shaping.skip import Aggregation, observed_ticks, step_sums
from demoprep.shaping.stacks import ZEROS, stack_steps
from demoprep.shaping.window_sums import window_sums


@pytest.mark.parametrize(
    ("settings", "ticks", "terminated"),
    [
        ({}, 6, True),
        ({"goal_return": 5}, 6, False),
        ({"cut": "goal", "goal_return": 2}, 3, True),
        ({"cut": "last_reward"}, 5, True),
        ({"cut_ticks": 4}, 4, False),
    ],
)
def test_ends(settings, ticks, terminated):
    rewards = np.array([0.0, 1, 1, 0, 1, 0])
    episodes = Recipe(episodes=settings).episodes
    assert find_end(rewards, truncated=False, episodes=episodes) == (ticks, terminated)
    assert find_end(rewards, truncated=True, episodes=episodes) == (ticks, False)


def test_skip():
    assert observed_ticks(8, skip=3).tolist() == [0, 3, 6, 8]
    assert step_sums(np.array([0, 1, 1, 0, 0, 0, 0, 4]), skip=3).tolist() == [2, 0, 4]

    fields = {
        "forward": Field("button"),
        "use": Field("button"),
        "yaw": Field("real"),
        "craft": Field("enum", names=("none", "torch", "stick", "planks")),
    }
    ticks = {
        "forward": np.array([1, 1, 0, 0, 0, 1, 1, 0]),
        "use": np.array([0, 1, 0, 0, 0, 0, 0, 1]),
        "yaw": np.array([3, 0, 6, 0, 0, 0, 2, 4]),
        "craft": np.array([0, 2, 1, 0, 0, 0, 3, 0]),
    }
    controls = Aggregation(fields, chosen={}, skip=3)(ticks)
    assert controls["forward"].tolist() == [1, 0, 1]
    assert controls["use"].tolist() == [1, 0, 1]
    assert controls["yaw"].tolist() == [3, 0, 3]
    assert controls["craft"].tolist() == [2, 0, 3]


def test_stacks():
    repeated = stack_steps(np.arange(4), depth=3, padding="repeat")
    assert repeated.tolist() == [[0, 0, 0], [0, 0, 1], [0, 1, 2], [1, 2, 3]]
    zeroed = stack_steps(np.arange(4), depth=3, padding="zeros")
    assert zeroed.tolist() == [[ZEROS, ZEROS, 0], [ZEROS, 0, 1], [0, 1, 2], [1, 2, 3]]


def test_macros():
    a, b = 10, 11
    macros = [(1, 2), (1, 2, 2)]
    actions = np.array([1, 2, 2, UNLABELLED, 1, 2])

    augmented = MacroRule(macros, first_id=a, mode="augment").rows(actions)
    assert augmented.step.tolist() == [0, 1, 0, 2, 0, 4, 5, 4]
    assert augmented.action.tolist() == [1, 2, a, 2, b, 1, 2, a]

    segmented = MacroRule(macros, first_id=a, mode="segment").rows(actions)
    assert segmented.step.tolist() == [0, 4]
    assert segmented.action.tolist() == [b, a]


def test_discovery():
    uses = discover_macros([np.array([1, 2, 3, 0, 1, 2, 3, 1, 2])], count=4, max_length=8)
    assert list(uses.items()) == [((1, 2, 3), 2), ((1, 2), 3)]


@pytest.mark.parametrize(("gamma", "expected"), [(1.0, [12, 16, 6]), (0.5, [10, 11, 5])])
def test_window_sums(gamma, expected):
    values = np.array([8, 4, 4, 2])
    sums = window_sums(values, starts=np.array([0, 0, 2]), lengths=np.array([2, 3, 2]), gamma=gamma)
    assert sums.tolist() == expected


def test_rewards():
    recipe = Recipe(gamma=0.5, reward={"steps": ["clip:2"], "macro_bonus": 0.5})
    shaped = shape_rewards(np.array([8.0, 1, 0, -4]), recipe.reward.steps)
    assert shaped.tolist() == [2, 1, 0, -2]

    duration = np.array([2])
    totals = row_totals(recipe, shaped, starts=np.array([0]), lengths=duration)
    reward = with_bonus(totals, duration, recipe.reward)
    assert reward.tolist() == [4.5]
    assert discounts(0.5, duration, terminated=np.array([False])).tolist() == [0.25]
    assert n_step_returns(reward, duration, further=shaped[None, 2:], gamma=0.5).tolist() == [4.25]


def test_resizing():
    image = np.array([0, 40, 255, 100, 200], np.uint8).reshape(1, 5, 1)
    images = Recipe(images={"size": [1, 2]}).images
    assert shape_image(image, images).ravel().tolist() == [30, 125]
