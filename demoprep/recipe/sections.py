"""The five sections of a recipe, with each key's default and check.

docs/recipe.md says what the keys mean.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from demoprep.base import checks, limits
from demoprep.errors import UsageError, listing, suggest
from demoprep.recipe.keys import setting
from demoprep.recipe.rules import Rule, flatten, parse_rules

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


# [episodes]


@dataclass(frozen=True)
class Episodes:
    """Which trajectories become episodes, and where each of them starts and ends."""

    include: tuple[str, ...] = setting(("*",), checks.words)
    exclude: tuple[str, ...] = setting((), checks.words)
    success: bool | None = setting(None, checks.flag)
    min_return: float | None = setting(None, checks.number)
    max_ticks: int | None = setting(None, checks.integer)
    top: int | None = setting(None, checks.integer)
    goal_return: float | None = setting(None, checks.number)
    cut: str = setting("none", checks.choice, among=("none", "last_reward", "goal"))
    cut_ticks: int | None = setting(None, checks.integer)
    trim_idle: bool = setting(False, checks.flag)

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


def _check_cameras(name: str, value: object) -> tuple[str, ...]:
    """The order of the globs says nothing, so it must not change the fingerprint."""
    return tuple(sorted(set(checks.words(name, value))))


def _matches(camera: str, glob: str) -> bool:
    # A name with brackets does not match itself as a glob, so equality counts too.
    return camera == glob or fnmatchcase(camera, glob)


@dataclass(frozen=True)
class Images:
    """Which cameras are stored, and how a frame is shaped. `size` is (height, width) in pixels."""

    size: tuple[int, int] | None = setting(None, _check_size)
    gray: bool = setting(False, checks.flag)
    cameras: tuple[str, ...] | None = setting(None, _check_cameras)

    def keeps(self, camera: str) -> bool:
        return self.cameras is None or any(_matches(camera, glob) for glob in self.cameras)


def check_cameras_match(globs: Iterable[str], cameras: Collection[str]) -> None:
    """Refuse a glob of `images.cameras` that matches none of these, because it is misspelt."""
    for glob in globs:
        if not any(_matches(camera, glob) for camera in cameras):
            fix = "there are no frames, so remove it"
            if cameras:
                fix = f"choose from {listing(sorted(cameras), len(cameras))}"
            raise UsageError(f"the glob {glob!r} of --camera matches no camera; {fix}")


# [actions]


def _check_aggregate(name: str, value: object) -> dict[str, str]:
    table = flatten(name, value)
    return {key: checks.choice(f"{name}.{key}", how, _AGGREGATES) for key, how in table.items()}


@dataclass(frozen=True)
class Actions:
    """How the ticks of a step become one action, and how that action gets its id."""

    kind: str = setting("auto", checks.choice, among=_ACTION_KINDS)
    count: int | None = setting(None, checks.integer, high=limits.ACTIONS)
    camera_threshold: float | None = setting(None, checks.number, low=0)
    seed: int | None = setting(None, checks.integer, low=0)
    names: tuple[str, ...] | None = setting(None, checks.words)
    drop_null: bool | None = setting(None, checks.flag)
    aggregate: dict[str, str] = setting({}, _check_aggregate)  # noqa: RUF009
    rules: tuple[Rule, ...] | None = setting(None, parse_rules)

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

    mode: str = setting("augment", checks.choice, among=("augment", "segment"))
    discover: int = setting(0, checks.integer, low=0, high=limits.MACROS)
    max_length: int = setting(8, checks.integer, low=2, high=limits.MACRO_LENGTH)
    define: dict[str, tuple[str | int, ...]] = setting({}, _check_defined_macros)  # noqa: RUF009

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
    # Format 1 recorded only a hash of the code, and format 2 both hashes.
    hashes = [key for key in ("sha256", "values") if key in table] or ["values"]
    keys = ["name", *hashes]
    return {key: checks.word(f"{name}.{key}", table.get(key)) for key in keys}


@dataclass(frozen=True)
class Reward:
    """How a step's reward is shaped, and how a macro's reward follows from those of its steps."""

    steps: tuple[str, ...] = setting((), _check_reward_steps)
    macro_sum: str = setting("plain", checks.choice, among=("plain", "discounted"))
    macro_bonus: float = setting(0.0, checks.number)
    macro_function: dict[str, str] | None = setting(None, _check_function_record)  # noqa: RUF009
    """The record of the user's function. A recipe never holds the function itself."""

    def __post_init__(self) -> None:
        if self.macro_function and self.macro_bonus:
            raise UsageError(
                "a macro reward function takes the place of macro_bonus; give only one of them"
            )
