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
        self._id_of = {macro: action for action, macro in enumerate(macros, first_id)}
        # For each run of actions that begins a longer macro, the actions that may follow it.
        self._followers: dict[Macro, set[int]] = {}
        for macro in macros:
            for length, action in enumerate(macro):
                self._followers.setdefault(macro[:length], set()).add(action)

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
        offsets = [offset for offset in range(len(tail)) if tail[offset:] in self._followers]
        return [tail_start + offset for offset in offsets]

    def _occurrences(self, actions: Array) -> Iterator[tuple[Macro, Array]]:
        """Yield each macro that occurs in (S,) actions, and its starts in order, with overlaps.

        A beginning that many macros share is matched once, and before all that is longer.
        """
        padded = np.concatenate([actions, _PAST_THE_END])
        pending: list[tuple[Macro, Array]] = [((), np.arange(len(actions)))]
        while pending:
            run, starts = pending.pop()
            if run in self._id_of:
                yield run, starts
            if followers := self._followers.get(run):
                next_actions = padded[len(run) :][starts]
                for action in followers:
                    matching_starts = starts[next_actions == action]
                    if len(matching_starts):
                        pending.append(((*run, action), matching_starts))

    def _augmented_rows(self, actions: Array, ending_after: int) -> RowSpans:
        # The rows are gathered in groups: first the primitives, then one group for each macro.
        labelled = _labelled_steps(actions, first=ending_after)
        group_starts = [labelled]
        group_durations = [1]
        group_actions = [UNLABELLED]  # a placeholder, since the primitives' actions differ
        for macro, starts in self._occurrences(actions):
            first_wanted = starts.searchsorted(ending_after - len(macro), "right")
            group_starts.append(starts[first_wanted:])
            group_durations.append(len(macro))
            group_actions.append(self._id_of[macro])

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
        for macro, starts in self._occurrences(actions):
            duration_at[starts] = len(macro)
            action_at[starts] = self._id_of[macro]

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
