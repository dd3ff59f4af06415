"""`kind = "rules"`: the first of the user's rules that matches a step gives its id."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from demoprep.base.arrays import Array, Columns
from demoprep.data.names import CAMERA, CAMERA_PARTS, VECTOR
from demoprep.errors import UsageError, suggest
from demoprep.recipe.conditions import Comparison, condition_terms, parse_term
from demoprep.recipe.rules import Rule, rule_ids
from demoprep.shaping.actions.base import ActionSet, Labels, encode_play, step_count
from demoprep.shaping.macros import UNLABELLED
from demoprep.shaping.skip import Aggregation


def rule_names(rules: tuple[Rule, ...]) -> list[str]:
    """Return the name of each action in the order of the ids. Several rules may share one."""
    name_of_id = dict(zip(rule_ids(rules), [rule.name for rule in rules], strict=True))
    return [name_of_id[action_id] for action_id in sorted(name_of_id)]


@dataclass(frozen=True)
class _Test:
    """One term of a rule, checked against the data's fields.

    Attributes:
        key: The control that it tests, or `pitch` or `yaw`.
        comparison: What it asks of that. An enum is compared by its code.
        value: What it compares with, which for an enum is the text.
        term: The term as it was written.
    """

    key: str
    comparison: Comparison
    value: float | str
    term: object = field(compare=False)

    def passes(self, controls: Columns) -> Array:
        """Return an (S,) bool array that says for which steps the comparison holds."""
        if self.key in controls:
            values = controls[self.key]
        else:
            values = controls[CAMERA][:, CAMERA_PARTS[self.key]]
        passes: Array = self.comparison.holds(values)
        return passes


class RuleSet(ActionSet):
    """Labels each step with the first rule whose tests all pass, or leaves it unlabelled."""

    def __init__(self, rules: tuple[Rule, ...], aggregation: Aggregation) -> None:
        self.names = rule_names(rules)
        self._aggregation = aggregation
        self._rules = rules
        self._ids = rule_ids(rules)
        self._tests = [list(self._tests_of(rule)) for rule in rules]

        # Every rule's `play` is checked, but of rules that share an id only the first is played.
        self._plays: dict[int, Columns] = {}
        for rule, action_id, tests in zip(rules, self._ids, self._tests, strict=True):
            play = self._default_play(tests) if rule.play is None else rule.play
            self._plays.setdefault(action_id, encode_play(rule.name, play, aggregation.tick_fields))

    def label(self, controls: Columns) -> Labels:
        actions = np.full(step_count(controls), UNLABELLED)
        for action_id, tests in zip(self._ids, self._tests, strict=True):
            matches = actions == UNLABELLED
            for test in tests:
                matches &= test.passes(controls)
            actions[matches] = action_id
        return Labels(actions)

    def play(self, action: int) -> Columns:
        return self._plays[action]

    def warnings(self) -> Iterator[str]:
        for position, rule in enumerate(self._rules):
            for surprise in self._surprises(position):
                yield f"the rule {rule.name!r} {surprise}"

    def _tests_of(self, rule: Rule) -> Iterator[_Test]:
        for key, condition in rule.when.items():
            name = f"in the rule {rule.name!r}, when.{key}"
            error_prefix = f"the rule {rule.name!r} tests {key!r}"
            enum_values = self._enum_values(key)
            for term in condition_terms(name, condition):
                read = parse_term(name, term, enum_values)
                self._check_is_testable(key, error_prefix)
                yield _Test(key, _encoded(read, enum_values, error_prefix), read.value, term)

    def _enum_values(self, key: str) -> tuple[str, ...]:
        """Return the field's values, or none if `key` is no enum."""
        tested = self._aggregation.fields.get(key)
        return tested.names if tested else ()

    def _check_is_testable(self, key: str, error_prefix: str) -> None:
        fields = self._aggregation.fields
        testable = [name for name, field in fields.items() if not field.shape]
        if CAMERA in fields:
            testable.extend(CAMERA_PARTS)
        if key in testable:
            return
        if not testable and VECTOR in fields:
            advice = "its actions are vectors, which take the recipe kmeans"
        elif key == CAMERA and CAMERA in fields:
            advice = "test pitch or yaw"
        else:
            advice = suggest(key, testable)
        raise UsageError(f"{error_prefix}, which is no single value in the data; {advice}")

    def _default_play(self, tests: list[_Test]) -> dict[str, Any]:
        """Return the values that the tests fix with `==`, as they are sent on each tick."""
        fixing = [test for test in tests if test.comparison.symbol == "=="]
        return {test.key: self._per_tick(test.key, test.value) for test in fixing}

    def _per_tick(self, key: str, step_value: float | str) -> Any:
        """Return what to send on each tick so that the step has this value."""
        if isinstance(step_value, str):
            return step_value
        aggregation = self._aggregation
        name = key if key in aggregation.fields else CAMERA  # The key is `pitch` or `yaw`.
        is_button = aggregation.tick_fields[name].kind == "button"
        if is_button and aggregation.how[name] in ("mean", "sum"):
            return 1 if step_value > 0 else 0  # A button cannot be partly pressed.
        tick_value = float(aggregation.per_tick(name, np.array(step_value)))
        return int(tick_value) if tick_value.is_integer() else tick_value

    def _surprises(self, position: int) -> Iterator[str]:
        """Say what the rule at this position does that its writer can hardly have meant."""
        tests = self._tests[position]
        for test in tests:
            if test.term in self._enum_values(test.key) and test.term != test.value:
                yield (
                    f"tests {test.key} {test.comparison.symbol} {test.value!r}; for the value "
                    f"{test.term!r} itself, write '== {json.dumps(test.term)}'"
                )

        for earlier, earlier_tests in zip(self._rules, self._tests[:position], strict=False):
            if set(earlier_tests) <= set(tests):
                yield (
                    f"never matches, because {earlier.name!r} comes first and matches all that it "
                    "would; move it up"
                )
                break

        is_played = self._ids[position] not in self._ids[:position]
        if is_played and self._rules[position].play is None:
            play = self._default_play(tests)
            unsent = [test for test in tests if test.key not in play]  # These fields are then 0.
            if key := next((test.key for test in unsent if not test.comparison.holds(0)), None):
                yield (
                    f"tests {key}, but an agent that picks it sends no {key}; "
                    "give the rule a `play`"
                )


def _encoded(comparison: Comparison, enum_values: tuple[str, ...], error_prefix: str) -> Comparison:
    """Check that the value suits the field, and turn an enum's value into its code."""
    value = comparison.value
    if enum_values:
        if value not in enum_values:
            raise UsageError(
                f"{error_prefix} against {value!r}, which is none of its values; "
                f"{suggest(value, enum_values)}"
            )
        return Comparison(comparison.symbol, enum_values.index(value))
    if isinstance(value, str):
        raise UsageError(
            f"{error_prefix} against {value!r}; that field is a number, so give a "
            "number or a comparison such as '> 0'"
        )
    return comparison
