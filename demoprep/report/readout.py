"""The words that a player shows beside the frame of each step."""

from collections import defaultdict
from collections.abc import Container

import numpy as np
from jinja2.utils import htmlsafe_json_dumps

from demoprep.base.arrays import Array
from demoprep.data.events import REWARD
from demoprep.data.names import ACTION_ID, CAMERA, CAMERA_PARTS, TEXT
from demoprep.data.text import observes_text
from demoprep.report.budget import shortened
from demoprep.report.excerpts import Excerpt
from demoprep.report.facts import format_number

# A text is cut to this only if the words would leave no room for the pictures.
_SHORT_TEXT_BYTES = 110
_MOST_VALUES_OF_A_FIELD = 4

DIRECTIONS = {"yaw": ("left", "right"), "pitch": ("up", "down")}
"""Where a negative and a positive angle turn the view."""


Texts = dict[str, list[str]]
"""For each heading, a text for each of some steps. What the data lacks has no heading."""


def readout(
    excerpt: Excerpt, steps: list[int], *, plotted: Container[str], has_rewards: bool
) -> Texts:
    """All that is said of these steps. `plotted` has the keys of the fields that need no words."""
    texts = {}
    fields = excerpt.spec.schema.observations
    if observes_text(fields):
        names = fields[TEXT].names
        texts["instruction"] = [names[code] for code in excerpt.observations[TEXT][steps]]
    if not excerpt.spec.has_raw_actions:
        texts["action"] = [_action(excerpt, step) for step in steps]
    texts |= _controls(excerpt, steps, plotted)
    if has_rewards:
        rewards = excerpt.steps["reward"][steps]
        texts["reward"] = list(map(reward_text, rewards, excerpt.steps["raw_reward"][steps]))
    if (excerpt.events["name"] != REWARD).any():
        texts["events"] = _events(excerpt, steps)
    return texts


def fitted(texts: Texts, most_bytes: int) -> Texts:
    """The texts as they are if they fit in the page, and else with the long ones cut."""
    if len(htmlsafe_json_dumps(texts)) <= most_bytes:
        return texts
    return {
        heading: [shortened(text, _SHORT_TEXT_BYTES) for text in column]
        for heading, column in texts.items()
    }


def controls_text(excerpt: Excerpt, step: int, plotted: Container[str]) -> str:
    """What is done at one step, such as "forward, attack; right 3°"."""
    return "; ".join(text for (text,) in _controls(excerpt, [step], plotted).values() if text)


def _controls(excerpt: Excerpt, steps: list[int], plotted: Container[str]) -> Texts:
    spec = excerpt.spec
    fields = {
        name: field
        for name, field in spec.controls.items()
        if name != ACTION_ID and f"controls/{name}" not in plotted
    }
    texts = {}
    buttons = [
        name
        for name, field in fields.items()
        if field.kind in ("button", "enum") and not field.shape
    ]
    if buttons:
        texts["buttons"] = [_pressed(excerpt, buttons, step) for step in steps]

    others = [name for name in fields if name not in buttons]
    if excerpt.turns is not None and CAMERA in others:
        others.remove(CAMERA)
        heading = "camera"
        if spec.recipe.frame_skip > 1:
            heading += f", {spec.aggregation.how[CAMERA]} of the ticks"
        texts[heading] = [_turn(degrees) for degrees in excerpt.turns[steps]]
    if others:
        texts["other controls"] = [_values(excerpt, others, step) for step in steps]
    return texts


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
