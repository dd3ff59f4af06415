"""The buffer for recurrent learners: a `Replay` whose unit is a sequence."""

from collections.abc import Mapping
from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from demoprep.base import checks
from demoprep.base.arrays import Array
from demoprep.errors import UsageError
from demoprep.reader.batch import Batch
from demoprep.reader.dataset import Dataset
from demoprep.reader.options import Options
from demoprep.reader.sequences import (
    Chosen,
    SequenceBatch,
    SequenceCut,
    learning_steps,
    sequence_batch,
)
from demoprep.reader.starts import Starts
from demoprep.reader.store import Rows
from demoprep.reader.stored import StoredEpisodes
from demoprep.recipe import Recipe
from demoprep.replay.agent.cutters import Cutter, SequenceCutter
from demoprep.replay.agent.experience import FIRST_STEP
from demoprep.replay.arguments import sequence_errors
from demoprep.replay.replay import Replay
from demoprep.replay.sampling.draws import ByPart, Sampler
from demoprep.replay.sampling.uniform import ActionBalanced
from demoprep.replay.units import DemoFraction
from demoprep.shaping.macro_reward import MacroReward
from demoprep.shaping.shaper import Shaper


class SequenceReplay(Replay):
    """`Replay` for recurrent learners: its unit is a window of primitive steps in one episode.

    `update_priorities` takes an error for each step. The arguments that are not listed here mean
    what they mean for `Replay`, but the sampler cannot be `ActionBalanced`.

    Args:
        length: Steps to learn from. Each step is among these in exactly one sequence.
        burn_in: Steps before them, to warm up a recurrent state.
        state: An example of each part of a recurrent state, such as {"h": np.zeros(256, "f4")}. The
            agent adds them as `extras`. `SequenceBatch.state` has them as they were at each
            sequence's first valid step, and zeros for demonstrations.
        zero_state: Give zeros there instead.
    """

    _unit_can_be_macro = False

    def __init__(
        self,
        dataset: Dataset | None = None,
        *,
        length: int,
        burn_in: int = 0,
        state: Mapping[str, ArrayLike] | None = None,
        zero_state: bool = False,
        sampler: Sampler | None = None,
        capacity: int = 0,
        seed: int | None = 0,
        demo_fraction: DemoFraction = None,
        n_step: int | None = None,
        recipe: Recipe | None = None,
        macro_reward: MacroReward | None = None,
        extras: Mapping[str, ArrayLike] | None = None,
    ) -> None:
        if isinstance(sampler, ActionBalanced):
            raise UsageError("a sequence has no one action to balance; use Uniform or Prioritized")
        self._cut = SequenceCut(length, burn_in)
        state_examples = checks.table("state", {} if state is None else state)
        self._state_names = list(state_examples)
        self._zero_state = checks.flag("zero_state", zero_state)
        super().__init__(
            dataset,
            sampler=sampler,
            capacity=capacity,
            seed=seed,
            demo_fraction=demo_fraction,
            n_step=n_step,
            recipe=recipe,
            macro_reward=macro_reward,
            extras={**(extras or {}), **state_examples},
        )
        self._settings |= {"length": self._cut.length, "burn_in": self._cut.burn_in}

    def sample(self, batch_size: int, beta: float | None = None) -> SequenceBatch:
        return cast(SequenceBatch, super().sample(batch_size, beta))

    def __getitem__(self, index: ArrayLike) -> SequenceBatch:
        return cast(SequenceBatch, super().__getitem__(index))

    def _cutter(self, shaper: Shaper, options: Options) -> Cutter:
        return SequenceCutter(self._cut, options)

    def _count_units(self, demos: StoredEpisodes) -> int:
        self._demo_starts = Starts(self._cut.count(demos.steps_in_rows), stride=self._cut.length)
        return self._demo_starts.count

    def _batch(self, ids: ByPart) -> SequenceBatch:
        batch = sequence_batch(self._build, self._cut, self._chosen(ids), self._state_names)
        if self._zero_state:
            for values in batch.state.values():
                values[...] = 0
        return batch

    def _build(self, parts: list[Rows]) -> Batch:
        return self._finish([self._part(rows) for rows in parts])

    def _errors(self, index: Array, errors: ArrayLike) -> Array:
        """Return the mean size of the errors of each sequence's learning steps."""
        ids = index - self._units.demos
        is_demo = ids < 0
        is_agent = self._units.holds(ids)
        learn = np.zeros((len(index), self._cut.burn_in + self._cut.length), bool)
        for chosen in self._chosen((index[is_demo], ids[is_agent])):
            learn[is_demo if chosen.store.is_demo else is_agent] = learning_steps(self._cut, chosen)
        return sequence_errors(errors, learn, self._cut.length)

    def _chosen(self, ids: ByPart) -> list[Chosen]:
        """Find each sequence's episode and first learning step, whose number is an agent's id."""
        demo_ids, agent_ids = ids
        parts = []
        # An empty batch takes its fields from the demonstrations.
        if self._reader and (len(demo_ids) or not len(agent_ids)):
            parts.append(Chosen(self._reader.stored, demo_ids, *self._demo_starts.find(demo_ids)))
        if len(agent_ids):
            store = self._agent.store
            episode = store.episode_of(agent_ids)
            start = agent_ids - store.locate(episode)[FIRST_STEP]
            parts.append(Chosen(store, self._units.demos + agent_ids, episode, start))
        return parts
