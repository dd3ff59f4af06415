"""What the `tick` on each line of a VPT log says of lines that are lost or extra.

Frames are paired with lines by position, so a lost line shifts all that follow it. The recorder
numbers its lines from 0 in each file:

    position   0  1  2  3  4
    tick       2  3  4  7  8

    lost_at_start   2
    intact_until    3
    lost_within     2
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self


@dataclass(frozen=True, kw_only=True)
class LineNumbers:
    """With the defaults, no line is lost, or the log does not tell."""

    lost_at_start: int = 0
    intact_until: int | None = None
    """The number of lines before the first that is out of sequence, if there is one."""
    lost_within: int = 0
    """The number of lines lost between the first and the last, less the extra ones."""

    @classmethod
    def of(cls, logged: Sequence[int | None]) -> Self:
        """Judge the `tick` of every line. It tells nothing unless it mostly counts up by one."""
        ticks = [tick for tick in logged if tick is not None]
        if len(ticks) < len(logged):
            return cls()
        jumps = [
            position
            for position, (before, tick) in enumerate(pairwise(ticks), start=1)
            if tick != before + 1
        ]
        if 2 * len(jumps) >= len(ticks) - 1:
            return cls()
        return cls(
            lost_at_start=max(ticks[0], 0),
            intact_until=min(jumps, default=None),
            lost_within=ticks[-1] - ticks[0] + 1 - len(ticks),
        )
