"""The interface of an action set, and what the kinds share.

An action set works on *controls*: the action fields of an episode after the frame skip, each an
array with one row for each of the S steps. An enum is *encoded* there, as the position of its value
in the field's `names`.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any

import numpy as np

from demoprep.base.arrays import Array, Columns
from demoprep.data.names import CAMERA, CAMERA_PARTS
from demoprep.data.schema import Field, Fields
from demoprep.errors import UsageError, listing, suggest
from demoprep.recipe.fitted import Fit
from demoprep.recipe.rules import Rule
from demoprep.shaping.macros import UNLABELLED

_CONTENTS_OF_KIND = {"button": "0 or 1", "integer": "integers", "real": "floats", "enum": "text"}


@dataclass(frozen=True)
class Labels:
    """What labelling the S steps of an episode gives."""

    actions: Array
    """The (S,) integer id of each step's primitive, or -1 where a step has none."""
    controls: Columns = field(default_factory=dict)
    """Further (S, ...) controls to store beside the data's own, such as VPT's camera class."""
    approximate: int = 0
    """How many steps were sent to the nearest id, for want of their own."""


class ActionSet(ABC):
    """The primitives of a recipe. It maps controls to ids, and an id back to an action."""

    names: Sequence[str]
    """The name of each primitive, in the order of their ids."""
    heads: Mapping[str, int] = MappingProxyType({})
    """The further controls that an agent chooses beside the id, each with its number of classes."""
    null_id = UNLABELLED
    """The id that an unlabelled step has where every step needs one, as in a clip."""

    @abstractmethod
    def label(self, controls: Columns) -> Labels:
        """Give an id to each step of these (S, ...) controls."""

    @abstractmethod
    def play(self, action: int) -> Columns:
        """Return the encoded value, per tick, of each field that the id sets."""

    def why_not_covered(self, episodes: Iterable[tuple[str, Columns]], fit: Fit) -> str | None:
        """Say why some named episodes' controls have no ids in this fit, or None if all have.

        Ids that follow from the settings cover any data, and so do the centres of k-means.
        """
        return None

    def warnings(self) -> Iterator[str]:
        """Yield a message for each thing that is allowed, but hardly what the user meant."""
        yield from ()


def step_count(controls: Columns) -> int:
    """Return S, the length that all the controls have."""
    any_control = next(iter(controls.values()))
    return len(any_control)


def describe_field(field: Field) -> str:
    """Say for a message what a field holds on each tick: `floats`, `integers of shape (2,)`."""
    contents = _CONTENTS_OF_KIND[field.kind]
    return f"{contents} of shape {field.shape}" if field.shape else contents


def describe_fields(fields: Fields) -> str:
    """List the fields for a message, each with what it holds."""
    return listing(f"{name!r} ({describe_field(field)})" for name, field in fields.items())


def short_floats(values: Array) -> Any:
    """Return nested lists of the shortest decimals that read back as the same float32.

    A saved recipe then says 0.1, and not 0.10000000149011612.
    """
    decimals = values.astype(np.float32).astype(str)
    return decimals.astype(np.float64).tolist()


def encode_fitted_plays(fitted: Sequence[Rule], fields: Fields) -> list[Columns]:
    """Return the encoded `play` table of each fitted action."""
    return [encode_play(action.name, action.play or {}, fields) for action in fitted]


def encode_play(name: str, play: Mapping[str, Any], fields: Fields) -> Columns:
    """Check the `play` table of the action `name` against the fields, and encode its values.

    `pitch` and `yaw` each set one part of the camera, unless the data has a field of that name.
    """
    encoded: Columns = {}
    for key, value in play.items():
        try:
            if key in fields:
                encoded[key] = _encode_value(value, fields[key])
            elif key in CAMERA_PARTS and CAMERA in fields:
                camera = encoded.setdefault(CAMERA, np.zeros(len(CAMERA_PARTS), np.float32))
                camera[CAMERA_PARTS[key]] = _encode_value(value, Field("real"))
            else:
                raise UsageError(f"but the data lacks that field; {suggest(key, fields)}")
        except UsageError as error:
            raise UsageError(f"the action {name!r} plays {key} = {value!r:.60}, {error}") from None
    return encoded


def _encode_value(value: Any, field: Field) -> Array:
    """Return the value as an array of the field's shape and stored dtype."""
    if field.kind == "enum":
        if value not in field.names:
            raise UsageError(f"which is no value of that field; {suggest(value, field.names)}")
        return np.array(field.names.index(value), field.stored)
    if field.kind == "button" and not field.shape:
        if value not in (0, 1):
            raise UsageError("but a button is 0 or 1; give one of those")
        return np.array(value, field.stored)

    # As objects the items keep their Python types, so a float for an integer field is noticed.
    items = np.array(value, object)
    allowed_types = {int, float} if field.kind == "real" else {int}
    if items.shape != field.shape or not allowed_types.issuperset(map(type, items.flat)):
        raise UsageError(
            f"but that field is {field.kind} of shape {field.shape}; give such a value"
        )
    return items.astype(field.stored)
