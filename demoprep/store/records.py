"""BRIDGE: this is `store.catalogue` now. Once it is gone, `migrations` stands in for it."""

from demoprep.store.catalogue import EpisodeRecord, ShardRecord, Skipped

__all__ = ["EpisodeRecord", "ShardRecord", "Skipped"]

for _record in (EpisodeRecord, ShardRecord):
    _record.__new__ = lambda cls: cls(**dict.fromkeys(cls.__struct_fields__))
