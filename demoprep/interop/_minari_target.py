"""The folder of a Minari export: its id, its namespaces, and its appearing all at once."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from demoprep.errors import DemoprepError, UsageError

_NAME = re.compile(r"[-\w]+-v\d+")
_NAMESPACE = re.compile(r"[-\w][-\w/]*[-\w]")
_NAMESPACE_FILE = "namespace_metadata.json"
_DATA_FOLDER = "data"


@dataclass(frozen=True)
class Target:
    """Where an export goes.

    Attributes:
        root: The folder that Minari must be given as MINARI_DATASETS_PATH.
        dataset_id: The export's path from there, such as "team/chop-v0".
    """

    root: Path
    dataset_id: str

    @classmethod
    def at(cls, out: Path) -> Self:
        """Return the target for the folder `out`, or refuse one that Minari could not list."""
        out = Path(os.path.abspath(out))
        if not _NAME.fullmatch(out.name):
            raise UsageError(f"{out.name!r} is no Minari id; name the folder like chop-v0")
        if out.exists() and (not out.is_dir() or any(out.iterdir())):
            raise DemoprepError(f"{out} already exists; remove it, or choose another version")
        root = _root_above(out)
        dataset_id = out.relative_to(root).as_posix()
        _check_namespace(dataset_id.rpartition("/")[0], root)
        return cls(root, dataset_id)

    @property
    def folder(self) -> Path:
        return self.root / self.dataset_id

    @contextmanager
    def data_folder(self) -> Iterator[Path]:
        """Yield the path to write the data at. The export gets its name once that has succeeded."""
        out = self.folder
        out.parent.mkdir(parents=True, exist_ok=True)
        # Minari lists no hidden folder, so an interrupted export is never taken for a dataset.
        hidden = Path(tempfile.mkdtemp(prefix=f".{out.name}.", dir=out.parent))
        try:
            unfinished = hidden / out.name
            unfinished.mkdir()
            yield unfinished / _DATA_FOLDER
            self._mark_namespaces()
            if out.exists():
                out.rmdir()  # Windows does not rename over a folder, even an empty one
            unfinished.replace(out)
        finally:
            shutil.rmtree(hidden, ignore_errors=True)

    def _mark_namespaces(self) -> None:
        for namespace in Path(self.dataset_id).parents[:-1]:
            mark = self.root / namespace / _NAMESPACE_FILE
            if not mark.exists():
                mark.write_text("{}")


def _root_above(out: Path) -> Path:
    """Return Minari's own folder if `out` is in it, or else the nearest that is no namespace."""
    default = Path.home() / ".minari" / "datasets"
    own_folder = Path(os.environ.get("MINARI_DATASETS_PATH", default)).resolve()
    for folder in out.parents:
        if folder.resolve() == own_folder:
            return folder
    unmarked = (folder for folder in out.parents if not (folder / _NAMESPACE_FILE).exists())
    return next(unmarked, out.parent)


def _check_namespace(namespace: str, root: Path) -> None:
    is_valid = _NAMESPACE.fullmatch(namespace) and _DATA_FOLDER not in namespace.split("/")
    if namespace and not is_valid:
        raise UsageError(
            f"{namespace!r} in Minari's folder {root} is no Minari namespace; use two or more "
            f"letters, digits, - or _, and no folder named {_DATA_FOLDER}"
        )
