"""What is in the output folder. Nothing here changes it.

manifest.json, shard-N.h5     the dataset
shard-N.h5                    a *stray*, if no manifest names it
.demoprep.work/HASH.h5        a *staged* shard, which a run has finished and not committed
.demoprep.work/DIGEST.json    its record
"""

import errno
import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NoReturn

from demoprep.base.hashing import digest
from demoprep.errors import DatasetError, listing
from demoprep.store.catalogue import Record
from demoprep.store.files import MANIFEST, SHARD_FILE, WORK, shard_number, staged_path
from demoprep.store.json_file import NewerFormatError, has_mark, read_as
from demoprep.store.manifest import Manifest, ShardLabel, ShardRecord, shard_label

_NAME_DIGITS = 32


class Staged(Record, frozen=True):
    """A shard in the work folder, and the `settings` of the job that wrote it."""

    record: ShardRecord
    settings: dict[str, str]

    @property
    def names(self) -> list[str]:
        """The recordings that the job was given, in order."""
        return list(self.record.video_digests)

    def record_path(self, folder: Path) -> Path:
        return folder / WORK / f"{digest([self.names, self.settings])[:_NAME_DIGITS]}.json"

    def paths(self, folder: Path) -> list[Path]:
        """Return its record and its file. It has no file if all of its videos were broken."""
        if not self.record.episodes:
            return [self.record_path(folder)]
        return [self.record_path(folder), staged_path(folder, self.record.xxh128)]


class Folder:
    """The output folder as a run finds it. It need not exist.

    Attributes:
        path: The folder.
        manifest: Its dataset, if it has a manifest that can be read. Shards may be damaged.
        staged: What interrupted runs have finished.
    """

    def __init__(self, path: Path, *, overwrite: bool) -> None:
        self.path = path
        self.manifest: Manifest | None = None
        self.staged: list[Staged] = []
        try:
            self.manifest = Manifest.read(path)
        except NewerFormatError:
            if not overwrite:
                raise
        except DatasetError:
            pass  # A damaged manifest is as good as lost, and is written again.
        for record_path in sorted((path / WORK).glob("*.json")):
            with suppress(DatasetError):  # The job of a damaged record runs again.
                self.staged.append(read_as(record_path, lambda _, table: Staged.from_table(table)))

    @cached_property
    def strays(self) -> dict[str, ShardLabel | None]:
        """By file name, the label of each stray. It is None if the file is no readable shard."""
        named = {shard.file for shard in self.manifest.shards} if self.manifest else set()
        names = [name for name in self._names() if SHARD_FILE.fullmatch(name) and name not in named]
        return {name: shard_label(self.path / name) for name in names}

    @property
    def next_number(self) -> int:
        """The first number after every shard that demoprep wrote here, strays too."""
        assert self.manifest
        files = [record.file for record in self.manifest.records]
        files += [name for name, label in self.strays.items() if label]
        return max(map(shard_number, files)) + 1

    def own_shards(self) -> list[str]:
        """Name the shards that demoprep wrote here, which an overwrite removes."""
        if self.manifest is None:
            return list(self.strays)
        labelled = [name for name, label in self.strays.items() if label]
        return [shard.file for shard in self.manifest.shards] + labelled

    def check_is_ours_or_empty(self, *, overwrite: bool) -> None:
        """Refuse a folder of other files. Not even `overwrite` replaces one of them."""
        if self.manifest or has_mark(self.path / MANIFEST) or any(self.strays.values()):
            return
        names = [name for name in self._names() if not name.startswith(".")]
        for name in names:
            if name == MANIFEST or name in self.strays:
                self._refuse_foreign(name)
        if names and not (overwrite or self.staged):
            self.refuse(f"is not empty ({listing(names, 3)})")

    def check_none_is_foreign(self, files: Iterable[str]) -> None:
        """Refuse to write shards under names that another's files have, beside a dataset."""
        for file in files:
            if self.manifest and file in self.strays and not self.strays[file]:
                self._refuse_foreign(file)

    def _refuse_foreign(self, name: str) -> NoReturn:
        raise DatasetError(
            f"{self.path} holds a {name} that demoprep did not write; move it away, or choose "
            "another folder"
        )

    def refuse(self, state: str, other_way: str = "choose another folder") -> NoReturn:
        raise DatasetError(
            f"{self.path} {state}; {other_way}, or pass --overwrite, which removes "
            "only files that demoprep wrote"
        )

    def check_writable(self) -> None:
        """Raise the `OSError` that making the folder, or a file in it, would end in."""
        existing = self._nearest_existing()
        if not existing.is_dir():
            raise OSError(errno.ENOTDIR, os.strerror(errno.ENOTDIR))
        if not os.access(existing, os.W_OK | os.X_OK):
            raise OSError(errno.EACCES, os.strerror(errno.EACCES))

    def free_bytes(self) -> int:
        return shutil.disk_usage(self._nearest_existing()).free

    def leftovers(self, kept: list[Staged]) -> list[Path]:
        """Return the files in the work folder that neither `kept` nor the dataset needs."""
        needed = {path for staged in kept for path in staged.paths(self.path)}
        if self.manifest:  # A commit may have been stopped before it gave every shard its name.
            needed |= {staged_path(self.path, shard.xxh128) for shard in self.manifest.shards}
        return [path for path in sorted((self.path / WORK).glob("*")) if path not in needed]

    def _nearest_existing(self) -> Path:
        """Return the folder, or the closest of its parents that exists."""
        for path in (self.path, *self.path.parents):
            if path.exists():
                return path
        raise OSError(errno.ENOENT, os.strerror(errno.ENOENT))  # On Windows a drive can be missing.

    def _names(self) -> list[str]:
        return sorted(os.listdir(self.path)) if self.path.is_dir() else []
