"""The episodes of a dataset on disk, as a `Store`.

A batch takes a fixed number of NumPy calls, however many shards its rows come from:

    row numbers --searchsorted--> episodes --take--> location --add, take--> values

`columns.py` explains the location and reads the fields. The dataset's codec reads the frames.
"""

import math
from pathlib import Path

import numpy as np

from demoprep.base.arrays import Array, Columns
from demoprep.reader.columns import ColumnGroup, LocationTable
from demoprep.reader.fields import STEP_FIELDS, ChosenFields
from demoprep.reader.options import Options
from demoprep.reader.starts import Around
from demoprep.reader.store import Group, Rows
from demoprep.shaping.shaper import ROW_TYPES
from demoprep.shaping.spec import DatasetSpec
from demoprep.store import layout
from demoprep.store.events import EventTable, shard_events
from demoprep.store.frames import FoundFrames, Threads
from demoprep.store.manifest import Manifest
from demoprep.store.mapping import map_shards

# A packed row is five int32 or float32 words, in the order of `ROW_TYPES`. One `take` gathers both
# kinds as int32, and the floats are viewed as floats afterwards.
_WORD_BYTES = 4
_ROW_WORDS = len(ROW_TYPES)
_WORD_POSITIONS = np.arange(_ROW_WORDS)[:, None]
_ROW_INTEGERS = slice(0, 3)  # step, duration, action
_ROW_FLOATS = slice(3, 5)  # reward, raw_reward


class Shards:
    """A dataset's manifest and mapped files, opened once and shared by all of its subsets.

    Attributes:
        data: The bytes of all shards. The files stay mapped for as long as anything refers to it.
    """

    def __init__(self, folder: Path, appends: int | None = None) -> None:
        """With `appends`, open the dataset as it was after that many appends."""
        self.folder = folder
        self.manifest = Manifest.read(folder)
        if appends is not None:
            self.manifest = self.manifest.after_appends(appends)
        self.spec = DatasetSpec(self.manifest.recipe)
        self.data = map_shards(folder, self.manifest.shards, self.spec.cameras)
        self._events: dict[int, EventTable] = {}

    def events(self, number: int) -> EventTable:
        """Return one shard's events. They are kept, because format 1's have to be worked out."""
        if number not in self._events:
            self._events[number] = shard_events(self.data, number, self.manifest.recipe)
        return self._events[number]


class StoredEpisodes:
    """Some episodes of a dataset. Rows and episodes are numbered from 0 within this choice.

    Attributes:
        steps: (E,) how many steps each chosen episode has.
        steps_in_rows: (E,) how many of its first steps can be transitions.
        observations: (E,) how many real observations it has.
        row_counts: (E,) how many rows it has under these options.
        count: How many rows there are in all.
        step_bytes: At most how much memory the fields of one step take in a batch, frames aside.
    """

    is_demo = True

    def __init__(self, shards: Shards, chosen: Array, options: Options) -> None:
        """`chosen` is (E,), the rising positions of the episodes in the manifest."""
        self.shards = shards
        self.fields = ChosenFields(shards.spec, shards.manifest.extras, options.fields)
        self.cameras = self.fields.cameras
        records = shards.manifest.episodes

        # These cover the episodes that are not chosen too, since those take room in the shards.
        all_steps = np.array([record.steps for record in records])
        if options.macros:
            row_group = "transitions"
            all_rows = np.array([record.transitions for record in records])
        else:
            row_group = "primitives"
            all_rows = np.array([record.labelled for record in records])
        self.steps = all_steps[chosen]
        self.steps_in_rows = np.array([record.steps_in_rows for record in records])[chosen]
        self.observations = self.steps + np.array([one.has_closing for one in records])[chosen]
        self.row_counts = all_rows[chosen]
        self.count = int(self.row_counts.sum())
        self._row_ends = np.cumsum(self.row_counts)

        table = LocationTable(shards.data, chosen)
        table.add(self.steps_in_rows)  # ROWS_END
        table.add(np.array([record.terminated for record in records])[chosen])  # TERMINATED
        table.add(self.steps)  # LENGTH

        self._words = shards.data.items("<i4")
        self._row_zero_slot = table.add(self._row_zero(table, row_group, all_rows))

        groups = self.fields.groups
        observations = shards.spec.schema.observations
        reward = {"reward": STEP_FIELDS["reward"]}
        self._groups = {
            "obs": ColumnGroup(table, "obs", groups["obs"], all_steps + 1, packed=observations),
            "controls": ColumnGroup(
                table, "controls", groups["controls"], all_steps, packed=shards.spec.controls
            ),
            "extras": ColumnGroup(table, "extras", groups["extras"], all_steps, packed={}),
            "steps": ColumnGroup(table, "steps", groups["steps"], all_steps, packed={}),
            "reward": ColumnGroup(table, "steps", reward, all_steps, packed={}),
        }
        values = sum(math.prod(self.fields.field(key).shape) for key in self.fields.without_cameras)
        self.step_bytes = values * np.dtype(np.int64).itemsize

        self._shard_slot = table.add(table.shard_numbers)
        self._first_frame_slot = table.add(table.starts_in_shard(all_steps + 1))
        self.threads = Threads(options.threads)
        codec = shards.manifest.codec
        self._frame_readers = {
            camera: codec.reader(shards.data, camera=camera, frame=frame, threads=self.threads)
            for camera, frame in self.cameras.items()
        }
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
        first_rows = self._row_ends - self.row_counts
        row_zero: Array = starts - first_rows * _ROW_WORDS
        return row_zero

    def locate(self, episode: Array) -> Array:
        return self._locations.take(episode, axis=0).T

    def take(self, group: Group, location: Array, steps: Array) -> Columns:
        return self._groups[group].take(location, steps)

    def take_around(self, group: Group, location: Array, around: Around) -> Columns:
        """Do what `take` does, for the (B, T) steps of windows."""
        if around.runs:
            return self._groups[group].take_runs(location, around.runs)
        return self.take(group, location[..., None], around.steps())

    def frames(self, camera: str, location: Array, steps: Array, out: Array) -> None:
        numbers_in_shard = location[self._first_frame_slot, :, None] + steps
        self._frame_readers[camera].read(location[self._shard_slot], numbers_in_shard, out)

    def find_frames(self, camera: str, location: Array, steps: Array) -> FoundFrames | None:
        numbers_in_shard = location[self._first_frame_slot, :, None] + steps
        return self._frame_readers[camera].find(location[self._shard_slot], numbers_in_shard)

    def rows(self, index: Array) -> Rows:
        """Return the rows with these (B,) int64 numbers, which must exist. They keep `index`."""
        episode = self._row_ends.searchsorted(index, "right")
        location = self.locate(episode)
        first_word = location[self._row_zero_slot] + index * _ROW_WORDS
        words = self._words.take(_WORD_POSITIONS + first_word, mode="clip")  # (5, B)
        integers = words[_ROW_INTEGERS].astype(np.int64)
        floats = words[_ROW_FLOATS].view(np.float32)
        return Rows(
            store=self,
            location=location,
            index=index,
            episode=episode,
            step=integers[0],
            duration=integers[1],
            action=integers[2],
            reward=floats[0],
            raw_reward=floats[1],
        )

    # The rest is for those who read an episode, or single steps, and build no batch.

    def episode_rows(self, episode: int) -> Rows:
        """Return all rows of one episode."""
        stop = self._row_ends[episode]
        return self.rows(np.arange(stop - self.row_counts[episode], stop))

    def read(self, group: Group, episode: int | Array, steps: Array | None = None) -> Columns:
        """Return a group's fields at (N,) steps, or at all, of one episode or of (N,) episodes."""
        if steps is None:
            steps = np.arange(self.steps[episode] + (group == "obs"))
        return self.take(group, self.locate(np.atleast_1d(episode)), steps)

    def read_components(
        self, group: Group, name: str, episode: Array, steps: Array, components: range
    ) -> Array:
        """Return (N, components) of one flattened field, at (N,) steps of (N,) episodes."""
        return self._groups[group].components(name, self._locations, episode, steps, components)

    def read_frames(self, camera: str, episode: int | Array, steps: Array) -> Array:
        """Return the (N, H, W, C) frames of (N,) observations, of one episode or of (N,)."""
        frames = np.empty((len(steps), *self.cameras[camera]), np.uint8)
        location = self.locate(np.broadcast_to(episode, steps.shape))
        # These are N items, each with one stack of one frame.
        self.frames(camera, location, steps[None, :, None], out=frames[None, :, None])
        return frames
