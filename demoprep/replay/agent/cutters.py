"""The rules that find units, which are rows or sequences, in an agent's steps as they come.

A unit is complete once all steps that it needs are there, those of its n-step target too, or its
episode is over. A cutter is shown the newest steps of one episode, the *tail*, again and again.
It keeps no state. Instead it returns a mark, `settled`, and is given that back with the next tail,
so that it finds each unit exactly once.
"""

from typing import Protocol

import numpy as np

from demoprep.base.arrays import Columns
from demoprep.reader.options import Options
from demoprep.reader.sequences import SequenceCut
from demoprep.replay.units import NewUnits
from demoprep.shaping.macros import UNLABELLED, MacroRule
from demoprep.shaping.shaper import ROW_TYPES, Shaper

TAIL_COLUMNS = ("action", "raw_reward", "error")
"""The columns of the stored steps that a cutter reads."""

_ROW_COLUMNS = [name for name in ROW_TYPES if name != "step"]


class Cutter(Protocol):
    """Finds one kind of unit."""

    ids_per_step: int
    """How many units can start at one step."""
    steps_before: int
    """How many steps before its first a unit may need, for frame stacks and burn-in."""
    span: int
    """How many steps from its first on a unit may need."""

    def cut(self, tail: Columns, settled: int, is_over: bool) -> tuple[NewUnits, int]:
        """Return the new units and the next mark. `is_over` says if the episode ends here.

        Steps count from the start of the tail, both in `settled` and in the result.
        """


class RowCutter:
    """Finds rows by the converter's own macro rule.

    In the mode "augment" rows overlap: each step and each occurrence of a macro is one. Then all
    rows that end by `settled` have been found. In the mode "segment" rows follow one another, and
    the next one starts at `settled`.
    """

    def __init__(self, shaper: Shaper, options: Options) -> None:
        self._shaper = shaper
        if options.macros:
            self._rule = shaper.macro_rule
        else:
            self._rule = MacroRule([], first_id=0, mode="augment")
        self._rows_overlap = self._rule.mode == "augment"
        self._target_steps = _target_steps(options)
        self.ids_per_step = len(self._rule.lengths) if self._rows_overlap else 1
        self.steps_before = options.frame_stack
        self.span = max(self._rule.lengths) + self._target_steps

    def cut(self, tail: Columns, settled: int, is_over: bool) -> tuple[NewUnits, int]:
        actions = tail["action"]
        # A row that ends after this step still waits for its n-step target.
        last_end = len(actions) if is_over else len(actions) - self._target_steps
        if self._rows_overlap:
            step, duration, action = self._rule.rows(actions, ending_after=settled)
            is_complete = step + duration <= last_end
            settled = max(settled, last_end)
        else:
            step, duration, action = self._rule.rows(actions[settled:])
            step += settled
            # A row waits if a longer macro may yet start at its step. So do all rows after it.
            undecided_steps = [] if is_over else self._rule.undecided(actions)
            waits = np.isin(step, undecided_steps) | (step + duration > last_end)
            is_complete = ~np.logical_or.accumulate(waits)
            settled = int(step[waits][0]) if waits.any() else len(actions)
        step = step[is_complete]
        duration = duration[is_complete]
        action = action[is_complete]

        columns = self._shaper.rows(step, duration, action, tail["raw_reward"])
        variant = np.searchsorted(self._rule.lengths, duration) if self._rows_overlap else 0
        units = NewUnits(
            ids=step * self.ids_per_step + variant,
            actions=action,
            errors=tail["error"][step],
            columns={name: columns[name] for name in _ROW_COLUMNS},
        )
        return units, settled


class SequenceCutter:
    """Finds sequences. The next one's learning steps start at `settled`."""

    ids_per_step = 1

    def __init__(self, cut: SequenceCut, options: Options) -> None:
        self._length = cut.length
        self.steps_before = options.frame_stack + cut.burn_in
        self.span = cut.length + _target_steps(options)

    def cut(self, tail: Columns, settled: int, is_over: bool) -> tuple[NewUnits, int]:
        step_count = len(tail["action"])
        last_start = step_count - 1 if is_over else step_count - self.span
        starts = np.arange(settled, last_start + 1, self._length)
        errors = [self._mean_error(tail, start) for start in starts.tolist()]
        units = NewUnits(
            ids=starts,
            actions=np.zeros_like(starts),
            errors=np.array(errors, np.float64),
            columns={},
        )
        return units, settled + len(starts) * self._length

    def _mean_error(self, tail: Columns, start: int) -> float:
        """Return the mean size of the errors of a sequence's labelled learning steps."""
        learning = slice(start, start + self._length)
        is_labelled = tail["action"][learning] != UNLABELLED
        errors = tail["error"][learning][is_labelled]
        return float(np.abs(errors).mean()) if len(errors) else np.nan


def _target_steps(options: Options) -> int:
    """Return how many steps after a row's end its n-step target needs."""
    return (options.n_step or 1) - 1
