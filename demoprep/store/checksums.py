"""A shard's table of checksums: how it is laid out, written and compared.

The table is the last column of the file. The bytes before it are divided into blocks, whatever
columns they belong to, and each block has one entry:

    the file   | block 0 | block 1 | block 2 | b. 3 | checksums |
    entry        0         1         2         3

An entry is the block's XXH3-64, XOR the block's number, XOR the first 8 bytes of the shard's id. So
it vouches for the bytes only at that place in that shard, and a damaged entry vouches for nothing.
If the table has more entries than there are blocks, the rest are zero.
"""

from pathlib import Path

import numpy as np
from xxhash import xxh3_64_intdigest, xxh3_128

from demoprep.base.arrays import ceil_div

CHECKSUMS = "checksums"
"""The table's path. Shards of formats 1 and 2 lack it."""
ENTRY_TYPE = np.dtype("<u8")
ENTRY_BYTES = ENTRY_TYPE.itemsize
BLOCK_BYTES = 1 << 16
"""Smaller blocks take more calls to check. Larger ones make a shuffled row read more of a disk."""


def block_count(covered_bytes: int) -> int:
    return ceil_div(covered_bytes, BLOCK_BYTES)


def checksum(block: bytes | memoryview, number: int, key: int) -> int:
    """Return the entry for a block. `key` is the `shard_key` of its shard."""
    return xxh3_64_intdigest(block) ^ number ^ key


def shard_key(shard_id: str) -> int:
    return int.from_bytes(bytes.fromhex(shard_id)[:ENTRY_BYTES], "little")


def fill_table(path: Path, offset: int, shard_id: str) -> str:
    """Write the entries into the table of a closed shard, and return the file's XXH3-128.

    Reading the file takes longer than hashing it, so one pass serves both.
    """
    key = shard_key(shard_id)
    whole_hash = xxh3_128()
    entries = np.empty(block_count(offset), ENTRY_TYPE)
    with path.open("r+b") as file:
        for number in range(len(entries)):
            block = file.read(min(BLOCK_BYTES, offset - number * BLOCK_BYTES))
            entries[number] = checksum(block, number, key)
            whole_hash.update(block)
        file.write(entries.data)
        file.seek(offset)
        whole_hash.update(file.read())
    return whole_hash.hexdigest()
