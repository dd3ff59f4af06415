"""All that the report and the alignment check know of Minecraft: its rate, tasks and extras."""

from collections.abc import Collection

import numpy as np

from demoprep.base.arrays import Array, Columns
from demoprep.data.conventions import game_rate
from demoprep.data.minecraft import ESCAPE, GUI_OPEN, POSE, TICK_RATE, is_basalt, is_game_action
from demoprep.errors import listing
from demoprep.pipeline.minecraft.buttons import button_use
from demoprep.pipeline.minecraft.goals import goal_return_of_task
from demoprep.store.manifest import EpisodeRecord

__all__ = ["TICK_RATE", "button_use", "goal_return_of_task"]


def is_game(tasks: Collection[str], *, actions: Collection[str]) -> bool:
    """Whether data is Minecraft's, by a task or by the names of all of its actions."""
    return any(game_rate(task, actions) for task in tasks) or all(map(is_game_action, actions))


def implies_rewards(episode: EpisodeRecord) -> bool:
    """Whether an episode of the game gives reason to expect rewards in its task."""
    # A recording that was merely cut off, as VPT's are, tells nothing.
    return bool(episode.task) and not is_basalt(episode.task) and not episode.recorded_truncated


def escape_warning(ids: list[int]) -> str:
    """The warning about the action ids that press ESC. It is empty if there are none."""
    return f"{ESCAPE} ends a live BASALT episode; ids that press it: {listing(ids)}" if ids else ""


def filler_of(column: str) -> str:
    """What a column holds in the episodes that did not record it."""
    return "NaN" if column == f"extras/{POSE}" else "0"


def turns_of_the_view(yaw: Array, extras: Columns) -> Array:
    """The (S,) yaw, but for the steps in an open inventory, where the mouse moves the cursor."""
    gui_open = extras.get(GUI_OPEN)
    if gui_open is None or gui_open.shape != yaw.shape:
        return yaw
    return np.where(gui_open, 0, yaw)
