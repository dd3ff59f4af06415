"""Restores the recipes and the field types that earlier releases pickled."""

from typing import Any

from demoprep.data.names import DEFAULT_CAMERA
from demoprep.data.schema import Schema

State = dict[str, Any]


def restore_schema(schema: Schema, state: State) -> None:
    """A schema had one unnamed camera, or none."""
    cameras = {DEFAULT_CAMERA: state["frame"]} if state["frame"] else {}
    vars(schema).update(vars(Schema(state["actions"], state["observations"], cameras)))
