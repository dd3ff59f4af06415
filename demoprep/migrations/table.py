"""What the pickles of earlier releases name, and what that is today.

OLD_NAMES: For each module, the names that it no longer has, and what stands for each.
OLD_STATES: For each module, the classes whose attributes have changed, and the function
    `restore(instance, old_state)` that fills an empty instance. Today these classes pickle as
    plain values, through `__reduce__`, so only an old pickle has a state.
"""

OLD_NAMES = {
    "demoprep.data.extras": {"Extra": "demoprep.migrations.recipes:Extra"},
    "demoprep.data.frames": {"LazyFrames": "demoprep.migrations.trajectories:OldPart"},
    "demoprep.data.history": {"Place": "demoprep.migrations.trajectories:OldPart"},
    "demoprep.data.on_disk": {"FileState": "demoprep.migrations.trajectories:OldPart"},
    "demoprep.data.trajectory": {"LoadedTrajectory": "demoprep.data.trajectory:Trajectory"},
    "demoprep.interop.torch.batches": {
        "TensorBatch": "demoprep.reader.tensor_batches:TensorBatch",
        "TensorClipBatch": "demoprep.reader.tensor_batches:TensorWindowBatch",
        "TensorNStep": "demoprep.reader.tensor_batches:TensorNStep",
    },
    "demoprep.reader.build": {"View": "demoprep.reader.options:Options"},
    "demoprep.reader.clips": {
        "ClipBatch": "demoprep.reader.batch:ClipBatch",
        "ClipReader": "demoprep.reader.windows:clips",
        "Clips": "demoprep.reader.windows:Windows",
    },
    "demoprep.reader.dataset": {"_reopen": "demoprep.migrations.datasets:dataset"},
    "demoprep.reader.reader": {"reopen": "demoprep.migrations.datasets:reader"},
    "demoprep.reader.view": {"View": "demoprep.reader.options:Options"},
    "demoprep.recipe.fit": {"Fit": "demoprep.recipe.fitted:Fit"},
    "demoprep.recipe.fitted": {"FittedAction": "demoprep.recipe.rules:Rule"},
    "demoprep.recipe.patch": {"Patch": "types:SimpleNamespace"},
    "demoprep.replay.samplers": {
        "ActionBalanced": "demoprep.replay:ActionBalanced",
        "Prioritized": "demoprep.replay:Prioritized",
        "Uniform": "demoprep.replay:Uniform",
    },
    "demoprep.schema": {
        "Field": "demoprep.data.schema:Field",
        "Schema": "demoprep.data.schema:Schema",
    },
    "demoprep.sources.minari.metadata": {"Metadata": "types:SimpleNamespace"},
    "demoprep.sources.notices": {
        "Effect": "demoprep.data.notices:Effect",
        "Notice": "demoprep.data.notices:Notice",
    },
    "demoprep.sources.provenance": {
        "Provenance": "demoprep.migrations.trajectories:OldPart",
        "Steps": "demoprep.migrations.trajectories:OldPart",
        "Untouched": "demoprep.migrations.trajectories:OldPart",
    },
    "demoprep.sources.trajectories": {"AgentTrajectory": "demoprep.data.trajectory:Trajectory"},
    "demoprep.sources.videos": {
        "RecordingVideo": "demoprep.migrations.trajectories:OldPart",
        "VideoFile": "demoprep.migrations.trajectories:OldPart",
    },
    "demoprep.store.records": {
        "EpisodeRecord": "demoprep.migrations.trajectories:OldPart",
        "ShardRecord": "demoprep.migrations.trajectories:OldPart",
        "Skipped": "demoprep.store.catalogue:Skipped",
    },
    "demoprep.trajectory": {"Trajectory": "demoprep.data.trajectory:Trajectory"},
}

OLD_STATES = {
    "demoprep.data.schema": {"Schema": "demoprep.migrations.recipes:restore_schema"},
    "demoprep.data.trajectory": {"Trajectory": "demoprep.migrations.trajectories:restore"},
    "demoprep.reader.windows": {"Windows": "demoprep.migrations.datasets:restore_clips"},
    "demoprep.recipe.recipe": {"Recipe": "demoprep.migrations.recipes:restore_recipe"},
}
