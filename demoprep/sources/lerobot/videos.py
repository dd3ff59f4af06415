"""Finds each episode's video."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection
from itertools import accumulate, pairwise

from demoprep.errors import TrajectoryError
from demoprep.media.blobs import Blob
from demoprep.media.stretch import Extent, Stretch
from demoprep.sources.file_names import is_video
from demoprep.sources.lerobot.episodes import Episode
from demoprep.sources.lerobot.files import FIRST_PLACE, Files, Place, place_of
from demoprep.sources.lerobot.meta import Meta, number_in
from demoprep.sources.lerobot.sharing import Sharer, divided

Stretches = dict[int, Stretch | str]
"""For one camera, each episode's stretch, or why it has none."""


class Videos:
    """The videos of a dataset. They are looked for by its template, and then in the usual places.

    Attributes:
        by_camera: The latter, by their camera and then by their numbers.
    """

    def __init__(self, files: Files, meta: Meta, episodes: dict[int, Episode]) -> None:
        self._files = files
        self._meta = meta
        self._episodes = episodes
        self.by_camera: dict[str, dict[Place, Blob]] = defaultdict(dict)
        for file in files.under("videos", "video", meta.top_folder("video_path")):
            place = place_of(file.name)
            folders = [part for part in file.name.split("/")[1:-1] if not part.startswith("chunk")]
            if is_video(file.name) and place is not None:
                camera = _camera_of("/".join(folders), meta.features)
                self.by_camera[camera].setdefault(place, file)

    def stretches(self, camera: str) -> Stretches:
        """Return those of all the episodes. Listed episodes without rows take up time too."""
        all_numbers = sorted({*self._episodes, *self._meta.episodes})
        places = {number: self._meta.shared_place(number, camera) for number in all_numbers}
        counted = {} if all(places.values()) else self._counted_places(all_numbers, camera)
        sharers: dict[Blob, list[int]] = defaultdict(list)
        for number, listed in places.items():
            place = listed or counted.get(number) or self._likely_place(number, camera)
            sharers[self._file(number, camera, place)].append(number)

        stretches: Stretches = {}
        for file, numbers in sharers.items():
            try:
                stretches |= self._divided(file, numbers, camera)
            except TrajectoryError as error:
                stretches |= dict.fromkeys(numbers, str(error))
        return stretches

    def _file(self, number: int, camera: str, shared_place: Place) -> Blob:
        by_template = self._files.get(self._meta.path(number, camera))
        if by_template.path:
            return by_template
        videos = self.by_camera.get(camera, {})
        places = [shared_place, number] if self._meta.shares_files else [number, shared_place]
        found = [videos[place] for place in places if place in videos]
        return found[0] if found else Blob(by_template.name or f"its video of {camera}")

    def _counted_places(self, numbers: list[int], camera: str) -> dict[int, Place]:
        """Deal the episodes out to the camera's shared files, if all rows add up to all frames."""
        videos = self.by_camera.get(camera, {})
        places = sorted(place for place in videos if isinstance(place, tuple))
        # With episodes of one length, different parts of a download would add up too.
        if not places or not _has_no_gaps(numbers, places):
            return {}
        try:
            ends = list(accumulate(Extent.of(videos[place]).frames for place in places))
        except TrajectoryError:
            return {}
        *first_rows, total = accumulate(map(self._length, numbers), initial=0)
        if total != ends[-1]:
            return {}
        positions = [bisect_right(ends[:-1], row) for row in first_rows]
        return {number: places[at] for number, at in zip(numbers, positions, strict=True)}

    def _likely_place(self, number: int, camera: str) -> Place:
        """Guess at a file of version 3 that no list names. `divided` then demands evidence."""
        if number in self._meta.episodes and list(self.by_camera.get(camera, ())) == [FIRST_PLACE]:
            return FIRST_PLACE
        episode = self._episodes.get(number)
        place = place_of(episode.rows.file.name) if episode else None
        return place if isinstance(place, tuple) else (0, number)

    def _divided(self, file: Blob, numbers: list[int], camera: str) -> dict[int, Stretch]:
        # Each camera goes on to a new file by itself, so a time means nothing without its file.
        has_one_file = len(self.by_camera.get(camera, ())) < 2
        sharers = []
        for number in numbers:
            is_placed = has_one_file or self._meta.shared_place(number, camera)
            entry = self._meta.episodes.get(number, {}) if is_placed else {}
            start = number_in(entry, f"videos/{camera}/from_timestamp")
            stop = number_in(entry, f"videos/{camera}/to_timestamp")
            sharers.append(Sharer(number, self._length(number), start, stop))

        place = place_of(file.name)
        is_first = sharers[0].start is None and (place is None or numbers == [0])
        is_own = len(numbers) == 1 and (place == numbers[0] or is_first)
        if file.path is None or is_own:
            return dict.fromkeys(numbers, Stretch(file))
        return divided(file, sharers, self._meta.fps)

    def _length(self, number: int) -> int:
        if number in self._episodes:
            return len(self._episodes[number].rows)
        return max(self._meta.length(number) or 0, 0)


def _has_no_gaps(numbers: list[int], places: list[tuple[int, int]]) -> bool:
    """Whether both the episodes and the files are numbered on from the very first."""
    steps = pairwise([(0, -1), *places])
    files_follow = all(
        after in ((chunk, file + 1), (chunk + 1, 0)) for (chunk, file), after in steps
    )
    return files_follow and numbers == list(range(len(numbers)))


def _camera_of(folder: str, keys: Collection[str]) -> str:
    """Return the key that a folder is named after, in full or by its last parts."""
    longer = [key for key in keys if key.endswith(f".{folder}")]
    return longer[0] if len(longer) == 1 and folder not in keys else folder
