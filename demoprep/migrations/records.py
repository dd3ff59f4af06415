"""The manifest's records, which an old pickle of a dataset's trajectory holds as dataclasses."""

from typing import Any

from msgspec.structs import force_setattr

from demoprep.store.catalogue import EpisodeRecord, Record, ShardRecord


class OldEpisodeRecord:
    """Gives pickle a blank record to fill, which it cannot get from a `Struct` itself."""

    today: type[Record] = EpisodeRecord

    def __new__(cls) -> Any:
        return cls.today(**dict.fromkeys(cls.today.__struct_fields__))


class OldShardRecord(OldEpisodeRecord):
    today = ShardRecord


def restore_record(record: Record, state: dict[str, Any]) -> None:
    """Fill in the old attributes, and the defaults of those that came later."""
    if frame := state.get("recorded_frame"):
        state = state | {"recorded_frame": tuple(frame)}
    complete = type(record)(**state)
    for name in record.__struct_fields__:
        force_setattr(record, name, getattr(complete, name))
