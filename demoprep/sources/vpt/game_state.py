"""Follows the game's state through a VPT log: the counters, the inventory and the pose.

These are the parts of a line that are read. BASALT logs have none of them:

    {"xpos": 841.4, "ypos": 63.0, "zpos": 24.9, "pitch": 8.1, "yaw": -112.4,
     "inventory": [{"type": "oak_planks", "quantity": 59}],
     "stats": {"minecraft.mine_block:minecraft.oak_log": 5}}

Line t is taken as the state before action t, as its frame is. So a rise belongs to the action of
the line before the one that first shows it, and what the last action did is not known:

    line        0     1     2     3
    oak_log     5     5     6     6
    action         0     1     2     3
    event             mine_block:oak_log
"""

import math
import sys
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from demoprep.base.arrays import Array
from demoprep.data.conventions import GAIN_PREFIX
from demoprep.data.events import TickEvents, merged
from demoprep.data.notices import Effect, Notice, Warn
from demoprep.errors import TrajectoryError

_NAMESPACE = "minecraft."
_CUSTOM_COUNTERS = "minecraft.custom:"  # These are mostly clocks and distances.
_PLAY_CLOCK = "minecraft.custom:minecraft.play_one_minute"  # It counts the ticks in one world.
_NEW_ITEM_EVENTS = ("craft_item", "pickup")
_POSE_KEYS = ("xpos", "ypos", "zpos", "pitch", "yaw")
_UNKNOWN_POSE = array("d", [math.nan] * len(_POSE_KEYS))

# These bound the memory of the events. Five minutes of play have a few thousand.
_MOST_EVENTS = 1_000_000
_LONGEST_NAME = 100

FORM_ERRORS = (TypeError, ValueError, AttributeError, KeyError, OverflowError)
"""What reading a JSON value of another form than the expected one can raise."""

Amounts = dict[str, float]
"""A number for each count, such as how far it went up, by the name of its event."""


class GameState:
    """Takes a log's lines in order.

    The actions do not depend on the state. So a part of it that has another form is passed over
    with a warning, and the recording is still converted.
    """

    def __init__(self, file_name: str, warn: Warn) -> None:
        self._file_name = file_name
        self._warn = warn
        self._warned: set[str] = set()
        self._counters = _Counters()
        self._inventory = _Inventory()
        self._gui_visit = _GuiVisit()
        self._line_count = 0
        self._poses = array("d")
        self._event_ticks = array("q")
        self._event_amounts = array("d")
        self._event_names: list[str] = []

    def add(self, record: dict[str, Any]) -> None:
        """Add one line."""
        self._poses.extend(_pose_in(record))
        rises = self._follow(record, "stats", self._counters.rises)
        changes = self._follow(record, "inventory", self._inventory.changes)
        if rises or changes:
            self._add_events(rises | self._gui_visit.gains(changes, rises))
        if not record.get("isGuiOpen"):
            self._gui_visit.end()
        self._line_count += 1

    def events(self) -> TickEvents:
        """Return the rises of the counters and of the inventory."""
        unordered = TickEvents(
            tick=np.array(self._event_ticks, np.int64),
            name=np.array(self._event_names, np.str_),
            amount=np.array(self._event_amounts, np.float64),
        )
        return merged([unordered])

    def poses(self) -> Array | None:
        """Return (T, 5) x, y, z, pitch and yaw, with NaN for a line without them, or None."""
        poses = np.frombuffer(self._poses).reshape(-1, len(_POSE_KEYS))
        return None if np.isnan(poses).all() else poses

    def _follow(
        self, record: dict[str, Any], key: str, compare: Callable[[Any], Amounts]
    ) -> Amounts:
        """Return what `compare` makes of one part of a line, or nothing if it has another form."""
        value = record.get(key)
        if value is None:
            return {}
        try:
            return _checked(compare(value))
        except FORM_ERRORS:
            if key not in self._warned:
                self._warned.add(key)
                where = f"tick {self._line_count} of {self._file_name}"
                text = f"{where} has {key!r} in another form than VPT's, which gives no events"
                self._warn(Notice(text, Effect.NONE))
            return {}

    def _add_events(self, rises: Amounts) -> None:
        if len(self._event_names) + len(rises) > _MOST_EVENTS:
            raise TrajectoryError(
                f"tick {self._line_count} of {self._file_name} passes the limit of "
                f"{_MOST_EVENTS:,} events; split the recording"
            )
        for name, amount in rises.items():
            self._event_amounts.append(amount)
            self._event_ticks.append(self._line_count - 1)
            self._event_names.append(sys.intern(name))  # Equal names share one string.


def _pose_in(record: dict[str, Any]) -> Iterable[float]:
    """A pose of another form is as unknown as that of a line without one."""
    if "xpos" not in record:
        return _UNKNOWN_POSE
    try:
        return array("d", [record[key] for key in _POSE_KEYS])
    except FORM_ERRORS:
        return _UNKNOWN_POSE


def _checked(amounts: Amounts) -> Amounts:
    for name, amount in amounts.items():
        if len(name) > _LONGEST_NAME or not name.isprintable() or not math.isfinite(amount):
            raise ValueError(name)
    return amounts


class _Counters:
    """Finds the rises in `stats`, which run on through all files of a session.

    The first line that has any is the baseline. From then on a counter that is absent is 0,
    because the game lists one only once it has risen. A fall is no event. If the game's play time
    falls, the world is a new one, and that line is the baseline.

    The `custom` counters give no events. The game counts smelting as `craft_item`.
    """

    def __init__(self) -> None:
        self._last: dict[str, Any] = {}
        self._vanished: dict[str, Any] = {}  # The last values of counters that a line left out.

    def rises(self, stats: dict[str, Any]) -> Amounts:
        """Compare a line's `stats` with the last. Empty ones say nothing, and are passed over."""
        last = self._last
        changed = [key for key, count in stats.items() if last.get(key) != count]
        if not stats:
            return {}
        self._last = stats
        is_new_world = stats.get(_PLAY_CLOCK, math.inf) < last.get(_PLAY_CLOCK, 0)
        if not last or is_new_world:
            self._vanished = {}
            return {}

        rises = {}
        new_count = 0
        for key in changed:
            if key not in last:
                new_count += 1
            if key.startswith(_CUSTOM_COUNTERS):
                continue
            before = last[key] if key in last else self._before_absence(key, stats[key])
            if stats[key] > before:
                rises[_event_name(key)] = stats[key] - before
        if len(stats) - new_count < len(last):
            for key in last.keys() - stats.keys():
                if last[key] and not key.startswith(_CUSTOM_COUNTERS):
                    self._vanished[key] = last[key]
        return rises

    def _before_absence(self, key: str, count: float) -> float:
        """Return what a counter that appears rose from. Back with no less, it was only left out."""
        earlier: float = self._vanished.pop(key, 0)
        return earlier if count >= earlier else 0


class _Inventory:
    """Finds the changes in `inventory`. The first line that has one is the baseline.

    Any rise counts, so an item that is taken from a chest is a gain too.
    """

    def __init__(self) -> None:
        self._stacks: list[dict[str, Any]] | None = None
        self._totals: Amounts = {}

    def changes(self, stacks: list[dict[str, Any]]) -> Amounts:
        """Return by how much each item's stacks together have risen or fallen, by `gain:ITEM`."""
        if stacks == self._stacks:
            return {}
        totals: Amounts = {}
        for stack in stacks:
            name = GAIN_PREFIX + stack["type"]
            totals[name] = totals.get(name, 0) + stack["quantity"]

        before = totals if self._stacks is None else self._totals
        self._stacks = stacks
        self._totals = totals
        return {name: totals.get(name, 0) - before.get(name, 0) for name in totals | before}


class _GuiVisit:
    """Tells gains from what comes back while one GUI stays open.

    A stack on the cursor or in the crafting grid is in no slot, so moving it is a fall and a rise.
    What the counters show to be crafted or picked up is new, even if as many have left before.
    """

    def __init__(self) -> None:
        self._away: defaultdict[str, float] = defaultdict(float)
        # What is known to be new, less the gains so far. It is below 0 while the counters lag.
        self._expected: defaultdict[str, float] = defaultdict(float)

    def gains(self, changes: Amounts, rises: Amounts) -> Amounts:
        """Return the gains among a line's `changes` of the inventory, given its counters' rises."""
        for event, amount in rises.items():
            kind, _, item = event.partition(":")
            if kind in _NEW_ITEM_EVENTS:
                self._expected[GAIN_PREFIX + item] += amount

        gains = {}
        for name, change in changes.items():
            if change < 0:
                self._away[name] -= change
            elif gain := change - self._take_back(name, change):
                self._expected[name] -= gain
                gains[name] = gain
        return gains

    def end(self) -> None:
        """Forget what has left. It was used, dropped or stored."""
        self._away.clear()
        self._expected.clear()

    def _take_back(self, name: str, rise: float) -> float:
        """Return how much of a rise had left before, and count that as back."""
        known_new = min(max(self._expected[name], 0), rise)
        returned = min(self._away[name], rise - known_new)
        self._away[name] -= returned
        return returned


def _event_name(counter: str) -> str:
    """Return mine_block:oak_log for minecraft.mine_block:minecraft.oak_log."""
    kind, _, name = counter.partition(":")
    return f"{kind.removeprefix(_NAMESPACE)}:{name.removeprefix(_NAMESPACE)}"
