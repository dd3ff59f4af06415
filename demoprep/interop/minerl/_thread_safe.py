"""Makes generators that several threads can draw from.

A plain generator raises an error if a second thread asks for an item while it is making one.
"""

import functools
import threading
from collections.abc import Callable, Generator
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


class _LockedGenerator(Generator[T, None, None]):
    """A generator at which threads take turns, so that each item goes to exactly one of them.

    The base class builds `__next__` on `send`, and `close` on `throw`.
    """

    def __init__(self, generator: Generator[T, None, None]) -> None:
        self._generator = generator
        self._lock = threading.Lock()

    def send(self, value: None) -> T:
        with self._lock:
            return self._generator.send(value)

    def throw(self, *exception: Any) -> T:
        with self._lock:
            return self._generator.throw(*exception)


def thread_safe(
    function: Callable[P, Generator[T, None, None]],
) -> Callable[P, Generator[T, None, None]]:
    """Lock the generators that `function` makes. Their code still first runs at the first item."""

    @functools.wraps(function)
    def locked(*args: P.args, **kwargs: P.kwargs) -> Generator[T, None, None]:
        return _LockedGenerator(function(*args, **kwargs))

    return locked
