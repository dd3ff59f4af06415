"""BRIDGE: rows of `table`, which they will join. Import nothing here."""

OLD_NAMES: dict[str, dict[str, str]] = {
    "demoprep.sources.minari.metadata": {"Metadata": "types:SimpleNamespace"},
}
OLD_STATES: dict[str, dict[str, str]] = {
    "demoprep.sources.minari.storage": {"Storage": "demoprep.migrations.minari:restore_storage"},
}
