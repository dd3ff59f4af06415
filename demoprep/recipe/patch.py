"""A recipe as a patch: the keys that the user gave, to be laid over other settings.

When a dataset is reshaped, the keys that the user did not give come from that dataset, and not
from the defaults. So `Recipe()` keeps the dataset's frame stack and `Recipe(frame_stack=4)` sets
it to 4, although the two recipes are equal.
"""

from collections.abc import Mapping
from typing import Any

from demoprep.base import checks
from demoprep.errors import UsageError
from demoprep.recipe.keys import to_plain
from demoprep.recipe.rules import flatten
from demoprep.recipe.settings import KEYS, SECTIONS, Table

_SECTION_OF_KEY = {key: name for name, keys in SECTIONS.items() for key in keys}
_TOP_LEVEL_KEYS = KEYS.keys() - SECTIONS.keys()
_MACRO_REWARD_KEYS = ("macro_bonus", "macro_function")
"""The two ways to give a macro its reward. A recipe can have only one of them."""


def with_values(given: Table, values: Table) -> dict[str, Any]:
    """Return the keys of `given` with the plain form of their checked `values`, None if unset."""
    patch = {}
    for key, value in given.items():
        patch[key] = to_plain(values[key])
        if _is_section_table(key, value):
            patch[key] = {inner: patch[key].get(inner) for inner in value}
    return patch


def merge(base: Table, changes: Table) -> dict[str, Any]:
    """Lay `changes` over `base`. A section that is a table in both changes key by key."""
    merged = dict(base)
    for key, value in check_keys(changes).items():
        if _is_section_table(key, value) and _is_section_table(key, base.get(key)):
            merged[key] = _merged_section(key, old=base[key], new=value)
        else:
            merged[key] = value
    return merged


def check_keys(table: Table) -> dict[str, Any]:
    """Refuse unknown and misplaced keys, and return a copy of the table.

    Rules imply `kind = "rules"`. The copy says so, and thus replaces the kind of any settings that
    it is laid over.
    """
    for key, value in table.items():
        if section := _SECTION_OF_KEY.get(key):
            raise UsageError(f"unknown key {key!r} in the recipe; it belongs in [{section}]")
        if _is_section_table(key, value) and (misplaced := _TOP_LEVEL_KEYS & value.keys()):
            raise UsageError(
                f"unknown key {min(misplaced)!r} in [{key}]; it belongs above all sections"
            )
    checked = checks.table("the recipe", table, (*KEYS, "fitted"))
    actions = checked.get("actions")
    if isinstance(actions, Mapping) and actions.get("rules") and "kind" not in actions:
        checked["actions"] = {"kind": "rules", **actions}
    return checked


def _is_section_table(key: str, value: object) -> bool:
    """A section can also be given whole, as None or as an object such as `other.images`."""
    return key in SECTIONS and isinstance(value, Mapping)


def _merged_section(section: str, *, old: Table, new: Table) -> dict[str, Any]:
    """Lay the new keys over the old ones, less those that would contradict them."""
    if section == "actions" and new.get("kind") not in (None, old.get("kind", "auto")):
        # Only `aggregate` means the same for every kind.
        old = {key: value for key, value in old.items() if key == "aggregate"}
    if section == "reward" and ("macro_bonus" in new or new.get("macro_function")):
        old = {key: value for key, value in old.items() if key not in _MACRO_REWARD_KEYS}
    merged = {**old, **new}
    if old.get("aggregate") and new.get("aggregate"):
        # A method for one field must not put the other fields back to their defaults.
        name = "actions.aggregate"
        merged["aggregate"] = flatten(name, old["aggregate"]) | flatten(name, new["aggregate"])
    return merged
