"""`kind = "raw"`: every step has the id 0, and its action is in its controls.

With a frame skip, a step's action has the kind of a tick's, so a mean of integers or a sum of
presses is refused.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from demoprep.base.arrays import Columns
from demoprep.data.bare import bare_action_name
from demoprep.data.schema import Fields
from demoprep.errors import UsageError
from demoprep.shaping.actions.base import ActionSet, Labels, describe_fields, step_count
from demoprep.shaping.skip import Aggregation

RAW_ID = 0


class RawActions(ActionSet):
    """Gives every step the one id, which says nothing of what was played."""

    names = ("raw",)

    def __init__(self, aggregation: Aggregation) -> None:
        for name, method in aggregation.how.items():
            if aggregation.fields[name].kind != aggregation.tick_fields[name].kind:
                raise UsageError(
                    f'actions.aggregate.{name} cannot be {method!r} with kind = "raw", because '
                    'the result may be no action that can be played; remove it, or choose "first" '
                    'or "last"'
                )

    def label(self, controls: Columns) -> Labels:
        return Labels(np.full(step_count(controls), RAW_ID, np.int64))

    def play(self, action: int) -> Columns:
        return {}


def named_action(action: Any, fields: Fields) -> Mapping[str, Any]:
    """Return a raw action as a dict. A bare one is the value of the data's only field."""
    if isinstance(action, Mapping):
        return action
    if len(fields) > 1:
        raise UsageError(
            f"a raw action must be a dict of {describe_fields(fields)}, not {action!r:.60}"
        )
    return {bare_action_name(fields): action}
