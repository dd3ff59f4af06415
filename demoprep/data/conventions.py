"""What is known of a field or a recording by its name alone, whichever source it comes from.

A user's own trajectory with `attack`, `craft` or `inventory.log` is treated as a MineRL recording
is. This is the only way in which the generic code learns of Minecraft's vocabulary.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache

from demoprep.data import minecraft
from demoprep.data.names import ENUM_NONE

GAIN_PREFIX = "gain:"
"""Put before an item's name, it gives the event for a rise in the count of that item."""

USUAL_RATE = minecraft.TICK_RATE
"""The likeliest frames a second of a video whose source states none."""

USUAL_FRAME = minecraft.MINERL_FRAME
"""The likeliest shape of its frames."""


@dataclass(frozen=True)
class Convention:
    """What a name says of its field. The defaults are those of a name that says nothing.

    Attributes:
        usual_kind: "button" or "enum", or "" if the name does not say.
        is_held: It is a button that stays down for many ticks. Other buttons are tapped.
        values: What it lists as an enum, whether they occur or not. They have the first codes.
        fallback: The value that stands for any which the enum lacks, or "" if those are refused.
        rank: Its place among the fields of its kind in the name of an action, lowest first.
        event: As an observation, the event that each rise of it is, or "" for none.
        when_absent: As an extra, its value in an episode that may lack it, or None if none may.
    """

    usual_kind: str = ""
    is_held: bool = False
    values: tuple[str, ...] = (ENUM_NONE,)
    fallback: str = ""
    rank: int = 0
    event: str = ""
    when_absent: float | None = None

    @property
    def is_button(self) -> bool:
        """Whether an action of this name must be 0 or 1."""
        return self.usual_kind == "button"


_UNKNOWN = Convention()
_BUTTONS = {
    name: Convention("button", is_held=name in minecraft.HELD_BUTTONS, rank=rank)
    for rank, name in enumerate(minecraft.BUTTONS)
}
_ENUMS = {
    name: Convention(
        "enum",
        values=values,
        fallback=minecraft.ENUM_OTHER if name == minecraft.HELD_ITEM else "",
        rank=rank,
    )
    for rank, (name, values) in enumerate(minecraft.MINERL_ENUMS.items())
}
_EXTRAS = {
    minecraft.GUI_OPEN: Convention(when_absent=False),
    minecraft.POSE: Convention(when_absent=math.nan),
}
_BY_NAME = _BUTTONS | _ENUMS | _EXTRAS


@lru_cache(maxsize=4096)
def convention(name: str) -> Convention:
    """Return what is known of the field with this name."""
    if name.startswith(minecraft.INVENTORY_PREFIX):
        return Convention(event=GAIN_PREFIX + name.removeprefix(minecraft.INVENTORY_PREFIX))
    return _BY_NAME.get(name, _UNKNOWN)


def play_sessions(name: str, task: str = "") -> list[str]:
    """Return a tie, such as `vpt:ALIAS-SESSION`, for each session that a recording's name shows."""
    sessions = []
    if session := minecraft.vpt_session(name):
        sessions.append(f"vpt:{session}")
    if minecraft.is_minerl_task(task):  # It has one session under one name in several tasks.
        sessions.append(f"minerl:{name.rpartition('/')[2]}")
    return sessions


def game_rate(task: str, actions: Collection[str]) -> float | None:
    """Return the ticks in a second of a task's recordings with these actions, if that is known."""
    is_vpt = bool(task) and set(minecraft.HOTBAR) <= set(actions)
    return minecraft.TICK_RATE if is_vpt or minecraft.is_minerl_task(task) else None


def canonical_name(key: str) -> str:
    """Return the one name of a field that MineRL's generations spell in several ways."""
    name = key.replace("$", ".")
    return minecraft.COMPASS if name == "compassAngle" else name
