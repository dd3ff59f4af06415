"""The words that a player shows beside the frame of each step."""

from collections import defaultdict

import numpy as np

from demoprep.base.arrays import Array
from demoprep.data.events import REWARD
from demoprep.data.minecraft import CAMERA, CAMERA_PARTS
from demoprep.data.names import ACTION_ID
from demoprep.data.schema import Field
from demoprep.report.budget import shortened
from demoprep.report.excerpts import NO_MACRO, Excerpt, covering_rows
from demoprep.report.formatting import format_number
from demoprep.shaping.macros import UNLABELLED

# A player's other bytes go to its frames, so each step's words must leave room for a picture.
_MOST_TEXT_BYTES = 110
_MOST_VALUES_OF_A_FIELD = 4


def readout(excerpt: Excerpt, steps: Array) -> dict[str, list[str]]:
    """For each heading, a text for each of the (N,) steps. What the data lacks has no heading."""
    texts = {"action": _actions(excerpt, steps)}

    fields = excerpt.spec.controls
    buttons = {name: field for name, field in fields.items() if _is_button_like(field)}
    if buttons:
        texts["buttons"] = [_pressed(excerpt, buttons, step) for step in steps]

    camera = camera_of(excerpt)
    if camera is not None:
        texts[_camera_heading(excerpt)] = [_turn(camera[step]) for step in steps]

    others = [name for name in fields if name not in buttons and name != ACTION_ID]
    if camera is not None:
        others.remove(CAMERA)
    if others:
        texts["other controls"] = [_values(excerpt, others, step) for step in steps]

    texts["reward"] = [
        reward_text(excerpt.steps["reward"][step], excerpt.steps["raw_reward"][step])
        for step in steps
    ]
    texts["events"] = _events(excerpt, steps)
    return {
        heading: [shortened(text, _MOST_TEXT_BYTES) for text in column]
        for heading, column in texts.items()
    }


def camera_of(excerpt: Excerpt) -> Array | None:
    """The (S, 2) pitch and yaw in degrees, or None if the episode has no such control."""
    camera = excerpt.controls.get(CAMERA)
    if camera is None or camera.shape[1:] != (len(CAMERA_PARTS),):
        return None
    return camera


def reward_text(reward: float, raw_reward: float) -> str:
    """The reward that the learner gets, with the recorded one if that differs."""
    if reward == raw_reward:
        return format_number(reward)
    return f"{format_number(reward)} (raw {format_number(raw_reward)})"


def action_name(excerpt: Excerpt, action_id: int) -> str:
    return "unlabelled" if action_id == UNLABELLED else excerpt.spec.action_names[action_id]


def _actions(excerpt: Excerpt, steps: Array) -> list[str]:
    rows = excerpt.rows
    texts = []
    for step, row in zip(steps, covering_rows(excerpt)[steps], strict=True):
        text = action_name(excerpt, excerpt.steps["action"][step])
        if row != NO_MACRO:
            position = step - rows["step"][row] + 1
            macro = action_name(excerpt, rows["action"][row])
            text += f", step {position} of {rows['duration'][row]} in {macro}"
        texts.append(text)
    return texts


def _is_button_like(field: Field) -> bool:
    return field.kind in ("button", "enum") and not field.shape


def _pressed(excerpt: Excerpt, buttons: dict[str, Field], step: int) -> str:
    """The buttons that are down, and each enum that is not `none`, such as "craft: planks"."""
    pressed = []
    for name, field in buttons.items():
        value = excerpt.controls[name][step]
        if value:
            pressed.append(f"{name}: {field.names[value]}" if field.names else name)
    return ", ".join(pressed)


def _camera_heading(excerpt: Excerpt) -> str:
    if excerpt.spec.recipe.frame_skip == 1:
        return "camera"
    method = excerpt.spec.aggregation.how[CAMERA]
    return f"camera, {method} of the ticks"


def _turn(degrees: Array) -> str:
    """Words a (2,) turn, such as "right 3°, up 0.5°". No turn has no words."""
    yaw = degrees[CAMERA_PARTS["yaw"]]
    pitch = degrees[CAMERA_PARTS["pitch"]]
    parts = []
    if yaw:
        parts.append(f"{'right' if yaw > 0 else 'left'} {format_number(abs(yaw))}°")
    if pitch:
        parts.append(f"{'down' if pitch > 0 else 'up'} {format_number(abs(pitch))}°")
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


def _events(excerpt: Excerpt, steps: Array) -> list[str]:
    """Each step's events, except the reward, which has a heading of its own."""
    events = excerpt.events
    is_shown = np.isin(events["step"], steps) & (events["name"] != REWARD)
    texts_by_step = defaultdict(list)
    for event in np.flatnonzero(is_shown):
        amount = format_number(events["amount"][event])
        texts_by_step[int(events["step"][event])].append(f"{events['name'][event]} +{amount}")
    return [", ".join(texts_by_step[step]) for step in steps.tolist()]
