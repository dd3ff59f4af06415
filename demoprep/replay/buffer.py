"""The one buffer behind `Replay` and `SequenceReplay`, which give it their unit.

The buffer checks the user's arguments and holds the lock. Its work is done by two members:

    BufferContents   the demonstrations and the agent's steps; it turns ids into a batch
    Drawer           the sampler, its generator and its counts; it chooses slots

A demonstration's slot is its id. The agent's slots are reused, so its units translate between them.
"""

from collections.abc import Mapping
from typing import Any, Generic, TypeVar

from numpy.typing import ArrayLike

from demoprep.base import checks
from demoprep.base.arrays import Array
from demoprep.data.trajectory import Trajectory
from demoprep.errors import UsageError
from demoprep.reader.batch import Batch, map_arrays
from demoprep.reader.iterator import check_state
from demoprep.reader.locking import Guarded
from demoprep.recipe import Recipe
from demoprep.replay.agent.agent import Agent
from demoprep.replay.agent.intake import GivenSteps, Observations, RawAction
from demoprep.replay.arguments import new_rng
from demoprep.replay.contents import BufferContents, order_of_index
from demoprep.replay.sampling.drawer import STATE_KEYS, DemoFraction, Drawer
from demoprep.replay.sampling.draws import AGENT, DEMOS, Slots
from demoprep.replay.sampling.samplers import Sampler, check_sampler
from demoprep.replay.units import Unit
from demoprep.shaping.macro_reward import MacroReward

B = TypeVar("B", bound=Batch)


class Buffer(Guarded, Generic[B]):
    """Draws units from demonstrations and an agent's steps. `Replay` explains the arguments.

    Every method without an underscore is a public method of `Replay` and `SequenceReplay`.
    """

    # The index has gaps, so Python's way of iterating through `__getitem__` would stop early.
    __iter__ = None

    def __init__(
        self,
        unit: Unit[B],
        *,
        sampler: Sampler | None,
        capacity: int,
        seed: int | None,
        demo_fraction: DemoFraction,
        n_step: int | None,
        recipe: Recipe | None,
        macro_reward: MacroReward | None,
        extras: Mapping[str, ArrayLike] | None,
    ) -> None:
        super().__init__()
        sampler = check_sampler(sampler)
        rng = new_rng(seed)
        recipe, view = unit.demos.recipe_and_view(recipe, n_step)
        capacity = checks.integer("capacity", capacity, 0)
        if not capacity and unit.demos.stored is None:
            raise UsageError("there is nothing to sample; give a dataset, a capacity or both")
        self._agent = Agent(
            recipe,
            make_cutter=lambda shaper: unit.cutter(shaper, view),
            has_macros=unit.has_macros and view.macros,
            capacity=capacity,
            macro_reward=macro_reward,
            extras=extras or {},
            demo_extras=unit.demos.extra_types,
        )
        if capacity and unit.has_macros and view.macros:
            unit.demos.check_macro_reward(macro_reward)
        self._contents = BufferContents(unit, self._agent, view)
        slots = Slots(
            demos=unit.demo_count,
            agent=self._agent.units.slot_count,
            demo_actions=unit.demo_actions,
        )
        self._drawer = Drawer(sampler, slots, rng=rng, demo_fraction=demo_fraction)

    def __len__(self) -> int:
        """Return how many rows or sequences can be drawn now."""
        with self._lock:
            return len(self._contents)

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
            controls: The original action. By default, what the id plays. Not for raw actions.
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
            obs=obs,
            action=action,
            reward=reward,
            next_obs=next_obs,
            terminated=terminated,
            truncated=truncated,
            controls=controls,
            extras=extras,
            priority=priority,
        )
        with self._lock:
            self._agent.extend(given, self._drawer)

    def end_episode(self) -> None:
        """End the running episode, if there is one, as truncated. Call it on an early reset."""
        with self._lock:
            self._agent.end_episode(self._drawer)

    def sample(self, batch_size: int, beta: float | None = None) -> B:
        """Draw a batch, with its demonstrations first. `index` is what `update_priorities` takes.

        `beta` replaces the sampler's for this batch. Without priorities, every weight stays 1.
        """
        count = checks.integer("batch_size", batch_size)
        if beta is not None:
            beta = checks.number("beta", beta, 0, 1)
        with self._lock:
            drawn = self._drawer.draw(count, beta)
            agent_ids = self._agent.units.ids_in(drawn.agent_slots)
            batch = self._contents.batch(drawn.demo_slots, agent_ids)
        if drawn.weights is not None:
            batch.weight[:] = drawn.weights
            _set_probability(batch, drawn.probability)
        return batch

    def update_priorities(self, index: ArrayLike, errors: ArrayLike) -> None:
        """Set priorities from errors. Of repeats the last wins; evicted rows are ignored.

        With a sampler that has no priorities, it only checks its arguments.
        """
        with self._lock:
            agent_units = self._agent.units
            selection = self._contents.select(index, skip_evicted=True)
            values = self._contents.unit.errors(errors, agent_units, selection)
            if len(selection.demo_ids):
                self._drawer.update(DEMOS, selection.demo_ids, values[selection.demo_items])
            if len(selection.agent_ids):
                agent_slots = agent_units.slots_of(selection.agent_ids)
                self._drawer.update(AGENT, agent_slots, values[selection.agent_items])

    def indices(self) -> Array:
        """Return the `index` of all that can be drawn: demonstrations, then the agent's, by age."""
        with self._lock:
            return self._contents.indices()

    def __getitem__(self, index: ArrayLike) -> B:
        """Return these rows or sequences in this order, with weight 1 and their probability now."""
        with self._lock:
            selection = self._contents.select(index, skip_evicted=False)
            if not selection.size and self._contents.unit.demos.stored is None:
                raise UsageError("there is nothing to read; give at least one index")
            batch = self._contents.batch(selection.demo_ids, selection.agent_ids)
            agent_slots = self._agent.units.slots_of(selection.agent_ids)
            _set_probability(batch, self._drawer.probability(selection.demo_ids, agent_slots))
            order = order_of_index(selection)
            return map_arrays(lambda values: values[order], batch)

    def times_drawn(self, index: ArrayLike) -> Array:
        """Return how often each of these rows or sequences was drawn."""
        with self._lock:
            selection = self._contents.select(index, skip_evicted=False)
            agent_slots = self._agent.units.slots_of(selection.agent_ids)
            counts = self._drawer.times_drawn(selection.demo_ids, agent_slots)
            return counts.take(order_of_index(selection))

    def metrics(self) -> dict[str, float]:
        """Return figures to log. It reads every count, so call it only now and then.

        `demo_share` is the demonstrations' share of all draws so far.
        """
        with self._lock:
            return self._drawer.metrics(agent_units=self._agent.units.count)

    def trajectories(self) -> list[Trajectory]:
        """Return the agent's episodes that have ended and are still whole, to convert again.

        Each step is one tick, with shaped frames and its action as the field `id`. Raw actions
        keep their own fields. `convert` takes the action names, stack, gamma and reward settings
        that are not given from this buffer.
        """
        with self._lock:
            return self._agent.trajectories()

    def state_dict(self) -> dict[str, Any]:
        """Return a copy of all but the demonstrations, as NumPy arrays and plain values.

        Save it with pickle. `torch.load` reads NumPy arrays only with `weights_only=False`.
        """
        with self._lock:
            return {
                "settings": self._settings(),
                "agent": self._agent.state_dict(),
                **self._drawer.state_dict(),
            }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on with the batches that a buffer with the same settings would have drawn next."""
        with self._lock:
            check_state(state, self._settings(), ("agent", *STATE_KEYS))
            self._agent.load_state_dict(state["agent"])
            self._drawer.load_state_dict(state)

    def _settings(self) -> dict[str, Any]:
        return self._contents.settings() | self._drawer.settings()

    def _uncopied(self) -> list[Any]:
        return [self._contents.unit, self._drawer.demo_fraction, *self._agent.constants()]


def check_accepts(replay: Buffer[Any], recipe: Recipe) -> None:
    """Raise unless the buffer can take the steps of an environment that has this recipe."""
    # This is no method, because a method would be public, and only the live wrapper needs it.
    replay._agent.check_recipe(recipe)  # noqa: SLF001


def _set_probability(batch: Batch, probability: Array | None) -> None:
    """A batch is frozen for its user, but this one is still the buffer's own."""
    vars(batch)["probability"] = probability
