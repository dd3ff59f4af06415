"""BRIDGE: rows of `table`, which they will join. Import nothing here."""

OLD_NAMES: dict[str, dict[str, str]] = {
    "demoprep.schema": {
        "Field": "demoprep.data.schema:Field",
        "Schema": "demoprep.data.schema:Schema",
    },
    "demoprep.data.extras": {"Extra": "demoprep.migrations.recipes:Extra"},
    "demoprep.recipe.fitted": {"FittedAction": "demoprep.recipe.rules:Rule"},
    "demoprep.recipe.patch": {"Patch": "types:SimpleNamespace"},
    "demoprep.recipe.fit": {"Fit": "demoprep.recipe.fitted:Fit"},
}
OLD_STATES: dict[str, dict[str, str]] = {
    "demoprep.data.schema": {"Schema": "demoprep.migrations.recipes:restore_schema"},
    "demoprep.recipe.recipe": {"Recipe": "demoprep.migrations.recipes:restore_recipe"},
}
