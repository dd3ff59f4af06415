"""Globs for the commands that a report suggests, which match just the episodes that they mean."""

from collections import defaultdict
from collections.abc import Collection
from glob import escape

from demoprep.pipeline.wanted.filters import matching_by_task, spellings_of


class ExactGlobs:
    """Finds globs that match some names and none of the others. `tasks` has each name's task."""

    def __init__(self, tasks: dict[str, str]) -> None:
        self._tasks = tasks
        self._names_by_spelling: defaultdict[str, set[str]] = defaultdict(set)
        for name, task in tasks.items():
            for spelling in spellings_of(name, task):
                self._names_by_spelling[spelling].add(name)

    def of(self, name: str) -> str:
        """Return a printable glob for this name alone. It is empty if there is none."""
        for spelling in spellings_of(name, self._tasks[name]):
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
