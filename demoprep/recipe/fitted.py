"""The fit: the part of a recipe that is learnt from the data, and the settings that it needs."""

import json
from dataclasses import dataclass, field, replace
from typing import Any, Self

from demoprep.base import checks
from demoprep.base.hashing import digest
from demoprep.data.schema import Schema
from demoprep.recipe.keys import is_none, non_defaults, to_plain
from demoprep.recipe.rules import Rule, parse_actions
from demoprep.recipe.sections import macro_steps
from demoprep.recipe.settings import DIGEST_LENGTH, Settings, settings_digest

_ACTION_SETTINGS = ("frame_skip", "episodes", "actions")
"""The settings that decide, together with the data, what the primitives' ids mean."""
_ID_SETTINGS = (*_ACTION_SETTINGS, "macros")
"""The same for all action ids."""
_TABLE_KEYS = (
    "actions_from",
    "macros_from",
    "made_with",
    "pressed",
    "macros",
    "frame",
    "cameras",
    "controls",
    "observations",
    "actions",
)


@dataclass(frozen=True)
class Fit:
    """The data's fields, the fitted actions and the discovered macros.

    Each of the last two notes a digest of the settings that it was fitted under. A recipe drops a
    part whose settings have changed, so an edited file is never stale.
    """

    schema: Schema
    actions: tuple[Rule, ...]
    """The primitives by id. The kinds "rules", "vpt" and "raw" learn none."""
    actions_from: str
    """What `action_inputs` gave when the actions were fitted."""
    macros: tuple[tuple[int, ...], ...] = ()
    """The discovered macros, each as the ids of its primitives."""
    macros_from: str = ""
    """What `macro_inputs` gave when the macros were discovered. It is empty until then."""
    pressed: tuple[str, ...] | None = field(default=None, compare=False)
    """The buttons and turns in its data, where a full table of combinations does not show them all.

    They change no row, so they are in no fingerprint.
    """
    made_with: str = field(default="", compare=False)
    """The settings that it was fitted under, as JSON, which tell what the ids meant before an edit.

    Only a TOML file holds them. They are in no manifest and no fingerprint.
    """

    def to_table(self, *, with_note: bool = False) -> dict[str, Any]:
        """Return the `[fitted]` table as a manifest stores it, or with `made_with` for a file."""
        table: dict[str, Any] = {}
        if with_note and self.made_with:
            table["made_with"] = self.made_with
        table["actions_from"] = self.actions_from
        if self.macros_from:
            table["macros_from"] = self.macros_from
            table["macros"] = to_plain(self.macros)
        if self.pressed is not None:
            table["pressed"] = list(self.pressed)
        table.update(self.schema.to_table())
        table["actions"] = to_plain(self.actions)
        return table

    @classmethod
    def from_table(cls, value: object) -> Self:
        """Check and read the `[fitted]` table of a manifest or a TOML file."""
        table = checks.table("[fitted]", value, _TABLE_KEYS)
        macros = checks.items("fitted.macros", table.get("macros", ()))
        pressed = table.get("pressed")
        return cls(
            schema=Schema.from_table(table),
            actions=parse_actions("fitted.actions", table.get("actions", ())),
            actions_from=checks.word("fitted.actions_from", table.get("actions_from")),
            macros=tuple(macro_steps("a fitted macro", steps) for steps in macros),
            macros_from=str(table.get("macros_from", "")),
            pressed=None if pressed is None else checks.words("fitted.pressed", pressed),
            made_with=str(table.get("made_with", "")),
        )


def action_inputs(settings: Settings) -> str:
    """Return a digest of the settings that the fitted actions depend on."""
    return settings_digest(non_defaults(settings, _ACTION_SETTINGS), macro_order=[])


def macro_inputs(settings: Settings) -> str:
    """Return a digest of the further settings that discovery depends on, or "" if it is off."""
    macros = settings.macros
    if not macros.discover:
        return ""
    return digest([macros.discover, macros.max_length, macros.define])[:DIGEST_LENGTH]


def parse_fit(value: object, settings: Settings) -> Fit | None:
    """Read the `fitted` value of a recipe with these settings: a table, a `Fit`, or unset.

    A fit that was made under the settings notes them in `made_with`, unless it has a note already.
    """
    if value is None or is_none(value):
        return None
    fit = value if isinstance(value, Fit) else Fit.from_table(value)
    if fit.made_with or valid_part(fit, settings) is not fit:
        return fit
    return replace(fit, made_with=json.dumps(non_defaults(settings, _ID_SETTINGS)))


def valid_part(fit: Fit | None, settings: Settings) -> Fit | None:
    """Return as much of the fit as was made under these settings.

    Macros are made of the actions' ids, so nothing is left if the actions are out of date.
    """
    if fit is None or fit.actions_from != action_inputs(settings):
        return None
    if fit.macros_from != macro_inputs(settings):
        return replace(fit, macros=(), macros_from="")
    return fit


def with_kept_cameras(fit: Fit | None, settings: Settings) -> Fit | None:
    """Return the fit without the cameras that the settings leave out. No id depends on those."""
    if fit is None or settings.images.cameras is None:
        return fit
    cameras = fit.schema.cameras
    kept = {name: frame for name, frame in cameras.items() if settings.images.keeps(name)}
    return replace(fit, schema=replace(fit.schema, cameras=kept))
