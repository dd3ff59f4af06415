"""The settings of a recipe: a checked value for every key, whether it was given or not."""

# ruff: noqa: RUF009  (`section` returns a field of the dataclass)

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from demoprep.base import checks, limits
from demoprep.base.hashing import digest
from demoprep.errors import UsageError
from demoprep.recipe.keys import keys_of, section, setting, to_plain
from demoprep.recipe.sections import Actions, Episodes, Images, Macros, Reward

Table = Mapping[str, Any]
"""Keys and values as in a recipe's TOML file, where a section is a table in the table."""

DIGEST_LENGTH = 16
"""The hexadecimal digits that are kept of a digest of settings. Datasets store that many."""


@dataclass(frozen=True, eq=False)
class Settings:
    """The outermost table. `Recipe` says what its keys mean, and adds the fit to them."""

    frame_skip: int = setting(1, checks.integer, high=limits.FRAME_SKIP)
    frame_stack: int = setting(4, checks.integer, high=limits.FRAME_STACK)
    padding: str = setting("repeat", checks.choice, among=("repeat", "zeros"))
    gamma: float = setting(0.99, checks.number, low=0, high=1)
    episodes: Episodes = section(Episodes)
    images: Images = section(Images)
    actions: Actions = section(Actions)
    macros: Macros = section(Macros)
    reward: Reward = section(Reward)

    def __post_init__(self) -> None:
        kind = self.actions.kind
        if kind in ("vpt", "raw") and (self.macros.define or self.macros.discover):
            raise UsageError(
                f'actions.kind = "{kind}" takes no macros; remove them or change the kind, as '
                "--recipe kmeans does for floats"
            )


KEYS = keys_of(Settings)
SECTIONS = {name: key.inner for name, key in KEYS.items() if key.inner}
"""The keys in each section."""


def check_alone(path: str, value: object, *, name: str | None = None) -> None:
    """Check one setting, such as `gamma` or `macros.mode`, whatever the others are.

    An error calls the setting `name`, or else by its path.
    """
    section_name, _, key = path.rpartition(".")
    SECTIONS.get(section_name, KEYS)[key].check(name or path, value)


def settings_table(settings: Settings) -> dict[str, Any]:
    """Return every setting as the plain values of TOML and JSON. Unset keys are left out."""
    return {key: to_plain(getattr(settings, key)) for key in KEYS}


def settings_digest(changed: Table, *, macro_order: list[str]) -> str:
    """Return the digest of a table from `non_defaults`. Datasets store it, so it must not change.

    Defaults are left out so that a new setting changes the digest of no older recipe. The names
    of the defined macros come separately, because their order gives their ids, and `digest`
    ignores the order of a table's keys.
    """
    return digest([changed, macro_order])[:DIGEST_LENGTH]


def differing_keys(first: Settings, second: Settings) -> list[str]:
    """Return the paths of the settings that differ, such as `gamma` and `macros.mode`."""
    others = dict(_by_path(second))
    # They are compared as text so that the order of macros counts: it gives their ids.
    return [path for path, value in _by_path(first) if repr(value) != repr(others[path])]


def _by_path(settings: Settings) -> Iterator[tuple[str, Any]]:
    for name, key in KEYS.items():
        value = getattr(settings, name)
        if key.inner:
            yield from ((f"{name}.{inner}", getattr(value, inner)) for inner in key.inner)
        else:
            yield name, value
