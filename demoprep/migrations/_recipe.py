"""BRIDGE: rows of `table`, which they will join. Import nothing here."""

OLD_NAMES: dict[str, dict[str, str]] = {
    "demoprep.schema": {
        "Field": "demoprep.data.schema:Field",
        "Schema": "demoprep.data.schema:Schema",
    },
    "demoprep.recipe.fit": {"Fit": "demoprep.recipe.fitted:Fit"},
}
OLD_STATES: dict[str, dict[str, str]] = {
    "demoprep.data.schema": {"Schema": "demoprep.migrations.recipes:restore_schema"},
}
