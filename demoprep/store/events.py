"""A shard's table of events: how it is made from the episodes' events, and read again.

The table has a row for each event in the ticks that the recipe kept. A name is stored as a code,
which is its position among the shard's sorted names:

    events/names     gain:log  reward

    events/episode   0  0  1
    events/step      7  7  2
    events/name      0  1  1
    events/amount    2  1  1
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from demoprep.base.arrays import Columns
from demoprep.data.conventions import convention
from demoprep.data.events import CodedEvents, RecordedEvents, coded_events
from demoprep.recipe import Recipe
from demoprep.store import layout
from demoprep.store.catalogue import ShardRecord
from demoprep.store.shard_bytes import ShardBytes
from demoprep.store.shard_file import ShardFile

EVENT_TYPES = {"episode": "<i4", "step": "<i4", "name": "<i4", "amount": "<f8"}
"""The stored types of the columns under `events/` that have a row for each event."""


@dataclass(frozen=True)
class EventTable:
    """The N events of one shard, ordered by episode, then by tick, then by name.

    Attributes:
        names: The name behind each code.
        columns: The (N,) columns of `EVENT_TYPES`. Episodes are numbered within the shard.
    """

    names: list[str]
    columns: Columns

    def counts(self) -> dict[str, int]:
        """Return how many events each name has, in the order of the names."""
        counts = np.bincount(self.columns["name"], minlength=len(self.names))
        return dict(zip(self.names, counts.tolist(), strict=True))

    def stored(self) -> Columns:
        """Return the columns that a shard has for this table, by path."""
        columns = {f"events/{name}": values for name, values in self.columns.items()}
        return {layout.EVENT_NAMES: layout.as_utf8(self.names), **columns}


def event_table(episodes: Sequence[CodedEvents], frame_skip: int) -> EventTable:
    """Join the events of a shard's episodes, and give each the step that holds its tick."""
    names = sorted({name for events in episodes for name in events.names})
    code_of = {name: code for code, name in enumerate(names)}
    count = sum(len(events.tick) for events in episodes)
    columns = {column: np.empty(count, dtype) for column, dtype in EVENT_TYPES.items()}
    start = 0
    for episode, events in enumerate(episodes):
        own = slice(start, start + len(events.tick))
        shard_codes = np.array([code_of[name] for name in events.names], np.int32)
        columns["episode"][own] = episode
        columns["step"][own] = events.tick // frame_skip
        columns["name"][own] = shard_codes[events.code]
        columns["amount"][own] = events.amount
        start = own.stop
    return EventTable(names=names, columns=columns)


def has_event_table(shard: ShardRecord) -> bool:
    """Whether a written shard stores its events, as every shard after format 1 does."""
    return "events/step" in shard.offsets


def shard_events(data: ShardBytes, number: int, recipe: Recipe) -> EventTable:
    """Return the events of the shard at this position. The columns may be views of its file."""
    shard = data.shards[number]
    if not has_event_table(shard):
        with ShardFile(data.folder, shard) as file:
            return events_from_ticks(file, recipe)

    row_count = sum(shard.events.values())
    columns = {}
    for name, stored_type in EVENT_TYPES.items():
        address = int(data.starts[number]) + shard.offsets[f"events/{name}"]
        size = row_count * np.dtype(stored_type).itemsize
        columns[name] = data.read(address, size).view(stored_type)
    # The codes follow the sorted names, in whatever order the manifest lists them.
    return EventTable(names=sorted(shard.events), columns=columns)


def events_from_ticks(file: ShardFile, recipe: Recipe) -> EventTable:
    """Work out a shard's events from its columns under `ticks/`.

    That is how a format 1 shard has any, and how `verify` checks the table of a later one.
    """
    assert recipe.fitted
    rewards = file.rows("ticks/reward")
    items = {
        name: file.rows(f"ticks/obs/{name}")
        for name, field in recipe.fitted.schema.observations.items()
        if convention(name).event and field.kind != "enum"
    }
    episodes = []
    for episode, span in file.shards[0].spans():
        recorded = file.recorded_events(span.recorded_events)
        events = coded_events(
            rewards[span.ticks],
            observations={name: counts[span.tick_observations] for name, counts in items.items()},
            recorded=RecordedEvents(recorded, episode.recorded_gains),
            kept_ticks=episode.ticks,
        )
        episodes.append(events)
    return event_table(episodes, recipe.frame_skip)
