"""Plays one live episode tick by tick, and ends it by the rules that end a recorded one."""

import logging
from collections import deque
from collections.abc import Callable, Mapping
from copy import deepcopy
from typing import Any

from demoprep.base.arrays import Columns, first_rows
from demoprep.data.minecraft import ESCAPE
from demoprep.interop.gymnasium._actions import PlannedStep
from demoprep.interop.gymnasium._game import Info, Tick, reset_game, step_game, time_limit
from demoprep.interop.gymnasium._observations import copy_fields, encoded
from demoprep.interop.gymnasium._recorder import Recorder
from demoprep.replay.replay import Replay
from demoprep.shaping.ends import is_terminal, live_cut, reached_goal
from demoprep.shaping.spec import DatasetSpec

log = logging.getLogger("demoprep")

Extras = Mapping[str, Any] | Callable[[], Mapping[str, Any]] | None
"""The user's values for every tick of an action, or a function that gives them for each tick."""


class LiveEpisode:
    """One episode of the game. Making it resets the game.

    Attributes:
        recent: The encoded observations of the last `frame_stack` steps, with single frames.
        info: The game's newest info.
        terminated, truncated: How the episode has ended. At most one of them is true.
    """

    def __init__(
        self,
        game: Any,
        *,
        spec: DatasetSpec,
        frame_stack: int,
        replay: Replay | None,
        recorder: Recorder | None,
        seed: int | None,
        options: Info | None,
    ) -> None:
        self._game = game
        self._spec = spec
        self._replay = replay
        self._recorder = recorder
        self._ticks = 0
        self._raw_return = 0.0
        self.terminated = False
        self.truncated = False

        obs, self.info = reset_game(game, seed, options)
        first_fields = copy_fields(spec, obs)
        self.recent = deque([encoded(spec, first_fields)], maxlen=frame_stack)
        if recorder is not None:
            recorder.begin(first_fields)

    @property
    def is_over(self) -> bool:
        return self.terminated or self.truncated

    def play(self, steps: list[PlannedStep], extras: Extras) -> list[float]:
        """Play the steps until they or the episode end, and return their raw rewards."""
        raw_rewards = []
        for planned in steps:
            raw_reward = self._play_step(planned, extras)
            if raw_reward is not None:
                raw_rewards.append(raw_reward)
            elif self._replay is not None:
                self._replay.end_episode()  # There is no step that could carry the end.
            if self.is_over:
                break
        return raw_rewards

    def _play_step(self, planned: PlannedStep, extras: Extras) -> float | None:
        """Return the raw reward of a step's ticks, or None if the game crashed on the first."""
        tick_extras = []
        raw_reward = 0.0
        for number, game_action in enumerate(planned.game_actions):
            own_extras = self._extras_now(extras)
            tick = step_game(self._game, game_action)
            if tick.is_crash:
                self._end_at_crash(tick)
                break
            # Any tick may prove to be the last real one, so each one's observation is copied.
            fields = copy_fields(self._spec, tick.obs)
            action = {name: column[number] for name, column in planned.tick_actions.items()}
            if self._recorder is not None:
                self._recorder.add_tick(action, tick.reward, fields, own_extras)
            tick_extras.append(own_extras)
            raw_reward += tick.reward
            self._count_tick(tick, pressed_escape=bool(action.get(ESCAPE)))
            if self.is_over:
                break
        if not tick_extras:
            return None

        obs = self.recent[-1]
        self.recent.append(encoded(self._spec, fields))
        if self._recorder is not None or self._replay is not None:
            self._hand_on(planned, obs, raw_reward, tick_extras)
        return raw_reward

    def _hand_on(
        self, planned: PlannedStep, obs: Columns, raw_reward: float, tick_extras: list[Any]
    ) -> None:
        """Join the ticks that were really played as the converter would, and add that step."""
        joined, labels = self._spec.label(first_rows(planned.tick_actions, len(tick_extras)))
        if self._recorder is not None:
            self._recorder.warn_if_relabelled(planned.primitive, label=int(labels.actions[0]))
        if self._replay is not None:
            controls = {name: column[0] for name, column in joined.items()}
            is_raw = self._spec.has_raw_actions
            self._replay.add(
                obs=obs,
                action=controls if is_raw else planned.primitive,
                reward=raw_reward,
                next_obs=self.recent[-1],
                terminated=self.terminated,
                truncated=self.truncated,
                controls=None if is_raw else controls,
                extras=tick_extras[0],
            )

    def _extras_now(self, extras: Extras) -> Any:
        """Return the extras of the tick that is about to be played."""
        # The function may refill one array for every tick.
        values = deepcopy(extras()) if callable(extras) else extras
        if self._recorder is None:
            return values
        return self._recorder.checked_extras(values)

    def _end_at_crash(self, tick: Tick) -> None:
        self.truncated = True
        # The rest of the info stays that of the last real observation.
        self.info = self.info | tick.info
        log.warning(
            "warning: the game crashed on tick %d (%s), so the episode is truncated at the last "
            "real observation; call reset() to go on",
            self._ticks + 1,
            tick.info["error"],
        )

    def _count_tick(self, tick: Tick, *, pressed_escape: bool) -> None:
        """Take a real tick, and set `terminated` and `truncated` by it and the recipe's rules."""
        self.info = tick.info
        self._ticks += 1
        self._raw_return += tick.reward

        rules = self._spec.recipe.episodes
        ended = tick.ended
        timed_out = tick.timed_out
        if not (ended or timed_out):
            # The game would go on, but the recipe may cut the episode here.
            ended, timed_out = live_cut(self._ticks, self._raw_return, rules)
        elif ended and tick.is_old_api and self._is_at_time_limit():
            # BASALT ends its own time-outs, and gym then reports them as the task's end. The task
            # has really ended only if this tick pressed ESC, or if the return meets the goal.
            ended = pressed_escape or reached_goal(self._raw_return, rules)
            timed_out = not ended

        self.terminated = is_terminal(ended, self._raw_return, rules)
        self.truncated = (ended or timed_out) and not self.terminated

    def _is_at_time_limit(self) -> bool:
        limit = time_limit(self._game)
        return limit is not None and self._ticks >= limit
