"""BRIDGE: rows of `table`, which they will join. Import nothing here."""

_TRAJECTORY = "demoprep.data.trajectory:Trajectory"
_PART = "demoprep.migrations.trajectories:OldPart"

OLD_NAMES: dict[str, dict[str, str]] = {
    "demoprep.trajectory": {"Trajectory": _TRAJECTORY},
    "demoprep.data.trajectory": {"LoadedTrajectory": _TRAJECTORY},
    "demoprep.data.frames": {"LazyFrames": _PART},
    "demoprep.sources.trajectories": {"AgentTrajectory": _TRAJECTORY},
    "demoprep.sources.videos": {"RecordingVideo": _PART, "VideoFile": _PART},
    "demoprep.sources.provenance": {"Steps": _PART, "Untouched": _PART},
    "demoprep.sources.notices": {
        "Effect": "demoprep.data.notices:Effect",
        "Notice": "demoprep.data.notices:Notice",
    },
}
OLD_STATES: dict[str, dict[str, str]] = {
    "demoprep.data.trajectory": {"Trajectory": "demoprep.migrations.trajectories:restore"}
}
