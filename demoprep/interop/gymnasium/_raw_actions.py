"""Lets an agent choose from the game's own actions, for a recipe with `kind = "raw"`."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import numpy as np

from demoprep.base import checks
from demoprep.data.minecraft import MINERL_ENUMS
from demoprep.data.schema import encode
from demoprep.errors import UsageError
from demoprep.interop.gymnasium._agent_actions import PlannedStep
from demoprep.interop.gymnasium._game_actions import GameActions, at_rest
from demoprep.shaping.actions.raw import RAW_ID
from demoprep.shaping.observations import encode_action, flat_names
from demoprep.shaping.spec import DatasetSpec


class RawAgentActions:
    """Hands the agent's action to the game as it is, on every tick of a step.

    MineRL's enums, such as `craft`, are the exception. A repeat would craft again, so they are sent
    on the first tick only, as an id sends them.

    Attributes:
        names: The name of the one id.
        space: The game's own action space.
    """

    def __init__(self, spec: DatasetSpec, game_actions: GameActions, space: Any) -> None:
        if game_actions.spaces is None:
            raise UsageError(
                "raw actions are those of the environment's action_space, and this one has none; "
                "give it one"
            )
        _check_repeatable(spec)
        self._spec = spec
        self._game_spaces = flat_names(game_actions.spaces)
        self._game_fields = {
            name: field for name, field in spec.schema.actions.items() if name in self._game_spaces
        }
        self.names = list(spec.primitives.names)
        self.space = space

    def steps_of(self, action: Any) -> list[PlannedStep]:
        """Check an action, and return its one step."""
        skip = self._spec.recipe.frame_skip
        given = encode_action(self._game_fields, checks.with_step_axis("action", action))
        repeated = {name: np.repeat(values, skip, axis=0) for name, values in given.items()}
        # A field that the game lacks is at rest, as it is in a recording that lacks it.
        tick_actions = encode(self._spec.schema.actions, repeated, length=skip)

        later_action = action
        if isinstance(action, Mapping):
            for name in MINERL_ENUMS.keys() & action.keys():
                if self._game_fields[name].kind == "enum":
                    later_action = {**later_action, name: at_rest(name, self._game_spaces[name])}
                    tick_actions[name][1:] = 0

        # Each tick gets a copy, because a game may change the action that it is given.
        game_actions = [deepcopy(action)]
        game_actions += [deepcopy(later_action) for _ in range(skip - 1)]
        return [PlannedStep(RAW_ID, tick_actions=tick_actions, game_actions=game_actions)]


def _check_repeatable(spec: DatasetSpec) -> None:
    """Refuse a step's sum as an action. Sent on every tick, it would go too far."""
    summed = [name for name, method in spec.aggregation.how.items() if method == "sum"]
    if summed and spec.recipe.frame_skip > 1:
        raise UsageError(
            f"the data's action {summed[0]!r} is the sum of {spec.recipe.frame_skip} ticks, which "
            "is no action that can be played on each of them; convert with "
            f"--aggregate {summed[0]}=mean, which adds up to the same"
        )
