"""Shaped rewards, macro rewards, discounts and n-step returns.

A step's raw reward is the sum over its ticks. The recipe's `reward.steps` turn it into the shaped
reward, which a primitive row has as it is. A macro row gets f(R, L), where R sums the shaped
rewards of its L steps. The built-in f is

    R + macro_bonus * sqrt(L - 1) * (|R| if R != 0 else 0.1)

With `steps = ["clip:2"]`, `macro_bonus = 0.5` and `gamma = 0.5`:

    step                  0   1   2   3
    raw reward            8   1   0  -4
    shaped reward         2   1   0  -2
    a macro row           |---|            reward    3 + 0.5 * sqrt(1) * 3             = 4.5
                                           discount  0.5^2                             = 0.25
    its 3-step return     |---|   +   +              4.5 + 0.25 * (0 + 0.5 * -2)       = 4.25

With `macro_sum = "discounted"`, step i of the macro weighs gamma^i, and R would be 2.5.
"""

from collections.abc import Sequence

import numpy as np

from demoprep.base.arrays import Array
from demoprep.errors import UsageError
from demoprep.recipe import Recipe
from demoprep.recipe.sections import Reward, reward_step
from demoprep.shaping.macro_reward import LARGEST_REWARD, MacroReward, recorded
from demoprep.shaping.window_sums import window_sums

# This stands for |R| in the bonus of a macro that earned nothing, so that it still gets one.
_BONUS_BASE_WITHOUT_REWARD = 0.1


def shape_rewards(raw: Array, steps: Sequence[str]) -> Array:
    """Pass (S,) raw rewards through the operations of `reward.steps`, such as "clip:1"."""
    rewards = raw
    for text in steps:
        operation, amount = reward_step(text)
        if operation == "scale":
            rewards = rewards * amount
        elif operation == "clip":
            rewards = np.clip(rewards, -amount, amount)
        elif operation == "sign":
            rewards = np.sign(rewards)
        else:  # "log"
            rewards = np.sign(rewards) * np.log1p(np.abs(rewards))
    _check_storable(rewards, setting="reward.steps")
    return rewards


def row_totals(recipe: Recipe, shaped: Array, *, starts: Array, lengths: Array) -> Array:
    """Return the (N,) float64 R of N rows, from the (S,) shaped rewards of the steps."""
    gamma = recipe.gamma if recipe.reward.macro_sum == "discounted" else 1.0
    return window_sums(shaped, starts=starts, lengths=lengths, gamma=gamma)


def discounts(gamma: float, duration: Array, terminated: Array) -> Array:
    """Return each row's float32 discount: 0 if it is terminated, and else gamma^duration."""
    values: Array = np.power(gamma, duration).astype(np.float32)
    values[terminated] = 0
    return values


def n_step_returns(reward: Array, duration: Array, further: Array, gamma: float) -> Array:
    """Return the (B,) float32 discounted sum of each row's reward and the n-1 rewards after it.

    Args:
        reward: (B,) the rows' own rewards.
        duration: (B,) the steps in each row.
        further: (B, n-1) the shaped rewards of the steps after each row, 0 past the episode's end.
        gamma: The discount for one step.
    """
    weights = np.power(gamma, np.arange(further.shape[1]))
    return_after_row = (further * weights).sum(axis=1)
    total: Array = reward + np.power(gamma, duration) * return_after_row
    return total.astype(np.float32)


def check_function(recipe: Recipe, function: MacroReward | None) -> None:
    """Refuse a function, or the lack of one, that disagrees with the recipe's record of it."""
    record = recipe.reward.macro_function
    if function is None:
        if record:
            raise UsageError(
                f"this recipe's macro rewards come from the function {record['name']}, which is "
                "never stored; hand it over again, with macro_reward= or --macro-reward"
            )
    elif not record or not recorded(function).matches(record):
        recorded_name = record["name"] if record else "none"
        raise UsageError(
            f"macro_reward is not the function that this recipe was made with ({recorded_name}); "
            "hand over one that gives the same rewards, or convert again with the new one"
        )


def with_bonus(sums: Array, lengths: Array, reward: Reward) -> Array:
    """Apply the built-in f to the (N,) sums R and lengths L of macro rows."""
    base = np.where(sums != 0, np.abs(sums), _BONUS_BASE_WITHOUT_REWARD)
    rewards: Array = sums + reward.macro_bonus * np.sqrt(lengths - 1) * base
    _check_storable(rewards, setting="reward.macro_bonus")
    return rewards


def _check_storable(rewards: Array, setting: str) -> None:
    is_storable = np.abs(rewards) <= LARGEST_REWARD
    if not is_storable.all():
        raise UsageError(f"{setting} makes a reward too large for float32; use a smaller number")
