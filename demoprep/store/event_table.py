"""BRIDGE: this is `store.events` now."""

from demoprep.store.events import EVENT_TYPES, EventTable, event_table, has_event_table

__all__ = ["EVENT_TYPES", "EventTable", "event_table", "has_event_table"]
