"""Opening a dataset's files."""

from pathlib import Path

import numpy as np

from demoprep.shaping.spec import DatasetSpec
from demoprep.store.event_table import EVENT_TYPES, EventTable, has_event_table
from demoprep.store.manifest import Manifest
from demoprep.store.mapping import map_shards
from demoprep.store.tick_events import first_format_events


class Shards:
    """A dataset's manifest and mapped files, opened once and shared by all of its views.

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
        self.codec = self.manifest.codec
        alignment = self.codec.alignment(self.spec.frame) if self.spec.frame else 1
        self.data = map_shards(folder, self.manifest.shards, alignment)
        self._worked_out_events: dict[int, EventTable] = {}

    def events(self, number: int) -> EventTable:
        """Return one shard's events. The columns may be views of its file."""
        shard = self.manifest.shards[number]
        if not has_event_table(shard):
            if number not in self._worked_out_events:
                table = first_format_events(self.folder, shard, self.manifest.recipe)
                self._worked_out_events[number] = table
            return self._worked_out_events[number]

        row_count = sum(shard.events.values())
        start = int(self.data.starts[number])
        columns = {}
        for name, stored_type in EVENT_TYPES.items():
            address = start + shard.offsets[f"events/{name}"]
            size = row_count * np.dtype(stored_type).itemsize
            columns[name] = self.data.read(address, size).view(stored_type)
        # The codes follow the sorted names, in whatever order the manifest lists them.
        return EventTable(names=sorted(shard.events), columns=columns)
