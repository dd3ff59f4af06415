"""BRIDGE: rows of `table`, which they will join. Import nothing here."""

OLD_NAMES: dict[str, dict[str, str]] = {
    "demoprep.store.records": {
        "EpisodeRecord": "demoprep.migrations.records:OldEpisodeRecord",
        "ShardRecord": "demoprep.migrations.records:OldShardRecord",
        "Skipped": "demoprep.store.catalogue:Skipped",
    }
}
OLD_STATES: dict[str, dict[str, str]] = {
    "demoprep.store.catalogue": {
        "EpisodeRecord": "demoprep.migrations.records:restore_record",
        "ShardRecord": "demoprep.migrations.records:restore_record",
    }
}
