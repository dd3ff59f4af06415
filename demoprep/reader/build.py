"""Builds batches from rows. `rows.py` explains the axes B, M and K."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from demoprep.base.arrays import Array, Columns
from demoprep.base.frames import FrameShape
from demoprep.data.minecraft import POV
from demoprep.reader.batch import Batch, NStep, map_arrays
from demoprep.reader.recycler import Recycler
from demoprep.reader.rows import Part, Rows, Storage
from demoprep.reader.view import View
from demoprep.shaping.rewards import discounts, n_step_returns
from demoprep.shaping.stacks import ZEROS, stack_steps

# Positions on the axis M. Without `next_obs`, the n-step observation moves up, and is still last.
_OBS = 0
_NEXT_OBS = 1
_N_STEP_OBS = -1

# Repeating these is quicker than `np.ones` and `np.full`, by about 1% of a batch of 32.
_WEIGHT = np.ones(1, np.float32)
_IS_DEMO = {False: np.array([False]), True: np.array([True])}

Origins = Sequence[tuple[Storage, Array]]
"""The storage and the `Rows.location` of each part of a batch."""


@dataclass(slots=True)
class PreparedBatch:
    """A batch that lacks only its frames, and where to find them.

    Attributes:
        stacks: (M, B, K) int64, the observation number of each frame, or `ZEROS` for padding.
    """

    batch: Batch
    origins: Origins
    stacks: Array


class BatchBuilder:
    """Turns rows into a `Batch`, with the stacks, discounts and n-step targets of a view.

    A batch may have several parts, such as demonstrations and an agent's steps. The small arrays
    are built for each part and joined. The frames are too large to copy twice, so every part
    writes them straight into one array.

    Attributes:
        frame: The (H, W, C) of a frame, or None for data without images. A buffer without a
            dataset sets it when its first step arrives.
    """

    def __init__(self, view: View, frame: FrameShape | None) -> None:
        self._view = view
        self.frame = frame
        self._memory = Recycler()

    def build(self, parts: Sequence[Part]) -> Batch:
        """Return one batch that has the rows of all parts, in order."""
        return self.finish(self.prepare(parts))

    def prepare(self, parts: Sequence[Part]) -> PreparedBatch:
        """Build all of a batch but its frames."""
        if len(parts) == 1:
            storage, rows = parts[0]
            steps = self.observation_steps(rows)
            batch = self._without_frames(storage, rows, steps)
        else:
            batches = []
            steps_of_parts = []
            for storage, rows in parts:
                steps = self.observation_steps(rows)
                steps_of_parts.append(steps)
                batches.append(self._without_frames(storage, rows, steps))
            batch = _concatenate(batches)
            steps = np.concatenate(steps_of_parts, axis=1)
        return PreparedBatch(
            batch=batch,
            origins=[(storage, rows.location) for storage, rows in parts],
            stacks=stack_steps(steps, self._view.frame_stack, self._view.padding),
        )

    def finish(self, prepared: PreparedBatch) -> Batch:
        """Read the frames of a prepared batch into it, and return it."""
        if self.frame:
            self._add_frames(prepared.batch, prepared.origins, prepared.stacks)
        return prepared.batch

    def observation_steps(self, rows: Rows) -> Array:
        """Return the (M, B) numbers of the observations that each row needs.

        An n-step target covers the row itself and n - 1 further steps, up to the episode's end.
        For a macro of 3 steps that starts at step 4, with n = 3:

            observation   4     5     6     7     8     9
                          |------ row ------|--1--|--2--|
                         obs             next_obs    n-step next_obs
        """
        view = self._view
        end = rows.step + rows.duration
        steps = [rows.step]
        if view.next_obs:
            steps.append(end)
        if view.n_step:
            steps.append(np.minimum(end + (view.n_step - 1), rows.episode_steps))
        return np.array(steps)

    def _without_frames(self, storage: Storage, rows: Rows, steps: Array) -> Batch:
        """Build all of one part but its frames. `steps` are its (M, B) observations."""
        view = self._view
        count = len(rows.index)
        done = rows.step + rows.duration == rows.episode_steps
        terminated = done & rows.episode_terminated
        fields = storage.observations(rows.location, steps)

        next_obs: Columns = {}
        if view.next_obs:
            next_obs = _observation(fields, _NEXT_OBS)
        n_step = None
        if view.n_step:
            n_step = self._n_step(
                storage,
                rows,
                n=view.n_step,
                end=steps[_N_STEP_OBS],
                next_obs=_observation(fields, _N_STEP_OBS),
            )
        return Batch(
            obs=_observation(fields, _OBS),
            next_obs=next_obs,
            action=rows.action,
            reward=rows.reward,
            raw_reward=rows.raw_reward,
            discount=discounts(view.gamma, rows.duration, terminated),
            terminated=terminated,
            truncated=done ^ terminated,
            done=done,
            duration=rows.duration,
            episode=rows.episode,
            step=rows.step,
            index=rows.index,
            controls=storage.controls(rows.location, rows.step),
            n_step=n_step,
            weight=_WEIGHT.repeat(count),
            is_demo=_IS_DEMO[storage.is_demo].repeat(count),
            extras=storage.extras(rows.location, rows.step),
        )

    def _n_step(self, storage: Storage, rows: Rows, n: int, end: Array, next_obs: Columns) -> NStep:
        """Build the n-step targets, which stop at the (B,) observations `end`."""
        gamma = self._view.gamma
        row_end = rows.step + rows.duration
        further_steps = row_end[:, None] + np.arange(n - 1)  # (B, n - 1)
        # Steps past the episode's end do not exist. They read its last step, and count as zero.
        last_step = end[:, None] - 1
        further_rewards = storage.rewards(rows.location, np.minimum(further_steps, last_step))
        further_rewards *= further_steps <= last_step

        duration = end - rows.step
        terminated = (end == rows.episode_steps) & rows.episode_terminated
        return NStep(
            reward=n_step_returns(rows.reward, rows.duration, further_rewards, gamma),
            next_obs=next_obs,
            discount=discounts(gamma, duration, terminated),
            duration=duration,
        )

    def _add_frames(self, batch: Batch, origins: Origins, stacks: Array) -> None:
        """Put the frames of the (M, B, K) `stacks` into the batch."""
        view = self._view
        frames: Array | list[Array]
        if view.share_frames and view.next_obs and _has_no_macro(batch):
            frames = self._read_shared(origins, stacks)
        else:
            frames = self._read(origins, stacks)
        batch.obs[POV] = frames[_OBS]
        if view.next_obs:
            batch.next_obs[POV] = frames[_NEXT_OBS]
        if batch.n_step:
            batch.n_step.next_obs[POV] = frames[_N_STEP_OBS]

    def _read_shared(self, origins: Origins, stacks: Array) -> list[Array]:
        """Return M arrays of stacks, of which the first two are views of the same K + 1 frames.

        frame       5  6  7  8  9
        obs         |--------|
        next_obs       |--------|
        """
        newest = stacks[_NEXT_OBS, :, -1:]
        joined = np.concatenate([stacks[_OBS], newest], axis=1)  # (B, K + 1)
        shared = self._read(origins, joined[None])[0]
        frames = [shared[:, :-1], shared[:, 1:]]
        if self._view.n_step:
            frames.append(self._read(origins, stacks[None, _N_STEP_OBS])[0])
        return frames

    def _read(self, origins: Origins, stacks: Array) -> Array:
        """Return the (M, B, K, H, W, C) frames of the (M, B, K) observation numbers."""
        assert self.frame
        frames = self._memory.empty(stacks.shape + self.frame)
        pads_with_zeros = self._view.padding == "zeros"
        existing = stacks
        if pads_with_zeros:
            # Padding is read as the episode's first frame, and blanked below.
            existing = np.maximum(stacks, 0)
        start = 0
        for storage, location in origins:
            stop = start + location.shape[1]
            storage.frames(location, existing[:, start:stop], frames[:, start:stop])
            start = stop
        if pads_with_zeros:
            frames[stacks == ZEROS] = 0
        return frames


def _observation(fields: Columns, position: int) -> Columns:
    """Pick one observation of each row from (M, B, ...) fields."""
    return {name: values[position] for name, values in fields.items()}


def _has_no_macro(batch: Batch) -> bool:
    """Every duration is 1 or more, so they add up to the row count only if all are 1."""
    return bool(np.add.reduce(batch.duration) == len(batch))


def _concatenate(batches: Sequence[Batch]) -> Batch:
    """Join the parts of a batch. An extra that only some parts have is zero in the others."""
    extras = {name: values for batch in batches for name, values in batch.extras.items()}
    for name, values in extras.items():
        for batch in batches:
            if name not in batch.extras:
                batch.extras[name] = np.zeros((len(batch), *values.shape[1:]), values.dtype)
    return map_arrays(lambda *arrays: np.concatenate(arrays), *batches)
