"""The public `Recipe`, which joins a patch, the settings and a fit."""

import os
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from demoprep.recipe import toml
from demoprep.recipe.files import read_settings
from demoprep.recipe.fitted import Fit, action_inputs, parse_fit, valid_part, with_kept_cameras
from demoprep.recipe.keys import non_defaults, parse
from demoprep.recipe.patch import check_keys, merge, with_values
from demoprep.recipe.settings import Settings, settings_digest, settings_table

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
            `cut`, `cut_ticks`, `trim_idle`.
        images: `size`, `gray`, `cameras`.
        actions: `kind`, `rules`, `aggregate`, `count`, `camera_threshold`, `seed`, `names`,
            `drop_null`.
        macros: `define`, `discover`, `max_length`, `mode`.
        reward: `steps`, `macro_sum`, `macro_bonus`.
    """

    fitted: Fit | None = None
    if TYPE_CHECKING:  # This keeps it from being a field, which `dataclasses.replace` passes on.
        _patch: dict[str, Any] = field(init=False)

    def __init__(self, **settings: Any) -> None:
        given = check_keys(toml.with_text_restored(settings))
        given_fit = given.pop("fitted", None)
        parsed = parse(Settings, "", given)
        fit = parse_fit(given_fit, parsed)
        patch = with_values(given, vars(parsed))
        if "fitted" in settings:
            patch["fitted"] = fit
        fitted = with_kept_cameras(valid_part(fit, parsed), parsed)
        # The class is frozen, so its attributes cannot be assigned.
        vars(self).update(vars(parsed), fitted=fitted, _patch=patch)

    @classmethod
    def load(cls, source: str | os.PathLike[str]) -> "Recipe":
        """Read a TOML file, or a preset by its name."""
        return cls(**read_settings(source))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the whole recipe as TOML, with what was fitted."""
        Path(path).write_text(self.to_toml(), encoding="utf-8")

    def to_toml(self) -> str:
        """Return the text that `save` writes."""
        text = toml.dumps(to_table(self, with_note=True))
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

    def __reduce__(self) -> tuple[Any, ...]:
        given = given_settings(self)
        if fit := given.get("fitted"):
            given["fitted"] = fit.to_table(with_note=True)
        return partial(Recipe, **given), ()


def to_table(recipe: Recipe, *, with_note: bool = False) -> dict[str, Any]:
    """Return the whole recipe, with its fit, as the plain values that a manifest stores."""
    table = settings_table(recipe)
    if recipe.fitted:
        table["fitted"] = recipe.fitted.to_table(with_note=with_note)
    return table


def with_fit(recipe: Recipe, fit: Fit) -> Recipe:
    """Give the recipe a fit that was made for other episodes, which it would drop by itself."""
    return recipe.replace(fitted=replace(fit, actions_from=action_inputs(recipe)))


def given_settings(recipe: Recipe) -> dict[str, Any]:
    """Return the recipe's patch as a table: only the keys that it was given, with their values.

    If it was given a fit, `fitted` holds that `Fit`, even where `recipe.fitted` has dropped it.
    With it a conversion can keep the fit's ids, or say which of them change.
    """
    return {key: copy(value) for key, value in recipe._patch.items()}  # noqa: SLF001
