"""The flags of `demoprep convert`, in the order and under the headings of its help."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import click

from demoprep.errors import UsageError
from demoprep.store.codecs import CODEC_NAMES, DEFAULT_QUALITY

_NONE = "none"
_SIZE = re.compile(r"(?P<height>\d{1,9})(?:[x,](?P<width>\d{1,9}))?")


@dataclass(frozen=True)
class Flag:
    """One flag.

    Attributes:
        usage: As the help shows it, such as `--top N`. One without a value is a switch.
        help: What it does.
        setting: The key of a recipe that it overrides, such as `gamma` or `macros.mode`, if any.
        kind: What Click turns the text into.
        repeats: Whether it may be given several times.
        parse: Turns Click's value into the setting's, where the two are written differently.
    """

    usage: str
    help: str
    setting: str = ""
    kind: Any = str
    repeats: bool = False
    parse: Callable[[Any], Any] | None = None

    @property
    def name(self) -> str:
        return next(word for word in self.usage.split() if word.startswith("--"))

    @property
    def can_be_unset(self) -> bool:
        """Whether it takes `none`, for a filter, a cut or the cameras of a dataset or a recipe."""
        return self.setting.startswith("episodes.") or self.setting == "images.cameras"

    def option(self) -> click.Option:
        *names, value = self.usage.split()
        if value.startswith("--"):
            return click.Option([*names, value], help=self.help, is_flag=True)
        return click.Option(
            names,
            metavar=value,
            help=f"{self.help} Repeatable." if self.repeats else self.help,
            type=self._value_or_none if self.can_be_unset else self.kind,
            multiple=self.repeats,
        )

    def _value_or_none(self, text: str) -> Any:
        return _NONE if text == _NONE else click.types.convert_type(self.kind)(text)

    def setting_from(self, value: Any) -> Any:
        """Return the setting for a value from Click. A wrong one is reported under the flag."""
        from demoprep.recipe.settings import check_alone  # `--help` loads no NumPy.

        if self.can_be_unset and value in (_NONE, (_NONE,)):
            return None
        if self.parse:
            value = self.parse(value)
        elif self.repeats and not all(text.strip() for text in value):
            raise UsageError(f"{self.name} is empty; give it a value, or leave it out")
        check_alone(self.setting, value, name=self.name)
        return value


def _parse_size(text: str) -> list[int]:
    """Read `84x64` or `84,64` as height and width. One number gives a square."""
    match = _SIZE.fullmatch(text.strip().lower())
    if not match:
        raise UsageError(f"--size cannot be {text!r}; write height and width like 84x84")
    return [int(match["height"]), int(match["width"] or match["height"])]


def _parse_macros(texts: tuple[str, ...]) -> dict[str, list[str]]:
    macros = _pairs(texts, flag="--macro", example="chop=attack,attack,attack")
    return {name: [step.strip() for step in steps.split(",")] for name, steps in macros.items()}


def _parse_methods(texts: tuple[str, ...]) -> dict[str, str]:
    return _pairs(texts, flag="--aggregate", example="target=last")


def _pairs(texts: tuple[str, ...], *, flag: str, example: str) -> dict[str, str]:
    """Read each text as `NAME=VALUE`."""
    pairs = {}
    for text in texts:
        name, equals, value = map(str.strip, text.partition("="))
        if not (name and equals):
            raise UsageError(f"{flag} cannot be {text!r}; write it like {example}")
        if name in pairs:
            raise UsageError(f"{flag} {name} is given twice; give it once")
        pairs[name] = value
    return pairs


FLAGS_BY_HEADING = {
    "Settings": [
        Flag(
            "--recipe FILE|PRESET",
            "Start from the settings of a TOML file, a preset or a dataset. "
            "Other flags override them.",
        ),
        Flag(
            "--keep-ids",
            "Fail rather than change an action id. With --overwrite, keep the ids that OUT has.",
        ),
        Flag("--refit", "Fit the action ids anew. A dataset's are kept otherwise."),
        Flag("--resplit", "Draw the episodes' sides of a split anew."),
    ],
    "Episodes": [
        Flag(
            "--include GLOB",
            "Keep only the episodes whose names match.",
            setting="episodes.include",
            repeats=True,
        ),
        Flag(
            "--exclude GLOB",
            "Leave out the episodes whose names match.",
            setting="episodes.exclude",
            repeats=True,
        ),
        Flag(
            "--min-return R",
            "Keep only the episodes with a return of R or more.",
            setting="episodes.min_return",
            kind=float,
        ),
        Flag(
            "--top N",
            "Keep only the N episodes with the highest returns.",
            setting="episodes.top",
            kind=int,
        ),
        Flag(
            "--goal-return R",
            "The return at which the task is done. An episode that ends below it counts as "
            "truncated.",
            setting="episodes.goal_return",
            kind=float,
        ),
        Flag(
            "--cut WHERE",
            "Where to end each episode: none, last_reward or goal. The last needs --goal-return. "
            "[default: none]",
            setting="episodes.cut",
        ),
        Flag(
            "--cut-ticks N",
            "Keep only the first N ticks of each episode.",
            setting="episodes.cut_ticks",
            kind=int,
        ),
        Flag(
            "--trim-idle",
            "Cut the steps at the start and the end of each episode in which nothing is done.",
            setting="episodes.trim_idle",
        ),
    ],
    "Frames": [
        Flag(
            "--frame-skip N",
            "Join N ticks, or recorded actions, into one step. [default: 1]",
            setting="frame_skip",
            kind=int,
        ),
        Flag(
            "--aggregate FIELD=METHOD",
            "Join an action's ticks into a step by first, last, mean or sum, or a button's by "
            "any or half.",
            setting="actions.aggregate",
            repeats=True,
            parse=_parse_methods,
        ),
        Flag(
            "--frame-stack K",
            "Stack K frames in each observation. [default: 4, or 1 for robot data]",
            setting="frame_stack",
            kind=int,
        ),
        Flag(
            "--camera GLOB",
            "Keep only the cameras whose names match.",
            setting="images.cameras",
            repeats=True,
        ),
        Flag(
            "--size HxW",
            "Resize frames to height x width.",
            setting="images.size",
            parse=_parse_size,
        ),
        Flag("--gray", "Store gray frames.", setting="images.gray"),
    ],
    "Rewards and macros": [
        Flag(
            "--reward OP",
            "Change each step's reward with scale:X, clip:X, sign or log, in the order given.",
            setting="reward.steps",
            repeats=True,
        ),
        Flag("--gamma G", "The discount per step. [default: 0.99]", setting="gamma", kind=float),
        Flag(
            "--macro NAME=A,B,C",
            "Add an action that stands for the actions A, B and C in a row, given by name or id.",
            setting="macros.define",
            repeats=True,
            parse=_parse_macros,
        ),
        Flag(
            "--discover-macros N",
            "Make macros of N common runs of actions.",
            setting="macros.discover",
            kind=int,
        ),
        Flag(
            "--macro-mode MODE",
            "With augment, a macro's row is added to those of its steps. "
            "With segment, it replaces them. [default: augment]",
            setting="macros.mode",
        ),
        Flag(
            "--macro-bonus B",
            "Give macros an extra reward, scaled by B.",
            setting="reward.macro_bonus",
            kind=float,
        ),
        Flag(
            "--macro-reward FILE.py:NAME",
            "Reward a macro with your own function of its summed reward and its length.",
        ),
    ],
    "Output": [
        Flag(
            f"--compression [{'|'.join(CODEC_NAMES)}]",
            "How frames are stored. h264 is the smallest, and lossy. "
            "[default: a source dataset's, or none]",
            kind=click.Choice(CODEC_NAMES),
        ),
        Flag(
            "--quality CRF",
            "The quality of h264, from 0 (best) to 51. "
            f"[default: a source dataset's, or {DEFAULT_QUALITY}]",
            kind=int,
        ),
        Flag(
            "--shard-size SIZE",
            "The size of each file, such as 256MB. "
            "[default: 1/64 of the dataset, up to 512MB in all and 16MB without the frames]",
        ),
        Flag("--append", "Add the recordings that OUT does not have yet."),
        Flag("--overwrite", "Replace the dataset in OUT."),
    ],
    "Running": [
        Flag("--dry-run", "Write nothing. Show what the dataset would hold, and its size."),
        Flag("--strict", "Fail if a recording is skipped, shortened or accepted unchecked."),
        Flag(
            "--accept-unchecked",
            "Take a recording even if pairing its frames with its actions is a guess.",
        ),
        Flag("--jobs N", "Write N shards at once. [default: one per core]", kind=int),
        Flag("--scheduler ADDRESS", "Run on the Dask cluster of this scheduler."),
        Flag("-q --quiet", "Print only warnings and errors."),
    ],
}
FLAGS = [flag for flags in FLAGS_BY_HEADING.values() for flag in flags]


def split_flags(values: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Split Click's values into a table of the recipe's keys that were given, and the others."""
    settings: dict[str, Any] = {}
    others = {}
    for flag in FLAGS:
        argument = flag.name.removeprefix("--").replace("-", "_")
        value = values[argument]
        is_absent = value is None or value is False or value == ()  # A 0 counts as given.
        if not flag.setting:
            others[argument] = value
        elif not is_absent:
            section, _, key = flag.setting.rpartition(".")
            table = settings.setdefault(section, {}) if section else settings
            table[key] = flag.setting_from(value)
    return settings, others
