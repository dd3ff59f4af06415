"""The folder of a Minari export: its id, its namespaces, and its appearing all at once."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from demoprep.errors import DemoprepError, UsageError

_NAME = re.compile(r"[-\w]+-v\d+")
_NAMESPACE = re.compile(r"[-\w][-\w/]*[-\w]")
_NAMESPACE_FILE = "namespace_metadata.json"
_DATA_FOLDER = "data"


def root_and_id(out: Path) -> tuple[Path, str]:
    """Return the MINARI_DATASETS_PATH of `out`, and its path from there, such as "team/chop-v0".

    A folder that Minari could not list is refused.
    """
    out = Path(os.path.abspath(out))
    if not _NAME.fullmatch(out.name):
        raise UsageError(f"{out.name!r} is no Minari id; name the folder like chop-v0")
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise DemoprepError(f"{out} already exists; remove it, or choose another version")
    root = _root_above(out)
    dataset_id = out.relative_to(root).as_posix()
    namespace, _, _ = dataset_id.rpartition("/")
    if namespace and (not _NAMESPACE.fullmatch(namespace) or _DATA_FOLDER in namespace.split("/")):
        raise UsageError(
            f"{namespace!r} in Minari's folder {root} is no Minari namespace; use two or more "
            f"letters, digits, - or _, and no folder named {_DATA_FOLDER}"
        )
    return root, dataset_id


def _root_above(out: Path) -> Path:
    """Return Minari's own folder if `out` is in it, or else the nearest that is no namespace."""
    default = Path.home() / ".minari" / "datasets"
    own_folder = Path(os.environ.get("MINARI_DATASETS_PATH", default)).resolve()
    for folder in out.parents:
        if folder.resolve() == own_folder:
            return folder
    unmarked = (folder for folder in out.parents if not (folder / _NAMESPACE_FILE).exists())
    return next(unmarked, out.parent)


@contextmanager
def data_folder(root: Path, dataset_id: str) -> Iterator[Path]:
    """Yield the path to write the data at. The export gets its name once that has succeeded."""
    out = root / dataset_id
    out.parent.mkdir(parents=True, exist_ok=True)
    # Minari lists no hidden folder, so an interrupted export is never taken for a dataset.
    prefix = f".{out.name}."
    with TemporaryDirectory(prefix=prefix, dir=out.parent, ignore_cleanup_errors=True) as hidden:
        unfinished = Path(hidden, out.name)
        unfinished.mkdir()
        yield unfinished / _DATA_FOLDER
        for namespace in Path(dataset_id).parents[:-1]:
            mark = root / namespace / _NAMESPACE_FILE
            if not mark.exists():
                mark.write_text("{}")
        if out.exists():
            out.rmdir()  # Windows does not rename over a folder, even an empty one.
        unfinished.replace(out)
