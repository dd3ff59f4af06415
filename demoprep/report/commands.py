"""The commands that the report offers, quoted for a POSIX shell.

A `convert` command gets rid of warnings. It writes to a folder that does not exist yet, so what was
inspected stays as it is. An `inspect` command plays what a page does not hold.
"""

import os
import shlex
from collections.abc import Sequence
from glob import escape
from itertools import count
from pathlib import Path

from demoprep.report import minecraft
from demoprep.report.contents import Contents
from demoprep.store.manifest import EpisodeRecord

# A file's name has at most 255 bytes, and a character at most 4.
_LONGEST_FOLDER_NAME = 55
# A longer name is given by its beginning, so that no name can make the page large.
_LONGEST_EPISODE_NAME = 255

ONE_AT_A_TIME = (
    "These commands do not add up, since each starts from the same data. To apply a second, "
    "inspect the dataset that the first one writes."
)

Remedy = dict[str, str]
"""What to do in sentences, as `remedy`, and the `command` that does it. That may be empty."""


class Remedies:
    """Makes the remedies for the episodes of one dataset or source.

    Attributes:
        cut_at_goal: The remedy that ends every episode at its goal, or None if no conversion can.
    """

    def __init__(self, contents: Contents) -> None:
        self._contents = contents
        self._recipe = contents.manifest.recipe
        self._episodes = contents.manifest.episodes
        # `convert` refuses a source that mixes buttons and vectors.
        self._other_family_globs = contents.globs.of_many(contents.other_family)
        self._source = _as_argument(contents.path)
        self._folder_prefix = _folder_prefix(contents.path)
        self.cut_at_goal = self._cut_at_goal()

    def is_all(self, names: Sequence[str]) -> bool:
        """Whether leaving out these episodes would leave none."""
        return len(names) == len(self._episodes)

    def exclusion(self, names: Sequence[str], *, advice: str, label: str) -> Remedy:
        """Leave out these episodes and no other. `label` goes into the new folder's name."""
        if self.is_all(names):
            return _by_hand(f"{advice} No other episode would be left, so add recordings first.")
        globs = [self._contents.globs.of(name) for name in names]
        if not all(globs):
            return _by_hand(f"{advice} Rename it first, as no --exclude tells it from another.")
        return self._conversion(advice, [f"--exclude={glob}" for glob in globs], f"without-{label}")

    def _cut_at_goal(self) -> Remedy | None:
        if not all(map(self._can_be_cut_at_goal, self._episodes)):
            return None
        advice = "End every episode at its goal."
        flags = ["--cut=goal"]
        if self._recipe.episodes.goal_return is None:
            # A recipe has one goal for all its tasks.
            goal_returns = {minecraft.goal_return_of_task(one.task) for one in self._episodes}
            if len(goal_returns) > 1 or None in goal_returns:
                return None
            flags.append(f"--goal-return={goal_returns.pop()}")
            if any(
                one.terminated and not one.profile.get("reached_goal") for one in self._episodes
            ):
                advice += " One that never reaches it then counts as truncated."
        return self._conversion(advice, flags, "cut")

    def _can_be_cut_at_goal(self, episode: EpisodeRecord) -> bool:
        """Whether the frame is at hand on which the episode would end after `--cut goal`."""
        if not self._contents.spec.cameras:
            return True
        ticks_after_goal: int = episode.profile.get("ticks_after_goal", 0)
        if ticks_after_goal:
            return (episode.ticks - ticks_after_goal) % self._recipe.frame_skip == 0
        # With no goal to end at, it would grow back to its length before `--cut last_reward`.
        is_cut = self._recipe.episodes.cut != "none" and episode.ticks < episode.recorded_ticks
        return episode.profile.get("reached_goal") or not is_cut

    def _conversion(self, advice: str, flags: list[str], label: str) -> Remedy:
        flags = [*flags, *(f"--exclude={glob}" for glob in self._other_family_globs)]
        if function := self._recipe.reward.macro_function:
            return _by_hand(
                f"{advice} The dataset does not store your function {function['name']}, so convert "
                f"it into a new folder with your --macro-reward and {shlex.join(flags)}"
            )
        command = ["demoprep", "convert", self._source, self._new_folder(label), *flags]
        return {"remedy": advice, "command": shlex.join(command)}

    def _new_folder(self, label: str) -> str:
        name = f"{self._folder_prefix}-{label}"
        folders = (f"{name}-{number}" if number > 1 else name for number in count(1))
        return next(folder for folder in folders if not os.path.lexists(folder))


def _by_hand(advice: str) -> Remedy:
    return {"remedy": advice, "command": ""}


def _folder_prefix(source: Path) -> str:
    """How the path of a new folder begins. It is beside the source if that place can be written."""
    if source.name in ("", ".."):
        source = Path(os.path.abspath(source))
    parent = source.parent if os.access(source.parent, os.W_OK) else Path.cwd()
    source_name = source.stem if source.is_file() else source.name
    return _as_argument(parent / source_name[:_LONGEST_FOLDER_NAME])


def _as_argument(path: Path) -> str:
    """Write a path so that `convert` takes it neither for a flag nor for a home folder."""
    text = str(path)
    return str(path.absolute()) if text.startswith(("-", "~")) else text


def watch_command(inspected: Path, page: Path) -> str:
    """The command without its `--episode`. It works from any folder, and keeps this page."""
    stem = page.stem.removesuffix("-episode")
    other_page = page.absolute().with_name(f"{stem}-episode.html")
    return shlex.join(["demoprep", "inspect", str(inspected.absolute()), "--html", str(other_page)])


def episode_argument(contents: Contents, name: str) -> str:
    """The argument of `watch_command` that chooses this episode."""
    if len(name) > _LONGEST_EPISODE_NAME:
        glob = escape(name[:_LONGEST_EPISODE_NAME]) + "*"
    else:
        # If every glob for it matches another episode too, the page plays both.
        glob = contents.globs.of(name) or name
    # With the equals sign, a name may begin with a minus.
    return f"--episode={shlex.quote(glob)}"
