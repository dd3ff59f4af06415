"""The list of samplers. Buffers learn all that they know about a sampler from here.

To add one, write a module with a frozen dataclass of its settings, each with a default, and a
subclass of `draws.Draws`. Then add it to `Sampler` and `start_draws` below, and export it
from `demoprep.replay`.
"""

from collections.abc import Callable
from typing import Any, assert_never, get_args

from demoprep.base.arrays import Array
from demoprep.errors import UsageError
from demoprep.replay.sampling.draws import Draws
from demoprep.replay.sampling.prioritized import Prioritized, PriorityDraws
from demoprep.replay.sampling.uniform import ActionBalanced, GroupDraws, Uniform

Sampler = Uniform | ActionBalanced | Prioritized


def start_draws(
    sampler: Sampler, *, demos: int, agent: int, demo_actions: Callable[[], Array]
) -> Draws:
    """Make the state with which one buffer draws, given how many slots each part has.

    `demo_actions` reads the (demos,) action ids. That takes a pass over the dataset, so it is left
    to the samplers that need them.
    """
    match sampler:
        case Uniform():
            return GroupDraws(demos, agent)
        case ActionBalanced():
            return GroupDraws(demos, agent, demo_actions(), allowed=sampler.actions)
        case Prioritized():
            return PriorityDraws(sampler, demos, agent)
        case _:
            assert_never(sampler)


def needs_actions(sampler: Sampler | None) -> bool:
    """Say whether the sampler reads each slot's action, which a sequence does not have."""
    return isinstance(sampler, ActionBalanced)


def check_sampler(sampler: object) -> Sampler:
    """Return the user's sampler, or the default for None."""
    if sampler is None:
        return Uniform()
    if not isinstance(sampler, Sampler):
        names = [f"{kind.__name__}()" for kind in get_args(Sampler)]
        choices = f"{', '.join(names[:-1])} or {names[-1]}"
        raise UsageError(f"sampler must be {choices}, not {sampler!r}")
    return sampler


def sampler_settings(sampler: Sampler) -> dict[str, Any]:
    """Describe the sampler for a saved state.

    Defaults are left out, so that a new setting refuses no old state.
    """
    kind = type(sampler)
    defaults = vars(kind())
    changed = {key: value for key, value in vars(sampler).items() if value != defaults[key]}
    return {"sampler": kind.__name__, **changed}
