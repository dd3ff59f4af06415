"""Makes recordings of the episodes of one LeRobot dataset."""

import logging
from collections import Counter

from demoprep.base.wording import printable
from demoprep.data.origin import Origin
from demoprep.errors import TrajectoryError
from demoprep.media.blobs import DOWNLOAD_AGAIN, Blob
from demoprep.media.stretch import Stretch
from demoprep.sources.lerobot import keys
from demoprep.sources.lerobot.cameras import BrokenFrames, Camera, ImageFrames
from demoprep.sources.lerobot.contents import Contents
from demoprep.sources.lerobot.episodes import Episode, find_episodes
from demoprep.sources.lerobot.files import Files
from demoprep.sources.lerobot.meta import Meta
from demoprep.sources.lerobot.recording import AbsentRecording, LeRobotRecording
from demoprep.sources.lerobot.videos import Videos
from demoprep.sources.recording import Recording
from demoprep.store.catalogue import Skipped

log = logging.getLogger("demoprep")


def recordings_in(files: Files, path: tuple[str, ...], skipped: list[Skipped]) -> list[Recording]:
    """Return the episodes of the dataset at `path`, in order. Broken files are `skipped`."""
    task = path[-1]

    def note(text: str) -> None:
        log.warning("note: %s: %s", task, printable(text))

    meta = Meta.read(files, note)
    if meta.info.get("storage_format") == "lance":
        raise TrajectoryError("it is stored as Lance; get a copy in Parquet and MP4")
    episodes = find_episodes(files, meta, note)
    skipped += [Skipped(f"{task}/{name}", why) for name, why in episodes.broken_files.items()]
    if not (episodes.found or episodes.faults or episodes.broken_files):
        raise TrajectoryError(f"it has no Parquet file in its folder 'data'; {DOWNLOAD_AGAIN}")

    contents = Contents(meta, episodes.found, Videos(files, meta, episodes.found))
    if episodes.found:
        for reason, left_out in contents.notes().items():
            note(f"left out, because {reason}: {', '.join(left_out)}")
    declared = contents.declaration()
    maker = _Maker(meta, contents, episodes.found)

    recordings: list[Recording] = []
    for number in sorted({*episodes.found, *episodes.faults}):
        name = f"episode_{number:06d}"
        origin = Origin(f"{task}/{name}", task, (*path, name), "lerobot", declared=declared)
        if number in episodes.faults:
            recordings.append(AbsentRecording(origin, episodes.faults[number]))
        else:
            recordings.append(maker.recording(origin, number))
    return recordings


class _Maker:
    """Gives each episode the little that it needs of the dataset, to take along to a worker."""

    def __init__(self, meta: Meta, contents: Contents, episodes: dict[int, Episode]) -> None:
        self._meta = meta
        self._contents = contents
        self._episodes = episodes
        self._categories = keys.categories(meta.features)
        self._has_texts = any(map(self._has_text, episodes))
        task_numbers = {task for episode in episodes.values() for task in episode.task_numbers}
        # Without texts, only their numbers tell the tasks apart, so those become an extra.
        is_numbered = len(task_numbers) > 1 and not self._has_texts
        self._not_fields = set(keys.NOT_FIELDS) - ({keys.TASK_NUMBER} if is_numbered else set())
        self._layouts: dict[int, tuple[tuple[str, ...], dict[str, tuple[str, str]]]] = {}
        self._rows_by_video: Counter[Blob] = Counter()
        for stretches in contents.videos.values():
            for number, episode in episodes.items():
                if isinstance(stretch := stretches.get(number), Stretch):
                    self._rows_by_video[stretch.video] += len(episode.rows)

    def recording(self, origin: Origin, number: int) -> Recording:
        episode = self._episodes[number]
        rows = episode.rows
        byte_count = rows.file.size() * episode.share
        cameras: dict[str, Camera] = {key: ImageFrames(rows, key) for key in self._contents.images}
        for key, stretches in self._contents.videos.items():
            stretch = stretches.get(number, f"meta/episodes does not say where its {key} begins")
            if isinstance(stretch, str):
                cameras[key] = BrokenFrames(stretch)
                continue
            cameras[key] = stretch
            byte_count += stretch.video.size() * len(rows) / self._rows_by_video[stretch.video]

        columns, fields = self._layout(episode)
        tasks = self._meta.tasks
        return LeRobotRecording(
            origin,
            rows=rows,
            columns=columns,
            fields=fields,
            categories=self._categories,
            cameras={self._contents.field(key)[1]: camera for key, camera in cameras.items()},
            fps=None if self._meta.counts_steps else self._meta.fps,
            tasks={task: tasks[task] for task in episode.task_numbers if task in tasks},
            needs_text=self._has_texts,
            listed_task=self._meta.listed_task(number),
            listed_length=self._meta.length(number),
            byte_count=round(byte_count),
        )

    def _has_text(self, number: int) -> bool:
        """Whether a list or a column has an instruction for the episode, or for a part of it."""
        episode = self._episodes[number]
        is_listed = any(map(self._meta.tasks.get, episode.task_numbers))
        has_column = keys.TASK_TEXT in self._contents.columns(episode)
        return is_listed or has_column or bool(self._meta.listed_task(number))

    def _layout(self, episode: Episode) -> tuple[tuple[str, ...], dict[str, tuple[str, str]]]:
        """Return its columns and their fields, which episodes of the same types share."""
        if id(episode.types) not in self._layouts:
            columns = self._contents.columns(episode)
            field_keys = [key for key in columns if key not in self._not_fields]
            fields = {key: self._contents.field(key) for key in field_keys}
            self._layouts[id(episode.types)] = columns, fields
        return self._layouts[id(episode.types)]
