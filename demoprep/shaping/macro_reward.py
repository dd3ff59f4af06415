"""A user's macro reward: a pure function, which is known by its values.

Opening a dataset never runs code, so a recipe holds only a *record* of the function, as
`reward.macro_function`. Whoever needs the function later is handed it again, and checks it.

    name     the function's name, for messages
    values   a hash of what it returns on a fixed grid of totals and lengths

Records of formats 1 and 2 also have a `sha256` of the code, which is only part of their recipe's
fingerprint. Those of format 1 have no `values`, so there the function must keep its name.

The grid has about 1,100 points, and the function is called twice for each. It may fail or warn at
points that the data lacks, but it must not hang. A cache or a log in it does no harm.
"""

import functools
import inspect
import itertools
import math
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Literal

import numpy as np

from demoprep.base.arrays import Array
from demoprep.base.hashing import digest
from demoprep.errors import UsageError

MacroReward = Callable[[float, int], float]
"""f(R, L): the reward of a macro of L steps whose shaped rewards sum to R."""
Record = dict[str, str]
Point = tuple[float, int]
"""The arguments R and L."""
Answer = tuple[Point, float | None]
"""A point and its reward, which is None if the function has none that could be stored."""

_ROUNDING_NOISE = 1e-11
"""A reward that is this small beside the total is what is left when two terms cancel."""
_LAST_BITS = 1e-6
"""By this share, another platform may round a reward to another float32."""
_MOST_CHECKED_POINTS = 10_000
LARGEST_REWARD = float(np.finfo(np.float32).max)
_WITNESS_COUNT = 4
"""So many earlier points are asked again after new ones. A buffer pays this at every macro."""
_WARNINGS_LOCK = threading.RLock()
"""The warning filters are shared by all threads."""


def _make_grid() -> list[Point]:
    """Return many totals at a few lengths, and then a few totals at every length.

    Datasets hold a hash of the values there, so neither the points nor their order may ever change.
    """
    fractions = (1e-4, 0.001, 0.01, 0.03, 0.1, 0.25, 0.5, 0.7, 1.5, 2.5)
    large_sizes = (15, 16, 20, 25, 32, 50, 64, 100, 128, 256, 512, 1024, 1571, 10_000, 1_000_000)
    totals = [0.0]
    for size in (*fractions, *range(1, 13), *large_sizes):
        totals += [float(size), -float(size)]

    points = []
    for length in (2, 3, 4, 8, 32):
        points += [(total, length) for total in totals]
    for length in range(2, 257):
        points += [(total, length) for total in (0.0, 3.0, -0.7)]
    return points


_GRID = _make_grid()
_UNSEEN_TOTALS = itertools.count(1_000_001.0)
"""The grid leaves a running maximum at its own largest total, where it would seem pure next time.

So each trial goes a little further than the one before.
"""


class RecordedFunction:
    """A user's function with its record. It refuses one that gives two answers for one point."""

    def __init__(self, function: MacroReward) -> None:
        _check_arguments(function)
        self.__wrapped__ = function
        self.name = _name_of(function)
        self._recent_answers: list[Answer] = []

    def __call__(self, total: float, length: int) -> float:
        return self.__wrapped__(total, length)

    def __reduce__(self) -> tuple[Any, ...]:
        """Leave the record behind, because another process may load other code by the same name."""
        return RecordedFunction, (self.__wrapped__,)

    @functools.cached_property
    def record(self) -> Record:
        """What a new recipe holds of the function."""
        values = [_rounded(*answer) for answer in self._grid_answers]
        return {"name": self.name, "values": digest(values)}

    def record_among(self, records: Iterable[Record | None]) -> Record:
        """Return the first of these records that has the function's values, or else a new one.

        A recipe that is given its own function again thus keeps its fingerprint.
        """
        for record in records:
            if record and record.get("values") == self.record["values"]:
                return record
        return self.record

    def matches(self, record: Record) -> bool:
        """Say whether this is the function of a record. Format 1 can tell only by the name."""
        key = "values" if "values" in record else "name"
        return self.record[key] == record[key]

    def rewards(self, totals: Array, lengths: Array) -> Array:
        """Return the (N,) float64 rewards of macros with these (N,) totals and lengths.

        State may show only on real data. So every point is asked twice, and a few earlier points
        are asked again, which these may have disturbed.
        """
        earlier_answers = self._grid_witnesses + self._recent_answers
        points = zip(totals.tolist(), lengths.tolist(), strict=True)
        answers: list[Answer] = [(point, self._required_reward(point)) for point in points]
        with np.errstate(all="ignore"):
            self._ask_again(earlier_answers + answers)
        self._recent_answers = _spread(answers)
        return np.array([reward for _, reward in answers])

    def check_gives(self, totals: Array, lengths: Array, rewards: Array, *, where: object) -> None:
        """Raise `UsageError` unless it gives these (N,) stored rewards, or a spread of them."""
        # As a complex number a point is one value, which NumPy can sort.
        distinct, point_of_row = np.unique(totals + 1j * lengths, return_inverse=True)
        stride = len(distinct) // _MOST_CHECKED_POINTS + 1
        points = [(point.real, int(point.imag)) for point in distinct[::stride].tolist()]
        with _probing():
            values = [_rounded(point, self._optional_reward(point)) for point in points]

        rows = np.flatnonzero(point_of_row % stride == 0)
        asked = point_of_row[rows] // stride
        noise = _ROUNDING_NOISE * np.maximum(np.abs(totals[rows]), 1)
        given = np.array(values, np.float64)[asked]
        is_close = np.abs(given - rewards[rows]) <= _LAST_BITS * np.abs(given) + noise
        if not is_close.all():
            wrong = is_close.argmin()
            raise UsageError(
                f"macro_reward is not the function that made the rewards in {where}, or it does "
                f"not depend on its two arguments alone: {self.name}{points[asked[wrong]]} gives "
                f"{_spelt(values[asked[wrong]])}, but {_spelt(rewards[rows[wrong]])} is stored; "
                "hand over the same pure function, or convert into another folder with the new one"
            )

    @functools.cached_property
    def _grid_answers(self) -> list[Answer]:
        with _probing():
            answers = [(point, self._optional_reward(point)) for point in _GRID]
            unseen = next(_UNSEEN_TOTALS)
            self._optional_reward((unseen, 2))
            self._optional_reward((-unseen, 2))
            self._ask_again(answers[::-1])  # This order shows one that looks back at its last call.
        return answers

    @functools.cached_property
    def _grid_witnesses(self) -> list[Answer]:
        """A few points where it does not warn, and is not 0, which would hide a change of scale."""
        answers = _spread([answer for answer in self._grid_answers if _rounded(*answer)])
        with _probing(on_warning="error"):
            return [(point, reward) for point, reward in answers if self._optional_reward(point)]

    def _ask_again(self, answers: list[Answer]) -> None:
        for point, first in answers:
            second = self._optional_reward(point)
            if second != first and _rounded(point, second) != _rounded(point, first):
                raise UsageError(
                    f"the macro reward function {self.name}{point} gave {_spelt(first)} and then "
                    f"{_spelt(second)}; make it depend on its two arguments alone, with no running "
                    "value and no random numbers"
                )

    def _reward(self, point: Point) -> float:
        reward = float(self.__wrapped__(*point))
        if not math.isfinite(reward) or abs(reward) > LARGEST_REWARD:
            raise ValueError(f"it returned {reward}")
        return reward

    def _required_reward(self, point: Point) -> float:
        try:
            return self._reward(point)
        except Exception as error:
            raise UsageError(
                f"the macro reward function {self.name}{point} failed "
                f"({type(error).__name__}: {error}); it must return a finite number"
            ) from error

    def _optional_reward(self, point: Point) -> float | None:
        try:
            return self._reward(point)
        except (Exception, SystemExit):
            return None


def recorded(function: MacroReward) -> RecordedFunction:
    """Return the function as a `RecordedFunction`, which it may be already."""
    return function if isinstance(function, RecordedFunction) else RecordedFunction(function)


@contextmanager
def _probing(on_warning: Literal["ignore", "error"] = "ignore") -> Iterator[None]:
    """Hide the function's warnings at points that the data may not have."""
    with _WARNINGS_LOCK, warnings.catch_warnings(action=on_warning), np.errstate(all="ignore"):
        yield


def _spelt(reward: float | None) -> str:
    """Spell a float32 reward for a message."""
    return "no number" if reward is None else str(np.float32(reward))


def _spread(answers: list[Answer]) -> list[Answer]:
    return answers[:: len(answers) // _WITNESS_COUNT + 1]


def _rounded(point: Point, reward: float | None) -> float | None:
    """Platforms differ in the last bits of a float64, and so in what is left when terms cancel."""
    if reward is None:
        return None
    total, _ = point
    if abs(reward) < _ROUNDING_NOISE * max(abs(total), 1):
        return 0.0
    return float(np.float32(reward))


def _name_of(function: MacroReward) -> str:
    """Return the name of a function, of the one in a partial, or of a callable object's class."""
    named = inspect.unwrap(function)
    if isinstance(named, functools.partial):
        named = named.func
    return str(getattr(named, "__name__", type(named).__name__))


def _check_arguments(function: MacroReward) -> None:
    if not callable(function):
        raise UsageError(f"macro_reward must be a function f(reward, length), not {function!r}")
    try:
        inspect.signature(function).bind(0.0, 2)
    except TypeError as error:
        raise UsageError(
            f"{_name_of(function)} must take two arguments, the reward and the length: {error}"
        ) from None
    except ValueError:
        pass  # Some built-ins have no signature.
