"""The `demoprep convert` commands that get rid of warnings, quoted for a POSIX shell.

Each writes to a folder that does not exist yet, so what was inspected stays as it is.
"""

import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from demoprep.pipeline.globs import ExactGlobs
from demoprep.pipeline.goal import goal_return_of_task
from demoprep.report.contents import Contents
from demoprep.store.manifest import EpisodeRecord

# A file's name has at most 255 bytes, and a character at most 4.
_MOST_NAME_CHARACTERS = 55


@dataclass(frozen=True)
class Remedy:
    """What to do, in sentences, and the command that does it. That is empty if none can."""

    text: str
    command: str


class Remedies:
    """Makes the remedies for the episodes of one dataset or source."""

    def __init__(self, contents: Contents) -> None:
        self._contents = contents
        self._recipe = contents.spec.recipe
        tasks = {episode.name: episode.task for episode in contents.episodes}
        for name, recording in contents.recordings.items():
            tasks[name] = recording.origin.task
        self._globs = ExactGlobs(tasks)
        # `convert` refuses a source that mixes buttons and vectors.
        self._other_family_globs = self._globs.of_many(contents.other_family)
        self.cut_at_goal = self._cut_at_goal()
        """The remedy that ends every episode at its goal, or None if no conversion can."""

    def exclusion(self, names: Sequence[str], *, advice: str, label: str) -> Remedy:
        """Leave out these episodes and no other. `label` goes into the new folder's name."""
        if len(names) == len(self._contents.episodes):
            return Remedy(f"{advice} No other episode would be left, so add recordings first.", "")
        globs = [self._globs.of(name) for name in names]
        if not all(globs):
            return Remedy(f"{advice} Rename it first, as no --exclude tells it from another.", "")
        flags = [f"--exclude={glob}" for glob in globs]
        return self._remedy(advice, flags=flags, label=f"without-{label}")

    def _cut_at_goal(self) -> Remedy | None:
        episodes = self._contents.episodes
        if not all(self._can_be_cut_at_goal(episode) for episode in episodes):
            return None
        advice = "End every episode at its goal."
        flags = ["--cut=goal"]
        if self._recipe.episodes.goal_return is None:
            # A recipe has one goal for all its tasks.
            goal_returns = {goal_return_of_task(episode.task) for episode in episodes}
            if len(goal_returns) > 1 or None in goal_returns:
                return None
            flags.append(f"--goal-return={goal_returns.pop()}")
            if any(one.terminated and not one.profile.get("reached_goal") for one in episodes):
                advice += " One that never reaches it then counts as truncated."
        return self._remedy(advice, flags=flags, label="cut")

    def _can_be_cut_at_goal(self, episode: EpisodeRecord) -> bool:
        """Whether the frame is at hand on which the episode would end after `--cut goal`."""
        if episode.recorded_frame is None:
            return True
        ticks_after_goal: int = episode.profile.get("ticks_after_goal", 0)
        if ticks_after_goal:
            return (episode.ticks - ticks_after_goal) % self._recipe.frame_skip == 0
        # With no goal to end at, it would grow back to its length before `--cut last_reward`.
        is_cut = self._recipe.episodes.cut != "none" and episode.ticks < episode.recorded_ticks
        return episode.profile.get("reached_goal") or not is_cut

    def _remedy(self, advice: str, *, flags: list[str], label: str) -> Remedy:
        flags = [*flags, *(f"--exclude={glob}" for glob in self._other_family_globs)]
        function = self._recipe.reward.macro_function
        if function:
            text = (
                f"{advice} The dataset does not store your function {function['name']}, so convert "
                f"it into a new folder with your --macro-reward and {shlex.join(flags)}"
            )
            return Remedy(text, "")
        source = self._contents.path
        paths = [_as_argument(source), _as_argument(_new_folder(source, label))]
        return Remedy(advice, shlex.join(["demoprep", "convert", *paths, *flags]))


def _new_folder(source: Path, label: str) -> Path:
    """Name a folder that does not exist, beside the source if that place can be written."""
    if source.name in ("", ".."):
        source = Path(os.path.abspath(source))
    parent = source.parent if os.access(source.parent, os.W_OK) else Path.cwd()
    source_name = source.stem if source.is_file() else source.name
    name = f"{source_name[:_MOST_NAME_CHARACTERS]}-{label}"
    folder = parent / name
    numbers = count(2)
    while os.path.lexists(folder):
        folder = parent / f"{name}-{next(numbers)}"
    return folder


def _as_argument(path: Path) -> str:
    """Write a path so that `convert` takes it neither for a flag nor for a home folder."""
    text = str(path)
    return str(path.absolute()) if text.startswith(("-", "~")) else text
