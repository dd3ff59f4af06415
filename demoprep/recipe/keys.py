"""Between the tables of a recipe's file and the frozen dataclasses that hold them.

Such a class has a field for each key, which `setting` or `section` declares with its default and
its check. Its `__post_init__` checks what concerns several keys.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields, is_dataclass
from functools import cache, partial
from typing import Any, TypeVar, cast

from demoprep.base import checks

Section = TypeVar("Section")

_PLAIN_TYPES = (float, int, str)


@dataclass(frozen=True)
class Key:
    """One key of a table.

    Attributes:
        default: Its value if it is not given.
        check: It takes a name for errors and a user's value, and returns the value's normal form.
        inner: If it is a section, the keys in it.
    """

    default: Any
    check: Callable[[str, Any], Any]
    inner: dict[str, "Key"] = field(default_factory=dict)


def setting(default: Any, check: Callable[..., Any], **check_arguments: Any) -> Any:
    """Declare a key. The default `{}` gives each section a dict of its own."""
    metadata = {"key": Key(default, partial(check, **check_arguments))}
    if isinstance(default, dict):
        return field(default_factory=dict, metadata=metadata)
    return field(default=default, metadata=metadata)


def section(section_class: type) -> Any:
    """Declare a key whose value is a table."""
    key = Key(section_class(), partial(parse, section_class), keys_of(section_class))
    return field(default_factory=section_class, metadata={"key": key})


@cache
def keys_of(section_class: type) -> dict[str, Key]:
    return {one.name: one.metadata["key"] for one in fields(section_class) if one.metadata}


def parse(section_class: type[Section], name: str, value: object) -> Section:
    """Check the table `name`, which is "" for the outermost one.

    None gives a key its default, as "none" does an optional key.
    """
    if isinstance(value, section_class):
        value = to_plain(value)
    keys = keys_of(cast(type, section_class))
    checked = {}
    for key, item in checks.table(f"[{name}]", value, keys).items():
        is_unset = item is None or (keys[key].default is None and is_none(item))
        if not is_unset:
            checked[key] = keys[key].check(f"{name}.{key}" if name else key, item)
    return section_class(**checked)


def is_none(value: object) -> bool:
    """Say whether this is the word that unsets a key in TOML, which has no None."""
    return isinstance(value, str) and value == "none"


def to_plain(value: Any) -> Any:
    """Turn dataclasses and tuples into the tables and lists of TOML and JSON, dropping Nones."""
    if isinstance(value, _PLAIN_TYPES):
        return value
    if is_dataclass(value):
        value = {key.name: getattr(value, key.name) for key in fields(value)}
    if isinstance(value, dict):
        return {key: to_plain(item) for key, item in value.items() if item is not None}
    if isinstance(value, list | tuple):
        return [to_plain(item) for item in value]
    return value


def non_defaults(values: object, among: Iterable[str] | None = None) -> dict[str, Any]:
    """Return the keys that differ from their defaults, with plain values."""
    section_class: type = type(values)
    keys = keys_of(section_class)
    table = {}
    for name in among or keys:
        value = getattr(values, name)
        if value != keys[name].default:
            table[name] = non_defaults(value) if keys[name].inner else to_plain(value)
    return table
