"""The public buffers that sample demonstrations on disk, an agent's steps in memory, or both.

Each is a `Buffer`, which has all of their methods, and only chooses its unit.
"""

from collections.abc import Mapping

from numpy.typing import ArrayLike

from demoprep.base import checks
from demoprep.errors import UsageError
from demoprep.reader.batch import Batch
from demoprep.reader.dataset import Dataset
from demoprep.reader.sequences import SequenceBatch
from demoprep.reader.windows import Windows
from demoprep.recipe import Recipe
from demoprep.replay.buffer import Buffer
from demoprep.replay.demonstrations import Demonstrations
from demoprep.replay.sampling.drawer import DemoFraction
from demoprep.replay.sampling.samplers import Sampler, needs_actions
from demoprep.replay.units import RowUnit, WindowUnit
from demoprep.shaping.macro_reward import MacroReward


class Replay(Buffer[Batch]):
    """Draws the reader's batches from demonstrations, an agent's own steps, or both.

    Args:
        dataset: The demonstrations. They stay on disk and are never evicted. The options that it
            was opened with (stack, gamma, macros, n-step) hold for the agent's rows too.
        sampler: `Uniform()` (the default), `ActionBalanced()` or `Prioritized()`.
        capacity: Room for this many of the agent's newest steps.
        seed: Of this buffer's own generator. None takes one from the system.
        demo_fraction: The share of demonstrations in each batch, or a function that gives it from
            the number of batches drawn so far. It applies once both parts have rows. By default
            the sampler treats both parts as one.
        n_step: In place of the dataset's.
        recipe: Where there is no dataset, the source of stacks, macros and reward shaping.
        macro_reward: The recipe's custom function, if it has one and `capacity` is not 0.
        extras: An example of each extra value, so that batches have these columns before the
            agent's first step too. The dataset's own extras are always there.
    """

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
        super().__init__(
            RowUnit(Demonstrations(dataset)),
            sampler=sampler,
            capacity=capacity,
            seed=seed,
            demo_fraction=demo_fraction,
            n_step=n_step,
            recipe=recipe,
            macro_reward=macro_reward,
            extras=extras,
        )


class SequenceReplay(Buffer[SequenceBatch]):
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
        if needs_actions(sampler):
            raise UsageError("a sequence has no one action to balance; use Uniform or Prioritized")
        windows = Windows(length, burn_in)
        state_examples = checks.table("state", {} if state is None else state)
        unit = WindowUnit(
            Demonstrations(dataset),
            windows,
            state_names=list(state_examples),
            zero_state=checks.flag("zero_state", zero_state),
        )
        super().__init__(
            unit,
            sampler=sampler,
            capacity=capacity,
            seed=seed,
            demo_fraction=demo_fraction,
            n_step=n_step,
            recipe=recipe,
            macro_reward=macro_reward,
            extras={**(extras or {}), **state_examples},
        )
