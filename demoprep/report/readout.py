"""The words that a player shows beside the frame of each step."""

from collections import defaultdict

import numpy as np

from demoprep.base.arrays import Array
from demoprep.data.events import REWARD
from demoprep.data.names import ACTION_ID, CAMERA, CAMERA_PARTS
from demoprep.report.budget import shortened
from demoprep.report.excerpts import Excerpt
from demoprep.report.facts import format_number

# A player's other bytes go to its frames, so each step's words must leave room for a picture.
_MOST_TEXT_BYTES = 110
_MOST_VALUES_OF_A_FIELD = 4

DIRECTIONS = {"yaw": ("left", "right"), "pitch": ("up", "down")}
"""Where a negative and a positive angle turn the view."""


def readout(excerpt: Excerpt, steps: list[int]) -> dict[str, list[str]]:
    """For each heading, a text for each of the steps. What the data lacks has no heading."""
    spec = excerpt.spec
    texts = {"action": [_action(excerpt, step) for step in steps]}

    buttons = [
        name
        for name, field in spec.controls.items()
        if field.kind in ("button", "enum") and not field.shape
    ]
    if buttons:
        texts["buttons"] = [_pressed(excerpt, buttons, step) for step in steps]

    others = [name for name in spec.controls if name not in (*buttons, ACTION_ID)]
    if excerpt.turns is not None:
        others.remove(CAMERA)
        heading = "camera"
        if spec.recipe.frame_skip > 1:
            heading += f", {spec.aggregation.how[CAMERA]} of the ticks"
        texts[heading] = [_turn(degrees) for degrees in excerpt.turns[steps]]
    if others:
        texts["other controls"] = [_values(excerpt, others, step) for step in steps]

    rewards = excerpt.steps["reward"][steps]
    texts["reward"] = list(map(reward_text, rewards, excerpt.steps["raw_reward"][steps]))
    texts["events"] = _events(excerpt, steps)
    return {
        heading: [shortened(text, _MOST_TEXT_BYTES) for text in column]
        for heading, column in texts.items()
    }


def reward_text(reward: float, raw_reward: float) -> str:
    """The reward that the learner gets, with the recorded one if that differs."""
    if reward == raw_reward:
        return format_number(reward)
    return f"{format_number(reward)} (raw {format_number(raw_reward)})"


def _action(excerpt: Excerpt, step: int) -> str:
    name = excerpt.action_name(excerpt.steps["action"][step])
    if step not in excerpt.covering_rows:
        return name
    row = {key: column[excerpt.covering_rows[step]] for key, column in excerpt.rows.items()}
    macro = excerpt.action_name(row["action"])
    return f"{name}, step {step - row['step'] + 1} of {row['duration']} in {macro}"


def _pressed(excerpt: Excerpt, buttons: list[str], step: int) -> str:
    """The buttons that are down, and each enum that is not `none`, such as "craft: planks"."""
    pressed = []
    for name in buttons:
        if code := excerpt.controls[name][step]:
            values = excerpt.spec.controls[name].names
            pressed.append(f"{name}: {values[code]}" if values else name)
    return ", ".join(pressed)


def _turn(degrees: Array) -> str:
    """Words a (2,) turn, such as "right 3°, up 0.5°". No turn has no words."""
    parts = []
    for axis, (negative, positive) in DIRECTIONS.items():
        if angle := degrees[CAMERA_PARTS[axis]]:
            parts.append(f"{positive if angle > 0 else negative} {format_number(abs(angle))}°")
    return ", ".join(parts)


def _values(excerpt: Excerpt, names: list[str], step: int) -> str:
    parts = []
    for name in names:
        values = np.ravel(excerpt.controls[name][step])
        numbers = [format_number(value) for value in values[:_MOST_VALUES_OF_A_FIELD]]
        if len(values) > len(numbers):
            numbers.append("…")
        parts.append(f"{name}: {' '.join(numbers)}")
    return ", ".join(parts)


def _events(excerpt: Excerpt, steps: list[int]) -> list[str]:
    """Each step's events, except the reward, which has a heading of its own."""
    events = excerpt.events
    is_shown = np.isin(events["step"], steps) & (events["name"] != REWARD)
    texts_by_step = defaultdict(list)
    for event in np.flatnonzero(is_shown):
        amount = format_number(events["amount"][event])
        texts_by_step[int(events["step"][event])].append(f"{events['name'][event]} +{amount}")
    return [", ".join(texts_by_step[step]) for step in steps]
