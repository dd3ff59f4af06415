"""Finds what a program names under a data root, in any letter case."""

import os
from collections.abc import Iterable
from pathlib import Path

from demoprep.errors import UsageError, listing

_MAX_TASKS_LISTED = 12


class NoSuchTaskError(FileNotFoundError, KeyError):
    """Programs catch MineRL's errors: the first for a published task, the second for any other."""


def find_task(root: str | os.PathLike[str], task: str | None) -> Path:
    """Return the folder or the archive in `root` that holds a task's recordings."""
    if not os.path.isdir(root):
        raise FileNotFoundError(f"the data root {root} does not exist; check the path")
    names = sorted(os.listdir(root))
    if task:
        for candidate in (task, f"{task}.tar", f"{task}.zip"):
            path = Path(root, match_ignoring_case(candidate, names))
            if path.exists():
                return path

    present_tasks = [name for name in names if name.lower().startswith("minerl")]
    present = listing(present_tasks, _MAX_TASKS_LISTED) or "none"
    raise NoSuchTaskError(f"{root} has no environment {task}; it has {present}")


def match_ignoring_case(wanted: str, names: Iterable[str]) -> str:
    """Return the one of `names` that is `wanted` in any letter case, or else `wanted` as it is."""
    matches = [name for name in names if name.casefold() == wanted.casefold()]
    if not matches or wanted in matches:
        return wanted
    if len(matches) > 1:
        raise UsageError(
            f"{listing(matches)} differ only in letter case, so {wanted} is ambiguous; "
            "spell it as one of them"
        )
    return matches[0]
