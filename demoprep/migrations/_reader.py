"""BRIDGE: rows of `table`, which they will join. Import nothing here."""

OLD_NAMES: dict[str, dict[str, str]] = {
    "demoprep.reader.build": {"View": "demoprep.reader.options:Options"},
    "demoprep.reader.clips": {"ClipReader": "demoprep.reader.clips:Clips"},
    "demoprep.reader.dataset": {"_reopen": "demoprep.migrations.datasets:dataset"},
    "demoprep.reader.reader": {"reopen": "demoprep.migrations.datasets:reader"},
    "demoprep.reader.view": {"View": "demoprep.reader.options:Options"},
}
OLD_STATES: dict[str, dict[str, str]] = {
    "demoprep.reader.clips": {"Clips": "demoprep.migrations.datasets:restore_clips"}
}
