"""Finds the episodes that a page plays. Playing a source's videos may show faults in them."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from demoprep.base.wording import counted
from demoprep.report import budget
from demoprep.report.choice import matching_episodes, telling_episodes
from demoprep.report.contents import Contents
from demoprep.report.players import Player, make_players
from demoprep.report.video_faults import VideoFault, with_faults
from demoprep.report.warnings import by_episode, warnings_and_remedies

log = logging.getLogger("demoprep")

# If so many choices in a row cannot be played, the rest are likely to be as broken.
_MOST_CHOICES = 3


@dataclass(frozen=True)
class Programme:
    """What a page plays.

    Attributes:
        contents: What was inspected, with all that the videos have shown.
        players: By the name of their episodes.
        reasons: Why each of those was chosen.
        unplayable: The chosen recordings that turned out to be skipped.
        unplayed_matches: How many more episodes the globs match than a page plays.
    """

    contents: Contents
    players: dict[str, Player]
    reasons: dict[str, str]
    unplayable: list[str]
    unplayed_matches: int


def make_programme(contents: Contents, *, globs: Sequence[str], from_step: int) -> Programme:
    """Plays the episodes that match `globs`. With no globs, or no sound match, it chooses a few."""
    matches = matching_episodes(contents.manifest, globs)
    reasons = dict(list(matches.items())[: budget.MOST_PLAYERS])
    unplayed_matches = len(matches) - len(reasons)
    if unplayed_matches:
        log.warning(
            "warning: --episode matches %s, and a page plays the first %d; narrow the glob",
            counted(len(matches), "episode"),
            len(reasons),
        )

    unplayable = []
    for _ in range(_MOST_CHOICES):
        warnings_of = by_episode(warnings_and_remedies(contents)["warnings"])
        reasons = reasons or telling_episodes(contents, warned_names=warnings_of)
        players, faults = make_players(contents, list(reasons), warnings_of, from_step)
        _log_faults(faults)
        contents = with_faults(contents, faults)
        unplayable += [name for name in reasons if name not in players]
        if players:
            break
        reasons = {}
        from_step = 0
    return Programme(contents, players, reasons, unplayable, unplayed_matches)


def _log_faults(faults: dict[str, VideoFault]) -> None:
    for name, fault in faults.items():
        for warning in dict.fromkeys(fault.warnings):
            log.warning("warning: %s: %s", name, warning)
        if fault.refusal:
            log.warning("skipped %s: %s", name, fault.refusal)
