"""The public `Recipe`, which joins a patch, the settings and a fit."""

import os
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from demoprep.recipe import toml
from demoprep.recipe.files import read_settings
from demoprep.recipe.fitted import Fit, action_inputs, parse_fit, valid_part
from demoprep.recipe.patch import Patch, check_keys, merge
from demoprep.recipe.settings import (
    Settings,
    non_defaults,
    parse_settings,
    settings_digest,
    settings_table,
)

_FIT_COMMENT = "# Fitted to the data. Some changes to the settings above give new action ids."


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Recipe(Settings):
    """Every setting that affects a dataset's content. It has the keys of the TOML file.

        Recipe(frame_skip=4, images={"gray": True}, macros={"discover": 4})

    A dataset's recipe also holds what was fitted to its data, and is then complete without the
    shards. A recipe never changes; `replace` gives a new one.

    Args:
        frame_skip: Ticks per step; 1 by default.
        frame_stack: Frames per observation; 4 by default.
        padding: What a stack holds before the episode's start: "repeat" (the default) or "zeros".
        gamma: The discount per step; 0.99 by default.
        episodes: `include`, `exclude`, `success`, `min_return`, `max_ticks`, `top`, `goal_return`,
            `cut`, `cut_ticks`.
        images: `size`, `gray`.
        actions: `kind`, `rules`, `aggregate`, `count`, `camera_threshold`, `seed`, `names`,
            `drop_null`.
        macros: `define`, `discover`, `max_length`, `mode`.
        reward: `steps`, `macro_sum`, `macro_bonus`.
    """

    fitted: Fit | None
    if TYPE_CHECKING:  # This keeps it from being a field, which `dataclasses.replace` passes on.
        _patch: Patch

    def __init__(self, **settings: Any) -> None:
        given = check_keys(settings)
        parsed = parse_settings(given)
        given_fit = parse_fit(given.get("fitted"), parsed)

        # The class is frozen, so its attributes cannot be assigned.
        attributes = vars(self)
        attributes.update(vars(parsed))
        attributes["fitted"] = valid_part(given_fit, parsed)
        attributes["_patch"] = Patch.from_table(given, given_fit)

    @classmethod
    def load(cls, source: str | os.PathLike[str]) -> "Recipe":
        """Read a TOML file, or a preset by its name."""
        return cls(**read_settings(source))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the whole recipe as TOML, with what was fitted."""
        Path(path).write_text(self.to_toml(), encoding="utf-8")

    def to_toml(self) -> str:
        """Return the text that `save` writes."""
        table = to_table(self)
        if self.fitted and self.fitted.made_with:
            table["fitted"] = {"made_with": self.fitted.made_with} | table["fitted"]
        text = toml.dumps(table)
        return text.replace("\n[fitted]\n", f"\n{_FIT_COMMENT}\n[fitted]\n")

    def replace(self, **settings: Any) -> "Recipe":
        """Return a copy with other settings. A section changes key by key; None unsets a key."""
        return Recipe(**merge(given_settings(self), settings))

    @cached_property
    def fingerprint(self) -> str:
        """A digest that changes with anything that changes content."""
        content = non_defaults(self)
        record = self.reward.macro_function
        if record and "sha256" not in record:  # Stored fingerprints cover an older record whole.
            content["reward"]["macro_function"] = record["values"]
        if self.fitted:
            content["fitted"] = replace(self.fitted, pressed=None).to_table()
        return settings_digest(content, macro_order=list(self.macros.define))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Recipe) and self.fingerprint == other.fingerprint

    def __hash__(self) -> int:
        return hash(self.fingerprint)

    def __repr__(self) -> str:
        arguments = [f"{key}={value!r}" for key, value in non_defaults(self).items()]
        if self.fitted:
            arguments.append("fitted=...")
        return f"Recipe({', '.join(arguments)})"

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Unpickle. The first release pickled the given table, `_given`, in place of a patch."""
        attributes = vars(self)
        attributes.update(state)
        if "_given" in attributes:
            given = attributes.pop("_given")
            attributes["_patch"] = Patch.from_table(given, parse_fit(given.get("fitted"), self))
            # That release held the fitted actions as `Rule`s. Parsing makes them `FittedAction`s.
            attributes["fitted"] = parse_fit(self.fitted, self)


def to_table(recipe: Recipe) -> dict[str, Any]:
    """Return the whole recipe, with its fit, as the plain values that a manifest stores."""
    table = settings_table(recipe)
    if recipe.fitted:
        table["fitted"] = recipe.fitted.to_table()
    return table


def with_fit(recipe: Recipe, fit: Fit) -> Recipe:
    """Give the recipe a fit that was made for other episodes, which it would drop by itself."""
    return recipe.replace(fitted=replace(fit, actions_from=action_inputs(recipe)))


def given_settings(recipe: Recipe) -> dict[str, Any]:
    """Return the recipe's patch as a table: only the keys that it was given, with their values.

    If it was given a fit, `fitted` holds that `Fit`, even where `recipe.fitted` has dropped it.
    """
    return recipe._patch.to_table(recipe)  # noqa: SLF001
