"""A user's macro reward function, which a recipe records by name and source hash."""

import dis
import functools
import inspect
import textwrap
from collections.abc import Callable
from typing import Any

import numpy as np

from demoprep.errors import UsageError
from demoprep.text import digest

MacroReward = Callable[[float, int], float]
"""f(R, L): the reward of a macro of L steps whose shaped rewards sum to R."""


def describe(function: MacroReward) -> dict[str, str]:
    """The name and hash. The hash covers its source, and the values and helpers that it names."""
    if not callable(function):
        raise UsageError(f"macro_reward must be a function f(reward, length), not {function!r}")
    inner = inspect.unwrap(function)
    named = inner.func if isinstance(inner, functools.partial) else inner
    name = getattr(named, "__name__", type(named).__name__)
    return {"name": name, "sha256": digest(_outline(inner, ()))}


def check_arguments(function: MacroReward) -> None:
    try:
        inspect.signature(function).bind(0.0, 2)
    except TypeError as error:
        name = describe(function)["name"]
        raise UsageError(
            f"{name} must take two arguments, the reward and the length: {error}"
        ) from None
    except ValueError:
        pass  # a built-in with no signature


def _outline(function: Any, callers: tuple[Any, ...]) -> Any:
    if isinstance(function, functools.partial):
        return [_outline(function.func, callers), _plain([function.args, function.keywords])]
    module, callers = getattr(function, "__module__", None), (*callers, function)
    outline: dict[str, Any] = {"": _source(function)}
    for name, value in _variables(function).items():
        if inspect.isfunction(value) and value.__module__ == module:
            outline[name] = None if value in callers else _outline(value, callers)
        elif not (isinstance(value, list | dict | set) and _keeps_notes(function)):
            outline[name] = _plain(value)
    return {name: part for name, part in outline.items() if part is not None}


def _keeps_notes(function: Any) -> bool:
    """A container that the function writes to is its log or cache, and not one of its settings."""
    code = getattr(function, "__code__", None)
    return code is not None and any(
        step.opname == "STORE_SUBSCR" or step.argval in ("append", "add", "setdefault")
        for step in dis.get_instructions(code)
    )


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
    return f"{code.co_code.hex()} {code.co_names} {_plain(code.co_consts)}"


def _variables(function: Any) -> dict[Any, Any]:
    owner = getattr(function, "__self__", function)
    variables = {} if inspect.ismodule(owner) else dict(getattr(owner, "__dict__", {}))
    if inspect.isfunction(function) or inspect.ismethod(function):
        closure = inspect.getclosurevars(function)
        parameters = inspect.signature(function).parameters
        defaults = {name: parameter.default for name, parameter in parameters.items()}
        variables |= {**closure.globals, **closure.nonlocals, **defaults}
    return variables


def _plain(value: Any) -> Any:
    """Numbers, text and containers of them as JSON values; None for anything else."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        value = list(value.items())
    if isinstance(value, set | frozenset):
        return sorted(str(_plain(item)) for item in value)
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return repr(value) if isinstance(value, int | float | str) else None
