"""The five sections of a recipe, with each key's default and check.

A section is a frozen dataclass with a field for each key. `_setting` ties a check to the field, and
`__post_init__` checks what concerns several keys. docs/recipe.md says what the keys mean.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, is_dataclass
from functools import partial
from typing import Any, TypeVar

from demoprep.base import checks, limits
from demoprep.errors import UsageError, suggest
from demoprep.recipe.action_table import flatten
from demoprep.recipe.rules import Rule, parse_rules

Check = Callable[[str, Any], Any]
"""It takes the name for errors and a user's value, and returns the value in its normal form."""
Section = TypeVar("Section")

_ACTION_KINDS = ("auto", "rules", "kmeans", "vpt", "ids", "raw")
_AGGREGATES = ("half", "any", "first", "last", "mean", "sum")
_STEPS_WITHOUT_NUMBER = ("sign", "log")
_LARGEST_STEP_NUMBER = 1e30
"""The bound on the number in a reward step. Rewards are float32, which ends at 3.4e38."""
_KINDS_THAT_TAKE = {
    "count": ("auto", "kmeans", "ids"),
    "camera_threshold": ("auto",),
    "seed": ("auto", "kmeans"),
    "names": ("ids",),
    "drop_null": ("vpt",),
    "rules": ("rules",),
}
"""For each optional key of `[actions]`, the kinds that use it. An error suggests the first."""


# Between tables and sections


def parse_section(section_class: type[Section], name: str, value: object) -> Section:
    """Check a section's table. None gives a key its default, as "none" does an optional key."""
    if isinstance(value, section_class):
        value = to_plain(value)
    key_checks = checks_of_section(section_class)
    section_fields = fields(section_class)  # type: ignore[arg-type]
    optional_keys = [key.name for key in section_fields if key.default is None]

    checked = {}
    for key, item in checks.table(f"[{name}]", value, key_checks).items():
        is_unset = item is None or (key in optional_keys and is_none(item))
        if not is_unset:
            checked[key] = key_checks[key](f"{name}.{key}", item)
    return section_class(**checked)


def checks_of_section(section_class: type) -> dict[str, Check]:
    """Return the keys of a section, each with its check."""
    return {key.name: key.metadata["check"] for key in fields(section_class)}


def is_none(value: object) -> bool:
    """Say whether this is the word that unsets a key in TOML, which has no None."""
    return isinstance(value, str) and value == "none"


def to_plain(value: Any) -> Any:
    """Turn dataclasses and tuples into the tables and lists of TOML and JSON, dropping Nones."""
    if is_dataclass(value):
        value = {key.name: getattr(value, key.name) for key in fields(value)}
    if isinstance(value, dict):
        return {key: to_plain(item) for key, item in value.items() if item is not None}
    if isinstance(value, list | tuple):
        return [to_plain(item) for item in value]
    return value


def _setting(default: Any, check: Callable[..., Any], **check_arguments: Any) -> Any:
    """Declare a key of a section. The default `{}` gives each section a dict of its own."""
    metadata = {"check": partial(check, **check_arguments)}
    if isinstance(default, dict):
        return field(default_factory=dict, metadata=metadata)
    return field(default=default, metadata=metadata)


# [episodes]


@dataclass(frozen=True)
class Episodes:
    """Which trajectories become episodes, and where each of them ends."""

    include: tuple[str, ...] = _setting(("*",), checks.words)
    exclude: tuple[str, ...] = _setting((), checks.words)
    success: bool | None = _setting(None, checks.flag)
    min_return: float | None = _setting(None, checks.number)
    max_ticks: int | None = _setting(None, checks.integer)
    top: int | None = _setting(None, checks.integer)
    goal_return: float | None = _setting(None, checks.number)
    cut: str = _setting("none", checks.choice, among=("none", "last_reward", "goal"))
    cut_ticks: int | None = _setting(None, checks.integer)

    def __post_init__(self) -> None:
        if self.cut == "goal" and self.goal_return is None:
            raise UsageError(
                'episodes.cut = "goal" needs a goal; set episodes.goal_return, or --goal-return'
            )


# [images]


def _check_size(name: str, value: object) -> tuple[int, int]:
    if not isinstance(value, list | tuple) or len(value) != 2:
        raise UsageError(f"{name} must be [height, width], not {value!r}")
    height = checks.integer(name, value[0], low=1, high=limits.FRAME_SIDE)
    width = checks.integer(name, value[1], low=1, high=limits.FRAME_SIDE)
    return height, width


@dataclass(frozen=True)
class Images:
    """How a frame is shaped before it is stored. `size` is (height, width) in pixels."""

    size: tuple[int, int] | None = _setting(None, _check_size)
    gray: bool = _setting(False, checks.flag)


# [actions]


def _check_aggregate(name: str, value: object) -> dict[str, str]:
    table = flatten(name, value)
    return {key: checks.choice(f"{name}.{key}", how, _AGGREGATES) for key, how in table.items()}


@dataclass(frozen=True)
class Actions:
    """How the ticks of a step become one action, and how that action gets its id."""

    kind: str = _setting("auto", checks.choice, among=_ACTION_KINDS)
    count: int | None = _setting(None, checks.integer, high=limits.ACTIONS)
    camera_threshold: float | None = _setting(None, checks.number, low=0)
    seed: int | None = _setting(None, checks.integer, low=0)
    names: tuple[str, ...] | None = _setting(None, checks.words)
    drop_null: bool | None = _setting(None, checks.flag)
    aggregate: dict[str, str] = _setting({}, _check_aggregate)  # noqa: RUF009
    rules: tuple[Rule, ...] | None = _setting(None, parse_rules)

    def __post_init__(self) -> None:
        for key, kinds in _KINDS_THAT_TAKE.items():
            if getattr(self, key) is not None and self.kind not in kinds:
                raise UsageError(
                    f'actions.{key} does nothing with kind = "{self.kind}"; '
                    f'remove it, or set kind = "{kinds[0]}"'
                )
        if self.kind == "rules" and not self.rules:
            raise UsageError('actions.kind = "rules" needs rules; add [[actions.rules]] tables')
        if self.names is None:
            return
        if not self.names or len(set(self.names)) < len(self.names):
            raise UsageError("actions.names must give each id a name of its own")
        if self.count is not None and self.count != len(self.names):
            raise UsageError("actions.count differs from the number of actions.names; remove it")


# [macros]


def macro_steps(name: str, value: object) -> tuple[Any, ...]:
    """Check the steps of one macro. Each is a primitive's name or its id."""
    steps = checks.items(name, value)
    if not 2 <= len(steps) <= limits.MACRO_LENGTH:
        raise UsageError(f"{name} must have 2 to {limits.MACRO_LENGTH} steps, not {len(steps):,}")
    return tuple(
        step if isinstance(step, str) else checks.integer(f"a step of {name}", step, low=0)
        for step in steps
    )


def _check_defined_macros(name: str, value: object) -> dict[str, tuple[str | int, ...]]:
    table = checks.table(name, value)
    if len(table) > limits.MACROS:
        raise UsageError(f"{name} has {len(table):,} macros, and the limit is {limits.MACROS}")
    return {key: macro_steps(f"{name}: the macro {key!r}", steps) for key, steps in table.items()}


@dataclass(frozen=True)
class Macros:
    """Which runs of primitives get an id of their own. The order of `define` gives the ids."""

    mode: str = _setting("augment", checks.choice, among=("augment", "segment"))
    discover: int = _setting(0, checks.integer, low=0, high=limits.MACROS)
    max_length: int = _setting(8, checks.integer, low=2, high=limits.MACRO_LENGTH)
    define: dict[str, tuple[str | int, ...]] = _setting({}, _check_defined_macros)  # noqa: RUF009

    def __post_init__(self) -> None:
        if self.discover + len(self.define) > limits.MACROS:
            raise UsageError(
                f"the limit is {limits.MACROS} macros, defined and discovered together"
            )


# [reward]


def reward_step(text: str) -> tuple[str, float]:
    """Return the operation and the number in `scale:0.1` or `clip:1`. `sign` and `log` have 0."""
    operation, colon, number_text = text.partition(":")
    operation = operation.strip()
    if operation in _STEPS_WITHOUT_NUMBER and not colon:
        return operation, 0.0
    if operation not in ("scale", "clip"):
        examples = ["scale:0.1", "clip:1", "sign", "log"]
        raise UsageError(f"unknown reward step {text!r}; {suggest(text, examples)}")
    try:
        number = float(number_text.strip())
    except ValueError:
        raise UsageError(
            f"the reward step {text!r} needs a number, as in {operation}:0.5"
        ) from None
    name = f"the number in the reward step {text!r}"
    lowest = 0 if operation == "clip" else -_LARGEST_STEP_NUMBER
    return operation, checks.number(name, number, low=lowest, high=_LARGEST_STEP_NUMBER)


def _normalized_reward_step(text: str) -> str:
    """Spell a step in one way, so that `clip: 1.0` and `clip:1` give the same fingerprint."""
    operation, number = reward_step(text)
    if operation in _STEPS_WITHOUT_NUMBER:
        return operation
    return f"{operation}:{number!r}".removesuffix(".0")


def _check_reward_steps(name: str, value: object) -> tuple[str, ...]:
    texts = checks.words(name, value)
    try:
        return tuple(_normalized_reward_step(text) for text in texts)
    except UsageError as error:
        raise UsageError(f"{name}: {error}") from None


def _check_function_record(name: str, value: object) -> dict[str, str]:
    table = checks.table(name, value, ("name", "sha256", "values"))
    keys = ["name", "sha256"]
    if "values" in table:  # The first release recorded none.
        keys.append("values")
    return {key: checks.word(f"{name}.{key}", table.get(key)) for key in keys}


@dataclass(frozen=True)
class Reward:
    """How a step's reward is shaped, and how a macro's reward follows from those of its steps."""

    steps: tuple[str, ...] = _setting((), _check_reward_steps)
    macro_sum: str = _setting("plain", checks.choice, among=("plain", "discounted"))
    macro_bonus: float = _setting(0.0, checks.number)
    macro_function: dict[str, str] | None = _setting(None, _check_function_record)  # noqa: RUF009
    """The name and the hashes of the user's function. A recipe never holds the function itself."""

    def __post_init__(self) -> None:
        if self.macro_function and self.macro_bonus:
            raise UsageError(
                "a macro reward function takes the place of macro_bonus; give only one of them"
            )
