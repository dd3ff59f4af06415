"""What a dataset's fields are, and how values become the numbers that it stores.

A field is one action, one observation or one extra, and is of one of four kinds:

    kind      holds                 on disk               in a batch
    button    0 or 1                int8                  int64
    integer   counts and ids        int64, or compact     int64
    real      floats                the data's dtype      the data's dtype
    enum      one of some strings   int16, as its code    int64, as its code

An extra has the data's dtype in both places, whatever its kind.

A "table" is the form that a field or a schema has in a recipe: plain dicts and lists.
"""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from demoprep.base import checks, limits
from demoprep.base.arrays import Array, Columns, distinct_strings, is_text, survives_cast
from demoprep.base.frames import Cameras, FrameShape
from demoprep.data.conventions import convention
from demoprep.data.inputs import is_binary
from demoprep.data.names import ACTION_ID, DEFAULT_CAMERA
from demoprep.data.trajectory import Trajectory
from demoprep.errors import TrajectoryError, UsageError, listing

_STORED_TYPES = {"button": "<i1", "integer": "<i8", "real": "<f4", "enum": "<i2"}
_KINDS = tuple(_STORED_TYPES)
# The smallest comes first.
_COMPACT_TYPES = ("uint8", "int8", "uint16", "int16")
_FLOAT_TYPES = ("float16", "float32", "float64")
_TABLE_KEYS = ("kind", "shape", "names", "compact", "dtype", "lacks_method")


@dataclass(frozen=True)
class Field:
    """The type of one action, observation or extra.

    Attributes:
        kind: "button", "integer", "real" or "enum".
        shape: The shape of one tick's value.
        names: An enum's values. A value's code is its position here, and code 0 is `none`.
        compact: The type on disk of an integer observation that needs less than int64, or "".
            It sets no limit to the field's values: wider data widens it.
        own_type: NumPy's name for its dtype on disk and in batches. It is "" for float32 and int64,
            which recipes leave unsaid.
        lacks_method: Whether it is a float action that has had only one value in each step of a
            frame skip, so that nobody had to say how its ticks are joined.
    """

    kind: str
    shape: tuple[int, ...] = ()
    names: tuple[str, ...] = ()
    compact: str = ""
    own_type: str = ""
    lacks_method: bool = dataclasses.field(default=False, compare=False)

    @classmethod
    def of_type(cls, dtype: DTypeLike, shape: tuple[int, ...] = ()) -> Self:
        """Return the field of numbers or booleans that has this dtype on disk and in batches."""
        dtype = np.dtype(dtype)
        usual = cls("real" if dtype.kind == "f" else "integer", shape)
        # Comparing the types' names would make this take over three times as long.
        is_usual = dtype.newbyteorder("=") == usual.dtype
        return usual if is_usual else replace(usual, own_type=dtype.name)

    def __str__(self) -> str:
        contents = "text" if self.kind == "enum" else self.dtype.name
        return f"{contents} of shape {self.shape}"

    @property
    def stored(self) -> np.dtype[Any]:
        """The type on disk."""
        return _little_endian(self.compact or self.own_type or _STORED_TYPES[self.kind])

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type in a batch."""
        return np.dtype(self.own_type or ("float32" if self.kind == "real" else "int64"))

    def encode(self, name: str, values: Array) -> Array:
        """Return (N, ...) values in the stored type, with an enum's strings as their codes.

        Values that could wrap around in a compact type come back as int64 instead. `name` is the
        field's own.
        """
        if self.compact and not np.can_cast(values.dtype, self.stored):
            return values.astype(self.dtype, copy=False)
        if not is_text(values):
            return values.astype(self.stored, copy=False)

        codes = {value: code for code, value in enumerate(self.names)}
        if unknown := sorted(distinct_strings(values) - codes.keys()):
            fallback = convention(name).fallback
            if not fallback or fallback not in codes:
                among = listing(self.names, 30)
                raise UsageError(f"{name} is {unknown[0]!r}, which is not among {among}")
            codes |= dict.fromkeys(unknown, codes[fallback])
        # Most of a recording repeats one value, so only the first of each run is looked up.
        starts_run = np.ones(len(values), bool)
        starts_run[1:] = values[1:] != values[:-1]
        run_codes = np.array([codes[value] for value in values[starts_run].tolist()], self.stored)
        encoded: Array = run_codes[starts_run.cumsum() - 1]
        return encoded

    def can_join(self, other: "Field") -> bool:
        """Whether one field can be both: they have one shape, and are both text or both numbers."""
        return self.shape == other.shape and (self.kind == "enum") == (other.kind == "enum")

    def widened(self, other: "Field") -> "Field":
        """Return the field for the numbers of both. Integers beside floats get the floats' type.

        Whether the numbers fit may depend on their values. So wherever `surely_holds` says no, the
        caller has to ask `can_hold`.
        """
        if self == other:
            return self
        floats = [field.dtype for field in (self, other) if field.kind == "real"]
        dtype = np.result_type(*floats) if floats else np.promote_types(self.dtype, other.dtype)
        compact = ""
        if self.compact and other.compact:
            compact = _compact_type(np.promote_types(self.stored, other.stored))
        return replace(Field.of_type(dtype, self.shape), compact=compact)

    def can_hold(self, values: Array) -> bool:
        """Whether every one of these (N, ...) numbers keeps its value in this field."""
        if self.kind == "button":
            return is_binary(values)
        if values.dtype == self.stored:  # This is usual, and 20 times as quick for 500 ticks.
            return True
        return bool(survives_cast(values, self.stored).all())

    def surely_holds(self, other: "Field") -> bool:
        """Whether the types alone show that this field holds the values of one that it joined."""
        if "button" in (self.kind, other.kind):
            return other.kind == "button"
        # NumPy calls the cast from int64 to float64 safe, but that rounds from 2**53 on.
        may_round = self.kind == "real" and other.kind != "real" and other.stored.itemsize == 8
        return np.can_cast(other.stored, self.stored) and not may_round

    def decode(self, codes: Array) -> Array:
        """Return an enum's codes as its strings, and any other values as they are."""
        if self.kind != "enum":
            return codes
        strings: Array = np.array(self.names)[codes]
        return strings

    def to_table(self) -> dict[str, Any]:
        """Return the field as a table, without the keys that have their default."""
        table: dict[str, Any] = {"kind": self.kind}
        if self.shape:
            table["shape"] = list(self.shape)
        if self.names:
            table["names"] = list(self.names)
        if self.compact:
            table["compact"] = self.compact
        if self.own_type:
            table["dtype"] = self.own_type
        if self.lacks_method:
            table["lacks_method"] = True
        return table

    @classmethod
    def from_table(cls, name: str, value: object) -> Self:
        """Check and read a field's table. Messages call the table by its `name`."""
        table = checks.table(name, value, known=_TABLE_KEYS)
        kind = checks.choice(f"{name}.kind", table.get("kind"), among=_KINDS)

        compact = ""
        if "compact" in table:
            compact = checks.choice(f"{name}.compact", table["compact"], among=_COMPACT_TYPES)
            if kind != "integer":
                raise UsageError(f"{name}.compact is only for a field of integers; remove it")

        sides = checks.items(f"{name}.shape", table.get("shape", ()))
        shape = tuple(checks.integer(f"{name}.shape", side) for side in sides)
        field = cls(kind, shape, compact=compact)
        if "dtype" in table:
            dtype = checks.choice(f"{name}.dtype", table["dtype"], among=_FLOAT_TYPES)
            if kind != "real":
                raise UsageError(f"{name}.dtype is only for a field of floats; remove it")
            field = cls.of_type(dtype, shape)
        names = tuple(map(str, checks.items(f"{name}.names", table.get("names", ()))))
        return replace(field, names=names, lacks_method=bool(table.get("lacks_method")))


Fields = dict[str, Field]
"""Fields by their names."""

_BUTTON = Field("button")


@dataclass(frozen=True)
class Schema:
    """The fields of one trajectory or of many. `cameras` has the frames' shapes as recorded.

    That of one trajectory also has its `fps` and its `text`, which no recipe stores.
    """

    actions: Fields
    observations: Fields
    cameras: Cameras
    fps: float | None = dataclasses.field(default=None, compare=False)
    text: str = dataclasses.field(default="", compare=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return Schema, (self.actions, self.observations, self.cameras, self.fps, self.text)

    @classmethod
    def of(cls, trajectory: Trajectory, cameras: Cameras) -> Self:
        """Infer the fields from a trajectory's arrays."""
        actions = {name: _action_field(name, trajectory.actions) for name in trajectory.actions}
        observations = {
            name: replace(field_of(name, values), compact=_compact_type(values.dtype))
            for name, values in trajectory.observations.items()
        }
        return cls(actions, observations, cameras, fps=trajectory.fps, text=trajectory.text)

    def by_path(self, extras: Fields | None = None) -> Fields:
        """Return all fields by their paths, such as `actions/jump`, `obs/x` and `extras/pose`."""
        return self._own_by_path | _by_path("extras", extras or {})

    @cached_property
    def _own_by_path(self) -> Fields:
        """Thousands of recordings share a schema, and the checks of each ask for this six times."""
        return _by_path("actions", self.actions) | _by_path("obs", self.observations)

    def to_table(self) -> dict[str, Any]:
        """Return the schema's keys in a recipe's `fitted` table, where actions are `controls`."""
        table: dict[str, Any] = {}
        cameras = {name: list(shape) for name, shape in self.cameras.items()}
        if DEFAULT_CAMERA in cameras:
            table["frame"] = cameras.pop(DEFAULT_CAMERA)
        if cameras:
            table["cameras"] = cameras
        table["controls"] = _fields_to_table(self.actions)
        table["observations"] = _fields_to_table(self.observations)
        return table

    @classmethod
    def from_table(cls, table: Mapping[str, Any]) -> Self:
        """Check and read the schema's keys in a recipe's `fitted` table."""
        cameras = {}
        if "frame" in table:
            cameras[DEFAULT_CAMERA] = _frame_from_list("fitted.frame", table["frame"])
        for name, shape in checks.table("fitted.cameras", table.get("cameras", {})).items():
            cameras[name] = _frame_from_list(f"fitted.cameras.{name}", shape)
        return cls(
            actions=_fields_from_table("fitted.controls", table.get("controls", {})),
            observations=_fields_from_table("fitted.observations", table.get("observations", {})),
            cameras=cameras,
        )


def _by_path(group: str, fields: Fields) -> Fields:
    return {f"{group}/{name}": field for name, field in fields.items()}


def name_in(path: str) -> str:
    return path.partition("/")[2]


def group_of(by_path: Fields, group: str) -> Fields:
    """Return the fields of one group, such as "obs", by their names."""
    return {name_in(path): field for path, field in by_path.items() if path.startswith(f"{group}/")}


def encode(fields: Fields, columns: Mapping[str, Array], length: int) -> Columns:
    """Return a (length, ...) column for every field, in the field's stored type.

    A field that `columns` lacks is filled with zeros, which for an enum means `none`.
    """
    encoded = {}
    for name, field in fields.items():
        if name not in columns:
            encoded[name] = np.zeros((length, *field.shape), field.stored)
            continue
        values = columns[name]
        fits = field.kind == "enum" if is_text(values) else field.can_hold(values)
        if not fits or values.shape[1:] != field.shape:
            raise TrajectoryError(
                f"{name} is {values.dtype} of shape {values.shape[1:]} now, and was planned as "
                f"{field}; convert again with --overwrite"
            )
        encoded[name] = field.encode(name, values).astype(field.stored, copy=False)
    return encoded


def field_of(name: str, values: Array) -> Field:
    """Infer an enum, a real or an integer field from its (N, ...) values."""
    if is_text(values):
        return enum_field(name, distinct_strings(values))
    if values.dtype.kind == "f":
        return Field.of_type(values.dtype, values.shape[1:])
    return Field("integer", shape=values.shape[1:])


def enum_field(name: str, values: set[str], kept: Field | None = None) -> Field:
    """Return the enum with these values. The codes of `kept`, or the listed ones, come first."""
    listed = convention(name).values
    first = kept.names if kept else listed
    new = sorted(values.difference(first))
    if new and len(first) + len(new) - len(listed) > limits.ENUM_NAMES:
        raise TrajectoryError(
            f"{name} has more than the limit of {limits.ENUM_NAMES:,} different values; "
            "leave the field out"
        )
    return Field("enum", names=(*first, *new))


def _action_field(name: str, actions: Columns) -> Field:
    """Infer the field of one of a trajectory's actions. Integers of 0 and 1 are a button."""
    values = actions[name]
    # A lone action that is no known button is an id. It stays an id even if it is always 0 or 1.
    is_id = name == ACTION_ID or (len(actions) == 1 and not convention(name).is_button)
    if values.dtype.kind != "f" and not is_id and is_binary(values):
        return _BUTTON
    return field_of(name, values)


@cache
def _little_endian(name: str) -> np.dtype[Any]:
    """Remembering these halves the time of `Field.stored`."""
    return np.dtype(name).newbyteorder("<")


def _compact_type(dtype: np.dtype[Any]) -> str:
    """Return the smallest compact type that holds every value of `dtype`, or "" if none does."""
    return next((compact for compact in _COMPACT_TYPES if np.can_cast(dtype, compact)), "")


def _fields_to_table(fields: Fields) -> dict[str, Any]:
    return {name: field.to_table() for name, field in fields.items()}


def _fields_from_table(name: str, value: object) -> Fields:
    tables = checks.table(name, value)
    return {key: Field.from_table(f"{name}.{key}", table) for key, table in tables.items()}


def _frame_from_list(name: str, value: object) -> FrameShape:
    sides = checks.items(name, value)
    if len(sides) != 3:
        raise UsageError(f"{name} must be height, width and channels, not {sides}")
    height, width, channels = (checks.integer(name, side) for side in sides)
    return (height, width, channels)
