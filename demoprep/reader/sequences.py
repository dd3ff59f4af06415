"""Sequences: the windows that a recurrent learner trains on, as batches with a time axis.

Each step of each sequence is built as an ordinary row. The B * T rows are then folded to (B, T).
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from demoprep.base import checks, limits
from demoprep.base.arrays import Array, Columns, ceil_div
from demoprep.reader.batch import Batch, map_arrays
from demoprep.reader.starts import around
from demoprep.reader.store import ROWS_END, Rows, Store, step_rows
from demoprep.shaping.macros import UNLABELLED

_FIELDS_WITHOUT_TIME = ("index", "episode", "weight", "is_demo")


@dataclass(frozen=True, eq=False, repr=False)
class SequenceBatch(Batch):
    """B sequences of T primitive steps. `Batch`'s arrays are (B, T, ...), and zero where padded.

    `index`, `episode`, `weight`, `probability` and `is_demo` stay (B,). An unlabelled step has the
    action -1.

    Attributes:
        valid: (B, T) bool, the steps that exist.
        learn: (B, T) bool, those that are past the burn-in and have a label.
        first: (B, T) bool, an episode's first step, where a recurrent state is reset.
        previous_action: (B, T) int64, or -1 where there is none.
        state: The recurrent state that was added with each sequence's first valid step.
    """

    valid: Array
    learn: Array
    first: Array
    previous_action: Array
    state: Columns


@dataclass(frozen=True)
class SequenceCut:
    """Sequences of `length` learning steps, each with the `burn_in` steps before them.

    With length 5 and burn-in 3, an episode with the steps 0 to 11 has three. A dot is padding:

        . . . | 0 1 2 3 4        2 3 4 | 5 6 7 8 9        7 8 9 | 10 11 . . .
    """

    length: int
    burn_in: int = 0

    def __post_init__(self) -> None:
        # The checks give Python's integers. NumPy's small ones would overflow in sums.
        vars(self).update(
            length=checks.integer("length", self.length, 1, limits.TICKS),
            burn_in=checks.integer("burn_in", self.burn_in, 0, limits.TICKS),
        )

    @property
    def offsets(self) -> Array:
        """The (T,) distances of a sequence's steps from its first learning step."""
        return np.arange(-self.burn_in, self.length)

    def count(self, lengths: Array) -> Array:
        """Return how many sequences episodes of these lengths have."""
        return ceil_div(lengths, self.length)

    def lay_out(self, starts: Array, lengths: Array) -> tuple[Array, Array]:
        """Lay out sequences by their (B,) first learning steps and their episodes' lengths.

        Returns:
            The (B, T) steps, and a mask of those that exist. Padding has the nearest step that
            exists. That lies in the sequence itself, whereas an agent's earlier steps may be gone.
        """
        return around(starts, self.offsets, lengths)


@dataclass(frozen=True)
class Chosen:
    """The sequences of a batch that come from one store.

    Attributes:
        index: (B,) int64, the number by which the user knows each sequence.
        episode: (B,) int64, the episode that it lies in.
        start: (B,) int64, its first step after the burn-in.
    """

    store: Store
    index: Array
    episode: Array
    start: Array


def learning_steps(cut: SequenceCut, chosen: Chosen) -> Array:
    """Return what `SequenceBatch.learn` is for these sequences, without building their batch."""
    location = chosen.store.locate(chosen.episode)
    steps, valid = cut.lay_out(chosen.start, location[ROWS_END])
    actions = chosen.store.take("steps", location[..., None], steps)["action"]
    learn: Array = valid & (cut.offsets >= 0) & (actions != UNLABELLED)
    return learn


def sequence_batch(
    build: Callable[[list[Rows]], Batch],
    cut: SequenceCut,
    parts: Sequence[Chosen],
    state: Sequence[str] = (),
) -> SequenceBatch:
    """Return one batch that has the sequences of all parts, in order.

    Args:
        build: Makes a flat batch of rows.
        state: The names of the extras that hold a recurrent state.
    """
    row_parts = []
    masks = []
    previous_actions = []
    for chosen in parts:
        store = chosen.store
        steps, valid = cut.lay_out(chosen.start, store.locate(chosen.episode)[ROWS_END])
        width = steps.shape[1]
        rows = step_rows(
            store, chosen.index.repeat(width), chosen.episode.repeat(width), steps.ravel()
        )
        before = store.take("steps", rows.location, np.maximum(rows.step - 1, 0))["action"]
        row_parts.append(rows)
        masks.append(valid)
        previous_actions.append(np.where(rows.step > 0, before, UNLABELLED))
    valid = np.concatenate(masks)
    is_padding = ~valid

    def fold(flat: Array) -> Array:
        values = flat.reshape(valid.shape + flat.shape[1:])
        values[is_padding] = 0
        return values

    flat = build(row_parts)
    firsts = slice(None, None, valid.shape[1])
    without_time = {name: getattr(flat, name)[firsts].copy() for name in _FIELDS_WITHOUT_TIME}
    batch = map_arrays(fold, flat)
    return SequenceBatch(
        **(vars(batch) | without_time),
        valid=valid,
        learn=valid & (cut.offsets >= 0) & (batch.action != UNLABELLED),
        first=valid & (batch.step == 0),
        previous_action=fold(np.concatenate(previous_actions)),
        state=_take_state(batch.extras, state, valid),
    )


def _take_state(extras: Columns, names: Sequence[str], valid: Array) -> Columns:
    """Take the recurrent state out of `extras`, as it was at each window's first valid step."""
    window = np.arange(len(valid))
    first_valid = valid.argmax(axis=1)
    return {name: extras.pop(name)[window, first_valid] for name in names if name in extras}
