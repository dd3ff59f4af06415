"""Writes the TOML that recipes use. The standard library only reads it."""

import json
import re
from typing import Any

_INLINE = ("when", "play", "macro_function")
_TABLES_OF_INLINE = ("controls", "observations")


def dumps(table: dict[str, Any]) -> str:
    return "\n".join(_lines(table, ())).strip() + "\n"


def _lines(table: dict[str, Any], path: tuple[str, ...]) -> list[str]:
    lines, sections = [], []
    all_inline = bool(path) and path[-1] in _TABLES_OF_INLINE
    for key, value in table.items():
        inner = (*path, key)
        header = ".".join(map(_key, inner))
        if value and isinstance(value, dict) and key not in _INLINE and not all_inline:
            sections += ["", f"[{header}]", *_lines(value, inner)]
        elif value and isinstance(value, list) and isinstance(value[0], dict):
            for item in value:
                sections += ["", f"[[{header}]]", *_lines(item, inner)]
        else:
            lines.append(f"{_key(key)} = {_value(value)}")
    return lines + sections


def _key(key: str) -> str:
    return key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else _value(key)


def _value(value: object) -> str:
    if isinstance(value, dict):
        pairs = ", ".join(f"{_key(key)} = {_value(item)}" for key, item in value.items())
        return f"{{ {pairs} }}" if pairs else "{}"
    if isinstance(value, list):
        return f"[{', '.join(map(_value, value))}]"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
