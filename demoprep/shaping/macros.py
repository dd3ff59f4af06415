"""Macros: their ids and names, and the rows that they make of an episode's steps.

A macro is a run of two or more primitive actions that has an id of its own. Take the macros
A = (1, 2) and B = (1, 2, 2), and an episode whose step 3 is unlabelled:

    step       0  1  2  3  4  5
    action     1  2  2  .  1  2

    "augment"  1                    Every labelled step is a row, and so is every
                  2                 occurrence of a macro. The rows are in the order of
               A--A                 their last steps, and then shortest first.
                     2
               B--B--B
                           1
                              2
                           A--A

    "segment"  B--B--B     A--A     Rows do not overlap. From the left, each is the
                                    longest macro that starts there, or else the step.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

import numpy as np

from demoprep.base.arrays import Array
from demoprep.errors import UsageError, suggest

Macro = tuple[int, ...]
"""The primitive action ids of a macro's steps."""

UNLABELLED = -1
"""The action of a step that has no id. Such a step is in no row."""
_PAST_THE_END = np.array([UNLABELLED], np.int8)


class RowSpans(NamedTuple):
    """The first step, the number of steps and the action id of N rows. Each is (N,) integers."""

    step: Array
    duration: Array
    action: Array


def resolve_macros(
    defined: Mapping[str, Sequence[str | int]],
    discovered: Iterable[Sequence[str | int]],
    primitives: Sequence[str],
) -> dict[str, Macro]:
    """Return each macro's primitive ids by its name, in the order of the macros' own ids.

    Args:
        defined: The user's macros by name. A step is a primitive's name or its id.
        discovered: More macros, which come after those and are named after their steps.
        primitives: The names of the primitive actions, in the order of their ids.
    """
    id_of = {name: number for number, name in enumerate(primitives)}
    unnamed = [("", steps) for steps in discovered]

    macros: dict[str, Macro] = {}
    name_of: dict[Macro, str] = {}
    for given_name, steps in [*defined.items(), *unnamed]:
        macro = tuple(_primitive_id(given_name, step, id_of) for step in steps)
        name = given_name or _name_from_steps(macro, primitives)
        if name in id_of or name in macros:
            raise UsageError(f"the macro {name!r} has the name of another action; rename it")
        if macro in name_of:
            raise UsageError(f"the macros {name_of[macro]!r} and {name!r} are the same; remove one")
        macros[name] = macro
        name_of[macro] = name
    return macros


def _primitive_id(macro_name: str, step: str | int, id_of: Mapping[str, int]) -> int:
    """Return the id that a step of a macro stands for. A name goes before a number in text."""
    if isinstance(step, str) and step in id_of:
        return id_of[step]
    is_number = str(step).isdecimal()
    if is_number and int(step) < len(id_of):
        return int(step)

    hint = f"ids run from 0 to {len(id_of) - 1}" if is_number else suggest(step, id_of)
    raise UsageError(
        f"the macro {macro_name!r} uses {step!r}, which is no primitive action; {hint}"
    )


def _name_from_steps(macro: Macro, primitives: Sequence[str]) -> str:
    """Spell a macro out, as in `forward*3>attack`."""
    parts = []
    for action, run in groupby(macro):
        name = primitives[action]
        count = len(list(run))
        parts.append(name if count == 1 else f"{name}*{count}")
    return ">".join(parts)


class MacroRule:
    """Finds the rows in a run of steps.

    Attributes:
        macros: The macros, in the order of their ids.
        mode: "augment" or "segment".
        lengths: Every duration that a row can have, in rising order from 1.
    """

    def __init__(self, macros: Sequence[Macro], first_id: int, mode: str) -> None:
        """`first_id` is the id of the first macro, which is the number of primitives."""
        self.macros = list(macros)
        self.mode = mode
        self.lengths = sorted({1, *map(len, macros)})
        # The macros form a tree whose edges are actions, so that a shared beginning is one path.
        # Nodes are numbers from the root's 0, because nested nodes would be too deep to pickle.
        self._children: list[dict[int, int]] = [{}]
        self._macro_id_at: dict[int, int] = {}
        for macro_id, macro in enumerate(macros, first_id):
            node = 0
            for action in macro:
                node = self._children[node].setdefault(action, len(self._children))
                if node == len(self._children):
                    self._children.append({})
            self._macro_id_at[node] = macro_id

    def rows(self, actions: Array, ending_after: int = 0) -> RowSpans:
        """Return the rows of (S,) primitive ids, in stored order.

        Rows that lie wholly within the first `ending_after` steps are left out. A replay buffer
        uses that to ask only for the rows that its newest steps complete.
        """
        if not self.macros:
            step = _labelled_steps(actions, first=ending_after)
            return RowSpans(step, np.ones(len(step), np.int64), actions[step])
        if self.mode == "augment":
            return self._augmented_rows(actions, ending_after)
        return self._segmented_rows(actions, ending_after)

    def undecided(self, actions: Array) -> list[int]:
        """Return the steps from which a macro may yet be completed, if the episode goes on."""
        longest_beginning = self.lengths[-1] - 1
        tail_start = max(len(actions) - longest_beginning, 0)
        tail = tuple(actions[tail_start:].tolist())
        offsets = [offset for offset in range(len(tail)) if tail[offset:] in self._beginnings]
        return [tail_start + offset for offset in offsets]

    @cached_property
    def _beginnings(self) -> set[Macro]:
        return {macro[:length] for macro in self.macros for length in range(1, len(macro))}

    def _occurrences(self, actions: Array) -> Iterator[tuple[int, int, Array]]:
        """Yield the id, the length and the rising starts of each macro in (S,) actions.

        The walk begins with every step as a possible start, and each edge keeps the starts whose
        next action is its own. So a macro comes before the longer ones that begin with it.
        """
        padded = np.concatenate([actions, _PAST_THE_END])
        pending = [(0, 0, np.arange(len(actions)))]
        while pending:
            node, length, starts = pending.pop()
            if node in self._macro_id_at:
                yield self._macro_id_at[node], length, starts
            if children := self._children[node]:
                next_actions = padded[length:][starts]
                for action, child in children.items():
                    matching_starts = starts[next_actions == action]
                    if len(matching_starts):
                        pending.append((child, length + 1, matching_starts))

    def _augmented_rows(self, actions: Array, ending_after: int) -> RowSpans:
        # The rows are gathered in groups: first the primitives, then one group for each macro.
        labelled = _labelled_steps(actions, first=ending_after)
        group_starts = [labelled]
        group_durations = [1]
        group_actions = [UNLABELLED]  # a placeholder, since the primitives' actions differ
        for macro_id, length, starts in self._occurrences(actions):
            first_wanted = starts.searchsorted(ending_after - length, "right")
            group_starts.append(starts[first_wanted:])
            group_durations.append(length)
            group_actions.append(macro_id)

        group_sizes = [len(starts) for starts in group_starts]
        step = np.concatenate(group_starts)
        duration = np.array(group_durations).repeat(group_sizes)
        action = np.array(group_actions).repeat(group_sizes)
        action[: len(labelled)] = actions[labelled]

        end = step + duration
        order = np.lexsort((duration, end))  # by the last key first
        return RowSpans(step=step[order], duration=duration[order], action=action[order])

    def _segmented_rows(self, actions: Array, ending_after: int) -> RowSpans:
        # These (S,) arrays hold the longest row that could start at each step. A longer macro
        # overwrites a shorter one, because it is found later.
        duration_at = np.ones(len(actions), np.int64)
        action_at = actions.astype(np.int64)
        for macro_id, length, starts in self._occurrences(actions):
            duration_at[starts] = length
            action_at[starts] = macro_id

        step = _starts_end_to_end(duration_at.tolist())
        is_labelled = action_at[step] != UNLABELLED
        ends_late_enough = step + duration_at[step] > ending_after
        step = step[is_labelled & ends_late_enough]
        return RowSpans(step=step, duration=duration_at[step], action=action_at[step])


def _labelled_steps(actions: Array, first: int) -> Array:
    """Return the steps from `first` on that have an action id."""
    steps = np.flatnonzero(actions != UNLABELLED)
    if first > 0:
        steps = steps[steps >= first]
    return steps


def _starts_end_to_end(duration_at: list[int]) -> Array:
    """Return the steps at which rows start, if each row starts where the one before it ended."""
    starts = []
    step = 0
    while step < len(duration_at):
        starts.append(step)
        step += duration_at[step]
    return np.array(starts, np.intp)
