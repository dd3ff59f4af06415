"""Calls the game, whether it has Gymnasium's API or that of the old gym, which MineRL uses.

The two differ like this:

               Gymnasium                                   the old gym
    seeding    reset(seed=...)                             seed(...), and then reset()
    reset()    obs, info                                   obs
    step()     obs, reward, terminated, truncated, info    obs, reward, done, info
"""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from demoprep.errors import UsageError

Info = dict[str, Any]

_TIMED_OUT_KEY = "TimeLimit.truncated"
"""The old gym's info says with this that `done` is a time-out."""
_MINARI_OPTION = "minari_autoseed"


@dataclass(frozen=True)
class Tick:
    """What one call of the game's `step` gave.

    Attributes:
        ended: Whether the game says that its task is over.
        timed_out: Whether the game says that it was stopped from outside.
        is_old_api: Whether one `done` stood for both, so that `ended` may hide a time-out.
    """

    obs: Any
    reward: float
    ended: bool
    timed_out: bool
    info: Info
    is_old_api: bool

    @property
    def is_crash(self) -> bool:
        """Whether Minecraft died. MineRL then makes up a random observation."""
        error = self.info.get("error")
        # Another game may report a measurement under this name, such as a distance to its goal.
        is_measurement = isinstance(error, Real | np.ndarray) and not isinstance(error, bool)
        if is_measurement:
            return False
        return (self.ended or self.timed_out) and bool(error)


def reset_game(game: Any, seed: int | None, options: Info | None) -> tuple[Any, Info]:
    """Begin an episode, and return its first observation and its info."""
    parameters = inspect.signature(game.reset).parameters
    takes_any_keyword = any(
        parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()
    )
    arguments: dict[str, Any] = {}

    if options and "options" not in parameters:
        # Minari's DataCollector hands on the option that is meant for itself.
        options = {key: value for key, value in options.items() if key != _MINARI_OPTION}
    if options:
        if "options" not in parameters and not takes_any_keyword:
            raise UsageError("this environment's reset() takes no options; leave them out")
        arguments["options"] = options

    if seed is not None:
        if "seed" not in parameters and hasattr(game, "seed"):
            # Minari draws unsigned seeds of 64 bits, and Minecraft's are signed.
            game.seed(seed % 2**63)
        elif "seed" in parameters or takes_any_keyword:
            arguments["seed"] = seed

    result = game.reset(**arguments)
    if isinstance(result, tuple):
        return result[0], dict(result[1])
    return result, {}


def step_game(game: Any, action: Any) -> Tick:
    """Play one tick."""
    obs, reward, *end_flags, game_info = game.step(action)
    has_one_done = len(end_flags) == 1
    info = dict(game_info)
    # An adapter from four values to five gives the old gym away by this key.
    is_old_api = has_one_done or _TIMED_OUT_KEY in info
    # The key comes on the last tick alone, and Minari wants the same keys on every step.
    info_says_timed_out = bool(info.pop(_TIMED_OUT_KEY, False))

    if has_one_done:
        done = bool(end_flags[0])
        ended = done and not info_says_timed_out
        timed_out = done and info_says_timed_out
    else:
        ended, timed_out = map(bool, end_flags)
    return Tick(
        obs=obs,
        reward=float(reward),
        ended=ended,
        timed_out=timed_out,
        info=info,
        is_old_api=is_old_api,
    )


def time_limit(game: Any) -> int | None:
    """Return the `spec.max_episode_steps` of the game, or of the nearest one that it wraps."""
    while game is not None:
        game_spec = getattr(game, "spec", None)
        limit: int | None = getattr(game_spec, "max_episode_steps", None)
        if limit is not None:
            return limit
        game = getattr(game, "env", None)
    return None


def members_of(space: Any) -> Mapping[str, Any] | None:
    """Return a Dict space as nested dicts of its spaces, or None for any other space."""
    members = getattr(space, "spaces", space)
    if not isinstance(members, Mapping):
        return None
    return {name: members_of(member) or member for name, member in members.items()}


def shape_of(space: Any) -> tuple[int, ...]:
    """Return the shape of a space's values. A space that states none holds single values."""
    return tuple(getattr(space, "shape", None) or ())
