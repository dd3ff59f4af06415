"""The wrapper that shows an agent the game as the learner saw the demonstrations."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from demoprep.base.arrays import Columns
from demoprep.data.trajectory import Trajectory
from demoprep.errors import UsageError
from demoprep.interop._spaces import observation_space
from demoprep.interop.gymnasium._actions import GameActions, IdActions
from demoprep.interop.gymnasium._episode import Extras, LiveEpisode
from demoprep.interop.gymnasium._game import Info
from demoprep.interop.gymnasium._observations import observation_mismatches, stacked
from demoprep.interop.gymnasium._recorder import Recorder
from demoprep.reader.dataset import Dataset, reader_of
from demoprep.reader.options import Options
from demoprep.recipe import Recipe
from demoprep.recipe.recipe import given_settings
from demoprep.recipe.sections import check_cameras_match
from demoprep.replay.replay import Replay, check_accepts
from demoprep.shaping.macro_reward import MacroReward
from demoprep.shaping.rewards import discounts
from demoprep.shaping.shaper import Shaper
from demoprep.store.manifest import Manifest


class RecipeEnv(gymnasium.Env[Mapping[str, Any], Any]):
    """An environment as the learner saw the demonstrations: same ids, stacks and rewards.

    `step` takes a primitive's or a macro's id and returns one row of the reader's `obs`, and the
    shaped reward. Its `info` adds `duration` (the steps played), `discount` and `raw_reward`. The
    `info` of `reset` has the same keys. With raw actions, the action space is that of `env`.

    A crash truncates the episode at the last real observation. The tick that died counts for
    nothing, so `duration` is 0 if it was the action's first. As in MineRL, `info` then has `error`.

    The other keys of the game's `info` pass through. If some come and go, Minari's
    `DataCollector(record_infos=True)` needs a `step_data_callback` that evens them out.

    Args:
        env: With Gymnasium's `step` of five values or MineRL's of four.
        source: A dataset (whose read-time stack, gamma and `macros` hold), a fitted recipe, or the
            path of either.
        replay: A `Replay` or `SequenceReplay` that gets every step played.
        macro_reward: The recipe's custom function, if it has one.
        record: A function that gets each episode as a `Trajectory` of the game's own ticks, once
            it has ended. `reset` and `close` end a running episode, as truncated.
    """

    def __init__(
        self,
        env: Any,
        source: Dataset | Recipe | str | os.PathLike[str],
        *,
        replay: Replay | None = None,
        macro_reward: MacroReward | None = None,
        record: Callable[[Trajectory], object] | None = None,
    ) -> None:
        _check_is_environment(env)
        self.env = env
        recipe, self._options, manifest = _read_source(source)
        self._shaper = Shaper(recipe, macro_reward)
        # The recipe's own fit has lost the cameras that it leaves out.
        if cameras := given_settings(recipe)["fitted"].schema.cameras:
            check_cameras_match(recipe.images.cameras or (), cameras)
        if replay is not None:
            check_accepts(replay, recipe)
        self._replay = replay
        # Without their rate, recordings that are appended would cost the dataset its own.
        fps = manifest.episodes[0].fps if manifest else None
        self._recorder = None if record is None else Recorder(self._shaper, record, fps)

        game_space = getattr(env, "action_space", None)
        self._actions: IdActions | GameActions
        if self._shaper.has_raw_actions:
            self._actions = GameActions(self._shaper, game_space)
        else:
            self._actions = IdActions(self._shaper, game_space, with_macros=self._options.macros)
        mismatches = self._actions.mismatches()
        mismatches += observation_mismatches(self._shaper, getattr(env, "observation_space", None))
        if mismatches:
            raise UsageError(
                f"the recipe does not fit this environment: {'; '.join(mismatches)}. Use the "
                "environment that the demonstrations come from, or change the recipe"
            )

        self.action_names = self._actions.names
        self.action_space = self._actions.space
        self.observation_space = observation_space(
            self._shaper, frame_stack=self._options.frame_stack
        )
        self.render_mode = getattr(env, "render_mode", None)
        self.metadata = {"render_modes": []} | dict(getattr(env, "metadata", {}))

        # This is None whenever the next call must be `reset`.
        self._running_episode: LiveEpisode | None = None

    def reset(
        self, *, seed: int | None = None, options: Info | None = None
    ) -> tuple[Columns, Info]:
        super().reset(seed=seed)
        if self._replay is not None:
            self._replay.end_episode()
        self._running_episode = None  # and it stays so if the game fails to reset
        self._end_recording(terminated=False)
        episode = LiveEpisode(
            self.env,
            spec=self._shaper,
            frame_stack=self._options.frame_stack,
            replay=self._replay,
            recorder=self._recorder,
            seed=seed,
            options=options,
        )
        self._running_episode = episode
        obs = stacked(self._shaper, self._options, episode.recent)
        return obs, self._info(episode, raw_rewards=[])

    def step(self, action: Any, extras: Extras = None) -> tuple[Columns, float, bool, bool, Info]:
        """Play a primitive or a macro.

        `extras` are named values, such as an expert's label. They go to the replay buffer with each
        step of the action, and to the recording with each tick. A function that returns them is
        called before each tick, and a step then has those of its first tick.
        """
        episode = self._running_episode
        if episode is None:
            raise UsageError("the episode is over, has failed or has not begun; call reset() first")
        planned_steps = self._actions.steps_of(action)
        if self._recorder is not None and not callable(extras):
            # A mistake is refused here, while the episode can still go on.
            extras = self._recorder.checked_extras(extras)

        # If playing fails halfway, the game is in a state that is not known here.
        self._running_episode = None
        raw_rewards = episode.play(planned_steps, extras)
        if episode.is_over:
            self._end_recording(terminated=episode.terminated)
        else:
            self._running_episode = episode

        reward = self._shaped_reward(raw_rewards, is_macro=len(planned_steps) > 1)
        obs = stacked(self._shaper, self._options, episode.recent)
        info = self._info(episode, raw_rewards)
        return obs, reward, episode.terminated, episode.truncated, info

    def render(self) -> Any:
        return self.env.render()

    def close(self) -> None:
        if self._recorder is not None:
            self._running_episode = None  # further steps would be in no recording
        try:
            self._end_recording(terminated=False)
        finally:
            if hasattr(self.env, "close"):
                self.env.close()

    def _end_recording(self, *, terminated: bool) -> None:
        if self._recorder is not None:
            self._recorder.finish(terminated=terminated)

    def _shaped_reward(self, raw_rewards: list[float], *, is_macro: bool) -> float:
        """Return the reward that a dataset would store for a row whose steps had these."""
        if not raw_rewards:
            return 0.0
        step_rewards = self._shaper.step_rewards(np.array(raw_rewards))
        # The converter's code works on many rows. Here one row covers all the steps.
        starts = np.array([0])
        durations = np.array([len(raw_rewards)])
        row_rewards = self._shaper.row_rewards(
            step_rewards, starts, durations, np.array([is_macro])
        )
        return _as_stored(row_rewards[0])

    def _info(self, episode: LiveEpisode, raw_rewards: list[float]) -> Info:
        """Add the wrapper's keys to the game's info. Minari needs the same keys from every call."""
        duration = len(raw_rewards)
        row_discounts = discounts(
            self._options.gamma, np.array([duration]), np.array([episode.terminated])
        )
        return {
            **episode.info,
            "duration": duration,
            "discount": float(row_discounts[0]),
            "raw_reward": _as_stored(sum(raw_rewards)),
        }


def _as_stored(reward: float) -> float:
    """Round a reward to float32, so that it equals the one that the reader gives."""
    return float(np.float32(reward))


def _check_is_environment(env: Any) -> None:
    has_methods = hasattr(env, "reset") and hasattr(env, "step")
    # An environment's class has the methods too.
    if isinstance(env, type) or not has_methods:
        raise UsageError(
            f"env must be an environment, such as gym.make(...) returns, not {env!r:.60}"
        )


def _read_source(
    source: Dataset | Recipe | str | os.PathLike[str],
) -> tuple[Recipe, Options, Manifest | None]:
    """Find the fitted recipe, the read-time settings, and the manifest if there is a dataset."""
    if isinstance(source, Dataset):
        reader = reader_of(source)
        return source.recipe, reader.options, reader.manifest

    manifest = None
    if isinstance(source, Recipe):
        recipe = source
    elif not isinstance(source, str | os.PathLike):
        raise UsageError(f"source must be a dataset, a fitted recipe or a path, not {source!r:.60}")
    elif os.path.isdir(source):
        manifest = Manifest.read(Path(source))
        recipe = manifest.recipe
    else:
        recipe = Recipe.load(source)
    return recipe, Options(recipe.frame_stack, recipe.padding, recipe.gamma), manifest
