"""Restores the recipes and the field types that earlier releases pickled."""

from typing import Any

from demoprep.data.names import DEFAULT_CAMERA
from demoprep.data.schema import Field, Schema
from demoprep.recipe import Recipe
from demoprep.recipe.fitted import Fit
from demoprep.recipe.patch import with_values

State = dict[str, Any]


class Extra(Field):
    """The type of an extra, which becomes a `Field` as it is loaded."""

    def __setstate__(self, state: State) -> None:
        vars(self).update(vars(Field.of_type(state["type_name"], state["shape"])))
        object.__setattr__(self, "__class__", Field)


def restore_recipe(recipe: Recipe, state: State) -> None:
    """The first release held the given table, and the next one only its keys and its fit."""
    if "_given" in state:
        given = dict(state["_given"])
    else:
        patch = state["_patch"]
        given = {
            key: dict.fromkeys(inner) if inner is not None else None
            for key, inner in patch.keys.items()
        }
        if "fitted" in given:
            given["fitted"] = patch.fit
    fit = given.get("fitted")
    settings = with_values(given, state | {"fitted": None})
    if fit:
        settings["fitted"] = fit.to_table(with_note=True) if isinstance(fit, Fit) else fit
    Recipe.__init__(recipe, **settings)


def restore_schema(schema: Schema, state: State) -> None:
    """A schema had one unnamed camera, or none."""
    cameras = {DEFAULT_CAMERA: state["frame"]} if state["frame"] else {}
    vars(schema).update(vars(Schema(state["actions"], state["observations"], cameras)))
