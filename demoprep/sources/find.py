"""From the paths or objects that a user gives to named recordings, in a fixed order."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from demoprep.errors import UsageError
from demoprep.recipe import Recipe
from demoprep.sources.blobs import Blob
from demoprep.sources.converted import converted_recordings
from demoprep.sources.memory import AgentTrajectory, OwnRecording
from demoprep.sources.minerl import ARRAYS, METADATA, VIDEO, MineRLRecording
from demoprep.sources.recording import Origin, Recording
from demoprep.sources.tree import ARCHIVES, Folder, unseekable, walk
from demoprep.sources.vpt import VptRecording
from demoprep.store.manifest import Manifest, Skipped, is_ours
from demoprep.trajectory import Trajectory

PathLike = str | os.PathLike[str]
Sources = PathLike | Trajectory | Iterable[PathLike | Trajectory] | None


@dataclass(frozen=True)
class Found:
    recordings: dict[str, Recording]
    skipped: list[Skipped]
    recipes: list[Recipe]
    """The recipe of each source that is already shaped."""
    paths: list[Path]


def find(sources: Sources) -> Found:
    """Recordings in files come sorted by path, then `Trajectory` objects in the order given."""
    given = _listed(sources)
    paths = sorted({_checked(source) for source in given if not isinstance(source, Trajectory)})
    recordings: list[Recording] = []
    skipped: list[Skipped] = []
    recipes: list[Recipe] = []
    for path in paths:
        if is_ours(path):
            manifest = Manifest.read(path)
            recordings += converted_recordings(path, manifest)
            recipes.append(manifest.recipe)
        else:
            recordings += sorted(_recordings_in(path, skipped), key=lambda one: one.origin.path)
    recipes += {source.recipe for source in given if isinstance(source, AgentTrajectory)}
    own = [OwnRecording(source) for source in given if isinstance(source, Trajectory)]
    named = _named(_without_copies(recordings))
    for recording in own:
        if named.setdefault(recording.origin.name, recording) is not recording:
            raise UsageError(f"two trajectories are named {recording.origin.name!r}; rename one")
    skipped = [Skipped(_printable(one.name), _printable(one.reason)) for one in skipped]
    return Found(named, skipped, recipes, paths)


def _listed(sources: Sources) -> list[PathLike | Trajectory]:
    if sources is None:
        if not (root := os.environ.get("MINERL_DATA_ROOT")):
            raise UsageError("no source is given; name a folder, or set MINERL_DATA_ROOT")
        return [root]
    is_one = isinstance(sources, str | os.PathLike | Trajectory) or not isinstance(
        sources, Iterable
    )
    listed: list[PathLike | Trajectory] = [sources] if is_one else list(sources)  # type: ignore[list-item, arg-type]
    for source in listed:
        if not isinstance(source, str | os.PathLike | Trajectory):
            raise UsageError(f"a source must be a path or a Trajectory, not {source!r:.60}")
    return listed


def _checked(source: PathLike) -> Path:
    path = Path(os.path.abspath(os.path.expanduser(source)))
    if not os.fspath(source) or not path.exists():
        raise UsageError(f"the source {source} does not exist; check the path")
    if path.is_dir():
        return path
    if path.name in (VIDEO, ARRAYS, METADATA) and not path.with_suffix(".jsonl").exists():
        return path.parent
    if reason := unseekable(path):
        raise UsageError(f"{source}: {reason}")
    if not path.name.lower().endswith(ARCHIVES) and path.suffix not in (".mp4", ".jsonl"):
        raise UsageError(f"the source {source} is no folder, .tar, .zip, .mp4 or .jsonl; give one")
    return path


def _recordings_in(path: Path, skipped: list[Skipped]) -> list[Recording]:
    if path.suffix in (".mp4", ".jsonl") and not path.is_dir():
        pair = [path.with_suffix(suffix) for suffix in (".mp4", ".jsonl")]
        return [*_vpt(Folder(path.parent.parts, {f.name: Blob(f.name, f) for f in pair}))]
    minerl: list[Recording] = []
    others = []
    for entry in walk(path):
        if isinstance(entry, Skipped):
            skipped.append(entry)
        elif _is_minerl(entry):
            files = (entry.files.get(name, Blob(name)) for name in (VIDEO, ARRAYS, METADATA))
            minerl.append(MineRLRecording(_origin(entry.path), *files))
        else:
            others.append(list(_vpt(entry)))
    # Beside MineRL data, a video or a log that has no partner anywhere near is no recording.
    kept = [group for group in others if not minerl or any(one.is_recognised for one in group)]
    return [*minerl, *(recording for group in kept for recording in group)]


def _is_minerl(folder: Folder) -> bool:
    if ARRAYS in folder.files or (VIDEO in folder.files and "recording.jsonl" not in folder.files):
        return True
    is_hollow = folder.is_leaf and folder.files.keys() <= {METADATA} and len(folder.path) > 2
    in_task = re.fullmatch(r"MineRL.*-v\d+", folder.path[-2]) if is_hollow else None
    return is_hollow and bool(in_task or re.match(r"v\d+_.+_\d+-\d+$", folder.path[-1]))


def _vpt(folder: Folder) -> Iterator[VptRecording]:
    stems = {name.rpartition(".")[0] for name in folder.files if name.endswith((".mp4", ".jsonl"))}
    for stem in sorted(stems):
        files = (folder.files.get(name, Blob(name)) for name in (f"{stem}.mp4", f"{stem}.jsonl"))
        yield VptRecording(_origin((*folder.path, stem)), *files)


def _origin(path: tuple[str, ...]) -> Origin:
    parts = tuple(map(_printable, path))
    return Origin(parts[-1], parts[-2] if len(parts) > 1 else "", parts)


def _printable(text: str) -> str:
    """A file name that is not UTF-8 keeps its bytes as escapes."""
    return os.fsencode(text).decode("utf-8", "backslashreplace")


def _without_copies(recordings: list[Recording]) -> list[Recording]:
    """One of each recording that is there twice, say in an archive and unpacked beside it."""
    twice = Counter((recording.origin.task, recording.origin.name) for recording in recordings)
    kept: dict[tuple[str, ...], Recording] = {}
    for recording in recordings:
        key: tuple[str, ...] = (recording.origin.task, recording.origin.name)
        if twice[key[0], key[1]] > 1:
            key += (recording.identity(recording.signature(), recording.image_digest()),)
        kept.setdefault(key, recording)
    return list(kept.values())


def _named(recordings: list[Recording]) -> dict[str, Recording]:
    """Each by its own name, led by as many folders as it takes to tell it from the others."""
    names = [recording.origin.name for recording in recordings]
    for depth in range(2, max((len(r.origin.path) for r in recordings), default=0) + 1):
        uses = Counter(names)
        names = [
            name if uses[name] == 1 else "/".join(recording.origin.path[-depth:]).lstrip("/")
            for name, recording in zip(names, recordings, strict=True)
        ]
    # A folder and the archive beside it have one path, so only a number tells them apart.
    uses = Counter()
    for position, name in enumerate(names):
        uses[name] += 1
        if uses[name] > 1:
            names[position] = f"copy-{uses[name]}/{name}"
    return dict(zip(names, recordings, strict=True))
