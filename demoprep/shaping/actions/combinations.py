"""`kind = "auto"` for buttons: the most frequent combinations, and every item action.

A *combination* is a step's buttons and camera as a row of K small integers. A button is 0 or 1. A
camera axis is -1 or 1 if it turns by more than the threshold, and otherwise 0:

    forward  jump  attack  pitch  yaw
       1       0      1      0    -1      "forward+attack+turn_left"

An *item action* is a value other than `none` of an enum, such as `craft:planks`. These are rare
but decisive, so each one that occurs gets an id. In the fitted table they follow the combinations.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np

from demoprep.base.arrays import Array, Columns
from demoprep.base.wording import counted
from demoprep.data.conventions import convention
from demoprep.data.names import CAMERA, CAMERA_PARTS
from demoprep.data.schema import Field, Fields
from demoprep.errors import UsageError, listing
from demoprep.recipe.fitted import Fit
from demoprep.recipe.rules import Rule
from demoprep.recipe.sections import Actions
from demoprep.shaping.actions.base import (
    ActionSet,
    Labels,
    describe_field,
    encode_fitted_plays,
    short_floats,
    step_count,
)
from demoprep.shaping.skip import Aggregation

DEFAULT_COUNT = 64
DEFAULT_THRESHOLD = 2.5
"""A camera axis counts as turning above this many degrees per tick."""
_MOST_COUNTED = 50_000
"""Once twice as many combinations are counted, only this many are kept, to bound the memory."""
_NONE_CODE = 0
"""The code of `none` in every enum."""
_IDLE = "noop"
TURN_NAMES = {
    "pitch": {-1: "look_up", 1: "look_down"},
    "yaw": {-1: "turn_left", 1: "turn_right"},
}

_Combination = tuple[int, ...]


class _Discretizer:
    """Turns controls into combinations. `columns` names the K entries of a combination."""

    def __init__(self, settings: Actions, aggregation: Aggregation) -> None:
        fields = aggregation.tick_fields
        _check_fields(fields)
        self.buttons = _names_of_kind(fields, "button")
        self.enums = _names_of_kind(fields, "enum")
        self.columns = [*self.buttons, *CAMERA_PARTS]
        self._aggregation = aggregation
        threshold = settings.camera_threshold
        self._threshold = DEFAULT_THRESHOLD if threshold is None else threshold

    def camera(self, controls: Columns) -> Array:
        """Return the (S, 2) pitch and yaw in degrees per tick. They are 0 without a camera."""
        if CAMERA not in controls:
            return np.zeros((step_count(controls), len(CAMERA_PARTS)), np.float32)
        return self._aggregation.per_tick(CAMERA, controls[CAMERA])

    def distinct(self, controls: Columns) -> tuple[Array, Array]:
        """Return the (D, K) distinct combinations, and the (S,) row among them of each step."""
        camera = self.camera(controls)
        turns = (camera > self._threshold).astype(np.int8)
        turns[camera < -self._threshold] = -1
        pressed = [controls[name] > 0 for name in self.buttons]
        return _unique_rows(np.array([*pressed, *turns.T], np.int8))

    def words(self, combination: Iterable[int]) -> list[str]:
        """Name the buttons and the turns of a combination."""
        return [
            TURN_NAMES[column][value] if column in TURN_NAMES else column
            for column, value in zip(self.columns, combination, strict=True)
            if value
        ]

    def item_counts(self, controls: Columns) -> Array:
        """Return how many item actions each of the S steps has."""
        counts = np.zeros(step_count(controls), np.int16)
        for name in self.enums:
            counts += controls[name] != _NONE_CODE
        return counts


def _unique_rows(columns: Array) -> tuple[Array, Array]:
    """Do what `np.unique(columns.T, axis=0, return_inverse=True)` does, in another order.

    Sorting with `lexsort` is several times quicker. Taking the rows as (K, S) columns saves another
    third, because NumPy is slow along a short last axis.
    """
    order = np.lexsort(columns)
    in_order = columns.take(order, axis=1)
    is_first = np.ones(len(order), bool)
    is_first[1:] = (in_order[:, 1:] != in_order[:, :-1]).any(axis=0)
    inverse = np.empty_like(order)
    inverse[order] = is_first.cumsum() - 1
    return in_order[:, is_first].T, inverse


def _names_of_kind(fields: Fields, kind: str) -> list[str]:
    """Return the buttons or the enums: the known ones in their usual order, then any others."""
    names = [name for name, field in fields.items() if field.kind == kind]
    known = [name for name in names if convention(name).usual_kind == kind]
    others = [name for name in names if name not in known]
    return sorted(known, key=lambda name: convention(name).rank) + others


def can_combine(name: str, field: Field) -> bool:
    """Return whether a field is a button, an enum or the camera."""
    return field.kind in ("button", "enum") or name == CAMERA


def _check_fields(fields: Fields) -> None:
    for name, field in fields.items():
        if not can_combine(name, field):
            raise UsageError(
                f'kind = "auto" knows buttons, enums and the camera, and {name!r} is none of '
                f"them: it holds {describe_field(field)}; {_advice(field)}"
            )


def _advice(field: Field) -> str:
    if field.shape:
        return "give each column a name of its own, or pass floats named 'vector' for k-means"
    return 'cast a button with .astype(int), or describe the actions with kind = "rules"'


# Fitting


@dataclass(slots=True)
class _Usage:
    """How many steps had one combination, and the sums of their degrees per tick."""

    steps: int = 0
    pitch_sum: float = 0.0
    yaw_sum: float = 0.0


def fit(
    settings: Actions, aggregation: Aggregation, episodes: Iterable[Columns]
) -> tuple[tuple[Rule, ...], tuple[str, ...] | None]:
    """Return the most frequent combinations, the commonest first, and then every item action.

    The second result is `Fit.pressed`.
    """
    discretizer = _Discretizer(settings, aggregation)
    usages: defaultdict[_Combination, _Usage] = defaultdict(_Usage)
    seen_codes: dict[str, set[int]] = {name: set() for name in discretizer.enums}
    for controls in episodes:
        _count_episode(usages, discretizer, controls)
        if len(usages) > 2 * _MOST_COUNTED:
            usages = defaultdict(_Usage, _most_frequent(usages, _MOST_COUNTED))
        for name, codes in seen_codes.items():
            codes.update(np.unique(controls[name]).tolist())

    kept = _most_frequent(usages, settings.count or DEFAULT_COUNT)
    actions = [
        _combination_action(discretizer, combination, usage) for combination, usage in kept.items()
    ]
    if not actions:  # Every step had an item action, but labelling needs a combination.
        actions.append(Rule(_IDLE))
    for name, codes in seen_codes.items():
        for code in sorted(codes - {_NONE_CODE}):
            value = aggregation.fields[name].names[code]
            actions.append(Rule(f"{name}:{value}", when={name: value}, play={name: value}))
    pressed = None
    if len(kept) == (settings.count or DEFAULT_COUNT):
        words = {word for combination in usages for word in discretizer.words(combination)}
        pressed = tuple(sorted(words))
    return _with_distinct_names(actions), pressed


def _count_episode(
    usages: defaultdict[_Combination, _Usage], discretizer: _Discretizer, controls: Columns
) -> None:
    """Add an episode's steps to `usages`, except those that an item action will label."""
    distinct, row_of_step = discretizer.distinct(controls)
    has_no_item = discretizer.item_counts(controls) == 0
    rows = row_of_step[has_no_item]
    # Indexing with the mask takes five times as long as `compress`.
    pitch, yaw = discretizer.camera(controls).compress(has_no_item, axis=0).T
    step_counts = np.bincount(rows).tolist()
    pitch_sums = np.bincount(rows, weights=pitch).tolist()
    yaw_sums = np.bincount(rows, weights=yaw).tolist()

    combinations = distinct.tolist()
    for row, steps in enumerate(step_counts):
        if steps:
            usage = usages[tuple(combinations[row])]
            usage.steps += steps
            usage.pitch_sum += pitch_sums[row]
            usage.yaw_sum += yaw_sums[row]


def _most_frequent(usages: dict[_Combination, _Usage], count: int) -> dict[_Combination, _Usage]:
    """Keep the `count` commonest, in that order. Ties go by the combination's own values."""
    ranked = sorted(usages, key=lambda combination: (-usages[combination].steps, combination))
    return {combination: usages[combination] for combination in ranked[:count]}


def _combination_action(
    discretizer: _Discretizer, combination: _Combination, usage: _Usage
) -> Rule:
    """Name a combination. It plays its buttons, and the mean turn of the steps that had it."""
    values = zip(discretizer.columns, combination, strict=True)
    when = {column: value for column, value in values if value}
    play: dict[str, Any] = {column: 1 for column in when if column in discretizer.buttons}
    if usage.pitch_sum or usage.yaw_sum:
        mean_turn = np.array([usage.pitch_sum, usage.yaw_sum]) / usage.steps
        play[CAMERA] = short_floats(mean_turn)
    return Rule("+".join(discretizer.words(combination)) or _IDLE, when=when, play=play)


def _with_distinct_names(actions: list[Rule]) -> tuple[Rule, ...]:
    """Add `#2`, `#3` and so on to a name that is taken. Fields and enum values can be any text."""
    by_name: dict[str, Rule] = {}
    for action in actions:
        name = action.name
        suffix = 2
        while name in by_name:
            name = f"{action.name}#{suffix}"
            suffix += 1
        by_name[name] = replace(action, name=name)
    return tuple(by_name.values())


# Labelling


class Combinations(ActionSet):
    """Labels a step with its item action if it has one, and else with the nearest combination."""

    def __init__(
        self, settings: Actions, aggregation: Aggregation, fitted: tuple[Rule, ...]
    ) -> None:
        self._discretizer = _Discretizer(settings, aggregation)
        self._fields = aggregation.fields
        self._count = settings.count or DEFAULT_COUNT
        self.names = [action.name for action in fitted]
        self._plays = encode_fitted_plays(fitted, aggregation.tick_fields)
        # By its id, each item action's enum and code.
        self._items = {
            action_id: (name, int(play[name]))
            for action_id, play in enumerate(self._plays)
            for name in self._discretizer.enums
            if name in play
        }

        combinations = fitted[: len(fitted) - len(self._items)]
        columns = [
            [action.when.get(name, 0) for action in combinations]
            for name in self._discretizer.columns
        ]
        self._fitted_columns = np.array(columns, np.int8)  # (K, C), for C fitted combinations
        # (K, 3, C): how far each is from the values 0, 1 and -1, which also serve as the indices.
        # Looking that up takes 40% of the time of working it out for each episode.
        differences = np.array([[0], [1], [-1]], np.int16) - self._fitted_columns[:, None]
        self._column_distances = np.abs(differences)

    def label(self, controls: Columns) -> Labels:
        """Label (S, ...) controls. A step is exact if its id stands for all that it did."""
        distinct, row_of_step = self._discretizer.distinct(controls)
        distances = self._distances(distinct)
        # Of equally near combinations argmin takes the first, which is the most frequent.
        actions = distances.argmin(axis=1)[row_of_step]
        is_fitted = (distances.min(axis=1) == 0)[row_of_step]
        is_idle = (np.count_nonzero(distinct, axis=1) == 0)[row_of_step]

        item_counts = self._discretizer.item_counts(controls)
        is_exact = is_fitted & (item_counts == 0)
        is_only_an_item = is_idle & (item_counts == 1)

        # Of several item actions in one step, the lowest id is written last, and so it wins.
        for action_id, (name, code) in reversed(self._items.items()):
            has_item = controls[name] == code
            actions[has_item] = action_id
            is_exact[has_item] = is_only_an_item[has_item]
        return Labels(actions, approximate=int(np.count_nonzero(~is_exact)))

    def play(self, action: int) -> Columns:
        return self._plays[action]

    def why_not_covered(self, episodes: Iterable[tuple[str, Columns]], fit: Fit) -> str | None:
        seen = self._seen_words(fit)
        steps: Counter[str] = Counter()
        names = []
        for name, controls in episodes:
            if unseen := self._unseen(controls, seen):
                steps += unseen
                names.append(name)
        if not steps:
            return None
        actions = [f"{word} ({counted(count, 'step')})" for word, count in steps.most_common()]
        return f"the fit has never seen {listing(actions, most=12)}, in {listing(names)}"

    def _unseen(self, controls: Columns, seen: set[str]) -> Counter[str]:
        """Count the steps of each button, turn and item action that the fit's data never had."""
        steps: Counter[str] = Counter()
        distinct, row_of_step = self._discretizer.distinct(controls)
        row_counts = np.bincount(row_of_step[self._discretizer.item_counts(controls) == 0])
        for row in np.flatnonzero(row_counts):
            for word in self._discretizer.words(distinct[row].tolist()) or [_IDLE]:
                if word not in seen:
                    steps[word] += int(row_counts[row])

        for name in self._discretizer.enums:
            for code, count in enumerate(np.bincount(controls[name]).tolist()):
                if count and code != _NONE_CODE and (name, code) not in self._items.values():
                    steps[f"{name}:{self._fields[name].names[code]}"] = count
        return steps

    def _seen_words(self, fit: Fit) -> set[str]:
        combinations = self._fitted_columns.T.tolist()
        if len(combinations) < self._count:  # The table had room for every combination.
            words = (self._discretizer.words(one) or [_IDLE] for one in combinations)
            return set(chain.from_iterable(words))
        # The fit's own idle steps may have been too rare for a place in the table.
        if fit.pressed is not None:
            return {*fit.pressed, _IDLE}
        # The recipe file of an earlier release does not say which of its buttons were pressed.
        turns = [word for axis in TURN_NAMES.values() for word in axis.values()]
        return {*fit.schema.actions, *turns, _IDLE}

    def _distances(self, combinations: Array) -> Array:
        """Return the (D, C) Manhattan distances from (D, K) combinations to the fitted ones."""
        fitted_count = self._fitted_columns.shape[1]
        distances = np.zeros((len(combinations), fitted_count), np.int16)
        # One column at a time, so that no (D, C, K) array is made.
        for column, by_value in zip(combinations.T, self._column_distances, strict=True):
            distances += by_value.take(column, axis=0)
        return distances
