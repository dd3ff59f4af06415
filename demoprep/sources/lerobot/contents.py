"""Decides which of a dataset's columns and cameras are read, and names those that are not."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any

from demoprep.data.declared import Declaration, Robot, SourceField
from demoprep.errors import TrajectoryError
from demoprep.media.stretch import Stretch
from demoprep.sources.lerobot import keys, tables
from demoprep.sources.lerobot.cameras import DepthError, ImageFrames, video_shape
from demoprep.sources.lerobot.episodes import Episode
from demoprep.sources.lerobot.meta import Meta
from demoprep.sources.lerobot.videos import Stretches, Videos

# What a column or a camera holds is judged by this many of the first episodes.
_SAMPLE = 5

_DEPTH = "depth is no 8-bit picture"
_NO_IMAGES = "it holds no images"


class Contents:
    """What the episodes of a dataset have in common.

    Attributes:
        videos: The stretches of each camera that has videos, by its key.
        images: The keys of the cameras that are columns.
        left_out: For each key that is not read, the reason.
    """

    def __init__(self, meta: Meta, episodes: dict[int, Episode], videos: Videos) -> None:
        self._meta = meta
        self._sample = list(islice(episodes.values(), _SAMPLE))
        self._types = {key: kind for one in episodes.values() for key, kind in one.types.items()}
        self._sizes: dict[str, int] = {}
        self.videos: dict[str, Stretches] = {}
        self.images: list[str] = []
        self.left_out: dict[str, str] = {}

        self._is_minecraft = self._has_buttons() and not meta.info.get("robot_type")
        self._add_cameras(videos)
        self._keys = {*self._types, *self.videos}
        self._judge_types()
        self._judge_values()

    def field(self, key: str) -> tuple[str, str]:
        """Return the group and the name of a column's or a camera's field."""
        group, name = keys.field_of(key, self._keys, is_camera=self._is_camera(key))
        # A robot's `action.left` is an arm, and must not be taken for the key that walks left.
        if keys.has_convention(group, name) and not self._is_minecraft:
            return group, key.replace("/", ".")
        return group, name

    def columns(self, episode: Episode) -> tuple[str, ...]:
        """Return the keys of the columns to read, but for images."""
        unread = {*keys.POSITIONS, *self.left_out, *self.videos, *self.images}
        types = episode.types
        return tuple(key for key in types if key not in unread and self._is_read(key, types[key]))

    def notes(self) -> dict[str, list[str]]:
        """Return the keys that are left out, by the reason."""
        by_reason = defaultdict(list)
        for key, reason in self.left_out.items():
            by_reason[reason].append(key)
        return by_reason

    def declaration(self) -> Declaration:
        columns = [key for key in self._types if key not in (*keys.NOT_FIELDS, *self.left_out)]
        fields = {"/".join(self.field(key)): self._named(key) for key in (*columns, *self.videos)}
        robot_type = self._meta.info.get("robot_type")
        is_annotated = any(key.startswith(keys.ANNOTATION) for key in columns)
        robot = Robot(
            robot_type=robot_type if isinstance(robot_type, str) else "",
            fields=dict(sorted(fields.items())),
            tasks=dict(sorted(self._meta.tasks.items())) if is_annotated else {},
        )
        return Declaration(robot=robot, is_raw_by_default=True)

    def _named(self, key: str) -> SourceField:
        names = tuple(keys.component_names(self._meta.features.get(key, {})))
        return SourceField(key=key, names=names if len(names) == self._sizes.get(key) else ())

    def _has_buttons(self) -> bool:
        kinds = [kind for key, kind in self._types.items() if keys.is_button(key)]
        return bool(kinds) and all(map(tables.holds_one_integer, kinds))

    def _is_camera(self, key: str) -> bool:
        return key in self.videos or key in self.images

    def _add_cameras(self, videos: Videos) -> None:
        features = self._meta.features
        declared = [key for key in features if features[key].get("dtype") in ("video", "image")]
        columns = [key for key, kind in self._types.items() if tables.holds_files(kind)]
        for key in dict.fromkeys(declared + columns):
            kind = self._types.get(key)
            if keys.is_depth(features.get(key, {})):
                self.left_out[key] = _DEPTH
            elif key in columns or (kind is not None and tables.holds_bytes(kind)):
                self._add_images(key)
            elif features[key]["dtype"] == "video" or kind is None or key in videos.by_camera:
                self._add_videos(key, videos)
            elif tables.holds_text(kind):
                self.left_out[key] = _NO_IMAGES
        for key in sorted(videos.by_camera.keys() - features.keys() - {""}):
            self.left_out[key] = "meta/info.json declares no such camera"

    def _add_images(self, key: str) -> None:
        cameras = [ImageFrames(episode.rows, key) for episode in self._sample]
        error = _common_error(partial(getattr, camera, "frame") for camera in cameras)
        if error is None:
            self.images.append(key)
        else:
            self.left_out[key] = _DEPTH if isinstance(error, DepthError) else _NO_IMAGES

    def _add_videos(self, key: str, videos: Videos) -> None:
        stretches = videos.stretches(key)
        found = [one for one in stretches.values() if isinstance(one, Stretch)]
        files = [one.video for one in found if one.video.path]
        if not files and len(found) == len(stretches) and key not in videos.by_camera:
            self.left_out[key] = "the camera has no file"
        elif isinstance(_common_error(partial(video_shape, one) for one in files), DepthError):
            self.left_out[key] = _DEPTH
        else:
            self.videos[key] = stretches

    def _judge_types(self) -> None:
        for key, kind in self._types.items():
            if not (self._is_camera(key) or key in keys.POSITIONS or self._is_read(key, kind)):
                what = "bytes" if tables.holds_bytes(kind) else "no numbers"
                self.left_out.setdefault(key, f"the column holds {what}")

    def _is_read(self, key: str, kind: Any) -> bool:
        """Text can be an action or an observation, but no extra."""
        if key == keys.TASK_TEXT:
            return tables.holds_text(kind)
        is_enum = tables.holds_text(kind) and self.field(key)[0] != keys.EXTRAS
        return is_enum or tables.holds_numbers(kind)

    def _judge_values(self) -> None:
        """Leave out what would cost most episodes. An action goes only if it is blank."""
        blanks: Counter[str] = Counter()
        failures: Counter[str] = Counter()
        for episode in self._sample:
            with suppress(TrajectoryError):
                table = episode.rows.table(self.columns(episode))
                for key in table.column_names:
                    is_blank = tables.is_blank(table[key])
                    is_readable = self._measure(key, table[key])
                    may_be_nan = self.field(key)[0] == keys.EXTRAS and key not in keys.NOT_FIELDS
                    blanks[key] += is_blank
                    failures[key] += not is_readable or (is_blank and not may_be_nan)
        for key, count in failures.items():
            is_needed = keys.is_action(key) or key in keys.NOT_FIELDS
            if 2 * count > len(self._sample) and (
                blanks[key] == len(self._sample) or not is_needed
            ):
                self.left_out[key] = "the column lacks values, or its lists differ in length"

    def _measure(self, key: str, column: Any) -> bool:
        """Note how many numbers a row has. Return False if the rows do not make an array."""
        try:
            self._sizes.setdefault(key, tables.to_array(key, column)[0].size)
        except TrajectoryError:
            return False
        return True


def _common_error(attempts: Iterable[Callable[[], object]]) -> TrajectoryError | None:
    """Return None if one of the first few attempts succeeds, and otherwise the last one's error."""
    last_error = None
    for attempt in islice(attempts, _SAMPLE):
        try:
            attempt()
        except TrajectoryError as error:
            last_error = error
        else:
            return None
    return last_error
