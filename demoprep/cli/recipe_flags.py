"""The flags of `demoprep convert` that override a recipe's settings."""

import logging
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import click

from demoprep.errors import UsageError, listing

if TYPE_CHECKING:
    from demoprep.recipe import Recipe

log = logging.getLogger("demoprep")
Command = Callable[..., None]

_SIZE = re.compile(r"(?P<height>\d{1,9})(?:[x,](?P<width>\d{1,9}))?")


@dataclass(frozen=True, kw_only=True)
class _Flag:
    """One flag, and the setting that it overrides."""

    name: str
    setting: str
    """The setting's path in a recipe, such as `gamma` or `macros.mode`."""
    help: str
    metavar: str | None = None
    value_type: type | None = None
    """What Click turns the text into. None leaves it as text."""
    is_switch: bool = False
    is_repeatable: bool = False
    parse: Callable[[Any], Any] | None = None
    """It turns the value from Click into the setting's, where the two are written differently."""

    def add_to(self, command: Command) -> Command:
        option = click.option(
            f"--{self.name}",
            metavar=self.metavar,
            help=self.help,
            type=self.value_type,
            # With False, click would let the value be left out, and take -0.1 for an option.
            is_flag=True if self.is_switch else None,
            multiple=self.is_repeatable,
        )
        return option(command)


def _parse_size(text: str) -> list[int]:
    """Read `84x64` or `84,64` as height and width. One number gives a square."""
    match = _SIZE.fullmatch(text.strip().lower())
    if not match:
        raise UsageError(f"--size cannot be {text!r}; write height and width like 84x84")
    height = int(match["height"])
    width = int(match["width"]) if match["width"] else height
    return [height, width]


def _parse_macros(texts: tuple[str, ...]) -> dict[str, list[str]]:
    """Read each `NAME=A,B,C` as a macro's name and its steps."""
    macros = {}
    for text in texts:
        name, equals, steps = text.partition("=")
        name = name.strip()
        if not (name and equals):
            raise UsageError(f"--macro cannot be {text!r}; write it like chop=attack,attack,attack")
        if name in macros:
            raise UsageError(f"--macro {name} is given twice; rename one")
        macros[name] = [step.strip() for step in steps.split(",")]
    return macros


def _parse_methods(texts: tuple[str, ...]) -> dict[str, str]:
    """Read each `FIELD=METHOD` as an action's name and the method that joins its ticks."""
    methods = {}
    for text in texts:
        name, _, method = text.rpartition("=")
        name = name.strip()
        if not name:
            raise UsageError(f"--aggregate cannot be {text!r}; write it like target=last")
        if name in methods:
            raise UsageError(f"--aggregate {name} is given twice; choose one method")
        methods[name] = method.strip()
    return methods


_FLAGS = (
    _Flag(
        name="frame-stack",
        setting="frame_stack",
        metavar="K",
        help="Stack K frames in each observation. [default: 4]",
        value_type=int,
    ),
    _Flag(
        name="frame-skip",
        setting="frame_skip",
        metavar="N",
        help="Join N ticks into one step. A tick is 1/20 of a second. [default: 1]",
        value_type=int,
    ),
    _Flag(
        name="aggregate",
        setting="actions.aggregate",
        metavar="FIELD=METHOD",
        help=(
            "Join an action's ticks into a step by first, last, mean or sum, or a button's by "
            "any or half. Repeatable."
        ),
        is_repeatable=True,
        parse=_parse_methods,
    ),
    _Flag(
        name="gamma",
        setting="gamma",
        metavar="G",
        help="The discount per step. [default: 0.99]",
        value_type=float,
    ),
    _Flag(
        name="size",
        setting="images.size",
        metavar="HxW",
        help="Resize frames to height x width.",
        parse=_parse_size,
    ),
    _Flag(
        name="gray",
        setting="images.gray",
        help="Store gray frames.",
        is_switch=True,
    ),
    _Flag(
        name="macro",
        setting="macros.define",
        metavar="NAME=A,B,C",
        help=(
            "Add an action that stands for the actions A, B and C in a row, given by name or id. "
            "Repeatable."
        ),
        is_repeatable=True,
        parse=_parse_macros,
    ),
    _Flag(
        name="discover-macros",
        setting="macros.discover",
        metavar="N",
        help="Make macros of N common runs of actions.",
        value_type=int,
    ),
    _Flag(
        name="macro-mode",
        setting="macros.mode",
        metavar="MODE",
        help=(
            "With augment, a macro's row is added to those of its steps. "
            "With segment, it replaces them. [default: augment]"
        ),
    ),
    _Flag(
        name="macro-bonus",
        setting="reward.macro_bonus",
        metavar="B",
        help="Give macros an extra reward, scaled by B.",
        value_type=float,
    ),
    _Flag(
        name="reward",
        setting="reward.steps",
        metavar="OP",
        help=(
            "Change each step's reward with scale:X, clip:X, sign or log. "
            "Repeatable, and applied in order."
        ),
        is_repeatable=True,
    ),
    _Flag(
        name="include",
        setting="episodes.include",
        metavar="GLOB",
        help="Keep only the episodes whose names match. Repeatable.",
        is_repeatable=True,
    ),
    _Flag(
        name="exclude",
        setting="episodes.exclude",
        metavar="GLOB",
        help="Leave out the episodes whose names match. Repeatable.",
        is_repeatable=True,
    ),
    _Flag(
        name="min-return",
        setting="episodes.min_return",
        metavar="R",
        help="Keep only the episodes with a return of R or more.",
        value_type=float,
    ),
    _Flag(
        name="top",
        setting="episodes.top",
        metavar="N",
        help="Keep only the N episodes with the highest returns.",
        value_type=int,
    ),
    _Flag(
        name="goal-return",
        setting="episodes.goal_return",
        metavar="R",
        help=(
            "The return at which the task is done. "
            "An episode that ends below it counts as truncated."
        ),
        value_type=float,
    ),
    _Flag(
        name="cut",
        setting="episodes.cut",
        metavar="WHERE",
        help=(
            "Where to end each episode: none, last_reward or goal. The last needs --goal-return. "
            "[default: none]"
        ),
    ),
    _Flag(
        name="cut-ticks",
        setting="episodes.cut_ticks",
        metavar="N",
        help="Keep only the first N ticks of each episode.",
        value_type=int,
    ),
)


def recipe_flags(command: Command) -> Command:
    """Decorate a command with all the flags."""
    for flag in reversed(_FLAGS):  # The help lists first what is added last.
        command = flag.add_to(command)
    return command


def flag_settings(values: dict[str, Any]) -> dict[str, Any]:
    """Turn the flags that were given into a table of recipe keys.

    `values` are the command's arguments from Click. A wrong value is reported under its flag.
    """
    # Imported here so that `--help` loads no NumPy.
    from demoprep.recipe.settings import check_alone

    settings: dict[str, Any] = {}
    for flag in _FLAGS:
        value = values[flag.name.replace("-", "_")]
        is_absent = value is None or value is False or value == ()  # A 0 counts as given.
        if is_absent:
            continue
        if flag.parse:
            value = flag.parse(value)
        elif flag.is_repeatable and not all(text.strip() for text in value):
            raise UsageError(f"--{flag.name} is empty; give it a value, or leave it out")
        check_alone(flag.setting, value, name=f"--{flag.name}")

        section, _, key = flag.setting.rpartition(".")
        table = settings.setdefault(section, {}) if section else settings
        table[key] = value
    return settings


def note_replaced_macros(
    written: dict[str, Any], of_sources: "list[Recipe]", resolved: "Recipe"
) -> None:
    """Warn if `--macro` has dropped a macro. It overrides like every flag, but seems to add.

    Args:
        written: The settings that `--recipe` gave.
        of_sources: The recipes of the source datasets. Their macros count if `written` has none.
        resolved: The recipe of the conversion, with the flags applied.
    """
    earlier_macros = written.get("macros", {}).get("define")
    if earlier_macros is None:
        earlier_macros = {}
        for recipe in of_sources:
            earlier_macros.update(recipe.macros.define)
    dropped = [name for name in earlier_macros if name not in resolved.macros.define]
    if dropped:
        log.warning(
            "warning: --macro replaces the recipe's macros; to keep %s, give each with --macro too",
            listing(dropped),
        )
