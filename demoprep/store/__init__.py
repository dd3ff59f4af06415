"""The on-disk format: the manifest, and writing, mapping and verifying shards."""
