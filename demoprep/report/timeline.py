"""Lays out a whole episode as lanes of marks. `templates/timeline.html` draws them.

In a long episode a column stands for several steps. A lane has a mark in every column in which its
action occurs at all, so a short action does not vanish among the others:

    step       0  1  2 | 3  4  5 | 6  7  8
    action     a  a  b | a  a  a | a  a  c
    lane a     ###########################
    lane b     ########
    lane c                         #######

Each lane is labelled, so the labels are the legend, and they name exactly what is drawn.
"""

from collections.abc import Container
from itertools import cycle
from typing import NamedTuple

import numpy as np

from demoprep.base.arrays import Array
from demoprep.base.wording import counted
from demoprep.data.events import REWARD
from demoprep.report.charts import OTHER_COLOUR, RANKED_COLOURS
from demoprep.report.excerpts import Excerpt

_MOST_COLUMNS = 400
# The most frequent and the rarest actions get a lane each, and those between them share one.
_FREQUENT_LANES = 5
_RARE_LANES = 3


class Lane(NamedTuple):
    """Something that occurs at (N,) steps. Its colour is a class, or else that of an action id."""

    label: str
    colour: str | int
    steps: Array


class Timeline:
    """An episode from left to right, of which a player holds some steps.

    Attributes:
        columns: How many columns there are.
        gains, losses: By column, the largest among its raw rewards, as a share of the episode's
            largest. They do not cancel each other.
        left_out: The `runs` of columns of which the player holds no step.
    """

    def __init__(self, excerpt: Excerpt, held_steps: Array, plotted: Container[str]) -> None:
        """`plotted` has the keys of the fields that need no lane."""
        length = excerpt.length
        self.columns = min(length, _MOST_COLUMNS)
        # (S,) the column under the middle of each step, which is where the player puts its cursor.
        self._column_of = ((np.arange(length) + 0.5) * self.columns / length).astype(int)
        self.left_out = runs(np.setdiff1d(np.arange(self.columns), self._column_of[held_steps]))

        rewards = excerpt.steps["raw_reward"].astype(np.float64)
        shares = rewards / (np.abs(rewards).max() or 1)
        self.gains = self._largest_by_column(shares)
        self.losses = self._largest_by_column(-shares)

        if excerpt.spec.has_raw_actions:
            self.lanes = _few(_control_lanes(excerpt, plotted), "other control")
        else:
            self.lanes = _few(_action_lanes(excerpt), "other action")
        event_steps = excerpt.events["step"][excerpt.events["name"] != REWARD]
        if len(event_steps):
            self.lanes.insert(0, Lane("events", "event", event_steps))

    def marks(self, lane: Lane) -> list[tuple[int, int]]:
        """The `runs` of columns that a lane has a step in."""
        return runs(self._column_of[lane.steps])

    def _largest_by_column(self, shares: Array) -> dict[int, float]:
        largest = np.zeros(self.columns)
        np.maximum.at(largest, self._column_of, shares)
        return {column: share for column, share in enumerate(largest.tolist()) if share > 0}


def runs(numbers: Array) -> list[tuple[int, int]]:
    """The first and the last of each unbroken run in a set of numbers."""
    rising = np.unique(numbers)
    groups = np.split(rising, np.flatnonzero(np.diff(rising) > 1) + 1)
    return [(int(group[0]), int(group[-1])) for group in groups if len(group)]


def _action_lanes(excerpt: Excerpt) -> list[Lane]:
    """Each action id that occurs. In segment mode a macro takes the place of its steps."""
    actions = excerpt.steps["action"].copy()
    covering = excerpt.covering_rows
    actions[list(covering)] = excerpt.rows["action"][list(covering.values())]

    steps_by_action = np.argsort(actions, kind="stable")
    action_ids, starts = np.unique(actions[steps_by_action], return_index=True)
    groups = np.split(steps_by_action, starts[1:])
    return [
        Lane(excerpt.action_name(action_id), action_id, steps)
        for action_id, steps in zip(action_ids.tolist(), groups, strict=True)
    ]


def _control_lanes(excerpt: Excerpt, plotted: Container[str]) -> list[Lane]:
    """Each control that is ever other than zero. Raw actions have no ids to show instead."""
    lanes = []
    colours = cycle(RANKED_COLOURS)
    for name, values in excerpt.controls.items():
        steps = np.flatnonzero(values.reshape(excerpt.length, -1).any(axis=1))
        if len(steps) and f"controls/{name}" not in plotted:
            lanes.append(Lane(name, next(colours), steps))
    return lanes


def _few(lanes: list[Lane], noun: str) -> list[Lane]:
    """Orders the lanes by frequency, and joins the middling ones if there are too many."""
    ranked = sorted(lanes, key=lambda lane: len(lane.steps), reverse=True)
    middling = ranked[_FREQUENT_LANES:-_RARE_LANES]
    if len(middling) > 1:
        steps = np.concatenate([lane.steps for lane in middling])
        joined = Lane(counted(len(middling), noun), OTHER_COLOUR, steps)
        ranked[_FREQUENT_LANES:-_RARE_LANES] = [joined]
    return ranked
