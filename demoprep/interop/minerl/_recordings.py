"""Knows the recordings of one task: their names, which can go into batches, and their steps."""

import logging
import os
from collections import Counter
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from demoprep.data.frames import Frames
from demoprep.errors import TrajectoryError, UsageError
from demoprep.interop.minerl._names import match_ignoring_case
from demoprep.interop.minerl._steps import Step, checked_video, file_arrays, read_steps
from demoprep.sources.find import find
from demoprep.sources.minerl.recording import BLACKLISTED, MineRLRecording, is_blacklisted

log = logging.getLogger("demoprep")


class TaskRecordings:
    """The MineRL recordings in one folder or archive, without the one that MineRL blacklists.

    Attributes:
        by_name: Every recording, whether it is usable or not.
    """

    def __init__(self, path: str) -> None:
        self._path = path
        found = _minerl_recordings(path)
        self.by_name = {name: found[name] for name in found if not is_blacklisted(name)}
        self._videos: dict[str, Frames] = {}  # Of the recordings that have been checked.

    def look_up(self, name_or_path: str) -> MineRLRecording:
        """Find a recording by its name, or by the path of its folder, which may be anywhere."""
        if is_blacklisted(name_or_path):
            raise RuntimeError(f"{name_or_path}: {BLACKLISTED}")

        path_with_separator = os.path.join(self._path, "")
        name = name_or_path.removeprefix(path_with_separator)
        if name in self.by_name:
            return self.by_name[name]

        # A bare name never means a folder that happens to be in the working directory.
        is_path = "/" in name_or_path or "\\" in name_or_path
        if is_path and os.path.isdir(name_or_path):
            in_folder = list(_minerl_recordings(name_or_path).values())
            if len(in_folder) == 1:
                return in_folder[0]

        # The names have forward slashes on every system.
        name = match_ignoring_case(name.replace("\\", "/"), self.by_name)
        if name in self.by_name:
            return self.by_name[name]
        raise FileNotFoundError(
            f"there is no trajectory {name_or_path}; see get_trajectory_names()"
        )

    @cached_property
    def usable_lengths(self) -> dict[str, int]:
        """The number of steps of each recording that can go into batches, by name.

        The others are logged, once.
        """
        lengths = {}
        layouts = {}  # What recordings must have in common to share a batch.
        for name, recording in self.by_name.items():
            try:
                self._videos[name] = checked_video(recording)
                frame = self._videos[name].recorded_frame
                arrays = file_arrays(recording)
            except TrajectoryError as error:
                log.warning("skipped %s: %s", name, error)
                continue
            lengths[name] = len(arrays["reward"])
            shapes = {key: values.shape[1:] for key, values in arrays.items()} | {"": frame}
            layouts[name] = frozenset(shapes.items())

        counts = Counter(layouts.values())
        # In a tie, more arrays win.
        usual = max(counts, key=lambda layout: (counts[layout], len(layout)), default=None)
        reason = "its keys or shapes are not those of the rest, so they cannot share a batch"
        for name, layout in layouts.items():
            if layout != usual:
                log.warning("skipped %s (%d steps): %s", name, lengths.pop(name), reason)
        return lengths

    def total_steps(self, *, at_least: int) -> int:
        """Count the usable steps, and refuse to go on if they are too few for one batch."""
        total = sum(self.usable_lengths.values())
        if total < at_least:
            raise UsageError(f"one batch needs {at_least:,} steps, and {self._path} has {total:,}")
        return total

    def shuffled_names(self, rng: np.random.Generator) -> list[str]:
        """List the usable recordings in a random order."""
        names = list(self.usable_lengths)
        return [names[position] for position in rng.permutation(len(names))]

    def joined_steps(self, names: list[str], *, start: int, stop: int) -> Iterator[Step]:
        """Join these recordings end to end, and yield the steps from `start` up to `stop`.

        With lengths of 4, 3 and 5, a start of 2 and a stop of 9:

            joined step    0 1 2 3   4 5 6   7 8 9 10 11
            own step       0 1 2 3   0 1 2   0 1 2  3  4
            yielded            ^ ^   ^ ^ ^   ^ ^
        """
        for name in names:
            length = self.usable_lengths[name]
            if start < length and stop > 0:
                part = slice(max(start, 0), stop)
                yield from read_steps(self.by_name[name], self._videos[name], part)
            start -= length
            stop -= length


def _minerl_recordings(path: str) -> dict[str, MineRLRecording]:
    """Find the recordings in MineRL's format under a path, and log those that cannot be read."""
    contents = find(path)
    for skipped in contents.skipped:
        log.warning("skipped %s: %s", skipped.name, skipped.reason)
    return {
        name: recording
        for name, recording in contents.recordings.items()
        if isinstance(recording, MineRLRecording)
    }
