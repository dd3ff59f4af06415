"""Macros: their ids and names, and the rows that they make of an episode's steps."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby

import numpy as np

from demoprep.arrays import Array
from demoprep.errors import UsageError, suggest

Macro = tuple[int, ...]
UNLABELLED = -1


def resolve_macros(
    defined: Mapping[str, Sequence[str | int]],
    discovered: Iterable[Sequence[str | int]],
    primitives: Sequence[str],
) -> dict[str, Macro]:
    """Each macro's primitive ids by its name, in the order of the macros' own ids."""
    ids = {name: number for number, name in enumerate(primitives)}
    macros: dict[str, Macro] = {}
    for given, steps in [*defined.items(), *(("", steps) for steps in discovered)]:
        macro = tuple(_primitive(given, step, ids) for step in steps)
        name = given or _spell(macro, primitives)
        if name in ids or name in macros:
            raise UsageError(f"the macro {name!r} has the name of another action; rename it")
        if twins := [other for other in macros if macros[other] == macro]:
            raise UsageError(f"the macros {twins[0]!r} and {name!r} are the same; remove one")
        macros[name] = macro
    return macros


def _primitive(macro: str, step: str | int, ids: Mapping[str, int]) -> int:
    if step in ids:
        return ids[str(step)]
    if str(step).isdecimal() and int(step) < len(ids):
        return int(step)
    hint = f"ids run from 0 to {len(ids) - 1}" if str(step).isdecimal() else suggest(step, ids)
    raise UsageError(f"the macro {macro!r} uses {step!r}, which is no primitive action; {hint}")


def _spell(macro: Macro, primitives: Sequence[str]) -> str:
    """`forward*3>attack`."""
    runs = ((primitives[step], len(list(run))) for step, run in groupby(macro))
    return ">".join(name if count == 1 else f"{name}*{count}" for name, count in runs)


def occurrences(actions: Array, macro: Macro) -> Array:
    """Every step at which the macro starts, overlaps included."""
    starts = np.flatnonzero(actions[: max(len(actions) - len(macro) + 1, 0)] == macro[0])
    for offset in range(1, len(macro)):
        if not len(starts):
            break
        starts = starts[actions[starts + offset] == macro[offset]]
    return starts


class MacroRule:
    """Finds the rows in a run of steps. Macro ids count up from `first_id`."""

    def __init__(self, macros: Sequence[Macro], first_id: int, mode: str) -> None:
        self.macros, self.first_id, self.mode = list(macros), first_id, mode
        self.lengths = sorted({1, *map(len, macros)})
        self._beginnings = {macro[:end] for macro in macros for end in range(1, len(macro))}

    def rows(self, actions: Array) -> tuple[Array, Array, Array]:
        """The step, duration and action of each row, in stored order."""
        starts = [np.flatnonzero(actions != UNLABELLED)]
        if not self.macros:
            return starts[0], np.ones(len(starts[0]), np.int64), actions[starts[0]]
        starts += [occurrences(actions, macro) for macro in self.macros]
        kinds = np.repeat(np.arange(len(starts)), [len(found) for found in starts])
        step = np.concatenate(starts)
        duration = np.array([1, *map(len, self.macros)])[kinds]
        action = np.where(kinds == 0, actions[step], self.first_id + kinds - 1)
        if self.mode == "augment":
            chosen = np.lexsort((duration, step + duration))
        else:
            chosen = _longest_from_the_left(step, duration)
        return step[chosen], duration[chosen], action[chosen]

    def undecided(self, actions: Array) -> list[int]:
        """The steps from which a macro may yet be completed, if the episode goes on."""
        first = max(len(actions) - self.lengths[-1] + 1, 0)
        tail = tuple(actions[first:].tolist())
        return [first + start for start in range(len(tail)) if tail[start:] in self._beginnings]


def _longest_from_the_left(step: Array, duration: Array) -> Array:
    order = np.lexsort((-duration, step))
    longest = order[np.diff(step[order], prepend=-1) > 0]
    following = np.searchsorted(step[longest], (step + duration)[longest]).tolist()
    chosen, position = [], 0
    while position < len(following):
        chosen.append(position)
        position = following[position]
    return longest[np.array(chosen, np.intp)]
