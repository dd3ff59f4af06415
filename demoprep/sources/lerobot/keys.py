"""What each of LeRobot's keys becomes: an action, an observation, an extra, or none of these."""

from collections.abc import Collection
from typing import Any

from demoprep.data.conventions import convention
from demoprep.data.names import CAMERA, VECTOR

CONTROLS, OBS, EXTRAS = "controls", "obs", "extras"

EPISODE = "episode_index"
FRAME = "frame_index"
TASK_NUMBER = "task_index"
TASK_TEXT = "task"
TIME = "timestamp"
REWARD = "next.reward"
DONE = "next.done"
SUCCESS = "next.success"
TRUNCATED = "next.truncated"
ANNOTATION = "annotation."
"""The start of GR00T's keys, whose values are task numbers."""

POSITIONS = (EPISODE, "index", "__index_level_0__")
"""These say only where a row lies in its dataset. The last is the index that pandas writes."""
NOT_FIELDS = (*POSITIONS, FRAME, TASK_NUMBER, TASK_TEXT, TIME, REWARD, DONE, SUCCESS)


def field_of(key: str, keys: Collection[str], *, is_camera: bool = False) -> tuple[str, str]:
    """Return the group and the name of a key's field, among all the `keys` of its dataset.

    A key keeps its prefix if another key has the name that would be left.
    """
    name = key.replace("/", ".")
    prefix, _, rest = name.partition(".")
    if is_camera or prefix in ("observation", "state"):
        is_shortened = prefix == "observation" and rest and rest not in keys
        return OBS, rest if is_shortened else name
    if prefix not in ("action", "actions"):
        return EXTRAS, name
    if prefix == "actions" and ".".join(filter(None, ["action", rest])) in keys:
        return EXTRAS, name
    if rest == VECTOR and prefix in keys:
        return CONTROLS, name
    return CONTROLS, rest or VECTOR


def has_convention(group: str, name: str) -> bool:
    """Whether demoprep would give a field of this name the meaning that it has in Minecraft."""
    if group == CONTROLS:
        return name == CAMERA or bool(convention(name).usual_kind)
    return group == OBS and bool(convention(name).event)


def is_button(key: str) -> bool:
    group, name = field_of(key, ())
    return group == CONTROLS and convention(name).is_button


def is_action(key: str) -> bool:
    group, _ = field_of(key, ())
    return group == CONTROLS


def component_names(feature: dict[str, Any]) -> list[str]:
    """Return the names of a vector's components, which writers nest in lists or in a dict."""
    return _texts_in(feature.get("names"))


def categories(features: dict[str, dict[str, Any]]) -> dict[str, list[str]]:
    """Return the texts behind each column of codes, which an export of demoprep's lists."""
    texts = {key: _texts_in(feature.get("categories")) for key, feature in features.items()}
    return {key: one for key, one in texts.items() if one}


def is_depth(feature: dict[str, Any]) -> bool:
    """Whether a camera is declared to show depth, in any of the places where writers say so."""
    tables = [feature, feature.get("info"), feature.get("video_info")]
    return any(
        table.get(key) is True
        for table in tables
        if isinstance(table, dict)
        for key in ("is_depth_map", "video.is_depth_map")
    )


def _texts_in(names: Any) -> list[str]:
    if isinstance(names, dict):
        if all(isinstance(position, int) for position in names.values()):
            return sorted(names, key=names.__getitem__)
        names = list(names.values())
    if isinstance(names, list):
        return [text for item in names for text in _texts_in(item)]
    return [names] if isinstance(names, str) else []
