"""BRIDGE: goes when nothing imports it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from demoprep.base.arrays import Array, Columns
from demoprep.reader.batch import Batch, map_arrays
from demoprep.reader.rows import Part, Rows, StepStorage
from demoprep.reader.windows import Windows
from demoprep.shaping.macros import UNLABELLED

_FIELDS_WITHOUT_TIME = ("index", "episode", "weight", "is_demo")


@dataclass(frozen=True)
class ChosenWindows:
    """The windows of a batch that come from one storage.

    Attributes:
        index: (B,) int64, the number by which the user knows each window.
        episode: (B,) int64, the episode that it lies in.
        start: (B,) int64, its first step after the burn-in.
    """

    storage: StepStorage
    index: Array
    episode: Array
    start: Array

    def episode_steps(self) -> Array:
        """Return the (B,) lengths of the windows' episodes."""
        return self.storage.episode_steps(self.episode)

    def rows(self, steps: Array) -> Rows:
        """Return the (B, T) steps as B * T rows, one window after the other."""
        width = steps.shape[1]
        return self.storage.step_rows(
            index=self.index.repeat(width),
            episode=self.episode.repeat(width),
            step=steps.ravel(),
        )

    def actions(self, steps: Array) -> Array:
        """Return the action ids of the (B, T) steps."""
        return self.rows(steps).action.reshape(steps.shape)


def learning_steps(windows: Windows, chosen: ChosenWindows) -> Array:
    """Return what `SequenceBatch.learn` is for these windows, without building their batch."""
    layout = windows.steps(chosen.start, chosen.episode_steps())
    is_labelled = chosen.actions(layout.steps) != UNLABELLED
    learn: Array = layout.past_burn_in & is_labelled
    return learn


def build_sequences(
    build: Callable[[list[Part]], Batch],
    windows: Windows,
    parts: Sequence[ChosenWindows],
    state: Sequence[str] = (),
) -> Batch:
    """Return one batch that has the windows of all parts, in order.

    Args:
        build: Makes a flat batch of rows.
        windows: The length and the burn-in.
        parts: The chosen windows of each storage.
        state: The names of the extras that hold a recurrent state.
    """
    row_parts: list[Part] = []
    layouts = []
    previous_actions = []
    for chosen in parts:
        episode_steps = chosen.episode_steps()
        layout = windows.steps(chosen.start, episode_steps)
        # Padding reads a step of the window itself, because an agent's earlier steps may be gone.
        padding_step = np.minimum(chosen.start, episode_steps - 1)
        steps = np.where(layout.valid, layout.steps, padding_step[:, None])
        row_parts.append((chosen.storage, chosen.rows(steps)))
        layouts.append(layout)
        previous_actions.append(_previous_actions(chosen, steps))
    valid = np.concatenate([layout.valid for layout in layouts])
    past_burn_in = np.concatenate([layout.past_burn_in for layout in layouts])

    batch = _with_time_axis(build(row_parts), valid.shape)
    without_time = {name: getattr(batch, name)[:, 0].copy() for name in _FIELDS_WITHOUT_TIME}
    _zero_padding(batch, valid)
    from demoprep.reader.sequences import SequenceBatch

    return SequenceBatch(
        **(vars(batch) | without_time),
        valid=valid,
        learn=past_burn_in & (batch.action != UNLABELLED),
        first=valid & (batch.step == 0),
        previous_action=np.where(valid, np.concatenate(previous_actions), 0),
        state=_take_state(batch.extras, state, valid),
    )


def _previous_actions(chosen: ChosenWindows, steps: Array) -> Array:
    """Return the action before each of the (B, T) steps. An episode's first step has none."""
    actions = chosen.actions(np.maximum(steps - 1, 0))
    return np.where(steps > 0, actions, UNLABELLED)


def _with_time_axis(batch: Batch, shape: tuple[int, ...]) -> Batch:
    """Fold every (B * T, ...) array to (B, T, ...). `shape` is (B, T)."""
    return map_arrays(lambda flat: flat.reshape(shape + flat.shape[1:]), batch)


def _zero_padding(batch: Batch, valid: Array) -> None:
    """Set every (B, T, ...) array to zero where there is no step."""
    is_padding = ~valid

    def zero(values: Array) -> None:
        values[is_padding] = 0

    map_arrays(zero, batch)


def _take_state(extras: Columns, names: Sequence[str], valid: Array) -> Columns:
    """Take the recurrent state out of `extras`, as it was at each window's first valid step."""
    window = np.arange(len(valid))
    first_valid = valid.argmax(axis=1)
    return {name: extras.pop(name)[window, first_valid] for name in names if name in extras}
