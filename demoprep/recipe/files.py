"""Reading recipe files, and the presets that come with the package."""

import logging
import os
from importlib import resources
from pathlib import Path
from typing import Any

from demoprep.base import checks, limits
from demoprep.base.encodings import decode_text
from demoprep.base.sizes import format_limit
from demoprep.errors import UsageError, suggest
from demoprep.recipe import toml
from demoprep.recipe.keys import is_none
from demoprep.recipe.patch import check_keys
from demoprep.recipe.settings import KEYS, SECTIONS, Table, check_alone

log = logging.getLogger("demoprep")
_PRESETS = resources.files("demoprep.recipe") / "presets"


def preset_names() -> list[str]:
    return sorted(file.name.removesuffix(".toml") for file in _PRESETS.iterdir())


def preset_text(name: str) -> str:
    """Return a preset's TOML, with its comments."""
    return (_PRESETS / f"{name}.toml").read_text(encoding="utf-8")


def is_preset(source: str | os.PathLike[str]) -> bool:
    """Say whether `source` means a preset. A file of the same name comes first."""
    return str(source) in preset_names() and not Path(source).is_file()


def read_settings(source: str | os.PathLike[str]) -> dict[str, Any]:
    """Return the keys that a TOML file or a preset gives, with their values.

    Each value is checked alone. They need not make a valid recipe yet, because flags may complete
    them: `cut = "goal"` can get its goal from `--goal-return`.
    """
    if is_preset(source):
        return toml.loads(preset_text(str(source)))
    data = _read_bytes(source)
    try:
        table = check_keys(toml.loads(decode_text(data)))
        _check_each_value(table)
    except UsageError as error:
        raise UsageError(f"{source}: {error}") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{source} is not valid TOML: {error}; mend that line") from None
    if not table:
        log.warning("warning: the recipe %s is empty", source)
    return table


def _read_bytes(source: str | os.PathLike[str]) -> bytes:
    """Read the file, but no more of it than a recipe can be: it may be a video or a pipe."""
    try:
        with Path(source).open("rb") as file:
            data = file.read(limits.TEXT_BYTES + 1)
    except OSError as error:
        raise UsageError(
            f"the recipe {source} cannot be read ({error.strerror}) and is no preset; "
            f"{suggest(source, preset_names())}"
        ) from None
    if len(data) > limits.TEXT_BYTES:
        raise UsageError(
            f"{source} is too large to be a recipe, for the limit is "
            f"{format_limit(limits.TEXT_BYTES)}; give a TOML file"
        )
    return data


def _check_each_value(table: Table) -> None:
    for key, value in table.items():
        if key in SECTIONS:
            for inner_key, inner_value in checks.table(f"[{key}]", value, SECTIONS[key]).items():
                if not is_none(inner_value):
                    check_alone(f"{key}.{inner_key}", inner_value)
        elif key in KEYS:
            check_alone(key, value)
