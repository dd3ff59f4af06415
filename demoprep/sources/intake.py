"""Takes the user's `Trajectory` objects one at a time, and is done with each before the next.

A trajectory goes one of three ways:

    untouched since `trajectories` loaded it    its recording is converted in its place
    part of a list                              it stays where it is
    anything else                               its arrays, and its own video, wait in files
"""

import shutil
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from demoprep.data import on_disk
from demoprep.data.declared import edited
from demoprep.data.lazy_frames import FrameSource, LazyFrames
from demoprep.data.notices import guesses_among
from demoprep.data.signature import Framing
from demoprep.data.ties import Kinship, with_group, with_name
from demoprep.data.trajectory import (
    Trajectory,
    cameras_of,
    content_signature,
    errors_named,
    head,
    history_of,
    lazy_cameras,
    own_ties,
    pixels_digest,
    stated_group,
    with_cameras,
)
from demoprep.data.video_file import VideoFile
from demoprep.errors import TrajectoryError, UsageError, writing
from demoprep.recipe import Recipe
from demoprep.sources.own import OwnRecording, write_content
from demoprep.sources.provenance import (
    LoadedRecording,
    Provenance,
    field_names,
    mark,
    provenance_of,
)
from demoprep.sources.recording import Origin, Recording
from demoprep.sources.stored_steps import recipe_for_actions
from demoprep.store.catalogue import Table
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
        # Pieces that were pickled apart each have their own source. By its key they share one
        # again, so that its video is copied, hashed and judged only once.
        self._sources: dict[Hashable, FrameSource] = {}
        self._guesses: dict[Hashable, list[str]] = {}
        self._read_later: dict[Hashable, LoadedRecording] = {}

    def add(self, trajectory: Trajectory) -> None:
        """Take a trajectory. The caller may then refill its arrays, or rewrite its video."""
        if trajectory.name in self.recordings:
            raise named_twice(trajectory.name)
        on_disk.check_mapped_unchanged(vars(trajectory), history_of(trajectory).file_states)
        provenance = provenance_of(trajectory)
        loaded = provenance.loaded
        if loaded:
            self.logged.update((trajectory.name, warning) for warning in loaded.warnings)
        self._note_dataset(provenance.origin, provenance.split)

        signature = content_signature(trajectory)
        if loaded and provenance.untouched == mark(trajectory, signature):
            self._read_later[loaded.key] = loaded
            recording = loaded.recording
        else:
            recording = self._own_recording(trajectory, provenance, signature)
        if any(frames.is_accepted for frames in lazy_cameras(trajectory).values()):
            recording = recording.accepted()
        self.recordings[trajectory.name] = recording
        self._note_recipe(trajectory, provenance, recording.origin)

    def finish(self) -> None:
        """Refuse trajectories whose recordings have changed since."""
        for loaded in self._read_later.values():
            loaded.check_unchanged()

    def _note_dataset(self, origin: Origin, split: Table | None = None) -> None:
        """Keep a source dataset's folder, and its split, which is read if it is not given."""
        if not origin.stored or (split is None and origin.stored.folder in self.datasets):
            return
        self.datasets.add(origin.stored.folder)
        if split is None:
            split = Manifest.read(origin.stored.folder).split
        if split and split not in self.splits:
            self.splits.append(split)

    def _note_recipe(self, trajectory: Trajectory, provenance: Provenance, origin: Origin) -> None:
        recipe = provenance.recipe
        if recipe is None:
            return
        if provenance.stored_steps:
            recipe = recipe_for_actions(recipe, trajectory.actions)
        shapes_images = recipe.images.size or recipe.images.gray
        if shapes_images and not (origin.stored and cameras_of(trajectory)):
            # A dataset's image settings describe its stored frames, and no others.
            recipe = recipe.replace(images={"size": None, "gray": False})
        if recipe not in self.recipes:
            self.recipes.append(recipe)

    def _own_recording(
        self, trajectory: Trajectory, provenance: Provenance, signature: str
    ) -> OwnRecording:
        lazy = {name: self._shared(frames) for name, frames in lazy_cameras(trajectory).items()}
        shared = with_cameras(trajectory, {**cameras_of(trajectory), **lazy})
        pixels = pixels_digest(shared)
        replaced = _made_from(trajectory)
        origin = _origin(trajectory, provenance, replaced)
        origin = replace(origin, kinship=self._kinship(shared, provenance, pixels))
        self._note_dataset(origin)  # One that the user has made anew may have a dataset's frames.

        with errors_named(trajectory.name):
            # This checks the arrays again, for they may have been changed in place.
            content = head(shared, len(shared))
            if provenance.stored_steps:
                kept_steps = history_of(trajectory).loaded_ticks
                content, origin = provenance.stored_steps.as_ticks(content, kept_steps, origin)
        return OwnRecording(
            origin=origin,
            content=self._kept(content),
            content_signature=signature,
            framing=Framing.of(vars(trajectory), cameras_of(trajectory)),
            pixels_digest=pixels,
            videos={name: frames.source for name, frames in lazy.items()},
            warnings=self._warnings(provenance, lazy.values(), replaced),
        )

    def _shared(self, frames: LazyFrames) -> LazyFrames:
        """Return the frames with the source that all pieces share. The first piece checks it."""
        source = frames.source
        if isinstance(source, LoadedRecording):
            self._read_later[source.key] = source
        if source.key not in self._sources:
            if isinstance(source, VideoFile):
                source = self._safe_from_rewriting(source)
            source.check_unchanged()
        source = self._sources.setdefault(source.key, source)
        whole = source if isinstance(source, VideoFile) else frames.whole
        return replace(frames, whole=whole, source=source)

    def _safe_from_rewriting(self, video: VideoFile) -> VideoFile:
        if self._waiting_folder is None or not video.path.is_file() or video.state is None:
            return video  # If it cannot be read, the survey says why.
        path = self._waiting_folder() / f"{len(self._sources)}.video"
        with writing(path):
            shutil.copyfile(video.path, path)
        video = replace(video, copy=path)
        with suppress(TrajectoryError):
            _ = video.frame  # It is then pickled with each piece, which spares them opening it.
        return video

    def _kinship(self, trajectory: Trajectory, provenance: Provenance, pixels: str) -> Kinship:
        """Return the ties and the seat of what a trajectory, or its frames, were made from."""
        ties = set(own_ties(trajectory, pixels))
        seat = ""
        of_frames = _recordings_of(lazy_cameras(trajectory).values())
        for loaded in filter(None, [provenance.loaded, *of_frames]):
            shared = self._sources.setdefault(loaded.key, loaded)
            assert isinstance(shared, LoadedRecording)
            inherited = shared.kinship()
            ties.update(inherited.ties)
            seat = seat or inherited.seat
        grouped = with_group(ties, stated_group(trajectory))
        return Kinship(with_name(grouped, trajectory.group or trajectory.name), seat)

    def _warnings(
        self, provenance: Provenance, lazy: Iterable[LazyFrames], replaced: list[LazyFrames]
    ) -> tuple[str, ...]:
        """Return the source's warnings, and the guesses behind what the frames are made of."""
        warnings = list(provenance.loaded.warnings if provenance.loaded else ())
        for loaded in _recordings_of([*lazy, *replaced]):
            warnings += guesses_among(loaded.warnings)
        for frames in replaced:  # The conversion does not decode these, and would not meet theirs.
            key = (frames.source.key, frames.is_accepted)
            if key not in self._guesses:
                self._guesses[key] = frames.accepted_guesses()
            warnings += self._guesses[key]
        return tuple(dict.fromkeys(warnings))

    def _kept(self, content: Trajectory) -> Trajectory | Path:
        if self._waiting_folder is None:
            return content
        path = self._waiting_folder() / f"{len(self.recordings)}.trajectory"
        with writing(path):
            write_content(path, content)
        return path


def named_twice(name: str) -> UsageError:
    """Return the error for two trajectories of one name."""
    return UsageError(f"two trajectories are named {name!r}; rename one with replace(name=...)")


def _origin(trajectory: Trajectory, provenance: Provenance, replaced: list[LazyFrames]) -> Origin:
    """Return what it inherits: some from the source of its arrays, some from that of its frames."""
    of_arrays = provenance.origin
    lazy = list(lazy_cameras(trajectory).values())
    of_frames = next((loaded.recording.origin for loaded in _recordings_of(lazy)), Origin(""))
    names = field_names(trajectory)
    return Origin(
        name=trajectory.name,
        task=of_arrays.task,
        format=of_frames.format,
        default_size=of_frames.default_size,
        declared=edited(of_arrays.declared),
        is_accepted=of_frames.is_accepted,
        stored=of_frames.stored,
        is_lossy=any(one.recording.origin.is_lossy for one in _recordings_of(lazy + replaced)),
        changed_fields=names ^ (provenance.fields or names),
        held_ticks=of_arrays.held_ticks,
        steps_of=of_arrays.steps_of,
        source_frame_skip=of_arrays.source_frame_skip,
    )


def _made_from(trajectory: Trajectory) -> list[LazyFrames]:
    """Return the replaced frames from which the user's code may have made the present ones."""
    lazy = lazy_cameras(trajectory)
    recorded = {name for name in lazy if isinstance(lazy[name].source, LoadedRecording)}
    made = cameras_of(trajectory).keys() - recorded
    return [frames for name, frames in history_of(trajectory).replaced.items() if name in made]


def _recordings_of(cameras: Iterable[LazyFrames]) -> list[LoadedRecording]:
    return [frames.source for frames in cameras if isinstance(frames.source, LoadedRecording)]
