"""A user's macro reward function, which a recipe records by name and source hash."""

import functools
import inspect
import textwrap
from collections.abc import Callable
from typing import Any

from demoprep.errors import UsageError
from demoprep.text import digest

MacroReward = Callable[[float, int], float]
"""f(R, L): the reward of a macro of L steps whose shaped rewards sum to R."""


def describe(function: MacroReward) -> dict[str, str]:
    """The name and hash. The hash covers the source and the plain constants that it reads."""
    if not callable(function):
        raise UsageError(f"macro_reward must be a function f(reward, length), not {function!r}")
    inner = inspect.unwrap(function)
    if isinstance(inner, functools.partial):
        whole = describe(inner.func)
        bound = [_constants(dict(enumerate(inner.args))), _constants(inner.keywords)]
        return whole | {"sha256": digest([whole["sha256"], bound])}
    name = getattr(inner, "__name__", type(inner).__name__)
    return {"name": name, "sha256": digest([_source(inner), _constants(_variables(inner))])}


def _source(function: Any) -> str:
    code = getattr(function, "__code__", None)
    # A lambda's source is its whole line, which differs wherever it is written again.
    if code is None or code.co_name != "<lambda>":
        try:
            source = inspect.getsource(function if code else type(function))
            return textwrap.dedent(source).strip()
        except (OSError, TypeError):
            pass
    if code is None:
        return str(getattr(function, "__qualname__", type(function).__qualname__))
    return f"{code.co_code.hex()} {code.co_names} {_constants(dict(enumerate(code.co_consts)))}"


def _variables(function: Any) -> dict[Any, Any]:
    owner = getattr(function, "__self__", function)
    variables = {} if inspect.ismodule(owner) else dict(getattr(owner, "__dict__", {}))
    if inspect.isfunction(function) or inspect.ismethod(function):
        closure = inspect.getclosurevars(function)
        parameters = inspect.signature(function).parameters
        defaults = {name: parameter.default for name, parameter in parameters.items()}
        variables |= {**closure.globals, **closure.nonlocals, **defaults}
    return variables


def _constants(values: dict[Any, Any]) -> list[str]:
    return sorted(f"{key}={value!r}" for key, value in values.items() if _is_constant(value))


def _is_constant(value: object) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_constant, value))
    return isinstance(value, int | float | str)
