"""The fields of a dataset by their keys, such as "controls/camera", and the choice of some."""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import TypeVar

from demoprep.base.frames import Cameras
from demoprep.data.extras import Extras
from demoprep.data.schema import Field, Fields
from demoprep.errors import UsageError, suggest
from demoprep.reader.store import Group
from demoprep.shaping.spec import DatasetSpec

T = TypeVar("T")

STEP_FIELDS = {
    "action": Field("integer", compact="int32"),
    "reward": Field("real"),
    "raw_reward": Field("real"),
}
"""Every batch has these. Their keys are their bare names."""


class ChosenFields:
    """What a reader reads: the fields and cameras whose keys match a glob, or all for None.

    Attributes:
        groups: The fields of each group, without the cameras.
        by_key: The group and the name of each, the cameras first.
    """

    def __init__(self, spec: DatasetSpec, extras: Extras, globs: Sequence[str] | None) -> None:
        self._globs = globs
        self.cameras: Cameras = self._among("obs", spec.cameras)
        self.groups: dict[Group, Fields] = {
            "obs": self._among("obs", spec.schema.observations),
            "controls": self._among("controls", spec.controls),
            "extras": self._among("extras", extras),
            "steps": STEP_FIELDS,
        }
        self.by_key: dict[str, tuple[Group, str]] = {
            _key("obs", camera): ("obs", camera) for camera in self.cameras
        }
        for group, fields in self.groups.items():
            self.by_key |= {_key(group, name): (group, name) for name in fields}

        for glob in globs or ():
            if not any(_matches(key, glob) for key in self.by_key):
                keys = ChosenFields(spec, extras, globs=None).by_key
                raise UsageError(f"fields: {glob!r} matches no field; {suggest(glob, keys)}")

    def field(self, key: str) -> Field:
        """Return the type of one step's value. A camera's is uint8 in the shape of a frame."""
        group, name = self.by_key[key]
        if self.is_camera(key):
            return Field.of_type("uint8", self.cameras[name])
        return self.groups[group][name]

    @property
    def without_cameras(self) -> list[str]:
        return [key for key in self.by_key if not self.is_camera(key)]

    def is_camera(self, key: str) -> bool:
        group, name = self.by_key[key]
        return group == "obs" and name in self.cameras

    def _among(self, group: Group, named: Mapping[str, T]) -> dict[str, T]:
        return {
            name: value
            for name, value in named.items()
            if self._globs is None or any(_matches(_key(group, name), glob) for glob in self._globs)
        }


def _key(group: Group, name: str) -> str:
    return name if group == "steps" else f"{group}/{name}"


def _matches(key: str, glob: str) -> bool:
    """A key also matches itself, although it may have a glob's brackets in it."""
    return key == glob or fnmatchcase(key, glob)
