"""BRIDGE: rows of `table`, which they will join. Import nothing here."""

OLD_NAMES: dict[str, dict[str, str]] = {}
OLD_STATES: dict[str, dict[str, str]] = {
    "demoprep.store.records": {
        "EpisodeRecord": "demoprep.migrations.records:restore_record",
        "ShardRecord": "demoprep.migrations.records:restore_record",
    }
}
