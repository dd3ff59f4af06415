"""A dataset on disk. docs/format.md specifies the files.

The folder      files, json_file, manifest; catalogue and appends are its records; old_formats
A shard         layout names the columns; codecs/ store the frames; events and counts sum it up
Writing         writer, on top of hdf, on top of sink
Reading         shard_bytes is the interface; mapping serves batches, and shard_file all else
Checking        checksums guard each read; verify checks a whole shard
The split       rounds is its history; splits seats episodes in that; sides draws from it
"""
