"""BRIDGE: use `store.shard_file.ShardFile`."""

from demoprep.store.shard_file import ShardFile

TickColumns = open_ticks = ShardFile


def stream_frames(folder, shard, *, codec, frame, numbers):
    with ShardFile(folder, shard) as file:
        yield from file.frames(codec, "pov", frame, numbers)


def stream_runs(folder, shard, *, codec, frames):
    with ShardFile(folder, shard) as file:
        yield from file.runs(codec, "pov", frames)
