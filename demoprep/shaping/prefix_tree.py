"""Finds where many macros occur in a run of action ids, in one walk over a tree.

Each edge of the tree is an action, so a beginning that many macros share is matched only once.
The macros (1, 2), (1, 2, 3) and (1, 4), which are numbered 0, 1 and 2, give:

    root --1--> . --2--> macro 0 --3--> macro 1
                 `--4--> macro 2

The walk starts at the root with every step as a possible start. Along each edge, it keeps the
starts whose next action is that of the edge.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from demoprep.base.arrays import Array

_ROOT = 0
# No macro holds a negative id, so none matches past the end of the actions.
_PAST_THE_END = np.array([-1], np.int8)


class PrefixTree:
    """The tree of some macros, which are numbered in the order given.

    Nodes are numbers, because nested nodes would be too deep to pickle.
    """

    def __init__(self, macros: Sequence[Sequence[int]]) -> None:
        self._children: list[dict[int, int]] = [{}]  # for each node, its children by their action
        self._depths = [0]  # for each node, the actions that lead to it
        self._macro_at: dict[int, int] = {}  # for a node that ends a macro, the macro's number
        for number, macro in enumerate(macros):
            node = _ROOT
            for action in macro:
                node = self._child(node, action)
            self._macro_at[node] = number

    def occurrences(self, actions: Array) -> Iterator[tuple[int, Array]]:
        """Yield the number of each macro that occurs in (S,) actions, and its starts in order.

        Overlaps are included. A macro comes before the longer ones that begin with it.
        """
        padded = np.concatenate([actions, _PAST_THE_END])
        pending = [(_ROOT, np.arange(len(actions)))]
        while pending:
            node, starts = pending.pop()
            if node in self._macro_at:
                yield self._macro_at[node], starts
            if not self._children[node]:
                continue

            depth = self._depths[node]
            next_actions = padded[depth:][starts]  # padded[starts + depth], without the addition
            for action, child in self._children[node].items():
                matching_starts = starts[next_actions == action]
                if len(matching_starts):
                    pending.append((child, matching_starts))

    def _child(self, node: int, action: int) -> int:
        """Return the node that `action` leads to from `node`, and add it if it is new."""
        if action not in self._children[node]:
            self._children[node][action] = len(self._children)
            self._children.append({})
            self._depths.append(self._depths[node] + 1)
        return self._children[node][action]
