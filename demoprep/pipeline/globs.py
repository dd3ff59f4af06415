"""Selecting recordings by name, with the globs of `episodes.include` and `episodes.exclude`."""

import fnmatch
from collections import defaultdict
from collections.abc import Collection, Iterable
from glob import escape

from demoprep.data.ties import last_part
from demoprep.sources.recording import Recording


def matching_names(recordings: dict[str, Recording], globs: Iterable[str]) -> set[str]:
    """Return the names that match a glob in full, by their last part, or as `TASK/LAST_PART`."""
    tasks = {name: recording.origin.task for name, recording in recordings.items()}
    return matching_by_task(tasks, globs)


class ExactGlobs:
    """Finds globs that match some names and none of the others. `tasks` has each name's task."""

    def __init__(self, tasks: dict[str, str]) -> None:
        self._tasks = tasks
        self._names_by_spelling: defaultdict[str, set[str]] = defaultdict(set)
        for name, task in tasks.items():
            for spelling in _spellings(name, task):
                self._names_by_spelling[spelling].add(name)

    def of(self, name: str) -> str:
        """Return a printable glob for this name alone. It is empty if there is none."""
        for spelling in _spellings(name, self._tasks[name]):
            glob = escape(spelling)
            if glob.isprintable():
                # Looking these up spares a pass over all the names.
                matches = self._names_by_spelling[spelling] | self._names_by_spelling[glob]
            else:
                glob = "".join(letter if letter.isprintable() else "?" for letter in glob)
                matches = matching_by_task(self._tasks, [glob])
            if matches == {name}:
                return glob
        return ""

    def of_many(self, names: Collection[str]) -> list[str]:
        """Return globs for those of the names that have one, with one glob for a whole task."""
        globs = []
        remaining = set(names)
        for task in sorted({self._tasks[name] for name in names}):
            glob = f"{escape(task)}/*"
            matches = matching_by_task(self._tasks, [glob])
            if matches <= remaining:
                globs.append(glob)
                remaining -= matches
        globs += [self.of(name) for name in sorted(remaining)]
        return [glob for glob in globs if glob]


def _spellings(name: str, task: str) -> tuple[str, ...]:
    return (name, last_part(name), f"{task}/{last_part(name)}")


def matching_by_task(tasks: dict[str, str], globs: Iterable[str]) -> set[str]:
    """Do as `matching_names` does, for names that are given with their tasks."""
    names = set()
    for glob in globs:
        for name, task in tasks.items():
            spellings = _spellings(name, task)
            # A name with brackets does not match itself as a glob, so equality counts too.
            if glob in spellings or fnmatch.filter(spellings, glob):
                names.add(name)
    return names
