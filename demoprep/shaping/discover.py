"""Macro discovery by pair replacement, as in byte-pair encoding.

First, the most frequent pair of neighbours is replaced with a new symbol, again and again. Each new
symbol is a candidate:

    actions              1  2  3  0  1  2  3  1  2
    A = (1, 2)           A     3  0  A     3  A        3 uses
    B = (A, 3)           B        0  B        A        2 uses

Then the candidates are chosen by the decisions that they save. An agent decides at the first step
of a macro, and is spared the decisions at its other steps:

    B = (1, 2, 3) saves     x  x        x  x           4, so it is chosen first
    A = (1, 2) saves        x           x        x     3, of which 1 is not saved yet

Only what is not saved yet counts. Otherwise four macros would be one held key at four lengths.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from demoprep.base.arrays import Array
from demoprep.shaping.macros import UNLABELLED, Macro

# A macro must occur this often, and in this share of the episodes, so that it is no accident and
# no habit of one player.
_LEAST_USES = 2
_LEAST_EPISODE_SHARE = 0.1

# Many candidates are only stages on the way to a longer one, so more are made than are asked for.
_SPARE_CANDIDATES = 32
_CANDIDATES_PER_MACRO = 4


@dataclass(frozen=True)
class _Candidate:
    """A macro, and the (N,) steps at which its uses start."""

    macro: Macro
    starts: Array

    def saved_steps(self) -> Array:
        """Return the steps that need no decision of their own when this macro is played."""
        later_offsets = np.arange(1, len(self.macro))
        steps: Array = self.starts[:, None] + later_offsets  # (N, L-1)
        return steps.ravel()


def discover_macros(
    episodes: Sequence[Array], count: int, max_length: int, known: Collection[Macro] = ()
) -> dict[Macro, int]:
    """Return new macros with their numbers of uses, the most useful first.

    Args:
        episodes: The (S,) primitive action ids of each episode.
        count: The most macros to return.
        max_length: The most steps in a macro.
        known: The macros that the recipe has already. What they save counts as saved.
    """
    replacement = _PairReplacement(episodes, max_length)
    most_candidates = _SPARE_CANDIDATES + _CANDIDATES_PER_MACRO * count + len(known)
    first_candidates = islice(replacement.candidates(), most_candidates)
    candidates = {candidate.macro: candidate for candidate in first_candidates}

    needs_decision = np.ones(replacement.step_count, bool)
    for macro in known:
        if macro in candidates:
            needs_decision[candidates.pop(macro).saved_steps()] = False
    saved_by = {macro: candidate.saved_steps() for macro, candidate in candidates.items()}

    def usefulness(macro: Macro) -> tuple[int, int]:
        """Rank a macro by what it newly saves, and in a tie by all that it saves."""
        newly_saved = int(np.count_nonzero(needs_decision[saved_by[macro]]))
        return newly_saved, len(saved_by[macro])

    uses: dict[Macro, int] = {}
    while saved_by and len(uses) < count:
        best = max(saved_by, key=usefulness)
        needs_decision[saved_by.pop(best)] = False
        uses[best] = len(candidates[best].starts)
    return uses


class _PairReplacement:
    """The episodes as one text of symbols, which gets shorter as pairs in it are replaced.

    At first each symbol is one step's action. An `UNLABELLED` step follows every episode, so that
    no pair reaches into the next. A "position" is an index into the present text, and a "step" an
    index into the first one. A pair has the position of its left symbol.
    """

    def __init__(self, episodes: Sequence[Array], max_length: int) -> None:
        end = np.array([UNLABELLED], np.int64)
        actions = np.concatenate([part for episode in episodes for part in (episode, end)])
        self.step_count = len(actions)
        self._max_length = max_length
        self._episode_ends = np.cumsum([len(episode) + 1 for episode in episodes])
        self._least_episodes = _LEAST_EPISODE_SHARE * len(episodes)

        self._text = actions
        # For each position, the step at which its symbol starts.
        self._step_at = np.arange(len(actions), dtype=np.int32)
        # For each symbol, the actions that it stands for.
        self._macro_of: list[Macro] = [(action,) for action in range(actions.max() + 1)]

    def candidates(self) -> Iterator[_Candidate]:
        """Replace pairs for as long as one qualifies, and yield each new macro."""
        # Two pairs can spell one macro, as (ab)c and a(bc) do.
        seen: set[Macro] = set()
        while (positions := self._best_pair()) is not None:
            left = self._text[positions[0]]
            right = self._text[positions[0] + 1]
            macro = self._macro_of[left] + self._macro_of[right]
            if macro not in seen:
                seen.add(macro)
                yield _Candidate(macro=macro, starts=self._step_at[positions])
            self._replace(positions, macro)

    def _best_pair(self) -> Array | None:
        """Return the positions of the most frequent pair that qualifies, or None if none does."""
        positions = self._replaceable_positions()
        # One number stands for each pair, so that NumPy can count them.
        pairs = self._text[positions] * len(self._macro_of) + self._text[positions + 1]
        distinct_pairs, uses = np.unique(pairs, return_counts=True)

        least_uses = max(_LEAST_USES, self._least_episodes)
        for index in np.argsort(-uses, kind="stable"):
            if uses[index] < least_uses:
                break
            pair_positions: Array = positions[pairs == distinct_pairs[index]]
            if self._count_episodes(pair_positions) >= self._least_episodes:
                return pair_positions
        return None

    def _replaceable_positions(self) -> Array:
        """Return the positions of the pairs that are short enough and do not overlap their like."""
        # `UNLABELLED` is -1, so it picks the last length, which is too long to pair with anything.
        symbol_lengths = np.array([*map(len, self._macro_of), self._max_length], np.int16)
        lengths = symbol_lengths[self._text]
        is_short_enough = lengths[:-1] + lengths[1:] <= self._max_length
        return np.flatnonzero(is_short_enough & ~_overlaps(self._text))

    def _count_episodes(self, positions: Array) -> int:
        """Return how many different episodes these positions lie in."""
        episode_numbers = np.searchsorted(self._episode_ends, self._step_at[positions], "right")
        return len(np.unique(episode_numbers))

    def _replace(self, positions: Array, macro: Macro) -> None:
        """Put one new symbol, which stands for `macro`, in place of the pairs at `positions`."""
        self._text[positions] = len(self._macro_of)
        self._macro_of.append(macro)
        right_halves = positions + 1
        self._text = np.delete(self._text, right_halves)
        self._step_at = np.delete(self._step_at, right_halves)


def _overlaps(text: Array) -> Array:
    """Mark the (N-1,) pairs of N symbols that overlap the pair before them in a run.

    `aaa` holds one `aa` that can be replaced, and not two. So every second pair of a run is marked:

        text              b   a   a   a   a   c
        is_double           0   1   1   1   0
        number_in_run       0   1   2   3   0
        result              0   0   1   0   0
    """
    is_double = text[:-1] == text[1:]
    position = np.arange(len(is_double), dtype=np.int32)
    last_mixed_pair = np.maximum.accumulate(np.where(is_double, -1, position))
    number_in_run = position - last_mixed_pair
    overlapping: Array = is_double & (number_in_run % 2 == 0)
    return overlapping
