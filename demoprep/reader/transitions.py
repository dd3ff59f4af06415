"""Rows: how a `Batch` is built from any store, and the view of a dataset's rows."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from demoprep.base.arrays import Array, Columns
from demoprep.reader.batch import Batch, NStep, join_batches
from demoprep.reader.options import Options
from demoprep.reader.reader import Reader
from demoprep.reader.recycler import Recycler
from demoprep.reader.store import ROWS_END, TERMINATED, Rows, Store
from demoprep.reader.views import DatasetView, Draft, Origins, Spans
from demoprep.shaping.rewards import discounts, n_step_returns
from demoprep.shaping.stacks import ZEROS, stack_steps

# Positions on the axis M. Without `next_obs`, the n-step observation moves up, and is still last.
_OBS = 0
_NEXT_OBS = 1
_N_STEP_OBS = -1

# Repeating these is quicker than `np.ones` and `np.full`, by about 1% of a batch of 32.
_WEIGHT = np.ones(1, np.float32)
_IS_DEMO = {False: np.array([False]), True: np.array([True])}

Part = tuple[Store, Draft[Batch]]
"""Some rows of a batch, and the store that has their frames."""


class BatchBuilder:
    """Turns rows into a `Batch`, with the stacks, discounts and n-step targets of the options."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._memory: dict[str, Recycler] = defaultdict(Recycler)  # by camera

    def build(self, parts: Sequence[Rows]) -> Batch:
        """Return one batch of these rows, whose stores have the same extras."""
        return self.finish([(rows.store, self.draft_rows(rows)) for rows in parts], extras={})

    def finish(self, parts: Sequence[Part], extras: Mapping[str, Any]) -> Batch:
        """Return one batch of all parts in order, such as demonstrations and an agent's steps.

        The small arrays of the parts are joined. The frames are too large to copy twice, so every
        part writes them straight into one array.

        `extras` has the `shape` and `dtype` of extras that are zeros for a part that lacks them.
        """
        for name, like in extras.items():
            for _, (part, _, _) in parts:
                if name not in part.extras:
                    part.extras[name] = np.zeros((len(part), *like.shape), like.dtype)
        _, (batch, _, stacks) = parts[0]
        if len(parts) > 1:
            batch = join_batches([draft.batch for _, draft in parts])
            stacks = np.concatenate([draft.stacks for _, draft in parts], axis=1)
        return self.add_frames(batch, stacks, [(store, draft.location) for store, draft in parts])

    def draft_rows(self, rows: Rows) -> Draft[Batch]:
        """Build all of a batch but its frames. Its stacks have `ZEROS` for that padding."""
        options = self._options
        store = rows.store
        location = rows.location
        count = len(rows.index)
        end = rows.step + rows.duration
        done = end == location[ROWS_END]
        terminated = np.logical_and(done, location[TERMINATED])
        steps = self._observation_steps(rows, end)
        fields = store.take("obs", location, steps)

        n_step = None
        if options.n_step:
            further_steps = end[:, None] + np.arange(options.n_step - 1)
            n_step_obs = _observation(fields, _N_STEP_OBS)
            n_step = self._n_step(rows, further_steps, steps[_N_STEP_OBS], n_step_obs)
        batch = Batch(
            obs=_observation(fields, _OBS),
            next_obs=_observation(fields, _NEXT_OBS) if options.next_obs else {},
            action=rows.action,
            reward=rows.reward,
            raw_reward=rows.raw_reward,
            discount=discounts(options.gamma, rows.duration, terminated),
            terminated=terminated,
            truncated=done ^ terminated,
            done=done,
            duration=rows.duration,
            episode=rows.episode,
            step=rows.step,
            index=rows.index,
            controls=store.take("controls", location, rows.step),
            n_step=n_step,
            weight=_WEIGHT.repeat(count),
            is_demo=_IS_DEMO[store.is_demo].repeat(count),
            extras=store.take("extras", location, rows.step),
        )
        return Draft(batch, location, stack_steps(steps, options.frame_stack, options.padding))

    def _observation_steps(self, rows: Rows, end: Array) -> Array:
        """Return the (M, B) observations of rows that end at the (B,) observations `end`.

        An n-step target covers the row itself and n - 1 further steps, up to the episode's end.
        For a macro of 3 steps that starts at step 4, with n = 3:

            observation   4     5     6     7     8     9
                          |------ row ------|--1--|--2--|
                         obs             next_obs    n-step next_obs
        """
        options = self._options
        steps = [rows.step]
        if options.next_obs:
            steps.append(end)
        if options.n_step:
            steps.append(np.minimum(end + (options.n_step - 1), rows.location[ROWS_END]))
        return np.array(steps)

    def _n_step(self, rows: Rows, further_steps: Array, end: Array, next_obs: Columns) -> NStep:
        """Build the targets over the (B, n - 1) further steps, up to the (B,) observations."""
        gamma = self._options.gamma
        # Steps past the episode's end do not exist. They read its last step, and count as zero.
        last_step = end[:, None] - 1
        existing = np.minimum(further_steps, last_step)
        further_rewards = rows.store.take("reward", rows.location[..., None], existing)["reward"]
        further_rewards *= further_steps <= last_step

        duration = end - rows.step
        terminated = np.logical_and(end == rows.location[ROWS_END], rows.location[TERMINATED])
        return NStep(
            reward=n_step_returns(rows.reward, rows.duration, further_rewards, gamma),
            next_obs=next_obs,
            discount=discounts(gamma, duration, terminated),
            duration=duration,
        )

    def add_frames(self, batch: Batch, stacks: Array, origins: Origins) -> Batch:
        """Put every camera's frames of the (M, B, K) `stacks` into the batch, and return it."""
        options = self._options
        is_shared = options.share_frames and options.next_obs and _has_no_macro(batch)
        read = self._read_shared if is_shared else self._read
        first_source, _ = origins[0]
        for camera in first_source.cameras:
            frames = read(camera, stacks, origins)
            batch.obs[camera] = frames[_OBS]
            if options.next_obs:
                batch.next_obs[camera] = frames[_NEXT_OBS]
            if batch.n_step:
                batch.n_step.next_obs[camera] = frames[_N_STEP_OBS]
        return batch

    def _read_shared(self, camera: str, stacks: Array, origins: Origins) -> list[Array]:
        """Return M arrays of stacks, of which the first two are views of the same K + 1 frames.

        frame       5  6  7  8  9
        obs         |--------|
        next_obs       |--------|
        """
        newest = stacks[_NEXT_OBS, :, -1:]
        joined = np.concatenate([stacks[_OBS], newest], axis=1)  # (B, K + 1)
        shared = self._read(camera, joined[None], origins)[0]
        frames = [shared[:, :-1], shared[:, 1:]]
        if self._options.n_step:
            frames.append(self._read(camera, stacks[None, _N_STEP_OBS], origins)[0])
        return frames

    def _read(self, camera: str, stacks: Array, origins: Origins) -> Array:
        """Return the (M, B, K, H, W, C) frames of the (M, B, K) observations."""
        first_source, _ = origins[0]
        frames = self._memory[camera].empty(stacks.shape + first_source.cameras[camera])
        pads_with_zeros = self._options.padding == "zeros"
        # Such padding is read as the episode's first frame, and blanked below.
        existing = np.maximum(stacks, 0) if pads_with_zeros else stacks
        start = 0
        for source, location in origins:
            stop = start + location.shape[1]
            source.frames(camera, location, existing[:, start:stop], frames[:, start:stop])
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


class Transitions(BatchBuilder, DatasetView[Batch]):
    """A dataset's rows."""

    noun = "rows"

    def __init__(self, reader: Reader) -> None:
        options = reader.options
        super().__init__(options)
        macros = reader.spec.macros.values() if options.macros else ()
        before_last_step = max(map(len, macros), default=1) - 1
        self.reader = reader
        self.counts = reader.row_counts
        self.settings = {"dataset": reader.identity}
        self.form = options.form()
        self.reach = before_last_step + (options.frame_stack - 1) + (options.n_step or 1)
        self.lookback = before_last_step + (reader.manifest.recipe.frame_stack - 1)
        observations = 1 + options.next_obs + bool(options.n_step)
        self.item_bytes = observations * reader.step_bytes + self.reach * np.int64().nbytes

    def draft(self, index: Array) -> Draft[Batch]:
        return self.draft_rows(self.reader.stored.rows(index))

    def spans(self, index: Array) -> Spans:
        rows = self.reader.stored.rows(index)
        end = rows.step + rows.duration
        return Spans(
            episode=rows.episode,
            last_step=end - 1,
            oldest=np.maximum(rows.step - (self.reader.options.frame_stack - 1), 0),
            newest=self._observation_steps(rows, end)[-1],
        )
