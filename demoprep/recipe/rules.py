"""A user's rules, `[[actions.rules]]`, which say which steps get which action id."""

from dataclasses import dataclass, field
from typing import Any

from demoprep.data.conventions import convention
from demoprep.data.names import CAMERA, CAMERA_PARTS
from demoprep.recipe.action_table import parse_rows, row_ids
from demoprep.recipe.conditions import condition_terms, parse_term
from demoprep.recipe.toml import with_text_restored


@dataclass(frozen=True)
class Rule:
    """One rule. A step gets the id of the first rule whose conditions it meets."""

    name: str
    when: dict[str, Any] = field(default_factory=dict)
    """A condition for each field that it tests, such as `{"attack": 1, "yaw": "< -5"}`."""
    play: dict[str, Any] | None = None
    """What an agent sends for it on each tick. None stands for the values that `when` fixes."""
    id: int | None = None
    """None stands for the rule's position. Rules that share an id are alternatives."""


def parse_rules(name: str, value: object) -> tuple[Rule, ...]:
    """Check a list of rules as far as that is possible without the data."""
    rows = parse_rows(name, with_text_restored(value))
    rules = tuple(Rule(**row) for row in rows)
    for position, rule in enumerate(rules):
        for key, condition in rule.when.items():
            _check_condition(f"{name}[{position}].when.{key}", key=key, condition=condition)
    return rules


def rule_ids(rules: tuple[Rule, ...]) -> list[int]:
    """Return the action id that each rule gives."""
    return row_ids([rule.id for rule in rules])


def _check_condition(name: str, *, key: str, condition: object) -> None:
    is_number = key == CAMERA or key in CAMERA_PARTS or convention(key).is_button
    for term in condition_terms(name, condition):
        # An enum's value can be any text, so that is checked once the data is known.
        may_be_enum_value = isinstance(term, str) and not is_number
        if not may_be_enum_value:
            parse_term(name, term)
