"""`demoprep.trajectories`, which hands the recordings of a source to the user's own code."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from demoprep.data.frames import located
from demoprep.data.history import History
from demoprep.data.lazy_frames import LazyFrames
from demoprep.data.notices import on_evidence
from demoprep.data.ties import stated_groups
from demoprep.data.trajectory import (
    Trajectory,
    cameras_of,
    content_signature,
    has_closing,
    lazy_cameras,
    new_trajectory,
    recorded_events,
    recorded_shapes,
    with_cameras,
)
from demoprep.errors import TrajectoryError, UsageError
from demoprep.recipe import Recipe
from demoprep.shaping.skip import observed_ticks
from demoprep.sources.dataset import ConvertedRecording
from demoprep.sources.find import (
    FoundSources,
    PathLike,
    Source,
    Sources,
    each_source,
    find,
    is_in_memory,
)
from demoprep.sources.provenance import (
    LoadedRecording,
    field_names,
    mark,
)
from demoprep.sources.recording import Recording
from demoprep.sources.skips import report_skipped
from demoprep.sources.stored_steps import StoredSteps, recipe_for_steps
from demoprep.store.manifest import Manifest, Skipped
from demoprep.store.verify import check_bytes

log = logging.getLogger("demoprep")


def trajectories(source: Sources = None, *, accept_unchecked: bool = False) -> Iterator[Trajectory]:
    """Yield the recordings of a source one at a time, aligned, with their frames not yet decoded.

    It reports what `convert` reports. A recording that cannot be loaded is skipped and named. One
    whose fault shows only in decoding is skipped by `convert`, and raises `TrajectoryError` in
    `Trajectory.images`. Converting the trajectories untouched gives the rows that converting the
    source gives.

    Args:
        source: What `convert` takes. A dataset yields its stored steps, one to a tick.
        accept_unchecked: Take a recording even if pairing its frames with its actions is a guess.
            `convert` then takes it too.
    """
    given = each_source(source)
    if not is_in_memory(source):
        return _each(_find([]), given, accept_unchecked)
    # The paths are searched now, so that a wrong one is refused by this call.
    listed = list(given)
    found = _find([path for path in listed if not isinstance(path, Trajectory)])
    return _each(found, [run for run in listed if isinstance(run, Trajectory)], accept_unchecked)


def _each(found: FoundSources, others: Iterable[Source], is_accepted: bool) -> Iterator[Trajectory]:
    """Of the others, trajectories are passed on at once. Paths wait, to be named together."""
    loader = _Loader(is_accepted)
    yield from loader.load_all(found)
    paths = []
    for source in others:
        if isinstance(source, Trajectory):
            yield _accepted(source) if is_accepted else source
        else:
            paths.append(source)
    yield from loader.load_all(_find(paths))


def _accepted(trajectory: Trajectory) -> Trajectory:
    """Return a copy whose videos are taken even if pairing them is a guess."""
    lazy = lazy_cameras(trajectory)
    return with_cameras(trajectory, {name: replace(lazy[name], is_accepted=True) for name in lazy})


def _find(paths: list[PathLike]) -> FoundSources:
    found = find(paths)
    if paths and not found.recordings and not found.skipped:
        raise UsageError(
            f"there is no recording in {', '.join(map(str, found.paths))}; give a folder or an "
            "archive of recordings, or a dataset's own folder"
        )
    return found


class _Loader:
    """Loads recordings, and does only once what the episodes of a dataset have in common."""

    def __init__(self, is_accepted: bool) -> None:
        self._is_accepted = is_accepted
        self._dataset = cache(_read_dataset)
        self._checked_shards: set[Path] = set()

    def load_all(self, found: FoundSources) -> Iterator[Trajectory]:
        for skipped in found.skipped:
            report_skipped(skipped)
        for name, recording in found.recordings.items():
            try:
                trajectory = self._load(name, recording)
            except TrajectoryError as error:
                report_skipped(Skipped(name, str(error)))
            else:
                yield trajectory

    def _load(self, name: str, recording: Recording) -> Trajectory:
        """Return a recording under its unique name, with lazy frames and with its history."""
        if isinstance(recording, ConvertedRecording):
            self._check_shard(recording)
        loaded, recorded = self._read(name, recording)
        history = History(origin=recording.origin, source=loaded, ties=())
        history.is_group_implied = not recorded.group
        shown = recorded
        observed = np.arange(len(recorded) + 1)
        if isinstance(recording, ConvertedRecording):
            manifest, history.recipe = self._dataset(recording.folder)
            stored = StoredSteps.of(recording, recorded, manifest.recipe)
            shown = stored.steps
            observed = observed_ticks(len(stored.ticks), stored.frame_skip)
            history.is_group_implied = recorded.group not in stated_groups(recording.episode.ties)
            history.split = manifest.split
            history.stored_steps = stored if stored.frame_skip > 1 else None
        history.recorded = recorded_events(shown)
        history.loaded_ticks = np.arange(len(shown))
        history.has_closing = has_closing(shown)

        real = observed if history.has_closing else observed[:-1]
        cameras = {
            camera: LazyFrames(
                *located(frames, real), source=loaded, is_accepted=self._is_accepted, camera=camera
            )
            for camera, frames in cameras_of(recorded).items()
        }
        named = {"name": name, "group": shown.group or name}
        trajectory = new_trajectory(vars(shown) | named, cameras, history)
        loaded.fields = field_names(trajectory)
        if observed[-1] == len(recorded) and shown.truncated == recorded.truncated:
            loaded.untouched = mark(trajectory, content_signature(trajectory))
        return trajectory

    def _read(self, name: str, recording: Recording) -> tuple[LoadedRecording, Trajectory]:
        """Refuse and report as the survey of a conversion would."""
        warnings: list[str] = []
        signature = recording.signature()
        recorded = recording.load(on_evidence(warnings.append, accept_unchecked=self._is_accepted))
        recorded_shapes(recorded)
        for warning in dict.fromkeys(warnings):
            log.warning("warning: %s: %s", name, warning)
        loaded = LoadedRecording(
            name=name, recording=recording, loaded_signature=signature, warnings=tuple(warnings)
        )
        return loaded, recorded

    def _check_shard(self, recording: ConvertedRecording) -> None:
        """Damage must not pass into a new dataset, where a fresh hash would vouch for it."""
        path = recording.folder / recording.shard.file
        if path not in self._checked_shards:
            check_bytes(recording.folder, recording.shard)
            self._checked_shards.add(path)


def _read_dataset(folder: Path) -> tuple[Manifest, Recipe]:
    manifest = Manifest.read(folder)
    return manifest, recipe_for_steps(manifest.recipe)
