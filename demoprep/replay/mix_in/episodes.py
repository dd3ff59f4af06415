"""Finds which steps given to a `MixInBuffer` follow one another, and which episodes are whole.

A reader's `Batch` says where each row lies. A dict has its end flags, and may have an episode id
and a step counter under the reader's names or RLlib's.

Throughout, a call brings N steps, and `ends` is (N,) bool: the steps that are flagged as the last
of an episode.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from demoprep.base.arrays import Array, Columns
from demoprep.errors import UsageError, listing
from demoprep.reader.sequences import SequenceCut
from demoprep.replay.arguments import row_count
from demoprep.replay.mix_in.rollouts import Rollout

_END_KEYS = ("done", "terminated", "truncated")
_ID_KEYS = ("eps_id", "episode")
_NUMBERS_IN_A_PART = 1 << 48
_COUNTER_KEYS = ("t", "step")
_REMEMBERED_EPISODES = 4096
"""The end of a dropped episode may never come, so only the newest of their ids are remembered."""


@dataclass(frozen=True)
class History:
    """What earlier calls tell about the next one. The fields' names are keys of a saved state.

    Attributes:
        unfinished: The ids of the dropped episodes whose end has not come. None stands for one
            with no id.
        last_row: The index, the episode and the next step of the last row from a reader.
        counter_restarts: Whether the step counter has been seen to begin again with an episode.
        into_episode: The steps so far of the episode that the next sequence may continue.
    """

    unfinished: tuple[Any, ...] = ()
    last_row: tuple[int, int, int] = (-1, -1, 0)
    counter_restarts: bool = False
    into_episode: int = 0


def end_flags(rollouts: Sequence[Rollout], unit: str) -> Array:
    """Return `ends`, on which policies in lockstep must agree. Timesteps have none."""
    ends, *others = (_end_flags(rollout.columns, unit) for rollout in rollouts)
    if not all(np.array_equal(ends, other) for other in others):
        raise UsageError(
            "in lockstep all policies need equally many rows and the same episode ends"
        )
    return ends


def find_sequences(
    rollout: Rollout, ends: Array, history: History, cut: SequenceCut
) -> tuple[Array, Array, History]:
    """Return each sequence's first step, its steps of burn-in, and the next call's history.

    A dict's steps are taken to be consecutive. A reader's may jump, which ends a sequence too.
    """
    if not len(ends):
        return np.arange(0), np.arange(0), history
    cuts = ends[:-1]
    earlier_steps = history.into_episode
    if rollout.reader_index is not None:
        follows, _, history = _reader_rows(rollout.reader_index, rollout.columns, history)
        cuts = cuts | ~follows[1:]
        if not follows[0]:
            earlier_steps = 0

    starts = []
    burn_ins = []
    for start, stop in _runs_between(cuts):
        episode_start = start if start else -earlier_steps
        for first in range(start, stop, cut.length):
            starts.append(first)
            burn_ins.append(min(first - episode_start, cut.burn_in))
    history = replace(history, into_episode=0 if ends[-1] else len(ends) - episode_start)
    return np.array(starts), np.array(burn_ins), history


def find_whole_episodes(rollout: Rollout, ends: Array, history: History) -> tuple[Array, History]:
    """Return an (N,) mask of the steps of whole episodes, and the next call's history."""
    if not len(ends):
        return ends, history
    if rollout.reader_index is None:
        return _whole_in_columns(rollout.columns, ends, history)
    follows, is_first, history = _reader_rows(rollout.reader_index, rollout.columns, history)
    kept = np.zeros(len(ends), bool)
    for start, stop in _runs_between(ends[:-1] | ~follows[1:]):
        kept[start:stop] = is_first[start] and ends[stop - 1]
    return kept, history


def _end_flags(columns: Columns, unit: str) -> Array:
    if unit == "timesteps":
        return np.zeros(row_count(columns), bool)
    flags = [columns[key] for key in _END_KEYS if key in columns]
    if not flags or any(flag.ndim != 1 for flag in flags):
        raise UsageError(f"{unit} need one flag per row in {listing(_END_KEYS)}")
    ends: Array = np.any(flags, axis=0)
    return ends


def _runs_between(cuts: Array) -> list[tuple[int, int]]:
    """Return the start and stop of each run of N steps, given which of the N - 1 gaps are cuts.

    The cuts [False, True, False, False] split five steps into the runs (0, 2) and (2, 5).
    """
    inner_edges = (np.flatnonzero(cuts) + 1).tolist()
    return list(pairwise([0, *inner_edges, len(cuts) + 1]))


def _whole_in_columns(columns: Columns, ends: Array, history: History) -> tuple[Array, History]:
    """Judge a dict's episodes. One is whole if it has its end flag and does not lack its start.

    It lacks its start if it is the rest of an episode that was dropped, or if the step counter is
    known to restart with each episode. A counter at 0 overrules both.
    """
    ids = _first_usable(columns, _ID_KEYS)
    counter = _first_usable(columns, _COUNTER_KEYS)
    runs = _runs_between(_episode_cuts(ends, ids))

    starts_at_zero = [counter is not None and counter[start].item() == 0 for start, _ in runs]
    counter_restarts = history.counter_restarts or any(starts_at_zero[1:])
    if len(runs) > 1 and not counter_restarts and ids is None:
        # The counter runs on through the episodes of this call, so its first 0 tells nothing.
        starts_at_zero[0] = False

    unfinished = list(history.unfinished)
    kept = np.zeros(len(ends), bool)
    for (start, stop), is_at_zero in zip(runs, starts_at_zero, strict=True):
        episode = None if ids is None else ids[start].item()
        is_rest_of_dropped = episode in unfinished
        if is_rest_of_dropped:
            unfinished.remove(episode)
        if ends[stop - 1]:
            kept[start:stop] = is_at_zero or not (is_rest_of_dropped or counter_restarts)
        else:
            unfinished.append(episode)
    remembered = tuple(unfinished[-_REMEMBERED_EPISODES:])
    return kept, History(unfinished=remembered, counter_restarts=counter_restarts)


def _episode_cuts(ends: Array, ids: Array | None) -> Array:
    """Return which of the N - 1 gaps between steps lie between two episodes."""
    follows_end = ends[:-1]
    if ids is None:
        return follows_end
    id_changes = ids[1:] != ids[:-1]
    if not id_changes[follows_end].all():
        # The id stays the same after an end. So it may count the ends, as `cumsum(done)` does,
        # and then it changes on an episode's last step, where no new episode begins:
        #     done   0  0  1  0  1
        #     id     0  0  1  1  2
        id_changes &= ~ends[1:]
    cuts: Array = follows_end | id_changes
    return cuts


def _reader_rows(index: Array, columns: Columns, history: History) -> tuple[Array, Array, History]:
    """Compare each row of a reader's `Batch` with the row before it.

    Returns:
        (N,) bool, the rows that come next after the row before, in the same episode.
        (N,) bool, the rows that are known to be an episode's first.
        The next call's history.
    """
    # The parts of a mix each count their rows and episodes from 0.
    part = columns.get("source", 0) * _NUMBERS_IN_A_PART
    index = index + part
    episode = columns["episode"] + part
    step = columns["step"]
    next_step = step + columns["duration"]
    rows = np.column_stack([index, episode, next_step])  # (N, 3), as `History.last_row` is.
    previous_rows = np.vstack([history.last_row, rows[:-1]])
    previous_index, previous_episode, expected_step = previous_rows.T

    is_next_in_dataset = index == previous_index + 1
    is_same_episode = episode == previous_episode
    if (is_next_in_dataset & is_same_episode & (step < expected_step)).any():
        raise UsageError(
            "the batch's macro rows overlap its other rows, so they are no consecutive steps; "
            'open the dataset with macros=False, or use unit="timesteps"'
        )
    # Steps with no label have no row. So neighbours in a dataset may leave a gap between them,
    # and an episode's first row need not be at step 0.
    follows = is_same_episode & (is_next_in_dataset | (step == expected_step))
    is_first = (step == 0) | (index == part) | (is_next_in_dataset & ~is_same_episode)
    return follows, is_first, History(last_row=tuple(rows[-1].tolist()))


def _first_usable(columns: Columns, keys: Sequence[str]) -> Array | None:
    """Return the first of these columns that has one value, and no NaN, for each step."""
    for key in keys:
        values = columns.get(key)
        if values is None or values.ndim != 1:
            continue
        if values.dtype.kind != "f" or not np.isnan(values).any():
            return values
    return None
