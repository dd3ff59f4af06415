"""Finds each episode's video, and the episode's stretch of a video that it shares with others."""

import math
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from itertools import accumulate, pairwise

from demoprep.errors import TrajectoryError
from demoprep.media.blobs import Blob
from demoprep.media.stretch import Stretch
from demoprep.sources.file_names import is_video
from demoprep.sources.lerobot.episodes import Episode
from demoprep.sources.lerobot.files import FIRST_PLACE, Files, Place, place_of
from demoprep.sources.lerobot.meta import Meta, number_in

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
        sharers: dict[Blob, list[int]] = defaultdict(list)
        for number in sorted({*self._episodes, *self._meta.episodes}):
            sharers[self._file(number, camera)].append(number)

        stretches: Stretches = {}
        for file, numbers in sharers.items():
            try:
                stretches |= self._divided(file, numbers, camera)
            except TrajectoryError as error:
                stretches |= dict.fromkeys(numbers, str(error))
        return stretches

    def _file(self, number: int, camera: str) -> Blob:
        by_template = self._files.get(self._meta.path(number, camera))
        if by_template.path:
            return by_template
        videos = self.by_camera.get(camera, {})
        shared_place = self._meta.shared_place(number, camera) or self._likely_place(number, videos)
        places: list[Place] = [shared_place, number]
        if not self._meta.shares_files:
            places.reverse()
        found = [videos[place] for place in places if place in videos]
        return found[0] if found else Blob(by_template.name or f"its video of {camera}")

    def _likely_place(self, number: int, videos: dict[Place, Blob]) -> Place:
        """Guess at a file of version 3 that no list names. `_divided` then demands evidence."""
        if len(videos) == 1 and FIRST_PLACE in videos:
            return FIRST_PLACE
        episode = self._episodes.get(number)
        place = place_of(episode.rows.file.name) if episode else None
        return place if isinstance(place, tuple) else (0, number)

    def _divided(self, file: Blob, numbers: list[int], camera: str) -> dict[int, Stretch]:
        if file.path is None or (len(numbers) == 1 and place_of(file.name) == numbers[0]):
            return dict.fromkeys(numbers, Stretch(file))
        starts = self._listed_times(numbers, f"videos/{camera}/from_timestamp")
        videos = self.by_camera.get(camera, {})
        # Each camera goes on to a new file by itself, so a time means nothing without its file.
        is_placed = self._meta.shared_place(numbers[0], camera) or len(videos) < 2
        if starts and is_placed and len(set(starts.values())) == len(starts):
            if len(starts) == len(numbers) and not self._follow_each_other(starts):
                # A merge can leave times that count from an earlier file. The frames then tell.
                with suppress(TrajectoryError):
                    return self._by_lengths(file, sorted(starts, key=starts.__getitem__))
            return self._by_listed_times(file, starts, camera)
        if len(numbers) == 1 and (place_of(file.name) is None or numbers == [0]):
            return {numbers[0]: Stretch(file)}
        return self._by_lengths(file, numbers)

    def _listed_times(self, numbers: list[int], key: str) -> dict[int, float]:
        times = {number: number_in(self._meta.episodes.get(number, {}), key) for number in numbers}
        return {number: time for number, time in times.items() if time is not None}

    def _follow_each_other(self, starts: dict[int, float]) -> bool:
        """Whether the last episode starts where the rows of all the others would end."""
        last = max(starts, key=starts.__getitem__)
        earlier_rows = sum(self._length(number) for number in starts if number != last)
        return abs(starts[last] * (self._meta.fps or 0) - earlier_rows) < 0.5

    def _by_listed_times(
        self, file: Blob, starts: dict[int, float], camera: str
    ) -> dict[int, Stretch]:
        """An episode ends at its listed end, and never after the next one's start."""
        numbers = sorted(starts, key=starts.__getitem__)
        stops = self._listed_times(numbers, f"videos/{camera}/to_timestamp")
        next_starts = [*(starts[number] for number in numbers[1:]), math.inf]
        fps = self._meta.fps
        # Some writers list the time of the last frame, and not that at which it ends.
        if fps and all(round((stops[n] - starts[n]) * fps) + 1 == self._length(n) for n in stops):
            stops = {number: stop + 1 / fps for number, stop in stops.items()}
        return {
            number: Stretch(
                file,
                start=starts[number],
                stop=min(stops.get(number, math.inf), next_start),
                earliest=starts[numbers[0]],
            )
            for number, next_start in zip(numbers, next_starts, strict=True)
        }

    def _by_lengths(self, file: Blob, numbers: list[int]) -> dict[int, Stretch]:
        """The episodes follow each other if their rows add up to the frames."""
        lengths = list(map(self._length, numbers))
        times = [*Stretch(file).scan().seconds.tolist(), math.inf]
        if sum(lengths) != len(times) - 1:
            raise TrajectoryError(
                f"{file.name} has {len(times) - 1:,} frames for the {sum(lengths):,} rows of "
                f"{len(numbers):,} episodes, and meta/episodes does not say where each begins; "
                "give each its from_timestamp there"
            )
        bounds = pairwise(times[frame] for frame in accumulate(lengths, initial=0))
        return {number: Stretch(file, *span) for number, span in zip(numbers, bounds, strict=True)}

    def _length(self, number: int) -> int:
        if number in self._episodes:
            return len(self._episodes[number].rows)
        return max(self._meta.length(number) or 0, 0)


def _camera_of(folder: str, keys: Collection[str]) -> str:
    """Return the key that a folder is named after, in full or by its last parts."""
    longer = [key for key in keys if key.endswith(f".{folder}")]
    return longer[0] if len(longer) == 1 and folder not in keys else folder
