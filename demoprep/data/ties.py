"""Ties: the texts that say which episodes belong on one side of a split. Datasets store them.

    content:DIGEST   the recording that the episode was made from
    group:GROUP      a group that the user stated
    vpt:SESSION      a play session of VPT
    minerl:NAME      a play session of MineRL
    name:NAME        what it is called, or was. It joins only those that state this as their group.

Episodes that share a tie are one session.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from demoprep.data.conventions import play_sessions

_GROUP = "group:"
_NAME = "name:"


@dataclass(frozen=True)
class Kinship:
    """What decides an episode's side of a split.

    Attributes:
        ties: Sorted, and each once.
        seat: Its place in the history of a split, or "" if it has had no side yet.
    """

    ties: tuple[str, ...]
    seat: str = ""


def recording_ties(identity: str, name: str, task: str = "") -> tuple[str, ...]:
    """Return the ties that a whole recording passes on to all that is made from it."""
    return tuple(sorted([f"content:{identity}", _NAME + name, *play_sessions(name, task)]))


def with_group(ties: Iterable[str], group: str | None) -> tuple[str, ...]:
    """Return the ties with this stated group, or with none, in place of an earlier one."""
    kept = {tie for tie in ties if not tie.startswith(_GROUP)}
    if group:
        kept = {tie for tie in kept if not tie.startswith(_NAME)}
        kept |= {_GROUP + group, *play_sessions(group)}
    return tuple(sorted(kept))


def with_name(ties: Collection[str], name: str) -> tuple[str, ...]:
    """Return the ties of an episode that is now called `name`."""
    own_name = [] if stated_groups(ties) else [_NAME + name]
    return tuple(sorted({*ties, *own_name, *play_sessions(name)}))


def share_a_name(ties: Iterable[str], other_ties: Collection[str]) -> bool:
    """Return whether two episodes have had one name, or have one stated group in its place."""
    return any(tie.startswith((_NAME, _GROUP)) and tie in other_ties for tie in ties)


def stated_groups(ties: Iterable[str]) -> set[str]:
    """Return the groups that some ties state."""
    return {tie.removeprefix(_GROUP) for tie in ties if tie.startswith(_GROUP)}


def binding(ties: Iterable[str], groups: Collection[str]) -> list[str]:
    """Return the ties that can join episodes, among episodes that state these groups."""
    links = []
    for tie in ties:
        if not tie.startswith(_NAME):
            links.append(tie)
        elif (name := tie.removeprefix(_NAME)) in groups:
            links.append(_GROUP + name)
    return links


def last_part(name: str) -> str:
    """Return a name without the folders in front."""
    return name.rpartition("/")[2]
