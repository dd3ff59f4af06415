"""How many ticks a recording has in a second."""

import math
from collections.abc import Collection

from demoprep.data.conventions import game_rate
from demoprep.data.origin import Origin

_TOLERANCE = 1e-4  # 29.97 is 30000 / 1001, and is not 30.


def tick_rate(
    fps: float | None,
    *,
    task: str,
    actions: Collection[str],
    is_declared: bool,
    source_frame_skip: int | None,
) -> float | None:
    """Return the `fps` that a recording states, or else that of its game, or None.

    The game's rate is never stored, so it holds for the datasets of every format. A source that
    declares its spaces is an export, whose ticks may be steps of any length.
    """
    if fps or is_declared:
        return fps
    rate = game_rate(task, actions)
    return rate and rate / (source_frame_skip or 1)


def recording_rate(fps: float | None, origin: Origin, actions: Collection[str]) -> float | None:
    """Return the `tick_rate` of a recording that is not yet in a dataset."""
    return tick_rate(
        fps,
        task=origin.task,
        actions=actions,
        is_declared=bool(origin.declared.key),
        source_frame_skip=origin.source_frame_skip,
    )


def is_same_rate(first: float, second: float) -> bool:
    return math.isclose(first, second, rel_tol=_TOLERANCE)
