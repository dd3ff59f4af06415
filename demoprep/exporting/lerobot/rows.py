"""The rows of a LeRobot export: one for each step, with the observation before its action."""

import numpy as np

from demoprep.base.arrays import Array, Columns
from demoprep.data.names import TEXT
from demoprep.data.text import observes_text
from demoprep.exporting.lerobot.features import Features
from demoprep.exporting.writer import storable, with_every_field
from demoprep.reader.reader import Reader
from demoprep.reader.store import Group
from demoprep.sources.lerobot import keys

_GROUPS: tuple[Group, ...] = ("obs", "controls", "extras")


class Rows:
    """Reads the episodes as LeRobot's columns.

    Attributes:
        tasks: The index of each task's text, for the episodes that have been read.
        has_success: Whether every episode says if it has succeeded. A column has no "unknown".
    """

    def __init__(self, reader: Reader, features: Features, fps: float) -> None:
        self._reader = reader
        self._whole = with_every_field(reader)
        self._features = features
        self._fps = fps
        self._first_rows = np.cumsum(reader.episode_steps) - reader.episode_steps
        self.tasks = {text: index for index, text in enumerate(features.tasks)}
        self.has_success = all(record.success is not None for record in reader.records)

    def of(self, number: int) -> tuple[Columns, list[str]]:
        """Return an episode's (S, ...) columns by their keys, and the texts of its tasks."""
        stored = self._reader.stored
        record = self._reader.records[number]
        steps = np.arange(record.steps)
        is_last = steps == steps[-1]

        values = {group: stored.read(group, number, steps) for group in _GROUPS}
        columns = self._features.columns_of(values)
        columns[keys.REWARD] = stored.read("steps", number)["reward"]
        columns[keys.DONE] = is_last & record.terminated
        if self.has_success:
            columns[keys.SUCCESS] = is_last & bool(record.success)

        texts, text_of_step = self._texts(number, steps)
        task_indices = [self.tasks.setdefault(text, len(self.tasks)) for text in texts]
        columns[keys.TIME] = (steps / self._fps).astype(np.float32)
        columns[keys.FRAME] = steps
        columns[keys.EPISODE] = np.full_like(steps, number)
        columns["index"] = self._first_rows[number] + steps
        columns[keys.TASK_NUMBER] = np.take(task_indices, text_of_step)
        return columns, texts

    def _texts(self, number: int, steps: Array) -> tuple[list[str], Array]:
        """Return an episode's distinct instructions, and the (S,) position of each step's."""
        observations = self._reader.spec.schema.observations
        if not observes_text(observations):
            return [storable(self._reader.records[number].text)], np.zeros_like(steps)
        names = observations[TEXT].names
        codes = self._whole.read("obs", number, steps)[TEXT]
        distinct, positions = np.unique(codes, return_inverse=True)
        return [storable(names[code]) for code in distinct], positions
