"""The buffer that samples demonstrations on disk, an agent's steps in memory, or both.

The buffer checks the user's arguments and holds the lock. `Units` chooses what a batch holds, and
the reader's code builds it from two stores: the dataset's, and the `Agent`'s.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from demoprep.base import checks
from demoprep.base.arrays import Array
from demoprep.data.trajectory import Trajectory
from demoprep.errors import UsageError
from demoprep.pipeline.output.stored_rewards import check_stored_rewards
from demoprep.reader.batch import Batch, map_arrays
from demoprep.reader.dataset import Dataset, reader_of
from demoprep.reader.iterator import check_state
from demoprep.reader.locking import Guarded
from demoprep.reader.options import Options
from demoprep.reader.reader import Reader
from demoprep.reader.store import Rows
from demoprep.reader.stored import StoredEpisodes
from demoprep.reader.transitions import BatchBuilder, Part
from demoprep.recipe import Recipe
from demoprep.replay import old_states
from demoprep.replay.agent.agent import Agent
from demoprep.replay.agent.cutters import Cutter, RowCutter
from demoprep.replay.agent.intake import GivenSteps, Intake, Observations, RawAction
from demoprep.replay.arguments import new_rng
from demoprep.replay.demo_drafts import DemoDrafts
from demoprep.replay.sampling.draws import ByPart, Sampler, sampler_settings
from demoprep.replay.sampling.uniform import sampler_or_uniform
from demoprep.replay.units import DemoFraction, Units
from demoprep.shaping.macro_reward import MacroReward
from demoprep.shaping.shaper import Shaper

_ROWS_PER_READ = 16_384
"""The demonstrations' actions are read in pieces, so that memory never holds all of their rows."""


class Replay(Guarded):
    """Draws the reader's batches from demonstrations, an agent's own steps, or both.

    Args:
        dataset: The demonstrations. Their frames stay on disk, and they are never evicted. The
            options that it was opened with (stack, gamma, macros, n-step) hold for the agent's
            rows too.
        sampler: `Uniform()` (the default), `ActionBalanced()` or `Prioritized()`.
        capacity: Room for this many of the agent's newest steps.
        seed: Of this buffer's own generator. None takes one from the system.
        demo_fraction: The share of demonstrations in each batch, or a function that gives it from
            the number of batches drawn so far. It applies once both parts have rows. By default
            the sampler treats both parts as one.
        n_step: In place of the dataset's.
        recipe: Where there is no dataset, the source of stacks, macros and reward shaping. Unless
            it is fitted, the first step fixes the fields, and only "pov" is a camera. If it does
            not say how many ids it has, any id up to 65,535 will do.
        macro_reward: The recipe's custom function, if it has one and `capacity` is not 0.
        extras: An example of each extra value, so that batches have these columns before the
            agent's first step too. The dataset's own extras are always there, and an agent's extra
            of the same name takes their dtype.
    """

    # The index has gaps, so Python's way of iterating through `__getitem__` would stop early.
    __iter__ = None

    _unit_can_be_macro = True

    def __init__(
        self,
        dataset: Dataset | None = None,
        *,
        sampler: Sampler | None = None,
        capacity: int = 0,
        seed: int | None = 0,
        demo_fraction: DemoFraction = None,
        n_step: int | None = None,
        recipe: Recipe | None = None,
        macro_reward: MacroReward | None = None,
        extras: Mapping[str, ArrayLike] | None = None,
    ) -> None:
        super().__init__()
        # The buffer goes on if the user closes the dataset.
        self._reader = reader = None if dataset is None else reader_of(dataset).detached()
        sampler = sampler_or_uniform(sampler)
        self._rng = new_rng(seed)
        recipe, options = _recipe_and_options(reader, recipe, n_step)
        capacity = checks.integer("capacity", capacity, 0)
        if not capacity and dataset is None:
            raise UsageError("there is nothing to sample; give a dataset, a capacity or both")
        if capacity and options.fields is not None:
            raise UsageError(
                "an agent's rows have every field, so the dataset's must too; open it without "
                "fields=, or leave out capacity"
            )
        self._builder = BatchBuilder(options)
        self._demos = DemoDrafts(reader, options) if reader else None

        intake = Intake(
            recipe,
            macro_reward,
            pays_macros=capacity > 0 and self._unit_can_be_macro and options.macros,
            extras=extras or {},
            demo_extras=reader.manifest.extras if reader else {},
        )
        if reader:
            check_stored_rewards(intake.macro_reward, reader.folder, reader.manifest)

        cutter = self._cutter(intake.shaper, options)
        self._units = Units(
            sampler,
            capacity,
            ids_per_step=cutter.ids_per_step,
            demos=self._count_units(reader.stored) if reader else 0,
            demo_actions=partial(_row_actions, reader),
            demo_fraction=demo_fraction,
        )
        self._agent = Agent(intake, cutter, self._units)
        # A saved state must agree with these.
        self._settings = {
            "dataset": reader.identity if reader else None,
            "recipe": recipe.fingerprint,
            "capacity": capacity,
            **options.form(),
            **sampler_settings(sampler),
            "demo_fraction": "a schedule" if callable(demo_fraction) else demo_fraction,
        }

    def __len__(self) -> int:
        """Return how many rows or sequences can be drawn now."""
        with self._lock:
            return len(self._units)

    def add(
        self,
        obs: Observations,
        action: int | RawAction,
        reward: float,
        next_obs: Observations,
        terminated: bool = False,
        truncated: bool = False,
        *,
        controls: Mapping[str, Any] | None = None,
        extras: Mapping[str, Any] | None = None,
        priority: float | None = None,
    ) -> None:
        """Add one primitive step of the agent. A macro that it played is added as its steps.

        Args:
            obs, next_obs: The fields, with one frame (not a stack) as "pov". A bare array is
                "pov" if it is an image, and otherwise "state". Within an episode, `obs` must be the
                last step's `next_obs`.
            action: A primitive's id. With raw actions it is the action itself, as the environment
                takes it.
            reward: The step's raw reward. The recipe shapes it.
            controls: The original action. By default, what the id plays. Not for raw actions. With
                the preset "vpt", `action` is the button class, and the camera is given here as
                "camera_class". Its default is 60, a still camera.
            extras: Any other named values; they come back in `Batch.extras`.
            priority: An error, as for `update_priorities`, for the rows that start at this step.
                By default they get the largest priority so far.
        """
        self.extend(
            obs=checks.with_step_axis("obs", obs),
            next_obs=checks.with_step_axis("next_obs", next_obs),
            action=checks.with_step_axis("action", action),
            reward=checks.with_step_axis("reward", reward),
            terminated=checks.with_step_axis("terminated", terminated),
            truncated=checks.with_step_axis("truncated", truncated),
            priority=checks.with_step_axis("priority", priority),
            controls=checks.with_step_axis("controls", controls),
            extras=checks.with_step_axis("extras", extras),
        )

    def extend(
        self,
        obs: Observations,
        action: ArrayLike | RawAction,
        reward: ArrayLike,
        next_obs: Observations,
        terminated: ArrayLike | None = None,
        truncated: ArrayLike | None = None,
        *,
        controls: Mapping[str, Any] | None = None,
        extras: Mapping[str, Any] | None = None,
        priority: ArrayLike | None = None,
    ) -> None:
        """`add` for consecutive steps: everything has a leading axis. Episodes may end inside."""
        given = GivenSteps(
            obs, action, reward, next_obs, terminated, truncated, controls, extras, priority
        )
        _check_has_capacity(self._units)
        with self._lock:
            self._agent.extend(given)

    def end_episode(self) -> None:
        """End the running episode, if there is one, as truncated. Call it on an early reset."""
        with self._lock:
            self._agent.end_episode()

    def sample(self, batch_size: int, beta: float | None = None) -> Batch:
        """Draw a batch, with its demonstrations first. `index` is what `update_priorities` takes.

        `beta` replaces the sampler's for this batch. Without priorities, every weight stays 1.
        """
        count = checks.integer("batch_size", batch_size)
        if beta is not None:
            beta = checks.number("beta", beta, 0, 1)
        with self._lock:
            if not self._units.can_draw():
                raise UsageError(
                    "the buffer is empty, or has no row that this sampler may draw; add steps "
                    "first (a row waits for its macro and its n-step target)"
                )
            ids, weights = self._units.draw(count, self._rng, beta)
            batch = self._batch(ids)
        if weights is not None:
            # A batch is frozen for its user, but this one is still the buffer's own.
            batch.weight[:], vars(batch)["probability"] = weights
        return batch

    def update_priorities(self, index: ArrayLike, errors: ArrayLike) -> None:
        """Set priorities from errors. Of repeats the last wins; evicted rows are ignored.

        With a sampler that has no priorities, it only checks its arguments.
        """
        with self._lock:
            checked = self._units.check(index)
            self._units.update(checked, self._errors(checked, errors))

    def indices(self) -> Array:
        """Return the `index` of all that can be drawn: demonstrations, then the agent's, by age."""
        with self._lock:
            return self._units.indices()

    def __getitem__(self, index: ArrayLike) -> Batch:
        """Return these rows or sequences in this order, with weight 1 and their probability now."""
        with self._lock:
            ids, order = self._units.find(index)
            if not len(order) and self._reader is None:
                raise UsageError("there is nothing to read; give at least one index")
            batch = self._batch(ids)
            weights = self._units.weights(ids)
        if weights is not None:
            _, vars(batch)["probability"] = weights
        return map_arrays(lambda values: values[order], batch)

    def times_drawn(self, index: ArrayLike) -> Array:
        """Return how often each of these rows or sequences was drawn."""
        with self._lock:
            ids, order = self._units.find(index)
            return self._units.times_drawn(ids).take(order)

    def metrics(self) -> dict[str, float]:
        """Return figures to log. It reads every count, so call it only now and then.

        `demo_share` is the demonstrations' share of all draws so far.
        """
        with self._lock:
            return self._units.metrics()

    def trajectories(self) -> list[Trajectory]:
        """Return the agent's episodes that have ended and are still whole, to convert again.

        Each step is one tick, with shaped frames and its action as the field `id`. Raw actions
        keep their own fields. `convert` takes the action names, stack, gamma and reward settings
        that are not given from this buffer.
        """
        fps = _stated_fps(self._reader)
        with self._lock:
            return self._agent.trajectories(fps)

    def state_dict(self) -> dict[str, Any]:
        """Return a copy of all but the demonstrations, as NumPy arrays and plain values.

        Save it with pickle. `torch.load` reads NumPy arrays only with `weights_only=False`.
        """
        with self._lock:
            return {
                "settings": dict(self._settings),
                "rng": self._rng.bit_generator.state,
                "units": self._units.state_dict(),
                "agent": self._agent.state_dict(),
            }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on with the batches that a buffer with the same settings would have drawn next."""
        state = old_states.replay(state)
        check_state(state, self._settings, ("rng", "units", "agent"))
        with self._lock:
            self._agent.load_state_dict(state["agent"])
            self._units.load_state_dict(state["units"])
            self._rng.bit_generator.state = state["rng"]

    # These four define the unit, and `SequenceReplay` has its own.

    def _cutter(self, shaper: Shaper, options: Options) -> Cutter:
        """Make the rule that finds the units in an agent's steps."""
        return RowCutter(shaper, options)

    def _count_units(self, demos: StoredEpisodes) -> int:
        return demos.count

    def _batch(self, ids: ByPart) -> Batch:
        """Build the batch of these units, with the demonstrations first."""
        demo_ids, agent_ids = ids
        parts: list[Part] = []
        # An empty batch takes its fields from the demonstrations.
        if self._demos and (len(demo_ids) or not len(agent_ids)):
            parts.append(self._demos.part(demo_ids))
        if len(agent_ids):
            parts.append(self._part(self._agent.rows(agent_ids)))
        return self._finish(parts)

    def _errors(self, index: Array, errors: ArrayLike) -> Array:
        """Check a learner's errors, and return one float64 for each item of the index."""
        return checks.finite_numbers("errors", errors, len(index))

    def _part(self, rows: Rows) -> Part:
        """Draft some rows. The agent's episodes are numbered after the demonstrations'."""
        if self._reader and not rows.store.is_demo:
            rows.episode = rows.episode + len(self._reader.chosen)
        return rows.store, self._builder.draft_rows(rows)

    def _finish(self, parts: list[Part]) -> Batch:
        """Build a flat batch. It has the extras of both parts, even if its rows are from one."""
        extras: dict[str, Any] = {name: column[0] for name, column in self._agent.extras().items()}
        if self._reader:
            extras.update(self._reader.fields.groups["extras"])
        return self._builder.finish(parts, extras)

    def _uncopied(self) -> list[Any]:
        return [self._reader, self._units.demo_fraction, *self._agent.constants()]


def check_accepts(replay: object, recipe: Recipe) -> None:
    """Raise unless this is a buffer that can take the steps of an environment with this recipe."""
    # This is no method, because a method would be public, and only the live wrapper needs it.
    if not isinstance(replay, Replay):
        raise UsageError(f"replay must be a Replay or a SequenceReplay, not {replay!r:.60}")
    _check_has_capacity(replay._units)  # noqa: SLF001
    if recipe.fingerprint != replay._settings["recipe"]:  # noqa: SLF001
        raise UsageError(
            "the replay buffer has another recipe than the environment; give both the same "
            "dataset, or make the buffer with recipe= that recipe"
        )


def _check_has_capacity(units: Units) -> None:
    if not units.capacity:
        raise UsageError("this buffer has no room for the agent's steps; give it a capacity")


def _stated_fps(reader: Reader | None) -> float | None:
    """Return the demonstrations' steps in a second. No trajectory states a game's own rate."""
    return reader.manifest.fps if reader and any(one.fps for one in reader.records) else None


def _row_actions(reader: Reader | None) -> Array:
    """Return the action id of each of the demonstrations' rows."""
    if reader is None:
        return np.zeros(0, np.int32)
    actions = np.zeros(reader.stored.count, np.int32)
    for start in range(0, len(actions), _ROWS_PER_READ):
        ids = np.arange(start, min(start + _ROWS_PER_READ, len(actions)))
        actions[ids] = reader.stored.rows(ids).action
    return actions


def _recipe_and_options(
    reader: Reader | None, recipe: Recipe | None, n_step: int | None
) -> tuple[Recipe, Options]:
    """Return the settings that hold for both parts of a buffer, given the user's arguments."""
    if reader:
        if recipe is not None:
            raise UsageError("a dataset brings its own recipe; give only one of them")
        options = reader.options if n_step is None else replace(reader.options, n_step=n_step)
        return reader.manifest.recipe, options
    if recipe is None:
        recipe = Recipe()
    if not isinstance(recipe, Recipe):
        raise UsageError(f"recipe must be a Recipe, not {recipe!r:.60}; see Recipe.load")
    return recipe, Options(recipe.frame_stack, recipe.padding, recipe.gamma, n_step)
