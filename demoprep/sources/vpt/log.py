"""Turns a VPT log into MineRL 1.0 actions.

A log has one line for each tick, with the state of the keyboard and the mouse. These are the parts
of a line that are read:

    {"mouse": {"x": 640.0, "y": 360.0, "dx": 3.0, "dy": -1.0, "buttons": [0], "newButtons": []},
     "keyboard": {"keys": ["key.keyboard.w"]}, "hotbar": 0, "tick": 0, "isGuiOpen": false}

The scroll wheel leaves no key press, so a change of `hotbar` counts as one. That field is the slot
before the line's action, so the press belongs to the line before the one that shows it:

    line       0     1     2
    hotbar     0     0     1
    pressed       hotbar.2
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from demoprep.base.arrays import Array, Columns
from demoprep.base.encodings import open_text
from demoprep.data.inputs import check_length
from demoprep.data.minecraft import BUTTONS, ESCAPE, HOTBAR
from demoprep.data.names import CAMERA
from demoprep.data.notices import Warn
from demoprep.errors import TrajectoryError
from demoprep.media.blobs import Blob
from demoprep.sources.vpt.game_state import FORM_ERRORS, GameState
from demoprep.sources.vpt.log_text import SCHEMA_ADVICE, json_lines

DEGREES_PER_MOUSE_UNIT = 360 / 2400
"""OpenAI's loader also cuts a turn to whole degrees, which changes 39 to 46% of the labels."""
GUI_SCALES = {"5.7": 0.5, "5.8": 0.5, "6.7": 2.0, "6.8": 2.0, "6.9": 2.0}
"""These versions of the recorder logged mouse movement at another scale while a GUI was open."""

_BUTTON_OF_KEY = {
    "w": "forward",
    "s": "back",
    "a": "left",
    "d": "right",
    "space": "jump",
    "left.shift": "sneak",
    "left.control": "sprint",
    "e": "inventory",
    "q": "drop",
    "f": "swapHands",
    "escape": ESCAPE,
    **{str(digit): button for digit, button in enumerate(HOTBAR, start=1)},
}
_LEFT_MOUSE_BUTTON = 0

# While the log is read, a tick's buttons are one integer, with a bit for each of BUTTONS.
_BUTTON_BITS = {button: 1 << position for position, button in enumerate(BUTTONS)}
_KEY_BITS = {f"key.keyboard.{key}": _BUTTON_BITS[button] for key, button in _BUTTON_OF_KEY.items()}
_MOUSE_BITS = {
    _LEFT_MOUSE_BUTTON: _BUTTON_BITS["attack"],
    1: _BUTTON_BITS["use"],
    2: _BUTTON_BITS["pickItem"],
}

# A tick's mouse is (dy, dx, x, y). The movement has the camera's order: pitch, then yaw.
_MOVEMENT = slice(0, 2)
_POSITION = slice(2, 4)
_FARTHEST_CURSOR = 1e6  # This is far outside any window, and still safe to make an integer.


@dataclass(frozen=True)
class Log:
    """What a log of T lines says about each tick."""

    actions: Columns
    """A (T,) int8 array for each button, and (T, 2) float32 pitch and yaw in degrees."""
    is_gui_open: Array
    """(T,) bool."""
    cursor: Array
    """(T, 2) x and y, in the pixels of a window 720 high."""
    ticks: list[int | None]
    """The number that each line gives itself, if it does."""

    @property
    def line_count(self) -> int:
        return len(self.is_gui_open)


def read_log(file: Blob, *, recorder: str, warn: Warn, state: GameState | None = None) -> Log:
    """Read a whole log. `recorder` is the version of the program that wrote it, such as "6.8".

    If there is a `state`, it is given every line too.
    """
    parser = _TickParser()
    with file.open() as stream, open_text(stream) as text:
        for number, record in json_lines(file.name, text, warn):
            try:
                parser.add(record)
            except FORM_ERRORS as error:
                raise _not_a_tick(file.name, number=number, record=record, error=error) from None
            if state:
                state.add(record)
            # A log that is too long must be refused before it fills the memory.
            check_length(len(parser.pressed))
    check_length(len(parser.pressed))  # An empty log never enters the loop.

    pressed = np.array(parser.pressed)  # (T,)
    mouse = np.array(parser.mouse)  # (T, 4)
    is_gui_open = np.array(parser.is_gui_open)  # (T,)

    actions = {}
    for button, bit in _BUTTON_BITS.items():
        is_pressed = (pressed & bit) > 0
        actions[button] = is_pressed.astype(np.int8)
    gui_scale = np.where(is_gui_open, GUI_SCALES.get(recorder, 1.0), 1.0)
    degrees_per_unit = gui_scale * DEGREES_PER_MOUSE_UNIT
    # A turn too large for float32 becomes infinite, and the trajectory then refuses it by name.
    with np.errstate(over="ignore"):
        degrees = mouse[:, _MOVEMENT] * degrees_per_unit[:, np.newaxis]
        actions[CAMERA] = degrees.astype(np.float32)

    cursor = np.nan_to_num(mouse[:, _POSITION]).clip(-_FARTHEST_CURSOR, _FARTHEST_CURSOR)
    return Log(actions=actions, is_gui_open=is_gui_open, cursor=cursor, ticks=parser.ticks)


def _not_a_tick(file_name: str, *, number: int, record: Any, error: Exception) -> TrajectoryError:
    """Explain a line of the wrong form. It is valid JSON, so another download would not help."""
    if not isinstance(record, dict):
        cause = "it is not an object"
    elif isinstance(error, KeyError):
        cause = f"it has no {error}"
    else:
        cause = f"{error!s:.80}"
    return TrajectoryError(
        f"line {number} of {file_name} is no VPT tick ({cause}), so the log has another schema; "
        f"{SCHEMA_ADVICE}"
    )


class _TickParser:
    """Takes a log's lines in order, and collects one entry for each in its lists."""

    def __init__(self) -> None:
        self.pressed: list[int] = []
        self.mouse: list[tuple[float, ...]] = []
        self.is_gui_open: list[bool] = []
        self.ticks: list[int | None] = []
        self._is_attack_stuck = False
        self._hotbar_slot: int | None = None

    def add(self, record: dict[str, Any]) -> None:
        """Add one line. A line of another form raises one of `FORM_ERRORS`."""
        # Older recorders wrote null for a device with nothing to report.
        mouse = record["mouse"]
        keyboard = record["keyboard"]

        if chosen_slot := self._hotbar_bits(record.get("hotbar")):
            self.pressed[-1] |= chosen_slot

        pressed = 0
        if keyboard:
            for key in _as_list(keyboard["keys"]):
                pressed |= _KEY_BITS.get(key, 0)
        if mouse:
            pressed |= self._mouse_bits(mouse)
            dy = mouse["dy"]
            dx = mouse["dx"]
            x = mouse.get("x") or 0
            y = mouse.get("y") or 0
            self.mouse.append((float(dy), float(dx), float(x), float(y)))
        else:
            last_position = self.mouse[-1][_POSITION] if self.mouse else (0.0, 0.0)
            self.mouse.append((0.0, 0.0, *last_position))
        self.pressed.append(pressed)

        is_gui_open = record.get("isGuiOpen")
        if is_gui_open not in (True, False, None):
            raise ValueError(f"isGuiOpen is {is_gui_open!r}")
        self.is_gui_open.append(bool(is_gui_open))

        # A table's export may have written 12 as 12.0 or as text.
        tick = str(record.get("tick")).removesuffix(".0")
        self.ticks.append(int(tick) if tick.removeprefix("-").isdecimal() else None)

    def _mouse_bits(self, mouse: dict[str, Any]) -> int:
        """Return the bits of the mouse buttons that are down.

        The click that started a recording stays down in the log until the player clicks again.
        That is no attack, so it is left out.
        """
        new_buttons = [int(button) for button in _as_list(mouse.get("newButtons"))]
        is_first_tick = not self.pressed
        if is_first_tick:
            self._is_attack_stuck = new_buttons == [_LEFT_MOUSE_BUTTON]
        elif _LEFT_MOUSE_BUTTON in new_buttons:
            self._is_attack_stuck = False

        bits = 0
        for button in _as_list(mouse["buttons"]):
            bits |= _MOUSE_BITS.get(int(button), 0)
        if self._is_attack_stuck:
            bits &= ~_BUTTON_BITS["attack"]
        return bits

    def _hotbar_bits(self, logged_slot: Any) -> int:
        """Return the bit of the slot if an earlier line had another, and otherwise 0."""
        if logged_slot is None:
            return 0
        slot = int(logged_slot)
        if not 0 <= slot < len(HOTBAR):
            raise ValueError(f"the hotbar has no slot {logged_slot}")
        previous_slot = self._hotbar_slot
        self._hotbar_slot = slot
        if previous_slot is None or previous_slot == slot:
            return 0
        return _BUTTON_BITS[HOTBAR[slot]]


def _as_list(value: Any) -> list[Any]:
    """Return a JSON list as it is, and null as an empty list."""
    if value is None:
        return []
    if not isinstance(value, list):
        raise TypeError(f"{value!r} is not a list")
    return value
