"""The TOML text of a recipe, which is compact enough to edit, and can hold any Python string."""

import re
import sys
import tomllib
from typing import Any

import tomli_w

from demoprep.base import checks
from demoprep.errors import UsageError

_NO_BREAK_SPACE = "\xa0"
_CODE_POINTS = "code/points"
"""The key of a table that stands for text, as in `{ "code/points" = [97, 56448] }`.

TOML's strings cannot hold a lone surrogate, which Python makes of bytes that are not UTF-8. No
field can have a slash in its name, so no other table has this key.
"""
_SURROGATE = re.compile(r"[\ud800-\udfff]")
_SECTION_DEPTH = 2
"""A table with a longer path than `fitted.controls` is written on one line."""


def dumps(table: dict[str, Any]) -> str:
    """Return the TOML text of a recipe's table.

    `tomli_w` spells each key and value. It would give every item of a list a line, and every
    table a header, so the layout is made here.
    """
    return "\n".join(_lines(table, path=())).replace(_NO_BREAK_SPACE, "\\u00a0") + "\n"


def loads(text: str) -> dict[str, Any]:
    """Undo `dumps`. No-break spaces, which text from a web page has, count as spaces."""
    table: dict[str, Any] = with_text_restored(tomllib.loads(text.replace(_NO_BREAK_SPACE, " ")))
    return table


def with_text_restored(value: Any) -> Any:
    """Take a value as `tomllib` read it, and turn what `dumps` wrote as code points into text."""
    if isinstance(value, list):
        return [with_text_restored(item) for item in value]
    if not isinstance(value, dict):
        return value
    if value.keys() != {_CODE_POINTS}:
        return {key: with_text_restored(item) for key, item in value.items()}
    items = checks.items(_CODE_POINTS, value[_CODE_POINTS])
    code_points = [checks.integer(_CODE_POINTS, item, 0, sys.maxunicode) for item in items]
    return "".join(map(chr, code_points))


def _lines(table: dict[str, Any], path: tuple[str, ...]) -> list[str]:
    """Return the lines below a header. A key belongs to the last header, so sections come last."""
    if len(path) == _SECTION_DEPTH:
        return _pairs(table)
    values = {}
    sections = []
    for key, value in table.items():
        header = ".".join([*path, key])
        if value and isinstance(value, dict):
            sections += ["", f"[{header}]", *_lines(value, (*path, key))]
        elif value and isinstance(value, list) and isinstance(value[0], dict):
            for row in value:
                sections += ["", f"[[{header}]]", *_pairs(row)]
        else:
            values[key] = value
    return _pairs(values) + sections


def _pairs(table: dict[str, Any]) -> list[str]:
    if name := next(filter(_SURROGATE.search, table), None):
        raise UsageError(f"TOML cannot hold the name {name!r}, which is not Unicode; rename it")
    return [tomli_w.dumps({key: 0}).removesuffix("0\n") + _inline(table[key]) for key in table]


def _inline(value: object) -> str:
    if isinstance(value, str) and _SURROGATE.search(value):
        value = {_CODE_POINTS: list(map(ord, value))}
    if isinstance(value, dict):
        return f"{{ {', '.join(_pairs(value))} }}" if value else "{}"
    if isinstance(value, list):
        return f"[{', '.join(map(_inline, value))}]"
    return tomli_w.dumps({"key": value}).removeprefix("key = ").removesuffix("\n")
