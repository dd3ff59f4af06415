"""The TOML text of a recipe, which is compact enough to edit, and can hold any Python string."""

import re
import sys
import tomllib
from typing import Any

import tomli_w

from demoprep.base import checks

_NO_BREAK_SPACE = "\xa0"
_CODE_POINTS = "code/points"
"""The key of a table that stands for text, as in `{ "code/points" = [97, 56448] }`.

TOML's strings cannot hold a lone surrogate, which Python makes of bytes that are not UTF-8. No
field can have a slash in its name, so no other table has this key.
"""
_STRING = re.compile(r'"(?:[^"\\]|\\.)*"')
_SURROGATE = re.compile(r"[\ud800-\udfff]")

# `tomli_w` gives each item of a list a line, and each table a header. Its strings hold no line
# break, so these patterns never match inside one. A list of tables keeps a line for each.
_BREAK_AT_BRACKET = re.compile(r"(?<=\[)\n +(?![ {])|(?<!}),\n *(?=\])")
_BREAK_AFTER_ITEM = re.compile(r"(?<=,)\n +(?![ {\]])")
_TABLE_OF_RULE = re.compile(r"\n\[(?:actions\.rules|fitted\.actions)\.(when|play)\]\n((?:.+\n)*)")


def dumps(table: dict[str, Any]) -> str:
    """Return the TOML text of a recipe's table."""
    text = _BREAK_AT_BRACKET.sub("", tomli_w.dumps(table))
    text = _BREAK_AFTER_ITEM.sub(" ", text)
    text = _TABLE_OF_RULE.sub(_as_inline_table, text)
    text = _STRING.sub(_without_surrogates, text)
    return text.replace(_NO_BREAK_SPACE, "\\u00a0")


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


def _as_inline_table(section: re.Match[str]) -> str:
    key, lines = section.groups()
    pairs = lines.removesuffix("\n").replace("\n", ", ")
    return f"{key} = {{ {pairs} }}\n"


def _without_surrogates(string: re.Match[str]) -> str:
    if not _SURROGATE.search(string[0]):
        return string[0]
    text = tomllib.loads(f"text = {string[0]}")["text"]
    return f'{{ "{_CODE_POINTS}" = {list(map(ord, text))} }}'
