"""What the manifest says about an episode, a shard and a skipped trajectory.

The fields, in their order, are the keys of the file. To rename one, give it `field(name=...)`.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from dataclasses import field as dataclass_field
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np
from msgspec import field

from demoprep.base.frames import FrameShape
from demoprep.data.closing import steps_in_rows
from demoprep.data.held import HeldAction

Table = dict[str, Any]
"""A JSON object."""


class Record(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A JSON object with typed keys. An unknown key is refused, since it may change the meaning."""

    def replace(self, **changes: Any) -> Self:
        return msgspec.structs.replace(self, **changes)

    def to_table(self) -> Table:
        table: Table = msgspec.to_builtins(self, enc_hook=_plain)
        return table

    @classmethod
    def from_table(cls, table: Table) -> Self:
        return msgspec.convert(table, cls)


def _plain(value: str | np.generic) -> object:
    """msgspec takes only the built-in types themselves, and a user's text may be NumPy's."""
    return value.item() if isinstance(value, np.generic) else str.__str__(value)


@dataclass(frozen=True)
class Skipped:
    """A trajectory that is not in the dataset, and why."""

    name: str
    reason: str
    mark: str = dataclass_field(default="", compare=False, repr=False)
    """For one that a filter left out, a digest that tells it from another of its name."""
    unchecked: bool = dataclass_field(default=False, compare=False, repr=False)
    """Whether `--accept-unchecked` would take it."""


class EpisodeRecord(Record, frozen=True):
    """All that is known of a converted episode without opening its shard.

    The recipe may cut a recording short. The `recorded_` fields describe it before the cut and
    before its frames were resized, which a reshape needs to know.
    """

    name: str
    task: str
    """The name of the environment."""
    ticks: int
    """How many game ticks were kept."""
    steps: int
    """How many steps the frame skip made of those ticks. There is one observation more."""
    labelled: int
    """How many rows it has without macros: those of its `steps_in_rows` that have an action id."""
    transitions: int
    """How many rows the episode has, macros included."""
    raw_return: float
    terminated: bool
    success: bool | None
    recorded_ticks: int
    recorded_truncated: bool
    filled: list[str]
    """The fields that the recording lacks, as `actions/NAME`, `obs/NAME` or `extras/NAME`.

    A filled `obs/text` holds the episode's constant `text`.
    """
    profile: dict[str, Any]
    """The statistics that `inspect` warns from.

    `recorded_return` is the return before any cut. Unless the actions are vectors or ids, there are
    `longest_idle` and `camera_spikes` in ticks, and `largest_turn` in degrees. Where the goal is
    known, there are `reached_goal` and `ticks_after_goal`. `trimmed_ticks` is how many ticks
    `--trim-idle` removed at the start and at the end.
    """
    warnings: list[str]
    source: str = ""
    """A digest of the recording, the same in every dataset that is made from it."""
    lossy: bool = False
    """Whether its frames have been through a lossy codec, in this dataset or in its source."""
    group: str | None = None
    """What the episode belongs to in a split."""
    recorded_events: int = 0
    """How many rows the episode has under `ticks/events/`."""
    recorded_gains: bool = False
    """Whether those rows hold every gain, so that none is to be read from the inventory."""
    append: int = 0
    """Which append brought the episode, counted from 1. A reshape keeps it, and so the split."""
    source_frame_skip: int | None = None
    """If each of its ticks was a step of another dataset, the game ticks that one stands for."""
    places: dict[str, list[list[int]]] = {}
    """The first and last steps of a few runs of `idle` and of `camera_spike`."""
    effects: dict[str, str] = {}
    """What each of the `warnings` means for the rows, where that is known."""
    ties: tuple[str, ...] = ()
    """Episodes that share one of these stay on one side of a split. `data.ties` lists them."""
    seat: str = ""
    """Its place in the manifest's `split`. The episodes of a lone session have none."""
    held_ticks: int = 0
    """If some of its values are known only for steps of several ticks, how many ticks those are."""
    held_actions: dict[str, HeldAction] = {}
    """The actions among those values."""
    declared: str = ""
    """The key of what its source declares, among the manifest's declarations."""
    recorded_cameras: dict[str, FrameShape] = {}
    """The height, width and channels of each camera's frames."""
    has_closing: bool = True
    """Whether the observation after its last step is real. If not, it repeats the one before."""
    recorded_closing: bool = True
    """Whether the recording has an observation after its last tick."""
    fps: float | None = None
    """The ticks in a second, if the recording states them."""
    text: str = ""
    """The instruction, if it has one that never changes."""

    @property
    def steps_in_rows(self) -> int:
        """How many of its first steps can be transitions, or parts of one."""
        return steps_in_rows(self.steps, has_closing=self.has_closing, terminated=self.terminated)


class Span(NamedTuple):
    """The rows that one episode has in the columns of its shard."""

    ticks: slice
    """In `ticks/actions/*`, `ticks/extras/*` and `ticks/reward`."""
    tick_observations: slice
    """In `ticks/obs/*`."""
    recorded_events: slice
    """In `ticks/events/*`."""
    steps: slice
    """In `steps/*`, `controls/*` and `extras/*`."""
    observations: slice
    """In `obs/*`. These are also the numbers of its frames."""


class ShardRecord(Record, frozen=True, omit_defaults=False):
    """The result of one shard's job. If all its videos were broken, it has no episodes or file."""

    file: str
    episodes: list[EpisodeRecord]
    size: int = 0
    """The file's size in bytes."""
    xxh128: str = ""
    """The hash of the whole file."""
    id: str = ""
    """The shard's `id` column in hex. Comparing it is a quick test that this is the right file."""
    offsets: dict[str, int] = {}
    """The byte at which each column starts, for the columns that the reader uses."""
    counts: Table = field(default_factory=dict, name="tally")
    """The `Counts` of actions and values that `inspect` shows."""
    skipped: list[Skipped] = []
    video_digests: dict[str, str] = field(default_factory=dict, name="images")
    """A digest of each planned trajectory's video, to notice one that changes."""
    events: dict[str, int] = {}
    """How many rows each name has in the table of events, which a format 1 shard lacks."""
    skipped_sources: dict[str, str] = {}
    """The `source` of each skipped trajectory, so that an append does not try it again in vain."""

    @property
    def observations(self) -> int:
        """How many frames each camera has. An episode has one more than it has steps."""
        return sum(episode.steps + 1 for episode in self.episodes)

    def spans(self) -> Iterator[tuple[EpisodeRecord, Span]]:
        """Yield each episode with the rows that it has."""
        span = Span._make([slice(0, 0)] * len(Span._fields))
        for episode in self.episodes:
            span = Span(
                ticks=_after(span.ticks, episode.recorded_ticks),
                tick_observations=_after(span.tick_observations, episode.recorded_ticks + 1),
                recorded_events=_after(span.recorded_events, episode.recorded_events),
                steps=_after(span.steps, episode.steps),
                observations=_after(span.observations, episode.steps + 1),
            )
            yield episode, span

    def slim(self) -> "ShardRecord":
        """Return only what identifies the file and finds its columns, which is quick to pickle."""
        return ShardRecord(
            self.file, [], size=self.size, xxh128=self.xxh128, id=self.id, offsets=self.offsets
        )


def _after(rows: slice, count: int) -> slice:
    return slice(rows.stop, rows.stop + count)
