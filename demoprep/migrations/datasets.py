"""Old pickles of a `Dataset` and its clips, which held objects where today's hold values."""

from pathlib import Path
from typing import Any

from demoprep.base.arrays import Array
from demoprep.reader.dataset import Dataset
from demoprep.reader.options import Options
from demoprep.reader.reader import Reader, restore
from demoprep.reader.windows import Windows


def reader(
    folder: Path, options: Options, chosen: Array, identity: str, appends: int = 0
) -> Reader:
    return restore(str(folder), vars(options), chosen.tolist(), identity, appends)


def dataset(folder: Path, options: Options, chosen: Array, identity: str) -> Dataset:
    return Dataset(reader(folder, options, chosen, identity))


def restore_clips(clips: Windows, state: dict[str, Any]) -> None:
    """The state's `ClipReader` had the arguments of `clips`, and has loaded as its result."""
    vars(clips).update(vars(state["_reader"]))
