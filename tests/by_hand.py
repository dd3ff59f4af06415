"""Reads and edits a dataset's files as docs/format.md describes them, without demoprep."""

import contextlib
import hashlib
import json

import h5py
import xxhash

BLOCK_BYTES = 65536


def read_manifest(folder):
    return json.loads((folder / "manifest.json").read_text())


@contextlib.contextmanager
def edited_manifest(folder):
    """Yield the manifest, and write it back with the right checksum."""
    manifest = read_manifest(folder)
    del manifest["checksum"]
    yield manifest
    checksum = hashlib.sha256(json.dumps(manifest, sort_keys=True).encode()).hexdigest()
    (folder / "manifest.json").write_text(json.dumps(manifest | {"checksum": checksum}))


def bytes_of(path, column):
    """The range of a contiguous column in its file."""
    with h5py.File(path) as shard:
        start = shard[column].id.get_offset()
        return range(start, start + shard[column].nbytes)


def overwrite(path, offset, data):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(data)


def block_checksums(path):
    """What the column `checksums` should start with."""
    with h5py.File(path) as shard:
        covered = path.read_bytes()[: shard["checksums"].id.get_offset()]
        key = int.from_bytes(shard["id"][:8].tobytes(), "little")
    blocks = [covered[start : start + BLOCK_BYTES] for start in range(0, len(covered), BLOCK_BYTES)]
    return [xxhash.xxh3_64_intdigest(block) ^ number ^ key for number, block in enumerate(blocks)]


def note_hash(path):
    """Give the manifest the hash that a shard has now."""
    with edited_manifest(path.parent) as manifest:
        [shard] = [shard for shard in manifest["shards"] if shard["file"] == path.name]
        shard["xxh128"] = xxhash.xxh3_128_hexdigest(path.read_bytes())


def vouch_for(path):
    """Make an edited shard look as if it had been written so."""
    entries = b"".join(entry.to_bytes(8, "little") for entry in block_checksums(path))
    overwrite(path, bytes_of(path, "checksums").start, entries)
    note_hash(path)
