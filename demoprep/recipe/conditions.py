"""The conditions in a rule's `when` table.

A condition is one term, or a list of terms that must all hold. A term is a value, such as `1` or
`"planks"`, or a comparison in text, such as `"< -5"`.
"""

import json
import operator
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from demoprep.base import checks
from demoprep.errors import UsageError

_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "<=": operator.le,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
}
_TERM = re.compile(
    r"""
    \s* (?P<symbol> <= | >= | == | != | < | > )?
    \s* (?P<value> [^<>=!\s] .*? )    # It starts with no symbol, so that "=> 5" is refused.
    \s*
    """,
    re.VERBOSE,
)
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_EQUALITY_WITH_ANY_TEXT = re.compile(r"(?P<symbol>==|!=) ?(?P<value>.*)", re.DOTALL)


@dataclass(frozen=True)
class Comparison:
    """A parsed term. A bare value has the symbol `==`."""

    symbol: str
    value: float | str

    def holds(self, values: Any) -> Any:
        """Compare one value, or each value of an array."""
        return _OPERATORS[self.symbol](values, self.value)


def condition_terms(name: str, condition: object) -> list[Any]:
    """Return the terms of a condition as they were written."""
    if not isinstance(condition, list):
        return [condition]
    if not condition:
        raise UsageError(f"{name} is an empty list; give a value or a comparison such as '< -5'")
    return condition


def parse_term(name: str, term: object, enum_values: Sequence[str] = ()) -> Comparison:
    """Read a term. Errors call it `name`.

    It can name any of the tested field's `enum_values`, even one that looks like a comparison.
    """
    if not isinstance(term, str):
        return Comparison("==", checks.number(name, term))
    if enum_values:
        for reading in _possible_readings(name, term):
            if reading.value in enum_values:
                return reading
    match = _TERM.fullmatch(term)
    if match:
        symbol = match["symbol"] or "=="
        value = match["value"]
        if _NUMBER.fullmatch(value):
            return Comparison(symbol, checks.number(name, float(value)))
        if symbol in ("==", "!="):  # Text has no order.
            return Comparison(symbol, value)
    raise UsageError(f"{name} cannot be {term!r}; give a value, or a comparison such as '< -5'")


def _possible_readings(name: str, text: str) -> Iterator[Comparison]:
    """Yield what the text can mean for an enum, in order of preference.

    1. The usual reading:                   `!= planks`  tests for other than `planks`.
    2. The whole text is the value:         `< 3`        tests for `< 3`.
    3. Any text follows `==` or `!=`:       `!= !home`   tests for other than `!home`.
    4. A JSON string follows `==` or `!=`:  `== " a "`   tests for `a` with its spaces.
    """
    with suppress(UsageError):
        yield parse_term(name, text)
    yield Comparison("==", text)
    match = _EQUALITY_WITH_ANY_TEXT.fullmatch(text)
    if not match:
        return
    yield Comparison(match["symbol"], match["value"])
    if match["value"].startswith('"'):
        with suppress(ValueError):
            yield Comparison(match["symbol"], json.loads(match["value"], strict=False))
