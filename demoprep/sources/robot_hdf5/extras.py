"""Chooses which of the datasets without a role become extras.

One episode cannot tell a dummy from a dataset that is cut short, so its neighbours decide.
"""

import logging
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import replace

from demoprep.errors import TrajectoryError, listing
from demoprep.sources.robot_hdf5.files import row_count
from demoprep.sources.robot_hdf5.recording import Hdf5Recording

log = logging.getLogger("demoprep")

_RowShapes = dict[str, tuple[int, ...] | None]
"""By a dataset's path, the shape of its rows, or None unless it has numbers for each step."""


def with_extras(tasks: list[list[Hdf5Recording]]) -> list[list[Hdf5Recording]]:
    """Give extras to the recordings of each file of demos, or of each folder of episodes.

    A dataset is an extra there if at least half of those that have it have a row for each step.
    Its rows must also have one shape everywhere, which a simulator's state has only in one scene.
    """
    shapes = [[_row_shapes(recording) for recording in task] for task in tasks]
    uneven = _uneven([one for task in shapes for one in task])
    chosen = []
    not_by_step = set()
    for task, task_shapes in zip(tasks, shapes, strict=True):
        by_step = _mostly_by_step(task_shapes)
        not_by_step |= {path for one in task_shapes for path in one} - by_step
        extras = tuple(sorted(by_step - uneven))
        chosen.append([replace(recording, extras=extras) for recording in task])
    _note_left_out(not_by_step, "an extra needs numbers for each step")
    _note_left_out(uneven, "an extra needs one shape in all episodes")
    return chosen


def _row_shapes(recording: Hdf5Recording) -> _RowShapes:
    shapes: _RowShapes = {}
    # The survey names an episode that cannot be read.
    with suppress(TrajectoryError), recording.episode() as (_, episode):
        for path in filter(recording.layout.is_other, episode.datasets):
            dataset = episode.datasets[path]
            has_numbers = dataset.dtype.kind in "biuf" and dataset.size
            is_by_step = has_numbers and row_count(dataset) == episode.steps
            shapes[path] = dataset.shape[1:] if is_by_step else None
    return shapes


def _mostly_by_step(episodes: list[_RowShapes]) -> set[str]:
    votes: Counter[str] = Counter()
    for shapes in episodes:
        for path, shape in shapes.items():
            votes[path] += -1 if shape is None else 1
    return {path for path, vote in votes.items() if vote >= 0}


def _uneven(episodes: list[_RowShapes]) -> set[str]:
    seen = defaultdict(set)
    for shapes in episodes:
        for path, shape in shapes.items():
            if shape is not None:
                seen[path].add(shape)
    return {path for path, shapes in seen.items() if len(shapes) > 1}


def _note_left_out(paths: set[str], rule: str) -> None:
    if paths:
        log.warning("note: left out of the HDF5 episodes: %s; %s", listing(sorted(paths)), rule)
