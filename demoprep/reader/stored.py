"""The episodes of a dataset on disk, as the `Storage` that batches are built from.

A batch takes a fixed number of NumPy calls, however many shards its rows come from:

    row numbers --searchsorted--> episodes --take--> location --add, take--> values

`locations.py` explains the location, and `rows.py` the axes B, M and K. The named fields are read
in `stored_fields.py`, and the frames by the dataset's codec.
"""

import math

import numpy as np

from demoprep.base.arrays import Array, Columns
from demoprep.data.extras import Extras
from demoprep.data.schema import Fields
from demoprep.reader.locations import LocationTable
from demoprep.reader.rows import Rows
from demoprep.reader.shards import Shards
from demoprep.reader.stored_fields import ColumnGroup, ExtrasReader, FieldReader
from demoprep.reader.view import View
from demoprep.shaping.shaper import ROW_TYPES
from demoprep.shaping.spec import DatasetSpec
from demoprep.store import layout
from demoprep.store.codecs.protocol import FrameReader
from demoprep.store.frames import Threads

# Every value of a row or a step is an int32 or a float32. One `take` gathers both kinds as int32
# words, and the floats are viewed as floats afterwards.
_WORD_BYTES = 4

# A packed row is five words, in the order of `ROW_TYPES`.
_ROW_WORDS = len(ROW_TYPES)
_WORD_POSITIONS = np.arange(_ROW_WORDS)[:, None]
_ROW_INTEGERS = slice(0, 3)  # step, duration, action
_ROW_FLOATS = slice(3, 5)  # reward, raw_reward


class StoredEpisodes:
    """Some episodes of a dataset. Rows and episodes are numbered from 0 within this choice.

        episode      0          1     2
        row          0  1  2    3     4  5
        row_counts   3          1     2
        row_ends     3          4     6

    Attributes:
        steps: (E,) how many steps each chosen episode has.
        row_counts: (E,) how many rows it has in this view.
        row_ends: (E,) the number after its last row.
        count: How many rows there are in all.
        extra_types: The type of each extra that the rows have.
        row_bytes: About how much memory a row takes while its batch is built, frames aside.
    """

    is_demo = True

    def __init__(self, shards: Shards, chosen: Array, view: View) -> None:
        """`chosen` is (E,), the rising positions of the episodes in the manifest."""
        records = shards.manifest.episodes
        spec = shards.spec
        data = shards.data
        self.extra_types = shards.manifest.extras

        # These cover the episodes that are not chosen too, since those take room in the shards.
        all_steps = np.array([record.steps for record in records])
        all_observations = all_steps + 1
        if view.macros:
            row_group = "transitions"
            all_rows = np.array([record.transitions for record in records])
        else:
            row_group = "primitives"
            all_rows = np.array([record.labelled for record in records])

        self.steps = all_steps[chosen]
        self.row_counts = all_rows[chosen]
        self.row_ends = np.cumsum(self.row_counts)
        self.count = int(self.row_counts.sum())
        self.row_bytes = _row_bytes(spec, self.extra_types, view)
        self._terminated = np.array([record.terminated for record in records])[chosen]
        self._words = data.items("<i4")
        self._floats = data.items("<f4")

        table = LocationTable(data, chosen)
        self._row_zero_slot = table.add(self._row_zero(table, row_group, all_rows))
        self._episode_steps_slot = table.add(self.steps)

        action_slot = table.add(table.starts("steps/action", _WORD_BYTES, all_steps))
        self._reward_slot = table.add(table.starts("steps/reward", _WORD_BYTES, all_steps))
        raw_reward_slot = table.add(table.starts("steps/raw_reward", _WORD_BYTES, all_steps))
        self._step_slots = slice(action_slot, raw_reward_slot + 1)

        controls = ColumnGroup("controls", spec.controls, row_counts=all_steps)
        observations = ColumnGroup("obs", spec.schema.observations, row_counts=all_observations)
        self._controls = FieldReader(data, table, controls)
        self._observations = FieldReader(data, table, observations)
        extras = ColumnGroup("extras", self.extra_types, row_counts=all_steps)
        self._extras = ExtrasReader(data, table, extras)

        self._frame_shape = spec.frame
        self._frames: FrameReader | None = None
        if spec.frame:
            self._frames = shards.codec.reader(data, spec.frame, Threads(view.threads))
            self._shard_slot = table.add(table.shard_numbers)
            self._first_frame_slot = table.add(table.starts_in_shard(all_observations))

        self._locations = table.to_array()

    def _row_zero(self, table: LocationTable, row_group: str, all_rows: Array) -> Array:
        """For each episode, the word at which row 0 would lie if its rows reached back that far.

        A row then lies at `row_zero + 5 * row`, and a batch need not work out each row's number
        within its episode. For an episode with the rows 2 and 3, whose words start at 1000:

            row     (0)     (1)     2       3
            word    990     995     1000    1005
                    ^ row_zero
        """
        path = layout.pack_path(row_group, _WORD_BYTES)
        starts = table.starts(path, _WORD_BYTES, lengths=all_rows * _ROW_WORDS)
        first_rows = self.row_ends - self.row_counts
        row_zero: Array = starts - first_rows * _ROW_WORDS
        return row_zero

    def rows(self, index: Array) -> Rows:
        """Return the rows with these (B,) int64 numbers, which must exist. They keep `index`."""
        episode = self.row_ends.searchsorted(index, "right")
        location = self._locations.take(episode, axis=0).T
        first_word = location[self._row_zero_slot] + index * _ROW_WORDS
        words = self._words.take(_WORD_POSITIONS + first_word, mode="clip")  # (5, B)
        integers = words[_ROW_INTEGERS].astype(np.int64)
        floats = words[_ROW_FLOATS].view(np.float32)
        return Rows(
            index=index,
            episode=episode,
            step=integers[0],
            duration=integers[1],
            action=integers[2],
            reward=floats[0],
            raw_reward=floats[1],
            episode_steps=location[self._episode_steps_slot],
            episode_terminated=self._terminated.take(episode),
            location=location,
        )

    def step_rows(self, index: Array, episode: Array, step: Array) -> Rows:
        """Return each of the (B,) steps as a row of its own, whether it has a label or not."""
        location = self._locations.take(episode, axis=0).T
        # (3, B): the action, the reward and the raw reward.
        words = self._words.take(location[self._step_slots] + step, mode="clip")
        floats = words[1:].view(np.float32)
        return Rows(
            index=index,
            episode=episode,
            step=step,
            duration=np.ones_like(step),
            action=words[0].astype(np.int64),
            reward=floats[0],
            raw_reward=floats[1],
            episode_steps=location[self._episode_steps_slot],
            episode_terminated=self._terminated.take(episode),
            location=location,
        )

    def every_step(self, episode: int) -> Rows:
        """Return all steps of one episode as rows, whose `index` is the step."""
        steps = np.arange(self.steps[episode])
        return self.step_rows(index=steps, episode=np.full_like(steps, episode), step=steps)

    def single_frames(self, episode: int, steps: Array) -> Array:
        """Return the (N, H, W, C) frames of one episode's (N,) observations, unstacked."""
        assert self._frame_shape
        frames = np.empty((len(steps), *self._frame_shape), np.uint8)
        location = self._locations.take(np.full(len(steps), episode), axis=0).T
        # These are N rows, each with one stack of one frame.
        self.frames(location, steps[None, :, None], out=frames[None, :, None])
        return frames

    # The remaining methods are those of `Storage` and `StepStorage`, which give their shapes.

    def episode_steps(self, episode: Array) -> Array:
        return self.steps.take(episode)

    def frames(self, location: Array, steps: Array, out: Array) -> None:
        assert self._frames
        numbers_in_shard = location[self._first_frame_slot, :, None] + steps
        self._frames.read(location[self._shard_slot], numbers_in_shard, out)

    def observations(self, location: Array, steps: Array) -> Columns:
        return self._observations.read(location, steps)

    def controls(self, location: Array, steps: Array) -> Columns:
        return self._controls.read(location, steps)

    def extras(self, location: Array, steps: Array) -> Columns:
        return self._extras.read(location, steps) if self.extra_types else {}

    def rewards(self, location: Array, steps: Array) -> Array:
        indices = location[self._reward_slot, :, None] + steps
        rewards: Array = self._floats.take(indices, mode="clip")
        return rewards


def _row_bytes(spec: DatasetSpec, extras: Extras, view: View) -> int:
    """Count a row's values and indices as int64, with the most observations that it can have."""
    most_observations = 3  # obs, next_obs and the n-step next_obs
    per_observation = _value_count(spec.schema.observations) + view.frame_stack
    n_step_rewards = view.n_step or 0
    per_step = _value_count(spec.controls) + _value_count(extras)
    values = most_observations * per_observation + per_step + n_step_rewards
    return values * np.dtype(np.int64).itemsize


def _value_count(fields: Fields | Extras) -> int:
    return sum(math.prod(field.shape) for field in fields.values())
