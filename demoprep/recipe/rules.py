"""Tables of actions: a user's `[[actions.rules]]`, and the `[[fitted.actions]]` of a fit."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from demoprep.base import checks, limits
from demoprep.base.arrays import EXACT_INTEGERS
from demoprep.data.conventions import convention
from demoprep.data.names import CAMERA, CAMERA_PARTS
from demoprep.errors import UsageError
from demoprep.recipe.conditions import condition_terms, parse_term


@dataclass(frozen=True)
class Rule:
    """One row of a table of actions.

    Attributes:
        name: The action's name.
        when: A condition for each field that it tests, such as `{"attack": 1, "yaw": "< -5"}`. A
            fitted one has only values, and an axis of the camera there has the sign of the turn.
        play: What an agent sends for it on each tick. None stands for the values that `when` fixes.
        id: None stands for the row's position. Rules that share an id are alternatives.
    """

    name: str
    when: dict[str, Any] = field(default_factory=dict)
    play: dict[str, Any] | None = None
    id: int | None = None


def parse_rules(name: str, value: object) -> tuple[Rule, ...]:
    """Check a user's rules as far as that is possible without the data."""
    rules = parse_actions(name, value)
    for position, rule in enumerate(rules):
        for key, condition in rule.when.items():
            _check_condition(f"{name}[{position}].when.{key}", key=key, condition=condition)
    return rules


def parse_actions(name: str, value: object) -> tuple[Rule, ...]:
    """Check the form of a table of actions, and spell its values in one way."""
    rows = enumerate(checks.items(name, value))
    rules = tuple(_parse_row(f"{name}[{position}]", row) for position, row in rows)
    _check_given_ids(name, rules)
    _check_ids_match_names(name, rules)
    return rules


def rule_ids(rules: Sequence[Rule]) -> list[int]:
    """Return each rule's action id: the one that it gives, or else its position."""
    return [position if rule.id is None else rule.id for position, rule in enumerate(rules)]


def flatten(name: str, value: object) -> dict[str, Any]:
    """Return a table by flat field names, in sorted order.

    TOML reads an unquoted `hotbar.1 = 1` as `{"hotbar": {"1": 1}}`. This gives `{"hotbar.1": 1}`.
    """
    flat: dict[str, Any] = {}
    for key, item in checks.table(name, value).items():
        if isinstance(item, dict):
            for inner_key, inner_item in flatten(name, item).items():
                flat[f"{key}.{inner_key}"] = inner_item
        else:
            flat[key] = item
    return dict(sorted(flat.items()))


def _parse_row(name: str, value: object) -> Rule:
    table = checks.table(name, value, ("name", "when", "play", "id"))
    when = _field_values(f"{name}.when", table.get("when", {}))
    action_name = checks.word(f"{name}.name", table.get("name"))
    play = table.get("play")
    if play is not None:
        play = _field_values(f"{name}.play", play)
    action_id = table.get("id")
    if action_id is not None:
        action_id = checks.integer(f"{name}.id", action_id, low=0, high=limits.ACTIONS - 1)
    return Rule(name=action_name, when=when, play=play, id=action_id)


def _field_values(name: str, value: object) -> dict[str, Any]:
    return {key: _normalized(f"{name}.{key}", item) for key, item in flatten(name, value).items()}


def _normalized(name: str, value: object) -> Any:
    """Return text, a number or a list of them in one spelling.

    `True`, `1.0` and `np.int8(1)` all become `1`, so that they give the same fingerprint.
    """
    if type(value) is not float and type(value) is not int:  # A fit has thousands of those.
        if isinstance(value, np.ndarray | np.generic):
            value = value.tolist()
        if isinstance(value, list | tuple):
            return [_normalized(name, item) for item in value]
        if isinstance(value, str):
            return value
        if isinstance(value, bool):
            return int(value)
    number = checks.number(name, value)
    if number.is_integer() and abs(number) < EXACT_INTEGERS:
        return int(number)
    return number


def _check_condition(name: str, *, key: str, condition: object) -> None:
    is_number = key == CAMERA or key in CAMERA_PARTS or convention(key).is_button
    for term in condition_terms(name, condition):
        # An enum's value can be any text, so that is checked once the data is known.
        if is_number or not isinstance(term, str):
            parse_term(name, term)


def _check_given_ids(name: str, rules: Sequence[Rule]) -> None:
    given_ids = [rule.id for rule in rules if rule.id is not None]
    if 0 < len(given_ids) < len(rules):
        raise UsageError(f"only some of {name} give an id; give one in every rule, or in none")
    if missing := set(range(max(given_ids, default=0))) - set(given_ids):
        raise UsageError(f"no rule in {name} has id {min(missing)}; ids run from 0 with no gap")


def _check_ids_match_names(name: str, rules: Sequence[Rule]) -> None:
    """Several rules may describe one action, but an id has one name, and a name has one id."""
    actions = set(zip(rule_ids(rules), [rule.name for rule in rules], strict=True))
    for column, key in enumerate(["id", "name"]):
        counts = Counter(action[column] for action in actions)
        if repeated := [value for value, count in counts.items() if count > 1]:
            raise UsageError(
                f"two of {name} share the {key} {min(repeated)!r}; rules for one action need the "
                "same name and id, and others need their own"
            )
