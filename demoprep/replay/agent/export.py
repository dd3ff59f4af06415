"""Turns an agent's stored episodes into trajectories that `convert` takes."""

from typing import Any

import numpy as np

from demoprep.base.arrays import Array, Columns
from demoprep.data.names import ACTION_ID
from demoprep.data.trajectory import Trajectory
from demoprep.recipe.recipe import Recipe, to_table
from demoprep.replay.agent.experience import Experience
from demoprep.shaping.shaper import Shaper
from demoprep.sources.trajectories import AgentTrajectory

_INHERITED_SETTINGS = ("frame_stack", "padding", "gamma", "reward")


def to_trajectories(steps: Experience, episodes: list[int], shaper: Shaper) -> list[Trajectory]:
    """Return these episodes, which must be stored in full, with one tick for each step."""
    recipe = _recipe_for_converting(shaper)
    return [_trajectory(steps, episode, shaper).shaped_by(recipe) for episode in episodes]


def _recipe_for_converting(shaper: Shaper) -> Recipe:
    """Return the settings that `convert` starts from. Frames and ids are shaped already."""
    settings = to_table(shaper.recipe)
    actions: dict[str, Any] = {"kind": "ids", "names": shaper.primitives.names}
    if shaper.has_raw_actions:
        actions = {"kind": "raw"}
    return Recipe(
        **{key: settings[key] for key in _INHERITED_SETTINGS},
        actions=actions,
        macros={"mode": shaper.recipe.macros.mode},
    )


def _trajectory(steps: Experience, episode: int, shaper: Shaper) -> AgentTrajectory:
    length = int(steps.episode_steps(episode))
    numbers = int(steps.first_step(episode)) + np.arange(length)
    location = steps.location(episode)
    return AgentTrajectory(
        name=f"agent-{episode:06d}",
        actions=_actions(steps, numbers, shaper),
        rewards=steps.column("raw_reward", numbers),
        frames=_frames(steps, location, length, shaper),
        observations=_observations(steps, location, length, shaper),
        truncated=not steps.is_terminated(episode),
    )


def _actions(steps: Experience, numbers: Array, shaper: Shaper) -> Columns:
    """Return the steps' ids, and those of their controls that one tick could have."""
    actions = {}
    for name, values in steps.fields("controls/", numbers).items():
        field = shaper.controls[name]
        # A button that was summed or averaged over ticks has become another kind of field.
        if field.kind == shaper.schema.actions.get(name, field).kind:
            actions[name] = field.decode(values)
    if not shaper.has_raw_actions:
        actions[ACTION_ID] = steps.column("action", numbers)
    return actions


def _frames(steps: Experience, location: Array, length: int, shaper: Shaper) -> Array | None:
    """Return the (length + 1, H, W, C) frames, read as one stack of one row."""
    if not shaper.frame:
        return None
    frames = np.empty((length + 1, *shaper.frame), np.uint8)
    stack = np.arange(length + 1)
    steps.frames(location, stack[None, None], out=frames[None, None])
    return frames


def _observations(steps: Experience, location: Array, length: int, shaper: Shaper) -> Columns:
    """Return the other (length + 1, ...) fields, read as the observations of one row."""
    stored = steps.observations(location, np.arange(length + 1)[:, None])
    fields = shaper.schema.observations
    return {name: fields[name].decode(values[:, 0]) for name, values in stored.items()}
