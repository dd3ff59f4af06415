"""`kind = "rules"`: the first of the user's rules that matches a step gives its id."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from demoprep.base.arrays import Array, Columns
from demoprep.data.names import CAMERA, CAMERA_PARTS, VECTOR
from demoprep.errors import UsageError, suggest
from demoprep.recipe.conditions import Comparison, condition_terms, parse_condition
from demoprep.recipe.rules import Rule, rule_ids
from demoprep.shaping.actions.base import ActionSet, Labels, encode_play, step_count
from demoprep.shaping.macros import UNLABELLED
from demoprep.shaping.skip import Aggregation


def rule_names(rules: tuple[Rule, ...]) -> list[str]:
    """Return the name of each action in the order of the ids. Several rules may share one."""
    name_of_id = {}
    for action_id, rule in zip(rule_ids(rules), rules, strict=True):
        name_of_id[action_id] = rule.name
    return [name_of_id[action_id] for action_id in sorted(name_of_id)]


@dataclass(frozen=True)
class _Test:
    """One comparison of a control, or of `pitch` or `yaw`. An enum is compared by its code."""

    key: str
    comparison: Comparison

    def passes(self, controls: Columns) -> Array:
        """Return an (S,) bool array that says for which steps the comparison holds."""
        if self.key in controls:
            values = controls[self.key]
        else:
            values = controls[CAMERA][:, CAMERA_PARTS[self.key]]
        passes: Array = self.comparison.holds(values)
        return passes


@dataclass(frozen=True)
class _CompiledRule:
    """A rule that has been checked against the data's fields. It matches if all its tests pass."""

    rule: Rule
    action_id: int
    tests: list[_Test]


class RuleSet(ActionSet):
    """Labels each step with the first rule that matches it, or leaves it unlabelled."""

    def __init__(self, rules: tuple[Rule, ...], aggregation: Aggregation) -> None:
        self._aggregation = aggregation
        self.names = rule_names(rules)
        self._compiled_rules = [
            _CompiledRule(rule=rule, action_id=action_id, tests=self._tests_of(rule))
            for action_id, rule in zip(rule_ids(rules), rules, strict=True)
        ]

        # Every rule's `play` is checked, but of rules that share an id only the first is played.
        self._plays: dict[int, Columns] = {}
        for compiled in self._compiled_rules:
            rule = compiled.rule
            play = self._default_play(rule) if rule.play is None else rule.play
            encoded = encode_play(rule.name, play, aggregation.tick_fields)
            self._plays.setdefault(compiled.action_id, encoded)

    def label(self, controls: Columns) -> Labels:
        actions = np.full(step_count(controls), UNLABELLED)
        for compiled in self._compiled_rules:
            matches = actions == UNLABELLED
            for test in compiled.tests:
                matches &= test.passes(controls)
            actions[matches] = compiled.action_id
        return Labels(actions)

    def play(self, action: int) -> Columns:
        return self._plays[action]

    def warnings(self) -> Iterator[str]:
        for position, compiled in enumerate(self._compiled_rules):
            earlier_rules = self._compiled_rules[:position]
            yield from self._ambiguous_terms(compiled.rule)
            yield from _never_matching(compiled, earlier_rules)
            is_played = all(other.action_id != compiled.action_id for other in earlier_rules)
            if is_played and compiled.rule.play is None:
                yield from self._incomplete_default_play(compiled)

    # Reading a rule's conditions

    def _tests_of(self, rule: Rule) -> list[_Test]:
        tests = []
        for key in rule.when:
            error_prefix = f"the rule {rule.name!r} tests {key!r}"
            for comparison in self._comparisons(rule, key):
                self._check_is_testable(key, error_prefix)
                tests.append(_Test(key, self._encoded(key, comparison, error_prefix)))
        return tests

    def _comparisons(self, rule: Rule, key: str) -> list[Comparison]:
        """Parse the rule's condition on one field. An enum's values are still text."""
        name = f"in the rule {rule.name!r}, when.{key}"
        return parse_condition(name, rule.when[key], self._enum_values(key))

    def _enum_values(self, key: str) -> tuple[str, ...]:
        """Return the field's values, or none if `key` is no enum."""
        field = self._aggregation.fields.get(key)
        return field.names if field else ()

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

    def _encoded(self, key: str, comparison: Comparison, error_prefix: str) -> Comparison:
        """Check that the value suits the field, and turn an enum's value into its code."""
        value = comparison.value
        enum_values = self._enum_values(key)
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

    # What a rule plays if it does not say

    def _default_play(self, rule: Rule) -> dict[str, Any]:
        """Return the values that `when` fixes with `==`, as they are sent on each tick."""
        play = {}
        for key in rule.when:
            for comparison in self._comparisons(rule, key):
                if comparison.symbol == "==":
                    play[key] = self._per_tick(key, comparison.value)
        return play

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

    # Warnings

    def _ambiguous_terms(self, rule: Rule) -> Iterator[str]:
        """Warn of a term that is one value of an enum, but is read as a test for another."""
        for key, condition in rule.when.items():
            terms = condition_terms(key, condition)
            for term, comparison in zip(terms, self._comparisons(rule, key), strict=True):
                if term in self._enum_values(key) and comparison.value != term:
                    yield (
                        f"the rule {rule.name!r} tests {key} {comparison.symbol} "
                        f"{comparison.value!r}; for the value {term!r} itself, write "
                        f"'== {json.dumps(term)}'"
                    )

    def _incomplete_default_play(self, compiled: _CompiledRule) -> Iterator[str]:
        """Warn if what the rule plays would fail its own test. A field that is not sent is 0."""
        play = self._default_play(compiled.rule)
        for test in compiled.tests:
            if test.key not in play and not test.comparison.holds(0):
                yield (
                    f"the rule {compiled.rule.name!r} tests {test.key}, but an agent that picks it "
                    f"sends no {test.key}; give the rule a `play`"
                )
                return


def _never_matching(compiled: _CompiledRule, earlier_rules: list[_CompiledRule]) -> Iterator[str]:
    """Warn if the tests of an earlier rule are all among those of this one."""
    for earlier in earlier_rules:
        if set(earlier.tests) <= set(compiled.tests):
            yield (
                f"the rule {compiled.rule.name!r} never matches, because {earlier.rule.name!r} "
                "comes first and matches all that it would; move it up"
            )
            return
