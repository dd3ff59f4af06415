"""Minecraft's vocabulary: the names, buttons, items and rates that MineRL and VPT share.

The names are stored in datasets and are keys of a batch, so none of them can change. The generic
code does not import this module, and asks `conventions` instead.
"""

import re

from demoprep.data.names import CAMERA, ENUM_NONE

TICK_RATE = 20
"""The game's ticks per second."""

# Observations

POV = "pov"
"""The name of the player's view (the frames) among the observations."""

MINERL_FRAME = (64, 64, 3)
"""The height, width and channels of a frame in MineRL's data."""

COMPASS = "compass.angle"
"""The observation that gives the direction of Navigate's target, in degrees."""

HELD_ITEM = "equipped_items.mainhand.type"
"""The observation that names the item in the player's hand."""

INVENTORY_PREFIX = "inventory."
"""Put before an item's name, it gives the observation that counts that item."""

_EQUIPMENT_PREFIX = "equipped_items."

# Actions

HELD_BUTTONS = ("forward", "back", "left", "right", "jump", "sneak", "sprint", "attack")
"""The buttons that a player holds down for many ticks. The other buttons are tapped."""

HOTBAR = tuple(f"hotbar.{slot}" for slot in range(1, 10))
"""The buttons that choose one of the nine slots of the hotbar."""

ESCAPE = "ESC"
"""The button that ends a live BASALT episode."""

BUTTONS = (*HELD_BUTTONS, "use", "drop", "inventory", "swapHands", "pickItem", ESCAPE, *HOTBAR)
"""Every action that is either 0 or 1."""

# Extras

GUI_OPEN = "gui_open"
"""The extra that says whether a VPT player had a menu open, such as the inventory."""

POSE = "pose"
"""The extra that holds a VPT player's x, y, z, pitch and yaw. It is NaN where they are unknown."""

# Enums

ENUM_OTHER = "other"
"""The value that stands for every unlisted item in the hand."""

_TOOLS = ("wooden_axe", "wooden_pickaxe", "stone_axe", "stone_pickaxe", "iron_axe", "iron_pickaxe")

MINERL_ENUMS = {
    "craft": (ENUM_NONE, "torch", "stick", "planks", "crafting_table"),
    "nearbyCraft": (ENUM_NONE, *_TOOLS, "furnace"),
    "nearbySmelt": (ENUM_NONE, "iron_ingot", "coal"),
    "place": (ENUM_NONE, "dirt", "stone", "cobblestone", "crafting_table", "furnace", "torch"),
    "equip": (ENUM_NONE, "air", *_TOOLS),
    HELD_ITEM: (ENUM_NONE, "air", *_TOOLS, ENUM_OTHER),
}
"""The values of MineRL's enums, in the order of the integer codes in the data of 2019.

Listing them gives every dataset the same codes, and lets an agent hold an item that no
demonstration held.
"""

# Recordings

# ALIAS-SESSION-DATE-TIME, as in cheeky-cornflower-setter-02e496ce4abb-20220421-092639. The alias
# belongs to the key, because the same session id is published under many aliases. Clips that were
# cut from such a file carry a suffix, such as ".chunk_000".
_VPT_NAME = re.compile(r"(?P<session>.+-[0-9a-f]{6,})-\d{8}-\d{6}(\D.*)?")


def vpt_session(name: str) -> str | None:
    """Return the ALIAS-SESSION of a VPT name, whatever its folder and letter case."""
    match = _VPT_NAME.fullmatch(name.rpartition("/")[2].casefold())
    return match["session"] if match else None


def is_game_action(name: str) -> bool:
    """Whether this is one of the actions that MineRL's tasks and VPT choose theirs from."""
    return name in BUTTONS or name == CAMERA or name in MINERL_ENUMS


def is_game_observation(name: str) -> bool:
    """Whether this is one of the observations that some of MineRL's tasks have, and some lack."""
    return name == COMPASS or name.startswith((INVENTORY_PREFIX, _EQUIPMENT_PREFIX))


def is_basalt(task: str) -> bool:
    """Whether a task is one of BASALT's, which never give a reward."""
    return "Basalt" in task


def is_minerl_task(name: str) -> bool:
    """Whether this is the name of a MineRL environment, such as `MineRLTreechop-v0`."""
    return re.fullmatch(r"MineRL.*-v\d+", name) is not None
