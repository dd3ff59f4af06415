"""Turns an agent's stored episodes into trajectories that `convert` takes."""

from collections.abc import Sequence
from typing import Any

from demoprep.base.arrays import Columns
from demoprep.data.names import ACTION_ID, DEFAULT_CAMERA
from demoprep.data.trajectory import Trajectory
from demoprep.recipe.recipe import Recipe, to_table
from demoprep.replay.agent.experience import Experience, Groups
from demoprep.shaping.shaper import Shaper
from demoprep.sources.provenance import as_steps

_INHERITED_SETTINGS = ("frame_stack", "padding", "gamma", "reward")


def to_trajectories(
    store: Experience,
    episodes: list[int],
    shaper: Shaper,
    id_names: Sequence[str],
    fps: float | None,
) -> list[Trajectory]:
    """Return these episodes, which must be stored in full, with one tick for each step."""
    recipe = _recipe_for_converting(shaper, id_names)
    trajectories = []
    for episode in episodes:
        groups, terminated = store.whole_episode(episode)
        obs = groups["obs"]
        fields = shaper.schema.observations
        trajectory = played_trajectory(
            {camera: obs[camera] for camera in shaper.cameras},
            name=f"agent-{episode:06d}",
            actions=_actions(groups, shaper),
            rewards=groups["steps"]["raw_reward"],
            observations={name: field.decode(obs[name]) for name, field in fields.items()},
            truncated=not terminated,
            fps=fps,
        )
        trajectories.append(as_steps(trajectory, recipe, source="a replay buffer"))
    return trajectories


def played_trajectory(frames: Columns, **fields: Any) -> Trajectory:
    """Return a trajectory with (T + 1, H, W, C) frames by camera. `fields` are its arguments."""
    is_bare = frames.keys() == {DEFAULT_CAMERA}
    return Trajectory(frames=frames[DEFAULT_CAMERA] if is_bare else frames, **fields)


def _recipe_for_converting(shaper: Shaper, id_names: Sequence[str]) -> Recipe:
    """Return the settings that `convert` starts from. Frames and ids are shaped already."""
    settings = to_table(shaper.recipe)
    actions: dict[str, Any] = {"kind": "ids", "names": id_names}
    if shaper.has_raw_actions:
        actions = {"kind": "raw"}
    return Recipe(
        **{key: settings[key] for key in _INHERITED_SETTINGS},
        actions=actions,
        macros={"mode": shaper.recipe.macros.mode},
    )


def _actions(groups: Groups, shaper: Shaper) -> Columns:
    """Return the steps' ids, and those of their controls that one tick could have."""
    actions = {}
    for name, values in groups["controls"].items():
        field = shaper.controls[name]
        # A button that was summed or averaged over ticks has become another kind of field.
        if field.kind == shaper.schema.actions.get(name, field).kind:
            actions[name] = field.decode(values)
    if not shaper.has_raw_actions:
        actions[ACTION_ID] = groups["steps"]["action"]
    return actions
