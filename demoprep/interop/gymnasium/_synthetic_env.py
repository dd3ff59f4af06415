"""Offers the synthetic world as a Gymnasium environment."""

from collections.abc import Mapping
from typing import Any

import gymnasium
from gymnasium import spaces

from demoprep.base.arrays import Columns
from demoprep.data.minecraft import HELD_BUTTONS, POV, TICK_RATE
from demoprep.data.names import CAMERA
from demoprep.interop._spaces import frames_space
from demoprep.interop.gymnasium._game import Info
from demoprep.synthetic.player import scripted_action
from demoprep.synthetic.render import FRAME_SIDE, render
from demoprep.synthetic.world import World


class SyntheticTreechop(gymnasium.Env[Mapping[str, Any], Mapping[str, Any]]):
    """The synthetic world that `demoprep sample` records, with MineRL Treechop's spaces.

    A log pays 1. The episode terminates at 8 logs, and is truncated after 600 ticks.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": TICK_RATE}  # noqa: RUF012

    def __init__(self, render_mode: str | None = None) -> None:
        self.render_mode = render_mode
        actions: dict[str, spaces.Space[Any]] = {name: spaces.Discrete(2) for name in HELD_BUTTONS}
        actions[CAMERA] = spaces.Box(low=-180, high=180, shape=(2,))  # pitch and yaw, in degrees
        self.action_space = spaces.Dict(actions)
        self.observation_space = spaces.Dict({POV: frames_space((FRAME_SIDE, FRAME_SIDE, 3))})

    def reset(
        self, *, seed: int | None = None, options: Info | None = None
    ) -> tuple[Columns, Info]:
        super().reset(seed=seed)
        self._world = World(self.np_random)
        return {POV: render(self._world)}, {}

    def step(self, action: Mapping[str, Any]) -> tuple[Columns, float, bool, bool, Info]:
        reward = self._world.step(action)
        obs = {POV: render(self._world)}
        terminated = self._world.is_won
        truncated = self._world.is_timed_out
        return obs, reward, terminated, truncated, {}

    def render(self) -> Any:
        return render(self._world) if self.render_mode else None

    def scripted_action(self) -> dict[str, Any]:
        """Return what the player of `demoprep sample` would do now."""
        return scripted_action(self._world)
