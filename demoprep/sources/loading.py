"""`demoprep.trajectories`, which hands the recordings of a source to the user's own code."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from demoprep.data.frames import LazyFrames
from demoprep.data.history import History
from demoprep.data.ties import stated_groups
from demoprep.data.trajectory import (
    Trajectory,
    content_signature,
    history_of,
    recorded_events,
    set_history,
    stated_group,
)
from demoprep.errors import TrajectoryError, UsageError
from demoprep.recipe import Recipe
from demoprep.shaping.images import image_shape
from demoprep.shaping.skip import observed_ticks
from demoprep.sources.dataset import ConvertedRecording
from demoprep.sources.find import FoundSources, PathLike, Sources, each_source, find, is_in_memory
from demoprep.sources.notices import guesses_among, on_evidence
from demoprep.sources.provenance import Provenance, Untouched, fields_of, set_provenance
from demoprep.sources.recording import Recording
from demoprep.sources.skips import report_skipped
from demoprep.sources.stored_steps import recipe_for_steps, stored_steps
from demoprep.sources.videos import RecordingVideo, video_of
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
        return _as_they_come(given, accept_unchecked)
    # The paths are searched now, so that a wrong one is refused by this call.
    listed = list(given)
    found = _find([path for path in listed if not isinstance(path, Trajectory)])
    objects = [run for run in listed if isinstance(run, Trajectory)]
    return _files_first(found, objects, accept_unchecked)


def _files_first(
    found: FoundSources, objects: list[Trajectory], is_accepted: bool
) -> Iterator[Trajectory]:
    yield from _load_all(found, is_accepted)
    yield from map(_accepted, objects) if is_accepted else objects


def _as_they_come(
    sources: Iterable[PathLike | Trajectory], is_accepted: bool
) -> Iterator[Trajectory]:
    """Pass trajectories on at once. Paths wait, for all of them together decide the names."""
    paths = []
    for source in sources:
        if isinstance(source, Trajectory):
            yield _accepted(source) if is_accepted else source
        else:
            paths.append(source)
    yield from _load_all(_find(paths), is_accepted)


def _accepted(trajectory: Trajectory) -> Trajectory:
    """Return a copy whose video is taken even if pairing it is a guess."""
    frames = trajectory.frames
    if isinstance(frames, LazyFrames):
        video = replace(video_of(frames), is_accepted=True)
        return trajectory.replace(frames=LazyFrames(video, frames.ticks))
    if not isinstance(frames, Path):
        return trajectory
    copy = trajectory.replace()
    set_history(copy, replace(history_of(copy), is_accepted=True))
    return copy


def _find(paths: list[PathLike]) -> FoundSources:
    found = find(paths)
    if paths and not found.recordings and not found.skipped:
        raise UsageError(
            f"there is no recording in {', '.join(map(str, found.paths))}; give a folder or an "
            "archive of recordings, or a dataset's own folder"
        )
    return found


def _load_all(found: FoundSources, is_accepted: bool) -> Iterator[Trajectory]:
    for skipped in found.skipped:
        report_skipped(skipped)
    datasets = _Datasets()
    for name, recording in found.recordings.items():
        try:
            trajectory = _load(name, recording, datasets, is_accepted=is_accepted)
        except TrajectoryError as error:
            report_skipped(Skipped(name, str(error)))
        else:
            yield trajectory


class _Datasets:
    """Does once what the episodes of a source dataset have in common."""

    def __init__(self) -> None:
        self._manifests: dict[Path, Manifest] = {}
        self._step_recipes: dict[Path, Recipe] = {}
        self._checked_shards: set[Path] = set()

    def manifest(self, folder: Path) -> Manifest:
        if folder not in self._manifests:
            self._manifests[folder] = Manifest.read(folder)
        return self._manifests[folder]

    def step_recipe(self, folder: Path) -> Recipe:
        if folder not in self._step_recipes:
            self._step_recipes[folder] = recipe_for_steps(self.manifest(folder).recipe)
        return self._step_recipes[folder]

    def check_shard(self, recording: ConvertedRecording) -> None:
        """Damage must not pass into a new dataset, where a fresh hash would vouch for it."""
        path = recording.folder / recording.shard.file
        if path not in self._checked_shards:
            check_bytes(recording.folder, recording.shard)
            self._checked_shards.add(path)


def _load(name: str, recording: Recording, datasets: _Datasets, *, is_accepted: bool) -> Trajectory:
    """Load a recording under its unique name, with lazy frames and with its provenance."""
    if isinstance(recording, ConvertedRecording):
        datasets.check_shard(recording)
    warnings: list[str] = []
    signature = recording.signature()
    loaded = recording.load(on_evidence(warnings.append, accept_unchecked=is_accepted))
    frame = recording.frame_shape()
    for warning in dict.fromkeys(warnings):
        log.warning("warning: %s: %s", name, warning)

    video = RecordingVideo(
        name=name,
        length=len(loaded),
        is_accepted=is_accepted,
        recording=recording,
        loaded_signature=signature,
        recorded_frame=frame,
        stored_frame=frame,
        loaded_guesses=tuple(guesses_among(warnings)),
    )
    provenance = Provenance(
        task=recording.origin.task,
        warnings=tuple(warnings),
        declared=recording.declared,
        source_frame_skip=recording.source_frame_skip,
    )
    if isinstance(recording, ConvertedRecording):
        return _of_episode(recording, loaded, video=video, provenance=provenance, datasets=datasets)

    frames = LazyFrames(video, np.arange(len(loaded) + 1))
    trajectory = _for_user(loaded, frames, video, is_group_stated=bool(loaded.group))
    _set_source(trajectory, provenance, video, is_as_recorded=True)
    return trajectory


def _of_episode(
    recording: ConvertedRecording,
    recorded: Trajectory,
    *,
    video: RecordingVideo,
    provenance: Provenance,
    datasets: _Datasets,
) -> Trajectory:
    """Return the stored steps of a dataset's episode, which was loaded as `recorded`."""
    folder = recording.folder
    manifest = datasets.manifest(folder)
    if video.recorded_frame:
        video = replace(video, stored_frame=image_shape(video.recorded_frame, recording.images))
    stored = stored_steps(recording, recorded, manifest.recipe)
    frames = LazyFrames(video, observed_ticks(len(stored.ticks), stored.frame_skip))
    is_group_stated = recorded.group in stated_groups(recording.episode.ties)
    trajectory = _for_user(stored.steps, frames, video, is_group_stated=is_group_stated)

    provenance = replace(
        provenance,
        recipe=datasets.step_recipe(folder),
        stored=stored if stored.frame_skip > 1 else None,
        dataset=folder,
        split=manifest.split,
    )
    is_whole = len(stored.ticks) == len(recorded)
    is_as_recorded = is_whole and trajectory.truncated == recorded.truncated
    _set_source(trajectory, provenance, video, is_as_recorded=is_as_recorded)
    return trajectory


def _for_user(
    loaded: Trajectory, frames: LazyFrames, video: RecordingVideo, *, is_group_stated: bool
) -> Trajectory:
    """Return the trajectory that the user gets. It has no frames if the recording has none."""
    trajectory = Trajectory(
        name=video.name,
        actions=loaded.actions,
        rewards=loaded.rewards,
        frames=frames if video.recorded_frame else None,
        observations=loaded.observations,
        truncated=loaded.truncated,
        success=loaded.success,
        extras=loaded.extras,
        group=loaded.group or video.name,
    )
    history = History(
        recorded_events(loaded),
        ties=(),
        is_group_implied=not is_group_stated,
        loaded_ticks=np.arange(len(loaded)),
    )
    set_history(trajectory, history)
    return trajectory


def _set_source(
    trajectory: Trajectory, provenance: Provenance, video: RecordingVideo, *, is_as_recorded: bool
) -> None:
    """Complete the provenance. `is_as_recorded` says that the recording gives the same rows."""
    provenance = replace(provenance, fields=fields_of(trajectory), video=video)
    if is_as_recorded:
        untouched = Untouched(
            video=video,
            signature=content_signature(trajectory),
            stated_group=stated_group(trajectory),
        )
        provenance = replace(provenance, untouched=untouched)
    set_provenance(trajectory, provenance)
