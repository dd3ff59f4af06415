"""A recipe as a patch: the keys that the user gave, to be laid over other settings.

When a dataset is reshaped, the keys that the user did not give come from that dataset, and not
from the defaults. So `Recipe()` keeps the dataset's frame stack and `Recipe(frame_stack=4)` sets
it to 4, although the two recipes are equal.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from demoprep.base import checks
from demoprep.errors import UsageError
from demoprep.recipe.action_table import flatten
from demoprep.recipe.fitted import Fit
from demoprep.recipe.sections import checks_of_section
from demoprep.recipe.settings import (
    SECTIONS,
    SETTING_KEYS,
    TOP_LEVEL_KEYS,
    Settings,
    Table,
    settings_table,
)

_SECTION_OF_KEY = {
    key: name
    for name, section_class in SECTIONS.items()
    for key in checks_of_section(section_class)
}
_MACRO_REWARD_KEYS = ("macro_bonus", "macro_function")
"""The two ways to give a macro its reward. A recipe can have only one of them."""


@dataclass(frozen=True)
class Patch:
    """Which keys a recipe was given. Their values are in the recipe's settings."""

    keys: dict[str, tuple[str, ...] | None]
    """For each top-level key, the keys that were given inside it, or None if it was given whole.

    `Recipe(gamma=0.9, images={"gray": True})` has `{"gamma": None, "images": ("gray",)}`.
    """
    fit: Fit | None
    """The fit as it was given, even if the recipe has dropped it because its settings differ.

    With it a conversion can keep the fit's ids, or say which of them change.
    """

    @classmethod
    def from_table(cls, given: Table, fit: Fit | None) -> Self:
        """Note the keys of `given`. `fit` is the parsed value of its key `fitted`."""
        keys: dict[str, tuple[str, ...] | None] = {}
        for key, value in given.items():
            keys[key] = tuple(value) if _is_section_table(key, value) else None
        return cls(keys=keys, fit=fit)

    def to_table(self, settings: Settings) -> dict[str, Any]:
        """Return the given keys with the values that they have in `settings`, None if unset."""
        values = settings_table(settings)
        values["fitted"] = self.fit
        table = {}
        for key, inner_keys in self.keys.items():
            if inner_keys is None:
                table[key] = values[key]
            else:
                table[key] = {inner: values[key].get(inner) for inner in inner_keys}
        return table


def merge(base: Table, changes: Table) -> dict[str, Any]:
    """Lay `changes` over `base`. A section that is a table in both changes key by key."""
    merged = dict(base)
    for key, value in check_keys(changes).items():
        if _is_section_table(key, value) and _is_section_table(key, base.get(key)):
            kept = _keys_that_still_apply(key, old=base[key], new=value)
            merged[key] = kept | dict(value)
            if key == "actions":
                merged[key] |= _joined_methods(old=kept, new=value)
        else:
            merged[key] = value
    return merged


def check_keys(table: Table) -> dict[str, Any]:
    """Refuse unknown and misplaced keys, and return a copy of the table.

    Rules imply `kind = "rules"`. The copy says so, and thus replaces the kind of any settings that
    it is laid over.
    """
    _refuse_misplaced_keys(table)
    checked = checks.table("the recipe", table, (*SETTING_KEYS, "fitted"))
    actions = checked.get("actions")
    if isinstance(actions, Mapping) and actions.get("rules") and "kind" not in actions:
        checked["actions"] = {"kind": "rules", **actions}
    return checked


def _joined_methods(*, old: Table, new: Table) -> Table:
    """A method for one field must not put the other fields back to their defaults."""
    if not (old.get("aggregate") and new.get("aggregate")):
        return {}
    name = "actions.aggregate"
    return {"aggregate": flatten(name, old["aggregate"]) | flatten(name, new["aggregate"])}


def _refuse_misplaced_keys(table: Table) -> None:
    for key, value in table.items():
        if key in _SECTION_OF_KEY:
            section = _SECTION_OF_KEY[key]
            raise UsageError(f"unknown key {key!r} in the recipe; it belongs in [{section}]")
        if _is_section_table(key, value):
            misplaced = TOP_LEVEL_KEYS.keys() & value
            if misplaced:
                raise UsageError(
                    f"unknown key {min(misplaced)!r} in [{key}]; it belongs above all sections"
                )


def _is_section_table(key: str, value: object) -> bool:
    """A section can also be given whole, as None or as an object such as `other.images`."""
    return key in SECTIONS and isinstance(value, Mapping)


def _keys_that_still_apply(section: str, *, old: Table, new: Table) -> dict[str, Any]:
    """Return the old keys of a section, less those that would contradict the new ones."""
    if section == "actions":
        new_kind = new.get("kind")
        if new_kind is not None and new_kind != old.get("kind", "auto"):
            # Only `aggregate` means the same for every kind.
            return {key: value for key, value in old.items() if key == "aggregate"}
    if section == "reward" and ("macro_bonus" in new or new.get("macro_function")):
        return {key: value for key, value in old.items() if key not in _MACRO_REWARD_KEYS}
    return dict(old)
