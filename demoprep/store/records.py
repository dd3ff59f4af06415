"""What the manifest says about an episode, a shard and a skipped trajectory.

The JSON keys and their order are part of the file format, so they are written out here. A field
can be renamed without changing what is stored.
"""

from dataclasses import asdict, dataclass, field
from typing import Any, Self

from demoprep.data.held import HeldAction, HeldActions
from demoprep.store.json_file import Table, refuse_unknown_keys


@dataclass(frozen=True)
class Skipped:
    """A trajectory that is not in the dataset, and why."""

    name: str
    reason: str
    mark: str = field(default="", compare=False, repr=False)
    """For one that a filter left out, a digest that tells it from another of its name."""
    unchecked: bool = field(default=False, compare=False, repr=False)
    """Whether `--accept-unchecked` would take it."""


def skipped_to_tables(trajectories: list[Skipped]) -> list[Table]:
    tables = []
    for skipped in trajectories:
        table = {"name": skipped.name, "reason": skipped.reason}
        tables.append(table | _those_set(mark=skipped.mark, unchecked=skipped.unchecked))
    return tables


def skipped_from_tables(tables: list[Table]) -> list[Skipped]:
    return [Skipped(**table) for table in tables]


@dataclass(frozen=True)
class EpisodeRecord:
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
    """How many of the steps have an action id."""
    transitions: int
    """How many rows the episode has, macros included."""
    raw_return: float
    terminated: bool
    success: bool | None
    recorded_ticks: int
    recorded_frame: list[int] | None
    """Height, width and channels, or None if the recording has no images."""
    recorded_truncated: bool
    filled: list[str]
    """The fields that the recording lacks, as `actions/NAME`, `obs/NAME` or `extras/NAME`."""
    profile: dict[str, Any]
    """The statistics that `inspect` warns from."""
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
    places: dict[str, list[list[int]]] = field(default_factory=dict)
    """The first and last steps of a few runs of `idle` and of `camera_spike`."""
    effects: dict[str, str] = field(default_factory=dict)
    """What each of the `warnings` means for the rows, where that is known."""
    ties: tuple[str, ...] = ()
    """Episodes that share one of these stay on one side of a split. `data.ties` lists them."""
    seat: str = ""
    """Its place in the manifest's `split`. The episodes of a lone session have none."""
    held_ticks: int = 0
    """If some of its values are known only for steps of several ticks, how many ticks those are."""
    held_actions: HeldActions = field(default_factory=dict)
    """The actions among those values."""
    declared: str = ""
    """The key of what its source declares, among the manifest's declarations."""

    def to_table(self) -> Table:
        table = {
            "name": self.name,
            "task": self.task,
            "ticks": self.ticks,
            "steps": self.steps,
            "labelled": self.labelled,
            "transitions": self.transitions,
            "raw_return": self.raw_return,
            "terminated": self.terminated,
            "success": self.success,
            "recorded_ticks": self.recorded_ticks,
            "recorded_frame": self.recorded_frame,
            "recorded_truncated": self.recorded_truncated,
            "filled": self.filled,
            "profile": self.profile,
            "warnings": self.warnings,
            "source": self.source,
        }
        return table | _those_set(
            lossy=self.lossy,
            group=self.group,
            recorded_events=self.recorded_events,
            recorded_gains=self.recorded_gains,
            append=self.append,
            source_frame_skip=self.source_frame_skip,
            places=self.places,
            effects=self.effects,
            ties=list(self.ties),
            seat=self.seat,
            held_ticks=self.held_ticks,
            held_actions={name: asdict(held) for name, held in self.held_actions.items()},
            declared=self.declared,
        )

    @classmethod
    def from_table(cls, table: Table) -> Self:
        unread = dict(table)
        record = cls(
            name=unread.pop("name"),
            task=unread.pop("task"),
            ticks=unread.pop("ticks"),
            steps=unread.pop("steps"),
            labelled=unread.pop("labelled"),
            transitions=unread.pop("transitions"),
            raw_return=unread.pop("raw_return"),
            terminated=unread.pop("terminated"),
            success=unread.pop("success"),
            recorded_ticks=unread.pop("recorded_ticks"),
            recorded_frame=unread.pop("recorded_frame"),
            recorded_truncated=unread.pop("recorded_truncated"),
            filled=unread.pop("filled"),
            profile=unread.pop("profile"),
            warnings=unread.pop("warnings"),
            source=unread.pop("source", ""),
            lossy=unread.pop("lossy", False),
            group=unread.pop("group", None),
            recorded_events=unread.pop("recorded_events", 0),
            recorded_gains=unread.pop("recorded_gains", False),
            append=unread.pop("append", 0),
            source_frame_skip=unread.pop("source_frame_skip", None),
            places=unread.pop("places", {}),
            effects=unread.pop("effects", {}),
            ties=tuple(unread.pop("ties", ())),
            seat=unread.pop("seat", ""),
            held_ticks=unread.pop("held_ticks", 0),
            held_actions={
                name: HeldAction(**held) for name, held in unread.pop("held_actions", {}).items()
            },
            declared=unread.pop("declared", ""),
        )
        refuse_unknown_keys(unread)
        return record


@dataclass(frozen=True)
class ShardRecord:
    """The result of one shard's job. If all its videos were broken, it has no episodes or file."""

    file: str
    episodes: list[EpisodeRecord]
    size: int = 0
    """The file's size in bytes."""
    xxh128: str = ""
    """The hash of the whole file."""
    id: str = ""
    """The shard's `id` column in hex. Comparing it is a quick test that this is the right file."""
    offsets: dict[str, int] = field(default_factory=dict)
    """The byte at which each column starts, for the columns that the reader uses."""
    counts: dict[str, Any] = field(default_factory=dict)
    """The counts of actions and values that `inspect` shows."""
    skipped: list[Skipped] = field(default_factory=list)
    video_digests: dict[str, str] = field(default_factory=dict)
    """A digest of each planned trajectory's video, to notice one that changes."""
    events: dict[str, int] = field(default_factory=dict)
    """How many rows each name has in the table of events, which a format 1 shard lacks."""
    skipped_sources: dict[str, str] = field(default_factory=dict)
    """The `source` of each skipped trajectory, so that an append does not try it again in vain."""

    def to_table(self) -> Table:
        table = {
            "file": self.file,
            "episodes": [episode.to_table() for episode in self.episodes],
            "size": self.size,
            "xxh128": self.xxh128,
            "id": self.id,
            "offsets": self.offsets,
            "tally": self.counts,
            "skipped": skipped_to_tables(self.skipped),
            "images": self.video_digests,
        }
        return table | _those_set(events=self.events, skipped_sources=self.skipped_sources)

    @classmethod
    def from_table(cls, table: Table) -> Self:
        unread = dict(table)
        record = cls(
            file=unread.pop("file"),
            episodes=[EpisodeRecord.from_table(episode) for episode in unread.pop("episodes")],
            size=unread.pop("size"),
            xxh128=unread.pop("xxh128"),
            id=unread.pop("id"),
            offsets=unread.pop("offsets"),
            counts=unread.pop("tally"),
            skipped=skipped_from_tables(unread.pop("skipped")),
            video_digests=unread.pop("images"),
            events=unread.pop("events", {}),
            skipped_sources=unread.pop("skipped_sources", {}),
        )
        refuse_unknown_keys(unread)
        return record


def _those_set(**values: object) -> Table:
    """Leave out the keys that say nothing."""
    return {key: value for key, value in values.items() if value}
