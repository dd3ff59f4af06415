"""An episode's instruction, and the enum observation that it becomes where it changes.

All episodes of a dataset have the same fields. So if the text changes in one of them, each of the
others observes its own constant text.
"""

from dataclasses import replace

import numpy as np

from demoprep.base.arrays import Columns, distinct_strings, is_text
from demoprep.data.names import TEXT
from demoprep.data.schema import Fields, Schema, enum_field
from demoprep.data.trajectory import Trajectory


def observes_text(observations: Fields) -> bool:
    """Return whether the text is among these fields."""
    return TEXT in observations and observations[TEXT].kind == "enum"


def with_text_field(schema: Schema) -> Schema:
    """Return one trajectory's schema with a field for its text, unless it has one."""
    constant = {TEXT: enum_field(TEXT, distinct_strings(np.array([schema.text])))}
    return replace(schema, observations=constant | schema.observations)


def observations_for(fields: Fields, trajectory: Trajectory) -> Columns:
    """Return its observations, with (T+1,) times its text if the dataset's `fields` need that."""
    if not observes_text(fields):
        return trajectory.observations
    constant = np.broadcast_to(np.array(trajectory.text), len(trajectory) + 1)
    return {TEXT: constant} | trajectory.observations


def instruction(trajectory: Trajectory) -> str:
    """Return its one text, or "" if it has none or several. A piece may observe only one."""
    observed = trajectory.observations.get(TEXT)
    if trajectory.text or observed is None or not is_text(observed):
        return trajectory.text
    texts = distinct_strings(observed[: len(trajectory)])
    return texts.pop() if len(texts) == 1 else ""
