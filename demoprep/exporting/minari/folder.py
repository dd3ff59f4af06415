"""The folder of a Minari export: its id and its namespaces."""

import os
import re
from pathlib import Path

from demoprep.errors import UsageError

_NAME = re.compile(r"[-\w]+-v\d+")
_NAMESPACE = re.compile(r"[-\w][-\w/]*[-\w]")
_NAMESPACE_FILE = "namespace_metadata.json"
DATA_FOLDER = "data"


def root_and_id(out: Path) -> tuple[Path, str]:
    """Return the MINARI_DATASETS_PATH of `out`, and its path from there, such as "team/chop-v0".

    A folder that Minari could not list is refused.
    """
    out = Path(os.path.abspath(out))
    if not _NAME.fullmatch(out.name):
        raise UsageError(
            f"{out.name!r} is no Minari id; name the folder like chop-v0, or choose another "
            "--format"
        )
    root = _root_above(out)
    dataset_id = out.relative_to(root).as_posix()
    namespace, _, _ = dataset_id.rpartition("/")
    if namespace and (not _NAMESPACE.fullmatch(namespace) or DATA_FOLDER in namespace.split("/")):
        raise UsageError(
            f"{namespace!r} in Minari's folder {root} is no Minari namespace; use two or more "
            f"letters, digits, - or _, and no folder named {DATA_FOLDER}"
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


def mark_namespaces(root: Path, dataset_id: str) -> None:
    """Make the folders above a dataset known to Minari."""
    for namespace in Path(dataset_id).parents[:-1]:
        mark = root / namespace / _NAMESPACE_FILE
        if not mark.exists():
            mark.write_text("{}")
