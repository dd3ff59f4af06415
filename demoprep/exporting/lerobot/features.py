"""Which of a dataset's fields becomes which LeRobot feature.

    obs/X                observation.X
    controls/vector      action
    controls/X           action.X
    extras/X             X, or extras.X if LeRobot gives X a meaning

A field that came from a LeRobot dataset gets the key that it had there.
"""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from demoprep.base.arrays import Array, Columns, is_text
from demoprep.data.declared import SourceField
from demoprep.data.names import CAMERA, CAMERA_PARTS, TEXT, VECTOR
from demoprep.data.schema import Field, Fields
from demoprep.data.text import observes_text
from demoprep.errors import UsageError
from demoprep.exporting.writer import storable
from demoprep.reader.reader import Reader
from demoprep.reader.store import Group
from demoprep.sources.lerobot import keys

ACTION = "action"

_MOST_AXES = 5

_Claim = TypeVar("_Claim")


@dataclass(frozen=True)
class Feature:
    """A field or a camera under its LeRobot key.

    Attributes:
        group, name: Where the dataset has it.
        names: The names of its components, if its source has them.
    """

    key: str
    group: Group
    name: str
    field: Field
    names: list[str] | None

    def column_of(self, values: Array) -> Array:
        """Return the field's (N, ...) values of a batch in the type that LeRobot gets.

        An observed enum stays its codes, since LeRobot's policies fail on observed text.
        """
        if self.field.names and self.group == "controls":
            return np.array([storable(name) for name in self.field.names])[values]
        return values.astype(self.field.compact or values.dtype, copy=False)


class Features:
    """The features that hold a reader's fields.

    Attributes:
        cameras: Those that are videos.
        columns: The others.
        joined: The controls that stand side by side in `action`, if no control has that key.
        tasks: The source's tasks in the order of their numbers, if GR00T's columns refer to them.
    """

    def __init__(self, reader: Reader) -> None:
        declarations = set(map(reader.manifest.declaration_of, reader.records))
        self._robots = [one.robot for one in declarations if one.robot]
        self.robot_type = _agreed(robot.robot_type for robot in self._robots)
        self.tasks = _in_order(_agreed(robot.tasks for robot in self._robots) or {})

        fields = reader.fields
        features = {path: self._feature(reader, path) for path in _exported_paths(reader)}
        self.cameras = [one for path, one in features.items() if fields.is_camera(path)]
        self.columns = [one for path, one in features.items() if not fields.is_camera(path)]
        _check(features)

        controls = [one for one in self.columns if one.group == "controls"]
        has_source_keys = all(self._declared(f"controls/{one.name}").key for one in controls)
        has_action = has_source_keys or any(one.key == ACTION for one in features.values())
        self.joined: Fields = {} if has_action else {one.name: one.field for one in controls}

    def columns_of(self, values: dict[Group, Columns]) -> Columns:
        """Return the (N, ...) columns by their keys, given those of each group by their names."""
        columns = {one.key: one.column_of(values[one.group][one.name]) for one in self.columns}
        if self.joined:
            controls = values["controls"]
            parts = [_as_numbers(field, controls[name]) for name, field in self.joined.items()]
            columns[ACTION] = np.concatenate(parts, axis=1, dtype=np.float32)
        return columns

    def describe(self, key: str, column: Array) -> dict[str, Any]:
        """Return the entry that `info.json` has for an (N, ...) column."""
        shape = column.shape[1:] or (1,)
        dtype = "string" if is_text(column) else column.dtype.name
        entry: dict[str, Any] = {"dtype": dtype, "shape": shape, "names": None}
        if key == ACTION and self.joined:
            parts = (_component_names(name, field) for name, field in self.joined.items())
            entry["names"] = [name for part in parts for name in part]
        if feature := next((one for one in self.columns if one.key == key), None):
            entry["names"] = feature.names
            if feature.field.names and not is_text(column):
                entry["categories"] = feature.field.names
        return entry

    def _feature(self, reader: Reader, path: str) -> Feature:
        group, name = reader.fields.by_key[path]
        field = reader.fields.field(path)
        declared = self._declared(path)
        key = declared.key
        names = list(declared.names)
        return Feature(
            # LeRobot allows no slash in a key, and a camera's key is the name of a folder.
            key=key if key and "/" not in key else _default_key(group, name),
            group=group,
            name=name,
            field=field,
            # The user's code may have added or removed components.
            names=names if names and len(names) == math.prod(field.shape) else None,
        )

    def _declared(self, path: str) -> SourceField:
        fields = [robot.fields[path] for robot in self._robots if path in robot.fields]
        return SourceField(
            key=_agreed(field.key for field in fields) or "",
            names=_agreed(field.names for field in fields) or (),
        )


def _exported_paths(reader: Reader) -> list[str]:
    """Ids are left out, also those among the controls, such as VPT's camera class."""
    left_out = {f"controls/{name}" for name in reader.spec.primitives.heads}
    if observes_text(reader.spec.schema.observations):
        left_out.add(f"obs/{TEXT}")
    by_key = reader.fields.by_key
    return [
        path for path, (group, _) in by_key.items() if group != "steps" and path not in left_out
    ]


def _agreed(claims: Iterable[_Claim]) -> _Claim | None:
    """Return what all the sources say that say anything, or None."""
    said = [claim for claim in claims if claim]
    return said[0] if said and said.count(said[0]) == len(said) else None


def _in_order(tasks: dict[int, str]) -> list[str]:
    """Return the texts by their numbers, or none if those have gaps or a text has several."""
    texts = [storable(tasks[number]) for number in range(len(tasks)) if number in tasks]
    return texts if len(set(texts)) == len(tasks) else []


def _default_key(group: Group, name: str) -> str:
    if group == "obs":
        return f"observation.{name}"
    if group == "controls":
        return ACTION if name == VECTOR else f"{ACTION}.{name}"
    has_meaning = name in (*keys.NOT_FIELDS, keys.TRUNCATED)
    stays_an_extra = keys.field_of(name, ())[0] == keys.EXTRAS
    return name if stays_an_extra and not has_meaning else f"extras.{name}"


def _check(features: dict[str, Feature]) -> None:
    fix = "leave it out with demoprep.open(fields=), and give that dataset to demoprep.export"
    uses = Counter(feature.key for feature in features.values())
    for path, feature in features.items():
        shape = feature.field.shape
        if uses[feature.key] > 1:
            raise UsageError(f"{path} and another field would both be {feature.key}; {fix}")
        if len(shape) > _MOST_AXES or 0 in shape:
            raise UsageError(f"{path} has the shape {shape}, which LeRobot cannot hold; {fix}")


def _as_numbers(field: Field, values: Array) -> Array:
    """Return (N, K) numbers. An enum has a 0 or 1 for each value, since codes have no order."""
    if field.names:
        return np.equal.outer(values, np.arange(len(field.names)))
    return values.reshape(len(values), -1)


def _component_names(name: str, field: Field) -> list[str]:
    """Name the K numbers of `_as_numbers`."""
    if field.names:
        return [f"{name}={value}" for value in field.names]
    if name == CAMERA and field.shape == (len(CAMERA_PARTS),):
        return [f"{name}.{part}" for part in CAMERA_PARTS]
    return [".".join([name, *map(str, index)]) for index in np.ndindex(field.shape)]
