"""BRIDGE: rows of `table`, which they will join. Import nothing here."""

OLD_NAMES: dict[str, dict[str, str]] = {
    "demoprep.replay.samplers": {
        "ActionBalanced": "demoprep.replay:ActionBalanced",
        "Prioritized": "demoprep.replay:Prioritized",
        "Uniform": "demoprep.replay:Uniform",
    }
}
OLD_STATES: dict[str, dict[str, str]] = {}
