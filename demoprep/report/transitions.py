"""Chooses the transitions that the page shows: those in which a fault of alignment would show.

They come from the episodes that the page plays. `sections/transitions.html` has their captions.
"""

from dataclasses import dataclass

import numpy as np

from demoprep.base.arrays import Array
from demoprep.report.excerpts import Excerpt

EXAMPLES = ("reward", "turn", "rewarded macro", "macro", "first", "last")
"""What a row can be an example of, in the order of the page."""

# Before this step, the default stack of four frames still holds the episode's first frame.
# A later row is a more typical example of a macro.
_FIRST_TYPICAL_STEP = 4


@dataclass(frozen=True)
class Transition:
    """One row as the learner gets it, and how good an example it is."""

    score: float
    step: int
    duration: int
    action: int
    reward: float
    raw_reward: float

    @property
    def end(self) -> int:
        """The number of its next observation."""
        return self.step + self.duration


def best_transitions(excerpt: Excerpt) -> dict[str, Transition]:
    """An episode's best row for each of the `EXAMPLES` that any row fits."""
    best = {}
    for example, scores in _scores(excerpt).items():
        if (scores > 0).any():
            row = np.nanargmax(scores)
            values = {name: column[row].item() for name, column in excerpt.rows.items()}
            best[example] = Transition(score=float(scores[row]), **values)
    return best


def _scores(excerpt: Excerpt) -> dict[str, Array]:
    """For each example, the (R,) scores of an episode's rows. Only a positive score fits."""
    step = excerpt.rows["step"]
    duration = excerpt.rows["duration"]
    raw_reward = excerpt.rows["raw_reward"]
    is_macro = duration > 1
    is_plain_macro = is_macro & (step >= _FIRST_TYPICAL_STEP) & (raw_reward == 0)
    # In degrees, along the axis that turns more.
    turns = 0 if excerpt.turns is None else np.abs(excerpt.turns[step]).max(axis=1)
    return {
        "reward": np.where(is_macro, 0, raw_reward),
        "turn": np.where(is_macro, 0, turns),
        "rewarded macro": np.where(is_macro, np.abs(raw_reward), 0),
        "macro": np.where(is_plain_macro, duration, 0),
        "first": step == 0,
        "last": step + duration == (step + duration).max(initial=0),
    }
