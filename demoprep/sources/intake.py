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

from demoprep.data.declared import edited
from demoprep.data.lazy_frames import FrameSource, LazyFrames
from demoprep.data.notices import guesses_among
from demoprep.data.origin import UNKNOWN, Origin
from demoprep.data.ties import Kinship, with_group, with_name
from demoprep.data.trajectory import (
    Trajectory,
    cameras_of,
    check_unchanged,
    content_signature,
    errors_named,
    framing_of,
    head,
    history_of,
    lazy_cameras,
    own_ties,
    pixels_digest,
    with_cameras,
)
from demoprep.data.video_file import VideoFile
from demoprep.errors import TrajectoryError, UsageError, writing
from demoprep.media.blobs import UNREADABLE
from demoprep.recipe import Recipe
from demoprep.shaping.images import image_shape
from demoprep.sources.own import OwnRecording, write_content
from demoprep.sources.provenance import (
    LoadedRecording,
    field_names,
    mark,
    stated_group,
)
from demoprep.sources.recording import Recording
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
        check_unchanged(trajectory)
        history = history_of(trajectory)
        loaded = _loaded_from(trajectory)
        if loaded:
            self.logged.update((trajectory.name, warning) for warning in loaded.warnings)
        self._note_dataset(history.origin.dataset, history.split)

        signature = content_signature(trajectory)
        if loaded and loaded.untouched == mark(trajectory, signature):
            self._read_later[loaded.key] = loaded
            recording = loaded.recording
        else:
            recording = self._own_recording(trajectory, signature)
        if any(frames.is_accepted for frames in lazy_cameras(trajectory).values()):
            recording = recording.accepted()
        self.recordings[trajectory.name] = recording
        self._note_recipe(trajectory, recording.origin)

    def finish(self) -> None:
        """Refuse trajectories whose recordings have changed since."""
        for loaded in self._read_later.values():
            loaded.check_unchanged()

    def _note_dataset(self, folder: Path | None, split: Table | None = None) -> None:
        """Keep a source dataset's folder, and its split, which is read if it is not given."""
        if folder is None or (split is None and folder in self.datasets):
            return
        self.datasets.add(folder)
        if split is None:
            split = Manifest.read(folder).split
        if split and split not in self.splits:
            self.splits.append(split)

    def _note_recipe(self, trajectory: Trajectory, origin: Origin) -> None:
        history = history_of(trajectory)
        recipe: Recipe | None = history.recipe
        if recipe is None:
            return
        if history.stored_steps:
            recipe = recipe_for_actions(recipe, trajectory.actions)
        shapes_images = recipe.images.size or recipe.images.gray
        if shapes_images and not _describes_frames(recipe, trajectory, origin):
            recipe = recipe.replace(images={"size": None, "gray": False})
        if recipe not in self.recipes:
            self.recipes.append(recipe)

    def _own_recording(self, trajectory: Trajectory, signature: str) -> OwnRecording:
        lazy = {name: self._shared(frames) for name, frames in lazy_cameras(trajectory).items()}
        trajectory = with_cameras(trajectory, lazy)
        history = history_of(trajectory)
        pixels = pixels_digest(trajectory)
        origin = _origin(trajectory, self._kinship(trajectory, pixels))
        self._note_dataset(origin.dataset)  # One that is made anew may have a dataset's frames.

        with errors_named(trajectory.name):
            # This checks the arrays again, for they may have been changed in place.
            content = head(trajectory, len(trajectory))
            if history.stored_steps:
                content, origin = history.stored_steps.as_ticks(
                    content, history.loaded_ticks, origin
                )
        return OwnRecording(
            origin=origin,
            content=self._kept(content),
            content_signature=signature,
            framing=framing_of(trajectory),
            pixels_digest=pixels,
            videos={name: frames.source for name, frames in lazy.items()},
            warnings=self._warnings(trajectory),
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
        if (
            self._waiting_folder is None
            or not video.path.is_file()
            or video.first_digest == UNREADABLE
        ):
            return video  # If it cannot be read, the survey says why.
        path = self._waiting_folder() / f"{len(self._sources)}.video"
        with writing(path):
            shutil.copyfile(video.path, path)
        video = replace(video, copy=path)
        with suppress(TrajectoryError):
            _ = video.frame  # It is then pickled with each piece, which spares them opening it.
        return video

    def _kinship(self, trajectory: Trajectory, pixels: str) -> Kinship:
        """Return the ties and the seat of what a trajectory, or its frames, were made from."""
        ties = set(own_ties(trajectory, pixels))
        seat = ""
        of_frames = _recordings_of(lazy_cameras(trajectory).values())
        for loaded in filter(None, [_loaded_from(trajectory), *of_frames]):
            shared = self._sources.setdefault(loaded.key, loaded)
            assert isinstance(shared, LoadedRecording)
            inherited = shared.kinship()
            ties.update(inherited.ties)
            seat = seat or inherited.seat
        grouped = with_group(ties, stated_group(trajectory))
        return Kinship(with_name(grouped, trajectory.group or trajectory.name), seat)

    def _warnings(self, trajectory: Trajectory) -> tuple[str, ...]:
        """Return the source's warnings, and the guesses behind what the frames are made of."""
        source = _loaded_from(trajectory)
        warnings = list(source.warnings if source else ())
        replaced = _made_from(trajectory)
        for loaded in _recordings_of([*lazy_cameras(trajectory).values(), *replaced]):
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


def _describes_frames(recipe: Recipe, trajectory: Trajectory, origin: Origin) -> bool:
    """Whether a dataset's image settings still hold. Like any recipe's, they are for all cameras.

    They do while a camera has its stored frames, and for edited ones of the same shape, such as
    mirrored ones.
    """
    shapes = [frames.frame for frames in cameras_of(trajectory).values()]
    is_shaped = all(image_shape(shape, recipe.images) == shape for shape in shapes)
    return bool(shapes) and (bool(origin.dataset) or is_shaped)


def _origin(trajectory: Trajectory, kinship: Kinship) -> Origin:
    """Return what it inherits: some from the source of its arrays, some from that of its frames."""
    of_arrays = history_of(trajectory).origin
    lazy = list(lazy_cameras(trajectory).values())
    origins = [loaded.recording.origin for loaded in _recordings_of(lazy)]
    # A dataset goes first, because its frames cannot serve every recipe.
    of_frames = max(origins, key=lambda origin: bool(origin.dataset), default=UNKNOWN)
    behind_frames = _recordings_of(lazy + _made_from(trajectory))
    names = field_names(trajectory)
    loaded = _loaded_from(trajectory)
    return Origin(
        name=trajectory.name,
        task=of_arrays.task,
        format=of_frames.format,
        default_size=of_frames.default_size,
        declared=edited(of_arrays.declared),
        is_accepted=of_frames.is_accepted,
        dataset=of_frames.dataset,
        compression=of_frames.compression,
        quality=of_frames.quality,
        filled=of_frames.filled,
        kinship=kinship,
        is_lossy=any(one.recording.origin.is_lossy for one in behind_frames),
        changed_fields=names ^ loaded.fields if loaded and loaded.fields else frozenset(),
        held_ticks=of_arrays.held_ticks,
        steps_of=of_arrays.steps_of,
        source_frame_skip=of_arrays.source_frame_skip,
    )


def _loaded_from(trajectory: Trajectory) -> LoadedRecording | None:
    source = history_of(trajectory).source
    return source if isinstance(source, LoadedRecording) else None


def _made_from(trajectory: Trajectory) -> list[LazyFrames]:
    """Return the replaced frames from which the user's code may have made the present ones."""
    lazy = lazy_cameras(trajectory)
    recorded = {name for name in lazy if isinstance(lazy[name].source, LoadedRecording)}
    is_any_made = bool(cameras_of(trajectory).keys() - recorded)
    return list(history_of(trajectory).replaced.values()) if is_any_made else []


def _recordings_of(cameras: Iterable[LazyFrames]) -> list[LoadedRecording]:
    return [frames.source for frames in cameras if isinstance(frames.source, LoadedRecording)]
