"""Turns the paths and objects that a user gives into named recordings, in a fixed order."""

import os
from collections import deque
from collections.abc import Iterable, Iterator, ValuesView
from dataclasses import dataclass
from pathlib import Path
from typing import TypeGuard

from demoprep.data.trajectory import Trajectory
from demoprep.errors import UsageError
from demoprep.reader.dataset import Dataset
from demoprep.recipe import Recipe
from demoprep.sources.archives import why_unseekable
from demoprep.sources.dataset import ConvertedRecording, converted_recordings
from demoprep.sources.file_names import is_log, printable
from demoprep.sources.folders import walk, with_partners
from demoprep.sources.intake import Intake, WaitingFolder, named_twice
from demoprep.sources.lerobot.format import LEROBOT
from demoprep.sources.minari.format import MINARI
from demoprep.sources.minerl.format import MINERL
from demoprep.sources.naming import by_unique_name, with_their_copies
from demoprep.sources.recording import Recording
from demoprep.sources.robot_hdf5.format import ROBOT_HDF5
from demoprep.sources.skips import collecting_skipped
from demoprep.sources.source_format import Search
from demoprep.sources.vpt.format import VPT
from demoprep.store.catalogue import Skipped, Table
from demoprep.store.manifest import Manifest, is_ours
from demoprep.store.splits import Member

# Each format sees the files that those before it have left. VPT takes every video and every .jsonl,
# so a format with such files goes before it. Minari stays last, because it must know what the
# others have found.
SOURCE_FORMATS = (LEROBOT, ROBOT_HDF5, MINERL, VPT, MINARI)

PathLike = str | os.PathLike[str]
Source = PathLike | Trajectory
Sources = Source | Iterable[Source] | None


@dataclass(frozen=True)
class FoundSources:
    """What the sources of a conversion hold."""

    recordings: dict[str, Recording]
    """The recordings by unique name, in the order in which they are converted."""
    skipped: list[Skipped]
    """What could not become a recording, such as a damaged archive or ambiguous files."""
    recipes: list[Recipe]
    """The recipes of the sources that are already shaped: first paths, then trajectories."""
    paths: list[Path]
    """The sources that are on disk, as sorted absolute paths."""
    datasets: dict[Path, Manifest]
    """The datasets that are sources, or that trajectories among the sources come from."""
    splits: list[Table]
    """The histories of the splits of the datasets among the sources, and behind trajectories."""
    copies: list[Member]
    """The episodes of datasets that give way to a copy of them, under that copy's name."""
    logged: frozenset[tuple[str, str]]
    """The warnings that `trajectories` has logged already, each after its recording's name."""


def find(sources: Sources, waiting_folder: WaitingFolder | None = None) -> FoundSources:
    """Find every recording in the sources. None stands for MINERL_DATA_ROOT.

    Recordings in files come first, sorted by path. `Trajectory` objects follow in the order given.
    With a `waiting_folder`, those that are not in memory already are kept there.
    """
    intake = Intake(None if is_in_memory(sources) else waiting_folder)
    given_paths = []
    with collecting_skipped() as skipped_by_user:
        for source in each_source(sources):
            if isinstance(source, Trajectory):
                intake.add(source)
            else:
                given_paths.append(source)
            del source  # Otherwise it would stay in memory while the next one is made.
    intake.finish()

    paths = sorted(set(map(_source_path, given_paths)))
    search, manifests = _search(paths)
    in_files = [recording for path in paths for recording in search.recordings_in(path)]
    alike = with_their_copies(in_files)
    recordings = by_unique_name([first for first, *_ in alike])
    copies = [
        Member(name, copy.kinship(copy.episode.source, copy.episode.group))
        for name, (_, *later) in zip(recordings, alike, strict=True)
        for copy in later
        if isinstance(copy, ConvertedRecording)
    ]
    for name, recording in intake.recordings.items():
        if name in recordings:  # A trajectory has no path that could make its name unique.
            raise named_twice(name)
        recordings[name] = recording

    skipped = [Skipped(printable(skip.name), printable(skip.reason)) for skip in search.skipped]
    behind_trajectories = filter(is_ours, sorted(intake.datasets - manifests.keys()))
    return FoundSources(
        recordings=recordings,
        skipped=skipped + skipped_by_user,
        recipes=[manifest.recipe for manifest in manifests.values()] + intake.recipes,
        paths=paths,
        datasets=manifests | {path: Manifest.read(path) for path in behind_trajectories},
        splits=[manifest.split for manifest in manifests.values()] + intake.splits,
        copies=copies,
        logged=frozenset(intake.logged),
    )


def is_in_memory(sources: Sources) -> bool:
    """Return whether the sources all exist already, and are not made as they are asked for."""
    is_container = isinstance(sources, list | tuple | set | deque | ValuesView)
    return is_container or not _is_many(sources)


def each_source(sources: Sources) -> Iterator[Source]:
    """Iterate over one source, many sources or the default source, and hold on to none."""
    if sources is None:
        root = os.environ.get("MINERL_DATA_ROOT")
        if not root:
            raise UsageError("no source is given; name a folder, or set MINERL_DATA_ROOT")
        return iter([root])
    if _is_many(sources):
        return map(_checked_type, sources)
    return iter([_checked_type(sources)])


def _is_many(sources: object) -> TypeGuard[Iterable[object]]:
    return isinstance(sources, Iterable) and not isinstance(sources, str | os.PathLike | Trajectory)


def _checked_type(source: object) -> Source:
    if isinstance(source, str | os.PathLike | Trajectory):
        return source
    if isinstance(source, Dataset):
        raise UsageError(
            "a source must be a path or a Trajectory, not an open Dataset; give its path, which "
            "stands for all of its episodes"
        )
    fix = "; call the function, and give what it returns" if callable(source) else ""
    raise UsageError(f"a source must be a path or a Trajectory, not {source!r:.60}{fix}")


def _source_path(given: PathLike) -> Path:
    """Return the absolute path to search for one that the user gave, or refuse it."""
    # Links are not resolved, because the names that the user sees become those of the episodes.
    path = Path(os.path.abspath(os.path.expanduser(given)))
    if not os.fspath(given) or not path.exists():
        raise UsageError(f"the source {given} does not exist; check the path")
    if path.is_dir():
        return path
    if reason := why_unseekable(path):
        raise UsageError(f"{given}: {reason}")

    name = path.name.lower()
    stands_for_folder = any(name in one.file_names for one in SOURCE_FORMATS)
    # With a log beside it, a video is a recording by itself, whatever its name.
    if stands_for_folder and not any(map(is_log, with_partners(path))):
        return path.parent
    suffixes = (".tar", ".zip", *(suffix for one in SOURCE_FORMATS for suffix in one.suffixes))
    if not name.endswith(suffixes):
        raise UsageError(
            f"the source {given} is no folder, {', '.join(suffixes[:-1])} or {suffixes[-1]}; "
            "give one"
        )
    return path


def _search(paths: list[Path]) -> tuple[Search, dict[Path, Manifest]]:
    """Find the recordings in these sources, and the manifests of those that are datasets.

    A dataset counts only if the user names it. One that lies deeper in a source is passed over,
    because it is usually the output of an earlier conversion of that same source.
    """
    search = Search()
    manifests = {path: Manifest.read(path) for path in paths if is_ours(path)}
    for path in paths:
        if path in manifests:
            search.add(path, list(converted_recordings(path, manifests[path])))
        else:
            search.folders += walk(path, search.skipped)
    for source_format in SOURCE_FORMATS:
        source_format.find(search)
    return search, manifests
