"""`demoprep.export`: the steps that are the same for every format."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from demoprep.base import checks
from demoprep.base.paths import output_path
from demoprep.errors import UsageError, writing
from demoprep.exporting import FORMATS
from demoprep.exporting.folder import finished_folder
from demoprep.exporting.writer import Writer, Written
from demoprep.pipeline.workers.progress import with_progress_bar
from demoprep.reader.dataset import Dataset, reader_of
from demoprep.reader.dataset import open as open_dataset
from demoprep.reader.reader import Reader
from demoprep.store.verify import check_bytes


def export(
    dataset: Dataset | str | os.PathLike[str],
    out: str | os.PathLike[str],
    format: str = "minari",
    *,
    fps: float | None = None,
    progress: bool = False,
) -> Path:
    """Write a dataset in another library's format, and return the new folder.

    Args:
        dataset: A dataset's folder, or an open one. Of that, only the episodes and the fields
            that it reads are written.
        out: A folder that is empty or does not exist. It appears once the export is whole.
        format: "lerobot" for LeRobot v3.0, "lerobot-v2.1" or "minari".
        fps: For LeRobot, the steps a second of a dataset that has no rate.
        progress: Show a bar on standard error.
    """
    folder = output_path(out)
    write_export(dataset, folder, format, fps=fps, progress=progress)
    return folder


def write_export(
    dataset: Dataset | str | os.PathLike[str],
    out: Path,
    format: str,
    *,
    fps: float | None,
    progress: bool,
) -> Written:
    """Do what `export` does, and return what the command tells the user."""
    new_writer = _writer_of(checks.choice("format", format, among=FORMATS), out, fps)
    if isinstance(dataset, str | os.PathLike):
        dataset = open_dataset(dataset)
    reader = reader_of(dataset)
    count = len(reader.chosen)
    if not count:
        raise UsageError("this subset has no episodes to export; choose one or more")
    writer = new_writer(dataset)
    with writing(out), finished_folder(out) as folder:
        _check_shards(reader)
        return writer.write(folder, with_progress_bar(range(count), count, "exporting", progress))


def _writer_of(format: str, out: Path, fps: float | None) -> Callable[[Dataset], Writer]:
    """Each format needs an extra of its own, so only the chosen one is imported."""
    if format == "minari":
        from demoprep.exporting.minari.write import MinariWriter

        if fps is not None:
            raise UsageError("Minari stores no rate; leave out fps, or choose a LeRobot format")
        return partial(MinariWriter, out=out)

    from demoprep.exporting.lerobot.write import LeRobotWriter

    return partial(LeRobotWriter, out=out, format=format, fps=fps)


def _check_shards(reader: Reader) -> None:
    """An export has no checksums, so damage that got into it could never be found."""
    names = {record.name for record in reader.records}
    for shard in reader.manifest.shards:
        if any(record.name in names for record in shard.episodes):
            check_bytes(reader.folder, shard)
