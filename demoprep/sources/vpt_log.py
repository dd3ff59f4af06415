"""A VPT `.jsonl`: one line of keyboard and mouse state per tick, turned into MineRL 1.0 actions."""

import codecs
import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any

import numpy as np

from demoprep import limits
from demoprep.arrays import Array, Columns
from demoprep.errors import TrajectoryError
from demoprep.sources.blobs import AGAIN, Blob
from demoprep.sources.recording import Warn
from demoprep.text import format_size, wide_encoding
from demoprep.trajectory import BUTTONS, HOTBAR, check_length

DEGREES_PER_MOUSE_UNIT = 360 / 2400
GUI_SCALES = {"5.7": 0.5, "5.8": 0.5, "6.7": 2.0, "6.8": 2.0, "6.9": 2.0}
"""These recorders logged mouse movement at another scale while a GUI was open."""

_KEYS = {"w": "forward", "s": "back", "a": "left", "d": "right", "space": "jump"}
_KEYS |= {"left.shift": "sneak", "left.control": "sprint", "e": "inventory", "q": "drop"}
_KEYS |= {"f": "swapHands", "escape": "ESC", **{name[-1]: name for name in HOTBAR}}
_BIT = {name: 1 << number for number, name in enumerate(BUTTONS)}
_KEY_BITS = {f"key.keyboard.{key}": _BIT[name] for key, name in _KEYS.items()}
_MOUSE_BITS = {0: _BIT["attack"], 1: _BIT["use"], 2: _BIT["pickItem"]}


@dataclass(frozen=True)
class Log:
    actions: Columns
    is_gui_open: Array
    cursor: Array
    """(T, 2) x and y, in the pixels of a window 720 high."""


def read_log(blob: Blob, recorder: str, warn: Warn) -> Log:
    ticks = _Ticks()
    with blob.open() as file:
        for number, record in _records(blob.name, file, warn):
            try:
                ticks.add(record)
            except (TypeError, ValueError, AttributeError, KeyError, OverflowError) as error:
                cause = f"it has no {error}" if isinstance(error, KeyError) else f"{error!s:.80}"
                raise TrajectoryError(
                    f"line {number} of {blob.name} is no VPT tick ({cause}); {AGAIN}"
                ) from None
            check_length(len(ticks.pressed))
    check_length(len(ticks.pressed))
    pressed, mouse = np.array(ticks.pressed), np.array(ticks.mouse)
    is_gui_open = np.array(ticks.is_gui_open)
    scale = np.where(is_gui_open, GUI_SCALES.get(recorder, 1.0), 1.0) * DEGREES_PER_MOUSE_UNIT
    actions = {name: (pressed & bit > 0).astype(np.int8) for name, bit in _BIT.items()}
    actions["camera"] = mouse[:, :2] * scale[:, None]
    return Log(actions, is_gui_open, np.nan_to_num(mouse[:, 2:]).clip(-1e6, 1e6))


class _Ticks:
    def __init__(self) -> None:
        self.pressed: list[int] = []
        self.mouse: list[tuple[float, ...]] = []  # dy, dx, x, y
        self.is_gui_open: list[bool] = []
        self._is_attack_stuck = False
        self._slot: int | None = None

    def add(self, record: dict[str, Any]) -> None:
        # Older recorders wrote null for a device with nothing to report.
        mouse, keyboard = record["mouse"], record["keyboard"]
        pressed = self._hotbar(record.get("hotbar"))
        for key in _listed(keyboard["keys"]) if keyboard else ():
            pressed |= _KEY_BITS.get(key, 0)
        if mouse:
            pressed |= self._buttons(mouse)
            moved = (mouse["dy"], mouse["dx"], mouse.get("x") or 0, mouse.get("y") or 0)
            self.mouse.append(tuple(map(float, moved)))
        else:
            self.mouse.append((0.0, 0.0, *(self.mouse[-1][2:] if self.mouse else (0.0, 0.0))))
        self.pressed.append(pressed)
        if (is_open := record.get("isGuiOpen")) not in (True, False, None):
            raise ValueError(f"isGuiOpen is {is_open!r}")
        self.is_gui_open.append(bool(is_open))

    def _buttons(self, mouse: dict[str, Any]) -> int:
        """The click that started a recording stays down in the log until it is made again."""
        new = [int(button) for button in _listed(mouse.get("newButtons"))]
        if not self.pressed:
            self._is_attack_stuck = new == [0]
        elif 0 in new:
            self._is_attack_stuck = False
        bits = sum({_MOUSE_BITS.get(int(button), 0) for button in _listed(mouse["buttons"])})
        return bits & ~_BIT["attack"] if self._is_attack_stuck else bits

    def _hotbar(self, value: Any) -> int:
        """The scroll wheel leaves no key press, only another slot."""
        if value is None:
            return 0
        before, self._slot = self._slot, int(value)
        if not 0 <= self._slot < len(HOTBAR):
            raise ValueError(f"the hotbar has no slot {value}")
        return 0 if before in (None, self._slot) else _BIT[HOTBAR[self._slot]]


def _listed(value: Any) -> list[Any]:
    if value is not None and not isinstance(value, list):
        raise TypeError(f"{value!r} is not a list")
    return value or []


def _records(name: str, file: IO[bytes], warn: Warn) -> Iterator[tuple[int, Any]]:
    """Each line that is not blank. Only the last may be broken: any other would shift the rest."""
    broken = None
    for number, line in enumerate(_lines(name, file), 1):
        if not (line := line.strip("\ufeff\x1a \t")):
            continue
        if broken:
            raise TrajectoryError(f"line {broken} of {name} is not valid JSON; {AGAIN}")
        try:
            if "\0" in line:  # a hole in a download, which can join two lines into a valid one
                raise ValueError
            yield number, _DECODER.decode(line)
        except (ValueError, RecursionError):
            broken = number
    if broken:
        warn(f"the last line of {name} ({broken}) is cut short, so it is left out")


_DECODER = json.JSONDecoder(strict=False)


def _lines(name: str, file: IO[bytes]) -> Iterator[str]:
    """In any encoding: only typed text, which is not used, can be other than ASCII."""
    data = file.read(1 << 16)
    decoder = codecs.getincrementaldecoder(wide_encoding(data) or "utf-8")("replace")
    rest = ""
    while data:
        text = rest + decoder.decode(data)
        held_back = "\r" * text.endswith("\r")
        *lines, rest = text.removesuffix("\r").replace("\r\n", "\n").replace("\r", "\n").split("\n")
        rest += held_back
        if max(map(len, [*lines, rest])) > limits.LINE_BYTES:
            raise TrajectoryError(
                f"{name} has a line past the limit of {format_size(limits.LINE_BYTES)}, "
                f"so it is no VPT log; {AGAIN}"
            )
        yield from lines
        data = file.read(1 << 16)
    yield rest.removesuffix("\r")
