"""The actions that an agent chooses from, and what each of them sends to the game.

The game's spaces may be Gymnasium's, the old gym's or MineRL's own, which share no base class. So
a space is known here by its attributes. A game that states no space is taken on trust.

A *mismatch* is a clause of an error message, in which "it" is the game.
"""

import operator
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np

from demoprep.base import checks
from demoprep.base.arrays import Columns
from demoprep.data.bare import bare_action_name
from demoprep.data.minecraft import MINERL_ENUMS
from demoprep.data.names import ENUM_NONE
from demoprep.data.schema import Field, encode
from demoprep.errors import UsageError
from demoprep.interop._spaces import action_space
from demoprep.interop.gymnasium._game import members_of, shape_of
from demoprep.shaping.actions.raw import RAW_ID
from demoprep.shaping.observations import encode_action, flat_names
from demoprep.shaping.spec import DatasetSpec


@dataclass(frozen=True)
class PlannedStep:
    """One step of an action.

    Attributes:
        primitive: Its id.
        tick_actions: Its encoded (frame_skip, ...) actions.
        game_actions: The same as the game takes them, one for each tick.
    """

    primitive: int
    tick_actions: Columns
    game_actions: list[Any]


class IdActions:
    """Lets an agent choose among the ids of a dataset's primitives and macros.

    Attributes:
        names: The name of every id. The primitives come first, and then the macros.
        space: A Discrete of the ids, or a MultiDiscrete if an action has further heads.
    """

    def __init__(self, spec: DatasetSpec, game_space: Any, *, with_macros: bool) -> None:
        self._spec = spec
        self._fields = spec.schema.actions
        self._macros = list(spec.macros.values())
        self.names = list(spec.action_names if with_macros else spec.primitives.names)
        self.space = action_space(spec, id_count=len(self.names))
        self._game_spaces = None if game_space is None else _by_field(game_space, spec)
        self._game_takes_dict = game_space is None or members_of(game_space) is not None

    def mismatches(self) -> list[str]:
        """Try every value that any primitive plays. Each mismatch is listed once."""
        if self._game_spaces is None:
            return []
        found = (
            _value_mismatch(name, value, self._fields[name], self._game_spaces.get(name))
            for primitive in range(len(self._spec.primitives.names))
            for name, value in self._spec.primitives.play(primitive).items()
        )
        return list(dict.fromkeys(filter(None, found)))

    def steps_of(self, action: Any) -> list[PlannedStep]:
        """Check an action, and return its steps: one for a primitive, and several for a macro."""
        if isinstance(action, str | Mapping):
            raise UsageError(f"an action is a position in action_names, not {action!r:.60}")
        heads = checks.integers("action", action).tolist()
        sizes = [len(self.names), *self._spec.primitives.heads.values()]
        if len(heads) != len(sizes) or min(heads) < 0 or any(map(operator.ge, heads, sizes)):
            raise UsageError(f"the action {action!r} is not in {self.space}")

        action_id, *other_heads = heads
        macro = action_id - len(self._spec.primitives.names)
        steps = []
        for primitive in self._macros[macro] if macro >= 0 else [action_id]:
            ticks = self._spec.ticks_of(self._spec.primitives.play(primitive, *other_heads))
            spelt = [self._spelt(ticks, tick) for tick in range(self._spec.recipe.frame_skip)]
            steps.append(PlannedStep(primitive, tick_actions=ticks, game_actions=spelt))
        return steps

    def _spelt(self, tick_actions: Columns, tick: int) -> Any:
        """Build a new, complete action for the game. A field that the data lacks is at rest."""
        action = {}
        for name, space in (self._game_spaces or dict.fromkeys(self._fields)).items():
            if name in self._fields:
                action[name] = _decoded(tick_actions[name][tick], self._fields[name], space)
            else:
                action[name] = _at_rest(name, space)
        return action if self._game_takes_dict else action[bare_action_name(self._fields)]


class GameActions:
    """Lets an agent choose the game's own actions, for a recipe with `kind = "raw"`.

    An action is sent on every tick of a step. MineRL's enums, such as `craft`, are the exception. A
    repeat would craft again, so they are sent on the first tick only, as an id sends them.

    Attributes:
        names: The name of the one id.
        space: The game's own action space.
    """

    def __init__(self, spec: DatasetSpec, game_space: Any) -> None:
        if game_space is None:
            raise UsageError(
                "raw actions are those of the environment's action_space, and this one has none; "
                "give it one"
            )
        summed = [name for name, method in spec.aggregation.how.items() if method == "sum"]
        if summed and spec.recipe.frame_skip > 1:
            raise UsageError(
                f"the data's action {summed[0]!r} is the sum of {spec.recipe.frame_skip} ticks, "
                "which is no action that can be played on each of them; convert with "
                f"--aggregate {summed[0]}=mean, which adds up to the same"
            )
        self._spec = spec
        self._game_spaces = flat_names(_by_field(game_space, spec))
        self._fields = {
            name: field for name, field in spec.schema.actions.items() if name in self._game_spaces
        }
        self.names = list(spec.primitives.names)
        self.space = game_space

    def mismatches(self) -> list[str]:
        """The agent may choose any action of the game, so the data's fields must hold them all."""
        found = []
        for name, space in self._game_spaces.items():
            field = self._fields.get(name)
            holds_floats = np.dtype(getattr(space, "dtype", None) or int).kind == "f"
            if field is None:
                found.append(f"it has the action {name}, which the data lacks")
            elif shape_of(space) not in (field.shape, (*field.shape, 1)):
                found.append(f"its action {name} has shape {shape_of(space)}, not {field.shape}")
            elif holds_floats and field.kind != "real":
                found.append(f"its action {name} holds floats, and the data's does not")
        return found

    def steps_of(self, action: Any) -> list[PlannedStep]:
        """Check an action, and return its one step."""
        skip = self._spec.recipe.frame_skip
        given = encode_action(self._fields, checks.with_step_axis("action", action))
        repeated = {name: np.repeat(values, skip, axis=0) for name, values in given.items()}
        # A field that the game lacks is at rest, as it is in a recording that lacks it.
        tick_actions = encode(self._spec.schema.actions, repeated, length=skip)

        later_action = action
        if isinstance(action, Mapping):
            for name in MINERL_ENUMS.keys() & action.keys():
                if self._fields[name].kind == "enum":
                    later_action = {**later_action, name: _at_rest(name, self._game_spaces[name])}
                    tick_actions[name][1:] = 0

        # Each tick gets a copy, because a game may change the action that it is given.
        game_actions = [deepcopy(action)]
        game_actions += [deepcopy(later_action) for _ in range(skip - 1)]
        return [PlannedStep(RAW_ID, tick_actions=tick_actions, game_actions=game_actions)]


def _by_field(game_space: Any, spec: DatasetSpec) -> Mapping[str, Any]:
    """Return the game's space for each action field. A game such as CartPole has one, unnamed."""
    members = members_of(game_space)
    return {bare_action_name(spec.schema.actions): game_space} if members is None else members


def _takes_codes(space: Any) -> bool:
    """A plain Discrete takes an enum's code. MineRL's enums list their `values`, and take names."""
    return hasattr(space, "n") and not hasattr(space, "values")


def _decoded(value: Any, field: Field, space: Any) -> Any:
    """Turn an encoded value into an enum's name, an array of its own or a Python number."""
    if field.names and not _takes_codes(space):
        return field.names[value]
    if field.shape:
        return value.copy()
    return value.item()


def _at_rest(name: str, space: Any) -> Any:
    """Return the value with which one of the game's action fields does nothing."""
    if isinstance(space, dict):
        return {key: _at_rest(key, member) for key, member in space.items()}
    lists_none = ENUM_NONE in getattr(space, "values", ())
    is_minerl_enum = name in MINERL_ENUMS and not _takes_codes(space)
    if lists_none or is_minerl_enum:
        return ENUM_NONE
    if hasattr(space, "no_op"):
        return space.no_op()
    if getattr(space, "shape", None) is None:
        return ""  # text, such as MineRL 1.0's chat
    if space.shape:
        return np.zeros(space.shape, space.dtype)
    return 0


def _value_mismatch(name: str, value: Any, field: Field, space: Any) -> str | None:
    """Say why the game cannot take this encoded value of a field, or return None if it can."""
    if space is None:
        # The game can do without a field that the recipe always leaves at rest, which is zero.
        return f"it has no action {name}" if np.any(value) else None
    if field.names and not _takes_codes(space):
        is_listed = field.names[value] in getattr(space, "values", field.names)
        return None if is_listed else f"its {name} has no {field.names[value]}"
    if shape_of(space) != field.shape:
        return f"its action {name} has shape {shape_of(space)}, not {field.shape}"
    low = getattr(space, "low", -np.inf)
    high = space.n - 1 if hasattr(space, "n") else getattr(space, "high", np.inf)
    if not np.all((low <= value) & (value <= high)):
        return f"its action {name} has a narrower range than the recipe plays"
    return None
