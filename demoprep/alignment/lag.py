"""Finds the lag at which an episode's turns match the picture's shifts, or that it cannot tell.

A lag of k means that the turn of step t shows between the observations t + k and t + k + 1:

    step      0  1  2  3  4  5  6
    turn      .  R  L  .  .  .  .
    shift     .  .  .  R  L  .  .       The lag is 2.

Both series are compared by their ranks, so neither their units nor a few wild values matter.
If the lag changes within an episode, the result is that of the longer part, or no lag at all.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from demoprep.base.arrays import Array

LARGEST_LAG = 1000
"""In steps, either way. Pairing a MineRL video from its start is off by 224 on average."""

_LEAST_OVERLAP = 30
"""The fewest steps that the two series must share at a lag."""
_LEAST_SCORE = 5.5
"""In standard deviations. Chance has 2,001 lags to try, so this is high."""
_LEAST_SCORE_NEAR_ZERO = 4.5
"""For the lags -1, 0 and 1, which are expected, and which chance seldom picks."""
_LEAST_LEAD = 1.5
"""How many standard deviations the best lag must be ahead of every other."""
_RUNNER_UP_SHARE = 0.8
"""Turns that repeat match at several lags, and the longest overlap must not decide."""
_LEAST_AGREEMENTS = 16
"""One turn matches any one jolt of the picture perfectly, so a few prove nothing."""

_ROUNDING_ERROR = 1e-12
_HIGHEST_CORRELATION = 0.999  # Fisher's transform of 1 is infinite.


class Match(NamedTuple):
    """The best lag in steps, or None if there is no clear one, and the rank correlation there."""

    lag: int | None
    correlation: float


NO_MATCH = Match(lag=None, correlation=0.0)


def find_lag(turns: Array, shifts: Array) -> Match:
    """Match (S,) turns to the right with the picture's (S,) shifts to the left."""
    reach = min(LARGEST_LAG, len(turns) - 1 - _LEAST_OVERLAP)
    if reach < 1 or np.ptp(turns) == 0 or np.ptp(shifts) == 0:
        return NO_MATCH
    turn_ranks = _ranks(turns)
    shift_ranks = _ranks(shifts)
    turn_surprises = _ranks(_surprises(turn_ranks))
    shift_surprises = _ranks(_surprises(shift_ranks))

    scores = _scores(turn_surprises, shift_surprises, reach)
    best = int(scores.argmax())
    lag = best - reach
    runner_up = np.delete(scores, best).max()
    least_score = _LEAST_SCORE_NEAR_ZERO if abs(lag) <= 1 else _LEAST_SCORE
    is_clear = (
        scores[best] >= least_score
        and runner_up <= scores[best] - _LEAST_LEAD
        and runner_up <= scores[best] * _RUNNER_UP_SHARE
        and _agreements(*_overlap(turn_surprises, shift_surprises, lag)) >= _LEAST_AGREEMENTS
    )
    return Match(
        lag=lag if is_clear else None,
        correlation=_correlation(*_overlap(turn_ranks, shift_ranks, lag)),
    )


def _ranks(values: Array) -> Array:
    """Return each value's rank, less the mean rank. Equal values share the mean of their ranks."""
    _, group, sizes = np.unique(values, return_inverse=True, return_counts=True)
    group_ranks = np.cumsum(sizes) - sizes / 2
    ranks: Array = group_ranks[group] - len(values) / 2
    return ranks / len(values)


def _surprises(series: Array) -> Array:
    """Return what each value has that the one before it does not predict, as (S - 1,).

    A turn lasts many steps. So the series themselves match almost as well one step off, and
    unrelated ones often match by chance. Their surprises do neither. This is called prewhitening.
    """
    persistence = (series[1:] @ series[:-1]) / (series @ series)
    surprises: Array = series[1:] - persistence * series[:-1]
    return surprises


def _scores(turns: Array, shifts: Array, reach: int) -> Array:
    """Return how far the match at each lag is beyond chance, in standard deviations.

    That is Fisher's transform of the correlation of the steps that overlap at the lag.
    """
    ones = np.ones(len(turns))
    sums = partial(_sums_of_products, reach=reach)
    overlap = len(turns) - np.abs(np.arange(-reach, reach + 1))
    turn_mean = sums(turns, ones) / overlap
    shift_mean = sums(ones, shifts) / overlap
    covariance = sums(turns, shifts) / overlap - turn_mean * shift_mean
    turn_variance = sums(np.square(turns), ones) / overlap - np.square(turn_mean)
    shift_variance = sums(ones, np.square(shifts)) / overlap - np.square(shift_mean)
    spread = np.sqrt(np.maximum(turn_variance * shift_variance, _ROUNDING_ERROR))
    correlation = np.clip(covariance / spread, -_HIGHEST_CORRELATION, _HIGHEST_CORRELATION)
    scores: Array = np.arctanh(correlation) * np.sqrt(overlap - 3)
    return scores


def _sums_of_products(first: Array, second: Array, reach: int) -> Array:
    """Return the sum over t of `first[t] * second[t + k]`, for k from -`reach` to `reach`."""
    # With this much padding nothing wraps around, and negative lags come out at the end.
    size = 1 << (len(first) + reach).bit_length()
    spectrum = np.fft.rfft(first, size).conj() * np.fft.rfft(second, size)
    sums = np.fft.irfft(spectrum, size)
    return np.concatenate([sums[-reach:], sums[: reach + 1]])


def _overlap(turns: Array, shifts: Array, lag: int) -> tuple[Array, Array]:
    """Return the parts of the two series that lie side by side at this lag."""
    length = len(turns) - abs(lag)
    turn_start = max(-lag, 0)
    shift_start = max(lag, 0)
    return turns[turn_start : turn_start + length], shifts[shift_start : shift_start + length]


def _agreements(turns: Array, shifts: Array) -> float:
    """Return how many steps the match rests on: n, if n agree equally and the rest are zero."""
    products = (turns - turns.mean()) * (shifts - shifts.mean())
    return float(products.sum() ** 2 / max(products @ products, _ROUNDING_ERROR))


def _correlation(turns: Array, shifts: Array) -> float:
    if np.ptp(turns) == 0 or np.ptp(shifts) == 0:
        return 0.0
    return float(np.corrcoef(turns, shifts)[0, 1])
