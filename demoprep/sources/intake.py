"""Takes the user's `Trajectory` objects one at a time, and is done with each before the next.

A trajectory goes one of three ways:

    untouched since `trajectories` loaded it    its recording is converted in its place
    part of a list                              it stays where it is
    anything else                               its arrays, and its own video, wait in files
"""

import copy
import shutil
from collections.abc import Callable, Hashable
from dataclasses import replace
from pathlib import Path

import numpy as np

from demoprep.base.arrays import Columns
from demoprep.base.hashing import arrays_hash
from demoprep.data.declared import edited
from demoprep.data.ties import Kinship, with_group, with_name
from demoprep.data.trajectory import (
    Trajectory,
    check_mapped_files_unchanged,
    content_signature,
    head,
    history_of,
    lazy_frames,
    own_ties,
    stated_group,
)
from demoprep.errors import TrajectoryError, UsageError, writing
from demoprep.recipe import Recipe
from demoprep.sources.contents import InFile, InMemory
from demoprep.sources.dataset import ConvertedRecording
from demoprep.sources.provenance import Provenance, changed_fields, provenance_of
from demoprep.sources.recording import Origin, Recording
from demoprep.sources.stored_steps import Unskipped, recipe_for_actions, unskipped
from demoprep.sources.trajectories import OwnRecording
from demoprep.sources.videos import RecordingVideo, Video, VideoFile, video_of
from demoprep.store.json_file import Table
from demoprep.store.manifest import Manifest

WaitingFolder = Callable[[], Path]
"""A function that gives the folder in which trajectories wait. Its first call makes the folder."""


class Intake:
    """Turns trajectories into recordings. Without a `waiting_folder`, they stay in memory.

    Attributes:
        recordings: By name, in the order given.
        recipes: The recipes of the trajectories that are shaped already, each once.
        datasets: The folders of the datasets that trajectories come from.
        splits: The histories of those datasets' splits, each once.
        logged: The warnings that `trajectories` has logged already, each after its episode's name.
    """

    def __init__(self, waiting_folder: WaitingFolder | None) -> None:
        self.recordings: dict[str, Recording] = {}
        self.recipes: list[Recipe] = []
        self.datasets: set[Path] = set()
        self.splits: list[Table] = []
        self.logged: set[tuple[str, str]] = set()
        self._waiting_folder = waiting_folder
        self._videos: dict[Hashable, Video] = {}
        self._kinships: dict[Hashable, Kinship] = {}
        self._guesses: dict[Hashable, list[str]] = {}
        self._read_later: list[RecordingVideo] = []

    def add(self, trajectory: Trajectory) -> None:
        """Take a trajectory. The caller may then refill its arrays, or rewrite its video."""
        if trajectory.name in self.recordings:
            raise named_twice(trajectory.name)
        check_mapped_files_unchanged(trajectory)
        provenance = provenance_of(trajectory)
        self._note(trajectory, provenance)

        signature = content_signature(trajectory)
        untouched = provenance.untouched
        if (
            untouched
            and trajectory.name == untouched.video.name
            and signature == untouched.signature
            and stated_group(trajectory) == untouched.stated_group
        ):
            self._read_later.append(untouched.video)
            recording = untouched.video.recording
            is_accepted = _is_accepted(trajectory)
            self.recordings[trajectory.name] = recording.accepted() if is_accepted else recording
        else:
            self.recordings[trajectory.name] = self._recording(trajectory, provenance, signature)

    def finish(self) -> None:
        """Refuse trajectories whose recordings have changed since."""
        for video in self._read_later:
            video.check_unchanged()

    def _note(self, trajectory: Trajectory, provenance: Provenance) -> None:
        """Keep what the conversion as a whole needs to know of a trajectory's source."""
        self.logged.update((trajectory.name, warning) for warning in provenance.warnings)
        if provenance.dataset:
            self.datasets.add(provenance.dataset)
        if provenance.split:
            self._note_split(provenance.split)

        recipe = provenance.recipe
        if recipe is None:
            return
        if provenance.stored:
            recipe = recipe_for_actions(recipe, trajectory.actions)
        shapes_images = recipe.images.size or recipe.images.gray
        if shapes_images and not _has_stored_frames(trajectory):
            # A dataset's image settings describe its stored frames, and no others.
            recipe = recipe.replace(images={"size": None, "gray": False})
        if recipe not in self.recipes:
            self.recipes.append(recipe)

    def _note_split(self, split: Table) -> None:
        if split not in self.splits:
            self.splits.append(split)

    def _recording(
        self, trajectory: Trajectory, provenance: Provenance, signature: str
    ) -> OwnRecording:
        lazy = lazy_frames(trajectory)
        video = self._checked(video_of(lazy)) if lazy else None
        as_ticks = _as_ticks(trajectory, provenance)
        content = InMemory(
            trajectory=as_ticks.ticks,
            frames=trajectory.frames if isinstance(trajectory.frames, np.ndarray) else None,
            video_ticks=lazy.ticks if lazy else None,
        )
        frames_digest = ""
        if video:
            frames_digest = video.digest  # The signature says which of its frames are used.
        elif content.frames is not None:
            frames_digest = arrays_hash([content.frames])

        replaced = _replaced_video(trajectory)
        ticks_per_frame = provenance.stored.frame_skip if provenance.stored else 1
        held_before = provenance.video.recording.held_ticks if provenance.video else 0
        return OwnRecording(
            origin=Origin(trajectory.name, task=provenance.task),
            content=self._kept(content),
            content_signature=signature,
            narrow_signature=_narrow_signature(trajectory),
            frames_digest=frames_digest,
            video=video,
            warnings=self._warnings(provenance, video=video, replaced=replaced),
            steps=provenance.steps,
            declared=edited(provenance.declared),
            source_frame_skip=provenance.source_frame_skip,
            changed_fields=changed_fields(trajectory),
            inherited=self._kinship(trajectory, [provenance.video, video], frames_digest),
            ticks_per_frame=ticks_per_frame,
            held_ticks=ticks_per_frame if as_ticks.is_held else held_before,
            held=as_ticks.held_actions,
            is_lossy=any(one.is_lossy for one in (video, replaced) if one),
            is_accepted=_is_accepted(trajectory),
        )

    def _warnings(
        self, provenance: Provenance, *, video: Video | None, replaced: Video | None
    ) -> tuple[str, ...]:
        """Return the source's warnings, and the guesses behind what the frames are made of."""
        warnings = list(provenance.warnings)
        for one in (video, replaced):
            if isinstance(one, RecordingVideo):
                warnings += one.loaded_guesses
        if replaced:  # The conversion decodes only `video`, and so would not meet these.
            if replaced.key not in self._guesses:
                self._guesses[replaced.key] = replaced.accepted_guesses()
            warnings += self._guesses[replaced.key]
        return tuple(dict.fromkeys(warnings))

    def _kinship(
        self, trajectory: Trajectory, videos: list[Video | None], frames_digest: str
    ) -> Kinship:
        """Return the ties and the seat of what a trajectory, or its frames, were made from."""
        ties = set(own_ties(trajectory, frames_digest))
        seat = ""
        for video in videos:
            if isinstance(video, RecordingVideo):
                inherited = self._kinship_of_recording(video)
                ties.update(inherited.ties)
                seat = seat or inherited.seat
        grouped = with_group(ties, stated_group(trajectory))
        return Kinship(with_name(grouped, trajectory.group or trajectory.name), seat)

    def _kinship_of_recording(self, video: RecordingVideo) -> Kinship:
        """This hashes the video, so pieces that were pickled apart must not each do it."""
        if video.key not in self._kinships:
            same = self._videos.get(video.key, video)
            assert isinstance(same, RecordingVideo)
            self._kinships[video.key] = same.kinship()
        return self._kinships[video.key]

    def _kept(self, content: InMemory) -> InMemory | InFile:
        if self._waiting_folder is None:
            return content
        path = self._waiting_folder() / f"{len(self.recordings)}.trajectory"
        with writing(path):
            return InFile.write(path, content)

    def _checked(self, video: Video) -> Video:
        """Check a video when the first of its pieces comes. The others share it, and its digest."""
        if video.key in self._videos:
            return self._videos[video.key]
        if isinstance(video, VideoFile):
            video = self._safe_from_rewriting(video)
        video.check_unchanged()
        if isinstance(video, RecordingVideo):
            self._read_later.append(video)
            if isinstance(video.recording, ConvertedRecording):
                self._note_dataset_of_frames(video.recording.folder)
        self._videos[video.key] = video
        return video

    def _note_dataset_of_frames(self, folder: Path) -> None:
        """A trajectory that the user has made anew may have only its frames from a dataset."""
        if folder not in self.datasets:
            self.datasets.add(folder)
            self._note_split(Manifest.read(folder).split)

    def _safe_from_rewriting(self, video: VideoFile) -> VideoFile:
        if self._waiting_folder is None or not video.path.is_file() or video.state is None:
            return video  # If it cannot be read, the survey says why.
        path = self._waiting_folder() / f"{len(self._videos)}.video"
        with writing(path):
            shutil.copyfile(video.path, path)
        return replace(video, copy=path)


def named_twice(name: str) -> UsageError:
    """Return the error for two trajectories of one name."""
    return UsageError(f"two trajectories are named {name!r}; rename one with replace(name=...)")


def _has_stored_frames(trajectory: Trajectory) -> bool:
    """Return whether the trajectory's frames are read from a dataset."""
    lazy = lazy_frames(trajectory)
    video = video_of(lazy) if lazy else None
    return isinstance(video, RecordingVideo) and isinstance(video.recording, ConvertedRecording)


def _replaced_video(trajectory: Trajectory) -> Video | None:
    """Return the video from which the user's code may have made the trajectory's frames."""
    replaced = history_of(trajectory).replaced_video
    lazy = lazy_frames(trajectory)
    is_recorded = lazy is not None and isinstance(lazy.video, RecordingVideo)
    if trajectory.frames is None or is_recorded or not isinstance(replaced, Video):
        return None
    return replaced


def _is_accepted(trajectory: Trajectory) -> bool:
    lazy = lazy_frames(trajectory)
    return lazy is not None and video_of(lazy).is_accepted


def _as_ticks(trajectory: Trajectory, provenance: Provenance) -> Unskipped:
    """Return the small arrays. They are checked again, for they may have been changed in place."""
    try:
        checked = head(trajectory, len(trajectory))
        if provenance.stored:
            return unskipped(checked, provenance.stored, history_of(trajectory).loaded_ticks)
    except TrajectoryError as error:
        raise TrajectoryError(f"{trajectory.name}: {error}") from None
    return Unskipped(ticks=checked, is_held=False, held_actions={})


def _narrow_signature(trajectory: Trajectory) -> str | None:
    """Return the signature from when a trajectory made its floats float32, if that differs."""
    columns = [*trajectory.actions.values(), *trajectory.observations.values()]
    if all(values.dtype.kind != "f" or values.dtype == np.float32 for values in columns):
        return None
    narrow = copy.copy(trajectory)
    vars(narrow).update(
        actions=_narrowed(trajectory.actions), observations=_narrowed(trajectory.observations)
    )
    return content_signature(narrow)


def _narrowed(columns: Columns) -> Columns:
    with np.errstate(over="ignore"):
        return {
            name: values.astype(np.float32) if values.dtype.kind == "f" else values
            for name, values in columns.items()
        }
