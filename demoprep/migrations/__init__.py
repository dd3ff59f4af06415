"""Lets the pickles of earlier releases load. No other package knows what those held.

A pickle names each class by its module, and holds the attributes that the class had then. `table`
says what has become of both. It is applied to a module when that is imported, so that a program
which loads no old pickle imports nothing for them.
"""

import sys
from collections.abc import Sequence
from functools import partial
from importlib.machinery import ModuleSpec, PathFinder
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

from demoprep.migrations.table import OLD_NAMES, OLD_STATES


def install() -> None:
    """Apply the table to the modules that are imported from now on."""
    sys.meta_path.insert(0, _Finder())


class _Finder:
    """Finds the modules that the table names, also those that are gone."""

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if fullname not in OLD_NAMES and fullname not in OLD_STATES:
            return None
        spec = PathFinder.find_spec(fullname, path) or ModuleSpec(fullname, loader=None)
        spec.loader = _Loader(spec.loader)  # type: ignore[assignment]
        return spec


class _Loader:
    """Runs a module, if it still exists, and then gives it its entries of the table."""

    def __init__(self, source: Any) -> None:
        self._source = source

    def create_module(self, spec: ModuleSpec) -> None:
        """Leave that to Python."""

    def exec_module(self, module: ModuleType) -> None:
        if self._source:
            self._source.exec_module(module)
            module.__loader__ = self._source  # Tracebacks and debuggers ask it for the code.
        vars(module)["__getattr__"] = partial(_todays, module.__name__)
        for name, restore in OLD_STATES.get(module.__name__, {}).items():
            getattr(module, name).__setstate__ = _restorer(restore)


def _todays(module: str, name: str) -> Any:
    if name not in OLD_NAMES.get(module, {}):
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    return resolve_name(OLD_NAMES[module][name])


def _restorer(restore: str) -> Any:
    return lambda instance, state: resolve_name(restore)(instance, state)
