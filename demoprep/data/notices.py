"""Warnings about a recording that also say what they mean for its rows.

A frame is paired with an action only on evidence. A source says with a `Notice` that its pairing
is a guess, and `on_evidence` decides whether the recording is taken all the same.
"""

from collections.abc import Callable, Iterable
from enum import StrEnum
from typing import Self

from demoprep.errors import TrajectoryError

Warn = Callable[[str], None]
"""A function that is given the text of each warning about a recording."""


def ignore(warning: str) -> None:
    """Drop a warning. This is the `Warn` of a pass whose warnings another pass reports."""


class Effect(StrEnum):
    """What a fault in a recording does to its episode. Datasets store these values."""

    NONE = "none"
    """It lies outside the episode, or was made good without loss."""
    LOST_END = "lost_end"
    """The episode ends early, and the ticks before that are sound."""
    MAY_SHIFT = "may_shift"
    """Any of the frames may belong to other ticks than their own."""


class Notice(str):
    """The text of a warning, with its effect. Whoever only prints it can treat it as text.

    Attributes:
        effect: What the fault does to the rows.
        is_accepted: Whether the recording was taken in spite of it before, as a dataset's
            episodes were.
    """

    effect: Effect
    is_accepted: bool = False

    def __new__(cls, text: str, effect: Effect = Effect.NONE, is_accepted: bool = False) -> Self:
        # The defaults are there because unpickling calls this with the text alone.
        notice = super().__new__(cls, text)
        notice.effect = effect
        notice.is_accepted = is_accepted
        return notice


def guesses_among(warnings: Iterable[str]) -> list[str]:
    """Return the warnings which say that a pairing is a guess."""
    return [one for one in warnings if isinstance(one, Notice) and one.effect is Effect.MAY_SHIFT]


class UncheckedError(TrajectoryError):
    """Pairing the recording's frames with its actions would be a guess."""


class ShortVideoError(TrajectoryError):
    """Only the first `ticks` ticks of a recording have frames.

    Those ticks are aligned, so they can be kept. The caller passes the message on as a warning,
    takes the trajectory's `head`, and asks for the frames again. It cannot learn the number any
    sooner, because only decoding a video to its end shows how many frames it has.
    """

    def __init__(self, message: str, ticks: int = 0) -> None:
        # `ticks` has a default because unpickling calls the class with the message alone.
        super().__init__(message)
        self.ticks = ticks


def on_evidence(
    warn: Warn, *, accept_unchecked: bool, way_out: str = "pass --accept-unchecked"
) -> Warn:
    """Return a `Warn` that raises `UncheckedError` for a guessed pairing, unless it is accepted.

    `way_out` ends the error's message, and says how to accept the recording.
    """

    def checked_warn(warning: str) -> None:
        if isinstance(warning, Notice) and warning.effect is Effect.MAY_SHIFT:
            if not (accept_unchecked or warning.is_accepted):
                raise UncheckedError(f"{warning}; to take it anyway, {way_out}")
            warning = Notice(warning, warning.effect, is_accepted=True)
        warn(warning)

    return checked_warn
