"""Chooses which of the datasets without a role become extras.

One episode cannot tell a dummy from a dataset that is cut short, so its neighbours decide.
"""

import logging
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import replace
from itertools import chain

from demoprep.errors import TrajectoryError, listing
from demoprep.sources.robot_hdf5.files import datasets_below, opened
from demoprep.sources.robot_hdf5.recording import Hdf5Recording

log = logging.getLogger("demoprep")

_RowShapes = dict[str, tuple[int, ...] | None]
"""By a dataset's path, the shape of its rows, or None unless it has numbers for each step."""


def with_extras(tasks: list[list[Hdf5Recording]]) -> list[list[Hdf5Recording]]:
    """Give extras to the recordings of each task, which is a file of demos or a folder of episodes.

    An extra has a row for each step in at least half of the episodes that have it, in every task.
    Its rows have one shape everywhere, which a simulator's state has only within one scene.
    """
    shapes_by_task = [list(map(_row_shapes, task)) for task in tasks]
    shapes = list(chain.from_iterable(shapes_by_task))
    not_by_step = set(chain.from_iterable(map(_seldom_by_step, shapes_by_task)))
    uneven = _uneven(shapes)
    _note_left_out(not_by_step, "an extra needs numbers for each step")
    _note_left_out(uneven, "an extra needs one shape in all episodes")
    extras = tuple(sorted(set(chain.from_iterable(shapes)) - not_by_step - uneven))
    return [[replace(recording, extras=extras) for recording in task] for task in tasks]


def _row_shapes(recording: Hdf5Recording) -> _RowShapes:
    layout = recording.layout
    shapes: _RowShapes = {}
    # The survey names an episode that cannot be read.
    with suppress(TrajectoryError), opened(recording.file) as file:
        episode = file[recording.group]
        steps = episode[layout.actions].shape[:1]
        for path, dataset in datasets_below(episode, without=layout.never_extras).items():
            is_by_step = dataset.has_numbers and dataset.shape[:1] == steps
            shapes[path] = dataset.shape[1:] if is_by_step else None
    return shapes


def _seldom_by_step(episodes: list[_RowShapes]) -> set[str]:
    votes: Counter[str] = Counter()
    for shapes in episodes:
        for path, shape in shapes.items():
            votes[path] += -1 if shape is None else 1
    return {path for path, vote in votes.items() if vote < 0}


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
