"""A dataset as every export reads it: episodes whose rows follow each other without a gap.

An export has one row for each step, labelled or not. Macro rows overlap, so they are left out. In a
segment dataset they do not overlap, and each takes the place of its steps.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from demoprep.base.arrays import Array, Columns
from demoprep.pipeline.workers.progress import with_progress_bar
from demoprep.reader.dataset import Dataset, reader_of
from demoprep.shaping.macros import UNLABELLED
from demoprep.shaping.shaper import ROW_TYPES
from demoprep.store.frames import block_frames
from demoprep.store.manifest import EpisodeRecord
from demoprep.store.verify import check_bytes


@dataclass(frozen=True)
class Episode:
    """N rows, each of which begins where the last ended, and the N + 1 observations around them.

    Attributes:
        rows: The (N,) `step`, `duration`, `action`, `reward` and `raw_reward`, as in a batch.
        controls, extras: (N, ...), of each row's first step.
        observations: (N + 1, ...), without the cameras.
        observed: (N + 1,) the numbers of those observations in the dataset's episode.
    """

    number: int
    record: EpisodeRecord
    rows: Columns
    controls: Columns
    extras: Columns
    observations: Columns
    observed: Array


class Export:
    """The episodes of an open dataset, and what describes them.

    Attributes:
        keeps_macros: Whether the rows include macros.
        action_names: The name of each id that a row can have.
    """

    def __init__(self, dataset: Dataset) -> None:
        reader = reader_of(dataset)
        # An export has no checksums, so damage that got into it could never be found.
        for shard in reader.manifest.shards:
            check_bytes(dataset.path, shard)
        self.dataset = dataset
        self.manifest = reader.manifest
        self.spec = reader.spec
        self.keeps_macros = dataset.recipe.macros.mode == "segment" and bool(dataset.macros)
        self.action_names = (
            self.spec.action_names if self.keeps_macros else self.spec.primitives.names
        )
        self._stored = reader.stored

    def episodes(self) -> Iterator[Episode]:
        """Read each episode but for its frames. A slow pass shows a bar."""
        records = self.manifest.episodes
        for number in with_progress_bar(range(len(records)), len(records), "exporting", shown=True):
            rows = self._rows(number)
            observed = np.concatenate([rows["step"], [records[number].steps]])
            yield Episode(
                number=number,
                record=records[number],
                rows=rows,
                controls=self._stored.read("controls", number, rows["step"]),
                extras=self._stored.read("extras", number, rows["step"]),
                observations=self._stored.read("obs", number, observed),
                observed=observed,
            )

    def frame_blocks(self, episode: Episode, camera: str) -> Iterator[tuple[slice, Array]]:
        """Yield a camera's N + 1 frames in (n, H, W, C) blocks, so that memory stays flat."""
        block_size = block_frames(self.spec.cameras[camera])
        for start in range(0, len(episode.observed), block_size):
            block = slice(start, start + block_size)
            yield block, self._stored.read_frames(camera, episode.number, episode.observed[block])

    def every_value(self, group: Literal["obs", "controls"], name: str) -> Iterator[Array]:
        """Yield a field's values for all the steps of each episode."""
        for number in range(len(self.manifest.episodes)):
            yield self._stored.read(group, number)[name]

    def _rows(self, number: int) -> Columns:
        steps = self._stored.read("steps", number)
        count = len(steps["action"])
        steps |= {"step": np.arange(count), "duration": np.ones(count, np.int64)}
        if not self.keeps_macros:
            return steps
        rows = self._stored.episode_rows(number)
        is_gap = steps["action"] == UNLABELLED
        joined = {name: np.append(getattr(rows, name), steps[name][is_gap]) for name in ROW_TYPES}
        order = np.argsort(joined["step"])
        return {name: values[order] for name, values in joined.items()}
