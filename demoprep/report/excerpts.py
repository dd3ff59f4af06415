"""Reads one episode for the page, in the same form from a dataset and from a source.

A recording is shaped as `convert` would shape it, so the page shows just what a learner would get.
In the shapes here, S is the number of steps and R the number of rows.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from demoprep.base.arrays import Array, Columns
from demoprep.data.names import CAMERA, CAMERA_PARTS
from demoprep.data.notices import Warn, ignore
from demoprep.data.trajectory import cameras_of, head
from demoprep.reader.dataset import Dataset, reader_of
from demoprep.report.contents import Contents
from demoprep.shaping.images import shape_image
from demoprep.shaping.macros import UNLABELLED
from demoprep.shaping.shaper import ROW_TYPES, Shaper
from demoprep.shaping.spec import DatasetSpec

_FRAMES_PER_READ = 16


@dataclass(frozen=True)
class Excerpt:
    """The small arrays of a whole episode, and a way to get some of its frames.

    Attributes:
        is_robot: Whether a robot recorded it. It then has no `turns`.
        steps: The (S,) `action`, `reward` and `raw_reward` of every step, labelled or not.
        rows: The same three, the `step` and the `duration` of every row, each (R,).
        controls: The (S, ...) controls.
        observations: The (S + 1, ...) observations, but for the frames.
        has_closing: Whether the last of those was recorded. If not, it must not be shown.
        events: The `step`, `name` and `amount` of every event.
        frames: Yields a camera's (H, W, C) frames of some rising observations. It must be run to
            its end, where a fault of the video shows.
    """

    spec: DatasetSpec
    is_robot: bool
    terminated: bool
    steps: Columns
    rows: Columns
    controls: Columns
    observations: Columns
    has_closing: bool
    events: Columns
    frames: Callable[[str, Array], Iterator[Array]]

    @property
    def length(self) -> int:
        """The number of steps."""
        return len(self.steps["action"])

    @cached_property
    def turns(self) -> Array | None:
        """The (S, 2) pitch and yaw in degrees, or None if the episode has no such control."""
        turns = None if self.is_robot else self.controls.get(CAMERA)
        return turns if turns is not None and turns.shape[1:] == (len(CAMERA_PARTS),) else None

    @cached_property
    def covering_rows(self) -> dict[int, int]:
        """By step, the macro row that takes its place. Only in segment mode does any."""
        if self.spec.recipe.macros.mode != "segment":
            return {}
        starts = self.rows["step"]
        stops = starts + self.rows["duration"]
        macro_rows = np.flatnonzero(self.rows["duration"] > 1).tolist()
        return {step: row for row in macro_rows for step in range(starts[row], stops[row])}

    def numbers(self, key: str) -> Array:
        """The (S, components) float64 values of a field such as "obs/state"."""
        group, _, name = key.partition("/")
        values = self.observations[name] if group == "obs" else self.controls[name]
        return values[: self.length].reshape(self.length, -1).astype(np.float64)

    def action_name(self, action_id: int) -> str:
        return "unlabelled" if action_id == UNLABELLED else self.spec.action_names[action_id]


def dataset_excerpt(contents: Contents, dataset: Dataset, name: str) -> Excerpt:
    """Reads the episode of this name."""
    subset = dataset.subset([name])
    reader = reader_of(subset)
    rows = reader.stored.episode_rows(0)

    def frames(camera: str, observations: Array) -> Iterator[Array]:
        for start in range(0, len(observations), _FRAMES_PER_READ):
            part = observations[start : start + _FRAMES_PER_READ]
            yield from reader.stored.read_frames(camera, 0, part)

    return Excerpt(
        spec=reader.spec,
        is_robot=contents.is_robot,
        terminated=subset.episodes[0].terminated,
        steps=reader.stored.read("steps", 0),
        rows={column: getattr(rows, column) for column in ROW_TYPES},
        controls=reader.stored.read("controls", 0),
        observations=reader.stored.read("obs", 0),
        has_closing=contents.episodes[name].has_closing,
        events=vars(subset.events()),
        frames=frames,
    )


def recording_excerpt(contents: Contents, name: str, ticks: int | None, warn: Warn) -> Excerpt:
    """Shapes a source's recording, or its first `ticks` ticks.

    No video is decoded yet. `warn` is told what is noticed when one is.
    """
    recipe = contents.manifest.recipe
    trajectory = contents.recordings[name].load(ignore)
    if ticks is not None:
        trajectory = head(trajectory, ticks)
    episode = Shaper(recipe).episode(trajectory, contents.manifest.extras)
    events = episode.events.decoded()

    def frames(camera: str, observations: Array) -> Iterator[Array]:
        for frame in cameras_of(trajectory)[camera].read(episode.observed[observations], warn):
            yield shape_image(frame, recipe.images)

    return Excerpt(
        spec=contents.spec,
        is_robot=contents.is_robot,
        terminated=episode.terminated,
        steps=episode.steps,
        rows=episode.transitions,
        controls=episode.controls,
        observations=episode.observations,
        has_closing=episode.has_closing,
        events=vars(events) | {"step": events.tick // recipe.frame_skip},
        frames=frames,
    )
