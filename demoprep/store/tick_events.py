"""BRIDGE: use `store.events.shard_events`."""

from pathlib import Path

from demoprep.recipe import Recipe
from demoprep.store.catalogue import ShardRecord
from demoprep.store.events import EventTable, events_from_ticks
from demoprep.store.shard_file import ShardFile


def first_format_events(folder: Path, shard: ShardRecord, recipe: Recipe) -> EventTable:
    with ShardFile(folder, shard) as file:
        return events_from_ticks(file, recipe)
