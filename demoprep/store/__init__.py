"""A dataset on disk. docs/format.md specifies the files.

The folder      files, json_file, manifest, journal, records
A shard         layout names the columns; codecs/ store the frames
Writing         writer, on top of hdf, on top of sink
Reading         shard_bytes is the interface; mapping serves batches, and shard_file reshapes
Checking        checksums guard each read; verify checks a whole shard
"""
