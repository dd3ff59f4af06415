"""Actions that are known only for whole steps, because the user's code gave them to a dataset's.

No tick recorded such a *held* action, so its ticks are made up, in a way that suits its method:

    value of the step     5    |    2
    for a sum          0  0  5 | 0  0  2
    for any other      5  5  5 | 2  2  2
"""

from collections.abc import Mapping
from dataclasses import dataclass

from demoprep.errors import UsageError


@dataclass(frozen=True, kw_only=True)
class HeldAction:
    """How an action's ticks were made up. The attributes are keys of the manifest.

    Attributes:
        ticks: The ticks in each of the steps that it is known for.
        is_summed: Whether they were made for a sum.
    """

    ticks: int
    is_summed: bool


HeldActions = Mapping[str, HeldAction]
"""Held actions by their names."""


def check_methods(held_actions: HeldActions, methods: Mapping[str, str], *, owner: str) -> None:
    """Refuse a method that would not give a step its value. `owner` names the episode."""
    for name, held in sorted(held_actions.items()):
        if held.is_summed == (methods.get(name) == "sum"):
            continue
        if held.is_summed:
            fault = f"which only a sum gives back; keep --aggregate {name}=sum"
        else:
            fault = "which a sum would multiply; choose another method"
        raise UsageError(f"the action {name!r} of {owner} has one value for each step, {fault}")
