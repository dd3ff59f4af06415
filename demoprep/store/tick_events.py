"""Works out a shard's events from its tick columns.

That is how a format 1 shard has any, and how `verify` checks the table of a later one.
"""

from pathlib import Path
from typing import Any

import numpy as np

from demoprep.data.events import RecordedEvents, TickEvents, coded_events, no_events
from demoprep.data.minecraft import INVENTORY_PREFIX
from demoprep.errors import DatasetError
from demoprep.recipe import Recipe
from demoprep.store import layout
from demoprep.store.event_table import EventTable, event_table
from demoprep.store.files import REPAIR
from demoprep.store.records import ShardRecord
from demoprep.store.shard_file import open_shard


def first_format_events(folder: Path, shard: ShardRecord, recipe: Recipe) -> EventTable:
    """Return the table that a format 1 shard would have in format 2. No frame is read."""
    import h5py  # It is slow to import, and only here does reading a dataset need it.

    path = folder / shard.file
    with open_shard(folder, shard) as file:
        try:
            with h5py.File(file, "r") as hdf:
                return events_from_ticks(hdf, shard, recipe)
        except (OSError, KeyError, RuntimeError):
            raise DatasetError(f"{path} is damaged; {REPAIR}") from None


def events_from_ticks(hdf: Any, shard: ShardRecord, recipe: Recipe) -> EventTable:
    """Return the events that follow from the columns under `ticks/` of an open `h5py.File`."""
    assert recipe.fitted
    rewards = hdf["ticks/reward"][()]
    items = {
        name: hdf[f"ticks/obs/{name}"][()]
        for name, field in recipe.fitted.schema.observations.items()
        if name.startswith(INVENTORY_PREFIX) and field.kind != "enum"
    }

    episodes = []
    first_tick = 0
    first_observation = 0
    first_event = 0
    for episode in shard.episodes:
        ticks = slice(first_tick, first_tick + episode.recorded_ticks)
        observations = slice(first_observation, first_observation + episode.recorded_ticks + 1)
        event_rows = slice(first_event, first_event + episode.recorded_events)
        events = coded_events(
            rewards[ticks],
            observations={name: counts[observations] for name, counts in items.items()},
            recorded=RecordedEvents(_recorded(hdf, event_rows), episode.recorded_gains),
            kept_ticks=episode.ticks,
        )
        episodes.append(events)
        first_tick = ticks.stop
        first_observation = observations.stop
        first_event = event_rows.stop
    return event_table(episodes, recipe.frame_skip)


def _recorded(hdf: Any, rows: slice) -> TickEvents:
    if rows.start == rows.stop:
        return no_events()  # The shard may not have the columns.
    columns = hdf[layout.RECORDED_EVENTS]
    return TickEvents(
        tick=columns["tick"][rows].astype(np.int64),
        name=np.char.decode(columns["name"][rows], "utf-8"),
        amount=columns["amount"][rows],
    )
